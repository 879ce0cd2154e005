#include "tests/client/fixture.h"

#include <stdlib.h>

void check_error(puku_error *error, puku_code code, const char *phrase, const char *file,
                 int line) {
    if (puku_error_code(error) != code || !strstr(puku_error_message(error), phrase)) {
        print_error("got %d \"%s\"; expected %d \"%s\"\n", puku_error_code(error),
                    puku_error_message(error), code, phrase);
        _fail(file, line);
    }
    puku_error_free(error);
}

int connect_to_cluster(void **state) {
    puku_client *client;
    assert_ok(puku_connect(getenv("PUKU_MASTERS"), NULL, &client));
    *state = client;
    return 0;
}

int disconnect(void **state) {
    puku_client_close(*state);
    return 0;
}

puku_spec *pairs_spec(const char *name, uint32_t buckets) {
    puku_spec *spec = puku_spec_new(name);
    puku_spec_add_key(spec, "k", PUKU_INT64);
    puku_spec_add_column(spec, "v", PUKU_INT64);
    if (buckets > 1) puku_spec_add_hash(spec, NAMES("k"), buckets, 0);
    return spec;
}

puku_table *create_and_open(puku_client *client, puku_spec *spec, const char *name) {
    puku_table *table;
    assert_ok(puku_client_create_table(client, spec));
    assert_ok(puku_table_open(client, name, &table));
    puku_spec_free(spec);
    return table;
}

void apply_pair(puku_session *session, puku_row *row, puku_op op, int64_t k, int64_t v) {
    puku_row_set_int(row, 0, k);
    puku_row_set_int(row, 1, v);
    assert_ok(puku_session_apply(session, op, row, (uint64_t)k));
}

uint64_t scan_pairs(const puku_scanner *scanner, pair_fn *visit, void *arg) {
    struct ArrowArrayStream stream;
    struct ArrowSchema schema;
    assert_ok(puku_scanner_stream(scanner, &stream));
    assert_int_equal(stream.get_schema(&stream, &schema), 0);
    uint64_t rows = 0;
    for (;;) {
        struct ArrowArray batch;
        if (stream.get_next(&stream, &batch)) fail_msg("%s", stream.get_last_error(&stream));
        if (!batch.release) break;
        for (size_t row = 0; visit && row < (size_t)batch.length; row++)
            visit(arg, puku_batch_value(&schema, &batch, 0, row).as.integer,
                  puku_batch_value(&schema, &batch, 1, row).as.integer);
        rows += (uint64_t)batch.length;
        batch.release(&batch);
    }
    schema.release(&schema);
    stream.release(&stream);
    return rows;
}

uint64_t count_rows(const puku_scanner *scanner) {
    uint64_t count;
    assert_ok(puku_scanner_count(scanner, &count));
    assert_int_equal(scan_pairs(scanner, NULL, NULL), count);
    return count;
}

uint64_t count_table(puku_table *table) {
    puku_scanner *scanner = puku_scanner_new(table);
    puku_scanner_read_snapshot(scanner);
    uint64_t count = count_rows(scanner);
    puku_scanner_free(scanner);
    return count;
}

static void add_up(void *sum, int64_t k UNUSED, int64_t v) {
    *(int64_t *)sum += v;
}

int64_t sum_values(const puku_scanner *scanner) {
    int64_t sum = 0;
    scan_pairs(scanner, add_up, &sum);
    return sum;
}

void upsert_range(puku_table *table, int64_t from, int64_t to, int64_t v) {
    puku_session *session;
    assert_ok(puku_session_open(table, &session));
    puku_row *row = puku_row_new(table);
    for (int64_t k = from; k < to; k++) apply_pair(session, row, PUKU_UPSERT, k, v);
    puku_row_free(row);
    assert_ok(puku_session_close(session));
}

puku_table *reopen(puku_client *client, puku_table *table) {
    puku_table *fresh;
    assert_ok(puku_table_open_id(client, puku_table_id(table), &fresh));
    puku_table_close(table);
    return fresh;
}

puku_error *apply_and_free(puku_alter *alter) {
    puku_error *error = puku_alter_apply(alter);
    puku_alter_free(alter);
    return error;
}
