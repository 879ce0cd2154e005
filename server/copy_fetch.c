/* The receiving side of a copy. It works in rounds, one piece at a time:
 *
 *     wait for a turn, recall, then  begin, prepare, (pace, read, write)*, begin again...
 *
 * A round fetches what the folder lacks of the source's latest image. While it runs the source
 * flushes and compacts, and the leader's log may move past the image. The next round then fetches
 * only the new files. Rounds go on for as long as the log cannot take over, or they shrink fast.
 *
 * After trouble on the way, the fetch begins again with the same source, whose files no other
 * replica shares. It waits for that one about as long as fetching it all again would take. */
#include <inttypes.h>

#include "base/checksum.h"
#include "base/files.h"
#include "base/log.h"
#include "server/copy.h"
#include "server/copy_limits.h"
#include "server/copy_stage.h"

enum { CALL_TIMEOUT_MS = 30000, RETRY_MS = 500, MIN_PATIENCE_MS = 2000, MAX_PATIENCE_MS = 45000 };

enum step { STEP_RECALL, STEP_BEGIN, STEP_PREPARE, STEP_PACE, STEP_READ, STEP_WRITE, STEP_FINISH };

struct fetch {
    struct server *server;
    struct copy_order *order; /* NULL once it has ended, if a call is still out. */
    struct id group;
    struct env *loop;
    done_fn *done;
    void *arg;

    enum step next;
    struct copy_turn turn;
    struct timer timer;
    bool has_turn, is_calling, is_cancelled;

    struct stage stage;
    struct arena arena; /* Of the stage's files. */
    struct id loan;     /* Zero until the source has pinned an image. */
    size_t file;
    struct blob_slice piece; /* Owns a reference between a read and its write. */

    uint64_t held_bytes;  /* In the folder. */
    uint64_t round_bytes; /* What the folder lacked when this round began. */
    bool is_whole;        /* The folder has all of the order's image. */
    unsigned rounds, haste;
    uint64_t give_up_ms; /* On this source; 0 while all goes well. */
};

static void fetch_resume(void *arg, struct error *err);

static void go_to(struct fetch *fetch, enum step step) {
    fetch->next = step;
    fetch_resume(fetch, NULL);
}

static void wake(void *arg) {
    fetch_resume(arg, NULL);
}

/* Calls */

static size_t piece_size(const struct fetch *fetch) {
    const struct staged_file *file = &fetch->stage.files[fetch->file];
    return MIN(file->size - file->present, fetch->stage.piece_bytes);
}

static void call_source(struct fetch *fetch, const struct rpc_method *method, rpc_reply_fn *done) {
    Puku__CopyRequest request = PUKU__COPY_REQUEST__INIT;
    request.group_id = pb_id(&fetch->group);
    if (method == &RPC_COPY_BEGIN) {
        PB_SET(&request, borrower_id, pb_id(&fetch->server->id));
        PB_SET(&request, above_index, fetch->order->above_index);
    } else {
        PB_SET(&request, copy_id, pb_id(&fetch->loan));
    }
    if (method == &RPC_COPY_READ) {
        PB_SET(&request, file, (uint32_t)fetch->file);
        PB_SET(&request, offset, fetch->stage.files[fetch->file].present);
        PB_SET(&request, size, (uint32_t)piece_size(fetch));
        PB_SET(&request, haste, fetch->haste);
    }
    fetch->is_calling |= method != &RPC_COPY_END;
    rpc_channel_call(server_channel(fetch->server, fetch->loop, &fetch->stage.source), method,
                     &request, (struct rpc_options){.timeout_ms = CALL_TIMEOUT_MS}, done, fetch);
}

static void ignore_reply(void *arg UNUSED, const struct rpc_reply *reply UNUSED,
                         struct error *err) {
    error_free(err);
}

/* Nothing waits for this: if it is lost, the image expires. */
static void return_loan(struct fetch *fetch) {
    if (!id_is_zero(fetch->loan)) call_source(fetch, &RPC_COPY_END, ignore_reply);
    fetch->loan = (struct id){0};
}

static void fetch_free(struct fetch *fetch) {
    return_loan(fetch);
    blob_unref(fetch->piece.blob);
    arena_release(&fetch->arena);
    free(fetch);
}

/* Says whether the fetch still waits for the call. */
static bool call_ended(struct fetch *fetch, struct error *err) {
    fetch->is_calling = false;
    if (fetch->order) return true;
    error_free(err);
    fetch_free(fetch);
    return false;
}

/* The source or the way to it has failed. */
static void retry(struct fetch *fetch, struct error *err, bool is_hopeless) {
    uint64_t now_ms = env_now_ms(fetch->loop);
    uint64_t worth_ms = fetch->held_bytes * 1000 / fetch->server->copy_limits->rate;
    if (!fetch->give_up_ms)
        fetch->give_up_ms = now_ms + MIN(MIN_PATIENCE_MS + worth_ms, MAX_PATIENCE_MS);
    if (is_hopeless || now_ms >= fetch->give_up_ms || !fetch->stage.folder) {
        if (address_equal(&fetch->stage.source, &fetch->order->from)) {
            fetch_resume(fetch, err);
            return;
        }
        log_info("the copy of group %s turns to the leader: %s", id_format(fetch->group).text,
                 err->text);
        return_loan(fetch);
        fetch->stage.source = fetch->order->from;
        fetch->held_bytes = fetch->give_up_ms = fetch->rounds = 0;
    }
    error_free(err);
    fetch->next = STEP_BEGIN;
    env_timer_start(fetch->loop, &fetch->timer, RETRY_MS, wake, fetch);
}

/* Rounds */

static struct error *check_image(const struct fetch *fetch, const Puku__CopyBeginReply *image) {
    if (image->index <= fetch->order->above_index)
        return error_new(ERR_UNAVAILABLE, "its checkpoint is too old for this replica");
    if (image->n_files > 0 && !fetch->stage.folder)
        return error_new(ERR_INVALID, "its checkpoint has files, and none were expected");
    for (size_t i = 0; i < image->n_files; i++) {
        const char *name = image->files[i]->name;
        if (name[0] == '\0' || name[0] == '.' || strchr(name, '/') || image->files[i]->size == 0)
            return error_new(ERR_INVALID, "\"%s\" cannot be one of a checkpoint's files", name);
    }
    return NULL;
}

/* A file that comes without its checksum matches nothing that is here. */
static void take_image(struct fetch *fetch, const Puku__CopyBeginReply *image) {
    struct stage *stage = &fetch->stage;
    fetch->is_whole = false;
    fetch->order->index = image->index;
    fetch->order->manifest.size = 0;
    put_bytes(&fetch->order->manifest, pb_slice(image->manifest));
    arena_release(&fetch->arena);
    stage->piece_bytes = MIN(fetch->server->copy_limits->piece_bytes, image->piece_bytes ?: MIB);
    stage->files = ARENA_NEW(&fetch->arena, struct staged_file, image->n_files);
    stage->file_count = image->n_files;
    for (size_t i = 0; i < image->n_files; i++) {
        const Puku__CopyBeginReply__File *file = image->files[i];
        stage->files[i] = (struct staged_file){
            arena_text(&fetch->arena, slice_of_text(file->name)), file->size,
            .checksum = file->has_checksum ? file->checksum : env_random(fetch->loop)};
    }
}

static uint64_t new_bytes(const struct stage *stage, const Puku__CopyBeginReply *image) {
    struct map held CLEANUP(map_release) = {0};
    for (size_t i = 0; i < stage->file_count; i++)
        map_put(&held, slice_of_text(stage->files[i].name), &stage->files[i]);
    uint64_t bytes = 0;
    for (size_t i = 0; i < image->n_files; i++) {
        const struct staged_file *file = map_get(&held, slice_of_text(image->files[i]->name));
        if (!file || file->checksum != image->files[i]->checksum) bytes += image->files[i]->size;
    }
    return bytes;
}

static bool log_can_take_over(const struct fetch *fetch) {
    return fetch->is_whole && fetch->order->index > fetch->order->above_index;
}

/* A rate below that at which the source writes files would never do. These bytes stand in for the
 * log, which no rate holds back either. */
static void hasten(struct fetch *fetch) {
    if (fetch->haste == COPY_MAX_HASTE) return;
    fetch->haste++;
    log_warn("group %s changes faster than --copy-rate; its copy goes on at %u times that",
             id_format(fetch->group).text, 1U << fetch->haste);
}

static void consider_image(struct fetch *fetch, const Puku__CopyBeginReply *image) {
    bool gains = new_bytes(&fetch->stage, image) <= fetch->round_bytes / 2;
    if (log_can_take_over(fetch) && (!gains || image->index <= fetch->order->index)) {
        go_to(fetch, STEP_FINISH);
        return;
    }
    /* The first round may have been the last of an earlier fetch, and is no measure. */
    if (fetch->is_whole && !gains && fetch->rounds > 1) hasten(fetch);
    take_image(fetch, image);
    go_to(fetch, fetch->stage.folder ? STEP_PREPARE : STEP_FINISH);
}

static void on_image(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct fetch *fetch = arg;
    if (!err)
        err = id_from_pb(((const Puku__CopyBeginReply *)reply->message)->copy_id, &fetch->loan);
    if (!call_ended(fetch, err)) return;
    if (!err) err = check_image(fetch, reply->message);
    if (!err) {
        consider_image(fetch, reply->message);
    } else if (log_can_take_over(fetch)) {
        error_free(err);
        go_to(fetch, STEP_FINISH);
    } else {
        retry(fetch, err,
              err->code == ERR_NOT_FOUND || err->code == ERR_CORRUPT || err->code == ERR_INVALID);
    }
}

static void count_progress(struct fetch *fetch) {
    struct copy_order *order = fetch->order;
    order->copied_bytes = order->copy_bytes = 0;
    for (size_t i = 0; i < fetch->stage.file_count; i++) {
        order->copied_bytes += fetch->stage.files[i].present;
        order->copy_bytes += fetch->stage.files[i].size;
    }
    fetch->held_bytes = order->copied_bytes;
}

static void on_prepared(void *arg, struct error *err) {
    struct fetch *fetch = arg;
    if (err) fetch->stage.file_count = 0; /* It is reported as no copy at all. */
    count_progress(fetch);
    fetch->file = 0;
    fetch->round_bytes = fetch->order->copy_bytes - fetch->held_bytes;
    if (fetch->round_bytes)
        log_info("copying group %s from %s: %" PRIu64 " of %" PRIu64 " bytes are here already",
                 id_format(fetch->group).text, address_format(&fetch->stage.source).text,
                 fetch->held_bytes, fetch->order->copy_bytes);
    fetch_resume(fetch, err);
}

/* Pieces */

static void pace(struct fetch *fetch) {
    const struct stage *stage = &fetch->stage;
    count_progress(fetch);
    while (fetch->file < stage->file_count &&
           stage->files[fetch->file].present == stage->files[fetch->file].size)
        fetch->file++;
    if (fetch->file < stage->file_count) {
        uint64_t wait_ms =
            copy_limits_pace(fetch->server->copy_limits, COPY_IN, env_now_us(fetch->loop),
                             piece_size(fetch), fetch->haste);
        env_timer_start(fetch->loop, &fetch->timer, wait_ms, wake, fetch);
        return;
    }
    fetch->is_whole = true;
    fetch->rounds++;
    go_to(fetch, log_can_take_over(fetch) && !fetch->round_bytes ? STEP_FINISH : STEP_BEGIN);
}

/* A source that does not know of sizes may give more, and gives no checksums to resume by. */
static struct error *accept_piece(struct fetch *fetch, const struct rpc_reply *reply) {
    const struct staged_file *file = &fetch->stage.files[fetch->file];
    struct slice bytes = reply->sidecar_count == 1 ? reply->sidecars[0].bytes : (struct slice){0};
    if (bytes.size < piece_size(fetch) || bytes.size > file->size - file->present ||
        checksum(bytes) != ((const Puku__CopyReadReply *)reply->message)->checksum)
        return error_new(ERR_NETWORK, "part of a file was damaged on the way");
    fetch->piece = (struct blob_slice){blob_ref(reply->frame), bytes};
    return NULL;
}

static void on_piece(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct fetch *fetch = arg;
    if (!call_ended(fetch, err)) return;
    if (!err) err = accept_piece(fetch, reply);
    if (err) {
        retry(fetch, err, false);
        return;
    }
    fetch->give_up_ms = 0;
    fetch_resume(fetch, NULL);
}

/* Jobs */

static struct error *recall(void *arg) {
    struct fetch *fetch = arg;
    fetch->held_bytes = stage_recall(&fetch->stage);
    return NULL;
}

/* What a disk failed to take is not to be trusted, and a full one needs the room. */
static struct error *clear_after(const struct stage *stage, struct error *err) {
    if (err && err->code != ERR_BUSY) error_free(files_remove_dir(stage->env, stage->folder));
    return err;
}

static struct error *prepare(void *arg) {
    struct fetch *fetch = arg;
    return clear_after(&fetch->stage, stage_make_ready(&fetch->stage));
}

static struct error *write_piece(void *arg) {
    struct fetch *fetch = arg;
    struct stage *stage = &fetch->stage;
    struct error *err = stage_append(stage, &stage->files[fetch->file], fetch->piece.bytes);
    blob_unref(fetch->piece.blob);
    fetch->piece.blob = NULL;
    return clear_after(stage, err);
}

/* The whole */

static void fetch_finish(struct fetch *fetch, struct error *err) {
    env_timer_stop(fetch->loop, &fetch->timer);
    if (fetch->has_turn) copy_turn_end(fetch->server->copy_limits);
    err = error_wrap(err, "could not copy from %s", address_format(&fetch->stage.source).text);
    env_post_done(fetch->loop, fetch->done, fetch->arg, err);
    fetch->order->fetch = NULL;
    fetch->order = NULL;
    if (!fetch->is_calling) fetch_free(fetch);
}

static void fetch_resume(void *arg, struct error *err) {
    struct fetch *fetch = arg;
    struct env *loop = fetch->loop;
    if (!err && fetch->is_cancelled) err = error_new(ERR_CANCELLED, "the copy was called off");
    if (err) fetch->next = STEP_FINISH;
    switch (fetch->next++) {
    case STEP_RECALL: env_work(loop, LANE_BACKGROUND, recall, fetch_resume, fetch); break;
    case STEP_BEGIN: call_source(fetch, &RPC_COPY_BEGIN, on_image); break;
    case STEP_PREPARE: env_work(loop, LANE_BACKGROUND, prepare, on_prepared, fetch); break;
    case STEP_PACE: pace(fetch); break;
    case STEP_READ: call_source(fetch, &RPC_COPY_READ, on_piece); break;
    case STEP_WRITE:
        fetch->next = STEP_PACE;
        env_work(loop, LANE_BACKGROUND, write_piece, fetch_resume, fetch);
        break;
    case STEP_FINISH: fetch_finish(fetch, err); break;
    }
}

static void on_turn(void *arg) {
    struct fetch *fetch = arg;
    fetch->has_turn = true;
    fetch->stage.source = fetch->order->from;
    go_to(fetch, fetch->stage.folder ? STEP_RECALL : STEP_BEGIN);
}

void copy_fetch(struct server *server, struct copy_order *order, done_fn *done, void *arg) {
    struct env *loop = server_loop(server, order->group);
    struct fetch *fetch =
        NEW(struct fetch, server, order, order->group, loop, done, arg,
            .stage = {loop, order->folder, order->spare_bytes, .source = order->from});
    order->fetch = fetch;
    fetch->turn = (struct copy_turn){loop, on_turn, .arg = fetch};
    copy_turn_await(server->copy_limits, &fetch->turn);
}

void copy_cancel(struct copy_order *order) {
    struct fetch *fetch = order->fetch;
    if (!fetch) return;
    fetch->is_cancelled = true;
    if (fetch->is_calling || timer_pending(&fetch->timer) ||
        copy_turn_withdraw(fetch->server->copy_limits, &fetch->turn))
        fetch_resume(fetch, NULL);
}
