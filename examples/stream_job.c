/* Keeps the latest reading of every sensor, from a feed of "sensor seconds celsius" lines:
 *     echo "boiler-7 1767225600 81.5" | stream_job 127.0.0.1:7051 */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <puku.h>

static void check(puku_error *error, puku_code harmless) {
    if (error && puku_error_code(error) != harmless) {
        fprintf(stderr, "stream_job: %s\n", puku_error_message(error));
        exit(1);
    }
    puku_error_free(error);
}

int main(int argc, char **argv) {
    puku_client *client;
    check(puku_connect(argc > 1 ? argv[1] : getenv("PUKU_MASTERS"), NULL, &client), PUKU_OK);

    puku_spec *spec = puku_spec_new("sensors");
    puku_spec_add_key(spec, "sensor", PUKU_STRING);
    puku_spec_add_column(spec, "seen", PUKU_TIMESTAMP);
    puku_spec_add_column(spec, "celsius", PUKU_DOUBLE);
    puku_spec_add_hash(spec, (const char *[]){"sensor"}, 1, 4, 0);
    check(puku_client_create_table(client, spec), PUKU_EXISTS);
    puku_spec_free(spec);

    puku_table *table;
    puku_session *session;
    check(puku_table_open(client, "sensors", &table), PUKU_OK);
    check(puku_session_open(table, &session), PUKU_OK);
    puku_row *row = puku_row_new(table);
    char line[256];
    for (uint64_t number = 1; fgets(line, sizeof line, stdin); number++) {
        char sensor[64], seconds[11], more;
        double celsius;
        int got =
            sscanf(line, "%63s%*[ \t]%10[0-9]%*[ \t]%lf %c", sensor, seconds, &celsius, &more);
        while (!strchr(line, '\n') && fgets(line, sizeof line, stdin)) got = 0; /* Too long. */
        if (got != 3 || !isfinite(celsius)) {
            fprintf(stderr, "stream_job: line %" PRIu64 " is not a reading\n", number);
            continue;
        }
        puku_row_set_string(row, 0, sensor);
        puku_row_set_int(row, 1, strtoll(seconds, NULL, 10) * 1000000);
        puku_row_set_double(row, 2, celsius);
        check(puku_session_apply(session, PUKU_UPSERT, row, number), PUKU_OK);
        check(puku_session_next_error(session), PUKU_OK); /* Of any earlier row. */
    }
    check(puku_session_flush(session), PUKU_OK);
    printf("%" PRIu64 " readings written\n", puku_session_rows_written(session));
    check(puku_session_close(session), PUKU_OK);
    puku_row_free(row);
    puku_table_close(table);
    puku_client_close(client);
}
