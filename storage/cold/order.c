/* The entries that move a tablet. To cool is to swap all of its rowsets of rows at once, between
 * two entries, so that later deaths go straight to the cold ones. The manifest follows with the
 * next flush, and until then its files wait among the leftovers. */
#include "storage/cold/internal.h"

void order_encode(const struct order *order, struct buffer *out) {
    put_u8(out, order->move);
    put_varint(out, order->generation);
    if (order->move == MOVE_WARM) put_varint(out, order->warming_rate);
    if (order->move != MOVE_COOL) return;
    put_varint(out, order->shape_version);
    put_varint(out, order->settled);
    put_varint(out, order->file_count);
}

void cold_order_encode(enum cold_move move, uint64_t generation, uint64_t warming_rate,
                       struct buffer *out) {
    CHECK(move != MOVE_COOL);
    order_encode(&(struct order){move, generation, .warming_rate = warming_rate}, out);
}

struct order order_decode(struct reader *in) {
    struct order order = {.move = read_u8(in)};
    order.generation = read_varint(in);
    in->overrun |= order.move < MOVE_COOL || order.move > MOVE_FENCE;
    if (order.move == MOVE_WARM) order.warming_rate = read_varint(in);
    if (order.move != MOVE_COOL) return order;
    order.shape_version = (uint32_t)read_varint(in);
    order.settled = read_varint(in);
    order.file_count = read_count(in, 1);
    return order;
}

struct error *cold_open_next(struct store *store, struct reader *in, struct schema *schema,
                             uint64_t generation, struct view *view) {
    struct cold_file file = cold_file_decode(in);
    if (in->overrun) return error_new(ERR_CORRUPT, "the description of a cold file is malformed");
    if (!store->cold) return error_new(ERR_UNSUPPORTED, "this process cannot read cold files");
    struct cold_rowset *cold;
    TRY(store->cold->open(store->cold->arg, &file, schema, store->memory, &cold));
    cold->generation = generation;
    VEC_PUSH(&view->rowsets, &cold->rowset);
    return NULL;
}

uint64_t cold_settled(const struct tablet *tablet) {
    const struct shapes *shapes = &tablet->shapes;
    uint64_t reshaped = shapes->past.count ? VEC_LAST(&shapes->past).until
                                           : MAX(shapes->known_from, (uint64_t)1) - 1;
    return MAX(tablet->counters.last_change, reshaped);
}

/* It asks only what every replica knows alike, at any one entry. */
struct error *order_check(const struct order *order, const struct tablet *tablet) {
    uint64_t held_from = tablet->definition.held_from;
    if (tablet->sealed) return error_new(ERR_EXPIRED, "its range has been dropped");
    if (tablet->counters.last_change > order->settled)
        return error_new(ERR_EXPIRED, "it was written to at %s",
                         timestamp_format(tablet->counters.last_change).text);
    if (tablet->shapes.version != order->shape_version)
        return error_new(ERR_EXPIRED, "its table has been altered");
    if (tablet->stages.count) return error_new(ERR_BUSY, "a transaction has written to it");
    if (held_from && held_from <= order->settled)
        return error_new(ERR_BUSY, "a consumer or a backup holds its history from %s on",
                         timestamp_format(held_from).text);
    return NULL;
}

/* Needs both locks. Gives the view that is replaced. */
static struct view *swap(struct tablet *tablet, struct view *view, const struct order *order) {
    struct view *before = tablet->view;
    VEC_EACH (rowset, &before->rowsets) {
        if (rowset_is_in_memory(*rowset)) continue;
        const struct file_rowset *file = as_file_rowset(*rowset);
        VEC_PUSH(&tablet->leftovers, (struct leftover){FILE_OF_ROWS, file ? file->info.number : 0,
                                                       rowset_ref(*rowset), CLAIM_MANIFEST});
    }
    tablet->view = view;
    tablet->has_cold_files = order->file_count > 0;
    tablet->swapped = tablet->counters.cooled = tablet->applied.timestamp;
    tablet->counters.cooled_by = order->generation;
    tablet->counters.history_from = order->settled + 1;
    return before;
}

/* Needs apply_lock. The rowsets in memory are dropped too: the files have their live rows. */
static struct view *view_of(struct tablet *tablet, const struct view *files) {
    struct view *started = tablet_start_rowsets(tablet, tablet->definition.schema);
    struct view *view = view_new();
    view_add(view, tablet->intake.memrowset);
    view_add(view, tablet->intake.patchset);
    VEC_EACH (rowset, &files->rowsets) view_add(view, *rowset);
    view_unref(started);
    return view;
}

static struct error *obey(struct tablet *tablet, struct position position,
                          const struct order *order, const struct view *files) {
    LOCK_SCOPE(&tablet->apply_lock);
    bool is_new = order->generation > tablet->counters.generation;
    bool cools = is_new && order->move == MOVE_COOL;
    if (cools) {
        struct error *objection = order_check(order, tablet);
        cools = !objection;
        error_free(objection);
    }
    if (cools && tablet->is_committing)
        return error_new(ERR_BUSY, "the tablet in %s is replacing its manifest", tablet->folder);

    struct view *view = cools ? view_of(tablet, files) : NULL;
    tablet_age_retries(tablet, position);
    mutex_lock(&tablet->lock);
    tablet_publish(tablet, position);
    if (is_new) tablet->counters.generation = order->generation;
    if (is_new && order->move == MOVE_WARM) {
        tablet->counters.cooled = 0;
        tablet->counters.warming_rate = order->warming_rate;
    }
    if (cools) view = swap(tablet, view, order);
    mutex_unlock(&tablet->lock);
    view_unref(view);
    return NULL;
}

struct error *tablet_move(struct tablet *tablet, struct position position, struct slice bytes) {
    struct reader in = {.rest = bytes};
    struct order order = order_decode(&in);
    struct view *files = view_new();
    struct error *err = NULL;
    for (size_t i = 0; !err && i < order.file_count; i++)
        err =
            cold_open_next(tablet->store, &in, tablet->definition.schema, order.generation, files);
    if (!err && (in.overrun || in.rest.size > 0))
        err = error_new(ERR_CORRUPT, "an order to move a tablet is malformed");
    if (!err) err = obey(tablet, position, &order, files);
    view_unref(files);
    return err;
}
