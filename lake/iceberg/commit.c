#include "lake/iceberg/commit.h"

#include "lake/iceberg/metadata.h"
#include "lake/iceberg/metrics.h"
#include "lake/iceberg/names.h"
#include "lake/iceberg/shelving.h"
#include "lake/parquet/field.h"

/* A file that the round adds. */
struct arrival {
    struct lake_file *file;
    const struct lake_file *target; /* Of a delete file. */
    struct extent extent;           /* Of a data file. */
    struct slice metrics;
    struct filing filing;
};

struct preparing {
    struct lake_commit *commit;
    struct lake_state *after;
    struct iceberg_table table;
    struct snapshot snapshot;
    VEC(struct arrival) arrivals;
    movement_list movements;
    struct arena arena;
};

static void preparing_release(struct preparing *preparing) {
    iceberg_table_release(&preparing->table);
    VEC_RELEASE(&preparing->arrivals);
    VEC_RELEASE(&preparing->movements);
    arena_release(&preparing->arena);
}

static void follow_schema(struct preparing *preparing) {
    struct iceberg_table *table = &preparing->table;
    const struct schema *schema = preparing->after->schema;
    uint32_t id = 0;
    if (table->schemas.count) {
        const struct table_schema *last = &VEC_LAST(&table->schemas);
        if (slice_equal(last->json, schema_json(schema, last->id, &preparing->arena))) return;
        id = last->id + 1;
    }
    VEC_PUSH(&table->schemas,
             (struct table_schema){id, schema_json(schema, id, &preparing->arena)});
    for (size_t i = 0; i < schema->column_count; i++) {
        uint32_t field_id = (uint32_t)parquet_field_of(&schema->columns[i]).id;
        table->last_field_id = MAX(table->last_field_id, field_id);
    }
}

static void count_file(struct tally *tally, const struct lake_file *file) {
    *tally = (struct tally){tally->files + 1, tally->rows + file->rows, tally->bytes + file->bytes};
}

static struct error *survey_file(struct preparing *preparing, struct lake_file *file,
                                 const struct lake_file *target) {
    enum content content = target ? CONTENT_DELETES : CONTENT_DATA;
    count_file(&preparing->snapshot.total[content], file);
    if (file->round != preparing->after->last.number) return NULL;
    count_file(&preparing->snapshot.added[content], file);

    struct arrival arrival = {.file = file, .target = target};
    struct reader in = {.rest = file->details};
    if (!target) arrival.extent = extent_decode(&in);
    arrival.metrics = metrics_read(&in);
    if (in.overrun || in.rest.size)
        return error_new(ERR_CORRUPT, "the statistics of %s are malformed", file->path);
    VEC_PUSH(&preparing->arrivals, arrival);
    return NULL;
}

static struct error *survey_files(struct preparing *preparing) {
    VEC_EACH (group, &preparing->after->groups) {
        TRY(survey_file(preparing, &group->base, NULL));
        for (size_t i = 0; i < group->amendment_count; i++)
            TRY(survey_file(preparing, &group->amendments[i], &group->base));
    }
    return NULL;
}

/* Adds the spec if it is new. With no room for it, gives that of no partitions. */
static uint32_t id_of_spec(struct iceberg_table *table, struct spec spec) {
    for (uint32_t id = 0; id < table->specs.count; id++)
        if (spec_equal(&table->specs.items[id], &spec)) return id;
    if (table->specs.count == MAX_SPECS) return 0;
    VEC_PUSH(&table->specs, spec);
    return (uint32_t)table->specs.count - 1;
}

/* The table's spec is the one that is the finest for the most of its first partitioned files. */
static struct spec elect_spec(const struct preparing *preparing) {
    struct {
        struct spec spec;
        size_t votes;
    } ballot[MAX_SPECS] = {0}, *winner = ballot;
    VEC_EACH (arrival, &preparing->arrivals) {
        struct spec spec = extent_finest_spec(&arrival->extent);
        size_t i = 0;
        while (i < MAX_SPECS && ballot[i].votes && !spec_equal(&ballot[i].spec, &spec)) i++;
        if (i == MAX_SPECS || spec.transform == TRANSFORM_NONE) continue;
        ballot[i].spec = spec;
        ballot[i].votes++;
    }
    for (size_t i = 1; i < MAX_SPECS; i++)
        if (ballot[i].votes > winner->votes ||
            (ballot[i].votes == winner->votes && ballot[i].spec.transform > winner->spec.transform))
            winner = &ballot[i];
    return winner->spec;
}

static struct error *choose_partition(struct iceberg_table *table, struct arrival *arrival) {
    struct filing *filing = &arrival->filing;
    if (arrival->target) return filing_decode(table, arrival->target, filing);
    filing->spec_id = table->default_spec_id;
    if (spec_holds(&table->specs.items[filing->spec_id], &arrival->extent, &filing->value))
        return NULL;
    filing->spec_id = id_of_spec(table, extent_finest_spec(&arrival->extent));
    CHECK(spec_holds(&table->specs.items[filing->spec_id], &arrival->extent, &filing->value));
    return NULL;
}

static int compare_arrivals(const void *left, const void *right) {
    const struct arrival *a = left, *b = right;
    int order = partition_value_compare(a->filing.value, b->filing.value);
    return order ? order : strcmp(a->file->path, b->file->path);
}

static struct slice full_path_of(struct preparing *preparing, const struct lake_file *file) {
    if (!file) return (struct slice){0};
    return slice_of_text(full_path(preparing->after->location, file->path, &preparing->arena));
}

static struct error *file_arrivals(struct preparing *preparing) {
    struct iceberg_table *table = &preparing->table;
    if (!preparing->arrivals.count) return NULL;
    if (!table->default_spec_id) table->default_spec_id = id_of_spec(table, elect_spec(preparing));
    VEC_EACH (arrival, &preparing->arrivals) TRY(choose_partition(table, arrival));
    /* So that if they fill several manifests, readers can skip most of those. */
    qsort(preparing->arrivals.items, preparing->arrivals.count, sizeof(struct arrival),
          compare_arrivals);

    VEC_EACH (arrival, &preparing->arrivals) {
        struct lake_file *file = arrival->file;
        arrival->filing.serial = table->next_serial++;
        file->own = filing_encode(&arrival->filing, &preparing->after->arena);
        struct manifest_entry entry = {.status = ENTRY_ADDED,
                                       .round = file->round,
                                       .path = full_path_of(preparing, file),
                                       .target = full_path_of(preparing, arrival->target),
                                       .partition = arrival->filing.value,
                                       .rows = file->rows,
                                       .bytes = file->bytes,
                                       .metrics = arrival->metrics};
        enum content content = arrival->target ? CONTENT_DELETES : CONTENT_DATA;
        VEC_PUSH(&preparing->movements, (struct movement){content, arrival->filing, entry});
    }
    return NULL;
}

static struct error *note_departures(struct preparing *preparing) {
    for (size_t i = 0; i < preparing->commit->dropped_count; i++) {
        const struct file_change *change = &preparing->commit->dropped[i];
        struct movement movement = {
            .content = change->is_base ? CONTENT_DATA : CONTENT_DELETES,
            .entry = {.status = ENTRY_DELETED, .path = full_path_of(preparing, change->file)},
        };
        TRY(filing_decode(&preparing->table, change->file, &movement.filing));
        count_file(&preparing->snapshot.removed[movement.content], change->file);
        VEC_PUSH(&preparing->movements, movement);
    }
    return NULL;
}

static enum operation operation_of(const struct snapshot *snapshot) {
    if (snapshot->round.kind != ROUND_EXPORT) return OPERATION_REPLACE;
    if (!snapshot->added[CONTENT_DELETES].files && !snapshot->removed[CONTENT_DATA].files)
        return OPERATION_APPEND;
    return snapshot->added[CONTENT_DATA].files ? OPERATION_OVERWRITE : OPERATION_DELETE;
}

static struct error *add_snapshot(struct preparing *preparing) {
    struct iceberg_table *table = &preparing->table;
    struct lake_state *after = preparing->after;
    struct snapshot *snapshot = &preparing->snapshot;
    follow_schema(preparing);
    TRY(survey_files(preparing));
    TRY(file_arrivals(preparing));
    TRY(note_departures(preparing));
    TRY(shelve(preparing->commit, table, &preparing->movements));

    snapshot->round = after->last;
    snapshot->schema_id = VEC_LAST(&table->schemas).id;
    snapshot->operation = operation_of(snapshot);
    if (table->snapshots.count) {
        const struct round *parent = &VEC_LAST(&table->snapshots).round;
        snapshot->parent = parent->number;
        lake_state_discard(after, manifest_list_path(parent, &preparing->arena),
                           after->last.number);
    }
    VEC_PUSH(&table->snapshots, *snapshot);

    struct buffer list CLEANUP(buffer_release) = {0};
    manifest_list_write(after, table, &list);
    return objects_put(preparing->commit->objects,
                       manifest_list_path(&after->last, &preparing->arena), buffer_slice(&list));
}

/* Commits expire oldest first, and the current snapshot never does. */
static void expire(struct iceberg_table *table, const struct lake_state *after) {
    uint64_t oldest = after->commits.count ? after->commits.items[0].number : UINT64_MAX;
    size_t gone = 0;
    while (gone + 1 < table->snapshots.count && table->snapshots.items[gone].round.number < oldest)
        gone++;
    VEC_ERASE(&table->snapshots, 0, gone);
    for (gone = 0; gone + 1 < table->schemas.count; gone++)
        if (table->schemas.items[gone].id == table->snapshots.items[0].schema_id) break;
    VEC_ERASE(&table->schemas, 0, gone);
}

struct error *iceberg_prepare(struct lake_commit *commit) {
    struct lake_state *after = commit->after;
    struct preparing preparing CLEANUP(preparing_release) = {.commit = commit, .after = after};
    struct iceberg_table *table = &preparing.table;
    TRY(iceberg_table_decode(commit->before, table));
    if (after->last.kind != ROUND_CLEAN) TRY(add_snapshot(&preparing));
    if (!table->snapshots.count) return NULL;
    expire(table, after);

    table->version++;
    table->round = after->last.number;
    if (table->versions_ms.count == VERSIONS_KEPT) VEC_ERASE(&table->versions_ms, 0, 1);
    VEC_PUSH(&table->versions_ms, after->last.wall_ms);
    struct buffer own CLEANUP(buffer_release) = {0};
    iceberg_table_encode(table, &own);
    after->own = arena_copy(&after->arena, buffer_slice(&own));
    return NULL;
}
