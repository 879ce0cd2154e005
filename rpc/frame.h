/* frame.h: a stream's bytes as frames, for server.c and channel.c.
 *
 *     connection:  "hrpc" 09 00 00, from the client only | frame | frame ...
 *     frame:       size of the rest (u32, big-endian) | header size (varint) | header |
 *                  body size (varint) | body
 *     body:        message | sidecar | sidecar ...     The header has the sidecars' offsets.
 *
 * Threads: one at a time. */
#pragma once

#include "base/blob.h"
#include "base/env.h"
#include "base/list.h"
#include "base/reader.h"
#include "base/vec.h"
#include "rpc/method.h"

#define FRAME_PREAMBLE "hrpc\x09\0\0"
enum { FRAME_PREAMBLE_SIZE = 7 };

/* Calls that await a reply have ids from 1 up. */
enum { CALL_ONE_WAY = 0, CALL_UNKNOWN = -2, CALL_CONTEXT = -3, CALL_NEGOTIATION = -33 };

/* The largest body of a request. No budget refuses an internal one, so it gets what it needs and no
 * more: Raft's largest message, a report on every replica, or a few ids. Logged writes are held to
 * it too, so it may never fall. */
static inline size_t frame_limit(const struct rpc_method *method) {
    if (!method->internal) return 50 * MIB;
    if (method == &RPC_RAFT) return 69 * MIB;
    return method == &RPC_HEARTBEAT ? 16 * MIB : 64 * KIB;
}

/* Reading */

struct frame_handler {
    /* A frame's header has come; it is good until this returns. An error ends the reading. */
    struct error *(*begin)(void *arg, struct slice header, size_t body_size);
    /* May the body take size more bytes of memory? If not, all of it is dropped. */
    bool (*reserve)(void *arg, size_t size);
    /* The frame is complete. Owns body, which is NULL if dropped. An error ends the reading. */
    struct error *(*end)(void *arg, struct blob *body);
};

/* Set the first three; the rest starts at zero. Small frames are read many at a time and copied
 * out. A large body is read into its own blob, which grows as the bytes arrive. */
struct frame_reader {
    const struct frame_handler *handler;
    void *arg;
    bool expect_preamble;

    uint8_t *staging;
    size_t staging_size, staged;
    struct reader *unread; /* What is left of the staged bytes, while they are being taken. */
    bool is_flooded;       /* The last read would have filled a small staging area. */
    bool in_body, dropping, direct, failed;
    struct blob *body;
    size_t body_size, body_received;
};

/* These two serve a stream_handler. After an error, further bytes are ignored. */
uint8_t *frame_reader_space(struct frame_reader *reader, size_t *size);
MUST_USE struct error *frame_reader_received(struct frame_reader *reader, size_t size);
/* For the end callback: takes away the bytes that were read after the frame, which are good until
 * that returns. */
struct slice frame_reader_divert(struct frame_reader *reader);
void frame_reader_release(struct frame_reader *reader);

/* Cuts a body at the offsets. The sidecars come from arena, and borrow body's reference. */
MUST_USE struct error *frame_split(struct blob *body, const uint32_t *offsets, size_t count,
                                   struct arena *arena, struct slice *message,
                                   const struct blob_slice **sidecars);

/* Writing: add the sidecars' bytes, seal, write. */

struct frame_part {
    struct slice bytes;
    struct blob *blob; /* What keeps the bytes: a reference, or else memory to free. */
    void *memory;
};

struct frame {
    struct link link;
    struct buffer head; /* All that comes before the sidecars. */
    VEC(struct frame_part) parts;
    size_t parts_size;
};

ALLOCATES struct frame *frame_new(void);
void frame_add_buffer(struct frame *frame, struct buffer *bytes); /* Takes its memory. */
void frame_add_blob(struct frame *frame, struct blob_slice part); /* Copies if there is no blob. */
size_t frame_message_size(const void *message);                   /* NULL is an empty message. */
/* Where the first sidecar will start. The message is padded with a field that no reader knows, so
 * that this is a multiple of 16 and columns can be used where they land. */
size_t frame_sidecars_start(const struct frame *frame, const void *message);
void frame_seal(struct frame *frame, const void *header, const void *message);
void frame_free(struct frame *frame);
void frames_free(struct list *frames);

static inline size_t frame_size(const struct frame *frame) {
    return frame->head.size + frame->parts_size;
}

typedef void frames_sent_fn(void *arg, size_t size);

void frame_write(struct stream *stream, struct frame *frame, frames_sent_fn *sent, void *arg);
/* Takes all frames off the list, for a single write. sent runs whether or not that succeeds. */
void frames_write(struct stream *stream, struct list *frames, frames_sent_fn *sent, void *arg);
