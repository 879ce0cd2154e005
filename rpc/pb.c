/* protobuf-c's own decoder copies every bytes field and keeps unknown ones. This one walks the same
 * descriptors but leaves bytes where they are, so a write's rows stay in their frame from the
 * socket to apply. Our messages use no oneof, and it does not support them. */
#include "rpc/pb.h"

enum wire_type { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_SIZED = 2, WIRE_FIXED32 = 5 };

enum { MAX_DEPTH = 16, MAX_SWELLING = 16 };
#define MIN_ALLOWANCE MIB
#define MAX_ALLOWANCE (64 * MIB)

struct decoder {
    struct arena *arena;
    size_t allowance; /* Bytes that it may still allocate. */
    unsigned depth;
};

/* One value as it came: a number, or bytes for WIRE_SIZED. */
struct wire_value {
    enum wire_type type;
    uint64_t number;
    struct slice bytes;
};

static const struct {
    enum wire_type wire;
    size_t size; /* In the struct. */
} layouts[] = {
    [PROTOBUF_C_TYPE_INT32] = {WIRE_VARINT, 4},
    [PROTOBUF_C_TYPE_UINT32] = {WIRE_VARINT, 4},
    [PROTOBUF_C_TYPE_SINT32] = {WIRE_VARINT, 4},
    [PROTOBUF_C_TYPE_ENUM] = {WIRE_VARINT, 4},
    [PROTOBUF_C_TYPE_BOOL] = {WIRE_VARINT, sizeof(protobuf_c_boolean)},
    [PROTOBUF_C_TYPE_INT64] = {WIRE_VARINT, 8},
    [PROTOBUF_C_TYPE_UINT64] = {WIRE_VARINT, 8},
    [PROTOBUF_C_TYPE_SINT64] = {WIRE_VARINT, 8},
    [PROTOBUF_C_TYPE_FIXED32] = {WIRE_FIXED32, 4},
    [PROTOBUF_C_TYPE_SFIXED32] = {WIRE_FIXED32, 4},
    [PROTOBUF_C_TYPE_FLOAT] = {WIRE_FIXED32, 4},
    [PROTOBUF_C_TYPE_FIXED64] = {WIRE_FIXED64, 8},
    [PROTOBUF_C_TYPE_SFIXED64] = {WIRE_FIXED64, 8},
    [PROTOBUF_C_TYPE_DOUBLE] = {WIRE_FIXED64, 8},
    [PROTOBUF_C_TYPE_STRING] = {WIRE_SIZED, sizeof(char *)},
    [PROTOBUF_C_TYPE_BYTES] = {WIRE_SIZED, sizeof(ProtobufCBinaryData)},
    [PROTOBUF_C_TYPE_MESSAGE] = {WIRE_SIZED, sizeof(void *)},
};

static struct error *decode_message(struct decoder *decoder, const ProtobufCMessageDescriptor *type,
                                    struct slice bytes, void **message);

static struct error *spend(struct decoder *decoder, size_t size) {
    size += 16; /* The arena's alignment. */
    if (size > decoder->allowance) return error_new(ERR_INVALID, "too many items");
    decoder->allowance -= size;
    return NULL;
}

static inline struct wire_value read_value(struct reader *in, enum wire_type type) {
    struct wire_value value = {.type = type};
    switch (type) {
    case WIRE_VARINT: value.number = read_varint(in); break;
    case WIRE_FIXED64: value.number = read_u64le(in); break;
    case WIRE_SIZED: value.bytes = read_sized(in); break;
    case WIRE_FIXED32: value.number = read_u32le(in); break;
    default: in->overrun = true;
    }
    return value;
}

/* A list's capacity is its count rounded up to a power of two, so it need not be stored. */
static struct error *append_slot(struct decoder *decoder, const ProtobufCFieldDescriptor *field,
                                 uint8_t *message, void **slot) {
    size_t *count = (size_t *)(message + field->quantifier_offset);
    uint8_t **items = (uint8_t **)(message + field->offset);
    size_t item_size = layouts[field->type].size;
    if ((*count & (*count - 1)) == 0) {
        size_t capacity = MAX(2 * *count, 1);
        TRY(spend(decoder, capacity * item_size));
        uint8_t *grown = arena_zeroed(decoder->arena, capacity, item_size);
        copy_bytes(grown, *items, *count * item_size);
        *items = grown;
    }
    *slot = *items + (*count)++ * item_size;
    return NULL;
}

/* Encoders write fields in order, so the search goes on from *place, which it moves. */
static const ProtobufCFieldDescriptor *find_field(const ProtobufCMessageDescriptor *type,
                                                  uint64_t number, unsigned *place) {
    if (*place > 0 && type->fields[*place - 1].id >= number) *place = 0;
    while (*place < type->n_fields && type->fields[*place].id < number) ++*place;
    return *place < type->n_fields && type->fields[*place].id == number ? &type->fields[*place]
                                                                        : NULL;
}

// NOLINTBEGIN(misc-no-recursion): messages nest, at most MAX_DEPTH deep.
static struct error *store_value(struct decoder *decoder, const ProtobufCFieldDescriptor *field,
                                 struct wire_value value, uint8_t *message) {
    void *slot = message + field->offset;
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        TRY(append_slot(decoder, field, message, &slot));
    else if (field->quantifier_offset)
        *(protobuf_c_boolean *)(message + field->quantifier_offset) = true;

    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        return decode_message(decoder, field->descriptor, value.bytes, slot);
    case PROTOBUF_C_TYPE_BYTES: *(ProtobufCBinaryData *)slot = pb_bytes(value.bytes); return NULL;
    case PROTOBUF_C_TYPE_STRING:
        if (value.bytes.size && memchr(value.bytes.data, 0, value.bytes.size))
            return error_new(ERR_INVALID, "the text holds a NUL");
        TRY(spend(decoder, value.bytes.size));
        *(char **)slot = arena_text(decoder->arena, value.bytes);
        return NULL;
    case PROTOBUF_C_TYPE_BOOL: value.number = value.number != 0; break;
    case PROTOBUF_C_TYPE_SINT32:
    case PROTOBUF_C_TYPE_SINT64: value.number = (value.number >> 1) ^ -(value.number & 1); break;
    default: break;
    }
    if (layouts[field->type].size == sizeof(uint64_t))
        store_u64(slot, value.number);
    else
        store_u32(slot, (uint32_t)value.number);
    return NULL;
}

static struct error *store_field(struct decoder *decoder, const ProtobufCFieldDescriptor *field,
                                 struct wire_value value, uint8_t *message) {
    CHECK(!(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF));
    enum wire_type expected = layouts[field->type].wire;
    if (value.type == expected) return store_value(decoder, field, value, message);
    if (value.type != WIRE_SIZED || field->label != PROTOBUF_C_LABEL_REPEATED)
        return error_new(ERR_INVALID, "wire type %d, expected %d", value.type, expected);

    struct reader packed = {.rest = value.bytes};
    while (packed.rest.size) {
        struct wire_value item = read_value(&packed, expected);
        if (packed.overrun) return error_new(ERR_INVALID, "the list is cut short");
        TRY(store_value(decoder, field, item, message));
    }
    return NULL;
}

/* A message that occurs twice is merged, so *message may be set already. */
static struct error *decode_message(struct decoder *decoder, const ProtobufCMessageDescriptor *type,
                                    struct slice bytes, void **message) {
    CHECK(type->n_fields <= 64);
    if (++decoder->depth > MAX_DEPTH) return error_new(ERR_INVALID, "nested too deeply");
    uint64_t seen = UINT64_MAX;
    if (!*message) {
        TRY(spend(decoder, type->sizeof_message));
        *message = pb_new(decoder->arena, type);
        seen = 0;
    }
    struct reader in = {.rest = bytes};
    for (unsigned place = 0; in.rest.size;) {
        uint64_t tag = read_varint(&in);
        struct wire_value value = read_value(&in, tag & 7);
        if (in.overrun || tag < 8 || tag > UINT32_MAX)
            return error_new(ERR_INVALID, "a field is garbled or cut short");
        const ProtobufCFieldDescriptor *field = find_field(type, tag >> 3, &place);
        if (!field) continue;
        struct error *err = store_field(decoder, field, value, *message);
        if (err) return error_wrap(err, "%s", field->name);
        seen |= (uint64_t)1 << place;
    }
    for (unsigned i = 0; i < type->n_fields; i++)
        if (type->fields[i].label == PROTOBUF_C_LABEL_REQUIRED && !(seen >> i & 1))
            return error_new(ERR_INVALID, "%s is missing", type->fields[i].name);
    decoder->depth--;
    return NULL;
}
// NOLINTEND(misc-no-recursion)

struct error *pb_decode(const ProtobufCMessageDescriptor *type, struct slice bytes,
                        struct arena *arena, void **message) {
    struct decoder decoder = {
        .arena = arena,
        .allowance = MIN(MIN_ALLOWANCE + MAX_SWELLING * bytes.size, MAX_ALLOWANCE),
    };
    void *decoded = NULL;
    struct error *err = decode_message(&decoder, type, bytes, &decoded);
    if (err) return error_wrap(err, "malformed %s", type->short_name);
    *message = decoded;
    return NULL;
}

void pb_encode(const void *message, struct buffer *out) {
    size_t size = protobuf_c_message_get_packed_size(message);
    protobuf_c_message_pack(message, buffer_extend(out, size));
}

void *pb_new(struct arena *arena, const ProtobufCMessageDescriptor *type) {
    void *message = arena_alloc(arena, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

void *pb_new_list(struct arena *arena, const ProtobufCMessageDescriptor *type, size_t count) {
    void **list = ARENA_NEW(arena, void *, count);
    for (size_t i = 0; i < count; i++) list[i] = pb_new(arena, type);
    return list;
}

struct error *id_from_pb(ProtobufCBinaryData bytes, struct id *id) {
    if (bytes.len != sizeof id->bytes)
        return error_new(ERR_INVALID, "an id has %zu bytes, not %zu", bytes.len, sizeof id->bytes);
    memcpy(id->bytes, bytes.data, bytes.len);
    return NULL;
}

ProtobufCBinaryData pb_hex_id(struct id id, struct arena *arena) {
    return pb_bytes(arena_copy(arena, slice_of_text(id_format(id).text)));
}
