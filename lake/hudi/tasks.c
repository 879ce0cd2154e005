#include "lake/hudi/tasks.h"

#include "lake/hudi/log.h"
#include "lake/hudi/names.h"
#include "lake/rows/base_writer.h"
#include "lake/rows/order.h"

/* Base files */

struct bases {
    struct base_style style;
    struct workshop *workshop;
    struct hudi_records records;
    struct base_writer *writer;
};

static void name_base(struct base_style *style, size_t index UNUSED, struct file_group *group) {
    struct workshop *workshop = CONTAINER_OF(style, struct bases, style)->workshop;
    const struct lake_task *task = workshop->task;
    if (task->round.kind == ROUND_COMPACT) group->id = task->groups[0].id;
    group->base.path = hudi_base_path(task, group->id, &workshop->outcome->arena);
}

static const struct batch *dress_base(struct base_style *style, const struct batch *rows,
                                      const struct file_group *group) {
    struct bases *self = CONTAINER_OF(style, struct bases, style);
    return hudi_records_dress(&self->records, rows, group->base.path);
}

static void bases_init(struct bases *self, struct workshop *workshop) {
    *self = (struct bases){.workshop = workshop};
    hudi_records_init(&self->records, workshop->task);
    self->style = (struct base_style){
        .fields = self->records.columns.fields,
        .field_count = self->records.columns.count,
        .options = self->records.options,
        .is_one_file = workshop->task->round.kind == ROUND_COMPACT,
        .name = name_base,
        .dress = dress_base,
    };
    self->writer = base_writer_new(workshop, &self->records.layout, &self->style);
}

static void bases_release(struct bases *self) {
    base_writer_free(self->writer);
    hudi_records_release(&self->records);
}

/* Exporting changes */

struct export {
    struct bases *bases;
    struct chunk chunk;
    struct finder *finder;
    struct file_group *amended; /* For each of the task's groups. No path until it gets a log. */
    match_list matches;
    struct buffer is_known; /* For each row of the chunk. */
    VEC(uint32_t) new_rows;
};

static void export_release(struct export *self) {
    chunk_release(&self->chunk);
    finder_free(self->finder);
    VEC_RELEASE(&self->matches);
    buffer_release(&self->is_known);
    VEC_RELEASE(&self->new_rows);
}

static struct error *amend_group(struct export *self, size_t index) {
    struct workshop *workshop = self->bases->workshop;
    TRY(finder_find(self->finder, &self->chunk, index, &self->matches));
    if (self->matches.count == 0) return NULL;
    VEC_EACH (match, &self->matches) self->is_known.data[match->row] = true;
    struct file_group *group = &self->amended[index];
    if (!group->base.path)
        *group = file_group_copy(&workshop->task->groups[index], &workshop->outcome->arena);
    return hudi_log_write(workshop, &self->bases->records, &self->chunk, &self->matches, group);
}

static struct error *export_chunk(struct export *self) {
    const struct batch *rows = &self->chunk.rows;
    self->is_known.size = self->new_rows.count = 0;
    put_zeros(&self->is_known, rows->row_count);
    for (size_t i = 0; i < self->bases->workshop->task->group_count; i++) TRY(amend_group(self, i));
    for (uint32_t row = 0; row < rows->row_count; row++)
        if (!self->is_known.data[row]) VEC_PUSH(&self->new_rows, row);
    if (self->new_rows.count == 0) return NULL;
    return base_writer_add(self->bases->writer, rows, self->new_rows.items, self->new_rows.count);
}

static struct error *export_changes(struct bases *bases, struct row_source *rows) {
    struct workshop *workshop = bases->workshop;
    size_t group_count = workshop->task->group_count;
    struct export self CLEANUP(export_release) = {
        .bases = bases,
        .finder = finder_new(workshop),
        .amended = ARENA_NEW(&workshop->outcome->arena, struct file_group, group_count),
    };
    chunk_init(&self.chunk, workshop->task, rows);
    while (self.chunk.has_next) {
        TRY(chunk_next(&self.chunk));
        if (self.chunk.rows.row_count) TRY(export_chunk(&self));
    }
    for (size_t i = 0; i < group_count; i++)
        if (self.amended[i].base.path) VEC_PUSH(&workshop->outcome->written, self.amended[i]);
    return NULL;
}

struct error *hudi_export(struct workshop *workshop, struct row_source *rows) {
    struct bases bases CLEANUP(bases_release);
    bases_init(&bases, workshop);
    TRY(workshop->task->since ? export_changes(&bases, rows)
                              : base_writer_drain(bases.writer, rows));
    return base_writer_finish(bases.writer);
}

/* Services */

static struct error *list_inputs(struct workshop *workshop, const struct row_layout *layout,
                                 input_list *inputs) {
    const struct lake_task *task = workshop->task;
    for (size_t i = 0; i < task->group_count; i++) {
        const struct file_group *group = &task->groups[i];
        VEC_PUSH(inputs, base_input_new(workshop, layout, group, (struct dead_rows){0}));
        for (size_t log = 0; log < group->amendment_count; log++)
            TRY(hudi_log_inputs(workshop, layout, group, &group->amendments[log], inputs));
    }
    return NULL;
}

struct error *hudi_rewrite(struct workshop *workshop) {
    const struct lake_task *task = workshop->task;
    if (task->round.kind == ROUND_COMPACT && task->group_count != 1)
        return error_new(ERR_INVALID, "a compaction takes one file group, not %zu",
                         task->group_count);
    struct bases bases CLEANUP(bases_release);
    bases_init(&bases, workshop);
    input_list inputs CLEANUP(inputs_release) = {0};
    TRY(list_inputs(workshop, &bases.records.layout, &inputs));
    struct ordering *ordering = ordering_new(workshop, &bases.records.layout, &inputs,
                                             hudi_scratch_prefix(task, &workshop->outcome->arena));
    bases.style.order = ordering_hash(ordering);
    struct error *err = base_writer_drain(bases.writer, ordering_rows(ordering));
    ordering_free(ordering);
    TRY(err);
    if (task->round.kind != ROUND_COMPACT)
        for (size_t i = 0; i < task->group_count; i++)
            VEC_PUSH(&workshop->outcome->removed, task->groups[i].id);
    return base_writer_finish(bases.writer);
}
