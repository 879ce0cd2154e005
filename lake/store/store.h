/* store.h: what objects.c asks of a kind of store. It has checked each path, and it does the
 * throttling, the cutting of uploads into parts, and the naming of what failed. */
#pragma once

#include "base/vec.h"
#include "lake/store/objects.h"

/* Where a file is written before it gets its name, in a store that has folders. It lies directly in
 * the location, and no listing enters it. */
#define DRAFTS_FOLDER ".puku-drafts"

/* A location in its canonical spelling, taken apart. */
struct location {
    const struct store_ops *ops;
    const char *text;
    const char *authority; /* A bucket, a host and port, or "". */
    const char *path;      /* Starts with "/", or is "". */
    bool uses_tls;
};

MUST_USE struct error *location_parse(const char *text, struct arena *arena, struct location *out);
/* Whether it is text, and parts between single slashes of which none is "." or "..". */
bool is_plain_path(const char *path);

/* The first member of each kind's own struct, as struct upload is of its uploads. */
struct objects {
    struct env *env;
    struct location location;
    const atomic_bool *cancelled;
    struct arena arena; /* Lasts as long as the handle. */
    uint64_t bytes_per_second, paid_until_us;
    size_t part_bytes;   /* That of its kind, unless a test wants smaller parts. */
    unsigned patience_s; /* 0 unless it is limited. */
    bool has_doubts;
};

struct upload {
    struct objects *objects;
    char *path;
    struct buffer pending;
    size_t parts_sent;
    bool has_gap;
};

enum if_exists { REPLACE_IT, KEEP_IT /* And fail with ERR_EXISTS. */ };

struct found_paths {
    struct arena *arena;
    VEC(const char *) paths;
};

struct store_ops {
    size_t handle_size, upload_size; /* Of its structs, which start as zeros. */
    size_t part_bytes;

    void (*close)(struct objects *objects); /* May be NULL. */
    struct error *(*get)(struct objects *objects, const char *path, size_t limit,
                         struct buffer *out);
    struct error *(*read)(struct objects *objects, const char *path, uint64_t offset, void *out,
                          size_t size);
    struct error *(*find)(struct objects *objects, const char *path); /* Or ERR_NOT_FOUND. */
    struct error *(*write)(struct objects *objects, const char *path, struct slice bytes,
                           enum if_exists if_exists);
    struct error *(*remove)(struct objects *objects, const char *path);
    /* In any order. */
    struct error *(*list)(struct objects *objects, const char *folder, enum listing depth,
                          struct found_paths *found);
    struct error *(*tidy)(struct objects *objects);
    struct error *(*purge)(struct objects *objects);

    /* Every part but the last has part_bytes. A file of less than that goes through write. */
    struct error *(*send_part)(struct upload *upload, struct slice bytes);
    struct error *(*complete)(struct upload *upload);
    /* Always the last call. It removes what it can of an upload that was not completed. */
    void (*end_upload)(struct upload *upload, bool completed);
};

extern const struct store_ops folder_store, s3_store, hdfs_store;

/* A store may lack what it was asked to remove or list. */
static inline struct error *unless_missing(struct error *err) {
    if (!error_is(err, ERR_NOT_FOUND)) return err;
    error_free(err);
    return NULL;
}

/* "folder/name", or the name alone if the folder is "". */
static inline const char *path_within(struct arena *arena, const char *folder, const char *name) {
    return arena_format(arena, "%s%s%s", folder, *folder && *name ? "/" : "", name);
}
