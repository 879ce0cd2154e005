/* hourly.c: beside a trial, a table whose hourly ranges come and go by themselves, while a client
 * inserts rows of the present. A storm lasts seconds, so the time of day leaps on, for all wall
 * clocks at once. Hours are counted from 1970. */
#include <inttypes.h>

#include "base/log.h"
#include "client/core/catalog.h"
#include "master/calendar/ranges.h"
#include "tests/simulation/audit.h"
#include "tests/simulation/trial.h"

#define NAME "hourly"

enum { AGE_HOURS = 2, AHEAD = 1, WATCH_MS = 20, MAX_LEAPS = 12, BATCH_ROWS = 8 };

enum step { CREATE, OPEN, WRITE, AWAIT_RANGES, SCAN, DROP };

/* Its index is its key. */
struct arrival {
    int64_t hour;
    bool is_acknowledged, is_scanned;
};

struct hour {
    int64_t number;
    bool is_gone;
};

struct hourly {
    struct trial *trial;
    struct run *run;
    enum step step;
    struct timer timer, watch;
    struct client_table_definition definition;
    struct client_table *table;
    struct session *session;
    struct table_scan *scan;
    struct reply_batch *batch;
    struct error *scan_error;
    VEC(struct arrival) arrivals;

    size_t leaps;
    uint64_t leap_ms;
    uint64_t wrong_clocks;  /* A bit for each node whose clock has been seen wrong. */
    VEC(struct hour) hours; /* Each that has had a range. */
    uint64_t revision, changes;
    uint64_t scanned_revision;
};

static void take_step(void *arg);

static void go_to(struct hourly *self, enum step step) {
    self->step = step;
    env_timer_start(self->trial->owner->env, &self->timer, random_below(self->run->random, 300),
                    take_step, self);
}

/* Takes the step again after an error, unless that says that it is done. */
static bool has_succeeded(struct hourly *self, struct error *err, enum error_code done_already) {
    if (!err || err->code == done_already) {
        error_free(err);
        return true;
    }
    if (err->code == ERR_INVALID && strstr(err->text, "live")) err->code = ERR_TIMEOUT;
    trial_tolerate(self->trial, err, "keeping hours beside");
    go_to(self, self->step);
    return false;
}

static int64_t true_time_us(const struct hourly *self) {
    const struct node *owner = self->trial->owner;
    return (int64_t)env_wall_us(owner->env) - owner->clock_error_us;
}

static int64_t present_hour(const struct hourly *self) {
    return true_time_us(self) / US_PER_HOUR;
}

static bool has_expired(const struct hourly *self, int64_t hour) {
    return hour + 1 + AGE_HOURS <= present_hour(self);
}

/* Two wrong clocks may be all that a master hears, or most. */
static bool may_be_misled(const struct hourly *self) {
    return __builtin_popcountll(self->wrong_clocks) > 1;
}

/* Watching the catalog */

static const struct table *table_in_catalog(const struct hourly *self) {
    const struct catalog *catalog = audit_catalog(self->run);
    const struct table *table =
        catalog ? map_get(&catalog->tables_by_name, slice_of_text(NAME)) : NULL;
    return table && table->revision >= self->revision ? table : NULL;
}

static struct hour *find_hour(const struct hourly *self, int64_t number) {
    VEC_EACH (hour, &self->hours)
        if (hour->number == number) return hour;
    return NULL;
}

static bool has_range(const struct hourly *self, int64_t number) {
    const struct hour *hour = find_hour(self, number);
    return hour && !hour->is_gone;
}

static void note_range(struct hourly *self, struct time_range range) {
    int64_t number = range.lower_us / US_PER_HOUR;
    if (range.lower_us % US_PER_HOUR || range.upper_us != range.lower_us + US_PER_HOUR)
        run_fail(self->run, NAME " has a range that is not an hour");
    struct hour *hour = find_hour(self, number);
    if (hour && hour->is_gone && !self->wrong_clocks)
        run_fail(self->run, "hour %" PRId64 " of " NAME " has come back", number);
    if (hour && !hour->is_gone) return;
    if (hour)
        hour->is_gone = false;
    else
        VEC_PUSH(&self->hours, (struct hour){.number = number});
    self->changes++;
    self->run->coverage->hours_added_under_faults += self->revision && !self->run->calm;
}

static void note_loss(struct hourly *self, struct hour *hour) {
    if (!has_expired(self, hour->number) && !may_be_misled(self))
        run_fail(self->run, "hour %" PRId64 " of " NAME " has gone early", hour->number);
    hour->is_gone = true;
    self->changes++;
    self->run->coverage->hours_expired_under_faults += !self->run->calm;
}

static void look(struct hourly *self, const struct table *table) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct time_ranges ranges = calendar_ranges(table, &arena);
    bool is_next = self->hours.count && table->revision == self->revision + 1;
    uint64_t changes = self->changes;
    self->revision = table->revision;
    VEC_EACH (hour, &self->hours) {
        bool stays = false;
        for (size_t i = 0; i < ranges.count; i++)
            stays |= ranges.items[i].lower_us == hour->number * US_PER_HOUR;
        if (!stays && !hour->is_gone) note_loss(self, hour);
    }
    for (size_t i = 0; i < ranges.count; i++) note_range(self, ranges.items[i]);
    if (is_next && self->changes == changes)
        run_fail(self->run, "an alter of " NAME " has changed no range");
}

static void leap(struct hourly *self) {
    struct run *run = self->run;
    uint64_t minutes = run_draw_scale(run, 30, 240);
    log_info("the time of day leaps by %" PRIu64 " minutes", minutes);
    run->skipped_us += (int64_t)minutes * 60 * US_PER_SECOND;
    run->clocks_jumped = true;
    NODE_EACH (node, run, ANYONE) cluster_set_clock(node, node->clock_error_us);
    self->leaps++;
    self->leap_ms = run_now_ms(run) + run_draw_scale(run, 500, 3000);
}

static void watch(void *arg) {
    struct hourly *self = arg;
    struct run *run = self->run;
    NODE_EACH (node, run, SERVERS)
        self->wrong_clocks |= (uint64_t)(node->clock_error_us != 0) << (node - run->nodes);
    const struct table *table = table_in_catalog(self);
    if (table) look(self, table);
    if (!run->calm && self->leaps < MAX_LEAPS && run_now_ms(run) >= self->leap_ms) leap(self);
    env_timer_start(self->trial->owner->env, &self->watch, WATCH_MS, watch, self);
}

/* Writing. Just after a leap the present may have no range yet. */

static void on_outcome(void *arg, const struct write_outcome *outcome) {
    struct hourly *self = arg;
    self->arrivals.items[outcome->tag].is_acknowledged = !outcome->error;
}

static void on_written(void *arg, struct error *err) {
    struct hourly *self = arg;
    CHECK(!err);
    go_to(self, self->trial->step > TRIAL_WORK ? AWAIT_RANGES : WRITE);
}

static void write_rows(void *arg, struct error *err) {
    struct hourly *self = arg;
    if (err) trial_tolerate(self->trial, err, "locating beside");
    int64_t now_us = true_time_us(self);
    for (size_t i = 0; i < BATCH_ROWS; i++) {
        uint64_t key = self->arrivals.count;
        struct cell cells[] = {cell_of(slice_of(&now_us, sizeof now_us)),
                               cell_of(slice_of(&key, sizeof key))};
        if (session_add(self->session, OP_INSERT, cells, key) != SESSION_ADDED) break;
        VEC_PUSH(&self->arrivals, (struct arrival){.hour = now_us / US_PER_HOUR});
    }
    session_close(self->session, on_written, self);
}

/* After the calm */

static bool has_its_ranges(struct hourly *self) {
    const struct table *table = table_in_catalog(self);
    if (!table || !table_is_settled(table)) return false;
    look(self, table);
    VEC_EACH (hour, &self->hours)
        if (!hour->is_gone && has_expired(self, hour->number)) return false;
    for (int64_t hour = present_hour(self); hour <= present_hour(self) + AHEAD; hour++)
        if (!has_range(self, hour)) return false;
    self->scanned_revision = table->revision;
    return true;
}

static void check_rows(struct hourly *self) {
    int64_t first = self->hours.items[0].number;
    for (int64_t hour = first; !self->wrong_clocks && hour < present_hour(self); hour++)
        if (hour >= present_hour(self) - AGE_HOURS + 1 && !has_range(self, hour))
            run_fail(self->run, "hour %" PRId64 " of " NAME " was skipped", hour);
    VEC_EACH (arrival, &self->arrivals) {
        bool must_go = !has_range(self, arrival->hour);
        bool must_stay = !must_go && arrival->is_acknowledged && !may_be_misled(self);
        if (arrival->is_scanned ? must_go : must_stay)
            run_fail(self->run, "row %td of " NAME " %s", arrival - self->arrivals.items,
                     must_go ? "has outlived its hour" : "is lost");
        self->run->coverage->expired_rows_gone += must_go && arrival->is_acknowledged;
    }
}

static void on_scan_closed(void *arg, struct error *err) {
    struct hourly *self = arg;
    CHECK(!err);
    uint64_t revision = self->scanned_revision;
    bool counts = !self->scan_error && has_its_ranges(self) && self->revision == revision;
    log_failure(LOG_DEBUG, self->scan_error, "scanning " NAME); /* The trials judge those. */
    self->scan_error = NULL;
    if (counts) check_rows(self);
    go_to(self, counts ? DROP : AWAIT_RANGES);
}

static void on_batch(void *arg, struct error *err) {
    struct hourly *self = arg;
    if (err || !self->batch) {
        self->scan_error = err;
        table_scan_close(self->scan, on_scan_closed, self);
        return;
    }
    for (size_t row = 0; row < self->batch->row_count; row++) {
        uint64_t key = load_u64(reply_batch_cell(self->batch, 0, row).data);
        if (key >= self->arrivals.count) run_fail(self->run, NAME " has a row out of nowhere");
        self->arrivals.items[key].is_scanned = true;
    }
    reply_batch_free(self->batch);
    table_scan_next(self->scan, &self->batch, on_batch, self);
}

static void scan_table(struct hourly *self) {
    static const size_t key_column[] = {1};
    VEC_EACH (arrival, &self->arrivals) arrival->is_scanned = false;
    self->scan = table_scan_open(
        self->table, &(struct table_scan_spec){.columns = key_column, .column_count = 1});
    table_scan_next(self->scan, &self->batch, on_batch, self);
}

/* The table's life */

static void on_created(void *arg, struct error *err) {
    if (has_succeeded(arg, err, ERR_EXISTS)) go_to(arg, OPEN);
}

static void on_opened(void *arg, struct error *err) {
    struct hourly *self = arg;
    if (!has_succeeded(self, err, 0)) return;
    self->leap_ms = run_now_ms(self->run) + run_draw_scale(self->run, 200, 1000);
    watch(self);
    go_to(self, WRITE);
}

static void on_dropped(void *arg, struct error *err) {
    struct hourly *self = arg;
    if (!has_succeeded(self, err, ERR_NOT_FOUND)) return;
    client_table_close(self->table);
    schema_unref(self->definition.schema);
    VEC_RELEASE(&self->arrivals);
    VEC_RELEASE(&self->hours);
    self->trial->followers--;
    free(self);
}

static void take_step(void *arg) {
    struct hourly *self = arg;
    struct client *client = self->trial->owner->client;
    switch (self->step) {
    case CREATE:
        client_create_table(client, &self->definition, (struct row_ops){0}, on_created, self);
        break;
    case OPEN: client_table_open(client, NAME, &self->table, on_opened, self); break;
    case WRITE:
        self->session = session_open(self->table, on_outcome, self);
        session_find_tablets(self->session, write_rows, self);
        break;
    case AWAIT_RANGES: go_to(self, has_its_ranges(self) ? SCAN : AWAIT_RANGES); break;
    case SCAN: scan_table(self); break;
    case DROP:
        env_timer_stop(self->trial->owner->env, &self->watch);
        client_drop_table(client, NAME, on_dropped, self);
        break;
    }
}

void hourly_start(struct trial *trial) {
    static const struct column columns[] = {{.name = "at", .type = TYPE_TIMESTAMP},
                                            {.name = "key", .type = TYPE_INT64}};
    static const uint32_t time_column[] = {0}, key_column[] = {1};
    static const struct hash_dimension hash = {{key_column, 1}, 2, 0};
    static const struct client_setting settings[] = {{"history", "1s"},
                                                     {"range.every", "hour"},
                                                     {"range.ahead", "1"},
                                                     {"range.expire-after", "2h"}};
    struct run *run = trial->run;
    struct hourly *self = NEW(struct hourly, trial, .run = run);
    self->definition = (struct client_table_definition){
        .name = NAME,
        .partitioning = {&hash, .hash_count = random_below(run->random, 2),
                         .range = {time_column, 1}},
        .replicas = run->replicas,
        .settings = settings,
        .setting_count = COUNT_OF(settings),
    };
    CHECK(!schema_new(columns, COUNT_OF(columns), COUNT_OF(columns), &self->definition.schema));
    trial->followers++;
    go_to(self, CREATE);
    sim_keep(trial->owner->env, self);
}
