#include "base/sim/inode.h"

enum { SECTOR_SIZE = 512 };

/* What a power cut does to the unsynced changes of one inode. */
enum fate {
    KEEP_NONE,
    KEEP_ALL,
    KEEP_PREFIX, /* Up to some change, which may be torn at any byte. */
    KEEP_SOME,   /* Each sector or name by itself, as a disk that reorders writes would. */
    FATE_COUNT,
};

struct inode *inode_new(struct sim_disk *disk, bool is_folder) {
    return NEW(struct inode, .disk = disk, .refs = 1, .is_folder = is_folder);
}

struct inode *inode_ref(struct inode *inode) {
    if (inode) inode->refs++;
    return inode;
}

static void clear_names(struct map *names) {
    MAP_EACH (entry, names) inode_unref(entry->value);
    map_release(names);
    *names = (struct map){0};
}

static void clear_changes(struct inode *folder) {
    VEC_EACH (change, &folder->changes) {
        free(change->removed);
        free(change->added);
        inode_unref(change->inode);
    }
    VEC_RELEASE(&folder->changes);
}

void inode_unref(struct inode *inode) {
    if (!inode || --inode->refs) return;
    inode->disk->used -= inode_space(inode);
    buffer_release(&inode->bytes);
    buffer_release(&inode->saved_bytes);
    VEC_RELEASE(&inode->unsaved);
    VEC_RELEASE(&inode->rot);
    clear_names(&inode->names);
    clear_names(&inode->saved_names);
    clear_changes(inode);
    free(inode);
}

/* Files */

static void resize(struct buffer *buffer, size_t size) {
    if (size > buffer->size) put_zeros(buffer, size - buffer->size);
    buffer->size = size;
}

size_t inode_space(const struct inode *file) {
    return MAX(file->bytes.size, file->reserved);
}

void inode_reserve(struct inode *file, size_t size) {
    file->disk->used += MAX(file->bytes.size, size) - inode_space(file);
    file->reserved = size;
}

static void clear_rot(struct inode *file, size_t from, size_t to) {
    for (size_t i = file->rot.count; i-- > 0;)
        if (file->rot.items[i] >= from && file->rot.items[i] < to) VEC_ERASE(&file->rot, i, 1);
}

void inode_resize(struct inode *file, size_t size) {
    clear_rot(file, size, SIZE_MAX);
    file->disk->used += MAX(size, file->reserved) - inode_space(file);
    file->shortest = MIN(file->shortest, size);
    resize(&file->bytes, size);
}

void inode_write(struct inode *file, size_t offset, struct slice bytes) {
    if (bytes.size == 0) return;
    inode_resize(file, MAX(file->bytes.size, offset + bytes.size));
    memcpy(file->bytes.data + offset, bytes.data, bytes.size);
    clear_rot(file, offset, offset + bytes.size);
    VEC_PUSH(&file->unsaved, (struct extent){offset, bytes.size});
}

static void save_bytes(struct inode *file, size_t from, size_t to) {
    to = MIN(to, file->bytes.size);
    if (from >= to) return;
    resize(&file->saved_bytes, MAX(file->saved_bytes.size, to));
    memcpy(file->saved_bytes.data + from, file->bytes.data + from, to - from);
}

static void sync_file(struct inode *file) {
    resize(&file->saved_bytes, file->shortest);
    resize(&file->saved_bytes, file->bytes.size);
    VEC_EACH (extent, &file->unsaved)
        save_bytes(file, extent->offset, extent->offset + extent->size);
    file->unsaved.count = 0;
    file->shortest = file->bytes.size;
}

/* Returns how many of its bytes were saved. */
static size_t save_some_sectors(struct inode *file, struct extent extent) {
    size_t saved = 0;
    for (size_t at = extent.offset, end = at + extent.size, next; at < end; at = next) {
        next = MIN(end, (at / SECTOR_SIZE + 1) * SECTOR_SIZE);
        if (random_one_in(&file->disk->machine->sim->random, 3)) continue;
        save_bytes(file, at, next);
        saved += next - at;
    }
    return saved;
}

static void save_some_bytes(struct inode *file, enum fate fate) {
    struct sim *sim = file->disk->machine->sim;
    if (fate != KEEP_NONE && random_one_in(&sim->random, 2)) {
        /* The new size may reach the disk without the bytes. */
        resize(&file->saved_bytes, file->shortest);
        if (random_one_in(&sim->random, 2)) resize(&file->saved_bytes, file->bytes.size);
    }
    size_t torn = random_below(&sim->random, file->unsaved.count);
    for (size_t i = 0; i < file->unsaved.count; i++) {
        struct extent extent = file->unsaved.items[i];
        size_t saved = 0;
        if (fate == KEEP_SOME) {
            saved = save_some_sectors(file, extent);
        } else if (fate == KEEP_PREFIX && i <= torn) {
            saved = i < torn ? extent.size : random_below(&sim->random, extent.size);
            save_bytes(file, extent.offset, extent.offset + saved);
        }
        sim->counts.writes_lost += saved == 0;
        sim->counts.writes_torn += saved > 0 && saved < extent.size;
    }
}

static void revert_file(struct inode *file) {
    inode_resize(file, file->saved_bytes.size);
    copy_bytes(file->bytes.data, file->saved_bytes.data, file->bytes.size);
    file->unsaved.count = 0;
    file->shortest = file->bytes.size;
}

/* Folders */

static void apply_change(struct map *names, const struct name_change *change) {
    if (change->removed) inode_unref(map_remove(names, slice_of_text(change->removed)));
    if (change->added)
        inode_unref(map_put(names, slice_of_text(change->added), inode_ref(change->inode)));
}

static char *copy_name(struct slice name) {
    return name.size ? xformat("%.*s", SLICE_ARGS(name)) : NULL;
}

void inode_change_names(struct inode *folder, struct slice removed, struct slice added,
                        struct inode *inode) {
    VEC_PUSH(&folder->changes,
             (struct name_change){copy_name(removed), copy_name(added), inode_ref(inode)});
    apply_change(&folder->names, &VEC_LAST(&folder->changes));
}

static void sync_folder(struct inode *folder) {
    VEC_EACH (change, &folder->changes) apply_change(&folder->saved_names, change);
    clear_changes(folder);
}

static void save_some_names(struct inode *folder, enum fate fate) {
    struct sim *sim = folder->disk->machine->sim;
    size_t prefix = random_below(&sim->random, folder->changes.count);
    for (size_t i = 0; i < folder->changes.count; i++) {
        bool kept =
            fate == KEEP_SOME ? random_one_in(&sim->random, 2) : fate == KEEP_PREFIX && i < prefix;
        if (kept) apply_change(&folder->saved_names, &folder->changes.items[i]);
        sim->counts.names_lost += !kept;
    }
}

static void revert_folder(struct inode *folder) {
    clear_changes(folder);
    clear_names(&folder->names);
    MAP_EACH (entry, &folder->saved_names) {
        map_put(&folder->names, entry->key, inode_ref(entry->value));
        inode_lose_power(entry->value);
    }
}

/* Both */

void inode_sync(struct inode *inode) {
    (inode->is_folder ? sync_folder : sync_file)(inode);
}

void inode_lose_power(struct inode *inode) {
    enum fate fate = random_below(&inode->disk->machine->sim->random, FATE_COUNT);
    if (fate == KEEP_ALL)
        inode_sync(inode);
    else
        (inode->is_folder ? save_some_names : save_some_bytes)(inode, fate);
    (inode->is_folder ? revert_folder : revert_file)(inode);
}
