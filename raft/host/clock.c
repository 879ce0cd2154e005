#include "raft/host/clock.h"

#include "base/log.h"
#include "base/mutex.h"

/* How far the ceiling is put ahead of the wall clock, and so the most that a restart leaps. */
#define LEAD_US 500000
/* A wall clock this far from the median is not believed. */
#define MAX_SKEW_US 1000000
#define MAX_CLIENT_LEAD_US 10000000
/* For clients' timestamps beyond that, unless the clock is far ahead. It comes back in a second. */
#define SMALL_ALLOWANCE_US 1000
#define MAX_WITNESSES 14
/* A witness that has been silent this long, while others spoke, has left. Those that left must not
 * outvote the rest once all clocks have been set right. */
#define WITNESS_LIFE_US 60000000

/* A peer's wall clock, tied to our monotonic one so that it stays good while the peer is quiet. */
struct witness {
    struct id peer;
    uint64_t wall_us, heard_us;
};

struct hybrid_clock {
    struct env *env;
    struct wal *wal;
    task_fn *raised;
    void *arg;
    bool wary;
    struct witness past; /* The time of day when this server last ran, as if heard at the start. */
    atomic_uint_least64_t durable; /* Changed under the mutex. */

    struct mutex mutex;
    uint64_t latest;
    uint64_t requested;     /* The highest ceiling given to the log. */
    uint64_t lent, lent_us; /* What clients have used of their allowance, and as of when. */
    struct witness witnesses[MAX_WITNESSES];
    size_t witness_count;
};

static uint64_t time_by(const struct witness *witness, uint64_t now_us) {
    return witness->wall_us + (now_us - witness->heard_us);
}

/* Our wall clock, or the median of all that we know if ours is far from it. late picks the higher
 * of two middle values. */
static uint64_t outvoted_now(const struct hybrid_clock *clock, bool late) {
    uint64_t own_us = env_wall_us(clock->env), now_us = env_now_us(clock->env);
    uint64_t sorted[MAX_WITNESSES + 1] = {own_us};
    for (size_t i = 0; i < clock->witness_count; i++) {
        uint64_t wall_us = time_by(&clock->witnesses[i], now_us);
        size_t at = i + 1;
        for (; at > 0 && sorted[at - 1] > wall_us; at--) sorted[at] = sorted[at - 1];
        sorted[at] = wall_us;
    }
    uint64_t median_us = sorted[(clock->witness_count + late) / 2];
    bool believed = MAX(own_us, median_us) - MIN(own_us, median_us) <= MAX_SKEW_US;
    uint64_t wall_us = believed ? own_us : median_us;
    return timestamp_from_us(MIN(wall_us, timestamp_to_us(TIMESTAMP_LATEST) / 16 * 15));
}

/* In doubt the earlier time counts: a clock that is behind can catch up, but a leap is for good. */
static uint64_t physical_now(const struct hybrid_clock *clock) {
    uint64_t physical = outvoted_now(clock, false);
    if (!clock->wary || clock->witness_count > 0) return physical;
    return MIN(physical, timestamp_from_us(time_by(&clock->past, env_now_us(clock->env))));
}

struct hybrid_clock *hybrid_clock_new(struct env *env, struct wal *wal, bool wary, task_fn *raised,
                                      void *arg) {
    uint64_t ceiling = wal_clock_ceiling(wal);
    struct witness past = {.wall_us = MAX(timestamp_to_us(ceiling), LEAD_US) - LEAD_US,
                           .heard_us = env_now_us(env)};
    struct hybrid_clock *clock =
        NEW(struct hybrid_clock, .env = env, .wal = wal, .raised = raised, .arg = arg, .wary = wary,
            .past = past, .durable = ceiling, .latest = ceiling, .requested = ceiling);
    if (wal_lost_unknown(wal)) {
        log_warn("the log may have lost the clock's ceiling; the clock starts ahead to be safe");
        uint64_t physical = outvoted_now(clock, false);
        clock->latest = MAX(ceiling, physical) + timestamp_from_us(MAX_CLIENT_LEAD_US + LEAD_US);
    }
    return clock;
}

uint64_t hybrid_clock_take(struct hybrid_clock *clock, size_t count) {
    LOCK_SCOPE(&clock->mutex);
    uint64_t physical = physical_now(clock);
    uint64_t first = MAX(physical, clock->latest + 1);
    clock->latest = first + count - 1;
    return first;
}

uint64_t hybrid_clock_now(struct hybrid_clock *clock) {
    return hybrid_clock_take(clock, 1);
}

uint64_t hybrid_clock_wall_us(struct hybrid_clock *clock) {
    LOCK_SCOPE(&clock->mutex);
    return timestamp_to_us(physical_now(clock));
}

uint64_t hybrid_clock_late_wall_us(struct hybrid_clock *clock) {
    LOCK_SCOPE(&clock->mutex);
    uint64_t wall_us = timestamp_to_us(outvoted_now(clock, true));
    return clock->witness_count ? wall_us
                                : MAX(wall_us, time_by(&clock->past, env_now_us(clock->env)));
}

uint64_t hybrid_clock_latest(struct hybrid_clock *clock) {
    LOCK_SCOPE(&clock->mutex);
    return clock->latest;
}

void hybrid_clock_pass(struct hybrid_clock *clock, uint64_t timestamp) {
    LOCK_SCOPE(&clock->mutex);
    if (timestamp <= TIMESTAMP_LATEST) clock->latest = MAX(clock->latest, timestamp);
}

/* When all clocks are ahead of the wall, another server's is a few counts ahead of ours, and a step
 * more for each time that it restarted. The steps are allowed for only if ours is so far ahead that
 * no client can have put it there.
 *
 * All clients share one allowance, or a stream of calls would drive the clock away, and with it the
 * history of every table. The small one comes back far more slowly than the wall clock gains on it.
 * The large one must keep pace with peers whose wall clocks are ahead of ours. */
static bool take_allowance(struct hybrid_clock *clock, uint64_t physical, uint64_t step) {
    bool far_ahead = clock->latest > physical + 2 * timestamp_from_us(MAX_CLIENT_LEAD_US);
    uint64_t allowance = timestamp_from_us(far_ahead ? MAX_CLIENT_LEAD_US : SMALL_ALLOWANCE_US);
    uint64_t now_us = env_now_us(clock->env), passed = timestamp_from_us(now_us - clock->lent_us);
    uint64_t lent = MIN(clock->lent, allowance);
    clock->lent = lent - MIN(lent, far_ahead ? 2 * passed : passed / 1000);
    clock->lent_us = now_us;
    if (step > allowance - clock->lent) return false;
    clock->lent += step;
    return true;
}

struct error *hybrid_clock_propagate(struct hybrid_clock *clock, uint64_t timestamp) {
    LOCK_SCOPE(&clock->mutex);
    if (timestamp <= clock->latest) return NULL;
    uint64_t physical = outvoted_now(clock, false); /* The client is a witness of sorts. */
    bool near = timestamp <= physical + timestamp_from_us(MAX_CLIENT_LEAD_US) ||
                take_allowance(clock, physical, timestamp - clock->latest);
    if (!near)
        return error_new(ERR_INVALID, "timestamp %llu is %llu s ahead of this server's clock",
                         (unsigned long long)timestamp,
                         (unsigned long long)(timestamp_to_us(timestamp - physical) / 1000000));
    clock->latest = timestamp;
    return NULL;
}

static struct witness *witness_slot(struct hybrid_clock *clock, struct id peer) {
    struct witness *stalest = clock->witnesses;
    for (size_t i = 0; i < clock->witness_count; i++) {
        if (id_equal(clock->witnesses[i].peer, peer)) return &clock->witnesses[i];
        if (clock->witnesses[i].heard_us < stalest->heard_us) stalest = &clock->witnesses[i];
    }
    if (clock->witness_count == MAX_WITNESSES) return stalest;
    return &clock->witnesses[clock->witness_count++];
}

static void take_witness(struct hybrid_clock *clock, struct id peer, uint64_t wall_us) {
    uint64_t now_us = env_now_us(clock->env);
    *witness_slot(clock, peer) = (struct witness){peer, wall_us, now_us};
    for (size_t i = clock->witness_count; i-- > 0;)
        if (now_us - clock->witnesses[i].heard_us > WITNESS_LIFE_US)
            clock->witnesses[i] = clock->witnesses[--clock->witness_count];
}

void hybrid_clock_witness(struct hybrid_clock *clock, struct id server, uint64_t wall_us) {
    LOCK_SCOPE(&clock->mutex);
    take_witness(clock, server, wall_us);
}

void hybrid_clock_hear(struct hybrid_clock *clock, struct id peer, uint64_t latest,
                       uint64_t wall_us) {
    LOCK_SCOPE(&clock->mutex);
    clock->latest = MAX(clock->latest, latest);
    take_witness(clock, peer, wall_us);
}

struct raise {
    struct hybrid_clock *clock;
    uint64_t ceiling;
};

static void raise_done(void *arg, struct error *err) {
    struct raise *raise AUTO_FREE = arg;
    struct hybrid_clock *clock = raise->clock;
    if (err) { /* The log has failed, and the host will tell every group. */
        error_free(err);
        return;
    }
    mutex_lock(&clock->mutex);
    if (raise->ceiling > clock->durable) clock->durable = raise->ceiling;
    mutex_unlock(&clock->mutex);
    clock->raised(clock->arg);
}

/* Raises early, so that steady reads never wait. A clock that is ahead of the wall takes shorter
 * steps, or each of a series of quick restarts would put it further ahead. */
void hybrid_clock_vouch(struct hybrid_clock *clock, struct env *loop, uint64_t timestamp) {
    const uint64_t lead = timestamp_from_us(LEAD_US);
    LOCK_SCOPE(&clock->mutex);
    clock->latest = MAX(clock->latest, timestamp);
    if (timestamp + lead / 2 < clock->requested) return;
    uint64_t physical = physical_now(clock);
    if (physical + lead / 2 < clock->requested && timestamp + lead / 16 < clock->requested) return;
    clock->requested = MAX(physical + lead, timestamp + lead / 8);
    /* Under the mutex, so that whoever sees the new value writes after it. */
    wal_raise_clock_ceiling(clock->wal, loop, clock->requested, raise_done,
                            NEW(struct raise, clock, clock->requested));
}

uint64_t hybrid_clock_ceiling(struct hybrid_clock *clock) {
    return clock->durable;
}
