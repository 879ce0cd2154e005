#include "lake/rows/base_writer.h"

#include "base/courtesy.h"
#include "lake/rows/text.h"

enum {
    MEMORY_SHARE = 4,
    /* Rows are written in pieces, between which a file may end. */
    MAX_PIECE_BYTES = 4 * MIB,
    PIECES_PER_FILE = 4,
    PIECES_IN_MEMORY = 16,
};

struct base_writer {
    struct workshop *workshop;
    struct row_layout layout; /* Of what it is given. */
    struct base_style *style;
    bool inherits_loss;
    size_t piece_bytes;
    struct batch piece;
    range_list ranges; /* Of the next piece. */
    size_t file_count;

    /* While a file is open. */
    struct upload *upload;
    struct parquet_writer *parquet;
    struct file_group group;
    struct buffer least, greatest, key;
};

struct base_writer *base_writer_new(struct workshop *workshop, const struct row_layout *layout,
                                    struct base_style *style) {
    const struct lake_task *task = workshop->task;
    struct base_writer *writer = NEW(struct base_writer, workshop, *layout, .style = style);
    for (size_t i = 0; task->round.kind != ROUND_EXPORT && i < task->group_count; i++)
        writer->inherits_loss |= task->groups[i].is_lossy;
    uint64_t bytes = MIN(task->file_bytes / PIECES_PER_FILE, task->memory_bytes / PIECES_IN_MEMORY);
    writer->piece_bytes = MIN(bytes, MAX_PIECE_BYTES);
    struct row_layout stored = *layout;
    stored.marks_deleted = false;
    row_layout_init_batch(&stored, &writer->piece);
    return writer;
}

void base_writer_free(struct base_writer *writer) {
    if (!writer) return;
    parquet_writer_free(writer->parquet);
    upload_abandon(writer->upload);
    batch_release(&writer->piece);
    VEC_RELEASE(&writer->ranges);
    buffer_release(&writer->least);
    buffer_release(&writer->greatest);
    buffer_release(&writer->key);
    free(writer);
}

static struct error *begin_file(struct base_writer *writer) {
    struct workshop *workshop = writer->workshop;
    struct base_style *style = writer->style;
    writer->group = (struct file_group){.id = id_random(workshop->env),
                                        .tablet = workshop->task->tablet,
                                        .base.round = workshop->task->round.number,
                                        .order = style->order,
                                        .is_lossy = writer->inherits_loss};
    writer->least.size = writer->greatest.size = 0;
    style->name(style, writer->file_count++, &writer->group);
    TRY(workshop_upload(workshop, writer->group.base.path, &writer->upload));
    struct parquet_options options = style->options;
    options.memory_bytes = MAX(workshop->task->memory_bytes / MEMORY_SHARE, 1);
    writer->parquet = parquet_writer_new(style->fields, style->field_count, &options,
                                         parquet_sink_of_upload(writer->upload));
    return NULL;
}

static struct error *end_file(struct base_writer *writer) {
    struct task_outcome *outcome = writer->workshop->outcome;
    struct file_group *group = &writer->group;
    struct parquet_summary summary;
    TRY(parquet_finish(writer->parquet, &summary));
    struct upload *upload = writer->upload;
    writer->upload = NULL;
    TRY(upload_finish(upload));

    group->base.bytes = summary.bytes;
    group->first_key = arena_copy(&outcome->arena, buffer_slice(&writer->least));
    group->last_key = arena_copy(&outcome->arena, buffer_slice(&writer->greatest));
    if (writer->style->describe) writer->style->describe(writer->style, &summary, group);
    VEC_PUSH(&outcome->written, *group);
    parquet_writer_free(writer->parquet);
    writer->parquet = NULL;
    return NULL;
}

static void replace(struct buffer *buffer, struct slice bytes) {
    buffer->size = 0;
    put_bytes(buffer, bytes);
}

static void include_key(struct base_writer *writer, const struct batch *rows, size_t row) {
    writer->key.size = 0;
    row_key(writer->layout.schema, rows, row, &writer->key);
    struct slice key = buffer_slice(&writer->key);
    bool is_first = writer->group.base.rows == 0 && row == 0;
    if (is_first || slice_compare(key, buffer_slice(&writer->least)) < 0)
        replace(&writer->least, key);
    if (slice_compare(key, buffer_slice(&writer->greatest)) > 0) replace(&writer->greatest, key);
}

static struct error *write_piece(struct base_writer *writer, const struct batch *rows,
                                 bool is_lossy) {
    struct base_style *style = writer->style;
    if (!writer->parquet) TRY(begin_file(writer));
    size_t step = style->order == 0 ? MAX(rows->row_count - 1, 1) : 1;
    for (size_t row = 0; row < rows->row_count; row += step) include_key(writer, rows, row);
    const struct batch *fields = style->dress ? style->dress(style, rows, &writer->group) : rows;
    TRY(parquet_write(writer->parquet, fields, 0, rows->row_count));
    writer->group.base.rows += rows->row_count;
    writer->group.is_lossy |= is_lossy;
    bool is_full = parquet_writer_bytes(writer->parquet) >= writer->workshop->task->file_bytes;
    return is_full && !style->is_one_file ? end_file(writer) : NULL;
}

static struct error *write_ranges(struct base_writer *writer) {
    if (writer->ranges.count == 0) return NULL;
    batch_clear(&writer->piece);
    batch_copy_ranges(&writer->piece, &writer->ranges);
    writer->ranges.count = 0;
    bool is_lossy = false;
    TRY(batch_mend_text(writer->layout.schema, &writer->piece, &is_lossy));
    return write_piece(writer, &writer->piece, is_lossy);
}

/* Whether all of a batch, which has rows, makes a piece as it is. */
static bool is_piece(const struct base_writer *writer, const struct batch *batch) {
    const struct vector *last = &batch->columns[batch->column_count - 1];
    return batch_size(batch) <= writer->piece_bytes &&
           !(writer->layout.marks_deleted && memchr(last->values.data, true, last->count)) &&
           !batch_needs_mending(writer->layout.schema, batch);
}

struct error *base_writer_add(struct base_writer *writer, const struct batch *batch,
                              const uint32_t *rows, size_t count) {
    if (count > 0 && !rows && count == batch->row_count && is_piece(writer, batch)) {
        struct batch stored = {batch->columns, writer->piece.column_count, count};
        return write_piece(writer, &stored, false);
    }
    for (size_t i = 0, bytes = 0; i < count; i++) {
        size_t row = rows ? rows[i] : i;
        if (writer->layout.marks_deleted && row_is_deleted(batch, row)) continue;
        ranges_add_row(&writer->ranges, batch, row);
        bytes += batch_range_size(batch, row, 1);
        if (bytes < writer->piece_bytes) continue;
        TRY(write_ranges(writer));
        bytes = 0;
    }
    return write_ranges(writer);
}

struct error *base_writer_drain(struct base_writer *writer, struct row_source *source) {
    struct batch batch CLEANUP(batch_release);
    row_layout_init_batch(&writer->layout, &batch);
    for (bool more = true; more; batch_clear(&batch)) {
        courtesy_pause();
        TRY(source->next(source, &batch, &more));
        TRY(base_writer_add(writer, &batch, NULL, batch.row_count));
    }
    return NULL;
}

struct error *base_writer_finish(struct base_writer *writer) {
    if (writer->style->is_one_file && writer->file_count == 0) TRY(begin_file(writer));
    return writer->parquet ? end_file(writer) : NULL;
}
