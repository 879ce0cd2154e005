/* The calls of transactions.proto that a master serves. */
#include "master/ops/transactions.h"

#include "master/ops/consumers.h"

enum { MAX_LISTED = 1000, MAX_INQUIRED = 10000 };

static const struct docket *docket_of(const struct request *request) {
    return &request->master->group.catalog.docket;
}

/* About one transaction */

static void reply_with(struct errand *errand, const Puku__Transaction *transaction,
                       struct error *err) {
    if (!err) errand->request->out = (void *)transaction;
    request_release(errand->request, err);
}

static struct error *run(struct errand *errand) {
    errand->done = reply_with;
    request_hold(errand->request);
    errand_run(errand);
    return NULL;
}

struct error *op_begin_transaction(struct request *request) {
    const Puku__BeginTransactionRequest *in = request->in;
    struct errand *errand = errand_new(request, ERRAND_BEGIN);
    if (in->mode != PUKU__TRANSACTION__MODE__SNAPSHOT && in->mode != PUKU__TRANSACTION__MODE__BLIND)
        return error_new(ERR_INVALID, "transaction mode %d is not known", in->mode);
    if (in->label) TRY(name_check("transaction label", slice_of_text(in->label)));
    if (in->has_timeout_ms && (in->timeout_ms < TRANSACTION_MIN_TIMEOUT_MS ||
                               in->timeout_ms > TRANSACTION_MAX_TIMEOUT_MS))
        return error_new(ERR_INVALID,
                         "a transaction's timeout is %u ms, and must be from %d ms to a day",
                         in->timeout_ms, TRANSACTION_MIN_TIMEOUT_MS);
    errand->charter.mode = in->mode;
    errand->charter.label = in->label ?: "";
    errand->charter.outlives_drops = in->outlives_drops;
    if (in->has_timeout_ms) errand->charter.timeout_ms = in->timeout_ms;
    if (in->has_start) errand->latest_start = MAX(in->start, (uint64_t)1);
    server_heed_client_clock(request->master->server, in->seen);
    return run(errand);
}

static enum errand_verb verb_of(const struct rpc_method *method) {
    if (method == &RPC_COMMIT_TRANSACTION) return ERRAND_COMMIT;
    if (method == &RPC_ABORT_TRANSACTION) return ERRAND_ABORT;
    return method == &RPC_GET_TRANSACTION ? ERRAND_GET : ERRAND_KEEP_ALIVE;
}

struct error *op_transaction(struct request *request) {
    const Puku__TransactionRequest *in = request->in;
    struct errand *errand = errand_new(request, verb_of(request->call->method));
    errand->id = in->id;
    errand->wait_ms = in->wait_ms;
    if (in->has_id) return run(errand);
    if (!in->label) return error_new(ERR_INVALID, "no transaction is named");
    TRY(name_check("transaction label", slice_of_text(in->label)));
    const char *user = request->call->user;
    const struct transaction_record *record =
        docket_find_label(docket_of(request), user, in->label);
    if (!record)
        return error_new(ERR_NOT_FOUND, "user \"%s\" has no transaction with the label \"%s\"",
                         user, in->label);
    errand->id = record->id;
    return run(errand);
}

struct error *op_relayed_transaction_call(struct request *request) {
    const Puku__RelayTransactionCallRequest *in = request->in;
    if (strlen(in->user) > CALLER_MAX_NAME)
        return error_new(ERR_INVALID, "a user's name has at most %d bytes", CALLER_MAX_NAME);
    struct errand *errand = errand_new(request, (enum errand_verb)in->verb);
    errand->id = in->id;
    errand->charter.owner = in->user;
    errand->is_admin = in->is_admin;
    errand->is_kudus = true;
    return run(errand);
}

/* Overwriting */

static void on_overwrite_declared(void *arg, struct error *err) {
    struct errand *errand = arg;
    struct request *request = errand->request;
    if (!err) err = run(errand);
    request_release(request, err);
}

static size_t read_overwrites(const struct request *request, struct id table,
                              struct overwrite **out) {
    const Puku__OverwriteTableRequest *in = request->in;
    size_t count = in->n_spans ?: 1;
    *out = ARENA_NEW(request->arena, struct overwrite, count);
    for (size_t i = 0; i < count; i++) {
        (*out)[i] = (struct overwrite){table, .if_written = in->written_ranges};
        if (in->n_spans)
            (*out)[i].span =
                (struct key_range){pb_slice(in->spans[i]->start), pb_slice(in->spans[i]->end)};
    }
    return count;
}

struct error *op_overwrite_table(struct request *request) {
    const Puku__OverwriteTableRequest *in = request->in;
    struct master *master = request->master;
    const struct table *table;
    TRY(request_find_table_by_id(request, in->table_id, &table));
    if (in->n_spans && in->written_ranges)
        return error_new(ERR_INVALID,
                         "an overwrite is of given ranges or of those written, not both");
    struct errand *errand = errand_new(request, ERRAND_KEEP_ALIVE);
    errand->id = in->id;
    const struct transaction_record *record;
    TRY(transaction_find_owned(master, in->id, errand->is_admin ? NULL : request->call->user,
                               &record));
    if (record->state != DOCKET_OPEN) return run(errand);

    struct overwrite *overwrites;
    size_t count = read_overwrites(request, table->id, &overwrites);
    TRY(docket_check_overwrites(&master->group.catalog, record, overwrites, count));
    struct buffer command CLEANUP(buffer_release) = {0};
    command_overwrite(in->id, overwrites, count, &command);
    TRY(catalog_group_propose(&master->group, buffer_slice(&command), on_overwrite_declared,
                              errand));
    request_hold(request);
    return NULL;
}

/* Listing */

static void note_table(const struct request *request, const struct table *table, struct map *seen) {
    if (table && request_may(request, RIGHT_MONITOR, table->traits.name))
        map_put(seen, id_slice(&table->id), (void *)table);
}

static void list_tables(const struct request *request, const struct transaction_record *record,
                        Puku__Transaction *pb) {
    const struct catalog *catalog = &request->master->group.catalog;
    struct map seen CLEANUP(map_release) = {0};
    VEC_EACH (overwrite, &record->overwrites)
        note_table(request, map_get(&catalog->tables, id_slice(&overwrite->table)), &seen);
    MAP_EACH (entry, &record->participants) {
        const struct tablet_record *tablet = map_get(&catalog->tablets, entry->key);
        note_table(request, tablet ? tablet->table : NULL, &seen);
    }
    pb->tables = ARENA_NEW(request->arena, char *, map_count(&seen));
    MAP_EACH (entry, &seen)
        pb->tables[pb->n_tables++] = (char *)((const struct table *)entry->value)->traits.name;
}

static bool is_wanted(const Puku__ListTransactionsRequest *in,
                      const struct transaction_record *record) {
    const char *label = record->charter.label, *prefix = in->label_prefix;
    return record->id > in->after && (in->with_ended || !docket_has_ended(record->state)) &&
           (!prefix || (label[0] && strncmp(label, prefix, strlen(prefix)) == 0));
}

struct error *op_list_transactions(struct request *request) {
    const Puku__ListTransactionsRequest *in = request->in;
    Puku__ListTransactionsReply *out = request->out;
    bool sees_all = !in->only_own && request_may(request, RIGHT_MONITOR_ALL, NULL);
    bool is_admin = request_may(request, RIGHT_ADMIN_ALL, NULL);
    out->transactions = ARENA_NEW(request->arena, Puku__Transaction *, MAX_LISTED);
    MAP_EACH (entry, &docket_of(request)->all) {
        const struct transaction_record *record = entry->value;
        bool is_own = strcmp(record->charter.owner, request->call->user) == 0;
        if (!is_wanted(in, record) || !(is_own || sees_all)) continue;
        if (out->n_transactions == MAX_LISTED) {
            PB_SET(out, has_more, true);
            break;
        }
        Puku__Transaction *pb = transaction_to_pb(request->master, record, request->arena);
        if (!is_own && !is_admin) pb->why = NULL; /* It may quote a key. */
        pb->waits_for = coordinator_explain(request->master, record->id, request->arena);
        list_tables(request, record, pb);
        out->transactions[out->n_transactions++] = pb;
    }
    return NULL;
}

/* For tablet servers */

/* To another cluster's, "not known" would be an order to drop a stage that may be prepared. */
static struct error *check_cluster(const struct request *request, ProtobufCBinaryData id) {
    const struct id *own = &request->master->group.founding.cluster_id;
    if (!id.len || slice_equal(pb_slice(id), id_slice(own))) return NULL;
    return error_new(ERR_INVALID, "this master is of another cluster, %s", id_format(*own).text);
}

/* Fills the reply, unless the transaction is open and the tablet does not take part. */
static struct error *try_enlisted(struct request *request, bool *is_answered) {
    const Puku__EnlistRequest *in = request->in;
    Puku__EnlistReply *out = request->out;
    const struct transaction_record *record;
    struct error *err = transaction_find_owned(request->master, in->id, in->user, &record);
    *is_answered = true;
    if (error_is(err, ERR_NOT_FOUND)) {
        out->refusal = arena_format(request->arena, "%s", err->text);
        error_free(err);
        return NULL;
    }
    TRY(err);
    if (record->state != DOCKET_OPEN) {
        out->refusal = transaction_describe_closed(
            transaction_to_pb(request->master, record, request->arena), "", request->arena);
        return NULL;
    }
    const struct participant *participant = map_get(&record->participants, pb_slice(in->tablet_id));
    *is_answered = participant != NULL;
    if (participant) {
        out->terms = pb_new(request->arena, &puku__stage_terms__descriptor);
        out->terms->start = record->start;
        out->terms->mode = record->charter.mode;
        out->terms->overwrites = participant->overwrites;
    }
    coordinator_keep_alive(request->master, in->id);
    return NULL;
}

/* The writer tries again, and by then the tablet knows, and sends it to any successor. */
static struct error *tablet_dropped(void) {
    return error_new(ERR_UNAVAILABLE, "the tablet is being dropped");
}

static void on_enlisted(void *request, struct error *err) {
    bool is_answered = true;
    if (!err) err = try_enlisted(request, &is_answered);
    request_release(request, is_answered ? err : tablet_dropped());
}

struct error *op_enlist(struct request *request) {
    const Puku__EnlistRequest *in = request->in;
    struct id tablet;
    bool is_answered;
    TRY(check_cluster(request, in->cluster_id));
    TRY(id_from_pb(in->tablet_id, &tablet));
    TRY(try_enlisted(request, &is_answered));
    if (is_answered) return NULL;
    if (!catalog_live_tablet(&request->master->group.catalog, tablet)) return tablet_dropped();
    struct buffer command CLEANUP(buffer_release) = {0};
    command_enlist(in->id, tablet, &command);
    TRY(catalog_group_propose(&request->master->group, buffer_slice(&command), on_enlisted,
                              request));
    request_hold(request);
    return NULL;
}

struct error *op_inquire_transactions(struct request *request) {
    const Puku__InquireTransactionsRequest *in = request->in;
    Puku__InquireTransactionsReply *out = request->out;
    TRY(check_cluster(request, in->cluster_id));
    if (in->n_ids > MAX_INQUIRED)
        return error_new(ERR_INVALID, "%zu transactions are asked about, and the limit is %d",
                         in->n_ids, MAX_INQUIRED);
    out->n_fates = in->n_ids;
    out->fates =
        pb_new_list(request->arena, &puku__inquire_transactions_reply__fate__descriptor, in->n_ids);
    for (size_t i = 0; i < in->n_ids; i++) {
        const struct transaction_record *record = docket_find(docket_of(request), in->ids[i]);
        out->fates[i]->state = (Puku__Transaction__State)(record ? record->state : DOCKET_ABORTED);
        if (record && record->commit) PB_SET(out->fates[i], commit, record->commit);
    }
    return NULL;
}
