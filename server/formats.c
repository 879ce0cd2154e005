#include "server/formats.h"

#include "raft/log/wal.h"
#include "storage/formats.h"

const struct file_format cluster_format = {"PUKUCLUS", 1};
const struct file_format catalog_format = {"PUKUCTLG", 7};
const struct file_format masters_format = {"PUKUMSTR", 1};
const struct file_format scrub_format = {"PUKUSCRB", 1};
const struct file_format copy_source_format = {"PUKUCOPY", 1};

static struct error *examine(struct env *env, const char *path) {
    static const struct file_format *const sealed[] = {
        &cluster_format, &catalog_format, &masters_format, &scrub_format, &copy_source_format};
    struct file_format found;
    TRY(files_peek_format(env, path, &found));
    for (size_t i = 0; i < COUNT_OF(sealed); i++)
        TRY(files_check_format(env, path, &found, sealed[i]));
    TRY(wal_check_format(env, path, &found));
    return storage_check_format(env, path, &found);
}

/* Looks at the files that lie depth folders below the path. */
static struct error *search(struct env *env, const char *path, unsigned depth) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct names names = {0};
    error_free(env_list_dir(env, path, &arena, &names));
    for (size_t i = 0; i < names.count; i++) {
        const char *inner = arena_format(&arena, "%s/%s", path, names.items[i]);
        struct error *err = depth ? search(env, inner, depth - 1) : examine(env, inner);
        if (error_is(err, ERR_UNSUPPORTED)) return err;
        error_free(err);
    }
    return NULL;
}

static struct error *search_folders(struct env *env, const struct server_options *options) {
    struct arena arena CLEANUP(arena_release) = {0};
    const char *log = options->log_dir ?: identity_find_log(env, options->dirs, options->dir_count);
    TRY(search(env, arena_format(&arena, "%s/log", log), 0));
    TRY(search(env, arena_format(&arena, "%s/log/segments", log), 0));
    for (size_t i = 0; i < options->dir_count; i++) {
        TRY(search(env, options->dirs[i], 0));
        TRY(search(env, arena_format(&arena, "%s/tablets", options->dirs[i]), 1));
    }
    return NULL;
}

struct error *formats_check(struct env *env, const struct server_options *options) {
    struct error *err AUTO_FREE = search_folders(env, options);
    if (!err) return NULL;
    return error_new(ERR_UNSUPPORTED, "%s; run a newer release. Nothing was changed", err->text);
}
