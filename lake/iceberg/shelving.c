#include "lake/iceberg/shelving.h"

#include "lake/iceberg/names.h"

#define FULL_BYTES (8 * MIB)
#define SMALL_BYTES (16 * KIB) /* Copying this costs a writer less than a file costs readers. */

/* A manifest that is there, or new files that are yet to be in one. */
struct piece {
    const struct manifest *old;
    const struct movement *movements; /* What it loses, or the new files. */
    size_t movement_count;
    uint64_t bytes;
    bool joins_next;
};

struct shelving {
    struct lake_commit *commit;
    const struct iceberg_table *table;
    VEC(struct piece) pieces; /* Of the shelf at hand. */
    manifest_list manifests;
    size_t written;
};

/* The contents of one manifest that is to be written. */
struct draft {
    entry_list entries;
    struct arena arena;
};

static void draft_release(struct draft *draft) {
    VEC_RELEASE(&draft->entries);
    arena_release(&draft->arena);
}

static struct error *read_old(struct shelving *shelving, const struct piece *piece,
                              const char *path, struct draft *draft) {
    struct buffer file CLEANUP(buffer_release) = {0};
    TRY(objects_get(shelving->commit->objects, path, piece->old->bytes, &file));
    size_t first = draft->entries.count;
    TRY(manifest_from_avro(shelving->table, piece->old,
                           arena_copy(&draft->arena, buffer_slice(&file)), &draft->entries));

    struct map lost CLEANUP(map_release) = {0};
    for (size_t i = 0; i < piece->movement_count; i++)
        map_put(&lost, piece->movements[i].entry.path, draft);
    for (size_t i = first; i < draft->entries.count; i++) {
        struct manifest_entry *entry = &draft->entries.items[i];
        if (map_remove(&lost, entry->path)) entry->status = ENTRY_DELETED;
    }
    return map_count(&lost) ? error_new(ERR_CORRUPT, "it lacks a file that it should list") : NULL;
}

static struct error *take_old(struct shelving *shelving, const struct piece *piece,
                              struct draft *draft) {
    struct lake_state *after = shelving->commit->after;
    const char *path = manifest_path(&piece->old->round, piece->old->index, &draft->arena);
    lake_state_discard(after, path, after->last.number);
    size_t count = draft->entries.count;
    struct error *err = read_old(shelving, piece, path, draft);
    /* Entries for dropped files only inform, so exporting afresh gets past a lost manifest. */
    if (piece->movement_count == manifest_live_files(piece->old) &&
        (error_is(err, ERR_NOT_FOUND) || error_is(err, ERR_CORRUPT))) {
        error_free(err);
        draft->entries.count = count;
        return NULL;
    }
    return error_wrap(err, "could not read the manifest %s", path);
}

static struct error *write_joined(struct shelving *shelving, const struct piece *pieces,
                                  size_t count, struct manifest manifest) {
    struct draft draft CLEANUP(draft_release) = {0};
    manifest.first_serial = UINT64_MAX;
    for (const struct piece *piece = pieces; piece < pieces + count; piece++) {
        if (piece->old) {
            TRY(take_old(shelving, piece, &draft));
            manifest.first_serial = MIN(manifest.first_serial, piece->old->first_serial);
            manifest.last_serial = piece->old->last_serial;
            continue;
        }
        for (size_t i = 0; i < piece->movement_count; i++) {
            VEC_PUSH(&draft.entries, piece->movements[i].entry);
            manifest.first_serial = MIN(manifest.first_serial, piece->movements[i].filing.serial);
            manifest.last_serial = piece->movements[i].filing.serial;
        }
    }
    if (!draft.entries.count) return NULL;

    struct lake_state *after = shelving->commit->after;
    struct buffer file CLEANUP(buffer_release) = {0};
    manifest.round = after->last;
    manifest.index = shelving->written++;
    manifest_to_avro(after, shelving->table, &draft.entries, &manifest, &file);
    manifest.lowest.text = arena_copy(&after->arena, manifest.lowest.text);
    manifest.highest.text = arena_copy(&after->arena, manifest.highest.text);
    VEC_PUSH(&shelving->manifests, manifest);
    return objects_put(shelving->commit->objects,
                       manifest_path(&manifest.round, manifest.index, &draft.arena),
                       buffer_slice(&file));
}

static void choose_joins(struct piece *pieces, size_t count) {
    uint64_t later = count ? pieces[count - 1].bytes : 0;
    for (size_t i = count; i-- > 1;) {
        struct piece *piece = &pieces[i - 1];
        piece->joins_next =
            piece->bytes <= MAX(2 * later, SMALL_BYTES) && piece->bytes + later <= FULL_BYTES;
        later = piece->bytes + (piece->joins_next ? later : 0);
    }
}

static struct error *write_shelf(struct shelving *shelving, enum content content,
                                 uint32_t spec_id) {
    struct piece *pieces = shelving->pieces.items;
    choose_joins(pieces, shelving->pieces.count);
    for (size_t first = 0, end; first < shelving->pieces.count; first = end) {
        for (end = first + 1; pieces[end - 1].joins_next;) end++;
        if (end == first + 1 && pieces[first].old && !pieces[first].movement_count)
            VEC_PUSH(&shelving->manifests, *pieces[first].old);
        else
            TRY(write_joined(shelving, &pieces[first], end - first,
                             (struct manifest){.content = content, .spec_id = spec_id}));
    }
    return NULL;
}

static void add_old_piece(struct shelving *shelving, const struct manifest *old,
                          const struct movement *lost, size_t lost_count) {
    if (manifest_live_files(old)) {
        uint64_t bytes = old->entries[ENTRY_EXISTING].bytes + old->entries[ENTRY_ADDED].bytes;
        VEC_PUSH(&shelving->pieces, (struct piece){old, lost, lost_count, bytes, false});
        return;
    }
    struct lake_state *after = shelving->commit->after;
    struct arena arena CLEANUP(arena_release) = {0};
    lake_state_discard(after, manifest_path(&old->round, old->index, &arena), after->last.number);
}

static void add_new_file(struct shelving *shelving, const struct movement *movement) {
    const struct manifest_entry *entry = &movement->entry;
    uint64_t bytes = entry->path.size + entry->target.size + entry->metrics.size;
    if (!shelving->pieces.count || VEC_LAST(&shelving->pieces).old ||
        VEC_LAST(&shelving->pieces).bytes + bytes > FULL_BYTES)
        VEC_PUSH(&shelving->pieces, (struct piece){.movements = movement});
    VEC_LAST(&shelving->pieces).movement_count++;
    VEC_LAST(&shelving->pieces).bytes += bytes;
}

/* movements are those of the shelf, by serial number. */
static struct error *update_shelf(struct shelving *shelving, enum content content, uint32_t spec_id,
                                  const struct movement *movements, size_t count) {
    shelving->pieces.count = 0;
    size_t next = 0;
    VEC_EACH (old, &shelving->table->manifests) {
        if (old->content != content || old->spec_id != spec_id) continue;
        size_t first = next;
        while (next < count && movements[next].filing.serial >= old->first_serial &&
               movements[next].filing.serial <= old->last_serial)
            next++;
        add_old_piece(shelving, old, movements + first, next - first);
    }
    for (; next < count; next++) {
        if (movements[next].entry.status != ENTRY_ADDED)
            return error_new(ERR_CORRUPT, "no manifest lists %.*s",
                             SLICE_ARGS(movements[next].entry.path));
        add_new_file(shelving, &movements[next]);
    }
    return write_shelf(shelving, content, spec_id);
}

static int compare_movements(const void *left, const void *right) {
    const struct movement *a = left, *b = right;
    if (a->content != b->content) return COMPARE(a->content, b->content);
    if (a->filing.spec_id != b->filing.spec_id)
        return COMPARE(a->filing.spec_id, b->filing.spec_id);
    return COMPARE(a->filing.serial, b->filing.serial);
}

static void shelving_release(struct shelving *shelving) {
    VEC_RELEASE(&shelving->pieces);
    VEC_RELEASE(&shelving->manifests);
}

struct error *shelve(struct lake_commit *commit, struct iceberg_table *table,
                     movement_list *movements) {
    struct shelving shelving CLEANUP(shelving_release) = {.commit = commit, .table = table};
    VEC_RESERVE(movements, 1); /* So that even none have an address. */
    struct movement *all = movements->items;
    CHECK(all);
    qsort(all, movements->count, sizeof *all, compare_movements);
    size_t next = 0;
    for (enum content content = 0; content < CONTENT_COUNT; content++) {
        for (uint32_t spec_id = 0; spec_id < table->specs.count; spec_id++) {
            size_t first = next;
            while (next < movements->count && all[next].content == content &&
                   all[next].filing.spec_id == spec_id)
                next++;
            TRY(update_shelf(&shelving, content, spec_id, all + first, next - first));
        }
    }
    manifest_list replaced = table->manifests;
    table->manifests = shelving.manifests;
    shelving.manifests = replaced;
    return NULL;
}
