/* probes.c: shrinks the servers' memory below what an operator may ask for, and checks that
 * replicas agree: whoever applies an entry, and however often after restarts, must find the same
 * entry, reach the same result, and be left with the same rows. */
#include "tests/simulation/probes.h"

#include <inttypes.h>

#include "base/checksum.h"
#include "base/nowait.h"
#include "base/timestamp.h"
#include "master/catalog_group.h"
#include "raft/log/wal.h"
#include "storage/cold.h"
#include "storage/integrity.h"
#include "storage/scanner.h"
#include "storage/shared.h"
#include "storage/stage.h"
#include "tests/simulation/audit.h"
#include "tests/simulation/bank.h"
#include "tests/simulation/trial.h"

WRAP(wal_open);
WRAP(raft_host_open);
WRAP(catalog_group_form);
WRAP(store_new);
WRAP(tablet_create);
WRAP(tablet_apply);
WRAP(tablet_alter);
WRAP(nowait_run);
WRAP(nowait_check);
WRAP(nowait_spend);

enum { COMPARE_ROWS_EVERY = 16 };

/* What the first replica to get that far made of each entry of a tablet. */
struct applied {
    VEC(uint64_t) digests; /* By index; 0 where none is known. */
    uint64_t term;
};

static struct {
    struct run *run;
    struct map tablets;
    bool is_on_loop, is_comparing_on_loop;
} probes;

void probes_attach(struct run *run) {
    probes.run = run;
}

struct run *probes_run(void) {
    return probes.run;
}

void probes_detach(void) {
    MAP_EACH (entry, &probes.tablets) {
        VEC_RELEASE(&((struct applied *)entry->value)->digests);
        free(entry->value);
    }
    map_release(&probes.tablets);
    memset(&probes, 0, sizeof probes);
}

struct error *__wrap_wal_open(struct env *env, const char *dir, const struct wal_options *options,
                              struct wal **out) {
    TRY(__real_wal_open(env, dir, options, out));
    cluster_node_of(probes.run, env)->wal = *out;
    return NULL;
}

struct error *__wrap_raft_host_open(struct env *env, const struct raft_host_options *options,
                                    struct raft_host **out) {
    options->budget->limit = run_draw_scale(probes.run, 64 * KIB, options->budget->limit);
    return __real_raft_host_open(env, options, out);
}

void __wrap_catalog_group_form(struct catalog_group *group, const struct founding *founding,
                               uint64_t joined, done_fn *done, void *arg) {
    cluster_node_of(probes.run, group->env)->is_between_catalogs = joined != 0;
    __real_catalog_group_form(group, founding, joined, done, arg);
}

struct error *__wrap_tablet_create(struct store *store, const char *folder,
                                   const struct tablet_spec *spec,
                                   const struct tablet_definition *definition, struct slice note,
                                   struct tablet **out) {
    struct error *err = __real_tablet_create(store, folder, spec, definition, note, out);
    if (!err) return NULL;
    struct node *node = cluster_node_of(probes.run, store->env);
    struct id tablet;
    CHECK(audit_tablet_of(folder, &tablet));
    map_put(&node->failed_creations, id_slice(&tablet), node);
    return err;
}

struct store *__wrap_store_new(struct env *env, const struct store_options *options) {
    struct store_options small = *options;
    small.memory->limit = run_draw_scale(probes.run, 256 * KIB, small.memory->limit);
    small.block_cache_bytes = run_draw_scale(probes.run, 4 * KIB, small.block_cache_bytes);
    small.open_files = run_draw_scale(probes.run, 1, 256);
    return __real_store_new(env, &small);
}

static struct applied *applied_to(const struct tablet *tablet) {
    struct id id;
    CHECK(audit_tablet_of(tablet_folder(tablet), &id));
    struct applied *applied = map_get(&probes.tablets, id_slice(&id));
    if (!applied) map_put(&probes.tablets, id_slice(&id), applied = xcalloc(1, sizeof *applied));
    return applied;
}

/* The same for any order of rows. */
static struct error *digest_rows(struct tablet *tablet, uint64_t *digest) {
    static const size_t columns[MAX_COLUMNS] = {0, 1, 2, 3, 4, 5, 6, 7};
    struct schema *schema CLEANUP(schema_unref_indirect) = tablet_schema(tablet);
    struct scan_spec spec = {.columns = columns,
                             .column_count = schema->column_count,
                             .snapshot = TIMESTAMP_NEVER,
                             .limit = SCAN_NO_LIMIT};
    struct scanner *scanner = NULL;
    struct batch batch CLEANUP(batch_release) = {0};
    batch_init(&batch, schema, columns, schema->column_count);
    struct error *err = scanner_open(tablet, &spec, &scanner);
    for (bool more = true; more && !err;) err = scanner_next(scanner, &batch, SIZE_MAX, &more);
    scanner_close(scanner);
    TRY(err);
    for (size_t row = 0; row < batch.row_count; row++) {
        uint64_t hash = 0;
        for (size_t i = 0; i < batch.column_count; i++) {
            struct cell cell = vector_cell(&batch.columns[i], row);
            hash = checksum_seeded(cell_value(cell), hash + cell.state);
        }
        *digest += hash;
    }
    return NULL;
}

static uint64_t digest_entry(struct position position, struct row_ops ops,
                             const struct write_result *result) {
    uint64_t facts[] = {
        position.term,
        position.timestamp,
        checksum_seeded(ops.rows, checksum(ops.indirect)),
        result->refusal ? result->refusal->code : 0,
        result->timestamp,
        checksum(slice_of(result->errors, result->error_count * sizeof *result->errors)),
    };
    return checksum(slice_of(facts, sizeof facts));
}

/* A table that is lost has no last scan to tell which writes took effect. */
static void note_markers(struct tablet *tablet, const struct write_request *request) {
    struct history *history = NULL;
    VEC_EACH (each, &probes.run->trials) {
        const char *id = (*each)->table_id;
        if (id && strcmp(id, id_format(tablet_spec(tablet)->table_id).text) == 0)
            history = &(*each)->history;
    }
    if (!history) return;
    struct row_cursor cursor CLEANUP(row_cursor_release) = {0};
    CHECK(!row_cursor_open(&cursor, request->layout, request->layout, request->ops));
    while (!row_cursor_done(&cursor)) {
        struct cell cells[MAX_COLUMNS];
        enum op_type type;
        CHECK(!row_cursor_next(&cursor, &type, cells));
        int64_t number = (int64_t)load_u64(cells[COLUMN_KEY].data) - history->hot_keys;
        if (number >= 0) history->writes.items[number]->applied = true;
    }
}

/* The simulated writes are small, so half are turned back, or workers would seldom get any. */
bool __wrap_nowait_run(job_fn *job, void *arg, struct error **err) {
    *err = NULL;
    if (random_one_in(probes.run->random, 2)) return false;
    probes.is_on_loop = true;
    bool ran = __real_nowait_run(job, arg, err);
    probes.is_on_loop = false;
    return ran;
}

/* Comparing replicas is no work of the server's, and may read files anywhere. */
struct error *__wrap_nowait_check(void) {
    return probes.is_comparing_on_loop ? NULL : __real_nowait_check();
}

struct error *__wrap_nowait_spend(uint64_t bytes) {
    return probes.is_comparing_on_loop ? NULL : __real_nowait_spend(bytes);
}

bool probes_compare(struct tablet *tablet, struct position position, uint64_t digest,
                    bool compares_rows) {
    digest += 1 + tablet_stats(tablet).live_rows + tablet_version(tablet);
    bool is_cold = tablet_has_cold_files(tablet);
    if (compares_rows && is_cold && probes.is_on_loop) return false; /* No loop can ask the lake. */
    probes.is_comparing_on_loop = probes.is_on_loop;
    struct error *err = compares_rows ? digest_rows(tablet, &digest) : NULL;
    probes.is_comparing_on_loop = false;
    if (err) {
        if (err->code != ERR_IO && !(is_cold && !error_is_damage(err)) &&
            !(err->code == ERR_CORRUPT && probes.run->bits_flipped))
            run_fail(probes.run, "a replica is unreadable: %s", err->text);
        error_free(err);
        return false;
    }

    struct coverage *coverage = probes.run->coverage;
    struct applied *applied = applied_to(tablet);
    while (applied->digests.count <= position.index) VEC_PUSH(&applied->digests, 0);
    uint64_t *first = &applied->digests.items[position.index];
    coverage->replicas_compared += *first && compares_rows;
    if (*first && *first != digest)
        run_fail(probes.run, "replicas of table %s disagree on entry %" PRIu64,
                 id_format(tablet_spec(tablet)->table_id).text, position.index);
    if (*first) return false;
    *first = digest;
    coverage->leader_changes += applied->term && applied->term != position.term;
    applied->term = position.term;
    return true;
}

struct error *__wrap_tablet_apply(struct tablet *tablet, struct position position,
                                  const struct write_request *request,
                                  struct write_result *result) {
    TRY(__real_tablet_apply(tablet, position, request, result));
    if (probes.run->wounding && !result->refusal) note_markers(tablet, request);
    probes.run->coverage->late_writes +=
        tablet_has_cold_files(tablet) &&
        tablet_cold_status(tablet).last_change == position.timestamp;
    bank_note_write(probes.run->bank, tablet, request, result);
    if (probes_compare(tablet, position, digest_entry(position, request->ops, result),
                       position.index % COMPARE_ROWS_EVERY == 0))
        probes.run->coverage->retries_deduplicated +=
            !result->refusal && result->timestamp != position.timestamp;
    return NULL;
}

struct error *__wrap_tablet_alter(struct tablet *tablet, struct position position,
                                  const struct tablet_definition *definition) {
    struct tablet_definition before CLEANUP(tablet_definition_release) = tablet_definition(tablet);
    probes.run->coverage->replicas_created_after_an_alter +=
        before.version == 0 && before.schema->column_count != definition->schema->column_count;
    probes.run->coverage->cold_tablets_altered +=
        tablet_has_cold_files(tablet) &&
        before.schema->column_count != definition->schema->column_count;
    struct error *refusal = __real_tablet_alter(tablet, position, definition);
    if (refusal && !(refusal->code == ERR_BUSY && tablet_prepared(tablet)))
        run_fail(probes.run, "a tablet refused its master: %s", refusal->text);
    return refusal;
}
