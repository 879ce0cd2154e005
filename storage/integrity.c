#include "storage/integrity.h"

#include <inttypes.h>

#include "base/checksum.h"
#include "base/files.h"
#include "base/log.h"
#include "storage/disk/extents.h"
#include "storage/state.h"

/* Checked files */

struct checked_file {
    struct store *store;
    char *path;
    uint64_t size;
    bool holds_rows;
    struct file *handle; /* Set once extents is. */
    extent_list extents;
    size_t next;          /* The extent after the window. */
    struct buffer window; /* Bytes that have passed, up to the end of an extent. */
    size_t charged;
};

struct checked_file *checked_file_new(struct store *store, const char *folder,
                                      const struct tablet_file *file) {
    return NEW(struct checked_file, store, xformat("%s/%s", folder, file->name), file->size,
               .holds_rows = file->holds_rows);
}

void checked_file_free(struct checked_file *file) {
    if (!file) return;
    file_close(file->handle);
    budget_refund(file->store->memory, file->charged);
    VEC_RELEASE(&file->extents);
    buffer_release(&file->window);
    free(file->path);
    free(file);
}

/* A sealed file ends in the checksum of the rest. */
static struct error *sealed_extents(struct file *handle, uint64_t size, extent_list *out) {
    uint8_t seal[sizeof(uint64_t)];
    uint64_t body = size - sizeof seal;
    TRY(file_read(handle, body, seal, sizeof seal));
    VEC_PUSH(out, (struct extent){0, body, load_u64(seal)});
    VEC_PUSH(out, (struct extent){body, sizeof seal, checksum(slice_of(seal, sizeof seal))});
    return NULL;
}

static struct error *list_extents(struct checked_file *file, struct file *handle) {
    uint64_t size;
    TRY(file_size(handle, &size));
    if (size != file->size || size < sizeof(uint64_t))
        return error_new(ERR_CORRUPT, "%s has %" PRIu64 " bytes, and should have %" PRIu64,
                         file->path, size, file->size);
    file->extents.count = 0;
    return file->holds_rows ? rowset_extents(file->store->cache, file->path, &file->extents)
                            : sealed_extents(handle, size, &file->extents);
}

static struct error *open_checked(struct checked_file *file) {
    struct file *handle = NULL;
    struct error *err = env_open(file->store->env, file->path, FILE_READ, &handle);
    if (!err) err = list_extents(file, handle);
    if (error_is(err, ERR_NOT_FOUND)) err->code = ERR_CORRUPT;
    if (err)
        file_close(handle);
    else
        file->handle = handle;
    return err;
}

static uint64_t window_end(const struct checked_file *file) {
    return file->next < file->extents.count ? file->extents.items[file->next].offset : file->size;
}

/* Keeps what the window has from offset on, or else moves it to the extent that offset is in. */
static void slide_window(struct checked_file *file, uint64_t offset) {
    struct buffer *window = &file->window;
    uint64_t end = window_end(file);
    if (offset < end && end - offset <= window->size) {
        memmove(window->data, window->data + window->size - (end - offset), end - offset);
        window->size = end - offset;
        return;
    }
    window->size = 0;
    if (offset < end) file->next = 0;
    while (file->next + 1 < file->extents.count &&
           file->extents.items[file->next + 1].offset <= offset)
        file->next++;
}

static struct error *extend_window(struct checked_file *file, uint64_t wanted_end) {
    size_t first = file->next, last = first;
    const struct extent *extents = file->extents.items;
    while (extents[last].offset + extents[last].size < wanted_end) last++;
    uint64_t start = extents[first].offset;
    size_t size = extents[last].offset + extents[last].size - start;
    uint8_t *bytes = buffer_reserve(&file->window, size);
    budget_charge(file->store->memory, file->window.capacity - file->charged);
    file->charged = file->window.capacity;

    TRY(file_read(file->handle, start, bytes, size));
    for (const struct extent *extent = extents + first; extent <= extents + last; extent++)
        if (checksum(slice_of(bytes + (extent->offset - start), extent->size)) != extent->checksum)
            return error_new(ERR_CORRUPT,
                             "%s is damaged: the checksum of bytes %" PRIu64 " to %" PRIu64
                             " does not match",
                             file->path, extent->offset, extent->offset + extent->size);
    file->window.size += size;
    file->next = last + 1;
    return NULL;
}

struct error *checked_file_read(struct checked_file *file, uint64_t offset, size_t size,
                                struct slice *out) {
    CHECK(size > 0 && offset < file->size && size <= file->size - offset);
    if (!file->handle) TRY(open_checked(file));
    if (offset < window_end(file) - file->window.size || offset + size > window_end(file)) {
        slide_window(file, offset);
        TRY(extend_window(file, offset + size));
    }
    *out = slice_of(file->window.data + file->window.size - (window_end(file) - offset), size);
    return NULL;
}

static struct error *check_whole(struct store *store, const char *folder,
                                 const struct tablet_file *listed) {
    struct checked_file *file = checked_file_new(store, folder, listed);
    struct error *err = NULL;
    struct slice bytes;
    for (uint64_t offset = 0; !err && offset < listed->size; offset += MIB)
        err = checked_file_read(file, offset, MIN(listed->size - offset, MIB), &bytes);
    checked_file_free(file);
    return err;
}

/* Open tablets */

/* A manifest as it is on disk. */
struct stored {
    struct arena arena;
    struct tablet_spec spec;
    struct manifest manifest;
    struct tablet_file *files; /* The rowsets come first, in the manifest's order. */
    size_t file_count;
};

static struct error *stored_read(struct env *env, const char *folder, struct stored *out) {
    struct error *err = manifest_read(env, folder, &out->arena, &out->spec, &out->manifest);
    if (error_is(err, ERR_NOT_FOUND)) err->code = ERR_CORRUPT;
    if (!err) out->file_count = manifest_files(&out->manifest, &out->arena, &out->files);
    return err;
}

static void stored_release(struct stored *stored) {
    manifest_release(&stored->manifest);
    arena_release(&stored->arena);
}

struct error *tablet_check_manifest(struct tablet *tablet) {
    struct stored stored CLEANUP(stored_release) = {0};
    struct error *err = stored_read(tablet->store->env, tablet->folder, &stored);
    LOCK_SCOPE(&tablet->lock);
    tablet->has_damaged_records |= error_is_damage(err);
    return err;
}

bool tablet_suffer_damage(struct tablet *tablet, const char *name) {
    LOCK_SCOPE(&tablet->lock);
    VEC_EACH (file, &tablet->manifest.deaths_files)
        if (strcmp(file_name(FILE_OF_DEATHS, file->number).text, name) == 0)
            tablet->has_damaged_records = true;
    VEC_EACH (rowset, &tablet->manifest.rowsets)
        if (strcmp(file_name(FILE_OF_ROWS, rowset->number).text, name) == 0) return true;
    return false;
}

struct error *tablet_note_damage(struct tablet *tablet) {
    char *path AUTO_FREE = xformat("%s/" DAMAGE_NOTE_NAME, tablet->folder);
    struct file *note = NULL;
    TRY(env_open(tablet->store->env, path, FILE_CREATE, &note));
    file_close(note);
    return env_sync_dir(tablet->store->env, tablet->folder);
}

bool tablet_is_suspect(const struct tablet *tablet) {
    return tablet->is_suspect;
}

struct error *tablet_recheck_step(struct tablet *tablet) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct tablet_file *files;
    manifest_files(&tablet->manifest, &arena, &files); /* Opening has read all but the rowsets. */
    if (tablet->rechecked < tablet->manifest.rowsets.count) {
        struct error *err = check_whole(tablet->store, tablet->folder, &files[tablet->rechecked++]);
        tablet->is_suspect = !err;
        return err;
    }
    tablet->is_suspect = false;
    const char *note = arena_format(&arena, "%s/" DAMAGE_NOTE_NAME, tablet->folder);
    log_failure(LOG_WARN, env_remove(tablet->store->env, note),
                "the tablet in %s is sound, but will be checked again at the next start",
                tablet->folder);
    return NULL;
}

/* Closed tablets */

struct error *tablet_peek(struct store *store, const char *folder, struct position *out) {
    struct stored stored CLEANUP(stored_release) = {0};
    TRY(stored_read(store->env, folder, &stored));
    for (size_t i = stored.manifest.rowsets.count; i < stored.file_count; i++)
        TRY(check_whole(store, folder, &stored.files[i]));
    *out = stored.manifest.position;
    return NULL;
}

/* Deaths in a rowset that is gone are skipped, so the deaths files can stay as they are. */
struct error *salvage_step(struct store *store, const char *folder, const char *aside,
                           struct salvage *salvage) {
    struct stored stored CLEANUP(stored_release) = {0};
    TRY(stored_read(store->env, folder, &stored));
    salvage->done = salvage->kept >= stored.manifest.rowsets.count ||
                    stored.manifest.position.index >= salvage->below_index;
    if (salvage->done) return NULL;
    const struct tablet_file *file = &stored.files[salvage->kept];
    struct error *err = check_whole(store, folder, file);
    salvage->kept += !err;
    if (!error_is_damage(err)) return err;

    log_failure(LOG_ERROR, err, "giving up the rows of a file, which is moved to %s", aside);
    TRY(files_move(store->env, arena_format(&stored.arena, "%s/%s", folder, file->name),
                   arena_format(&stored.arena, "%s/%s", aside, file->name)));
    VEC_ERASE(&stored.manifest.rowsets, salvage->kept, 1);
    struct buffer encoded CLEANUP(buffer_release) = {0};
    manifest_encode(&stored.manifest, &stored.spec, &encoded);
    return manifest_write(store->env, folder, buffer_slice(&encoded));
}
