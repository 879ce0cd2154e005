#include "server/copy_stage.h"

#include <inttypes.h>

#include "base/checksum.h"
#include "base/map.h"
#include "raft/types.h"
#include "server/formats.h"

#define SOURCE_NAME ".source"

/* 0 if it cannot be told. */
static uint64_t size_of(struct env *env, const char *path) {
    struct file *file = NULL;
    uint64_t size = 0;
    struct error *err = env_open(env, path, FILE_READ, &file);
    if (!err) err = file_size(file, &size);
    if (err) size = 0;
    file_close(file);
    error_free(err);
    return size;
}

bool copy_file_checksum(struct env *env, const char *path, uint64_t size, uint64_t *out) {
    uint8_t end[sizeof *out];
    if (size < sizeof end || size_of(env, path) != size) return false;
    struct file *file = NULL;
    struct error *err = env_open(env, path, FILE_READ, &file);
    if (!err) err = file_read(file, size - sizeof end, end, sizeof end);
    bool found = !err;
    if (found) *out = load_u64(end);
    file_close(file);
    error_free(err);
    return found;
}

static const char *path_of(const struct stage *stage, const char *name, struct arena *arena) {
    return arena_format(arena, "%s/%s", stage->folder, name);
}

static const char *part_name(const struct stage *stage, const struct staged_file *file,
                             struct arena *arena) {
    uint64_t facts[] = {file->size, file->checksum, stage->piece_bytes};
    return arena_format(arena, ".%s.%016" PRIx64, file->name,
                        checksum(slice_of(facts, sizeof facts)));
}

static struct error *recall(struct stage *stage, uint64_t *bytes) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct buffer stored CLEANUP(buffer_release) = {0};
    struct names names;
    TRY(files_read_sealed(stage->env, path_of(stage, SOURCE_NAME, &arena), &copy_source_format,
                          &stored));
    TRY(env_list_dir(stage->env, stage->folder, &arena, &names));
    struct reader in = {.rest = buffer_slice(&stored)};
    struct address source;
    read_address(&in, &source);
    for (size_t i = 0; i < names.count && !in.overrun; i++)
        if (strcmp(names.items[i], SOURCE_NAME) != 0)
            *bytes += size_of(stage->env, path_of(stage, names.items[i], &arena));
    if (*bytes) stage->source = source;
    return NULL;
}

uint64_t stage_recall(struct stage *stage) {
    uint64_t bytes = 0;
    error_free(recall(stage, &bytes));
    return bytes;
}

/* Sets what is present of a file, and gives the name that holds it, if any does. */
static const char *find_present(const struct stage *stage, struct staged_file *file,
                                struct arena *arena) {
    uint64_t found;
    if (copy_file_checksum(stage->env, path_of(stage, file->name, arena), file->size, &found) &&
        found == file->checksum) {
        file->present = file->size;
        return file->name;
    }
    const char *part = part_name(stage, file, arena);
    uint64_t size = size_of(stage->env, path_of(stage, part, arena));
    bool usable = size > 0 && size <= file->size;
    file->present = usable ? (size - 1) / stage->piece_bytes * stage->piece_bytes : 0;
    return file->present ? part : NULL;
}

static struct error *check_room(const struct stage *stage) {
    uint64_t lacking = 0, free_bytes = 0;
    for (size_t i = 0; i < stage->file_count; i++)
        lacking += stage->files[i].size - stage->files[i].present;
    TRY(env_free_space(stage->env, stage->folder, &free_bytes));
    uint64_t room = free_bytes - MIN(stage->spare_bytes, free_bytes);
    if (lacking <= room) return NULL;
    return error_new(ERR_NO_SPACE,
                     "%" PRIu64 " bytes are to come, and the disk of %s has room for %" PRIu64,
                     lacking, stage->folder, room);
}

struct error *stage_make_ready(struct stage *stage) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct map kept CLEANUP(map_release) = {0};
    struct names names;
    TRY(files_make_dirs(stage->env, stage->folder));
    map_put(&kept, slice_of_text(SOURCE_NAME), stage);
    for (size_t i = 0; i < stage->file_count; i++) {
        const char *name = find_present(stage, &stage->files[i], &arena);
        if (name) map_put(&kept, slice_of_text(name), stage);
    }
    TRY(env_list_dir(stage->env, stage->folder, &arena, &names));
    for (size_t i = 0; i < names.count; i++)
        if (!map_get(&kept, slice_of_text(names.items[i])))
            TRY(env_remove(stage->env, path_of(stage, names.items[i], &arena)));
    TRY(check_room(stage));

    /* This also syncs the folder, in which a process that was killed may have renamed a file. */
    struct buffer source CLEANUP(buffer_release) = {0};
    put_address(&source, &stage->source);
    return files_write_sealed(stage->env, path_of(stage, SOURCE_NAME, &arena), &copy_source_format,
                              buffer_slice(&source));
}

struct error *stage_append(const struct stage *stage, struct staged_file *file,
                           struct slice piece) {
    struct arena arena CLEANUP(arena_release) = {0};
    const char *path = path_of(stage, part_name(stage, file, &arena), &arena);
    bool is_first = file->present == 0, is_last = file->present + piece.size == file->size;
    struct file *part;
    TRY(env_open(stage->env, path, is_first ? FILE_CREATE : FILE_WRITE, &part));
    struct error *err = file_write(part, file->present, piece);
    if (!err) err = file_sync(part);
    file_close(part);
    TRY(err);
    if (is_last) TRY(env_rename(stage->env, path, path_of(stage, file->name, &arena)));
    if (is_first || is_last) TRY(env_sync_dir(stage->env, stage->folder));
    file->present += piece.size;
    return NULL;
}
