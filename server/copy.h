/* copy.h: fetching a group's checkpoint from another server, for a replica that has fallen behind
 * the start of its leader's log. A checkpoint travels as an image: immutable files, and a manifest
 * that gives them their meaning. The receiver stores the manifest last, which commits the copy.
 *
 * 1. A file ends in an 8-byte checksum of all that it holds. With its name and size that tells it
 *    from any other, on any server, so what has arrived is never fetched again.
 * 2. The source checks what it reads, and the receiver what it is sent. Damage does not spread.
 * 3. A server's copies share one rate in each direction, and only so many run at once.
 *
 * Threads: all of this runs on the group's loop, server_loop(), but for an image's read. */
#pragma once

#include "server/server.h"

struct copy_file {
    const char *name; /* Within the image's folder. */
    uint64_t size;
};

struct copy_image {
    uint64_t index;        /* Of the last entry that it holds. */
    struct slice manifest; /* A small state may be all manifest, with no files. */
    const char *folder;
    const struct copy_file *files;
    size_t file_count;

    /* Only for an image with files. read blocks, and gives bytes that it has found sound, until its
     * next call. If it fails, unreadable hears why. */
    struct error *(*read)(void *arg, size_t file, uint64_t offset, size_t size, struct slice *out);
    void (*unreadable)(void *arg, size_t file, const struct error *err);
    /* These may be NULL. */
    void (*outdated)(void *arg); /* The receiver needs a later checkpoint, and will ask again. */
    void (*release)(void *arg);  /* Runs once nobody is reading the image. */
    void *arg;
};

/* Fills image without blocking. What it points to comes from arena, or lasts until its release. */
typedef struct error *copy_pin_fn(void *arg, struct id group, struct arena *arena,
                                  struct copy_image *image);

/* Adds the calls that give images out. Part of start-up. */
void copy_serve(struct server *server, copy_pin_fn *pin, void *arg);

struct copy_order {
    struct id group;
    const char *folder;   /* NULL if images have no files. It may hold part of an earlier copy. */
    uint64_t spare_bytes; /* A copy that would leave its disk less than this is not begun. */

    /* The caller may change these two at any time. */
    struct address from; /* The leader. A copy that another server began goes on there if it can. */
    uint64_t above_index; /* An image that is no newer than this is of no use. */

    uint64_t copied_bytes, copy_bytes; /* Progress. */
    struct fetch *fetch;

    /* The result. The caller releases manifest, whatever the outcome. */
    uint64_t index;
    struct buffer manifest;
};

/* Borrows order until done. On success the image's files are in the folder, synced, beside some
 * whose names start with a dot. A failure leaves what a later fetch can use. */
void copy_fetch(struct server *server, struct copy_order *order, done_fn *done, void *arg);
/* Has done run soon, with ERR_CANCELLED unless the fetch has ended already. It waits for a write to
 * the folder, and for nothing else. */
void copy_cancel(struct copy_order *order);
