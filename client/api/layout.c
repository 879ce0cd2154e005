/* layout.c: a table's ranges and tablets, with the bounds decoded back into values. */
#include "client/api/handles.h"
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
    struct client_table *core; /* While it is being filled. */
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

static struct error *fill_layout(puku_table *table, puku_layout *layout) {
    TRY(run_on_loop(table->client, start_locate, layout));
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
