#include "rpc/frame.h"

enum {
    SMALL_STAGING = 8 * KIB, /* Each read allocates, and this comes from the thread's own cache. */
    LARGE_STAGING = 64 * KIB,
    MAX_HEADER = 32 * KIB, /* A header is parsed where it is staged. */
    MAX_VARINT = 10,
    FIRST_CAPACITY = 256 * KIB,
    GROWTH = 8,
    DIRECT_READ_MIN = 16 * KIB,
    ALIGNMENT = 16,
    PADDING_TAG = 2047 << 3 | 2, /* Field 2047, of bytes. */
    MIN_PADDING = 3,
};

uint8_t *frame_reader_space(struct frame_reader *reader, size_t *size) {
    size_t room = reader->body ? reader->body->size - reader->body_received : 0;
    reader->direct = room >= DIRECT_READ_MIN;
    if (reader->direct) {
        *size = room;
        return reader->body->data + reader->body_received;
    }
    size_t wanted = reader->is_flooded ? LARGE_STAGING : SMALL_STAGING;
    if (reader->staging_size < wanted) {
        reader->staging = xrealloc(reader->staging, wanted);
        reader->staging_size = wanted;
    }
    *size = reader->staging_size - reader->staged;
    return reader->staging + reader->staged;
}

static struct error *take_preamble(struct frame_reader *reader, struct reader *staged) {
    size_t size = MIN(staged->rest.size, FRAME_PREAMBLE_SIZE);
    /* Its last two bytes mean nothing. */
    if (memcmp(staged->rest.data, FRAME_PREAMBLE, MIN(size, 5)) != 0)
        return error_new(ERR_UNSUPPORTED, "this port speaks version 9 of Kudu's RPC protocol");
    read_bytes(staged, FRAME_PREAMBLE_SIZE);
    reader->expect_preamble = staged->overrun;
    return NULL;
}

/* Takes all that precedes a body, or sets overrun and takes nothing if some has yet to come. */
static struct error *take_header(struct frame_reader *reader, struct reader *staged) {
    struct reader in = *staged;
    size_t size = __builtin_bswap32(read_u32le(&in));
    size_t available = in.rest.size;
    if (in.overrun) {
        staged->overrun = true;
        return NULL;
    }
    struct slice header = read_sized(&in);
    uint64_t body_size = read_varint(&in);
    if (in.overrun && available < MIN(size, MAX_HEADER + 2 * MAX_VARINT)) {
        staged->overrun = true;
        return NULL;
    }
    size_t used = available - in.rest.size;
    if (in.overrun || header.size > MAX_HEADER || used > size || body_size != size - used)
        return error_new(ERR_INVALID, "the sizes in a frame of %zu bytes do not add up", size);

    *staged = in;
    reader->in_body = true;
    reader->dropping = false;
    reader->body_size = body_size;
    reader->body_received = 0;
    return reader->handler->begin(reader->arg, header, body_size);
}

static void grow_body(struct frame_reader *reader, size_t needed) {
    size_t old = reader->body ? reader->body->size : 0;
    size_t capacity = MIN(reader->body_size, MAX(FIRST_CAPACITY, GROWTH * needed));
    if (!reader->handler->reserve(reader->arg, capacity - old)) {
        blob_unref(reader->body);
        reader->body = NULL;
        reader->dropping = true;
    } else if (!reader->body) {
        reader->body = blob_new(capacity);
    } else { /* Nobody else has seen the blob yet, so it may move. */
        reader->body = xrealloc(reader->body, sizeof(struct blob) + capacity);
        reader->body->size = capacity;
    }
}

static struct error *end_if_complete(struct frame_reader *reader) {
    if (reader->body_received < reader->body_size) return NULL;
    struct blob *body = reader->body;
    reader->body = NULL;
    reader->in_body = false;
    return reader->handler->end(reader->arg, body);
}

static struct error *take_body(struct frame_reader *reader, struct reader *staged) {
    size_t missing = reader->body_size - reader->body_received;
    struct slice bytes = read_bytes(staged, MIN(staged->rest.size, missing));
    size_t needed = reader->body_received + bytes.size;
    if (!reader->dropping && (!reader->body || needed > reader->body->size))
        grow_body(reader, needed);
    if (reader->body)
        copy_bytes(reader->body->data + reader->body_received, bytes.data, bytes.size);
    reader->body_received = needed;
    return end_if_complete(reader);
}

static struct error *take_frames(struct frame_reader *reader, struct reader *staged) {
    while (staged->rest.size && !staged->overrun) {
        if (reader->expect_preamble)
            TRY(take_preamble(reader, staged));
        else if (!reader->in_body)
            TRY(take_header(reader, staged));
        if (reader->in_body) TRY(take_body(reader, staged));
    }
    return NULL;
}

static struct error *take_staged(struct frame_reader *reader) {
    struct reader staged = {.rest = {reader->staging, reader->staged}};
    reader->unread = &staged;
    struct error *err = take_frames(reader, &staged);
    reader->unread = NULL;
    TRY(err);
    memmove(reader->staging, staged.rest.data, staged.rest.size);
    reader->staged = staged.rest.size;
    return NULL;
}

struct slice frame_reader_divert(struct frame_reader *reader) {
    return reader->unread ? read_bytes(reader->unread, reader->unread->rest.size)
                          : (struct slice){0};
}

struct error *frame_reader_received(struct frame_reader *reader, size_t size) {
    if (reader->failed) return NULL;
    *(reader->direct ? &reader->body_received : &reader->staged) += size;
    if (!reader->direct) reader->is_flooded = reader->staged >= SMALL_STAGING;
    struct error *err = reader->direct ? end_if_complete(reader) : take_staged(reader);
    if (err) {
        reader->failed = true;
        reader->staged = 0;
    }
    if (reader->staged == 0) { /* No budget counts it, and most connections are idle. */
        free(reader->staging);
        reader->staging = NULL;
        reader->staging_size = 0;
    }
    return err;
}

void frame_reader_release(struct frame_reader *reader) {
    free(reader->staging);
    blob_unref(reader->body);
    *reader = (struct frame_reader){.handler = reader->handler, .arg = reader->arg};
}

struct error *frame_split(struct blob *body, const uint32_t *offsets, size_t count,
                          struct arena *arena, struct slice *message,
                          const struct blob_slice **sidecars) {
    struct blob_slice *parts = count ? ARENA_NEW(arena, struct blob_slice, count) : NULL;
    size_t end = body->size;
    for (size_t i = count; i-- > 0;) {
        if (offsets[i] > end)
            return error_new(ERR_INVALID, "sidecar %zu starts at %u, after its end at %zu", i,
                             offsets[i], end);
        parts[i] = (struct blob_slice){body, {body->data + offsets[i], end - offsets[i]}};
        end = offsets[i];
    }
    *message = slice_of(body->data, end);
    *sidecars = parts;
    return NULL;
}

struct frame *frame_new(void) {
    return xcalloc(1, sizeof(struct frame));
}

static void add_part(struct frame *frame, struct frame_part part) {
    VEC_PUSH(&frame->parts, part);
    frame->parts_size += part.bytes.size;
}

void frame_add_buffer(struct frame *frame, struct buffer *bytes) {
    add_part(frame, (struct frame_part){.bytes = buffer_slice(bytes), .memory = bytes->data});
    *bytes = (struct buffer){0};
}

void frame_add_blob(struct frame *frame, struct blob_slice part) {
    if (part.bytes.size == 0) return;
    if (part.blob) {
        add_part(frame, (struct frame_part){.bytes = part.bytes, .blob = blob_ref(part.blob)});
    } else {
        void *copy = xmemdup(part.bytes.data, part.bytes.size);
        add_part(frame, (struct frame_part){.bytes = {copy, part.bytes.size}, .memory = copy});
    }
}

size_t frame_message_size(const void *message) {
    return message ? protobuf_c_message_get_packed_size(message) : 0;
}

static size_t padding_size(const struct frame *frame, size_t message_size) {
    if (!frame->parts_size || message_size % ALIGNMENT == 0) return 0;
    return MIN_PADDING + -(message_size + MIN_PADDING) % ALIGNMENT;
}

size_t frame_sidecars_start(const struct frame *frame, const void *message) {
    size_t size = frame_message_size(message);
    return size + padding_size(frame, size);
}

void frame_seal(struct frame *frame, const void *header, const void *message) {
    size_t header_size = frame_message_size(header), message_size = frame_message_size(message);
    size_t padding = padding_size(frame, message_size);
    struct buffer *head = &frame->head;
    size_t start = head->size;
    buffer_reserve(head, 4 + 2 * MAX_VARINT + header_size + message_size + padding);
    put_u32le(head, 0);
    put_varint(head, header_size);
    protobuf_c_message_pack(header, buffer_extend(head, header_size));
    put_varint(head, message_size + padding + frame->parts_size);
    if (message) protobuf_c_message_pack(message, buffer_extend(head, message_size));
    if (padding) {
        put_varint(head, PADDING_TAG);
        put_varint(head, padding - MIN_PADDING);
        put_zeros(head, padding - MIN_PADDING);
    }
    size_t size = frame_size(frame) - start - 4;
    CHECK(size <= UINT32_MAX);
    store_u32(head->data + start, __builtin_bswap32((uint32_t)size));
}

void frame_free(struct frame *frame) {
    VEC_EACH (part, &frame->parts) {
        blob_unref(part->blob);
        free(part->memory);
    }
    VEC_RELEASE(&frame->parts);
    buffer_release(&frame->head);
    free(frame);
}

void frames_free(struct list *frames) {
    LIST_EACH (frame, frames, struct frame, link) frame_free(frame);
    *frames = (struct list){0};
}

struct write {
    struct list frames;
    size_t size;
    frames_sent_fn *sent;
    void *arg;
};

static void write_done(void *arg, struct error *err) {
    struct write *write = arg;
    error_free(err); /* The stream's closed callback gives the cause. */
    frames_free(&write->frames);
    write->sent(write->arg, write->size);
    free(write);
}

void frames_write(struct stream *stream, struct list *frames, frames_sent_fn *sent, void *arg) {
    if (!frames->count) return;
    struct write *write = NEW(struct write, .frames = *frames, .sent = sent, .arg = arg);
    *frames = (struct list){0};
    VEC(struct slice) slices = {0};
    LIST_EACH (frame, &write->frames, struct frame, link) {
        write->size += frame_size(frame);
        VEC_PUSH(&slices, buffer_slice(&frame->head));
        VEC_EACH (part, &frame->parts)
            if (part->bytes.size) VEC_PUSH(&slices, part->bytes);
    }
    stream_write(stream, slices.items, slices.count, write_done, write);
    VEC_RELEASE(&slices);
}

void frame_write(struct stream *stream, struct frame *frame, frames_sent_fn *sent, void *arg) {
    struct list frames = {0};
    list_push(&frames, &frame->link);
    frames_write(stream, &frames, sent, arg);
}
