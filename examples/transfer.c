/* Moves money between two rows of accounts (id BIGINT PRIMARY KEY, balance BIGINT NOT NULL), so
 * that no reader, and no failure, ever finds it in both or in neither:
 *     transfer 127.0.0.1:7051 FROM TO AMOUNT */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <puku.h>

enum { ID, BALANCE };

/* To exit is safe at any point: a transaction that nobody keeps alive is aborted. */
static void stop(const char *why) {
    fprintf(stderr, "transfer: %s\n", why);
    exit(1);
}

static void check(puku_error *error) {
    if (error) stop(puku_error_message(error));
}

static int64_t number(const char *text) {
    char *end;
    long long value = strtoll(text, &end, 10);
    if (end == text || *end || value < 0 || value > INT32_MAX) stop("expected a number");
    return value;
}

/* If the row changes after the snapshot that this reads, the commit will be a conflict. */
static int64_t read_balance(puku_transaction *transaction, puku_table *accounts, int64_t id) {
    puku_scanner *scanner = puku_scanner_new(accounts);
    puku_scanner_where(scanner, "id", PUKU_EQ, puku_int(id));
    puku_scanner_read_at(scanner, puku_transaction_start(transaction));
    struct ArrowArrayStream stream;
    struct ArrowSchema schema;
    struct ArrowArray batch;
    check(puku_scanner_stream(scanner, &stream));
    if (stream.get_schema(&stream, &schema) || stream.get_next(&stream, &batch))
        stop(stream.get_last_error(&stream));
    if (!batch.release) stop("there is no such account");
    int64_t balance = puku_batch_value(&schema, &batch, BALANCE, 0).as.integer;
    batch.release(&batch);
    schema.release(&schema);
    stream.release(&stream);
    puku_scanner_free(scanner);
    return balance;
}

static void add(puku_transaction *transaction, puku_table *accounts, int64_t id, int64_t amount) {
    int64_t balance = read_balance(transaction, accounts, id) + amount;
    if (balance < 0) stop("the account has too little");
    puku_session *session;
    check(puku_transaction_session(transaction, accounts, &session));
    puku_row *row = puku_row_new(accounts);
    puku_row_set_int(row, ID, id);
    puku_row_set_int(row, BALANCE, balance);
    check(puku_session_apply(session, PUKU_UPDATE, row, 0));
    check(puku_session_close(session));
    puku_row_free(row);
}

int main(int argc, char **argv) {
    if (argc != 5) stop("usage: transfer MASTERS FROM TO AMOUNT");
    int64_t from = number(argv[2]), to = number(argv[3]), amount = number(argv[4]);
    if (from == to) stop("the accounts are the same"); /* A read never sees the write before it. */
    puku_client *client;
    puku_table *accounts;
    check(puku_connect(argv[1], NULL, &client));
    check(puku_table_open(client, "accounts", &accounts));

    puku_error *error = NULL;
    do {
        puku_transaction *transaction;
        puku_error_free(error);
        check(puku_transaction_begin(client, PUKU_SNAPSHOT, NULL, 0, &transaction));
        add(transaction, accounts, from, -amount);
        add(transaction, accounts, to, amount);
        error = puku_transaction_commit(transaction);
        puku_transaction_close(transaction);
    } while (puku_error_code(error) == PUKU_CONFLICT);

    if (puku_error_outcome_unknown(error)) fputs("transfer: look before you try again\n", stderr);
    check(error);
    printf("moved %" PRId64 "\n", amount);
    puku_table_close(accounts);
    puku_client_close(client);
}
