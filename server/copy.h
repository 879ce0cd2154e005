/* copy.h: fetching a group's checkpoint from another server, for a replica that has fallen behind
 * the start of its leader's log. A checkpoint travels as an image: immutable files, and a manifest
 * that gives them their meaning. The receiver stores the manifest last, which commits the copy.
 * Threads: all of this runs on the group's loop, server_loop(). */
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
    void (*release)(void *arg); /* Runs once nobody is reading the image. May be NULL. */
    void *arg;
};

/* Fills image without blocking. What it points to comes from arena, or lasts until its release. */
typedef struct error *copy_pin_fn(void *arg, struct id group, struct arena *arena,
                                  struct copy_image *image);

/* Adds the calls that give images out. Part of start-up. */
void copy_serve(struct server *server, copy_pin_fn *pin, void *arg);

struct copy_order {
    struct id group;
    struct address from;
    uint64_t above_index; /* An image that is no newer than this is not worth fetching. */
    const char *folder;   /* Emptied, then filled and synced. NULL if images have no files. */

    /* The result. The caller releases manifest, whatever the outcome. */
    uint64_t index;
    struct buffer manifest;
};

/* Borrows order until done. A failure may leave part of the files in the folder. */
void copy_fetch(struct server *server, struct copy_order *order, done_fn *done, void *arg);
