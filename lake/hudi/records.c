#include "lake/hudi/records.h"

#include <inttypes.h>

#include "base/text.h"
#include "lake/hudi/names.h"

#define EMPTY_KEY "__empty__" /* Hudi has no empty record keys, and this is its word for one. */

static const enum hudi_meta carried[] = {HUDI_COMMIT_TIME, HUDI_COMMIT_SEQNO, HUDI_COMMIT_MS};

/* Record keys */

/* Four bytes as eight digits, side by side in one word. */
static uint64_t hex_of(uint32_t bytes) {
    uint64_t spread = bytes;
    spread = (spread | spread << 16) & 0x0000ffff0000ffff;
    spread = (spread | spread << 8) & 0x00ff00ff00ff00ff;
    uint64_t nibbles = (spread >> 4 | spread << 8) & 0x0f0f0f0f0f0f0f0f;
    uint64_t is_letter = (nibbles + 0x0606060606060606) >> 4 & 0x0101010101010101;
    return nibbles + 0x3030303030303030 + is_letter * ('a' - '0' - 10);
}

static void put_hex(struct buffer *out, struct slice bytes) {
    uint8_t *to = buffer_extend(out, 2 * bytes.size);
    size_t i = 0;
    for (; i + 4 <= bytes.size; i += 4) store_u64(to + 2 * i, hex_of(load_u32(bytes.data + i)));
    for (; i < bytes.size; i++) store_u16(to + 2 * i, (uint16_t)hex_of(bytes.data[i]));
}

void hudi_record_key_encode(struct slice key, struct buffer *out) {
    if (key.size)
        put_hex(out, key);
    else
        put_bytes(out, slice_of_text(EMPTY_KEY));
}

static int digit_value(uint8_t digit) {
    if (digit >= '0' && digit <= '9') return digit - '0';
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

bool hudi_record_key_decode(struct slice text, struct buffer *out) {
    if (slice_is(text, EMPTY_KEY)) return true;
    if (text.size == 0 || text.size % 2) return false;
    for (size_t i = 0; i < text.size; i += 2) {
        int high = digit_value(text.data[i]), low = digit_value(text.data[i + 1]);
        if (high < 0 || low < 0) return false;
        put_u8(out, (uint8_t)(high << 4 | low));
    }
    return true;
}

static void set_record_keys(struct vector *out, const struct vector *keys) {
    vector_clear(out);
    uint32_t *ends = (uint32_t *)buffer_extend(&out->values, keys->count * sizeof *ends);
    for (size_t row = 0; row < keys->count; row++) {
        hudi_record_key_encode(key_at(keys, row), &out->bytes);
        ends[row] = (uint32_t)out->bytes.size;
    }
    out->count = keys->count;
}

/* Records */

static void set_constant(struct hudi_records *records, enum hudi_meta meta, struct slice value) {
    vector_clear(&records->meta[meta]);
    vector_append(&records->meta[meta], cell_of(value));
}

static void set_constants(struct hudi_records *records) {
    const struct lake_task *task = records->task;
    struct hudi_instant instant = hudi_instant_of(task->round.wall_ms);
    /* Readers need it only to order a key's records within one commit, and there is just one. */
    const char *seqno =
        arena_format(&records->arena, "%s_%" PRIu32 "_0", instant.text, task->number);
    set_constant(records, HUDI_COMMIT_TIME, slice_of_text(instant.text));
    set_constant(records, HUDI_COMMIT_SEQNO, slice_of_text(seqno));
    set_constant(records, HUDI_PARTITION_PATH, slice_of_text(""));
    set_constant(records, HUDI_COMMIT_MS,
                 slice_of(&task->round.wall_ms, sizeof task->round.wall_ms));
}

static struct row_layout layout_of(const struct lake_task *task, struct arena *arena) {
    if (task->round.kind == ROUND_EXPORT)
        return (struct row_layout){.schema = task->schema, .marks_deleted = task->since != 0};
    struct further_column *further = ARENA_NEW(arena, struct further_column, COUNT_OF(carried));
    for (size_t i = 0; i < COUNT_OF(carried); i++) {
        struct parquet_field field = hudi_meta_field(carried[i]);
        further[i] =
            (struct further_column){(uint32_t)field.id, field.column.type, field.column.nullable};
    }
    return (struct row_layout){task->schema, further, COUNT_OF(carried), .marks_deleted = true};
}

void hudi_records_init(struct hudi_records *records, const struct lake_task *task) {
    *records = (struct hudi_records){.task = task};
    records->columns = hudi_columns_of(task->schema, &records->arena);
    records->options = hudi_parquet_options(&records->columns, &records->arena);
    records->layout = layout_of(task, &records->arena);
    records->dressed.column_count = records->columns.count;
    records->dressed.columns = ARENA_NEW(&records->arena, struct vector, records->columns.count);
    vector_init(&records->keys, PHYS_BYTES, false);
    for (enum hudi_meta meta = 0; meta < HUDI_META_COUNT; meta++)
        vector_init(&records->meta[meta], hudi_meta_field(meta).column.physical, false);
    set_constants(records);
}

void hudi_records_release(struct hudi_records *records) {
    for (size_t i = 0; i < HUDI_META_COUNT; i++) vector_release(&records->meta[i]);
    vector_release(&records->keys);
    arena_release(&records->arena);
}

const struct batch *hudi_records_dress(struct hudi_records *records, const struct batch *rows,
                                       const char *file_name) {
    const struct schema *schema = records->task->schema;
    vector_clear(&records->keys);
    batch_keys(schema, rows, &records->keys);
    set_record_keys(&records->meta[HUDI_RECORD_KEY], &records->keys);
    set_constant(records, HUDI_FILE_NAME, slice_of_text(file_name));

    struct vector *columns = records->dressed.columns;
    memcpy(columns, records->meta, sizeof records->meta);
    memcpy(columns + HUDI_META_COUNT, rows->columns, schema->column_count * sizeof *columns);
    for (size_t i = 0; records->layout.further && i < COUNT_OF(carried); i++)
        columns[carried[i]] = rows->columns[schema->column_count + i];
    records->dressed.row_count = rows->row_count;
    return &records->dressed;
}
