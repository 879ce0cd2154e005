#include "storage/formats.h"

#include "storage/disk/format.h"

const struct file_format manifest_format = {"PUKUTBLT", 4};
const struct file_format deaths_format = {"PUKUDEAD", 2}; /* In 1, every run is one row. */

static struct error *open_rowset(struct env *env, const char *path) {
    struct disk_cache *cache =
        disk_cache_new(env, &(struct disk_cache_options){.max_open_files = 1});
    struct disk_rowset *rowset = NULL;
    struct error *err = disk_rowset_open(cache, path, &rowset);
    disk_rowset_close(rowset);
    disk_cache_free(cache);
    return err;
}

struct error *storage_check_format(struct env *env, const char *path,
                                   const struct file_format *found) {
    TRY(files_check_format(env, path, found, &manifest_format));
    TRY(files_check_format(env, path, found, &deaths_format));
    bool is_newer_rowset =
        strcmp(found->magic, FORMAT_MAGIC) == 0 && found->version > FORMAT_VERSION;
    return is_newer_rowset ? open_rowset(env, path) : NULL;
}
