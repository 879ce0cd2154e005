/* SplitKeyRange. Any running replica answers, from the rows that it has: ranges are right whatever
 * their sizes, and Kudu's C++ client does not try another. */
#include "storage/split.h"
#include "rpc/status.h"
#include "tserver/damage.h"
#include "tserver/scan/internal.h"

/* Lives in the call's arena. */
struct splitting {
    struct rpc_call *call;
    struct shard *shard;
    struct id id;
    struct tablet *tablet; /* A reference, as is the spec's schema. */
    struct split_spec spec;
    struct parts parts;
    Kudu__TabletError__Code blame;
};

static void list_parts(const struct parts *parts, struct arena *arena,
                       Kudu__SplitKeyRangeReply *reply) {
    reply->n_ranges = parts->count;
    reply->ranges =
        pb_new_list(arena, &kudu__split_key_range_reply__range__descriptor, parts->count);
    for (size_t i = 0; i < parts->count; i++) {
        struct key_range keys = parts->items[i].keys;
        if (keys.lower.size) PB_SET(reply->ranges[i], start_key, pb_bytes(keys.lower));
        if (keys.upper.size) PB_SET(reply->ranges[i], stop_key, pb_bytes(keys.upper));
        reply->ranges[i]->bytes = parts->items[i].bytes;
    }
}

static void answer(void *arg, struct error *err) {
    struct splitting *self = arg;
    Kudu__SplitKeyRangeReply reply = KUDU__SPLIT_KEY_RANGE_REPLY__INIT;
    damage_in_rows(replica_holding(self->shard, self->id, self->tablet), err);
    if (error_is(err, ERR_NOT_FOUND) || error_is(err, ERR_NOT_LEADER) ||
        error_is(err, ERR_CANCELLED))
        self->blame = KUDU__TABLET_ERROR__CODE__TABLET_NOT_FOUND;
    if (err)
        reply.error = tablet_error_to_pb(self->blame, err, &self->call->arena);
    else
        list_parts(&self->parts, &self->call->arena, &reply);
    error_free(err);
    tablet_unref(self->tablet);
    schema_unref(self->spec.schema);
    rpc_call_reply(self->call, &reply);
}

static struct error *split(void *arg) {
    struct splitting *self = arg;
    return tablet_split(self->tablet, &self->spec, &self->call->arena, &self->parts);
}

/* Clients decode the bounds that they get back. The C++ client sends partition keys here, so a
 * bound that is no primary key counts as none. */
static struct slice read_bound(ProtobufCBinaryData bytes, const struct schema *schema) {
    struct arena arena CLEANUP(arena_release) = {0};
    uint32_t *indexes = ARENA_NEW(&arena, uint32_t, schema->key_count);
    for (uint32_t i = 0; i < schema->key_count; i++) indexes[i] = i;
    struct error *err = key_decode_columns(schema, (struct key_columns){indexes, schema->key_count},
                                           pb_slice(bytes), &arena,
                                           ARENA_NEW(&arena, struct cell, schema->key_count));
    bool is_key = err == NULL;
    error_free(err);
    return is_key ? pb_slice(bytes) : (struct slice){0};
}

static struct error *start(struct splitting *self) {
    const Kudu__SplitKeyRangeRequest *request = self->call->request;
    struct split_spec *spec = &self->spec;
    struct replica *replica;
    TRY(replica_find(self->shard, self->id, false, &replica));
    TRY(replica_vet(replica, self->call));
    self->tablet = tablet_ref(replica->tablet);
    spec->schema = tablet_schema(self->tablet);
    spec->target_bytes = request->target_bytes;
    spec->keys = (struct key_range){read_bound(request->start_key, spec->schema),
                                    read_bound(request->stop_key, spec->schema)};
    if (spec->target_bytes == 0)
        return error_new(ERR_INVALID, "the size to split a key range into must be above 0");
    if (spec->keys.upper.size && slice_compare(spec->keys.lower, spec->keys.upper) > 0)
        return error_new(ERR_INVALID, "the key range to split starts after its end");

    size_t *columns;
    self->blame = KUDU__TABLET_ERROR__CODE__INVALID_SCHEMA;
    TRY(scan_projection_read(request->projection, request->n_projection, spec->schema,
                             &self->call->arena, &columns));
    self->blame = KUDU__TABLET_ERROR__CODE__UNKNOWN;
    spec->columns = request->n_projection ? columns : NULL;
    spec->column_count = request->n_projection ?: spec->schema->column_count;
    env_work(self->shard->env, LANE_FOREGROUND, split, answer, self);
    return NULL;
}

static void split_on_shard(void *arg, struct rpc_call *call UNUSED) {
    struct error *err = start(arg);
    if (err) answer(arg, err);
}

void split_handle(void *arg, struct rpc_call *call) {
    struct tserver *tserver = arg;
    const Kudu__SplitKeyRangeRequest *request = call->request;
    struct splitting *self = ARENA_NEW(&call->arena, struct splitting, 1);
    *self = (struct splitting){call, .blame = KUDU__TABLET_ERROR__CODE__UNKNOWN};
    if (!id_parse(pb_slice(request->tablet_id), &self->id)) {
        answer(self, error_new(ERR_NOT_FOUND, "a tablet's id is 32 hex digits"));
        return;
    }
    self->shard = shard_of(tserver, self->id);
    server_dispatch(tserver->server, self->id, call, split_on_shard, self);
}
