/* lookup.c: a lookup goes in rounds. Each routes the distinct keys that have no answer yet, and
 * asks their tablets. Keys are left for the next if a reply had no room for them, or if an alter
 * came in between: their tablet was dropped, or a column renamed. */
#include "client/core/lookup.h"

#include "client/core/locator.h"
#include "client/core/primary_key.h"
#include "client/core/reply_batch.h"
#include "rpc/convert.h"
#include "rpc/lookup.h"

enum {
    MAX_REQUEST_BYTES = MIB, /* Of keys. */
    MAX_SPOILT_ROUNDS = 8,   /* Each takes an alter of its own. */
};

/* One of the spec's keys. */
struct wanted {
    struct slice key;
    struct remote_tablet *tablet;
    const struct wanted *twin;       /* One with the same key, which is asked about instead. */
    const struct reply_batch *batch; /* With row, where its row is, if it has one. */
    uint32_t row;
    bool is_answered;
};

/* One call: some keys of one tablet, in order. */
struct request {
    struct lookup *lookup;
    struct wanted **keys;
    size_t count, bytes;
};

struct lookup {
    enum { LOOKUP_LOCATE, LOOKUP_ASK, LOOKUP_REVIEW } next;
    struct client_table *table;
    const struct table_lookup_spec *spec;
    struct arena arena;
    struct scan_columns columns; /* Of a reply. */
    struct wanted *wanted;
    VEC(struct wanted *) pending;
    VEC(struct reply_batch *) batches;
    size_t bytes;
    bool has_asked_master;
    unsigned spoilt_rounds;

    /* Of this round. */
    struct description *description; /* What its requests were made by. */
    Kudu__Column **projection;
    VEC(struct request) requests;
    struct error *refusal; /* The first that an alter may explain. */
    bool lost_tablet;
    struct error *err; /* The first that none can. */

    struct batch *out;
    done_fn *done;
    void *arg;
};

static void lookup_resume(void *arg, struct error *err);

static struct error *too_large(void) {
    return error_new(ERR_INVALID, "the rows would take over %zu MiB: ask for fewer at once",
                     (size_t)TABLE_LOOKUP_MAX_BYTES / MIB);
}

struct scan_columns table_lookup_columns(const struct table_lookup_spec *spec,
                                         const struct schema *opened, struct arena *arena) {
    struct column *columns = ARENA_NEW(arena, struct column, spec->column_count + 1);
    for (size_t i = 0; i < spec->column_count; i++) {
        columns[i] = opened->columns[spec->columns[i]];
        columns[i].nullable = true;
    }
    columns[spec->column_count] = scan_flag_column("is_found", opened, arena);
    return (struct scan_columns){columns, spec->column_count + 1};
}

/* Routing */

static int by_tablet_and_key(const void *left, const void *right) {
    const struct wanted *a = *(struct wanted *const *)left, *b = *(struct wanted *const *)right;
    return COMPARE(a->tablet->serial, b->tablet->serial) ?: slice_compare(a->key, b->key);
}

/* Sets each pending key's tablet, or NULL where no known range holds it. */
static struct error *route_keys(struct lookup *lookup, bool *met_gap) {
    const struct locator *locator = lookup->table->locator;
    const struct schema *schema = lookup->table->definition.schema;
    struct arena scratch CLEANUP(arena_release) = {0};
    struct buffer partition_key CLEANUP(buffer_release) = {0};
    *met_gap = false;
    VEC_EACH (each, &lookup->pending) {
        struct cell *cells;
        TRY(primary_key_decode(schema, (*each)->key, &scratch, &cells));
        partition_key.size = 0;
        partition_key_encode(&locator->description->definition.partitioning, schema, cells,
                             &partition_key);
        (*each)->tablet = locator_route(locator, buffer_slice(&partition_key));
        *met_gap |= !(*each)->tablet;
    }
    return NULL;
}

/* Keeps the keys that have a tablet and no answer. */
static void drop_settled(struct lookup *lookup) {
    size_t kept = 0;
    VEC_EACH (each, &lookup->pending)
        if ((*each)->tablet && !(*each)->is_answered) lookup->pending.items[kept++] = *each;
    lookup->pending.count = kept;
}

static void sort_and_drop_twins(struct lookup *lookup) {
    struct wanted **keys = lookup->pending.items;
    if (lookup->pending.count == 0) return;
    qsort((void *)keys, lookup->pending.count, sizeof(struct wanted *), by_tablet_and_key);
    size_t kept = 1;
    for (size_t i = 1; i < lookup->pending.count; i++) {
        if (slice_equal(keys[i]->key, keys[kept - 1]->key))
            keys[i]->twin = keys[kept - 1];
        else
            keys[kept++] = keys[i];
    }
    lookup->pending.count = kept;
}

static void divide_into_requests(struct lookup *lookup) {
    lookup->requests.count = 0;
    VEC_EACH (each, &lookup->pending) {
        const struct request *last = lookup->requests.count ? &VEC_LAST(&lookup->requests) : NULL;
        if (!last || last->keys[0]->tablet != (*each)->tablet || last->count == LOOKUP_MAX_KEYS ||
            last->bytes >= MAX_REQUEST_BYTES)
            VEC_PUSH(&lookup->requests, (struct request){.lookup = lookup, .keys = each});
        VEC_LAST(&lookup->requests).count++;
        VEC_LAST(&lookup->requests).bytes += (*each)->key.size;
    }
}

/* Asking */

static struct error *name_columns(struct lookup *lookup) {
    description_unref(lookup->description);
    lookup->description = description_ref(lookup->table->locator->description);
    lookup->projection = ARENA_NEW(&lookup->arena, Kudu__Column *, lookup->columns.count);
    for (size_t i = 0; i < lookup->columns.count; i++)
        TRY(description_ask_for(lookup->description, &lookup->columns.items[i], &lookup->arena,
                                &lookup->projection[i]));
    return NULL;
}

static struct error *check_answers(const struct request *request, const Puku__LookupReply *message,
                                   const struct reply_batch *batch) {
    if (message->answered == 0 || message->answered > request->count ||
        message->found.len != bitmap_size(message->answered))
        return error_new(ERR_CORRUPT, "the reply does not answer the keys that were asked");
    size_t found = 0;
    for (size_t i = 0; i < message->answered; i++) found += bitmap_get(message->found.data, i);
    if (found == (batch ? batch->row_count : 0)) return NULL;
    return error_new(ERR_CORRUPT, "the reply does not hold a row for each key that it found");
}

static struct error *read_answers(void *arg, const struct rpc_reply *reply) {
    struct request *request = arg;
    struct lookup *lookup = request->lookup;
    const Puku__LookupReply *message = reply->message;
    lookup->bytes += reply->frame->size;
    if (lookup->bytes > TABLE_LOOKUP_MAX_BYTES) return too_large();
    struct reply_batch *batch;
    TRY(reply_batch_of_block(reply, message->rows, lookup->columns, &batch));
    VEC_PUSH(&lookup->batches, batch);
    TRY(check_answers(request, message, batch));
    client_observe(lookup->table->client, message->timestamp);
    for (uint32_t i = 0, row = 0; i < message->answered; i++) {
        struct wanted *wanted = request->keys[i];
        wanted->is_answered = true;
        if (!bitmap_get(message->found.data, i)) continue;
        wanted->batch = batch;
        wanted->row = row++;
    }
    return NULL;
}

static void on_answered(void *arg, struct error *err) {
    struct request *request = arg;
    struct lookup *lookup = request->lookup;
    const struct remote_tablet *tablet = request->keys[0]->tablet;
    if (!err) return;
    bool is_gone = err->code == ERR_NOT_FOUND && tablet->route.gone;
    struct error **first = is_gone || err->code == ERR_MISMATCH ? &lookup->refusal : &lookup->err;
    lookup->lost_tablet |= is_gone;
    if (*first)
        error_free(err);
    else
        *first = error_wrap(err, "tablet %s", tablet->id.text);
}

static void prepare_request(void *arg, size_t index, struct arena *arena, struct call *call) {
    struct lookup *lookup = arg;
    struct request *request = &lookup->requests.items[index];
    struct remote_tablet *tablet = request->keys[0]->tablet;
    Puku__LookupRequest *pb = pb_new(arena, &puku__lookup_request__descriptor);
    pb->tablet_id = pb_text(tablet->id.text);
    uint64_t seen = lookup->table->client->timestamp;
    if (seen) PB_SET(pb, propagated_timestamp, seen);
    pb->n_projection = lookup->columns.count;
    pb->projection = lookup->projection;
    pb->keys = ARENA_NEW(arena, ProtobufCBinaryData, request->count);
    for (; pb->n_keys < request->count; pb->n_keys++)
        pb->keys[pb->n_keys] = pb_bytes(request->keys[pb->n_keys]->key);
    *call = (struct call){.route = &tablet->route,
                          .method = &RPC_LOOKUP,
                          .request = pb,
                          .cancelled = lookup->err != NULL, /* Or each would wait out a timeout. */
                          .read = read_answers,
                          .done = on_answered,
                          .arg = request};
}

/* The result */

static const struct wanted *answer_of(const struct lookup *lookup, size_t index) {
    return lookup->wanted[index].twin ?: &lookup->wanted[index];
}

static struct error *fill_column(const struct lookup *lookup, size_t column, struct vector *out,
                                 size_t room) {
    vector_init(out, lookup->columns.items[column].physical, true);
    for (size_t i = 0; i < lookup->spec->key_count; i++) {
        const struct wanted *answer = answer_of(lookup, i);
        vector_append(out, answer->batch ? reply_batch_cell(answer->batch, column, answer->row)
                                         : cell_null());
        if (vector_size(out) > room) return too_large();
    }
    return NULL;
}

static struct error *fill_rows(const struct lookup *lookup, struct batch *rows) {
    size_t count = lookup->columns.count, room = TABLE_LOOKUP_MAX_BYTES;
    for (size_t i = 0; i < count; i++) {
        TRY(fill_column(lookup, i, &rows->columns[i], room));
        room -= MIN(vector_size(&rows->columns[i]), room);
    }
    vector_init(&rows->columns[count], PHYS_I8, false);
    for (size_t i = 0; i < rows->row_count; i++) {
        bool is_found = answer_of(lookup, i)->batch != NULL;
        vector_append(&rows->columns[count], cell_of(slice_of(&is_found, 1)));
    }
    return NULL;
}

static struct error *assemble(const struct lookup *lookup) {
    size_t count = lookup->columns.count + 1;
    struct batch rows = {xcalloc(count, sizeof(struct vector)), count, lookup->spec->key_count};
    struct error *err = fill_rows(lookup, &rows);
    if (err)
        batch_release(&rows);
    else
        *lookup->out = rows;
    return err;
}

static void lookup_finish(struct lookup *lookup, struct error *err) {
    err = error_wrap(err ?: assemble(lookup), "could not look up keys in table \"%s\"",
                     lookup->table->definition.name);
    VEC_EACH (batch, &lookup->batches) reply_batch_free(*batch);
    VEC_RELEASE(&lookup->batches);
    VEC_RELEASE(&lookup->pending);
    VEC_RELEASE(&lookup->requests);
    description_unref(lookup->description);
    error_free(lookup->refusal);
    arena_release(&lookup->arena);
    lookup->done(lookup->arg, err);
    free(lookup);
}

/* The steps. Each has arranged for the next, unless it gives an error. */

/* Another client may have added a range where we know of none. */
static struct error *locate(struct lookup *lookup) {
    struct locator *locator = lookup->table->locator;
    bool met_gap = false;
    if (lookup->table->client->is_kudu)
        return error_new(ERR_UNSUPPORTED, "Kudu has no such call: scan for the keys instead");
    if (locator->dropped) return error_new(ERR_NOT_FOUND, "it was dropped");
    TRY(route_keys(lookup, &met_gap));
    if ((met_gap || locator_is_stale(locator)) && !lookup->has_asked_master) {
        lookup->has_asked_master = true;
        lookup->next = LOOKUP_LOCATE;
        locator_refresh(locator, lookup_resume, lookup);
    } else {
        env_post_done(lookup->table->client->env, lookup_resume, lookup, NULL);
    }
    return NULL;
}

static struct error *ask(struct lookup *lookup) {
    TRY(name_columns(lookup));
    drop_settled(lookup);
    sort_and_drop_twins(lookup);
    divide_into_requests(lookup);
    call_each(lookup->table->client, lookup->requests.count, prepare_request, lookup_resume,
              lookup);
    return NULL;
}

static struct error *take_error(struct error **from) {
    struct error *err = *from;
    *from = NULL;
    return err;
}

static void on_redescribed(void *arg, struct error *err) {
    struct lookup *lookup = arg;
    struct error *refusal = take_error(&lookup->refusal);
    bool is_explained =
        lookup->lost_tablet ||
        !description_names_alike(lookup->description, lookup->table->locator->description);
    lookup->lost_tablet = false;
    if (err || is_explained) error_free(take_error(&refusal));
    lookup_resume(lookup, err ?: refusal);
}

static struct error *review(struct lookup *lookup) {
    TRY(take_error(&lookup->err));
    lookup->next = LOOKUP_LOCATE;
    drop_settled(lookup);
    if (lookup->pending.count == 0)
        lookup_finish(lookup, NULL);
    else if (!lookup->refusal)
        env_post_done(lookup->table->client->env, lookup_resume, lookup, NULL);
    else if (lookup->spoilt_rounds++ < MAX_SPOILT_ROUNDS)
        locator_redescribe(lookup->table->locator, on_redescribed, lookup);
    else
        return take_error(&lookup->refusal);
    return NULL;
}

static void lookup_resume(void *arg, struct error *err) {
    struct lookup *lookup = arg;
    if (!err) {
        switch (lookup->next++) {
        case LOOKUP_LOCATE: err = locate(lookup); break;
        case LOOKUP_ASK: err = ask(lookup); break;
        case LOOKUP_REVIEW: err = review(lookup); break;
        }
    }
    if (err) lookup_finish(lookup, err);
}

void table_lookup(struct client_table *table, const struct table_lookup_spec *spec,
                  struct batch *out, done_fn *done, void *arg) {
    struct lookup *lookup =
        NEW(struct lookup, .table = table, .spec = spec, .out = out, .done = done, .arg = arg);
    struct table_scan_spec chosen = {.columns = spec->columns, .column_count = spec->column_count};
    lookup->columns = scan_spec_columns(&chosen, table->definition.schema, &lookup->arena);
    lookup->wanted = ARENA_NEW(&lookup->arena, struct wanted, spec->key_count);
    for (size_t i = 0; i < spec->key_count; i++) {
        lookup->wanted[i].key = spec->keys[i].encoded;
        if (!spec->keys[i].is_impossible) VEC_PUSH(&lookup->pending, &lookup->wanted[i]);
    }
    env_post_done(table->client->env, lookup_resume, lookup, NULL);
}
