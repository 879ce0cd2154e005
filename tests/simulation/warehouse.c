#include "tests/simulation/warehouse.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "tests/simulation/audit.h"
#include "tests/simulation/bank.h"
#include "tests/simulation/emptier.h"

enum {
    LOOK_EVERY_MS = 500,  /* For what strays and removals do between commits. */
    MAX_NETWORK_US = 150, /* A round is dozens of requests of twenty hops each. */
};

struct export *warehouse_export_of(const struct warehouse *self, struct id table) {
    VEC_EACH (export, &self->exports)
        if (id_equal((*export)->table, table)) return *export;
    return NULL;
}

/* Only a table that its trial has opened is ever written to. */
static void look(struct warehouse *self, struct lake_copy *copy) {
    struct outsider *outsider = &copy->outsider;
    struct export *export = warehouse_export_of(self, copy->table);
    struct sighting sighting CLEANUP(sighting_release) = {0};
    copy->has_changed = false;
    if (copy->is_doomed) return;
    struct error *err = outsider_look(outsider, &sighting);
    if (err) run_fail(self->run, "reading %s: %s", outsider->location, err->text);
    if (!sighting.is_news) return;
    log_info("%s has %zu rows at snapshot %" PRIu64, outsider->location, sighting.rows.count,
             outsider->timestamp);
    struct coverage *coverage = self->run->coverage;
    ++*(outsider->format == LAKE_HUDI ? &coverage->hudi_commits_read
                                      : &coverage->iceberg_commits_read);
    if (export)
        export_record(export, &sighting, outsider->timestamp);
    else if (self->emptier && id_equal(self->emptier->id, copy->table))
        emptier_record_commit(self->emptier, &sighting, outsider->timestamp);
    else if (!bank_note_commit(self->run->bank, copy->table, &sighting, outsider->timestamp) &&
             sighting.rows.count)
        run_fail(self->run, "%s has rows that nobody wrote", outsider->location);
}

static struct lake_copy *copy_holding(const struct warehouse *self, const char *key) {
    MAP_EACH (entry, &self->copies) {
        struct lake_copy *copy = entry->value;
        if (slice_starts_with(slice_of_text(key), outsider_folder(&copy->outsider))) return copy;
    }
    run_fail(self->run, "%s is in no table's folder", key);
}

static void on_change(void *arg, const char *key) {
    struct lake_copy *copy = copy_holding(arg, key);
    copy->has_changed |= !strstr(key, "/_puku/");
    cold_files_check();
    if (outsider_is_commit(&copy->outsider, key)) look(arg, copy);
}

void warehouse_draw(struct run *run) {
    if (!random_one_in(run->random, 4) && !seed_has_tiers(run->seed)) return;
    struct warehouse *self = run->warehouse =
        NEW(struct warehouse, .run = run, .s3 = sim_s3_new(run->sim, "lake"));
    struct schema *schema CLEANUP(schema_unref_indirect) = rows_schema();
    for (size_t i = 0; i < COLUMNS; i++) {
        const struct column *column = &schema->columns[i];
        self->fields[i] = (struct parquet_field){
            (int32_t)i + 1, "", {.type = column->type, .nullable = column->nullable}};
    }
    struct sim_delays *delays = sim_delays(run->sim);
    delays->network_us = MIN(delays->network_us, MAX_NETWORK_US);
    run->master_options.lake = "s3://lake/puku";
    sim_s3_watch(self->s3, on_change, self);
    if (random_one_in(run->random, 3)) self->part_bytes = run_draw_scale(run, KIB, 8 * KIB);
    if (self->part_bytes) sim_s3_set_min_part(self->s3, self->part_bytes);
    command_init(&self->command, run);
    store_faults_draw(self);
    rounds_attach(self);
}

void warehouse_tick(struct warehouse *self) {
    if (!self) return;
    sim_s3_catch_up(self->s3);
    VEC_EACH (export, &self->exports) export_tick(*export);
    command_tick(&self->command);
    cold_files_check();
    if (run_now_ms(self->run) < self->look_ms) return;
    self->look_ms = run_now_ms(self->run) + LOOK_EVERY_MS;
    MAP_EACH (entry, &self->copies)
        if (((struct lake_copy *)entry->value)->has_changed) look(self, entry->value);
}

uint64_t warehouse_timestamp_of(const struct warehouse *self, const struct export *export) {
    uint64_t timestamp = 0;
    MAP_EACH (entry, &self->copies) {
        const struct lake_copy *copy = entry->value;
        if (id_equal(copy->table, export->table))
            timestamp = MAX(timestamp, copy->outsider.timestamp);
    }
    return timestamp;
}

/* A request to purge that was held up in the network may or may not strike a table that no trial
 * knows, which another such request has made. */
static struct error *check_copy(struct warehouse *self, struct lake_copy *copy,
                                const struct catalog *catalog) {
    struct lake_key key = {copy->table, copy->outsider.format};
    const struct export *export = warehouse_export_of(self, copy->table);
    bool lives = map_get(&catalog->tables, id_slice(&copy->table));
    if (!lives && map_get(&catalog->lakes, lake_key_slice(&key)))
        return error_new(ERR_BUSY, "its dropped table still has a record");
    if (copy->has_changed) look(self, copy);
    bool is_cleaned = lives && export && !tiers_may_stay_unsettled(&export->tiers);
    if (!copy->is_doomed) return outsider_account(&copy->outsider, is_cleaned);
    struct arena arena CLEANUP(arena_release) = {0};
    struct names left = sim_s3_keys(self->s3, outsider_folder(&copy->outsider), &arena);
    if (!export || left.count == 0) return NULL;
    return error_new(ERR_BUSY, "%s has not been purged", left.items[0]);
}

struct error *warehouse_check_rest(struct warehouse *self) {
    if (!self) return NULL;
    const struct catalog *catalog = audit_catalog(self->run);
    if (!catalog) return error_new(ERR_BUSY, "no master leads");
    if (self->command.process) return error_new(ERR_BUSY, "a command is still at work");
    VEC_EACH (export, &self->exports) TRY(export_check_rest(*export));
    struct s3_counts counts = sim_s3_counts(self->s3);
    if (counts.open_uploads || counts.late_requests)
        return error_new(ERR_BUSY, "the store has uploads or requests that are unfinished");
    MAP_EACH (entry, &self->copies)
        TRY(error_wrap(check_copy(self, entry->value, catalog), "%.*s", SLICE_ARGS(entry->key)));
    return NULL;
}

void warehouse_close(struct warehouse *self) {
    if (!self) return;
    command_kill(&self->command);
    rounds_attach(NULL);
    cold_files_attach(NULL);
    VEC_EACH (export, &self->exports) export_close(*export);
    VEC_RELEASE(&self->exports);
    MAP_EACH (entry, &self->copies) outsider_release(&((struct lake_copy *)entry->value)->outsider);
    map_release(&self->copies);
    sim_s3_free(self->s3);
    arena_release(&self->arena);
    free(self);
}
