#include "base/files.h"

#include "base/checksum.h"
#include "base/reader.h"

enum { MAGIC_SIZE = 8, HEADER_SIZE = MAGIC_SIZE + 4, CHECKSUM_SIZE = 8 };

char *files_parent(const char *path) {
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/') length--;
    while (length > 0 && path[length - 1] != '/') length--;
    while (length > 1 && path[length - 1] == '/') length--;
    return length ? xformat("%.*s", (int)length, path) : xstrdup(".");
}

struct error *files_make_dirs(struct env *env, const char *path) {
    char *parent AUTO_FREE = files_parent(path);
    struct error *err = env_make_dir(env, path);
    if (error_is(err, ERR_NOT_FOUND) && strcmp(parent, path) != 0) {
        error_free(err);
        TRY(files_make_dirs(env, parent));
        err = env_make_dir(env, path);
    }
    if (err && err->code != ERR_EXISTS) return err;
    error_free(err);
    /* Also if it was there: whoever made it may have died before this step. */
    return env_sync_dir(env, parent);
}

struct error *files_move(struct env *env, const char *from, const char *to) {
    char *from_parent AUTO_FREE = files_parent(from);
    char *to_parent AUTO_FREE = files_parent(to);
    TRY(files_make_dirs(env, to_parent));
    struct error *err = env_rename(env, from, to);
    if (err && err->code != ERR_NOT_FOUND) return err;
    error_free(err);
    TRY(env_sync_dir(env, to_parent));
    return env_sync_dir(env, from_parent);
}

struct error *files_remove_dir(struct env *env, const char *path) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct names names = {0};
    struct error *err = env_list_dir(env, path, &arena, &names);
    if (error_is(err, ERR_NOT_FOUND)) {
        error_free(err);
        return NULL;
    }
    TRY(err);
    for (size_t i = 0; i < names.count; i++)
        TRY(env_remove(env, arena_format(&arena, "%s/%s", path, names.items[i])));
    TRY(env_remove(env, path));
    char *parent AUTO_FREE = files_parent(path);
    return env_sync_dir(env, parent);
}

static struct error *write_and_sync(struct env *env, const char *path, enum file_mode mode,
                                    struct slice bytes) {
    struct file *file;
    TRY(env_open(env, path, mode, &file));
    struct error *err = file_write(file, 0, bytes);
    if (!err) err = file_sync(file);
    file_close(file);
    return err;
}

struct error *files_replace(struct env *env, const char *path, enum file_mode mode,
                            struct slice bytes) {
    char *draft AUTO_FREE = xformat("%s.new", path);
    char *parent AUTO_FREE = files_parent(path);
    if (mode == FILE_SECRET) error_free(env_remove(env, draft)); /* It would keep its rights. */
    TRY(write_and_sync(env, draft, mode, bytes));
    TRY(env_rename(env, draft, path));
    return env_sync_dir(env, parent);
}

void files_seal(const struct file_format *format, struct slice payload, struct buffer *out) {
    buffer_reserve(out, HEADER_SIZE + payload.size + CHECKSUM_SIZE);
    put_bytes(out, slice_of(format->magic, MAGIC_SIZE));
    put_u32le(out, format->version);
    put_bytes(out, payload);
    put_u64le(out, checksum(buffer_slice(out)));
}

struct error *files_unseal(const char *path, const struct file_format *format, struct slice bytes,
                           struct slice *payload) {
    struct reader in = {.rest = bytes};
    struct slice magic = read_bytes(&in, MAGIC_SIZE);
    uint32_t version = read_u32le(&in);
    *payload = read_bytes(&in, in.rest.size - CHECKSUM_SIZE);
    uint64_t sum = read_u64le(&in);
    if (in.overrun || !slice_equal(magic, slice_of(format->magic, MAGIC_SIZE)))
        return error_new(ERR_CORRUPT, "%s is cut short, or is not a %s file", path, format->magic);
    if (sum != checksum(slice_of(bytes.data, HEADER_SIZE + payload->size)))
        return error_new(ERR_CORRUPT, "%s is damaged: its checksum does not match", path);
    if (version > format->version)
        return error_new(ERR_UNSUPPORTED, "%s has format %u, and this release reads up to %u", path,
                         version, format->version);
    return NULL;
}

struct error *files_peek_format(struct env *env, const char *path, struct file_format *out) {
    struct file *file;
    uint8_t header[HEADER_SIZE];
    TRY(env_open(env, path, FILE_READ, &file));
    struct error *err = file_read(file, 0, header, sizeof header);
    file_close(file);
    TRY(err);
    *out = (struct file_format){.version = load_u32(header + MAGIC_SIZE)};
    memcpy(out->magic, header, MAGIC_SIZE);
    return NULL;
}

struct error *files_check_format(struct env *env, const char *path, const struct file_format *found,
                                 const struct file_format *known) {
    if (strcmp(found->magic, known->magic) != 0 || found->version <= known->version) return NULL;
    struct buffer payload CLEANUP(buffer_release) = {0};
    return files_read_sealed(env, path, known, &payload);
}

struct error *files_write_sealed(struct env *env, const char *path,
                                 const struct file_format *format, struct slice payload) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    files_seal(format, payload, &bytes);
    return files_replace(env, path, FILE_CREATE, buffer_slice(&bytes));
}

struct error *files_read(struct env *env, const char *path, size_t limit, struct buffer *out) {
    struct file *file;
    uint64_t size;
    out->size = 0;
    TRY(env_open(env, path, FILE_READ, &file));
    struct error *err = file_size(file, &size);
    if (!err && size > limit)
        err = error_new(ERR_CORRUPT, "%s is longer than %zu bytes", path, limit);
    if (!err) err = file_read(file, 0, buffer_extend(out, size), size);
    file_close(file);
    return err;
}

struct error *files_read_sealed(struct env *env, const char *path, const struct file_format *format,
                                struct buffer *payload) {
    TRY(files_read(env, path, SIZE_MAX, payload));
    struct slice body;
    TRY(files_unseal(path, format, buffer_slice(payload), &body));
    memmove(payload->data, payload->data + HEADER_SIZE, body.size);
    payload->size = body.size;
    return NULL;
}
