/* The giving side of a copy. An image stays pinned while its reader keeps calling. */
#include "base/checksum.h"
#include "server/copy.h"

enum { CHUNK_BYTES = 1 << 20, IDLE_MS = 60000, MAX_LOANS_PER_LOOP = 16 };

struct lender {
    struct server *server;
    copy_pin_fn *pin;
    void *arg;
    struct map loans[]; /* For each loop: copy id -> struct loan. */
};

struct loan {
    struct id id;
    struct env *loop;
    struct map *loans;
    struct arena arena;
    struct copy_image image;
    struct timer expiry;
    struct rpc_call *reading; /* A job has the loan while this is set. */
    uint64_t checksum;        /* Of what it has read. */
};

static void end_loan(void *arg) {
    struct loan *loan = arg;
    env_timer_stop(loan->loop, &loan->expiry);
    map_remove(loan->loans, id_slice(&loan->id));
    if (loan->image.release) loan->image.release(loan->image.arg);
    arena_release(&loan->arena);
    free(loan);
}

static void describe(const struct loan *loan, struct rpc_call *call) {
    const struct copy_image *image = &loan->image;
    Puku__CopyBeginReply reply = PUKU__COPY_BEGIN_REPLY__INIT;
    reply.copy_id = pb_id(&loan->id);
    reply.index = image->index;
    reply.manifest = pb_bytes(image->manifest);
    reply.n_files = image->file_count;
    reply.files =
        pb_new_list(&call->arena, &puku__copy_begin_reply__file__descriptor, reply.n_files);
    for (size_t i = 0; i < image->file_count; i++) {
        reply.files[i]->name = (char *)image->files[i].name;
        reply.files[i]->size = image->files[i].size;
    }
    rpc_call_reply(call, &reply);
}

static struct error *begin_loan(struct lender *lender, struct env *loop, struct id group,
                                struct rpc_call *call) {
    struct map *loans = &lender->loans[loop->loop_index];
    if (map_count(loans) >= MAX_LOANS_PER_LOOP)
        return error_new(ERR_BUSY, "too many copies are under way");
    struct loan *loan = NEW(struct loan, .id = id_random(loop), .loop = loop, .loans = loans);
    struct error *err = lender->pin(lender->arg, group, &loan->arena, &loan->image);
    if (err) {
        end_loan(loan);
        return err;
    }
    map_put(loans, id_slice(&loan->id), loan);
    env_timer_start(loop, &loan->expiry, IDLE_MS, end_loan, loan);
    describe(loan, call);
    return NULL;
}

static struct error *read_chunk(void *arg) {
    struct loan *loan = arg;
    const Puku__CopyRequest *request = loan->reading->request;
    const struct copy_file *wanted = &loan->image.files[request->file];
    size_t size = MIN(wanted->size - request->offset, CHUNK_BYTES);
    struct buffer chunk CLEANUP(buffer_release) = {0};
    char *path AUTO_FREE = xformat("%s/%s", loan->image.folder, wanted->name);
    struct file *file;
    TRY(env_open(loan->loop, path, FILE_READ, &file));
    struct error *err = file_read(file, request->offset, buffer_extend(&chunk, size), size);
    file_close(file);
    TRY(err);

    loan->checksum = checksum(buffer_slice(&chunk));
    rpc_call_attach(loan->reading, &chunk);
    return NULL;
}

static void on_chunk_read(void *arg, struct error *err) {
    struct loan *loan = arg;
    Puku__CopyReadReply reply = PUKU__COPY_READ_REPLY__INIT;
    reply.checksum = loan->checksum;
    if (err)
        rpc_call_fail(loan->reading, err);
    else
        rpc_call_reply(loan->reading, &reply);
    loan->reading = NULL;
    env_timer_start(loan->loop, &loan->expiry, IDLE_MS, end_loan, loan);
}

static struct error *serve(struct lender *lender, struct rpc_call *call) {
    const Puku__CopyRequest *request = call->request;
    struct id group;
    TRY(id_from_pb(request->group_id, &group));
    struct env *loop = server_loop(lender->server, group);
    if (call->method == &RPC_COPY_BEGIN) return begin_loan(lender, loop, group, call);

    struct loan *loan = map_get(&lender->loans[loop->loop_index], pb_slice(request->copy_id));
    if (!loan) return error_new(ERR_NOT_FOUND, "the copy has expired");
    if (loan->reading) return error_new(ERR_BUSY, "the copy's last read is not done");
    if (call->method == &RPC_COPY_END) {
        end_loan(loan);
        rpc_call_reply(call, NULL);
        return NULL;
    }
    if (request->file >= loan->image.file_count ||
        request->offset > loan->image.files[request->file].size)
        return error_new(ERR_INVALID, "the image has no such file or offset");
    loan->reading = call;
    env_timer_stop(loop, &loan->expiry);
    env_work(loop, LANE_BACKGROUND, read_chunk, on_chunk_read, loan);
    return NULL;
}

static void serve_on_loop(void *arg, struct rpc_call *call) {
    struct error *err = serve(arg, call);
    if (err) rpc_call_fail(call, err);
}

static void route(void *arg, struct rpc_call *call) {
    struct lender *lender = arg;
    struct id group;
    struct error *err = id_from_pb(((const Puku__CopyRequest *)call->request)->group_id, &group);
    if (err)
        rpc_call_fail(call, err);
    else
        server_dispatch(lender->server, group, call, serve_on_loop, lender);
}

void copy_serve(struct server *server, copy_pin_fn *pin, void *arg) {
    static const struct rpc_handler handlers[] = {
        {&RPC_COPY_BEGIN, route}, {&RPC_COPY_READ, route}, {&RPC_COPY_END, route}};
    struct lender *lender =
        xcalloc(1, sizeof *lender + server->env->loop_count * sizeof(struct map));
    *lender = (struct lender){server, pin, arg};
    rpc_server_add(server->rpc, handlers, COUNT_OF(handlers), 0, lender);
}
