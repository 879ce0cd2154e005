#include "client/core/scan_split.h"

#include "client/core/primary_key.h"
#include "client/core/scan_plan.h"

struct tablet_split {
    struct split *split;
    struct id id;
    VEC(struct scan_part) parts;
};

struct split {
    enum { SPLIT_PLAN, SPLIT_ASK, SPLIT_FINISH } next;
    struct table_scan_spec spec;
    struct scan_plan plan;
    uint64_t part_bytes;
    VEC(struct tablet_split) tablets;
    struct arena *arena;
    struct scan_parts *out;
    done_fn *done;
    void *arg;
};

/* Takes only the places to cut from the reply, so that no reply can make the parts miss a key. */
static struct error *read_ranges(void *arg, const struct rpc_reply *reply) {
    struct tablet_split *tablet = arg;
    struct split *split = tablet->split;
    const Kudu__SplitKeyRangeReply *message = reply->message;
    struct arena scratch CLEANUP(arena_release) = {0};
    for (size_t i = 0; i < message->n_ranges; i++) {
        struct scan_part *last = &VEC_LAST(&tablet->parts);
        struct slice cut = pb_slice(message->ranges[i]->start_key);
        if (key_range_contains(last->keys, cut) && !slice_equal(last->keys.lower, cut)) {
            struct cell *cells;
            TRY(primary_key_decode(split->plan.table->definition.schema, cut, &scratch, &cells));
            struct key_range rest = {arena_copy(split->arena, cut), last->keys.upper};
            last->keys.upper = rest.lower;
            VEC_PUSH(&tablet->parts, (struct scan_part){.tablet = tablet->id, .keys = rest});
        }
        VEC_LAST(&tablet->parts).bytes += message->ranges[i]->bytes;
    }
    return NULL;
}

static void prepare_split(void *arg, size_t index, struct arena *arena, struct call *call) {
    struct split *split = arg;
    struct remote_tablet *tablet = split->plan.tablets.items[index];
    struct key_range keys = split->spec.keys;
    Kudu__SplitKeyRangeRequest *request = pb_new(arena, &kudu__split_key_range_request__descriptor);
    request->tablet_id = pb_text(tablet->id.text);
    if (keys.lower.size) PB_SET(request, start_key, pb_bytes(keys.lower));
    if (keys.upper.size) PB_SET(request, stop_key, pb_bytes(keys.upper));
    PB_SET(request, target_bytes, split->part_bytes);
    *call = (struct call){.route = &tablet->route,
                          .method = &RPC_SPLIT_KEY_RANGE,
                          .request = request,
                          .read = read_ranges,
                          .arg = &split->tablets.items[index]};
}

static void start_with_whole_tablets(struct split *split) {
    VEC_EACH (remote, &split->plan.tablets) {
        struct tablet_split tablet = {.split = split};
        CHECK(id_parse(slice_of_text((*remote)->id.text), &tablet.id));
        VEC_PUSH(&tablet.parts, (struct scan_part){.tablet = tablet.id, .keys = split->spec.keys});
        VEC_PUSH(&split->tablets, tablet);
    }
}

static struct scan_parts gather_parts(const struct split *split) {
    size_t total = 0;
    VEC_EACH (tablet, &split->tablets) total += tablet->parts.count;
    struct scan_parts parts = {ARENA_NEW(split->arena, struct scan_part, total), 0,
                               split->spec.snapshot};
    VEC_EACH (tablet, &split->tablets)
        VEC_EACH (part, &tablet->parts) parts.items[parts.count++] = *part;
    return parts;
}

static void split_finish(struct split *split, struct error *err) {
    if (!err) *split->out = gather_parts(split);
    err = error_wrap(err, "could not scan table \"%s\"", split->plan.table->definition.name);
    VEC_EACH (tablet, &split->tablets) VEC_RELEASE(&tablet->parts);
    VEC_RELEASE(&split->tablets);
    scan_plan_release(&split->plan);
    split->done(split->arg, err);
    free(split);
}

static void split_resume(void *arg, struct error *err) {
    struct split *split = arg;
    if (err) split->next = SPLIT_FINISH;
    switch (split->next++) {
    case SPLIT_PLAN: scan_plan_make(&split->plan, split_resume, split); break;
    case SPLIT_ASK:
        start_with_whole_tablets(split);
        call_each(split->plan.table->client, split->part_bytes ? split->tablets.count : 0,
                  prepare_split, split_resume, split);
        break;
    case SPLIT_FINISH: split_finish(split, err); break;
    }
}

void scan_split(struct client_table *table, const struct table_scan_spec *spec, uint64_t part_bytes,
                struct arena *arena, struct scan_parts *out, done_fn *done, void *arg) {
    struct split *split =
        NEW(struct split, .spec = scan_spec_copy(spec, arena), .part_bytes = part_bytes,
            .arena = arena, .out = out, .done = done, .arg = arg);
    split->plan = (struct scan_plan){.table = table, .spec = &split->spec, .afresh = true};
    split_resume(split, NULL);
}
