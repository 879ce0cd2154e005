/* changes_test.c: the reader against seeded histories that real servers seldom make: tablets that
 * take alters far apart or skip them, and ranges that come and go meanwhile. Every change is an
 * insert whose key counts the changes, and a shape is told by the id of its second column. */
#include "base/random.h"
#include "client/core/changes/position.h"
#include "client/core/changes/reader.h"
#include "rpc/block.h"
#include "rpc/changes.h"
#include "rpc/consumers.h"
#include "rpc/convert.h"
#include "tests/unit/client/mock.h"

enum { STEPS = 120, STEP_MS = 25, MAX_TABLETS = 24, MAX_ROWS = 2048, SEEDS = 200 };

struct row {
    uint64_t timestamp;
    size_t tablet;
    bool given;
};

struct tablet {
    struct id id;
    uint64_t founded, sealed; /* The latter is 0 or above its changes. */
    const struct tablet *after;
    uint32_t versions[STEPS + 2]; /* That of the changes at each time. */
};

enum flaw { SOUND, GOES_BACK, LACKS_IMAGE, UNKNOWN_OP, OTHER_COLUMNS, FLAW_COUNT };

struct history {
    struct mock *mock;
    struct random random;
    struct tablet tablets[MAX_TABLETS];
    struct row rows[MAX_ROWS];
    size_t tablet_count, row_count;
    uint32_t shapes[STEPS + 2]; /* By version. */
    bool shapes_recur;

    uint64_t now; /* The changes below it have been made. */
    uint64_t master_lag, complete_from;
    enum flaw flaw;
    size_t rows_sent;
    struct timer tick;
    VEC(struct rpc_call *) waiting;
};

/* Making a history */

static void add_tablet(struct history *history, uint64_t time, uint32_t version,
                       const struct tablet *after) {
    struct tablet *tablet = &history->tablets[history->tablet_count];
    *tablet = (struct tablet){{{(uint8_t)history->tablet_count++, 1}}, time, 0, after, {0}};
    for (size_t t = 0; t < COUNT_OF(tablet->versions); t++) tablet->versions[t] = version;
}

static void live_a_step(struct history *history, size_t index, uint64_t time, uint32_t version) {
    struct random *random = &history->random;
    struct tablet *tablet = &history->tablets[index];
    if (tablet->sealed || tablet->founded > time) return;
    for (size_t n = random_one_in(random, 5) ? 1 + random_below(random, 4) : 0; n; n--)
        history->rows[history->row_count++] = (struct row){time, index, false};
    if (random_one_in(random, 6) || time == STEPS)
        for (size_t t = time + 1; t < COUNT_OF(tablet->versions); t++)
            tablet->versions[t] = version;
    if (history->tablet_count == MAX_TABLETS || !random_one_in(random, 80)) return;
    tablet->sealed = time + 1;
    if (random_one_in(random, 4)) return;
    add_tablet(history, time + 1, version, tablet);
    if (history->tablet_count == MAX_TABLETS || random_one_in(random, 2)) return;
    struct tablet *brief = &history->tablets[history->tablet_count - 1]; /* It gets no row. */
    brief->sealed = time + 1;
    add_tablet(history, time + 1, version, brief);
}

static void make_history(struct history *history) {
    struct random *random = &history->random;
    uint32_t version = 1;
    history->shapes[version] = 1;
    history->shapes_recur = random_one_in(random, 2);
    for (size_t n = random_below(random, 5); n; n--) add_tablet(history, 0, version, NULL);
    for (uint64_t time = 1; time <= STEPS; time++) {
        if (random_one_in(random, 12)) {
            version++;
            history->shapes[version] =
                history->shapes_recur ? 1 + (uint32_t)random_below(random, 2)
                                      : history->shapes[version - 1] + !random_one_in(random, 3);
        }
        if (history->tablet_count < 6 && random_one_in(random, 30))
            add_tablet(history, time, version, NULL);
        for (size_t i = 0; i < history->tablet_count; i++) live_a_step(history, i, time, version);
    }
}

static uint32_t version_at(const struct tablet *tablet, uint64_t time) {
    return tablet->versions[MIN(time, (uint64_t)STEPS + 1)];
}

static uint32_t shape_at(const struct history *history, const struct tablet *tablet,
                         uint64_t time) {
    return history->shapes[version_at(tablet, time)];
}

/* Serving it */

static void on_list(void *arg, struct rpc_call *call) {
    const struct history *history = arg;
    Puku__ListFeedTabletsReply reply = PUKU__LIST_FEED_TABLETS_REPLY__INIT;
    reply.digest = history->now;
    reply.timestamp = history->now - MIN(history->master_lag, history->now - 1);
    reply.complete_from = history->complete_from;
    reply.tablets = pb_new_list(&call->arena, &puku__feed_tablet__descriptor, MAX_TABLETS);
    for (size_t i = 0; i < history->tablet_count; i++) {
        const struct tablet *tablet = &history->tablets[i];
        if (tablet->founded >= history->now) continue;
        Puku__FeedTablet *pb = reply.tablets[reply.n_tablets++];
        pb->tablet_id = pb_id(&tablet->id);
        pb->n_replicas = 1;
        pb->replicas = pb_new_list(&call->arena, &puku__feed_tablet__replica__descriptor, 1);
        pb->replicas[0]->address = arena_format(&call->arena, "s%zu:7050", i % MOCK_SERVERS);
        PB_SET(pb, is_dropped, tablet->sealed && tablet->sealed <= history->now);
        if (pb->is_dropped && i % 2) PB_SET(pb, ended, tablet->sealed);
        pb->after = ARENA_NEW(&call->arena, ProtobufCBinaryData, 1);
        if (tablet->after) pb->after[pb->n_after++] = pb_id(&tablet->after->id); /* The nearest. */
    }
    rpc_call_reply(call, &reply);
}

static Puku__TableShape *describe_shape(const struct history *history, const struct tablet *tablet,
                                        uint64_t time, struct arena *arena) {
    uint32_t shape = shape_at(history, tablet, time);
    while (time && shape_at(history, tablet, time - 1) == shape) time--;
    struct column columns[] = {{"k", 0, .type = TYPE_INT64}, {"v", shape, .type = TYPE_INT64}};
    struct schema *schema CLEANUP(schema_unref_indirect) = NULL;
    assert_ok(schema_new(columns, 2, 1, &schema));
    Puku__TableShape *pb = pb_new(arena, &puku__table_shape__descriptor);
    pb->version = version_at(tablet, time);
    struct buffer bytes CLEANUP(buffer_release) = {0};
    pb_encode(schema_to_pb(schema, true, arena), &bytes);
    assert_ok(pb_decode(&kudu__schema__descriptor, arena_copy(arena, buffer_slice(&bytes)), arena,
                        (void **)&pb->schema));
    return pb;
}

struct page {
    struct batch events, after;
    Puku__ChangePosition next;
    uint64_t key;
};

/* Takes the rows from the request's place until below end, or as many as fit. */
static bool fill_page(struct history *history, const Puku__ReadChangesRequest *request,
                      const struct tablet *tablet, uint64_t end, struct page *page) {
    const Puku__ChangePosition *from = request->from;
    size_t room = request->max_bytes ? 1 + random_below(&history->random, 4) : 0;
    uint64_t first = from->key.len ? __builtin_bswap64(load_u64(from->key.data)) : 0;
    for (uint64_t k = first; k < history->row_count; k++) {
        const struct row *row = &history->rows[k];
        if (&history->tablets[row->tablet] != tablet || row->timestamp >= end) continue;
        if (!from->in_snapshot && row->timestamp < from->timestamp) continue;
        uint64_t timestamp = from->in_snapshot ? from->timestamp : row->timestamp;
        if (page->events.row_count == room) {
            page->key = __builtin_bswap64(k);
            page->next = *from;
            page->next.timestamp = room ? timestamp : from->timestamp;
            if (room) PB_SET(&page->next, key, pb_bytes(slice_of(&page->key, 8)));
            return false;
        }
        const char *op = history->flaw == UNKNOWN_OP ? "x" : "c";
        vector_append(&page->events.columns[0], cell_of(slice_of_text(op)));
        vector_append(&page->events.columns[1], cell_of(slice_of(&timestamp, 8)));
        for (size_t c = 0; c < 2; c++)
            vector_append(&page->after.columns[c], cell_of(slice_of(&k, 8)));
        page->after.row_count = ++page->events.row_count;
        history->rows_sent++;
    }
    return true;
}

static void send_page(struct history *history, struct rpc_call *call, struct page *page,
                      Puku__ReadChangesReply *reply) {
    struct sidecars sidecars CLEANUP(sidecars_release) = {0};
    uint32_t *ids = ARENA_NEW(&call->arena, uint32_t, 2);
    ids[1] = reply->shape->schema->columns[1]->id + (history->flaw == OTHER_COLUMNS);
    if (page->events.row_count) {
        reply->events = column_block_pack(&page->events, &call->arena, &sidecars);
        if (history->flaw != LACKS_IMAGE)
            reply->after = column_block_pack(&page->after, &call->arena, &sidecars);
    }
    if (history->flaw == GOES_BACK) page->next.timestamp = 0;
    reply->column_ids = ids;
    reply->n_column_ids = 2;
    reply->next = &page->next;
    sidecars_attach(&sidecars, call);
    rpc_call_reply(call, reply);
}

static uint32_t passed_version(const struct history *history, const struct tablet *tablet,
                               uint64_t time) {
    for (uint64_t later = time; later <= history->now; later++)
        if (shape_at(history, tablet, later) != shape_at(history, tablet, time))
            return version_at(tablet, later) - 1;
    return version_at(tablet, history->now);
}

static void answer_read(struct history *history, struct rpc_call *call) {
    const Puku__ReadChangesRequest *request = call->request;
    const struct tablet *tablet = &history->tablets[strtol(
        arena_text(&call->arena, slice_of(request->tablet_id.data, 2)), NULL, 16)];
    uint64_t from = request->from->timestamp, end = from;
    uint64_t limit = request->has_until ? MIN(request->until, history->now) : history->now;
    uint32_t shape = shape_at(history, tablet, from);
    while (!request->from->in_snapshot && end < limit && shape_at(history, tablet, end) == shape)
        end++;
    bool was_sealed = tablet->sealed && tablet->sealed <= from;

    struct page page = {.next = PUKU__CHANGE_POSITION__INIT};
    page.next.timestamp = end;
    batch_init(&page.events, history->mock->schema, NULL, 2);
    batch_init(&page.after, history->mock->schema, NULL, 2);
    page.events.columns[0].physical = PHYS_I8;
    bool whole = was_sealed || fill_page(history, request, tablet, end, &page);

    Puku__ReadChangesReply reply = PUKU__READ_CHANGES_REPLY__INIT;
    reply.shape = describe_shape(history, tablet, from, &call->arena);
    PB_SET(&reply, ended, whole && tablet->sealed && tablet->sealed <= end);
    PB_SET(&reply, more,
           !whole || request->from->in_snapshot || shape_at(history, tablet, end) != shape);
    PB_SET(&reply, passed_version, passed_version(history, tablet, page.next.timestamp));
    if (whole && shape_at(history, tablet, end) != shape) {
        reply.alter = pb_new(&call->arena, &puku__read_changes_reply__alter__descriptor);
        reply.alter->timestamp = end - 1;
        reply.alter->shape = describe_shape(history, tablet, end, &call->arena);
    }
    send_page(history, call, &page, &reply);
    batch_release(&page.events);
    batch_release(&page.after);
}

/* A call that finds itself at the present waits for the next step. */
static void on_read(void *arg, struct rpc_call *call) {
    struct history *history = arg;
    const Puku__ReadChangesRequest *request = call->request;
    if (request->wait_ms && request->from->timestamp >= history->now && !request->from->in_snapshot)
        VEC_PUSH(&history->waiting, call);
    else
        answer_read(history, call);
}

static void answer_waiting(struct history *history) {
    VEC_EACH (call, &history->waiting) answer_read(history, *call);
    history->waiting.count = 0;
}

static void take_step(void *arg) {
    struct history *history = arg;
    history->mock->clock = history->now++;
    answer_waiting(history);
    env_timer_start(history->mock->env, &history->tick, STEP_MS, take_step, history);
}

static struct history *history_new(uint64_t seed) {
    static const struct rpc_handler handlers[] = {{&RPC_LIST_FEED_TABLETS, on_list},
                                                  {&RPC_READ_CHANGES, on_read}};
    struct history *history = xcalloc(1, sizeof *history);
    history->mock =
        mock_new_with(seed, 1, (struct mock_calls){handlers, COUNT_OF(handlers), history});
    history->random.state = seed;
    make_history(history);
    history->now = 1 + random_below(&history->random, STEPS);
    take_step(history);
    return history;
}

static void history_free(struct history *history) {
    sim_run_for(history->mock->sim, 1000);
    env_timer_stop(history->mock->env, &history->tick);
    answer_waiting(history);
    VEC_RELEASE(&history->waiting);
    mock_free(history->mock);
    free(history);
}

/* Reading it */

struct consumer {
    struct history *history;
    struct change_reader *reader;
    uint64_t start, watermark;
    bool from_snapshot, is_fresh;
    uint32_t shape;
};

static bool is_due(const struct consumer *consumer, const struct row *row) {
    uint64_t sealed = consumer->history->tablets[row->tablet].sealed;
    if (row->timestamp >= consumer->start) return true;
    return consumer->from_snapshot && (!sealed || sealed > consumer->start);
}

static bool shares_keys(const struct tablet *tablet, const struct tablet *earlier) {
    while (tablet && tablet != earlier) tablet = tablet->after;
    return tablet != NULL;
}

static void check_row(struct consumer *consumer, uint64_t k, uint64_t timestamp) {
    struct history *history = consumer->history;
    struct row *row = &history->rows[k];
    const struct tablet *tablet = &history->tablets[row->tablet];
    assert_true(is_due(consumer, row) && !row->given);
    assert_int_equal(timestamp, MAX(row->timestamp, consumer->start - 1));
    assert_int_equal(consumer->shape,
                     shape_at(history, tablet, MAX(row->timestamp, consumer->start)));
    row->given = true;
    for (const struct row *other = history->rows; other < row; other++)
        if (!other->given && is_due(consumer, other))
            assert_false(shares_keys(tablet, &history->tablets[other->tablet]));
}

static void check_schema(struct consumer *consumer, const struct schema *schema) {
    uint32_t shape = schema->columns[1].id;
    if (!consumer->is_fresh) assert_int_not_equal(shape, consumer->shape);
    /* While a table has no tablet, the reader shows the schema that it was opened with. */
    bool is_as_opened = consumer->is_fresh && shape == 1;
    if (!consumer->history->shapes_recur && !is_as_opened) assert_true(shape >= consumer->shape);
    consumer->shape = shape;
    consumer->is_fresh = false;
}

static void check_watermark(struct consumer *consumer, uint64_t watermark) {
    const struct history *history = consumer->history;
    assert_true(watermark >= MAX(consumer->watermark, consumer->start));
    consumer->watermark = watermark;
    for (const struct row *row = history->rows; row < history->rows + history->row_count; row++)
        if (row->timestamp < watermark && is_due(consumer, row)) assert_true(row->given);
}

static enum change_event_kind take_event(struct consumer *consumer) {
    struct change_event event;
    assert_ok(AWAIT(consumer->history->mock, change_reader_next, consumer->reader, 60000, &event));
    assert_int_not_equal(event.kind, EVENT_NOTHING);
    if (event.kind == EVENT_SCHEMA) check_schema(consumer, event.schema);
    assert_false(consumer->is_fresh);
    if (event.kind == EVENT_WATERMARK) check_watermark(consumer, event.watermark);
    for (size_t i = 0; event.rows && i < event.rows->count; i++)
        check_row(consumer, load_u64(reply_batch_cell(event.rows->after, 0, i).data),
                  change_batch_timestamp(event.rows, i));
    return event.kind;
}

static void open_reader(struct consumer *consumer, struct changes_spec spec) {
    struct mock *mock = consumer->history->mock;
    assert_ok(AWAIT(mock, change_reader_open, mock->table, &spec, &consumer->reader));
    consumer->is_fresh = true;
}

static uint64_t floor_of(const struct consumer *consumer) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct table_position position CLEANUP(table_position_release) = {0};
    char *text AUTO_FREE = change_reader_position(consumer->reader);
    assert_ok(table_position_parse(slice_of_text(text), consumer->history->mock->table->id, &arena,
                                   &position));
    return position.floor.timestamp;
}

static void reopen(struct consumer *consumer, uint64_t until) {
    char *position AUTO_FREE = change_reader_position(consumer->reader);
    assert_ok(AWAIT(consumer->history->mock, change_reader_close, consumer->reader));
    open_reader(consumer, (struct changes_spec){CHANGES_FROM_POSITION, .position = position,
                                                .ends = true, .until = until});
}

static void read_history(uint64_t seed) {
    struct history *history = history_new(seed);
    struct random *random = &history->random;
    struct consumer consumer = {history, .start = 1 + random_below(random, history->now),
                                .from_snapshot = seed % 3 == 0};
    uint64_t until = history->now + random_below(random, STEPS / 2);
    enum changes_start start =
        consumer.from_snapshot ? CHANGES_FROM_SNAPSHOT : CHANGES_FROM_TIMESTAMP;
    if (consumer.from_snapshot) { /* Time stands still while it chooses its instant. */
        consumer.start = history->now;
        env_timer_stop(history->mock->env, &history->tick);
    }
    open_reader(&consumer,
                (struct changes_spec){start, consumer.start, .ends = true, .until = until});
    if (consumer.from_snapshot) take_step(history);
    uint64_t steadiness = 2 + random_below(random, 100);
    for (int round = 0; round < 2; round++, until = MAX(until, (uint64_t)STEPS) + 2) {
        if (round) reopen(&consumer, until);
        while (take_event(&consumer) != EVENT_END) {
            if (random_one_in(random, 10))
                sim_run_for(history->mock->sim, random_below(random, 300));
            if (!random_one_in(random, steadiness)) continue;
            reopen(&consumer, until);
            take_event(&consumer);
            take_event(&consumer);
        }
        assert_int_equal(consumer.watermark, until);
        assert_true(floor_of(&consumer) >= until);
    }
    assert_ok(AWAIT(history->mock, change_reader_close, consumer.reader));
    history_free(history);
}

static uint64_t seed_in_use;

static int name_failed_seed(void **state UNUSED) {
    if (seed_in_use) print_error("with seed %llu\n", (unsigned long long)seed_in_use);
    return 0;
}

static void test_every_history_is_read_exactly(void **state UNUSED) {
    for (seed_in_use = 1; seed_in_use <= SEEDS; seed_in_use++) read_history(seed_in_use);
    seed_in_use = 0;
}

static void test_a_lagging_master_brings_no_watermark_from_before_the_start(void **state UNUSED) {
    struct history *history = history_new(1);
    history->now = STEPS / 2;
    history->master_lag = STEPS / 3;
    struct consumer consumer = {history, .start = history->now};
    open_reader(&consumer,
                (struct changes_spec){CHANGES_FROM_TIMESTAMP, .timestamp = consumer.start});
    while (!consumer.watermark) take_event(&consumer);
    assert_ok(AWAIT(history->mock, change_reader_close, consumer.reader));
    history_free(history);
}

/* A history that is all in the past, and has many rows. */
static struct history *long_history(void) {
    for (uint64_t seed = 1;; seed++) {
        struct history *history = history_new(seed);
        history->now = STEPS + 2;
        if (history->row_count > 200) return history;
        history_free(history);
    }
}

static const struct changes_spec FROM_THE_BEGINNING = {CHANGES_FROM_TIMESTAMP, .timestamp = 1};

static void test_a_reader_stays_close_to_its_consumer(void **state UNUSED) {
    struct consumer consumer = {long_history(), .start = 1};
    struct history *history = consumer.history;
    open_reader(&consumer, FROM_THE_BEGINNING);
    take_event(&consumer);
    sim_run_for(history->mock->sim, 2 * MOCK_TIMEOUT_MS);
    assert_in_range(history->rows_sent, 1, 4 * history->tablet_count);
    while (consumer.watermark <= STEPS) take_event(&consumer);
    assert_int_equal(history->rows_sent, history->row_count);
    assert_ok(AWAIT(history->mock, change_reader_close, consumer.reader));
    history_free(history);
}

static struct error *read_until_failure(struct mock *mock) {
    struct change_reader *reader;
    struct change_event event = {0};
    struct error *err = NULL;
    TRY(AWAIT(mock, change_reader_open, mock->table, &FROM_THE_BEGINNING, &reader));
    while (!err && event.watermark <= STEPS)
        err = AWAIT(mock, change_reader_next, reader, 60000, &event);
    assert_ok(AWAIT(mock, change_reader_close, reader));
    return err;
}

static void test_bad_replies_and_forgotten_tablets_are_errors(void **state UNUSED) {
    struct history *history = long_history();
    for (history->flaw = GOES_BACK; history->flaw < FLAW_COUNT; history->flaw++)
        assert_fails(read_until_failure(history->mock), ERR_CORRUPT, "the reply");
    history->flaw = SOUND;
    history->complete_from = 1;
    assert_ok(read_until_failure(history->mock));
    history->complete_from = 2;
    assert_fails(read_until_failure(history->mock), ERR_EXPIRED, "a dropped range");
    history_free(history);
}

static void test_a_position_survives_as_text_and_shows_damage(void **state UNUSED) {
    struct arena arena CLEANUP(arena_release) = {0};
    for (size_t size = 0; size < 6; size++) {
        struct table_position position CLEANUP(table_position_release) = {.floor = {77, true, {0}}};
        struct table_position read;
        struct tablet_place place = {99, false, slice_of("\0\xff\1key", size)};
        VEC_PUSH(&position.ahead, (struct named_place){UINT64_MAX - 1, place});
        char *text AUTO_FREE = table_position_format(&position, "t");
        assert_ok(table_position_parse(slice_of_text(text), "t", &arena, &read));
        assert_int_equal(tablet_place_compare(read.floor, position.floor), 0);
        assert_int_equal(read.ahead.count, 1);
        assert_int_equal(read.ahead.items[0].tablet, UINT64_MAX - 1);
        assert_int_equal(tablet_place_compare(read.ahead.items[0].place, place), 0);
        table_position_release(&read);
        assert_fails(table_position_parse(slice_of_text(text), "u", &arena, &read), ERR_INVALID,
                     "another table's");
        table_position_release(&read);
        for (size_t i = 0; text[i]; i++) {
            assert_fails(table_position_parse(slice_of(text, i), "t", &arena, &read), ERR_INVALID,
                         "damaged");
            text[i] ^= 1;
            assert_fails(table_position_parse(slice_of_text(text), "t", &arena, &read), ERR_INVALID,
                         "damaged");
            text[i] ^= 1;
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(test_every_history_is_read_exactly, name_failed_seed),
        cmocka_unit_test(test_a_lagging_master_brings_no_watermark_from_before_the_start),
        cmocka_unit_test(test_a_reader_stays_close_to_its_consumer),
        cmocka_unit_test(test_bad_replies_and_forgotten_tablets_are_errors),
        cmocka_unit_test(test_a_position_survives_as_text_and_shows_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
