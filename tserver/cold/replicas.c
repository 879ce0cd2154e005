#include "tserver/cold/replicas.h"

#include <inttypes.h>

#include "base/checksum.h"
#include "base/log.h"
#include "rpc/cold.h"
#include "storage/cold.h"
#include "tserver/disks.h"
#include "tserver/heartbeat.h"

enum {
    DEFAULT_BYTES_PER_SECOND = 64 * MIB,
    GROWTH =
        2, /* Local files are less compressed than Parquet's, and should fit in so many times. */
    SETBACK_MS = 3000,
    DEPARTED_LOOK_MS = 1000,
};

/* Takes trouble over, which may be NULL. Logs and reports only when it begins or ends. */
static void set_trouble(struct replica *replica, struct error **slot, struct error *trouble,
                        const char *what) {
    bool is_news = !*slot != !trouble;
    if (is_news && trouble)
        log_warn("tablet %s waits to %s: %s", id_format(replica->id).text, what, trouble->text);
    if (is_news && !trouble) log_info("tablet %s can %s again", id_format(replica->id).text, what);
    error_free(*slot);
    *slot = trouble;
    if (is_news && replica_is_running(replica)) replica_report(replica, true);
}

/* Applying */

bool cold_stalls_apply(struct replica *replica, struct error *err) {
    bool stalls = error_is(err, ERR_UNAVAILABLE) || error_is(err, ERR_CANCELLED);
    set_trouble(replica, &replica->cold.stall, stalls ? err : NULL, "apply its writes");
    return stalls;
}

struct error *cold_check_stall(const struct replica *replica) {
    if (!replica->cold.stall) return NULL;
    return error_new(ERR_BUSY, "tablet %s is cold, and a write to it waits for the lake: %s",
                     id_format(replica->id).text, replica->cold.stall->text);
}

bool cold_forbids_replay(void *arg) {
    const struct replica *replica = arg;
    return tablet_cold_status(replica->tablet).generation > 0;
}

/* Warming */

struct error *cold_check_space(const struct replica *replica) {
    const struct disk *disk = replica_disk(replica);
    uint64_t needed = GROWTH * tablet_cold_status(replica->tablet).bytes;
    if (!needed || (disk_state(disk) == DISK_SOUND && needed <= disk_free_bytes(disk))) return NULL;
    return error_new(ERR_NO_SPACE,
                     "its rows may take %" PRIu64 " MiB, and the disk of server %s has %" PRIu64
                     " MiB free, its reserve included",
                     DIV_CEIL(needed, MIB),
                     address_format(&replica->shard->tserver->server->address).text,
                     disk_free_bytes(disk) / MIB);
}

void cold_note_warming(struct replica *replica, const struct error *err) {
    set_trouble(replica, &replica->cold.setback, error_copy(err), "warm");
    if (err) replica->cold.warm_from_ms = env_now_ms(replica->shard->env) + SETBACK_MS;
}

bool cold_may_warm(struct replica *replica) {
    if (replica->damage || env_now_ms(replica->shard->env) < replica->cold.warm_from_ms)
        return false;
    struct error *err = cold_check_space(replica);
    if (!err) return true;
    cold_note_warming(replica, err);
    error_free(err);
    return false;
}

uint64_t cold_pause_ms(uint64_t bytes, uint64_t bytes_per_second, uint64_t elapsed_ms) {
    uint64_t due_ms = bytes * 1000 / (bytes_per_second ?: DEFAULT_BYTES_PER_SECOND);
    return due_ms - MIN(due_ms, elapsed_ms);
}

/* Reporting */

static Puku__ColdReport__State state_to_pb(enum temperature temperature) {
    switch (temperature) {
    case TABLET_HOT: return PUKU__COLD_REPORT__STATE__HOT;
    case TABLET_COOLING: return PUKU__COLD_REPORT__STATE__COOLING;
    case TABLET_COLD: return PUKU__COLD_REPORT__STATE__COLD;
    case TABLET_AMENDED: return PUKU__COLD_REPORT__STATE__AMENDED;
    case TABLET_WARMING: return PUKU__COLD_REPORT__STATE__WARMING;
    }
    UNREACHABLE();
}

/* The generation is read first, so no file of it or below can come into use unreported. */
bool cold_report(struct replica *replica, struct buffer *out) {
    struct cold_status status = tablet_cold_status(replica->tablet);
    if (!status.generation) return false;
    generation_list needed = {0};
    tablet_needed_generations(replica->tablet, &needed);
    Puku__ColdReport report = PUKU__COLD_REPORT__INIT;
    report.state = state_to_pb(status.temperature);
    report.generation = replica->catchup ? 0 : status.generation;
    report.needed = needed.items;
    report.n_needed = needed.count;
    PB_SET(&report, in_use, status.in_use);
    PB_SET(&report, rows, status.rows);
    PB_SET(&report, bytes, status.bytes);
    struct error *trouble = replica->cold.stall;
    if (!trouble && status.temperature == TABLET_WARMING) trouble = replica->cold.setback;
    if (trouble) report.trouble = trouble->text;

    pb_encode(&report, out);
    uint64_t before = replica->cold.reported;
    replica->cold.reported = checksum(buffer_slice(out));
    PB_SET(&report, last_change, status.last_change); /* That can wait for the next heartbeat. */
    out->size = 0;
    pb_encode(&report, out);
    VEC_RELEASE(&needed);
    return replica->cold.reported != before;
}

/* A tablet that only its readers still have. */
struct departed {
    struct shard *shard;
    struct id id;
    struct tablet *tablet;
    generation_list needed;
    struct timer timer;
};

static void count_uses(const struct departed *departed, int change) {
    VEC_EACH (generation, &departed->needed)
        heartbeats_count_departed(departed->shard->tserver->heartbeats, departed->id, *generation,
                                  change);
}

static void await_readers(void *arg) {
    struct departed *departed = arg;
    if (departed->needed.count && tablet_has_readers(departed->tablet)) {
        env_timer_start(departed->shard->env, &departed->timer, DEPARTED_LOOK_MS, await_readers,
                        departed);
        return;
    }
    count_uses(departed, -1);
    tablet_unref(departed->tablet);
    VEC_RELEASE(&departed->needed);
    free(departed);
}

void cold_let_go(struct replica *replica) {
    error_free(replica->cold.stall);
    error_free(replica->cold.setback);
    replica->cold = (struct cold_affairs){0};
    if (!replica->tablet) return;
    struct departed *departed =
        NEW(struct departed, replica->shard, replica->id, .tablet = tablet_ref(replica->tablet));
    tablet_needed_generations(replica->tablet, &departed->needed);
    count_uses(departed, 1);
    await_readers(departed);
}
