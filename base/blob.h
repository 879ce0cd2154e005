/* blob.h: bytes with several owners. A request's frame stays one blob from the socket through the
 * log to apply, so that rows are not copied on the way. Fill it before sharing it.
 * Threads: any. */
#pragma once

#include <stdatomic.h>

#include "base/alloc.h"
#include "base/slice.h"

struct blob {
    atomic_size_t refs;
    size_t size;
    void *adopted;
    _Alignas(16) uint8_t data[];
};

/* Part of a blob. Whether the holder owns a reference is said where it is passed. */
struct blob_slice {
    struct blob *blob;
    struct slice bytes;
};

ALLOCATES struct blob *blob_new(size_t size); /* One reference; contents unset. */
ALLOCATES struct blob *blob_copy(struct slice bytes);
/* A blob with no bytes of its own, which keeps memory from malloc for the slices that name it. */
ALLOCATES struct blob *blob_adopt(void *memory);
struct blob *blob_ref(struct blob *blob); /* Both let NULL through. */
void blob_unref(struct blob *blob);

static inline struct blob_slice blob_whole(struct blob *blob) {
    return (struct blob_slice){blob, {blob->data, blob->size}};
}
