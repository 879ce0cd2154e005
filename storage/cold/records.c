/* What a tablet keeps and tells of its cold files. The manifest's section, in varints:
 *
 *     generation | cooled | cooled by | history from | warming rate |
 *     for each file:  number | generation | the file
 *
 * Their deaths are in the deaths files, under those numbers. */
#include "storage/cold/internal.h"

struct error *cold_load(struct tablet *tablet) {
    struct manifest *manifest = &tablet->manifest;
    if (manifest->cold.size == 0) return NULL;
    struct reader in = {.rest = buffer_slice(&manifest->cold)};
    manifest->counters.generation = read_varint(&in);
    manifest->counters.cooled = read_varint(&in);
    manifest->counters.cooled_by = read_varint(&in);
    manifest->counters.history_from = read_varint(&in);
    manifest->counters.warming_rate = read_varint(&in);
    tablet->counters = manifest->counters;
    while (in.rest.size > 0 || in.overrun) {
        uint64_t number = read_varint(&in), generation = read_varint(&in);
        TRY(cold_open_next(tablet->store, &in, manifest->definition.schema, generation,
                           tablet->view));
        struct cold_rowset *cold = as_cold_rowset(VEC_LAST(&tablet->view->rowsets));
        cold->number = number;
        cold->has_number = true;
        tablet->has_cold_files = true;
    }
    return NULL;
}

void cold_record(const struct view *files, struct manifest *next) {
    if (!next->counters.generation) return;
    put_varint(&next->cold, next->counters.generation);
    put_varint(&next->cold, next->counters.cooled);
    put_varint(&next->cold, next->counters.cooled_by);
    put_varint(&next->cold, next->counters.history_from);
    put_varint(&next->cold, next->counters.warming_rate);
    VEC_EACH (rowset, &files->rowsets) {
        const struct cold_rowset *cold = as_cold_rowset(*rowset);
        if (!cold) continue;
        put_varint(&next->cold, cold->number);
        put_varint(&next->cold, cold->generation);
        cold_file_encode(&cold->file, &next->cold);
    }
}

void cold_number_files(struct tablet *tablet, const struct view *files) {
    VEC_EACH (rowset, &files->rowsets) {
        struct cold_rowset *cold = as_cold_rowset(*rowset);
        if (!cold || cold->has_number) continue;
        cold->number = tablet->next_number++;
        cold->has_number = true;
    }
}

/* No round that began before a swap gets this far, so the manifest has the last one. */
void cold_end_round(struct tablet *tablet, const struct view *inputs) {
    VEC_EACH (leftover, &tablet->leftovers)
        if (leftover->claim == CLAIM_MANIFEST) leftover->claim = CLAIM_IMAGES;
    if (!tablet->has_cold_files) return;
    VEC_EACH (rowset, &inputs->rowsets)
        if (as_cold_rowset(*rowset))
            VEC_PUSH(&tablet->leftovers,
                     (struct leftover){.rowset = rowset_ref(*rowset), .claim = CLAIM_IMAGES});
    bool has_cold_files = false;
    VEC_EACH (rowset, &tablet->view->rowsets) has_cold_files |= as_cold_rowset(*rowset) != NULL;
    tablet->has_cold_files = has_cold_files;
}

static enum temperature temperature_of(const struct tablet *tablet) {
    const struct counters *counters = &tablet->counters;
    if (!counters->cooled) return tablet->has_cold_files ? TABLET_WARMING : TABLET_HOT;
    if (counters->last_change > counters->cooled) return TABLET_AMENDED;
    return has_unflushed_swap(tablet) ? TABLET_COOLING : TABLET_COLD;
}

/* Needs lock. The generation of a tablet that is wholly cold, even on no files; or 0. */
static uint64_t resting_on(const struct tablet *tablet) {
    const struct counters *counters = &tablet->counters;
    return counters->cooled > counters->last_change ? counters->cooled_by : 0;
}

struct cold_status tablet_cold_status(struct tablet *tablet) {
    LOCK_SCOPE(&tablet->lock);
    struct cold_status status = {temperature_of(tablet),
                                 tablet->counters.generation,
                                 resting_on(tablet),
                                 .warming_rate = tablet->counters.warming_rate,
                                 .last_change = tablet->counters.last_change,
                                 .settled = cold_settled(tablet)};
    VEC_EACH (rowset, &tablet->view->rowsets) {
        const struct cold_rowset *cold = as_cold_rowset(*rowset);
        if (!cold) continue;
        status.in_use = cold->generation;
        status.rows += cold->file.rows;
        status.bytes += cold->file.bytes;
    }
    return status;
}

bool tablet_has_cold_files(const struct tablet *tablet) {
    return tablet->has_cold_files;
}

static uint64_t generation_of(struct rowset *rowset) {
    return rowset && as_cold_rowset(rowset) ? as_cold_rowset(rowset)->generation : 0;
}

static void add_generation(uint64_t generation, generation_list *out) {
    VEC_EACH (listed, out)
        if (*listed == generation) return;
    if (generation) VEC_PUSH(out, generation);
}

/* A rowset that leaves the view is a leftover until no manifest, image or reader has it. */
void tablet_needed_generations(struct tablet *tablet, generation_list *out) {
    LOCK_SCOPE(&tablet->lock);
    add_generation(resting_on(tablet), out);
    VEC_EACH (rowset, &tablet->view->rowsets) add_generation(generation_of(*rowset), out);
    VEC_EACH (leftover, &tablet->leftovers) add_generation(generation_of(leftover->rowset), out);
}

bool tablet_has_readers(struct tablet *tablet) {
    LOCK_SCOPE(&tablet->lock);
    return tablet->holds.count > 0 || tablet->image_count > 0;
}
