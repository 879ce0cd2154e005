#include "base/checksum.h"
#include "lake/avro/avro.h"
#include "lake/hudi/block.h"
#include "lake/hudi/log.h"
#include "lake/hudi/names.h"
#include "lake/rows/text.h"

enum {
    STEP_ROWS = 1024,
    STEP_BYTES = 256 * KIB,
    INTEGER_BRANCH =
        2, /* Of a delete's ordering value. The integer 0 means the order of commits. */
};

/* One log file, while it is put together in memory. */
struct draft {
    struct workshop *workshop;
    struct hudi_records *records;
    const struct chunk *chunk;
    struct file_group *group;
    struct hudi_log log;
    struct hudi_block data_block;
    struct parquet_writer *parquet; /* From the first update on. */
    struct batch updates;
    struct buffer file, deletes, record_key;
};

static void draft_release(struct draft *self) {
    parquet_writer_free(self->parquet);
    batch_release(&self->updates);
    buffer_release(&self->file);
    buffer_release(&self->deletes);
    buffer_release(&self->record_key);
}

/* For the file, and as much again for its Parquet writer. */
static size_t memory_share(const struct draft *self) {
    return self->workshop->task->memory_bytes / 16;
}

static void begin_data_block(struct draft *self) {
    const struct hudi_columns *columns = &self->records->columns;
    self->data_block = hudi_block_begin(&self->file, HUDI_PARQUET_BLOCK,
                                        self->workshop->task->round.wall_ms, columns->file_schema);
    struct parquet_options options = self->records->options;
    options.memory_bytes = memory_share(self);
    self->parquet = parquet_writer_new(columns->fields, columns->count, &options,
                                       parquet_sink_of_buffer(&self->file));
}

static struct error *add_updates(struct draft *self, const uint32_t *rows, size_t count) {
    if (count == 0) return NULL;
    if (!self->parquet) begin_data_block(self);
    batch_clear(&self->updates);
    batch_copy_rows(&self->updates, &self->chunk->rows, rows, count);
    TRY(batch_mend_text(self->workshop->task->schema, &self->updates, &self->group->is_lossy));
    const struct batch *dressed =
        hudi_records_dress(self->records, &self->updates, hudi_file_id_of(self->group->id).text);
    self->log.update_count += count;
    return parquet_write(self->parquet, dressed, 0, count);
}

static struct error *end_data_block(struct draft *self) {
    struct parquet_summary summary;
    TRY(parquet_finish(self->parquet, &summary));
    hudi_block_end(&self->file, self->data_block);
    self->log.parquet_start = self->data_block.content;
    self->log.parquet_size = summary.bytes;
    return NULL;
}

static void add_delete(struct draft *self, struct slice key) {
    self->record_key.size = 0;
    hudi_record_key_encode(key, &self->record_key);
    avro_put_present(&self->deletes, true);
    avro_put_bytes(&self->deletes, buffer_slice(&self->record_key));
    avro_put_present(&self->deletes, true);
    avro_put_text(&self->deletes, "");
    avro_put_long(&self->deletes, INTEGER_BRANCH);
    avro_put_long(&self->deletes, 0);
    self->log.delete_count++;
    self->log.deletes_checksum = checksum_seeded(key, self->log.deletes_checksum);
}

static void put_delete_block(struct draft *self) {
    struct buffer *out = &self->file;
    struct hudi_block block =
        hudi_block_begin(out, HUDI_DELETE_BLOCK, self->workshop->task->round.wall_ms,
                         self->records->columns.file_schema);
    put_u32be(out, HUDI_CONTENT_VERSION);
    put_u32be(out, 0);
    size_t array = out->size;
    avro_put_count(out, self->log.delete_count);
    self->log.deletes_start = out->size;
    self->log.deletes_size = self->deletes.size;
    put_bytes(out, buffer_slice(&self->deletes));
    avro_put_end(out);
    store_u32be(out->data + array - sizeof(uint32_t), (uint32_t)(out->size - array));
    hudi_block_end(out, block);
}

/* Takes a few of the matches from *next on. */
static struct error *add_changes(struct draft *self, const match_list *matches, size_t *next) {
    uint32_t updates[STEP_ROWS];
    size_t count = 0, end = MIN(matches->count, *next + STEP_ROWS);
    for (size_t bytes = 0; *next < end && bytes < STEP_BYTES; ++*next) {
        uint32_t row = matches->items[*next].row;
        bytes += batch_range_size(&self->chunk->rows, row, 1);
        if (row_is_deleted(&self->chunk->rows, row))
            add_delete(self, key_at(&self->chunk->keys, row));
        else
            updates[count++] = row;
    }
    return add_updates(self, updates, count);
}

static bool is_full(const struct draft *self) {
    uint64_t data_bytes = self->parquet ? parquet_writer_bytes(self->parquet) : 0;
    return data_bytes + self->deletes.size >= memory_share(self);
}

static struct slice encode_own(const struct hudi_log *log, struct arena *arena) {
    struct buffer out CLEANUP(buffer_release) = {0};
    put_varint(&out, log->update_count);
    put_varint(&out, log->parquet_start);
    put_varint(&out, log->parquet_size);
    put_varint(&out, log->delete_count);
    put_varint(&out, log->deletes_start);
    put_varint(&out, log->deletes_size);
    put_varint(&out, log->deletes_checksum);
    return arena_copy(arena, buffer_slice(&out));
}

struct error *hudi_log_decode(const struct lake_file *file, struct hudi_log *out) {
    struct reader in = {.rest = file->own};
    out->update_count = read_varint(&in);
    out->parquet_start = read_varint(&in);
    out->parquet_size = read_varint(&in);
    out->delete_count = read_varint(&in);
    out->deletes_start = read_varint(&in);
    out->deletes_size = read_varint(&in);
    out->deletes_checksum = read_varint(&in);
    if (in.overrun) return error_new(ERR_CORRUPT, "what is noted of log %s ends early", file->path);
    return NULL;
}

static struct error *store(struct draft *self) {
    struct workshop *workshop = self->workshop;
    struct arena *arena = &workshop->outcome->arena;
    struct file_group *group = self->group;
    const char *path = hudi_log_path(workshop->task, group, arena);
    struct upload *upload;
    TRY(workshop_upload(workshop, path, &upload));
    struct error *err = upload_append(upload, buffer_slice(&self->file));
    if (err) {
        upload_abandon(upload);
        return err;
    }
    TRY(upload_finish(upload));

    struct lake_file *logs = ARENA_NEW(arena, struct lake_file, group->amendment_count + 1);
    copy_bytes(logs, group->amendments, group->amendment_count * sizeof *logs);
    logs[group->amendment_count++] = (struct lake_file){
        .path = path,
        .bytes = self->file.size,
        .rows = self->log.update_count + self->log.delete_count,
        .round = workshop->task->round.number,
        .own = encode_own(&self->log, arena),
    };
    group->amendments = logs;
    return NULL;
}

struct error *hudi_log_write(struct workshop *workshop, struct hudi_records *records,
                             const struct chunk *chunk, const match_list *matches,
                             struct file_group *group) {
    for (size_t next = 0; next < matches->count;) {
        struct draft draft CLEANUP(draft_release) = {workshop, records, chunk, .group = group};
        row_layout_init_batch(&records->layout, &draft.updates);
        do TRY(add_changes(&draft, matches, &next));
        while (next < matches->count && !is_full(&draft));
        if (draft.parquet) TRY(end_data_block(&draft));
        if (draft.log.delete_count) put_delete_block(&draft);
        TRY(store(&draft));
    }
    return NULL;
}
