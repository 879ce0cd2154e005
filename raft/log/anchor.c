/* anchor.c: "anchor" is a small file beside the segments that is written in place, so it needs no
 * new space, and no damage to a segment can reach it. It has two slots, a page apart:
 *
 *     magic (8 bytes) | format version (u32) | synced place (u64) | ceiling (u64) | checksum (u64)
 *
 * Both numbers only rise, so the higher counts. A crash can tear only the slot being written, and a
 * ceiling goes to both, one after the other, so that rot in one does not lose it. */
#include "base/checksum.h"
#include "base/reader.h"
#include "raft/log/state.h"

enum { FORMAT_VERSION = 1, MAGIC_SIZE = 8, SUMMED_SIZE = ANCHOR_SLOT_SIZE - 8 };
enum { SLOT_SPACING = 4096, SLOT_COUNT = 2, ANCHOR_SIZE = SLOT_COUNT * SLOT_SPACING };

struct error *anchor_check_format(struct slice slot) {
    struct reader in = {.rest = slot};
    struct slice summed = read_bytes(&in, SUMMED_SIZE);
    uint64_t sum = read_u64le(&in);
    if (in.overrun || memcmp(summed.data, ANCHOR_MAGIC, MAGIC_SIZE) != 0 || sum != checksum(summed))
        return error_new(ERR_CORRUPT, "it is damaged");
    uint32_t version = load_u32(summed.data + MAGIC_SIZE);
    if (version == FORMAT_VERSION) return NULL;
    return error_new(ERR_UNSUPPORTED, "it has format version %u, and this program reads %d",
                     version, FORMAT_VERSION);
}

static void read_slot(struct anchor *anchor, const uint8_t *slot) {
    struct error *err AUTO_FREE = anchor_check_format(slice_of(slot, SLOT_SPACING));
    if (err) return;
    struct reader in = {.rest = slice_of(slot + MAGIC_SIZE + 4, 2 * sizeof(uint64_t))};
    uint64_t synced = read_u64le(&in), ceiling = read_u64le(&in);
    anchor->synced = MAX(anchor->synced, synced);
    anchor->ceiling = MAX(anchor->ceiling, ceiling);
}

/* What it holds is written again, since a failed sync may have left that only in the page cache. */
static struct error *load(struct wal *wal, const char *path) {
    struct anchor *anchor = &wal->anchor;
    struct error *err = env_open(wal->env, path, FILE_WRITE, &anchor->file);
    if (error_is(err, ERR_NOT_FOUND)) {
        error_free(err);
        err = env_open(wal->env, path, FILE_CREATE, &anchor->file);
    }
    TRY(err);
    uint8_t bytes[ANCHOR_SIZE] = {0};
    uint64_t size = 0;
    TRY(file_size(anchor->file, &size));
    TRY(file_read(anchor->file, 0, bytes, MIN(size, sizeof bytes)));
    for (size_t i = 0; i < SLOT_COUNT; i++) read_slot(anchor, bytes + i * SLOT_SPACING);
    return file_write(anchor->file, 0, slice_of(bytes, sizeof bytes));
}

struct error *anchor_open(struct wal *wal) {
    char *path AUTO_FREE = xformat("%s/anchor", wal->dir);
    struct error *err = load(wal, path);
    if (!err) return file_sync(wal->anchor.file);
    if (err->code != ERR_NO_SPACE) return err;
    error_free(err);
    file_close(wal->anchor.file);
    wal->anchor.file = NULL;
    return NULL;
}

struct error *anchor_write(struct anchor *anchor, uint64_t synced, uint64_t ceiling, bool *done) {
    *done = false;
    if (!anchor->file) return NULL;
    struct buffer slot CLEANUP(buffer_release) = {0};
    put_bytes(&slot, slice_of(ANCHOR_MAGIC, MAGIC_SIZE));
    put_u32le(&slot, FORMAT_VERSION);
    put_u64le(&slot, synced);
    put_u64le(&slot, MAX(ceiling, anchor->ceiling));
    put_u64le(&slot, checksum(buffer_slice(&slot)));
    for (size_t i = 0; i < (ceiling ? SLOT_COUNT : 1); i++) {
        struct error *err = file_write(anchor->file, i * SLOT_SPACING, buffer_slice(&slot));
        if (error_is(err, ERR_NO_SPACE)) {
            error_free(err);
            return NULL;
        }
        TRY(err);
        TRY(file_sync(anchor->file));
    }
    anchor->ceiling = MAX(ceiling, anchor->ceiling);
    *done = true;
    return NULL;
}
