/* transaction.c: puku transaction list and abort. */
#include <inttypes.h>
#include <unistd.h>

#include "rpc/transactions.h"
#include "tools/commands/ask.h"
#include "tools/commands/commands.h"

enum { ABORT_WAIT_MS = 2000 };

static const struct flag all_flag = {"all", .help = "also those that have ended"};
static const struct flag label_flag = {"label", "PREFIX", .help = "only those with such a label"};

static const struct column COLUMNS[] = {
    {"id", .type = TYPE_INT64},
    {"state", .type = TYPE_STRING},
    {"mode", .type = TYPE_STRING},
    {"owner", .type = TYPE_STRING},
    {"label", .type = TYPE_STRING, .nullable = true},
    {"age_ms", .type = TYPE_INT64},
    {"tablets", .type = TYPE_INT64},
    {"tables", .type = TYPE_STRING, .nullable = true},
    {"note", .type = TYPE_STRING, .nullable = true},
};

static const char *name_in(const ProtobufCEnumDescriptor *type, int number, struct arena *arena) {
    const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(type, number);
    char *name = arena_text(arena, slice_of_text(value ? value->name : "unknown"));
    for (char *letter = name; *letter; letter++) *letter |= 'a' - 'A';
    return name;
}

static const char *note_of(const Puku__Transaction *pb, struct arena *arena) {
    if (!pb->has_cause)
        return pb->waits_for ? arena_format(arena, "waits for %s", pb->waits_for) : NULL;
    const char *cause = name_in(&puku__transaction__cause__descriptor, (int)pb->cause, arena);
    return pb->why ? arena_format(arena, "%s: %s", cause, pb->why) : cause;
}

static struct cell text_or_null(const char *text) {
    return text ? cell_of_text(text) : cell_null();
}

static struct error *print_transaction(struct output *output, const Puku__Transaction *pb,
                                       struct arena *arena) {
    struct buffer tables CLEANUP(buffer_release) = {0};
    for (size_t i = 0; i < pb->n_tables; i++)
        buffer_format(&tables, "%s%s", i ? ", " : "", pb->tables[i]);
    uint64_t id = (uint64_t)pb->id, tablets = pb->tablets;
    struct cell row[COUNT_OF(COLUMNS)] = {
        cell_of_number(&id),
        cell_of_text(name_in(&puku__transaction__state__descriptor, (int)pb->state, arena)),
        cell_of_text(name_in(&puku__transaction__mode__descriptor, (int)pb->mode, arena)),
        cell_of_text(pb->owner),
        text_or_null(pb->label),
        cell_of_number(&pb->age_ms),
        cell_of_number(&tablets),
        text_or_null((const char *)tables.data),
        text_or_null(note_of(pb, arena)),
    };
    return output_row(output, row);
}

static struct error *run_list(struct args *args) {
    struct remote remote CLEANUP(remote_close) = {0};
    struct output_options options;
    Puku__ListTransactionsRequest request = PUKU__LIST_TRANSACTIONS_REQUEST__INIT;
    PB_SET(&request, with_ended, args_text(args, &all_flag) != NULL);
    request.label_prefix = (char *)args_text(args, &label_flag);
    TRY(args_output(args, &options));
    TRY(remote_connect(&remote, args));
    Puku__ListTransactionsReply *page;
    TRY(ask_master(&remote, &RPC_LIST_TRANSACTIONS, &request, &args->arena, &page));
    struct output *output = output_open(STDOUT_FILENO, options, COLUMNS, COUNT_OF(COLUMNS));
    struct error *err = NULL;
    while (!err && page->n_transactions) {
        for (size_t i = 0; !err && i < page->n_transactions; i++)
            err = print_transaction(output, page->transactions[i], &args->arena);
        if (err || !page->has_more) break;
        PB_SET(&request, after, page->transactions[page->n_transactions - 1]->id);
        err = ask_master(&remote, &RPC_LIST_TRANSACTIONS, &request, &args->arena, &page);
    }
    return output_close(output, err);
}

static struct error *run_abort(struct args *args) {
    const char *text = args->operands[0];
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 18 || text[digits])
        return usage_error(args, "ID is a number that puku transaction list shows, not \"%s\"",
                           text);
    Puku__TransactionRequest request = PUKU__TRANSACTION_REQUEST__INIT;
    PB_SET(&request, id, strtoll(text, NULL, 10));
    PB_SET(&request, wait_ms, ABORT_WAIT_MS);
    struct remote remote CLEANUP(remote_close) = {0};
    Puku__Transaction *reply;
    TRY(remote_connect(&remote, args));
    TRY(ask_master(&remote, &RPC_ABORT_TRANSACTION, &request, &args->arena, &reply));
    if (reply->has_commit)
        return error_new(ERR_INVALID, "could not abort transaction %" PRId64 ": it has committed",
                         reply->id);
    if (reply->state == PUKU__TRANSACTION__STATE__ABORTING)
        print_note("some tablets have yet to drop its rows, and will when they are reached");
    print_line("aborted transaction %" PRId64, reply->id);
    return NULL;
}

const struct command transaction_list_command = {
    .name = "transaction list",
    .summary = "List transactions, and what holds them up",
    .details = "You see your own, and with the monitor grant on * everyone's. One is open, then\n"
               "committing, finishing and committed; or aborting and aborted. Once it is\n"
               "finishing, it can only commit.",
    .examples = "puku transaction list\npuku transaction list --all --label nightly --format jsonl",
    .flags = FLAGS(&all_flag, &label_flag, &format_flag, CLIENT_FLAGS),
    .run = run_list,
};

const struct command transaction_abort_command = {
    .name = "transaction abort",
    .operands = {"ID"},
    .summary = "Abort a transaction that is open or committing",
    .details = "Another user's needs the admin grant on *.",
    .examples = "puku transaction abort 1042",
    .flags = FLAGS(CLIENT_FLAGS),
    .run = run_abort,
};
