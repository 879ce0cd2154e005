#include "client/core/delivery.h"

#include "rpc/status.h"

enum {
    PROBE_ABOVE_BYTES = 32 * KIB, /* A larger batch is not sent around in search of a leader. */
    MAX_MISMATCHES = 16,          /* Each takes an alter of its own. */
};

static void send_batch(void *arg, struct error *err);

void refusals_report(struct refusals *refusals, outcome_fn *on_outcome, void *arg) {
    VEC_EACH (row, &refusals->rows) {
        on_outcome(arg, &(struct write_outcome){row->tag, row->error, row->unknown, 0});
        error_free(row->error);
    }
    VEC_RELEASE(&refusals->rows);
}

static struct error *check_row_errors(const Kudu__WriteReply *reply, size_t row_count) {
    int64_t previous = -1;
    for (size_t i = 0; i < reply->n_row_errors; i++) {
        const Kudu__WriteReply__RowError *error = reply->row_errors[i];
        if (error->row <= previous || (size_t)error->row >= row_count)
            return error_new(ERR_CORRUPT, "the reply blames a row that it cannot: %d", error->row);
        previous = error->row;
    }
    return NULL;
}

static struct error *report_reply(void *arg, const struct rpc_reply *reply) {
    struct delivery *delivery = arg;
    const struct write_batch *batch = delivery->batch;
    const Kudu__WriteReply *message = reply->message;
    TRY(check_row_errors(message, batch->tags.count));
    client_observe(delivery->table->client, message->timestamp);
    for (size_t row = 0, seen = 0; row < batch->tags.count; row++) {
        struct error *err = NULL;
        if (seen < message->n_row_errors && (size_t)message->row_errors[seen]->row == row)
            err = status_from_pb(message->row_errors[seen++]->status);
        struct write_outcome outcome = {batch->tags.items[row], err, false, message->timestamp};
        delivery->on_outcome(delivery->arg, &outcome);
        if (err) error_free(err);
    }
    return NULL;
}

static void finish(void *arg, struct error *err) {
    struct delivery *delivery = arg;
    description_unref(delivery->description);
    delivery->description = NULL;
    row_writer_release(&delivery->recast);
    delivery->done(delivery->arg, err);
}

static void on_answer(void *arg, struct error *err) {
    struct delivery *delivery = arg;
    struct write_batch *batch = delivery->batch;
    batch->ambiguous |= delivery->call.ambiguous;
    if (error_is(err, ERR_MISMATCH) && batch->mismatches++ < MAX_MISMATCHES) {
        error_free(err);
        locator_redescribe(delivery->table->locator, send_batch, delivery);
    } else {
        finish(delivery, err);
    }
}

static struct error *lay_out(struct delivery *delivery) {
    struct write_batch *batch = delivery->batch;
    description_unref(delivery->description);
    delivery->description = description_ref(delivery->table->locator->description);
    struct refusals refusals = {0};
    struct row_ops ops = write_batch_recast(batch, delivery->table->definition.schema,
                                            delivery->description, &delivery->recast, &refusals);
    delivery->ops = (Kudu__RowOps)KUDU__ROW_OPS__INIT;
    PB_SET(&delivery->ops, rows, pb_bytes(ops.rows));
    PB_SET(&delivery->ops, indirect, pb_bytes(ops.indirect));
    /* If an attempt has run, its reply will be replayed, and would not fit a batch of fewer rows.
     */
    struct error *err = refusals.rows.count && batch->ambiguous && batch->mismatches
                            ? error_copy(refusals.rows.items[0].error)
                            : NULL;
    refusals_report(&refusals, delivery->on_outcome, delivery->arg);
    return err;
}

static void send_batch(void *arg, struct error *err) {
    struct delivery *delivery = arg;
    struct client *client = delivery->table->client;
    if (!err && delivery->troop) err = error_copy(delivery->troop->refusal);
    if (!err) err = lay_out(delivery);
    if (err || delivery->batch->tags.count == 0) {
        env_post_done(client->env, finish, delivery, err);
        return;
    }
    delivery->probe = (Kudu__WriteRequest)KUDU__WRITE_REQUEST__INIT;
    delivery->probe.tablet_id = pb_text(delivery->tablet->id.text);
    PB_SET(&delivery->probe, schema, pb_bytes(buffer_slice(&delivery->description->wire_schema)));
    delivery->request = delivery->probe;
    delivery->request.ops = &delivery->ops;
    if (delivery->troop) PB_SET(&delivery->request, transaction_id, delivery->troop->transaction);
    if (client->timestamp) PB_SET(&delivery->request, propagated_timestamp, client->timestamp);
    delivery->call = (struct call){
        .client = client,
        .route = &delivery->tablet->route,
        .method = &RPC_WRITE,
        .request = &delivery->request,
        .probe = delivery->batch->bytes > PROBE_ABOVE_BYTES ? &delivery->probe : NULL,
        .id = &delivery->id,
        .deadline_ms = delivery->deadline_ms,
        .read = report_reply,
        .done = on_answer,
        .arg = delivery,
    };
    call_start(&delivery->call);
}

void delivery_start(struct delivery *delivery, struct write_batch *batch, uint64_t deadline_ms) {
    struct client_table *table = delivery->table;
    int64_t sequence = delivery->id.sequence + 1;
    if (sequence == 1) delivery->client_id = id_format(id_random(table->client->env));
    delivery->id =
        (struct rpc_request_id){slice_of_text(delivery->client_id.text), sequence, sequence, 0};
    delivery->batch = batch;
    delivery->deadline_ms = deadline_ms;
    if (locator_is_stale(table->locator) && env_now_ms(table->client->env) < deadline_ms)
        locator_refresh(table->locator, send_batch, delivery);
    else
        send_batch(delivery, NULL);
}
