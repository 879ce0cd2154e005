#include "base/blob.h"

struct blob *blob_new(size_t size) {
    struct blob *blob = xmalloc(sizeof *blob + size);
    atomic_init(&blob->refs, 1);
    blob->size = size;
    blob->adopted = NULL;
    return blob;
}

struct blob *blob_copy(struct slice bytes) {
    struct blob *blob = blob_new(bytes.size);
    copy_bytes(blob->data, bytes.data, bytes.size);
    return blob;
}

struct blob *blob_adopt(void *memory) {
    struct blob *blob = blob_new(0);
    blob->adopted = memory;
    return blob;
}

struct blob *blob_ref(struct blob *blob) {
    if (blob) atomic_fetch_add_explicit(&blob->refs, 1, memory_order_relaxed);
    return blob;
}

void blob_unref(struct blob *blob) {
    if (!blob || atomic_fetch_sub(&blob->refs, 1) > 1) return;
    free(blob->adopted);
    free(blob);
}
