/* probes.c: a view inside the servers, which the linker's --wrap gives without a hook in their
 * code. It counts what clients cannot see, and checks that replicas agree: whoever applies an
 * entry, and however often after restarts, must find the same entry and reach the same result. */
#include <inttypes.h>

#include "base/checksum.h"
#include "raft/log/wal.h"
#include "storage/maintenance.h"
#include "tests/simulation/run.h"

#define WRAP(function) __typeof__(function) __real_##function, __wrap_##function

WRAP(wal_open);
WRAP(maintenance_begin);
WRAP(tablet_write_manifest);
WRAP(tablet_apply);

/* What the first replica to get that far made of each entry of a tablet. */
struct applied {
    VEC(uint64_t) digests; /* By index; 0 where none is known. */
    uint64_t term;
};

static struct {
    struct run *run;
    struct map tablets;
} probes;

void probes_attach(struct run *run) {
    probes.run = run;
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
    probes.run->booting->wal = *out;
    return NULL;
}

struct maintenance *__wrap_maintenance_begin(struct tablet *tablet, enum maintenance_kind kind) {
    struct coverage *coverage = probes.run->coverage;
    ++*(kind == MAINTENANCE_FLUSH ? &coverage->flushes : &coverage->compactions);
    return __real_maintenance_begin(tablet, kind);
}

struct error *__wrap_tablet_write_manifest(struct store *store, const char *folder,
                                           struct slice manifest) {
    TRY(__real_tablet_write_manifest(store, folder, manifest));
    probes.run->coverage->replicas_copied++;
    return NULL;
}

static struct applied *applied_to(const struct tablet *tablet) {
    struct buffer key CLEANUP(buffer_release) = {0};
    put_id(&key, tablet_spec(tablet)->table_id);
    partition_encode(&tablet_spec(tablet)->partition, &key);
    struct applied *applied = map_get(&probes.tablets, buffer_slice(&key));
    if (!applied)
        map_put(&probes.tablets, buffer_slice(&key), applied = xcalloc(1, sizeof *applied));
    return applied;
}

static uint64_t digest_of(struct tablet *tablet, struct position position, struct row_ops ops,
                          const struct write_result *result) {
    uint64_t facts[] = {
        position.term,
        position.timestamp,
        checksum_seeded(ops.rows, checksum(ops.indirect)),
        result->refusal ? result->refusal->code : 0,
        result->timestamp,
        checksum(slice_of(result->errors, result->error_count * sizeof *result->errors)),
        tablet_stats(tablet).live_rows,
    };
    return checksum(slice_of(facts, sizeof facts));
}

struct error *__wrap_tablet_apply(struct tablet *tablet, struct position position,
                                  const struct write_request *request,
                                  struct write_result *result) {
    TRY(__real_tablet_apply(tablet, position, request, result));
    struct coverage *coverage = probes.run->coverage;
    struct applied *applied = applied_to(tablet);
    while (applied->digests.count <= position.index) VEC_PUSH(&applied->digests, 0);
    uint64_t *first = &applied->digests.items[position.index];
    uint64_t digest = digest_of(tablet, position, request->ops, result);
    if (*first && *first != digest)
        run_fail(probes.run, "replicas of table %s disagree on entry %" PRIu64,
                 tablet_spec(tablet)->table_name, position.index);
    if (*first) return NULL;
    *first = digest;
    coverage->retries_deduplicated += !result->refusal && result->timestamp != position.timestamp;
    coverage->leader_changes += applied->term && applied->term != position.term;
    applied->term = position.term;
    return NULL;
}
