/* inode.h: a simulated file or folder, in two versions: what the process sees, and what the disk
 * is sure to hold. A sync moves the second up to the first; a power cut picks a state between. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "base/sim/world.h"

struct extent {
    size_t offset, size;
};

/* One atomic change to a folder. A rename within it has both halves. */
struct name_change {
    char *removed, *added; /* Either may be NULL. */
    struct inode *inode;   /* What added names. */
};

struct inode {
    struct sim_disk *disk;
    size_t refs;
    bool is_folder;

    struct buffer bytes, saved_bytes;
    VEC(struct extent) unsaved;
    VEC(size_t) rot; /* The bytes with a flipped bit, until they are written or cut off. */
    size_t shortest; /* Its least size since the last sync. */
    size_t reserved;

    struct map names, saved_names; /* Each value is an inode, with a reference. */
    VEC(struct name_change) changes;
    const struct process *locked_by;
};

struct inode *inode_new(struct sim_disk *disk, bool is_folder); /* With one reference. */
struct inode *inode_ref(struct inode *inode);
void inode_unref(struct inode *inode); /* Both let NULL through. */

void inode_write(struct inode *file, size_t offset, struct slice bytes);
void inode_resize(struct inode *file, size_t size);
void inode_reserve(struct inode *file, size_t size);
size_t inode_space(const struct inode *file); /* What it takes of its disk. */
/* Copies the names. An empty one leaves that half out. */
void inode_change_names(struct inode *folder, struct slice removed, struct slice added,
                        struct inode *inode);
void inode_sync(struct inode *inode);
void inode_lose_power(struct inode *inode); /* For a folder, also all that remains in it. */
