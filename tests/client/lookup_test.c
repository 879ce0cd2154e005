/* lookup_test.c: puku_lookup against real servers. */
#include "base/random.h"
#include "tests/client/fixture.h"

struct result {
    struct ArrowSchema schema;
    struct ArrowArray batch;
};

static void result_release(struct result *result) {
    if (result->batch.release) result->batch.release(&result->batch);
    if (result->schema.release) result->schema.release(&result->schema);
}

static puku_error *fetch(const puku_lookup *lookup, struct result *result) {
    result_release(result);
    return puku_lookup_fetch(lookup, &result->schema, &result->batch);
}

static puku_value cell(const struct result *result, size_t column, size_t row) {
    return puku_batch_value(&result->schema, &result->batch, column, row);
}

static bool is_found(const struct result *result, size_t row) {
    return cell(result, (size_t)result->batch.n_children - 1, row).as.boolean;
}

enum { KEYS = 6000, ABSENT = -1, NULL_VALUE = -2 };

static void write_at_random(puku_table *table, struct random *random, int64_t *model) {
    puku_session *session;
    assert_ok(puku_session_open(table, &session));
    puku_row *row = puku_row_new(table);
    for (size_t i = 0; i < KEYS / 2; i++) {
        size_t key = random_below(random, KEYS);
        model[key] = (int64_t)random_below(random, 10) + NULL_VALUE;
        puku_row_set_int(row, 0, (int64_t)key);
        puku_row_set(row, 1, model[key] < 0 ? puku_null() : puku_int(model[key]));
        assert_ok(puku_session_apply(
            session, model[key] == ABSENT ? PUKU_DELETE_IGNORE : PUKU_UPSERT, row, key));
    }
    puku_row_free(row);
    assert_ok(puku_session_close(session));
}

static void test_rows_come_in_the_order_of_the_keys(void **state) {
    static int64_t model[KEYS], asked[KEYS];
    for (size_t key = 0; key < KEYS; key++) model[key] = ABSENT;
    struct random random = {1};
    puku_table *table = create_and_open(*state, pairs_spec("looked_up", 3), "looked_up");
    puku_lookup *lookup = puku_lookup_new(table);
    puku_lookup_select(lookup, NAMES("v", "k"));
    struct result result CLEANUP(result_release) = {0};
    static const size_t counts[] = {0, KEYS, 1, KEYS, 40, KEYS};
    for (size_t round = 0; round < COUNT_OF(counts); round++) {
        write_at_random(table, &random, model);
        if (round % 2) assert_ok(puku_table_flush(table));
        puku_lookup_clear(lookup);
        for (size_t i = 0; i < counts[round]; i++) {
            asked[i] = (int64_t)random_below(&random, KEYS);
            puku_lookup_add(lookup, VALUES(puku_int(asked[i])));
        }
        assert_ok(fetch(lookup, &result));
        assert_int_equal(result.batch.length, counts[round]);
        for (size_t i = 0; i < counts[round]; i++) {
            int64_t value = model[asked[i]];
            assert_int_equal(is_found(&result, i), value != ABSENT);
            assert_int_equal(cell(&result, 0, i).kind,
                             value < 0 ? PUKU_VALUE_NULL : PUKU_VALUE_INT);
            assert_int_equal(cell(&result, 0, i).as.integer, MAX(value, 0));
            assert_int_equal(cell(&result, 1, i).as.integer, value == ABSENT ? 0 : asked[i]);
        }
    }
    assert_string_equal(result.schema.children[2]->name, "is_found");
    assert_true(result.schema.children[1]->flags & ARROW_FLAG_NULLABLE);
    puku_lookup_free(lookup);
    puku_table_close(table);
}

/* (name STRING, n INT8; is_found BINARY), with the one range 0 <= n < 50. */
static puku_table *create_named(puku_client *client, const char *name) {
    puku_spec *spec = puku_spec_new(name);
    puku_spec_add_key(spec, "name", PUKU_STRING);
    puku_spec_add_key(spec, "n", PUKU_INT8);
    puku_spec_add_column(spec, "is_found", PUKU_BINARY);
    puku_spec_set_range_columns(spec, NAMES("n"));
    puku_spec_add_range(spec, VALUES(puku_int(0)), VALUES(puku_int(50)), 0);
    return create_and_open(client, spec, name);
}

static void insert_named(puku_table *table, const char *name, int64_t n, puku_value bytes) {
    puku_session *session;
    assert_ok(puku_session_open(table, &session));
    puku_row *row = puku_row_new(table);
    puku_row_set_string(row, 0, name);
    puku_row_set_int(row, 1, n);
    puku_row_set(row, 2, bytes);
    assert_ok(puku_session_apply(session, PUKU_INSERT, row, 0));
    puku_row_free(row);
    assert_ok(puku_session_close(session));
}

static void test_odd_keys_and_mistakes(void **state) {
    puku_table *table = create_named(*state, "odd_keys");
    insert_named(table, "", 0, puku_null());
    puku_lookup *lookup = puku_lookup_new(table);
    struct result result CLEANUP(result_release) = {0};
    puku_lookup_select(lookup, NULL, 0);
    puku_lookup_add(lookup, VALUES(puku_string(""), puku_int(256)));
    puku_lookup_add(lookup, VALUES(puku_null(), puku_int(0)));
    puku_lookup_add(lookup, VALUES(puku_string(""), puku_int(0)));
    puku_lookup_add(lookup, VALUES(puku_bytes("\0", 1), puku_int(0)));
    puku_lookup_add(lookup, VALUES(puku_string(""), puku_int(50)));
    assert_ok(fetch(lookup, &result));
    assert_int_equal(result.schema.n_children, 1);
    assert_string_equal(result.schema.children[0]->name, "is_found_");
    for (size_t i = 0; i < 5; i++) assert_int_equal(is_found(&result, i), i == 2);

    puku_lookup_add(lookup, VALUES(puku_string("")));
    assert_fails(fetch(lookup, &result), PUKU_INVALID, "key 5: it has 1 values");
    assert_null(result.batch.release);
    puku_lookup_clear(lookup);
    puku_lookup_add(lookup, VALUES(puku_int(0), puku_int(0)));
    assert_fails(fetch(lookup, &result), PUKU_INVALID, "key 0: column \"name\"");
    puku_lookup_clear(lookup);
    assert_ok(fetch(lookup, &result));
    puku_lookup_select(lookup, NAMES("nope"));
    assert_fails(fetch(lookup, &result), PUKU_NOT_FOUND, "no column \"nope\"");
    puku_lookup_select(lookup, NAMES(NULL));
    assert_fails(fetch(lookup, &result), PUKU_INVALID, "name is NULL");
    puku_lookup_select(lookup, NAMES("name"));
    assert_ok(fetch(lookup, &result));
    puku_lookup_free(lookup);
    puku_table_close(table);
}

/* One long string makes any row of its rowset count as long, so a reply has room for few. */
static void test_a_reply_without_room_is_followed_by_more(void **state) {
    enum { ROWS = 400 };
    static const char wide[64 * KIB];
    puku_table *table = create_named(*state, "wide_rows");
    insert_named(table, "wide", 0, puku_bytes(wide, sizeof wide));
    puku_lookup *lookup = puku_lookup_new(table);
    puku_session *session;
    assert_ok(puku_session_open(table, &session));
    puku_row *row = puku_row_new(table);
    for (size_t i = 0; i < ROWS; i++) {
        puku_value name = puku_bytes(wide, 1 + i / 50);
        puku_row_set(row, 0, name);
        puku_row_set_int(row, 1, (int64_t)(i % 50));
        puku_row_set_bytes(row, 2, wide, i);
        assert_ok(puku_session_apply(session, PUKU_INSERT, row, i));
        puku_lookup_add(lookup, VALUES(name, puku_int((int64_t)(i % 50))));
    }
    puku_row_free(row);
    assert_ok(puku_session_close(session));
    struct result result CLEANUP(result_release) = {0};
    assert_ok(fetch(lookup, &result));
    for (size_t i = 0; i < ROWS; i++) {
        assert_true(is_found(&result, i));
        assert_int_equal(cell(&result, 2, i).as.bytes.size, i);
    }
    /* These are few enough for a server's loop, which finds that they may be too wide. */
    puku_lookup_clear(lookup);
    for (int64_t i = 0; i < 40; i++)
        puku_lookup_add(lookup, VALUES(puku_bytes(wide, 1), puku_int(i)));
    assert_ok(fetch(lookup, &result));
    for (size_t i = 0; i < 40; i++) assert_int_equal(cell(&result, 2, i).as.bytes.size, i);
    puku_lookup_free(lookup);
    puku_table_close(table);
}

static void test_another_clients_alters_are_followed(void **state) {
    puku_table *table = create_named(*state, "looked_at");
    insert_named(table, "old", 1, puku_string("a"));
    puku_lookup *lookup = puku_lookup_new(table);
    puku_lookup_add(lookup, VALUES(puku_string("old"), puku_int(1)));
    puku_lookup_add(lookup, VALUES(puku_string("new"), puku_int(60)));
    struct result result CLEANUP(result_release) = {0};
    assert_ok(fetch(lookup, &result));
    assert_true(is_found(&result, 0) && !is_found(&result, 1));

    void *other;
    puku_table *theirs;
    connect_to_cluster(&other);
    assert_ok(puku_table_open(other, "looked_at", &theirs));
    puku_alter *alter = puku_alter_new(theirs);
    puku_alter_rename_column(alter, "is_found", "renamed");
    puku_alter_add_range(alter, VALUES(puku_int(50)), VALUES(puku_int(70)), 0);
    assert_ok(apply_and_free(alter));
    insert_named(theirs, "new", 60, puku_string("bc"));
    assert_ok(fetch(lookup, &result));
    assert_int_equal(cell(&result, 2, 0).as.bytes.size, 1);
    assert_int_equal(cell(&result, 2, 1).as.bytes.size, 2);

    alter = puku_alter_new(theirs);
    puku_alter_drop_range(alter, VALUES(puku_int(0)), VALUES(puku_int(50)), 0);
    puku_alter_drop_column(alter, "renamed");
    assert_ok(apply_and_free(alter));
    assert_fails(fetch(lookup, &result), PUKU_INVALID, "is_found");
    puku_lookup_select(lookup, NAMES("n"));
    assert_ok(fetch(lookup, &result));
    assert_true(!is_found(&result, 0) && is_found(&result, 1));

    assert_ok(puku_client_drop_table(*state, "looked_at"));
    assert_fails(fetch(lookup, &result), PUKU_NOT_FOUND, "");
    puku_lookup_free(lookup);
    puku_table_close(theirs);
    puku_table_close(table);
    disconnect(&other);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rows_come_in_the_order_of_the_keys),
        cmocka_unit_test(test_odd_keys_and_mistakes),
        cmocka_unit_test(test_a_reply_without_room_is_followed_by_more),
        cmocka_unit_test(test_another_clients_alters_are_followed),
    };
    return cmocka_run_group_tests(tests, connect_to_cluster, disconnect);
}
