/* stream_flights.c: a stream job. Applies flight events from stdin to the table "flights".
 *
 *     kind,scheduled,carrier,flight,...     times are microseconds since 1970, and NA is null
 *
 * It has no code for failures of the cluster: the session follows leaders, retries, and keeps each
 * flight's events in order. It prints how many events were written once all of them are durable. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <puku.h>

#define KEY "scheduled", "carrier", "flight"

static const struct kind {
    const char *name;
    puku_op op;
    const char
        *columns[7]; /* What the rest of the line holds. An update leaves the others alone. */
} kinds[] = {
    {"scheduled", PUKU_INSERT, {KEY, "origin", "dest", "distance"}},
    {"departed", PUKU_UPDATE, {KEY, "tailnum", "dep_delay"}},
    {"arrived", PUKU_UPDATE, {KEY, "arr_delay", "air_time"}},
    {"cancelled", PUKU_DELETE, {KEY}},
};

static _Noreturn void fail(const char *what, const char *detail) {
    fprintf(stderr, "stream_flights: %s%s\n", what, detail);
    exit(1);
}

static void check(puku_error *error) {
    if (error) fail(puku_error_message(error), "");
}

static const struct kind *kind_named(const char *name) {
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (strcmp(kinds[i].name, name) == 0) return &kinds[i];
    fail("unknown event: ", name);
}

static puku_value parse_value(const puku_column *column, const char *text) {
    if (!column || !text) fail("an event does not fit the table", "");
    if (strcmp(text, "NA") == 0) return puku_null();
    if (puku_column_type(column) == PUKU_STRING) return puku_string(text);
    char *end;
    int64_t number = strtoll(text, &end, 10);
    if (end == text || *end) fail("not a number: ", text);
    return puku_int(number);
}

static puku_op parse_event(char *line, const puku_table *table, puku_row *row) {
    const struct kind *kind = kind_named(strsep(&line, ",\n"));
    for (const char *const *name = kind->columns; *name; name++) {
        size_t index = puku_table_find_column(table, *name);
        puku_row_set(row, index,
                     parse_value(puku_table_column(table, index), strsep(&line, ",\n")));
    }
    puku_row_set_string(row, puku_table_find_column(table, "status"), kind->name);
    return kind->op;
}

int main(int argc, char **argv) {
    if (argc != 2) fail("usage: stream_flights MASTERS < EVENTS", "");
    puku_client *client;
    puku_table *table;
    puku_session *session;
    check(puku_connect(argv[1], NULL, &client));
    check(puku_table_open(client, "flights", &table));
    check(puku_session_open(table, &session));

    puku_row *row = puku_row_new(table);
    char line[256];
    for (uint64_t number = 1; fgets(line, sizeof line, stdin); number++)
        check(puku_session_apply(session, parse_event(line, table, row), row, number));
    check(puku_session_flush(session));
    printf("%" PRIu64 "\n", puku_session_rows_written(session));

    puku_row_free(row);
    check(puku_session_close(session));
    puku_table_close(table);
    puku_client_close(client);
    return 0;
}
