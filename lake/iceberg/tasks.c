#include "lake/iceberg/tasks.h"

#include "lake/iceberg/deletes.h"
#include "lake/iceberg/metrics.h"
#include "lake/iceberg/names.h"
#include "lake/iceberg/spec.h"
#include "lake/rows/base_writer.h"
#include "lake/rows/locate.h"
#include "lake/rows/order.h"

struct data_files {
    struct base_style style;
    struct base_writer *writer;
    struct workshop *workshop;
    struct extent extent;
    struct arena arena;
};

static void name_data_file(struct base_style *style, size_t index, struct file_group *group) {
    struct workshop *workshop = CONTAINER_OF(style, struct data_files, style)->workshop;
    group->base.path = data_path(workshop->task, index, &workshop->outcome->arena);
}

static void describe_data_file(struct base_style *style, const struct parquet_summary *summary,
                               struct file_group *group) {
    struct data_files *files = CONTAINER_OF(style, struct data_files, style);
    struct buffer out CLEANUP(buffer_release) = {0};
    extent_encode(&files->extent, &out);
    metrics_put(&out, style->fields, style->field_count, summary);
    group->base.details = arena_copy(&files->workshop->outcome->arena, buffer_slice(&out));
}

static void data_files_init(struct data_files *files, struct workshop *workshop,
                            const struct row_layout *layout, uint64_t order) {
    const struct schema *schema = layout->schema;
    *files = (struct data_files){.workshop = workshop};
    struct parquet_field *fields =
        ARENA_NEW(&files->arena, struct parquet_field, schema->column_count);
    for (size_t i = 0; i < schema->column_count; i++)
        fields[i] = parquet_field_of(&schema->columns[i]);
    files->extent = extent_of_task(workshop->task, &files->arena);
    files->style = (struct base_style){.fields = fields,
                                       .field_count = schema->column_count,
                                       .order = order,
                                       .name = name_data_file,
                                       .describe = describe_data_file};
    files->writer = base_writer_new(workshop, layout, &files->style);
}

static void data_files_release(struct data_files *files) {
    base_writer_free(files->writer);
    arena_release(&files->arena);
}

static struct error *write_all(struct workshop *workshop, const struct row_layout *layout,
                               uint64_t order, struct row_source *rows) {
    struct data_files files CLEANUP(data_files_release);
    data_files_init(&files, workshop, layout, order);
    TRY(base_writer_drain(files.writer, rows));
    return base_writer_finish(files.writer);
}

/* One of the task's groups, as the changes go by. */
struct target {
    struct file_group group;  /* With its latest delete file... */
    struct lake_file deletes; /* ...which is this one, once the task has written it. */
    uint64_t dead_rows;
    uint8_t *dead; /* NULL while that file says it all. */
};

struct amending {
    struct workshop *workshop;
    struct finder *finder;
    struct target *targets;
    size_t bitmap_bytes;
    match_list matches;
};

static void amending_release(struct amending *amending) {
    for (size_t i = 0; i < amending->workshop->task->group_count; i++)
        free(amending->targets[i].dead);
    free(amending->targets);
    finder_free(amending->finder);
    VEC_RELEASE(&amending->matches);
}

static uint64_t rows_in_deletes(const struct file_group *group) {
    return group->amendment_count ? group->amendments[0].rows : 0;
}

static struct error *mark_matches(struct amending *amending, struct target *target) {
    if (!target->dead) {
        size_t size = bitmap_size(target->group.base.rows);
        target->dead = xcalloc(size, 1);
        amending->bitmap_bytes += size;
        TRY(deletes_read(amending->workshop, &target->group, target->dead));
    }
    VEC_EACH (match, &amending->matches) {
        if (match->position >= target->group.base.rows)
            return error_new(ERR_CORRUPT, "%s has more rows than were written to it",
                             target->group.base.path);
        target->dead_rows += !bitmap_get(target->dead, match->position);
        bitmap_set(target->dead, match->position);
    }
    return NULL;
}

static struct error *put_away(struct amending *amending, size_t index) {
    struct target *target = &amending->targets[index];
    if (!target->dead) return NULL;
    struct file_group *group = &target->group;
    if (target->dead_rows > rows_in_deletes(group) && target->dead_rows < group->base.rows) {
        TRY(deletes_write(amending->workshop, index, target->dead, &target->deletes));
        group->amendments = &target->deletes;
        group->amendment_count = 1;
    }
    free(target->dead);
    target->dead = NULL;
    amending->bitmap_bytes -= bitmap_size(group->base.rows);
    return NULL;
}

/* Every earlier row of a changed key dies. Keys ascend, so a bitmap is put away once they have
 * passed its file. If memory is short that happens sooner, and it may be read and written again. */
static struct error *kill_earlier_rows(struct amending *amending, const struct chunk *chunk) {
    const struct lake_task *task = amending->workshop->task;
    struct slice last_key = key_at(&chunk->keys, chunk->keys.count - 1);
    for (size_t i = 0; i < task->group_count; i++) {
        TRY(finder_find(amending->finder, chunk, i, &amending->matches));
        if (amending->matches.count) TRY(mark_matches(amending, &amending->targets[i]));
        if (slice_compare(task->groups[i].last_key, last_key) <= 0 ||
            amending->bitmap_bytes > task->memory_bytes / 8)
            TRY(put_away(amending, i));
    }
    return NULL;
}

/* A file with no row left is dropped, and not amended. */
static struct error *report_target(struct amending *amending, size_t index) {
    TRY(put_away(amending, index));
    const struct target *target = &amending->targets[index];
    struct task_outcome *outcome = amending->workshop->outcome;
    if (target->dead_rows == target->group.base.rows) {
        VEC_PUSH(&outcome->removed, target->group.id);
        if (target->deletes.path)
            TRY(objects_remove(amending->workshop->objects, target->deletes.path));
    } else if (target->deletes.path) {
        VEC_PUSH(&outcome->written, file_group_copy(&target->group, &outcome->arena));
    }
    return NULL;
}

static struct error *export_changes(struct workshop *workshop, struct row_source *rows) {
    const struct lake_task *task = workshop->task;
    struct amending amending CLEANUP(amending_release) = {
        .workshop = workshop,
        .finder = finder_new(workshop),
        .targets = xcalloc(task->group_count, sizeof(struct target)),
    };
    for (size_t i = 0; i < task->group_count; i++) {
        amending.targets[i].group = task->groups[i];
        amending.targets[i].dead_rows = rows_in_deletes(&task->groups[i]);
    }
    struct row_layout layout = {.schema = task->schema, .marks_deleted = true};
    struct data_files files CLEANUP(data_files_release);
    data_files_init(&files, workshop, &layout, 0);
    struct chunk chunk CLEANUP(chunk_release);
    chunk_init(&chunk, task, rows);

    while (chunk.has_next) {
        TRY(chunk_next(&chunk));
        if (!chunk.rows.row_count) continue;
        TRY(kill_earlier_rows(&amending, &chunk));
        TRY(base_writer_add(files.writer, &chunk.rows, NULL, chunk.rows.row_count));
    }
    for (size_t i = 0; i < task->group_count; i++) TRY(report_target(&amending, i));
    return base_writer_finish(files.writer);
}

struct error *iceberg_export(struct workshop *workshop, struct row_source *rows) {
    if (workshop->task->since) return export_changes(workshop, rows);
    return write_all(workshop, &(struct row_layout){.schema = workshop->task->schema}, 0, rows);
}

static struct error *mark_dead(void *workshop, const struct file_group *group, uint8_t *bitmap) {
    return deletes_read(workshop, group, bitmap);
}

struct error *iceberg_rewrite(struct workshop *workshop) {
    const struct lake_task *task = workshop->task;
    struct row_layout layout = {.schema = task->schema};
    input_list inputs CLEANUP(inputs_release) = {0};
    for (size_t i = 0; i < task->group_count; i++) {
        const struct file_group *group = &task->groups[i];
        struct dead_rows dead = {group->amendment_count ? mark_dead : NULL, workshop};
        VEC_PUSH(&inputs, base_input_new(workshop, &layout, group, dead));
        VEC_PUSH(&workshop->outcome->removed, group->id);
    }
    struct arena arena CLEANUP(arena_release) = {0};
    struct ordering *ordering =
        ordering_new(workshop, &layout, &inputs, scratch_prefix(task, &arena));
    struct error *err =
        write_all(workshop, &layout, ordering_hash(ordering), ordering_rows(ordering));
    ordering_free(ordering);
    return err;
}
