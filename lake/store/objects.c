/* objects.c: what is the same for every kind of store. */
#include <inttypes.h>

#include "lake/store/store.h"

enum { THROTTLE_CREDIT_US = 1000000 }; /* The most that a pause in the traffic earns. */

struct error *objects_open(struct env *env, const char *location, const atomic_bool *cancelled,
                           struct objects **out) {
    struct objects common = {.env = env, .cancelled = cancelled};
    struct error *err = location_parse(location, &common.arena, &common.location);
    if (err) {
        arena_release(&common.arena);
        return err;
    }
    common.part_bytes = common.location.ops->part_bytes;
    *out = xcalloc(1, common.location.ops->handle_size);
    **out = common;
    return NULL;
}

static const struct store_ops *ops_of(const struct objects *objects) {
    return objects->location.ops;
}

void objects_close(struct objects *objects) {
    if (!objects) return;
    if (ops_of(objects)->close) ops_of(objects)->close(objects);
    arena_release(&objects->arena);
    free(objects);
}

void objects_throttle(struct objects *objects, uint64_t bytes_per_second) {
    objects->bytes_per_second = bytes_per_second;
    objects->paid_until_us = env_now_us(objects->env);
}

void objects_limit_patience(struct objects *objects, unsigned seconds) {
    objects->patience_s = seconds;
}

bool objects_take_doubts(struct objects *objects) {
    bool had_doubts = objects->has_doubts;
    objects->has_doubts = false;
    return had_doubts;
}

static struct error *pay_for(struct objects *objects, size_t bytes) {
    if (objects->bytes_per_second == 0) return NULL;
    uint64_t now_us = env_now_us(objects->env);
    if (objects->paid_until_us + THROTTLE_CREDIT_US < now_us)
        objects->paid_until_us = now_us - THROTTLE_CREDIT_US;
    objects->paid_until_us += bytes * UINT64_C(1000000) / objects->bytes_per_second;
    if (objects->paid_until_us <= now_us) return NULL;
    return env_sleep_ms(objects->env, (objects->paid_until_us - now_us) / 1000, objects->cancelled);
}

static struct error *admit(const struct objects *objects, const char *path) {
    if (!is_plain_path(path)) return error_new(ERR_INVALID, "that is not a path within the lake");
    return check_not_cancelled(objects->cancelled);
}

static struct error *naming(const struct objects *objects, const char *verb, const char *path,
                            struct error *err) {
    return error_wrap(err, "could not %s %s%s%s", verb, objects->location.text, *path ? "/" : "",
                      path);
}

/* Reading */

struct error *objects_get(struct objects *objects, const char *path, size_t limit,
                          struct buffer *out) {
    out->size = 0;
    struct error *err = admit(objects, path) ?: ops_of(objects)->get(objects, path, limit, out);
    return naming(objects, "read", path, err ?: pay_for(objects, out->size));
}

struct error *objects_read(struct objects *objects, const char *path, uint64_t offset, void *out,
                           size_t size) {
    struct error *err = admit(objects, path);
    if (!err && (size > INT64_MAX || offset > INT64_MAX - size))
        err = error_new(ERR_CORRUPT, "it has no %zu bytes at %" PRIu64, size, offset);
    if (!err && size) err = ops_of(objects)->read(objects, path, offset, out, size);
    return naming(objects, "read", path, err ?: pay_for(objects, size));
}

struct error *objects_exists(struct objects *objects, const char *path, bool *exists) {
    struct error *err = admit(objects, path) ?: ops_of(objects)->find(objects, path);
    *exists = !err;
    return naming(objects, "look for", path, unless_missing(err));
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

struct error *objects_list(struct objects *objects, const char *folder, enum listing depth,
                           struct arena *arena, struct names *out) {
    struct found_paths found = {.arena = arena};
    struct error *err = *folder ? admit(objects, folder) : check_not_cancelled(objects->cancelled);
    if (!err) err = ops_of(objects)->list(objects, folder, depth, &found);
    *out = (struct names){ARENA_NEW(arena, const char *, found.paths.count), found.paths.count};
    const char **next = out->items;
    VEC_EACH (path, &found.paths) *next++ = *path;
    if (out->count) qsort(out->items, out->count, sizeof *out->items, compare_paths);
    VEC_RELEASE(&found.paths);
    return naming(objects, "list", folder, err);
}

/* Writing */

/* What a write misses is a folder or a draft that somebody has removed, and not the file. */
static struct error *naming_write(const struct objects *objects, const char *path,
                                  struct error *err) {
    if (error_is(err, ERR_NOT_FOUND)) err->code = ERR_IO;
    return naming(objects, "write", path, err);
}

static struct error *write_whole(struct objects *objects, const char *path, struct slice bytes,
                                 enum if_exists if_exists) {
    TRY(admit(objects, path));
    TRY(pay_for(objects, bytes.size));
    return ops_of(objects)->write(objects, path, bytes, if_exists);
}

struct error *objects_put(struct objects *objects, const char *path, struct slice bytes) {
    return naming_write(objects, path, write_whole(objects, path, bytes, REPLACE_IT));
}

static struct error *check_same(struct objects *objects, const char *path, struct slice bytes) {
    struct buffer there CLEANUP(buffer_release) = {0};
    struct error *err = ops_of(objects)->get(objects, path, bytes.size, &there);
    if (err && err->code != ERR_CORRUPT) return err;
    bool same = !err && slice_equal(buffer_slice(&there), bytes);
    error_free(err);
    return same ? NULL : error_new(ERR_EXISTS, "another file has that name");
}

struct error *objects_create(struct objects *objects, const char *path, struct slice bytes) {
    struct error *err = write_whole(objects, path, bytes, KEEP_IT);
    if (error_is(err, ERR_EXISTS)) {
        error_free(err);
        err = check_same(objects, path, bytes);
    }
    return naming_write(objects, path, err);
}

struct error *objects_remove(struct objects *objects, const char *path) {
    struct error *err = admit(objects, path) ?: ops_of(objects)->remove(objects, path);
    return naming(objects, "remove", path, unless_missing(err));
}

struct error *objects_tidy(struct objects *objects) {
    struct error *err = check_not_cancelled(objects->cancelled) ?: ops_of(objects)->tidy(objects);
    return naming(objects, "tidy", "", err);
}

struct error *objects_purge(struct objects *objects) {
    struct error *err = check_not_cancelled(objects->cancelled) ?: ops_of(objects)->purge(objects);
    return naming(objects, "purge", "", err);
}

/* Uploads */

struct error *upload_begin(struct objects *objects, const char *path, struct upload **out) {
    TRY(naming_write(objects, path, admit(objects, path)));
    *out = xcalloc(1, ops_of(objects)->upload_size);
    **out = (struct upload){.objects = objects, .path = xstrdup(path)};
    return NULL;
}

static struct error *send_part(struct upload *upload, struct slice bytes) {
    TRY(pay_for(upload->objects, bytes.size));
    TRY(ops_of(upload->objects)->send_part(upload, bytes));
    upload->parts_sent++;
    upload->pending.size = 0;
    return NULL;
}

static struct error *append(struct upload *upload, struct slice bytes) {
    size_t part_bytes = upload->objects->part_bytes;
    struct buffer *pending = &upload->pending;
    while (bytes.size) {
        TRY(check_not_cancelled(upload->objects->cancelled));
        struct slice piece = slice_of(bytes.data, MIN(bytes.size, part_bytes - pending->size));
        bytes = slice_of(bytes.data + piece.size, bytes.size - piece.size);
        if (piece.size < part_bytes) {
            put_bytes(pending, piece);
            piece = buffer_slice(pending);
        }
        if (piece.size == part_bytes) TRY(send_part(upload, piece));
    }
    return NULL;
}

struct error *upload_append(struct upload *upload, struct slice bytes) {
    struct error *err = append(upload, bytes);
    upload->has_gap |= err != NULL;
    return naming_write(upload->objects, upload->path, err);
}

static struct error *finish(struct upload *upload) {
    struct slice rest = buffer_slice(&upload->pending);
    TRY(check_not_cancelled(upload->objects->cancelled));
    if (upload->has_gap) return error_new(ERR_IO, "a part of it has failed");
    if (upload->parts_sent == 0)
        return write_whole(upload->objects, upload->path, rest, REPLACE_IT);
    if (rest.size) TRY(send_part(upload, rest));
    return ops_of(upload->objects)->complete(upload);
}

static void end_upload(struct upload *upload, bool completed) {
    ops_of(upload->objects)->end_upload(upload, completed);
    buffer_release(&upload->pending);
    free(upload->path);
    free(upload);
}

struct error *upload_finish(struct upload *upload) {
    struct error *err = naming_write(upload->objects, upload->path, finish(upload));
    end_upload(upload, !err);
    return err;
}

void upload_abandon(struct upload *upload) {
    if (upload) end_upload(upload, false);
}
