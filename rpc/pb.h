/* pb.h: protobuf messages to and from bytes, and small conversions for their fields.
 * A `const void *message` is any struct that protobuf-c generated. Threads: any. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/id.h"

/* Decodes in place: bytes fields point into bytes, and all else comes from arena, so there is
 * nothing to free. Unknown fields are skipped, and enums may hold any number. A malformed message,
 * a missing required field, a string with a NUL, or a message that would swell to many times its
 * size is ERR_INVALID. A oneof is not supported. */
MUST_USE struct error *pb_decode(const ProtobufCMessageDescriptor *type, struct slice bytes,
                                 struct arena *arena, void **message);
void pb_encode(const void *message, struct buffer *out); /* Appends. */

/* A message with its defaults: Kudu__Status *status = pb_new(arena, &kudu__status__descriptor). */
ALLOCATES void *pb_new(struct arena *arena, const ProtobufCMessageDescriptor *type);
/* An array of pointers to count new messages, as a repeated field wants it. */
ALLOCATES void *pb_new_list(struct arena *arena, const ProtobufCMessageDescriptor *type,
                            size_t count);

/* Sets an optional number or bytes field, and marks it present. */
#define PB_SET(message, field, value) ((message)->has_##field = true, (message)->field = (value))

/* These borrow. protobuf-c has no const, but never writes through what it is given. */

static inline struct slice pb_slice(ProtobufCBinaryData bytes) {
    return slice_of(bytes.data, bytes.len);
}

static inline ProtobufCBinaryData pb_bytes(struct slice bytes) {
    return (ProtobufCBinaryData){bytes.size, (uint8_t *)bytes.data};
}

static inline ProtobufCBinaryData pb_text(const char *text) {
    return pb_bytes(slice_of_text(text));
}

/* Ids are 16 raw bytes in Puku's messages, and 32 hex digits in Kudu's (id_parse reads those). */

static inline ProtobufCBinaryData pb_id(const struct id *id) {
    return pb_bytes(id_slice(id));
}

MUST_USE struct error *id_from_pb(ProtobufCBinaryData bytes, struct id *id);
ProtobufCBinaryData pb_hex_id(struct id id, struct arena *arena);
