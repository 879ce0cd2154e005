#include "tserver/periods.h"

#include "tserver/meters.h"

struct period_work {
    uint64_t end_ms;
    struct work work;
};

struct periods {
    struct tserver *tserver;
    struct env *env;
    struct timer timer;
    struct work before; /* All that the periods so far add up to. */
    size_t count;       /* Of those; the ring has the last. */
    struct period_work ring[ACTIVITY_PERIODS];
};

static void subtract_latencies(struct latencies *from, const struct latencies *earlier) {
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) from->counts[i] -= earlier->counts[i];
    from->sum_us -= earlier->sum_us;
}

static struct work work_since(struct work now, const struct work *earlier) {
    for (size_t kind = 0; kind < DEED_KINDS; kind++) {
        now.of[kind].rows -= earlier->of[kind].rows;
        now.of[kind].bytes -= earlier->of[kind].bytes;
        subtract_latencies(&now.of[kind].latencies, &earlier->of[kind].latencies);
    }
    now.row_errors -= earlier->row_errors;
    now.busy_refusals -= earlier->busy_refusals;
    subtract_latencies(&now.syncs, &earlier->syncs);
    return now;
}

/* The timer runs by another clock, so it may fire a little to either side of the end. */
static void end_period(void *arg) {
    struct periods *periods = arg;
    uint64_t now_ms = env_wall_us(periods->env) / 1000;
    uint64_t end_ms = (now_ms + ACTIVITY_PERIOD_MS / 2) / ACTIVITY_PERIOD_MS * ACTIVITY_PERIOD_MS;
    struct work total = meters_read(periods->tserver);
    periods->ring[periods->count++ % ACTIVITY_PERIODS] =
        (struct period_work){end_ms, work_since(total, &periods->before)};
    periods->before = total;
    env_timer_start(periods->env, &periods->timer, end_ms + ACTIVITY_PERIOD_MS - now_ms, end_period,
                    periods);
}

static void begin_first(void *arg) {
    struct periods *periods = arg;
    uint64_t passed_ms = env_wall_us(periods->env) / 1000 % ACTIVITY_PERIOD_MS;
    env_timer_start(periods->env, &periods->timer, ACTIVITY_PERIOD_MS - passed_ms, end_period,
                    periods);
}

struct periods *periods_start(struct tserver *tserver) {
    struct periods *periods = xcalloc(1, sizeof *periods);
    periods->tserver = tserver;
    periods->env = env_loop(tserver->server->env, 0);
    env_post(periods->env, begin_first, periods);
    return periods;
}

void periods_list(const struct periods *periods, uint64_t after_ms, struct arena *arena,
                  Puku__ActivityReply *out) {
    size_t kept = MIN(periods->count, (size_t)ACTIVITY_PERIODS);
    out->periods = ARENA_NEW(arena, Puku__ActivityReply__Period *, kept);
    for (size_t i = periods->count - kept; i < periods->count; i++) {
        const struct period_work *period = &periods->ring[i % ACTIVITY_PERIODS];
        if (period->end_ms <= after_ms) continue;
        Puku__ActivityReply__Period *pb = pb_new(arena, &puku__activity_reply__period__descriptor);
        pb->end_ms = period->end_ms;
        pb->work = work_to_pb(&period->work, arena);
        out->periods[out->n_periods++] = pb;
    }
}
