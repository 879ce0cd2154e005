/* Decides what a feed covers, pins it, and gathers the images of the events that feed/ finds. */
#include "storage/feed.h"

#include "storage/codec/fill.h"
#include "storage/feed/events.h"
#include "storage/feed/scatter.h"
#include "storage/scanner.h"
#include "storage/state.h"

enum {
    EVENT_BYTES = sizeof(int8_t) + sizeof(uint64_t),
    CELLS_PER_CALL = 32 * BLOCK_ROWS, /* Each may be in a page of its own. */
};

struct feed {
    struct tablet *tablet;
    struct hold hold;
    struct feed_outline outline;
    bool omits_old_updates;
    struct period period;
    struct arena arena;
    size_t charged;

    uint64_t timestamp; /* These three are the position. */
    struct buffer key;
    bool in_snapshot;

    struct scanner *scanner; /* Until it is done, it has either this or the rest. */
    struct view *rowsets;    /* Those that may have changed in the period. */
    size_t *image_bytes;     /* For each, the most that one of its rows adds to a batch. */
    struct events *events;
};

/* Opening */

/* Needs lock. Where nothing has happened yet, nothing can have been lost. */
static uint64_t oldest(const struct tablet *tablet) {
    uint64_t horizon = tablet_horizon(tablet), first = tablet->counters.first_change;
    return MAX(first && first < horizon ? horizon : 0, tablet->shapes.known_from);
}

uint64_t feed_oldest(struct tablet *tablet) {
    LOCK_SCOPE(&tablet->lock);
    return oldest(tablet);
}

/* Needs lock. */
static struct error *check_history(const struct tablet *tablet, uint64_t from) {
    if (from >= oldest(tablet)) return NULL;
    return error_new(ERR_EXPIRED, "the changes from %s on are gone: the history starts at %s",
                     timestamp_format(from).text, timestamp_format(oldest(tablet)).text);
}

static void cut_short(struct feed *feed, uint64_t below) {
    if (below <= feed->period.from || below >= feed->period.below) return;
    feed->period.below = below;
    feed->outline.is_cut_short = true;
}

/* Needs lock. A feed that starts in the files ends with them, so that a slow reader keeps no rows
 * in memory after their flush. */
static void choose_period(struct feed *feed, const struct feed_spec *spec) {
    const struct tablet *tablet = feed->tablet;
    struct feed_outline *outline = &feed->outline;
    uint64_t from = spec->from.timestamp, safe = tablet_settled(tablet) + 1;
    if (!tablet->staging.prepared) safe = MAX(safe, spec->confirmed);
    CHECK(!feed->in_snapshot || from <= safe);
    uint64_t below = feed->in_snapshot ? from : MIN(spec->until, safe);
    feed->period = (struct period){from, MAX(from, below)};
    outline->is_cut_short = feed->in_snapshot;
    outline->shape = shapes_at(&tablet->shapes, &tablet->definition, from);
    outline->passed_version = tablet->definition.version;
    cut_short(feed, tablet->manifest.position.timestamp + 1);
    if (outline->shape.until == TIMESTAMP_NEVER) return;

    uint64_t altered = outline->shape.until + 1;
    struct shape next = shapes_at(&tablet->shapes, &tablet->definition, altered);
    cut_short(feed, altered);
    outline->passed_version = next.version - 1;
    if (feed->period.below == altered) {
        outline->altered = next;
        outline->is_cut_short = true;
    } else {
        shape_release(&next);
    }
}

/* Leaves *view NULL if no row had been written by the end of the feed. */
static struct error *pin(struct feed *feed, struct tablet *tablet, const struct feed_spec *spec,
                         struct view **view) {
    LOCK_SCOPE(&tablet->lock);
    if (tablet->refuses_scanners)
        return error_new(ERR_CANCELLED, "the tablet in %s is being deleted", tablet->folder);
    TRY(check_history(tablet, spec->from.timestamp));
    feed->tablet = tablet_ref(tablet);
    choose_period(feed, spec);
    uint64_t first = tablet->counters.first_change;
    if (first && first < feed->period.below) *view = view_ref(tablet->view);
    feed->hold.timestamp = spec->from.timestamp;
    list_push(&tablet->holds, &feed->hold.link);
    return NULL;
}

static void choose_columns(struct feed *feed, const struct feed_spec *spec) {
    const struct schema *schema = feed->outline.shape.schema;
    size_t asked = spec->all_columns ? schema->column_count : spec->column_count;
    size_t *columns = ARENA_NEW(&feed->arena, size_t, asked + 1);
    for (size_t i = 0; i < asked; i++) {
        int index = spec->all_columns ? (int)i : schema_find_id(schema, spec->column_ids[i]);
        if (index >= 0) columns[feed->outline.column_count++] = (size_t)index;
    }
    feed->outline.columns = columns;
}

static struct error *start_snapshot(struct feed *feed) {
    struct scan_spec spec = {.kind = SCAN_ORDERED,
                             .schema = feed->outline.shape.schema,
                             .is_of_snapshot = true,
                             .columns = feed->outline.columns,
                             .column_count = feed->outline.column_count,
                             .keys.lower = buffer_slice(&feed->key),
                             .snapshot = feed->timestamp,
                             .limit = SCAN_NO_LIMIT};
    TRY(scanner_open(feed->tablet, &spec, &feed->scanner));
    LOCK_SCOPE(&feed->tablet->lock); /* The scanner's files may be newer than the shape. */
    return check_history(feed->tablet, feed->timestamp);
}

static void start_events(struct feed *feed, const struct view *view) {
    const struct feed_outline *outline = &feed->outline;
    struct period period = {MAX(feed->period.from, 1), feed->period.below}; /* None is at 0. */
    if (period.from >= period.below) return;
    feed->rowsets = view_new();
    VEC_EACH (rowset, &view->rowsets)
        if (timeline_may_have(*rowset, BIRTHS, period) ||
            timeline_may_have(*rowset, DEATHS, period))
            view_add(feed->rowsets, *rowset);
    size_t count = feed->rowsets->rowsets.count;
    if (count == 0) return;
    feed->image_bytes = ARENA_NEW(&feed->arena, size_t, count);
    for (size_t i = 0; i < count; i++)
        feed->image_bytes[i] =
            rowset_widest_row(feed->rowsets->rowsets.items[i], outline->shape.schema,
                              outline->columns, outline->column_count);
    struct slice key = feed->period.from ? buffer_slice(&feed->key) : (struct slice){0};
    feed->events = events_new(feed->rowsets, outline->shape.schema, period, key,
                              feed->tablet->store->run_bytes);
}

static void stop_reading(struct feed *feed) {
    scanner_close(feed->scanner);
    events_free(feed->events);
    view_unref(feed->rowsets);
    feed->scanner = NULL;
    feed->events = NULL;
    feed->rowsets = NULL;
}

static void finish(struct feed *feed) {
    stop_reading(feed);
    if (feed->in_snapshot || feed->period.from < feed->period.below) feed->key.size = 0;
    feed->timestamp = feed->period.below;
    feed->in_snapshot = false;
}

static void update_charge(struct feed *feed) {
    size_t bytes = sizeof *feed + feed->arena.footprint + feed->key.capacity;
    if (feed->events) bytes += events_footprint(feed->events);
    budget_charge(feed->tablet->store->memory, bytes);
    budget_refund(feed->tablet->store->memory, feed->charged);
    feed->charged = bytes;
}

static struct error *start(struct feed *feed, const struct feed_spec *spec,
                           const struct view *view) {
    put_bytes(&feed->key, spec->from.key);
    choose_columns(feed, spec);
    if (view && feed->in_snapshot)
        TRY(start_snapshot(feed));
    else if (view)
        start_events(feed, view);
    if (feed_done(feed)) finish(feed);
    update_charge(feed);
    return NULL;
}

struct error *feed_open(struct tablet *tablet, const struct feed_spec *spec, struct feed **out) {
    struct feed *feed =
        NEW(struct feed, .omits_old_updates = spec->omits_old_updates,
            .timestamp = spec->from.timestamp, .in_snapshot = spec->from.in_snapshot);
    struct view *view = NULL;
    struct error *err = pin(feed, tablet, spec, &view);
    if (err) {
        free(feed);
        return err;
    }
    err = start(feed, spec, view);
    view_unref(view);
    if (err)
        feed_close(feed);
    else
        *out = feed;
    return err;
}

void feed_close(struct feed *feed) {
    if (!feed) return;
    struct tablet *tablet = feed->tablet;
    stop_reading(feed);
    mutex_lock(&tablet->lock);
    list_remove(&tablet->holds, &feed->hold.link);
    mutex_unlock(&tablet->lock);
    budget_refund(tablet->store->memory, feed->charged);
    shape_release(&feed->outline.shape);
    shape_release(&feed->outline.altered);
    tablet_unref(tablet);
    buffer_release(&feed->key);
    arena_release(&feed->arena);
    free(feed);
}

const struct tablet *feed_tablet(const struct feed *feed) {
    return feed->tablet;
}

const struct feed_outline *feed_outline(const struct feed *feed) {
    return &feed->outline;
}

struct feed_position feed_position(const struct feed *feed) {
    return (struct feed_position){feed->timestamp, buffer_slice(&feed->key), feed->in_snapshot};
}

bool feed_done(const struct feed *feed) {
    return !feed->scanner && !feed->events;
}

size_t feed_footprint(const struct feed *feed) {
    return feed->charged;
}

/* Batches */

void feed_batch_init(const struct feed *feed, struct feed_batch *batch) {
    const struct feed_outline *outline = &feed->outline;
    batch->events = (struct batch){xcalloc(EVENT_COLUMNS, sizeof(struct vector)), EVENT_COLUMNS, 0};
    vector_init(&batch->events.columns[EVENT_OP_COLUMN], PHYS_I8, false);
    vector_init(&batch->events.columns[EVENT_TIMESTAMP_COLUMN], PHYS_I64, false);
    batch_init(&batch->before, outline->shape.schema, outline->columns, outline->column_count);
    batch_init(&batch->after, outline->shape.schema, outline->columns, outline->column_count);
}

size_t feed_batch_size(const struct feed_batch *batch) {
    if (batch->events.row_count == 0) return 0; /* Even an empty column of strings has an offset. */
    return batch_size(&batch->events) + batch_size(&batch->before) + batch_size(&batch->after);
}

void feed_batch_release(struct feed_batch *batch) {
    batch_release(&batch->events);
    batch_release(&batch->before);
    batch_release(&batch->after);
}

static void append_events(struct batch *events, uint8_t op, uint64_t timestamp, size_t count) {
    if (count == 0) return;
    memset(vector_extend(&events->columns[EVENT_OP_COLUMN], count), op, count);
    uint64_t *timestamps = vector_extend(&events->columns[EVENT_TIMESTAMP_COLUMN], count);
    for (size_t i = 0; i < count; i++) timestamps[i] = timestamp;
    events->row_count += count;
}

/* Reading */

static void move_past(struct feed *feed, uint64_t timestamp, struct slice key) {
    feed->timestamp = timestamp;
    feed->key.size = 0;
    put_bytes(&feed->key, key);
    put_u8(&feed->key, 0);
}

static struct error *next_of_snapshot(struct feed *feed, struct feed_batch *batch, size_t room) {
    /* The scanner counts only the images, of which none is smaller than this. */
    size_t least = feed->outline.column_count, rows_before = batch->after.row_count;
    size_t share = room / (least + EVENT_BYTES) * least + 1;
    bool more;
    TRY(scanner_next(feed->scanner, &batch->after, batch_size(&batch->after) + share, &more));
    append_events(&batch->events, EVENT_INSERT, feed->timestamp,
                  batch->after.row_count - rows_before);
    struct slice last;
    if (scanner_last_key(feed->scanner, &last)) move_past(feed, feed->timestamp, last);
    if (!more) finish(feed);
    return NULL;
}

static struct error *gather_images(const struct feed *feed, struct scatter *scatter,
                                   struct batch *out) {
    const struct feed_outline *outline = &feed->outline;
    for (size_t i = 0; i < outline->column_count; i++)
        TRY(scatter_gather(scatter, &outline->shape.schema->columns[outline->columns[i]],
                           &out->columns[i]));
    out->row_count += scatter->rows.count;
    return NULL;
}

/* The events that one call takes, before their images are read. */
struct taken {
    struct scatter before, after;
    size_t count, most_bytes;
};

static void taken_release(struct taken *taken) {
    scatter_release(&taken->before);
    scatter_release(&taken->after);
}

/* False if it is not sure to fit. The first always does. */
static bool take(struct feed *feed, const struct event *event, size_t room, struct taken *taken,
                 struct batch *events) {
    const struct image *before = &event->before, *after = &event->after;
    bool shows_before = before->rowset && !(after->rowset && feed->omits_old_updates);
    taken->most_bytes += EVENT_BYTES + (shows_before ? feed->image_bytes[before->input] : 0) +
                         (after->rowset ? feed->image_bytes[after->input] : 0);
    if (taken->count > 0 && taken->most_bytes > room) return false;
    taken->count++;
    if (shows_before) scatter_add(&taken->before, *before);
    if (after->rowset) scatter_add(&taken->after, *after);
    uint8_t op = !before->rowset ? EVENT_INSERT : after->rowset ? EVENT_UPDATE : EVENT_DELETE;
    append_events(events, op, event->timestamp, 1);
    move_past(feed, event->timestamp, event->key);
    return true;
}

static struct error *next_events(struct feed *feed, struct feed_batch *batch, size_t room) {
    struct taken taken CLEANUP(taken_release) = {0};
    size_t most = CELLS_PER_CALL / (2 * feed->outline.column_count + 1), work = 0;
    while (work < FEED_WORK_PER_CALL && !events_done(feed->events)) {
        const struct event *event;
        TRY(events_peek(feed->events, &work, &event));
        if (!event) continue;
        if (taken.count == most || !take(feed, event, room, &taken, &batch->events)) break;
        events_pop(feed->events);
    }
    TRY(gather_images(feed, &taken.before, &batch->before));
    TRY(gather_images(feed, &taken.after, &batch->after));
    if (events_done(feed->events)) {
        taken_release(&taken); /* It borrows the rowsets. */
        finish(feed);
    } else if (events_floor(feed->events) > feed->timestamp) {
        feed->timestamp = events_floor(feed->events);
        feed->key.size = 0;
    }
    return NULL;
}

struct error *feed_next(struct feed *feed, struct feed_batch *batch, size_t target_bytes) {
    size_t size = feed_batch_size(batch);
    if (feed_done(feed) || size >= target_bytes) return NULL;
    TRY(tablet_check_files(feed->tablet));
    struct error *err =
        (feed->scanner ? next_of_snapshot : next_events)(feed, batch, target_bytes - size);
    update_charge(feed);
    disk_cache_repay(feed->tablet->store->cache);
    struct error *deleted = tablet_check_files(feed->tablet);
    if (!deleted) return err;
    error_free(err);
    return deleted;
}
