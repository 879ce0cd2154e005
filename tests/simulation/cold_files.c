/* cold_files.c: a cold rowset lives for as long as a view, a manifest, a copy or a scan needs it.
 * So its file must be there for that long, in every process, whatever that has told the masters. */
#include <inttypes.h>

#include "base/log.h"
#include "lake/place.h"
#include "master/state.h"
#include "storage/cold.h"
#include "storage/feed.h"
#include "storage/lookup.h"
#include "storage/rowset/cold_rowset.h"
#include "tests/simulation/audit.h"
#include "tests/simulation/cold.h"
#include "tests/simulation/probes.h"
#include "tserver/cold/replicas.h"
#include "tserver/replica.h"
#include "tserver/scan_records.h"

WRAP(cold_rowset_init);
WRAP(cold_rowset_release);
WRAP(cold_proof_begin);
WRAP(cold_proof_step);
WRAP(cold_stalls_apply);
WRAP(cold_note_warming);
WRAP(tablet_move);
WRAP(tablet_write_manifest);
WRAP(tablet_lookup);
WRAP(scan_record_begin);
WRAP(feed_next);

struct used_file {
    const char *key;
    struct id tablet;
    uint64_t since_ms;
    bool is_gone;
};

struct use {
    const struct cold_rowset *rowset;
    struct used_file *file;
    struct node *node;
    size_t life;
    bool has_outlived_view;
};

static struct {
    struct run *run;
    const struct cold_table *table;
    struct arena arena;
    struct map files; /* By key. */
    VEC(struct use) uses;
    struct map decided;      /* The tablets' entries that some replica has applied. */
    const struct id *moving; /* The tablet whose entry is being applied. */
    bool is_proving;         /* The files of a read-back need not stay: it may be fenced off. */
    uint64_t unheard_ms[MAX_NODES]; /* When the masters last may not have known what each reads. */
    const struct catalog *catalog;
} watch;

void cold_files_attach(const struct cold_table *table) {
    arena_release(&watch.arena);
    map_release(&watch.files);
    map_release(&watch.decided);
    VEC_RELEASE(&watch.uses);
    memset(&watch, 0, sizeof watch);
    watch.run = table ? table->run : NULL;
    watch.table = table;
}

/* Uses */

static struct node *node_with(const struct budget *memory) {
    NODE_EACH (node, watch.run, TSERVER)
        if (node->tserver && &node->tserver->memory == memory && sim_is_up(node->machine))
            return node;
    return NULL;
}

static struct used_file *file_at(struct slice stored) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct lake_place place;
    CHECK(!lake_place_decode(stored, &arena, &place));
    const char *folder = strchr(place.location + strlen("s3://"), '/') + 1;
    struct slice key = slice_of_text(arena_format(&arena, "%s/%s", folder, place.path));
    struct used_file *file = map_get(&watch.files, key);
    if (file) return file;
    file = ARENA_NEW(&watch.arena, struct used_file, 1);
    *file = (struct used_file){arena_text(&watch.arena, key), .since_ms = run_now_ms(watch.run)};
    file->tablet = *watch.moving;
    map_put(&watch.files, key, file);
    return file;
}

void __wrap_cold_rowset_init(struct cold_rowset *self, const struct rowset_ops *ops,
                             const struct cold_file *file, struct cold_crew *crew,
                             struct budget *budget) {
    __real_cold_rowset_init(self, ops, file, crew, budget);
    struct node *node = watch.run && !watch.is_proving ? node_with(budget) : NULL;
    if (!node) return;
    watch.run->coverage->cold_files_reopened += !watch.moving;
    VEC_PUSH(&watch.uses, (struct use){self, file_at(file->place), node, .life = node->life});
}

void __wrap_cold_rowset_release(struct cold_rowset *self) {
    for (size_t i = watch.uses.count; i-- > 0;)
        if (watch.uses.items[i].rowset == self) VEC_ERASE(&watch.uses, i, 1);
    __real_cold_rowset_release(self);
}

bool cold_files_are_open(const struct node *node) {
    VEC_EACH (use, &watch.uses)
        if (use->node == node) return true;
    return false;
}

static bool is_member(const struct node *node, const struct tablet_record *tablet) {
    const struct replica *replica =
        map_get(&shard_of(node->tserver, tablet->id)->replicas, id_slice(&tablet->id));
    return replica && tablet_find_replica(tablet, audit_id(node), replica->folder.joined);
}

/* A server that has been evicted while it was cut off has only lake.keep to finish its scans. */
static bool may_lose(const struct use *use, const struct catalog *catalog) {
    const struct tablet_record *tablet = map_get(&catalog->tablets, id_slice(&use->file->tablet));
    if (!tablet || watch.run->overdrawn) return true;
    return !is_member(use->node, tablet) &&
           watch.unheard_ms[use->node - watch.run->nodes] >= use->file->since_ms;
}

static void note_silence(const struct catalog *catalog) {
    const struct master *master =
        catalog ? CONTAINER_OF(catalog, struct master, group.catalog) : NULL;
    NODE_EACH (node, watch.run, TSERVER) {
        const struct tserver_entry *entry =
            master ? roster_find(&master->roster, audit_id(node)) : NULL;
        if (!entry || !tserver_is_live(entry, env_now_ms(master->env)))
            watch.unheard_ms[node - watch.run->nodes] = run_now_ms(watch.run);
    }
}

static void note_outliving(struct use *use) {
    struct id id = use->file->tablet;
    const struct replica *replica =
        map_get(&shard_of(use->node->tserver, id)->replicas, id_slice(&id));
    if (use->has_outlived_view || !replica || !replica->tablet) return;
    struct cold_status status = tablet_cold_status(replica->tablet);
    use->has_outlived_view = status.in_use != use->rowset->generation &&
                             status.temperature != TABLET_COOLING && use->rowset->rowset.refs > 1;
    watch.run->coverage->replaced_files_kept_for_scans += use->has_outlived_view;
}

void cold_files_check(void) {
    struct run *run = watch.run;
    if (!run) return;
    const struct catalog *catalog = audit_catalog(run);
    note_silence(catalog);
    if (!catalog) return;
    run->coverage->masters_changed_over_cold_tablets +=
        watch.uses.count && watch.catalog != catalog && !run->calm;
    watch.catalog = catalog;
    MAP_EACH (entry, &watch.files) {
        struct used_file *file = entry->value;
        if (file->is_gone || sim_s3_get(watch.table->s3, file->key, &(struct slice){0})) continue;
        file->is_gone = true;
        run->coverage->cold_files_cleaned += !watch.table->is_being_dropped;
    }
    for (size_t i = watch.uses.count; i-- > 0;) {
        struct use *use = &watch.uses.items[i];
        if (use->node->life != use->life || !sim_is_up(use->node->machine))
            VEC_ERASE(&watch.uses, i, 1);
        else if (use->file->is_gone && !may_lose(use, catalog))
            run_fail(run, "%s still needs %s, which has been removed", use->node->name,
                     use->file->key);
        else
            note_outliving(use);
    }
}

/* Moves */

struct error *__wrap_cold_proof_begin(struct tablet *tablet, const struct cold_offer *offer,
                                      struct cold_proof **out) {
    watch.is_proving = true;
    struct error *err = __real_cold_proof_begin(tablet, offer, out);
    watch.is_proving = false;
    if (error_is(err, ERR_MISMATCH) && !watch.run->overdrawn)
        run_fail(watch.run, "a master offered the wrong files: %s", err->text);
    return err;
}

struct error *__wrap_cold_proof_step(struct cold_proof *proof, bool *done) {
    struct error *err = __real_cold_proof_step(proof, done);
    if (!watch.run) return err;
    if (error_is(err, ERR_MISMATCH) && !watch.run->overdrawn)
        run_fail(watch.run, "a master offered the wrong files: %s", err->text);
    watch.run->coverage->read_backs_overtaken += error_is(err, ERR_EXPIRED);
    return err;
}

/* Few faults would fall between the entry and its flush, or before the master has heard of it. */
static void ambush(struct node *node) {
    struct run *run = watch.run;
    if (run->calm || !random_one_in(run->random, 8)) return;
    run->coverage->crashes_in_moves++;
    if (random_one_in(run->random, 2)) {
        sim_crash_at_file_call(node->machine, SIM_POWER_CUT, run_draw_scale(run, 1, 12));
    } else if (watch.catalog) {
        NODE_EACH (master, run, MASTER)
            if (master->master && &master->master->group.catalog == watch.catalog)
                sim_crash(master->machine, SIM_KILL);
    }
}

static void count_cooling(struct cold_status before, size_t file_count, uint64_t timestamp) {
    struct run *run = watch.run;
    struct coverage *coverage = run->coverage;
    if (timestamp_to_us(timestamp - before.last_change) + 1 < 1000 * watch.table->history_ms)
        run_fail(run, "a tablet went cold within its history");
    if (run->calm || file_count == 0) return;
    ++*(watch.table->is_hudi ? &coverage->tablets_cooled_on_hudi
                             : &coverage->tablets_cooled_on_iceberg);
    ++*(watch.table->was_sent_by_hand ? &coverage->tablets_cooled_by_hand
                                      : &coverage->tablets_cooled_by_age);
    coverage->tablets_cooled_again += before.temperature == TABLET_AMENDED;
    coverage->tablets_cooled_on_several_files += file_count > 1;
}

/* Every replica, and every replay, must make the same of an order. */
static bool is_first_to_decide(struct id id, struct position position, bool has_cooled) {
    char *name AUTO_FREE = xformat("%s %" PRIu64, id_format(id).text, position.index);
    void *verdict = has_cooled ? (void *)&watch.files : &watch.uses;
    void *first = map_put(&watch.decided, slice_of_text(name), verdict);
    if (first && first != verdict) run_fail(watch.run, "replicas disagree on the move %s", name);
    return !first;
}

static struct node *node_holding(const struct tablet *tablet, struct id id) {
    NODE_EACH (node, watch.run, TSERVER) {
        if (!node->tserver || !sim_is_up(node->machine)) continue;
        const struct replica *replica =
            map_get(&shard_of(node->tserver, id)->replicas, id_slice(&id));
        if (replica && replica->tablet == tablet) return node;
    }
    return NULL;
}

struct error *__wrap_tablet_move(struct tablet *tablet, struct position position,
                                 struct slice order) {
    struct cold_status before = tablet_cold_status(tablet);
    struct id id;
    CHECK(audit_tablet_of(tablet_folder(tablet), &id));
    size_t uses = watch.uses.count;
    watch.moving = &id;
    struct error *err = __real_tablet_move(tablet, position, order);
    watch.moving = NULL;
    struct node *node = watch.run ? node_holding(tablet, id) : NULL;
    if (err || !node) return err;
    struct cold_status after = tablet_cold_status(tablet);
    bool has_cooled = after.generation > before.generation && after.in_use == after.generation;
    log_info("tablet %s takes move %d at generation %" PRIu64 ", from state %d to %d",
             id_format(id).text, order.data[0], after.generation, before.temperature,
             after.temperature);
    if (is_first_to_decide(id, position, has_cooled)) {
        if (has_cooled) count_cooling(before, watch.uses.count - uses, position.timestamp);
        watch.run->coverage->generations_fenced += order.data[0] == MOVE_FENCE;
    }
    cold_files_check();
    ambush(node);
    return NULL;
}

/* What else befalls cold tablets */

bool __wrap_cold_stalls_apply(struct replica *replica, struct error *err) {
    bool was_stalled = replica->cold.stall, stalls = __real_cold_stalls_apply(replica, err);
    probes_run()->coverage->applies_stalled_by_the_lake += stalls && !was_stalled;
    return stalls;
}

void __wrap_cold_note_warming(struct replica *replica, const struct error *err) {
    __real_cold_note_warming(replica, err);
    watch.run->coverage->replicas_warmed +=
        !err && !watch.run->calm && tablet_cold_status(replica->tablet).temperature == TABLET_HOT;
}

struct error *__wrap_tablet_write_manifest(struct store *store, const char *folder,
                                           struct slice manifest) {
    if (watch.run && memmem(manifest.data, manifest.size, "s3://", strlen("s3://")))
        watch.run->coverage->cold_replicas_copied++;
    return __real_tablet_write_manifest(store, folder, manifest);
}

struct error *__wrap_tablet_lookup(struct tablet *tablet, const struct lookup_spec *spec,
                                   struct batch *rows, uint8_t *found, size_t *answered) {
    TRY(__real_tablet_lookup(tablet, spec, rows, found, answered));
    if (watch.run && tablet_has_cold_files(tablet))
        watch.run->coverage->cold_rows_looked_up += rows->row_count;
    return NULL;
}

struct scan_record *__wrap_scan_record_begin(struct shard *shard, const struct rpc_call *call,
                                             const char *kind, struct id tablet_id,
                                             struct tablet *tablet, const struct scan_spec *spec) {
    if (watch.run && !watch.run->calm && tablet_has_cold_files(tablet)) {
        watch.run->coverage->cold_scans++;
        watch.run->coverage->cold_diffs += spec->kind == SCAN_DIFF;
    }
    return __real_scan_record_begin(shard, call, kind, tablet_id, tablet, spec);
}

struct error *__wrap_feed_next(struct feed *feed, struct feed_batch *batch, size_t target_bytes) {
    size_t before = batch->before.row_count;
    TRY(__real_feed_next(feed, batch, target_bytes));
    if (watch.run && tablet_has_cold_files(feed_tablet(feed)))
        watch.run->coverage->cold_before_images += batch->before.row_count - before;
    return NULL;
}
