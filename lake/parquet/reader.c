#include "lake/parquet/reader.h"

#include "lake/parquet/chunk_reader.h"

#define DEFAULT_READ_AHEAD MIB
#define BATCH_BYTES MIB
#define NO_GROUP SIZE_MAX

struct parquet_reader {
    struct chunk_supply supply;
    size_t read_ahead;
    struct footer footer;
    struct chunk_reader *chunks;
    size_t field_count;
    size_t group; /* The one that the chunks are of. */
    uint64_t position;
};

static struct error *read_footer(struct parquet_reader *reader,
                                 const struct parquet_field *fields) {
    struct window *window = &reader->supply.window;
    struct slice bytes;
    uint64_t offset;
    TRY(footer_fetch(&reader->supply.source, window, &bytes, &offset));
    TRY(footer_read(bytes, offset, fields, reader->field_count, &reader->footer));
    if (window->offset > 0) buffer_release(&window->bytes);
    return NULL;
}

static struct error *name_file(const struct parquet_reader *reader, struct error *err) {
    return error_wrap(err, "could not read %s", reader->supply.source.name);
}

struct error *parquet_open(struct parquet_source source, const struct parquet_field *fields,
                           size_t field_count, size_t read_ahead_bytes,
                           struct parquet_reader **out) {
    source.name = xstrdup(source.name);
    struct parquet_reader *reader = NEW(
        struct parquet_reader, .supply.source = source, .field_count = field_count,
        .read_ahead = read_ahead_bytes ? read_ahead_bytes : DEFAULT_READ_AHEAD, .group = NO_GROUP);
    struct error *err = name_file(reader, read_footer(reader, fields));
    if (err) {
        parquet_close(reader);
        return err;
    }
    reader->chunks = ARENA_NEW(&reader->footer.arena, struct chunk_reader, field_count);
    for (size_t i = 0; i < field_count; i++)
        chunk_reader_init(&reader->chunks[i], reader->footer.forms[i], &reader->supply);
    *out = reader;
    return NULL;
}

void parquet_close(struct parquet_reader *reader) {
    if (!reader) return;
    for (size_t i = 0; reader->chunks && i < reader->field_count; i++)
        chunk_reader_release(&reader->chunks[i]);
    footer_release(&reader->footer);
    page_tools_release(&reader->supply.tools);
    buffer_release(&reader->supply.window.bytes);
    free((char *)reader->supply.source.name);
    free(reader);
}

uint64_t parquet_row_count(const struct parquet_reader *reader) {
    return reader->footer.rows;
}

const struct parquet_group *parquet_groups(const struct parquet_reader *reader, size_t *count) {
    *count = reader->footer.groups.count;
    return reader->footer.groups.items;
}

void parquet_batch_init(struct batch *batch, const struct parquet_field *fields,
                        size_t field_count) {
    *batch = (struct batch){xcalloc(field_count, sizeof(struct vector)), field_count, 0};
    for (size_t i = 0; i < field_count; i++)
        vector_init(&batch->columns[i], type_physical(fields[i].column.type),
                    fields[i].column.nullable);
}

uint64_t parquet_position(const struct parquet_reader *reader) {
    return reader->position;
}

void parquet_seek(struct parquet_reader *reader, uint64_t row) {
    CHECK(row <= reader->footer.rows);
    reader->position = row;
}

/* Chunks that fit in the read-ahead with all that is between them are fetched by one read. Failing
 * that, each gets a share of it by its size, so that all take about as many reads. */
static struct error *enter_group(struct parquet_reader *reader, size_t group) {
    const struct chunk_extent *extents = reader->footer.chunks.items[group];
    uint64_t start = UINT64_MAX, end = 0, total = 0;
    for (size_t i = 0; i < reader->field_count; i++) {
        if (extents[i].size == 0) continue;
        start = MIN(start, extents[i].offset);
        end = MAX(end, extents[i].offset + extents[i].size);
        total += extents[i].size;
    }
    for (size_t i = 0; i < reader->field_count; i++) {
        size_t share = total ? (unsigned __int128)reader->read_ahead * extents[i].size / total : 0;
        chunk_reader_start(&reader->chunks[i], extents[i],
                           reader->footer.groups.items[group].row_count, share);
    }
    reader->group = group;
    struct window *window = &reader->supply.window;
    if (total == 0 || window_has(window, start, end - start)) return NULL;
    if (end - start <= reader->read_ahead)
        return window_move(window, &reader->supply.source, start, end - start);
    buffer_release(&window->bytes);
    return NULL;
}

/* Appends up to *count rows from `row` of the group on, as many as all the pages there hold and as
 * the batch has room for, and says how many that was. */
static struct error *read_step(struct parquet_reader *reader, size_t row, struct batch *batch,
                               size_t *count) {
    size_t widest = 1, used = 0;
    for (size_t i = 0; i < reader->field_count; i++) {
        struct chunk_reader *chunk = &reader->chunks[i];
        TRY(chunk_reader_seek(chunk, row));
        *count = MIN(*count, chunk->end_row - row);
        widest += chunk->widest;
        used += vector_size(&batch->columns[i]);
    }
    size_t room = used < BATCH_BYTES ? (BATCH_BYTES - used) / widest : 0;
    *count = MIN(*count, batch->row_count ? room : MAX(room, 1));
    for (size_t i = 0; *count && i < reader->field_count; i++)
        TRY(chunk_reader_take(&reader->chunks[i], *count, &batch->columns[i]));
    batch->row_count += *count;
    return NULL;
}

static struct error *read_batch(struct parquet_reader *reader, size_t max_rows,
                                struct batch *batch) {
    size_t index = footer_group_of(&reader->footer, reader->position);
    if (index != reader->group) TRY(enter_group(reader, index));
    const struct parquet_group *group = &reader->footer.groups.items[index];
    size_t first = reader->position - group->first_row;
    size_t wanted = MIN(max_rows, group->row_count - first);
    for (size_t count = 1; count && batch->row_count < wanted;) {
        count = wanted - batch->row_count;
        TRY(read_step(reader, first + batch->row_count, batch, &count));
    }
    reader->position += batch->row_count;
    return NULL;
}

struct error *parquet_read(struct parquet_reader *reader, size_t max_rows, struct batch *batch) {
    CHECK(max_rows > 0 && batch->column_count >= reader->field_count);
    for (size_t i = 0; i < reader->field_count; i++) vector_clear(&batch->columns[i]);
    batch->row_count = 0;
    if (reader->position == reader->footer.rows) return NULL;
    return name_file(reader, read_batch(reader, max_rows, batch));
}
