/* registers.c: libpuku as a client of the linearizability test; clients.py has the protocol.
 *     libpuku_registers MASTERS TABLE TIMEOUT_MS */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <puku.h>

enum { MAX_WORKERS = 8 };

struct request {
    char operation[16];
    int64_t key, value;
};

struct worker {
    long number;
    int requests[2]; /* A pipe. */
    pthread_t thread;
    puku_client *client;
    puku_table *table;
    puku_session *session;
    unsigned reads;
};

static void require(puku_error *error) {
    if (!error) return;
    fprintf(stderr, "libpuku_registers: %s\n", puku_error_message(error));
    exit(1);
}

static const char *look_up_register(struct worker *worker, struct request *request) {
    puku_lookup *lookup = puku_lookup_new(worker->table);
    puku_lookup_add(lookup, (puku_value[]){puku_int(request->key)}, 1);
    struct ArrowSchema schema;
    struct ArrowArray batch;
    puku_error_free(puku_lookup_fetch(lookup, &schema, &batch));
    puku_lookup_free(lookup);
    if (!batch.release) return "unknown";
    bool is_found = puku_batch_value(&schema, &batch, 2, 0).as.boolean;
    request->value = puku_batch_value(&schema, &batch, 1, 0).as.integer;
    batch.release(&batch);
    schema.release(&schema);
    return is_found ? "ok" : "absent";
}

static const char *read_register(struct worker *worker, struct request *request) {
    if (strcmp(request->operation, "read") == 0 && worker->reads++ % 2)
        return look_up_register(worker, request);
    puku_scanner *scanner = puku_scanner_new(worker->table);
    puku_scanner_where(scanner, "k", PUKU_EQ, puku_int(request->key));
    if (strcmp(request->operation, "snapshot") == 0)
        puku_scanner_read_snapshot(scanner);
    else
        puku_scanner_read_latest(scanner);
    struct ArrowArrayStream stream;
    puku_error_free(puku_scanner_stream(scanner, &stream));
    puku_scanner_free(scanner);
    struct ArrowSchema schema;
    if (!stream.release) return "unknown";
    if (stream.get_schema(&stream, &schema)) abort();
    int64_t rows = 0;
    int status;
    for (struct ArrowArray batch; !(status = stream.get_next(&stream, &batch)) && batch.release;) {
        if (batch.length) request->value = puku_batch_value(&schema, &batch, 1, 0).as.integer;
        rows += batch.length;
        batch.release(&batch);
    }
    schema.release(&schema);
    stream.release(&stream);
    if (status) return "unknown";
    return rows == 0 ? "absent" : rows == 1 ? "ok" : "twice";
}

static const char *write_register(struct worker *worker, const struct request *request) {
    static const char *const names[] = {[PUKU_INSERT] = "insert",
                                        [PUKU_UPSERT] = "upsert",
                                        [PUKU_UPDATE] = "update",
                                        [PUKU_DELETE] = "delete"};
    puku_op op = PUKU_INSERT;
    while (op < PUKU_DELETE && strcmp(names[op], request->operation) != 0) op++;
    puku_row *row = puku_row_new(worker->table);
    puku_row_set_int(row, 0, request->key);
    puku_row_set_int(row, 1, request->value);
    require(puku_session_apply(worker->session, op, row, 0));
    puku_row_free(row);
    puku_error_free(puku_session_flush(worker->session));
    puku_error *error = puku_session_next_error(worker->session);
    puku_code code = puku_error_code(error);
    bool unknown = error && puku_error_outcome_unknown(error);
    puku_error_free(error);
    if (unknown) return "unknown";
    if (code == PUKU_OK) return "ok";
    return code == PUKU_EXISTS ? "exists" : code == PUKU_NOT_FOUND ? "absent" : "refused";
}

static void *work(void *arg) {
    struct worker *worker = arg;
    for (struct request request; read(worker->requests[0], &request, sizeof request) > 0;) {
        const char *outcome =
            request.value ? write_register(worker, &request) : read_register(worker, &request);
        printf("%ld %s %" PRId64 "\n", worker->number, outcome, request.value);
        fflush(stdout);
    }
    puku_error_free(puku_session_close(worker->session));
    puku_table_close(worker->table);
    puku_client_close(worker->client);
    return NULL;
}

static void start(struct worker *worker, char **argv) {
    puku_options *options = puku_options_new();
    puku_options_set_timeout_ms(options, (uint32_t)strtoul(argv[3], NULL, 10));
    puku_options_set_connect_timeout_ms(options, 30000);
    require(puku_connect(argv[1], options, &worker->client));
    puku_options_free(options);
    require(puku_table_open(worker->client, argv[2], &worker->table));
    require(puku_session_open(worker->table, &worker->session));
    if (pipe(worker->requests) || pthread_create(&worker->thread, NULL, work, worker)) abort();
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    struct worker workers[MAX_WORKERS] = {0};
    for (char line[128], *rest; fgets(line, sizeof line, stdin);) {
        struct request request = {0};
        long number = strtol(strtok_r(line, " ", &rest), NULL, 10);
        snprintf(request.operation, sizeof request.operation, "%s", strtok_r(NULL, " ", &rest));
        request.key = strtoll(rest, &rest, 10);
        request.value = strtoll(rest, &rest, 10);
        if (number < 0 || number >= MAX_WORKERS) return 2;
        struct worker *worker = &workers[number];
        worker->number = number;
        if (!worker->client) start(worker, argv);
        if (write(worker->requests[1], &request, sizeof request) < 0) abort();
    }
    for (struct worker *worker = workers; worker < workers + MAX_WORKERS; worker++) {
        if (!worker->client) continue;
        close(worker->requests[1]);
        pthread_join(worker->thread, NULL);
    }
    return 0;
}
