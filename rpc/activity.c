#include "rpc/activity.h"

#include <math.h>

#include "base/map.h"

const struct rpc_method RPC_ACTIVITY = {
    PUKU_TABLET_SERVICE, "Activity", &puku__activity_request__descriptor,
    &puku__activity_reply__descriptor, .right = RIGHT_MONITOR_ALL};

typedef Puku__ActivityReply__Period Period;
typedef Puku__ActivityReply__Table Table;
typedef Puku__ActivityReply__Client Client;
typedef Puku__ActivityReply__Scan Scan;

/* Sums */

void latencies_add_pb(struct latencies *sum, const Puku__Latencies *pb) {
    if (!pb) return;
    for (size_t i = 0; i < pb->n_counts; i++)
        sum->counts[MIN(i, HISTOGRAM_BUCKETS - 1)] += pb->counts[i];
    sum->sum_us += pb->sum_us;
}

struct latencies latencies_from_pb(const Puku__Latencies *pb) {
    struct latencies latencies = {0};
    latencies_add_pb(&latencies, pb);
    return latencies;
}

Puku__Latencies *latencies_to_pb(const struct latencies *latencies, struct arena *arena) {
    Puku__Latencies *pb = pb_new(arena, &puku__latencies__descriptor);
    pb->n_counts = HISTOGRAM_BUCKETS;
    while (pb->n_counts && !latencies->counts[pb->n_counts - 1]) pb->n_counts--;
    pb->counts = ARENA_NEW(arena, uint64_t, pb->n_counts);
    copy_bytes(pb->counts, latencies->counts, pb->n_counts * sizeof *pb->counts);
    PB_SET(pb, sum_us, latencies->sum_us);
    return pb;
}

static void add_latencies(Puku__Latencies **sum, const Puku__Latencies *more, struct arena *arena) {
    struct latencies total = latencies_from_pb(*sum);
    latencies_add_pb(&total, more);
    *sum = latencies_to_pb(&total, arena);
}

#define ADD(field) PB_SET(sum, field, sum->field + more->field)
#define ADD_THE_SIX                                                                                \
    (ADD(rows_written), ADD(bytes_written), ADD(rows_scanned), ADD(bytes_scanned), ADD(writes),    \
     ADD(scans))

void rates_add(Puku__Rates *sum, const Puku__Rates *more) {
    ADD_THE_SIX;
}

static void add_work(Puku__Work *sum, const Puku__Work *more, struct arena *arena) {
    ADD_THE_SIX;
    ADD(refusals);
    add_latencies(&sum->write_latencies, more->write_latencies, arena);
    add_latencies(&sum->scan_latencies, more->scan_latencies, arena);
    add_latencies(&sum->sync_latencies, more->sync_latencies, arena);
}

/* Each of these takes a list of borrowed messages, and leaves one of sums in its place. */

static void fold_periods(Puku__ActivityReply *all, struct arena *arena) {
    struct map sums CLEANUP(map_release) = {0};
    for (size_t i = 0; i < all->n_periods; i++) {
        const Period *more = all->periods[i];
        struct slice key = slice_of(&more->end_ms, sizeof more->end_ms);
        Period *sum = map_get(&sums, key);
        if (!sum) {
            sum = all->periods[map_count(&sums)] = pb_new(arena, more->base.descriptor);
            sum->end_ms = more->end_ms;
            sum->work = pb_new(arena, &puku__work__descriptor);
            map_put(&sums, key, sum);
        }
        add_work(sum->work, more->work, arena);
    }
    all->n_periods = map_count(&sums);
}

static void fold_tables(Puku__ActivityReply *all, struct arena *arena) {
    struct map sums CLEANUP(map_release) = {0};
    for (size_t i = 0; i < all->n_tables; i++) {
        const Table *more = all->tables[i];
        Table *sum = map_get(&sums, pb_slice(more->id));
        if (!sum) {
            sum = all->tables[map_count(&sums)] = pb_new(arena, more->base.descriptor);
            sum->id = more->id;
            sum->rates = pb_new(arena, &puku__rates__descriptor);
            map_put(&sums, pb_slice(more->id), sum);
        }
        if (!sum->leaders) sum->name = more->name; /* A follower may not know of a rename yet. */
        sum->replicas += more->replicas;
        sum->leaders += more->leaders;
        sum->disk_bytes += more->disk_bytes;
        sum->rows += more->rows;
        sum->leader_disk_bytes += more->leader_disk_bytes;
        sum->raw_bytes += more->raw_bytes;
        sum->encoded_bytes += more->encoded_bytes;
        rates_add(sum->rates, more->rates);
    }
    all->n_tables = map_count(&sums);
}

static void fold_clients(Puku__ActivityReply *all, struct arena *arena) {
    struct map sums CLEANUP(map_release) = {0};
    for (size_t i = 0; i < all->n_clients; i++) {
        const Client *more = all->clients[i];
        struct slice key = slice_of_text(arena_format(arena, "%s %s", more->host, more->user));
        Client *sum = map_get(&sums, key);
        if (!sum) {
            sum = all->clients[map_count(&sums)] = pb_new(arena, more->base.descriptor);
            sum->user = more->user;
            sum->host = more->host;
            sum->rates = pb_new(arena, &puku__rates__descriptor);
            map_put(&sums, key, sum);
        }
        rates_add(sum->rates, more->rates);
    }
    all->n_clients = map_count(&sums);
}

/* Orders */

enum { RATE_COUNT = 6 };

/* A tablet or a client. */
struct contender {
    void *message;
    size_t arrival;
    double rates[RATE_COUNT], bytes, calls;
    double score; /* The rate that is being ranked by. */
    bool is_listed;
};

static double sound_rate(double rate) {
    return isfinite(rate) && rate > 0 ? rate : 0;
}

static struct contender contender_of(void *message, size_t arrival, const Puku__Rates *pb) {
    struct contender contender = {
        message,
        arrival,
        {pb->rows_written, pb->bytes_written, pb->rows_scanned, pb->bytes_scanned, pb->writes,
         pb->scans},
        .bytes = sound_rate(pb->bytes_written + pb->bytes_scanned),
        .calls = sound_rate(pb->writes + pb->scans),
    };
    return contender;
}

static int by_score(const void *a, const void *b) {
    const struct contender *x = a, *y = b;
    return COMPARE(y->score, x->score) ?: COMPARE(x->arrival, y->arrival);
}

static int by_heat(const void *a, const void *b) {
    const struct contender *x = a, *y = b;
    return COMPARE(y->is_listed, x->is_listed)
               ?: COMPARE(y->bytes, x->bytes)
                      ?: COMPARE(y->calls, x->calls) ?: COMPARE(x->arrival, y->arrival);
}

/* Puts first those that are among the highest by any rate, and counts them. */
static size_t rank(struct contender *all, size_t count, size_t hottest) {
    size_t listed = 0;
    for (size_t rate = 0; count && rate < RATE_COUNT; rate++) {
        for (size_t i = 0; i < count; i++) all[i].score = sound_rate(all[i].rates[rate]);
        qsort(all, count, sizeof *all, by_score);
        for (size_t i = 0; i < MIN(count, hottest) && all[i].score > 0; i++) {
            listed += !all[i].is_listed;
            all[i].is_listed = true;
        }
    }
    if (count) qsort(all, count, sizeof *all, by_heat);
    return listed;
}

#define KEEP_HOTTEST(list)                                                                         \
    do {                                                                                           \
        struct contender *all = ARENA_NEW(arena, struct contender, out->n_##list);                 \
        for (size_t i = 0; i < out->n_##list; i++)                                                 \
            all[i] = contender_of(out->list[i], i, out->list[i]->rates);                           \
        out->n_##list = rank(all, out->n_##list, request->hottest);                                \
        for (size_t i = 0; i < out->n_##list; i++) out->list[i] = all[i].message;                  \
    } while (0)

static int by_end_of_period(const void *a, const void *b) {
    const Period *const *x = a, *const *y = b;
    return COMPARE((*x)->end_ms, (*y)->end_ms);
}

static int by_name(const void *a, const void *b) {
    const Table *const *x = a, *const *y = b;
    return strcmp((*x)->name, (*y)->name) ?: slice_compare(pb_slice((*x)->id), pb_slice((*y)->id));
}

static int oldest_first(const void *a, const void *b) {
    const Scan *const *x = a, *const *y = b;
    return COMPARE((*y)->open_ms, (*x)->open_ms);
}

static int last_to_end_first(const void *a, const void *b) {
    const Scan *const *x = a, *const *y = b;
    return COMPARE((*y)->started_ms + (*y)->open_ms, (*x)->started_ms + (*x)->open_ms);
}

#define SORT(list, order)                                                                          \
    (out->n_##list ? qsort((void *)out->list, out->n_##list, sizeof(void *), order) : (void)0)

#define JOIN(list)                                                                                 \
    do {                                                                                           \
        size_t total = 0;                                                                          \
        for (size_t i = 0; i < count; i++) total += replies[i]->n_##list;                          \
        out->list = ARENA_NEW(arena, __typeof__(*out->list), total);                               \
        for (size_t i = 0; i < count; i++)                                                         \
            for (size_t j = 0; j < replies[i]->n_##list; j++)                                      \
                out->list[out->n_##list++] = replies[i]->list[j];                                  \
    } while (0)

static void join(const Puku__ActivityReply *const *replies, size_t count, struct arena *arena,
                 Puku__ActivityReply *out) {
    JOIN(servers);
    JOIN(periods);
    JOIN(tables);
    JOIN(tablets);
    JOIN(clients);
    JOIN(running_scans);
    JOIN(slow_scans);
}

void activity_merge(const Puku__ActivityRequest *request, const Puku__ActivityReply *const *replies,
                    size_t count, struct arena *arena, Puku__ActivityReply *out) {
    join(replies, count, arena, out);
    fold_periods(out, arena);
    fold_tables(out, arena);
    fold_clients(out, arena);
    KEEP_HOTTEST(tablets);
    KEEP_HOTTEST(clients);
    SORT(periods, by_end_of_period);
    SORT(tables, by_name);
    SORT(running_scans, oldest_first);
    SORT(slow_scans, last_to_end_first);
    out->n_running_scans = MIN(out->n_running_scans, request->scans);
    out->n_slow_scans = MIN(out->n_slow_scans, request->scans);
}
