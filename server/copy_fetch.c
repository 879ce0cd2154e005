/* The receiving side of a copy: one chunk at a time, so its memory is one chunk. */
#include "base/checksum.h"
#include "base/files.h"
#include "server/copy.h"

enum { CALL_TIMEOUT_MS = 30000, RETRY_MS = 500, TRIES_PER_CHUNK = 4 };

enum fetch_step { FETCH_BEGIN, FETCH_CLEAR, FETCH_READ, FETCH_WRITE, FETCH_FINISH };

struct fetch {
    struct copy_order *order;
    struct env *loop;
    struct rpc_channel *channel;
    enum fetch_step next;
    done_fn *done;
    void *arg;

    struct arena arena;
    struct slice copy_id; /* Set once the other side has pinned an image. */
    struct copy_file *files;
    size_t file_count;

    size_t file_index;
    uint64_t offset;
    struct file *file;
    unsigned failures; /* In reading this chunk. */
    struct timer retry;
    struct blob_slice chunk; /* Owns a reference between a read and its write. */
};

static void fetch_resume(void *arg, struct error *err);

static void call_source(struct fetch *fetch, const struct rpc_method *method, rpc_reply_fn *done) {
    Puku__CopyRequest request = PUKU__COPY_REQUEST__INIT;
    request.group_id = pb_id(&fetch->order->group);
    PB_SET(&request, copy_id, pb_bytes(fetch->copy_id));
    PB_SET(&request, file, (uint32_t)fetch->file_index);
    PB_SET(&request, offset, fetch->offset);
    rpc_channel_call(fetch->channel, method, &request,
                     (struct rpc_options){.timeout_ms = CALL_TIMEOUT_MS}, done, fetch);
}

static struct error *accept_image(struct fetch *fetch, const Puku__CopyBeginReply *image) {
    struct copy_order *order = fetch->order;
    fetch->copy_id = arena_copy(&fetch->arena, pb_slice(image->copy_id));
    if (image->index <= order->above_index)
        return error_new(ERR_UNAVAILABLE, "its checkpoint is no newer than this replica");
    if (image->n_files > 0 && !order->folder)
        return error_new(ERR_INVALID, "its checkpoint has files, and none were expected");
    order->index = image->index;
    put_bytes(&order->manifest, pb_slice(image->manifest));
    fetch->files = ARENA_NEW(&fetch->arena, struct copy_file, image->n_files);
    fetch->file_count = image->n_files;
    for (size_t i = 0; i < image->n_files; i++) {
        const char *name = image->files[i]->name;
        if (name[0] == '\0' || name[0] == '.' || strchr(name, '/'))
            return error_new(ERR_INVALID, "\"%s\" is not the name of a file in a folder", name);
        fetch->files[i].name = arena_text(&fetch->arena, slice_of_text(name));
        fetch->files[i].size = image->files[i]->size;
    }
    return NULL;
}

static void on_image(void *arg, const struct rpc_reply *reply, struct error *err) {
    fetch_resume(arg, err ? err : accept_image(arg, reply->message));
}

static struct error *clear_folder(void *arg) {
    struct fetch *fetch = arg;
    if (!fetch->order->folder) return NULL;
    TRY(files_remove_dir(fetch->loop, fetch->order->folder));
    return files_make_dirs(fetch->loop, fetch->order->folder);
}

static struct error *accept_chunk(struct fetch *fetch, const struct rpc_reply *reply) {
    uint64_t left = fetch->files[fetch->file_index].size - fetch->offset;
    struct slice bytes = reply->sidecar_count == 1 ? reply->sidecars[0].bytes : (struct slice){0};
    if (bytes.size > left || (bytes.size == 0 && left > 0) ||
        checksum(bytes) != ((const Puku__CopyReadReply *)reply->message)->checksum)
        return error_new(ERR_CORRUPT, "part of a file was damaged on the way");
    fetch->chunk = (struct blob_slice){blob_ref(reply->frame), bytes};
    return NULL;
}

static void read_again(void *arg) {
    fetch_resume(arg, NULL);
}

/* One hiccup should not cost all that has been fetched. */
static void on_chunk(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct fetch *fetch = arg;
    if (!err) err = accept_chunk(fetch, reply);
    fetch->failures = err ? fetch->failures + 1 : 0;
    if (err && err->code != ERR_NOT_FOUND && fetch->failures < TRIES_PER_CHUNK) {
        error_free(err);
        env_timer_start(fetch->loop, &fetch->retry, RETRY_MS, read_again, fetch);
    } else {
        fetch_resume(fetch, err);
    }
}

static struct error *write_chunk(void *arg) {
    struct fetch *fetch = arg;
    const struct copy_file *wanted = &fetch->files[fetch->file_index];
    char *path AUTO_FREE = xformat("%s/%s", fetch->order->folder, wanted->name);
    if (!fetch->file) TRY(env_open(fetch->loop, path, FILE_CREATE, &fetch->file));
    TRY(file_write(fetch->file, fetch->offset, fetch->chunk.bytes));
    fetch->offset += fetch->chunk.bytes.size;
    blob_unref(fetch->chunk.blob);
    fetch->chunk.blob = NULL;
    if (fetch->offset < wanted->size) return NULL;

    TRY(file_sync(fetch->file));
    file_close(fetch->file);
    fetch->file = NULL;
    fetch->offset = 0;
    if (++fetch->file_index < fetch->file_count) return NULL;
    return env_sync_dir(fetch->loop, fetch->order->folder);
}

/* Nothing waits for CopyEnd: if it is lost, the image expires. */
static void ignore_reply(void *arg UNUSED, const struct rpc_reply *reply UNUSED,
                         struct error *err) {
    error_free(err);
}

static void fetch_finish(struct fetch *fetch, struct error *err) {
    if (fetch->copy_id.size) call_source(fetch, &RPC_COPY_END, ignore_reply);
    err = error_wrap(err, "could not copy from %s", address_format(&fetch->order->from).text);
    env_post_done(fetch->loop, fetch->done, fetch->arg, err);
    file_close(fetch->file);
    blob_unref(fetch->chunk.blob);
    arena_release(&fetch->arena);
    free(fetch);
}

static void fetch_resume(void *arg, struct error *err) {
    struct fetch *fetch = arg;
    if (fetch->next > FETCH_CLEAR && !fetch->chunk.blob)
        fetch->next = fetch->file_index < fetch->file_count ? FETCH_READ : FETCH_FINISH;
    if (err) fetch->next = FETCH_FINISH;
    switch (fetch->next++) {
    case FETCH_BEGIN: call_source(fetch, &RPC_COPY_BEGIN, on_image); break;
    case FETCH_CLEAR:
        env_work(fetch->loop, LANE_BACKGROUND, clear_folder, fetch_resume, fetch);
        break;
    case FETCH_READ: call_source(fetch, &RPC_COPY_READ, on_chunk); break;
    case FETCH_WRITE:
        env_work(fetch->loop, LANE_BACKGROUND, write_chunk, fetch_resume, fetch);
        break;
    case FETCH_FINISH: fetch_finish(fetch, err); break;
    }
}

void copy_fetch(struct server *server, struct copy_order *order, done_fn *done, void *arg) {
    struct env *loop = server_loop(server, order->group);
    fetch_resume(NEW(struct fetch, .order = order, .loop = loop, .done = done, .arg = arg,
                     .channel = server_channel(server, loop, &order->from)),
                 NULL);
}
