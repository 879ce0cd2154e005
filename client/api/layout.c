/* layout.c: a table's ranges and tablets, with the bounds decoded back into values. */
#include "client/api/draft_range.h"
#include "client/api/value.h"
#include "client/core/admin.h"

struct layout_range {
    struct key_range keys;
    puku_value *lower, *upper; /* One for each range column. */
};

struct puku_tablet {
    struct id_text id;
    size_t range;
    struct partition partition;
    struct address_text *replicas;
    size_t replica_count;
    const char *leader;
};

struct puku_layout {
    struct client_table *core;       /* While it is being filled. */
    struct description *description; /* From after the locations, so it has all their hashes. */
    struct arena arena;
    struct locations locations;
    struct layout_range *ranges;
    size_t range_count, range_column_count;
    puku_tablet *tablets;
};

static struct error *decode_bound(puku_layout *layout, struct slice key, puku_value **out) {
    const struct client_table_definition *table = &layout->core->definition;
    struct key_columns columns = table->partitioning.range;
    *out = ARENA_NEW(&layout->arena, puku_value, columns.count);
    if (key.size == 0) return NULL;
    struct cell *row AUTO_FREE = xcalloc(table->schema->column_count, sizeof *row);
    TRY(key_decode_columns(table->schema, columns, key, &layout->arena, row));
    for (size_t i = 0; i < columns.count; i++) {
        const struct column *column = &table->schema->columns[columns.indexes[i]];
        (*out)[i] = value_export(column->type, column->scale, row[columns.indexes[i]]);
    }
    return NULL;
}

/* Ranges never overlap, so their lower bounds order and identify them. */
static int compare_ranges(const void *a, const void *b) {
    return slice_compare(((const struct layout_range *)a)->keys.lower,
                         ((const struct layout_range *)b)->keys.lower);
}

static struct error *describe_ranges(puku_layout *layout) {
    size_t count = layout->locations.count;
    struct layout_range *ranges = ARENA_NEW(&layout->arena, struct layout_range, count);
    for (size_t i = 0; i < count; i++)
        ranges[i].keys = layout->locations.tablets[i].partition.range;
    qsort(ranges, count, sizeof *ranges, compare_ranges);
    layout->ranges = ranges;
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && compare_ranges(&ranges[i], &ranges[layout->range_count - 1]) == 0) continue;
        struct layout_range *range = &ranges[layout->range_count++];
        range->keys = ranges[i].keys;
        TRY(decode_bound(layout, range->keys.lower, &range->lower));
        TRY(decode_bound(layout, range->keys.upper, &range->upper));
    }
    return NULL;
}

static puku_tablet describe_tablet(puku_layout *layout, const struct tablet_location *location) {
    const struct layout_range *range =
        bsearch(&(struct layout_range){.keys = location->partition.range}, layout->ranges,
                layout->range_count, sizeof *range, compare_ranges);
    puku_tablet tablet = {
        .id = id_format(location->id),
        .range = (size_t)(range - layout->ranges),
        .partition = location->partition,
        .replicas = ARENA_NEW(&layout->arena, struct address_text, location->replica_count),
        .replica_count = location->replica_count,
    };
    for (size_t i = 0; i < location->replica_count; i++) {
        tablet.replicas[i] = address_format(&location->replicas[i]);
        if (location->leader == &location->replicas[i]) tablet.leader = tablet.replicas[i].text;
    }
    return tablet;
}

static void start_locate(void *arg, done_fn *done, void *waiter) {
    puku_layout *layout = arg;
    client_table_locations(layout->core, &layout->arena, &layout->locations, done, waiter);
}

static void start_describe(void *arg, done_fn *done, void *waiter) {
    puku_layout *layout = arg;
    client_table_describe(layout->core, &layout->description, done, waiter);
}

static struct error *fill_layout(puku_table *table, puku_layout *layout) {
    TRY(run_on_loop(table->client, start_locate, layout));
    TRY(run_on_loop(table->client, start_describe, layout));
    TRY(error_wrap(describe_ranges(layout), "could not read the ranges of table \"%s\"",
                   puku_table_name(table)));
    layout->tablets = ARENA_NEW(&layout->arena, puku_tablet, layout->locations.count);
    for (size_t i = 0; i < layout->locations.count; i++)
        layout->tablets[i] = describe_tablet(layout, &layout->locations.tablets[i]);
    return NULL;
}

puku_error *puku_table_layout(puku_table *table, puku_layout **out) {
    puku_layout *layout = NEW(puku_layout, .core = table->core,
                              .range_column_count = puku_table_range_column_count(table));
    struct error *err = fill_layout(table, layout);
    *out = err ? NULL : layout;
    if (err) puku_layout_free(layout);
    return error_publish(err);
}

void puku_layout_free(puku_layout *layout) {
    if (!layout) return;
    description_unref(layout->description);
    arena_release(&layout->arena);
    free(layout);
}

size_t puku_layout_range_count(const puku_layout *layout) {
    return layout->range_count;
}

static bool has_bound(const puku_layout *layout, size_t range, size_t index) {
    return range < layout->range_count && index < layout->range_column_count;
}

puku_value puku_layout_range_lower(const puku_layout *layout, size_t range, size_t index) {
    return has_bound(layout, range, index) ? layout->ranges[range].lower[index] : (puku_value){0};
}

puku_value puku_layout_range_upper(const puku_layout *layout, size_t range, size_t index) {
    return has_bound(layout, range, index) ? layout->ranges[range].upper[index] : (puku_value){0};
}

/* None for a range that the layout lacks. */
static struct custom_range hashes_of(const puku_layout *layout, size_t range) {
    if (range >= layout->range_count) return (struct custom_range){0};
    struct key_range keys = layout->ranges[range].keys;
    struct partitioning own =
        partitioning_at(&layout->description->definition.partitioning, keys.lower);
    return (struct custom_range){keys, own.hashes, own.hash_count};
}

static struct hash_dimension hash_of(const puku_layout *layout, size_t range, size_t hash) {
    struct custom_range own = hashes_of(layout, range);
    return hash < own.hash_count ? own.hashes[hash] : (struct hash_dimension){0};
}

bool puku_layout_range_has_own_hashes(const puku_layout *layout, size_t range) {
    struct custom_range own = hashes_of(layout, range);
    return range < layout->range_count &&
           custom_range_differs(&own, &layout->description->definition.partitioning);
}

uint32_t puku_layout_hash_buckets(const puku_layout *layout, size_t range, size_t hash) {
    return hash_of(layout, range, hash).buckets;
}

uint32_t puku_layout_hash_seed(const puku_layout *layout, size_t range, size_t hash) {
    return hash_of(layout, range, hash).seed;
}

size_t puku_layout_hash_column_count(const puku_layout *layout, size_t range, size_t hash) {
    return hash_of(layout, range, hash).columns.count;
}

size_t puku_layout_hash_column(const puku_layout *layout, size_t range, size_t hash, size_t index) {
    struct key_columns columns = hash_of(layout, range, hash).columns;
    return index < columns.count ? columns.indexes[index] : PUKU_NO_COLUMN;
}

struct draft_range draft_range_of(struct draft *draft, const puku_layout *layout, size_t range) {
    if (range >= layout->range_count) {
        draft_blame(draft, "the layout has no range %zu", range);
        return (struct draft_range){0};
    }
    const struct layout_range *source = &layout->ranges[range];
    size_t count = layout->range_column_count;
    struct draft_range copy = draft_range(draft, source->lower, count, source->upper, count, 0);
    struct custom_range own = hashes_of(layout, range);
    if (puku_layout_range_has_own_hashes(layout, range))
        copy.hashes = draft_hashes_copy(draft, own.hashes, own.hash_count);
    return copy;
}

puku_error *puku_layout_has_range(const puku_layout *layout, const puku_value *lower,
                                  size_t lower_count, const puku_value *upper, size_t upper_count,
                                  unsigned flags, bool *out) {
    struct draft draft CLEANUP(draft_release) = {0};
    struct draft_range range = draft_range(&draft, lower, lower_count, upper, upper_count, flags);
    struct layout_range sought = {0};
    struct error *err = error_copy(draft.mistake);
    if (!err)
        err =
            draft_range_keys(&range, &layout->description->definition, &draft.arena, &sought.keys);
    const struct layout_range *found =
        bsearch(&sought, layout->ranges, layout->range_count, sizeof sought, compare_ranges);
    *out = !err && found && slice_equal(found->keys.upper, sought.keys.upper);
    return error_publish(err);
}

size_t puku_layout_tablet_count(const puku_layout *layout) {
    return layout->locations.count;
}

const puku_tablet *puku_layout_tablet(const puku_layout *layout, size_t index) {
    return index < layout->locations.count ? &layout->tablets[index] : NULL;
}

const char *puku_tablet_id(const puku_tablet *tablet) {
    return tablet->id.text;
}

size_t puku_tablet_range(const puku_tablet *tablet) {
    return tablet->range;
}

uint32_t puku_tablet_bucket(const puku_tablet *tablet, size_t hash) {
    return hash < tablet->partition.bucket_count ? tablet->partition.buckets[hash] : 0;
}

const char *puku_tablet_leader(const puku_tablet *tablet) {
    return tablet->leader;
}

size_t puku_tablet_replica_count(const puku_tablet *tablet) {
    return tablet->replica_count;
}

const char *puku_tablet_replica(const puku_tablet *tablet, size_t index) {
    return index < tablet->replica_count ? tablet->replicas[index].text : NULL;
}
