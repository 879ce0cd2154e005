#include "storage/feed/timeline.h"

#include "storage/disk/cursor.h"
#include "storage/memory/versions.h"
#include "storage/rowset/file_rowset.h"

enum { LEAST_KEPT = 32, BLOCKS_PER_TAKE = 32 };

struct track {
    struct mark next; /* Its next mark if it has kept any, and otherwise no more than that. */
    uint32_t block;
    uint16_t taken, count;
    bool has_more;     /* Then the last that it has kept is only the bound for the rest. */
    struct mark *kept; /* NULL until it is read. */
};

struct timeline {
    struct rowset *rowset;
    enum mark_kind kind;
    struct mark from;
    uint64_t below;
    uint32_t first_row, end_row; /* No other row was born in the period. */
    struct allowance *allowance;
    VEC(struct track) tracks; /* A heap. */
};

static inline bool precedes(struct mark a, struct mark b) {
    return a.timestamp != b.timestamp ? a.timestamp < b.timestamp : a.row < b.row;
}

/* Rows in memory are numbered in order of birth. */
static void find_born_rows(struct rowset *rowset, struct period period, uint32_t *first,
                           uint32_t *end) {
    const struct file_rowset *file = as_file_rowset(rowset);
    if (file) {
        bool meets = file->info.last_birth >= period.from && file->info.first_birth < period.below;
        *first = 0;
        *end = meets ? rowset->rows : 0;
        return;
    }
    if (rowset_kind(rowset) == ROWSET_COLD) {
        *first = 0;
        *end = period.from == 0 ? rowset->rows : 0;
        return;
    }
    struct versions *versions = versions_of(rowset);
    LOCK_SCOPE(&versions->lock);
    *first = versions_born_below(versions, period.from);
    *end = versions_born_below(versions, period.below);
}

bool timeline_may_have(struct rowset *rowset, enum mark_kind kind, struct period period) {
    uint32_t first, end;
    if (kind == DEATHS) {
        if (deaths_summarize(&rowset->deaths, TIMESTAMP_NEVER).latest < period.from) return false;
        period.from = 0; /* Only what was born can have died. */
    }
    find_born_rows(rowset, period, &first, &end);
    return first < end;
}

/* The heap */

static void sift_down(struct timeline *timeline, size_t at) {
    struct track *tracks = timeline->tracks.items;
    for (size_t child; (child = 2 * at + 1) < timeline->tracks.count; at = child) {
        if (child + 1 < timeline->tracks.count &&
            precedes(tracks[child + 1].next, tracks[child].next))
            child++;
        if (!precedes(tracks[child].next, tracks[at].next)) return;
        struct track track = tracks[at];
        tracks[at] = tracks[child];
        tracks[child] = track;
    }
}

static void drop_kept(struct timeline *timeline, struct track *track) {
    timeline->allowance->used -= track->count * sizeof *track->kept;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses sight of the NULL below. */
    free(track->kept);
    track->kept = NULL;
    track->taken = track->count = 0;
}

static void remove_top(struct timeline *timeline) {
    timeline->tracks.items[0] = timeline->tracks.items[--timeline->tracks.count];
}

/* Listing the tracks */

/* A block that lies wholly before the starting row has had its marks of the first timestamp. */
static uint64_t first_timestamp(const struct timeline *timeline, uint32_t block) {
    return timeline->from.timestamp + (block < timeline->from.row / BLOCK_ROWS);
}

static void add_track(struct timeline *timeline, uint32_t block, uint64_t earliest) {
    uint64_t first = first_timestamp(timeline, block);
    struct mark bound = {MAX(earliest, first), block * BLOCK_ROWS};
    if (bound.timestamp >= timeline->below) return;
    VEC_PUSH(
        &timeline->tracks,
        (struct track){.next = precedes(bound, timeline->from) ? timeline->from : bound, block});
}

static void list_deaths(struct timeline *timeline) {
    struct period period = {timeline->from.timestamp, timeline->below};
    for (uint32_t block = 0;; block++) {
        uint64_t earliest;
        block = deaths_find_earliest(&timeline->rowset->deaths, period, block, &earliest);
        if (block == UINT32_MAX) return;
        add_track(timeline, block, earliest);
    }
}

static struct error *list_ascending_births(struct timeline *timeline) {
    for (uint32_t row = timeline->first_row; row < timeline->end_row;
         row += BLOCK_ROWS - row % BLOCK_ROWS) {
        uint64_t birth;
        TRY(timeline->rowset->ops->births(timeline->rowset, &row, 1, &birth));
        add_track(timeline, row / BLOCK_ROWS, birth);
    }
    return NULL;
}

static struct error *list_births_in_file(struct timeline *timeline, struct file_rowset *file) {
    struct disk_cursor cursor CLEANUP(disk_cursor_close) = {0};
    const struct bounds *bounds;
    CHECK(disk_cursor_open(&cursor, file->disk, BIRTH_COLUMN_ID));
    TRY(disk_cursor_bounds(&cursor, &bounds));
    for (uint32_t block = 0; block < DIV_CEIL(timeline->end_row, BLOCK_ROWS); block++) {
        struct slice min = bounds[block].min, max = bounds[block].max;
        if (min.size != sizeof(uint64_t) || max.size != sizeof(uint64_t))
            return error_new(ERR_CORRUPT, "a block of births has no bounds");
        if (birth_flip(load_u64(max.data)) >= first_timestamp(timeline, block))
            add_track(timeline, block, birth_flip(load_u64(min.data)));
    }
    return NULL;
}

static struct error *list_tracks(struct timeline *timeline) {
    if (timeline->kind == DEATHS) {
        list_deaths(timeline);
        return NULL;
    }
    struct period period = {timeline->from.timestamp, timeline->below};
    find_born_rows(timeline->rowset, period, &timeline->first_row, &timeline->end_row);
    struct file_rowset *file = as_file_rowset(timeline->rowset);
    return file && !file->info.is_attached ? list_births_in_file(timeline, file)
                                           : list_ascending_births(timeline);
}

struct error *timeline_open(struct rowset *rowset, enum mark_kind kind, struct mark from,
                            uint64_t below, struct allowance *allowance, struct timeline **out) {
    struct timeline *timeline =
        NEW(struct timeline, rowset, kind, from, below, .allowance = allowance);
    struct error *err = list_tracks(timeline);
    if (err) {
        timeline_free(timeline);
        return err;
    }
    for (size_t i = timeline->tracks.count / 2; i-- > 0;) sift_down(timeline, i);
    *out = timeline;
    return NULL;
}

/* Reading a track */

/* The marks of one block that are still to come. */
struct listing {
    struct mark from;
    size_t count;
    struct mark marks[BLOCK_ROWS];
};

static void list_mark(struct listing *listing, struct mark mark) {
    if (!precedes(mark, listing->from)) listing->marks[listing->count++] = mark;
}

static void list_death(void *arg, struct death death) {
    list_mark(arg, (struct mark){death.timestamp, death.row});
}

static struct error *list_block(const struct timeline *timeline, uint32_t block,
                                struct listing *out) {
    if (timeline->kind == DEATHS) {
        deaths_visit_block(&timeline->rowset->deaths, block,
                           (struct period){out->from.timestamp, timeline->below}, list_death, out);
        return NULL;
    }
    uint32_t rows[BLOCK_ROWS] = {0}, first = MAX(block * BLOCK_ROWS, timeline->first_row);
    uint32_t count = MIN((block + 1) * BLOCK_ROWS, timeline->end_row) - first;
    uint64_t births[BLOCK_ROWS];
    for (uint32_t i = 0; i < count; i++) rows[i] = first + i;
    TRY(timeline->rowset->ops->births(timeline->rowset, rows, count, births));
    struct dead_rows voided CLEANUP(dead_rows_release) = {.below = 1};
    struct selection real;
    selection_set_range(&real, 0, BLOCK_ROWS);
    deaths_hide_range(&timeline->rowset->deaths, &voided, block * BLOCK_ROWS, &real);
    for (uint32_t i = 0; i < count; i++)
        if (births[i] < timeline->below && selection_has(&real, rows[i] % BLOCK_ROWS))
            list_mark(out, (struct mark){births[i], first + i});
    return NULL;
}

/* Leaves the marks that precede the middle one before it, and gives its place. */
static size_t partition(struct mark *marks, size_t count) {
    struct mark pivot = marks[count / 2];
    marks[count / 2] = marks[count - 1];
    size_t place = 0;
    for (size_t i = 0; i + 1 < count; i++) {
        struct mark mark = marks[i];
        marks[i] = marks[place];
        marks[place] = mark;
        place += precedes(mark, pivot);
    }
    marks[count - 1] = marks[place];
    marks[place] = pivot;
    return place;
}

/* Puts the lowest `wanted` first and in order: a quicksort that leaves out the other parts. */
static void sort_lowest(struct mark *marks, size_t count, size_t wanted) {
    size_t sorted = 1;
    while (sorted < count && precedes(marks[sorted - 1], marks[sorted])) sorted++;
    if (sorted >= count) return;
    uint16_t ends[BLOCK_ROWS + 1] = {(uint16_t)count}; /* Of the parts ahead, the nearest last. */
    for (size_t start = 0, depth = 0; start < wanted;) {
        size_t length = ends[depth] - start;
        if (length > 1) {
            ends[++depth] = (uint16_t)(start + partition(marks + start, length));
        } else {
            start = ends[depth] + 1U;
            depth -= depth > 0;
        }
    }
}

static struct error *read_top(struct timeline *timeline) {
    struct track *track = timeline->tracks.items;
    struct listing listing;
    listing.from = track->next;
    listing.count = 0;
    TRY(list_block(timeline, track->block, &listing));
    size_t count = listing.count;
    if (count == 0) {
        remove_top(timeline);
        return NULL;
    }
    struct allowance *allowance = timeline->allowance;
    if (allowance->used + count * sizeof(struct mark) > allowance->limit)
        count = MIN(count, (size_t)LEAST_KEPT + 1);
    sort_lowest(listing.marks, listing.count, count);
    allowance->used += count * sizeof(struct mark);
    track->kept = xmemdup(listing.marks, count * sizeof(struct mark));
    track->count = (uint16_t)count;
    track->has_more = count < listing.count;
    track->next = track->kept[0];
    return NULL;
}

static void advance_top(struct timeline *timeline) {
    struct track *track = timeline->tracks.items;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): as in drop_kept. */
    if (++track->taken < track->count) track->next = track->kept[track->taken];
    if (track->taken + track->has_more < track->count) return;
    drop_kept(timeline, track);
    if (!track->has_more) remove_top(timeline);
}

struct error *timeline_take(struct timeline *timeline, struct mark *marks, size_t *count,
                            size_t most, size_t *work) {
    for (size_t blocks = 0; *count < most && timeline->tracks.count && blocks < BLOCKS_PER_TAKE;) {
        const struct track *top = timeline->tracks.items;
        if (top->kept) {
            marks[(*count)++] = top->next;
            advance_top(timeline);
        } else {
            TRY(read_top(timeline));
            blocks++;
            *work += FEED_WORK_PER_BLOCK;
        }
        sift_down(timeline, 0);
    }
    return NULL;
}

uint64_t timeline_floor(const struct timeline *timeline) {
    return timeline->tracks.count ? timeline->tracks.items[0].next.timestamp : TIMESTAMP_NEVER;
}

size_t timeline_footprint(const struct timeline *timeline) {
    return sizeof *timeline + timeline->tracks.capacity * sizeof(struct track);
}

void timeline_free(struct timeline *timeline) {
    if (!timeline) return;
    VEC_EACH (track, &timeline->tracks) drop_kept(timeline, track);
    VEC_RELEASE(&timeline->tracks);
    free(timeline);
}
