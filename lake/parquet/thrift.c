#include "lake/parquet/thrift.h"

#include "base/checksum.h"

enum { LONG_LIST = 15, MAX_ID = 32767, MAX_DEPTH = 8 };

/* The header of the binary field 32767, its size and our mark. The checksum and a stop follow. */
static const uint8_t seal_start[] = {0x08, 0xfe, 0xff, 0x03, 12, 'P', 'U', 'K', 'U'};
enum { SEAL_END_SIZE = sizeof(uint64_t) + 1 };

/* No struct of Parquet's has ids so far apart that they need the long form. */
static void put_field(struct thrift_out *to, int id, enum thrift_type type) {
    put_u8(to->out, (uint8_t)((id - to->last_id) << 4 | (int)type));
    to->last_id = id;
}

void thrift_put_bool(struct thrift_out *to, int id, bool value) {
    put_field(to, id, value ? THRIFT_TRUE : THRIFT_FALSE);
}

void thrift_put_i32(struct thrift_out *to, int id, int32_t value) {
    put_field(to, id, THRIFT_I32);
    put_zigzag(to->out, value);
}

void thrift_put_i64(struct thrift_out *to, int id, uint64_t value) {
    put_field(to, id, THRIFT_I64);
    put_zigzag(to->out, (int64_t)value);
}

void thrift_put_binary(struct thrift_out *to, int id, struct slice value) {
    put_field(to, id, THRIFT_BINARY);
    put_sized(to->out, value);
}

void thrift_put_list(struct thrift_out *to, int id, enum thrift_type items, size_t count) {
    put_field(to, id, THRIFT_LIST);
    put_u8(to->out, (uint8_t)(MIN(count, (size_t)LONG_LIST) << 4 | items));
    if (count >= LONG_LIST) put_varint(to->out, count);
}

struct thrift_out thrift_put_struct(struct thrift_out *to, int id) {
    put_field(to, id, THRIFT_STRUCT);
    return (struct thrift_out){.out = to->out};
}

void thrift_put_empty(struct thrift_out *to, int id) {
    struct thrift_out empty = thrift_put_struct(to, id);
    thrift_end(&empty);
}

void thrift_end(struct thrift_out *to) {
    put_u8(to->out, THRIFT_STOP);
}

void thrift_end_sealed(struct thrift_out *to, size_t start) {
    put_bytes(to->out, slice_of(seal_start, sizeof seal_start));
    put_u64le(to->out, checksum(slice_of(to->out->data + start, to->out->size - start)));
    thrift_end(to);
}

bool thrift_is_sealed(struct slice whole) {
    if (whole.size < sizeof seal_start + SEAL_END_SIZE) return false;
    struct slice covered = slice_of(whole.data, whole.size - SEAL_END_SIZE);
    return load_u64(whole.data + covered.size) == checksum(covered) &&
           whole.data[whole.size - 1] == THRIFT_STOP;
}

static size_t read_list(struct reader *in, enum thrift_type *items) {
    uint8_t header = read_u8(in);
    *items = header & 0xf;
    return header >> 4 == LONG_LIST ? read_count(in, 1) : header >> 4;
}

static bool read_field(struct thrift_in *field) {
    uint8_t header = read_u8(field->in);
    field->pending = header & 0xf;
    if (field->pending == THRIFT_STOP) return false;
    int64_t id = header >> 4 ? field->id + (header >> 4) : read_zigzag(field->in);
    field->in->overrun |= id <= field->id || id > MAX_ID; /* So none comes twice. */
    field->id = (int)id;
    return !field->in->overrun;
}

static void skip(struct reader *in, enum thrift_type type, int depth) {
    in->overrun |= depth > MAX_DEPTH;
    if (in->overrun) return;
    enum thrift_type items;
    switch (type) {
    case THRIFT_STOP:
    case THRIFT_TRUE:
    case THRIFT_FALSE: return;
    case THRIFT_I32:
    case THRIFT_I64: read_varint(in); return;
    case THRIFT_BINARY: read_sized(in); return;
    case THRIFT_LIST:
        for (size_t left = read_list(in, &items); left && !in->overrun; left--) {
            in->overrun |= items < THRIFT_I32;
            skip(in, items, depth + 1);
        }
        return;
    case THRIFT_STRUCT:
        for (struct thrift_in field = {.in = in}; read_field(&field);)
            skip(in, field.pending, depth + 1);
        return;
    }
    in->overrun = true;
}

bool thrift_next(struct thrift_in *field) {
    skip(field->in, field->pending, 0);
    return read_field(field);
}

static struct reader *take(struct thrift_in *field, enum thrift_type type) {
    field->in->overrun |= field->pending != type;
    field->pending = THRIFT_STOP;
    return field->in;
}

int32_t thrift_i32(struct thrift_in *field) {
    int64_t value = read_zigzag(take(field, THRIFT_I32));
    field->in->overrun |= value != (int32_t)value;
    return (int32_t)value;
}

uint64_t thrift_count(struct thrift_in *field) {
    int64_t value = read_zigzag(take(field, THRIFT_I64));
    field->in->overrun |= value < 0;
    return value < 0 ? 0 : (uint64_t)value;
}

struct slice thrift_binary(struct thrift_in *field) {
    return read_sized(take(field, THRIFT_BINARY));
}

struct thrift_in thrift_struct(struct thrift_in *field) {
    return (struct thrift_in){.in = take(field, THRIFT_STRUCT)};
}

size_t thrift_structs(struct thrift_in *field) {
    enum thrift_type items;
    size_t count = read_list(take(field, THRIFT_LIST), &items);
    field->in->overrun |= items != THRIFT_STRUCT;
    return field->in->overrun ? 0 : count;
}
