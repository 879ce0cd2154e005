/* The catalog's record of transactions, as a state machine. */
#include "base/random.h"
#include "base/timestamp.h"
#include "master/catalog.h"
#include "raft/forced.h"
#include "tests/unit/test.h"

#define CATALOG CLEANUP(catalog_release)
#define SPAN(lower, upper) ((struct key_range){slice_of_text(lower), slice_of_text(upper)})
#define APPLY(catalog, make, ...)                                                                  \
    ({                                                                                             \
        struct buffer made_ = {0};                                                                 \
        make(__VA_ARGS__, &made_);                                                                 \
        apply(catalog, &made_);                                                                    \
    })

static const struct server_record server = {{{0xee}}, {"ts", 7050}};
static const struct id TABLE = {{1}};
static const struct charter PLAIN = {PUKU__TRANSACTION__MODE__SNAPSHOT, 30000, .owner = "ada", ""};

static struct error *apply(struct catalog *catalog, struct buffer *command) {
    catalog->now += timestamp_from_us(1000);
    struct error *err = catalog_apply(catalog, buffer_slice(command));
    buffer_release(command);
    return err;
}

static struct id tablet(uint8_t range, uint8_t bucket) {
    return (struct id){{1, range, bucket}};
}

static struct partitioning two_buckets(void) {
    static uint32_t first[] = {0};
    static const struct hash_dimension hash = {{first, 1}, 2, 0};
    return (struct partitioning){&hash, 1, .range = {first, 1}};
}

static struct range_record *new_range(struct arena *arena, uint8_t name, struct key_range bounds) {
    struct range_record *range = ARENA_NEW(arena, struct range_record, 1);
    *range = (struct range_record){bounds, two_buckets(), .label = ""};
    range_make_tablets(range, arena);
    for (uint8_t i = 0; i < 2; i++) {
        range->tablets[i].id = tablet(name, i);
        range->tablets[i].replicas[range->tablets[i].replica_count++].server = server.id;
    }
    return range;
}

/* Its ranges are 'b', which is [b, d), 'd' and 'f'. Each has two tablets. */
static void create(struct catalog *catalog) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct range_record *ranges[] = {new_range(&arena, 'b', SPAN("b", "d")),
                                     new_range(&arena, 'd', SPAN("d", "f")),
                                     new_range(&arena, 'f', SPAN("f", "h"))};
    struct schema *schema CLEANUP(schema_unref_indirect) = NULL;
    assert_ok(schema_new(&(struct column){.name = "k", .type = TYPE_STRING}, 1, 1, &schema));
    struct table table = {
        .id = TABLE,
        .partitioning = two_buckets(),
        .traits = {"t", "ada", "", schema, .next_column_id = 1, .version = 1, .replication = 1},
        .settled_schema = schema,
        .ranges = {.items = ranges, .count = COUNT_OF(ranges)},
    };
    assert_ok(APPLY(catalog, command_create_table, &table, &server, 1));
}

static const struct table *the_table(const struct catalog *catalog) {
    return map_get(&catalog->tables, id_slice(&TABLE));
}

static void drop_range(struct catalog *catalog, size_t index) {
    struct table_change change = {the_table(catalog)->traits, &index, .dropped_count = 1};
    assert_ok(APPLY(catalog, command_alter_table, the_table(catalog), &change, &server, 1));
}

static void add_range(struct catalog *catalog, uint8_t name, struct key_range bounds) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct range_record *range = new_range(&arena, name, bounds);
    struct table_change change = {the_table(catalog)->traits, .added = &range, .added_count = 1};
    assert_ok(APPLY(catalog, command_alter_table, the_table(catalog), &change, &server, 1));
}

static const struct transaction_record *begin(struct catalog *catalog, struct charter charter) {
    assert_ok(APPLY(catalog, command_begin_transaction, &charter, TIMESTAMP_NEVER));
    return docket_find(&catalog->docket, catalog->docket.last_id);
}

typedef const struct transaction_record *handle;

static void enlist(struct catalog *catalog, handle txn, uint8_t range, uint8_t bucket) {
    assert_ok(APPLY(catalog, command_enlist, txn->id, tablet(range, bucket)));
}

static struct error *overwrite(struct catalog *catalog, handle txn, struct key_range span,
                               bool if_written) {
    struct overwrite wanted = {TABLE, span, if_written};
    return APPLY(catalog, command_overwrite, txn->id, &wanted, 1);
}

static void commit(struct catalog *catalog, handle txn) {
    assert_ok(APPLY(catalog, command_commit_transaction, txn->id));
}

static void give_up(struct catalog *catalog, handle txn, Puku__Transaction__Cause cause) {
    assert_ok(APPLY(catalog, command_abort_transaction, txn->id, cause, "because"));
}

/* As "b0w d1wo f0o-": written, overwritten, left out. */
static void assert_participants(handle txn, const char *expected) {
    struct buffer text CLEANUP(buffer_release) = {0};
    buffer_format(&text, "%s", "");
    MAP_EACH (entry, &txn->participants) {
        const struct participant *each = entry->value;
        buffer_format(&text, "%s%c%d%s%s%s", text.size ? " " : "", each->tablet.bytes[1],
                      each->tablet.bytes[2], each->is_written ? "w" : "",
                      each->overwrites ? "o" : "", each->is_left_out ? "-" : "");
    }
    assert_string_equal(text.data, expected);
}

static void test_one_entry_decides(void **state UNUSED) {
    struct catalog catalog CATALOG = {0};
    create(&catalog);
    handle txn = begin(&catalog, PLAIN), loser = begin(&catalog, PLAIN);
    enlist(&catalog, txn, 'b', 0);
    enlist(&catalog, txn, 'b', 0);
    enlist(&catalog, txn, 'z', 0);
    assert_ok(APPLY(&catalog, command_decide_transaction, txn->id, 0, 0));
    assert_ok(APPLY(&catalog, command_end_transaction, txn->id));
    assert_int_equal(txn->state, DOCKET_OPEN);
    commit(&catalog, txn);
    enlist(&catalog, txn, 'b', 1);
    give_up(&catalog, txn, PUKU__TRANSACTION__CAUSE__EXPIRED);
    assert_int_equal(txn->state, DOCKET_COMMITTING);
    assert_participants(txn, "b0w");

    uint64_t far_ahead = catalog.now * 2;
    assert_ok(APPLY(&catalog, command_decide_transaction, txn->id, 0, far_ahead));
    give_up(&catalog, txn, PUKU__TRANSACTION__CAUSE__REQUESTED);
    assert_true(txn->state == DOCKET_FINISHING && txn->commit > far_ahead && !txn->cause);
    assert_true(begin(&catalog, PLAIN)->start > txn->commit);
    assert_ok(APPLY(&catalog, command_end_transaction, txn->id));
    assert_true(txn->state == DOCKET_COMMITTED && txn->tablet_count == 1);

    enlist(&catalog, loser, 'b', 0);
    commit(&catalog, loser);
    give_up(&catalog, loser, PUKU__TRANSACTION__CAUSE__REQUESTED);
    assert_ok(APPLY(&catalog, command_decide_transaction, loser->id, 0, 0));
    assert_true(loser->state == DOCKET_ABORTING && !loser->commit);

    assert_ok(APPLY(&catalog, command_begin_transaction, &PLAIN, 77));
    assert_int_equal(docket_find(&catalog.docket, catalog.docket.last_id)->start, 77);
}

static void test_what_an_overwrite_covers(void **state UNUSED) {
    static const struct {
        const char *lower, *upper;
        bool if_written;
        const char *participants;
    } cases[] = {
        {"", "", false, "d1wo b0o b1o d0o f0o f1o"},
        {"", "", true, "d1wo d0o"},
        {"b", "d", false, "d1w b0o b1o"},
        {"a", "f", false, "d1wo b0o b1o d0o"},
        {"f", "", false, "d1w f0o f1o"},
    };
    struct catalog catalog CATALOG = {0};
    create(&catalog);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        handle txn = begin(&catalog, PLAIN);
        for (int repeat = 0; repeat < 2; repeat++) {
            assert_ok(overwrite(&catalog, txn, SPAN(cases[i].lower, cases[i].upper),
                                cases[i].if_written));
            enlist(&catalog, txn, 'd', 1);
        }
        commit(&catalog, txn);
        assert_participants(txn, cases[i].participants);
        assert_int_equal(txn->overwrites.count, 1);
    }

    handle txn = begin(&catalog, PLAIN);
    assert_fails(overwrite(&catalog, txn, SPAN("c", "f"), false), ERR_BUSY, "cut through");
    assert_fails(overwrite(&catalog, txn, SPAN("b", "e"), false), ERR_BUSY, "cut through");
    assert_fails(overwrite(&catalog, txn, SPAN("h", ""), false), ERR_BUSY, "no range");
    assert_fails(overwrite(&catalog, txn, SPAN("f", "b"), false), ERR_BUSY, "no range");
    enlist(&catalog, txn, 'd', 0);
    assert_fails(overwrite(&catalog, txn, SPAN("", ""), true), ERR_BUSY, "declared first");
    assert_ok(overwrite(&catalog, txn, SPAN("f", "h"), false));
}

static void test_ranges_that_come_and_go(void **state UNUSED) {
    struct catalog catalog CATALOG = {0};
    create(&catalog);
    struct charter lenient = PLAIN;
    lenient.outlives_drops = true;
    handle writer = begin(&catalog, PLAIN), survivor = begin(&catalog, lenient);
    handle whole = begin(&catalog, PLAIN), part = begin(&catalog, PLAIN);
    handle decided = begin(&catalog, PLAIN);
    assert_ok(overwrite(&catalog, whole, SPAN("", ""), false));
    assert_ok(overwrite(&catalog, part, SPAN("b", "f"), false));
    enlist(&catalog, writer, 'b', 0);
    enlist(&catalog, survivor, 'b', 0);
    enlist(&catalog, decided, 'b', 0);
    commit(&catalog, whole);
    commit(&catalog, decided);
    assert_ok(APPLY(&catalog, command_decide_transaction, decided->id, decided->revision, 0));
    uint32_t revision = whole->revision;

    drop_range(&catalog, 0);
    assert_true(writer->state == DOCKET_ABORTING &&
                writer->cause == PUKU__TRANSACTION__CAUSE__DROPPED);
    assert_participants(survivor, "b0w-");
    assert_participants(decided, "b0w");
    assert_int_equal(part->state, DOCKET_OPEN);
    add_range(&catalog, 'a', SPAN("a", "c"));
    assert_true(part->state == DOCKET_ABORTED && strstr(part->why, "lies across"));
    assert_participants(whole, "b0o- b1o- d0o d1o f0o f1o a0o a1o");
    assert_ok(APPLY(&catalog, command_decide_transaction, whole->id, revision, 0));
    assert_int_equal(whole->state, DOCKET_COMMITTING);

    assert_ok(APPLY(&catalog, command_drop_table, TABLE));
    assert_true(whole->state == DOCKET_ABORTING && survivor->state == DOCKET_OPEN);
    assert_int_equal(decided->state, DOCKET_FINISHING);
}

static void note_members(struct catalog *catalog, struct id id, uint64_t index) {
    struct raft_members members = {1, {{server.id, server.address, true, index}}, .index = index};
    struct buffer encoded CLEANUP(buffer_release) = {0};
    raft_members_encode(&members, &encoded);
    assert_ok(APPLY(catalog, command_note_members, id, buffer_slice(&encoded)));
}

static void test_the_last_resort_aborts_what_it_may_have_lost(void **state UNUSED) {
    struct catalog catalog CATALOG = {0};
    create(&catalog);
    handle txn = begin(&catalog, PLAIN), other = begin(&catalog, PLAIN);
    enlist(&catalog, txn, 'b', 0);
    enlist(&catalog, other, 'b', 1);
    note_members(&catalog, tablet('b', 0), 9);
    assert_int_equal(txn->state, DOCKET_OPEN);
    note_members(&catalog, tablet('b', 0), raft_next_era(9, RAFT_FROM_SURVIVOR));
    assert_true(txn->state == DOCKET_ABORTING && other->state == DOCKET_OPEN);
}

static void test_limits(void **state UNUSED) {
    struct catalog catalog CATALOG = {0};
    struct charter charter = PLAIN;
    char owner[] = "a";
    charter.owner = owner;
    for (size_t i = 1; i <= DOCKET_MAX_UNFINISHED; i++) {
        begin(&catalog, charter);
        if (i % DOCKET_MAX_UNFINISHED_OF_USER) continue;
        assert_fails(APPLY(&catalog, command_begin_transaction, &charter, 1), ERR_BUSY, "user");
        owner[0]++;
    }
    assert_fails(APPLY(&catalog, command_begin_transaction, &charter, 1), ERR_BUSY, "cluster");

    char why[2 * DOCKET_MAX_WHY] = "x";
    for (size_t i = 1; i + 2 < sizeof why; i += 2) copy_bytes(why + i, "é", 2);
    assert_ok(
        APPLY(&catalog, command_abort_transaction, 1, PUKU__TRANSACTION__CAUSE__REFUSED, why));
    assert_int_equal(strlen(docket_find(&catalog.docket, 1)->why), DOCKET_MAX_WHY - 1);
    owner[0] = 'a';
    begin(&catalog, charter);
}

static void test_a_label_outlasts_a_flood_but_not_the_week(void **state UNUSED) {
    struct catalog catalog CATALOG = {0};
    struct charter labelled = PLAIN;
    labelled.label = "nightly";
    commit(&catalog, begin(&catalog, labelled));
    for (size_t i = 0; i <= DOCKET_KEEP_UNLABELLED; i++) commit(&catalog, begin(&catalog, PLAIN));
    int64_t last_id = catalog.docket.last_id;
    begin(&catalog, labelled);
    assert_int_equal(catalog.docket.last_id, last_id);
    assert_int_equal(docket_find_label(&catalog.docket, "ada", "nightly")->state, DOCKET_COMMITTED);
    assert_null(docket_find_label(&catalog.docket, "ad", "anightly"));
    assert_true(!docket_find(&catalog.docket, 2) && docket_find(&catalog.docket, 3));

    catalog.now += timestamp_from_us(DOCKET_KEEP_DAYS * 86400ULL * 1000000);
    assert_int_equal(begin(&catalog, labelled)->id, last_id + 1);
    assert_int_equal(map_count(&catalog.docket.all), 1);
}

static void draw_command(struct random *random, int64_t last_id, struct buffer *out) {
    static const char *const bounds[] = {"", "b", "c", "d", "f", "h"};
    int64_t id = last_id - (int64_t)random_below(random, 8);
    char label[] = {(char)('a' + random_below(random, 26)), '\0'};
    struct charter charter = {PUKU__TRANSACTION__MODE__BLIND, 100, random_below(random, 2), "ada",
                              random_below(random, 2) ? label : ""};
    struct overwrite wanted = {TABLE, .if_written = random_below(random, 2)};
    wanted.span.lower = slice_of_text(bounds[random_below(random, COUNT_OF(bounds))]);
    wanted.span.upper = slice_of_text(bounds[random_below(random, COUNT_OF(bounds))]);
    switch (random_below(random, 10)) {
    case 0: command_begin_transaction(&charter, random_next(random), out); break;
    case 1: command_overwrite(id, &wanted, 1, out); break;
    case 2: command_commit_transaction(id, out); break;
    case 3:
    case 4: command_decide_transaction(id, (uint32_t)random_below(random, 2), 5, out); break;
    case 5: command_abort_transaction(id, PUKU__TRANSACTION__CAUSE__EXPIRED, label, out); break;
    case 6: command_end_transaction(id, out); break;
    default: command_enlist(id, tablet((uint8_t)label[0] % 8 + 'a', label[0] & 1), out);
    }
}

/* A master that restarts from its checkpoint, again and again, keeps up with one that never does.
 */
static void test_a_checkpoint_holds_everything(void **state UNUSED) {
    struct catalog steady CATALOG = {0}, restarted CATALOG = {0};
    struct buffer one CLEANUP(buffer_release) = {0}, other CLEANUP(buffer_release) = {0};
    struct random random = {1};
    create(&steady);
    create(&restarted);
    for (size_t step = 0; step < 1500; step++) {
        struct buffer command = {0}, copy = {0};
        draw_command(&random, steady.docket.last_id, &command);
        put_bytes(&copy, buffer_slice(&command));
        struct error *outcome AUTO_FREE = apply(&steady, &command);
        assert_true(catalog_is_outcome(outcome));
        error_free(apply(&restarted, &copy));
        if (step == 700) drop_range(&steady, 1), drop_range(&restarted, 1);
        restarted.now = steady.now += timestamp_from_us(1000ULL * 1000 * 1000);

        one.size = other.size = 0;
        catalog_encode(&steady, &one);
        catalog_encode(&restarted, &other);
        assert_slice_equal(buffer_slice(&one), buffer_slice(&other));
        catalog_release(&restarted);
        restarted = (struct catalog){.now = steady.now};
        assert_ok(catalog_decode(&(struct reader){.rest = buffer_slice(&other)}, &restarted));
        assert_int_equal(restarted.docket.span_bytes, steady.docket.span_bytes);
    }
    assert_in_range(map_count(&steady.docket.all), 10, steady.docket.last_id - 10);

    for (size_t cut = 1; cut < 300; cut++) {
        struct catalog damaged CATALOG = {0};
        struct reader in = {.rest = slice_of(one.data, one.size - cut)};
        assert_fails(catalog_decode(&in, &damaged), ERR_CORRUPT, "cut short");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_one_entry_decides),
        cmocka_unit_test(test_what_an_overwrite_covers),
        cmocka_unit_test(test_ranges_that_come_and_go),
        cmocka_unit_test(test_the_last_resort_aborts_what_it_may_have_lost),
        cmocka_unit_test(test_limits),
        cmocka_unit_test(test_a_label_outlasts_a_flood_but_not_the_week),
        cmocka_unit_test(test_a_checkpoint_holds_everything),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
