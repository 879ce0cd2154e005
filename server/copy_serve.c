/* The giving side of a copy. An image stays pinned while its reader keeps calling. */
#include "base/checksum.h"
#include "server/copy.h"
#include "server/copy_limits.h"
#include "server/copy_stage.h"

enum { IDLE_MS = 60000, MAX_LOANS = 32 };

struct lender {
    struct server *server;
    copy_pin_fn *pin;
    void *arg;
    struct map loans[]; /* For each loop: copy id -> struct loan. */
};

struct loan {
    struct id id, group, borrower;
    struct lender *lender;
    struct env *loop;
    struct arena arena;
    struct copy_image image;
    struct timer timer;    /* For the call's share of the rate, or else for expiry. */
    struct rpc_call *call; /* A job may have the loan while this is set. */
    bool is_over;          /* It ends with that call. */
    uint64_t checksum;     /* Of the piece that was read. */
    Puku__CopyBeginReply__File **files;
};

static struct map *loans_of(struct lender *lender, const struct env *loop) {
    return &lender->loans[loop->loop_index];
}

static void end_loan(void *arg) {
    struct loan *loan = arg;
    loan->is_over = true;
    if (loan->call) return;
    env_timer_stop(loan->loop, &loan->timer);
    map_remove(loans_of(loan->lender, loan->loop), id_slice(&loan->id));
    loan->lender->server->copy_limits->loans--;
    if (loan->image.release) loan->image.release(loan->image.arg);
    arena_release(&loan->arena);
    free(loan);
}

static void answer(struct loan *loan, const void *reply, struct error *err) {
    if (err)
        rpc_call_fail(loan->call, err);
    else
        rpc_call_reply(loan->call, reply);
    loan->call = NULL;
    env_timer_start(loan->loop, &loan->timer, loan->is_over ? 0 : IDLE_MS, end_loan, loan);
}

/* Beginning */

/* A file whose end cannot be read gets no checksum, and its trouble shows when it is fetched. */
static struct error *list_files(void *arg) {
    struct loan *loan = arg;
    const struct copy_image *image = &loan->image;
    loan->files = pb_new_list(&loan->call->arena, &puku__copy_begin_reply__file__descriptor,
                              image->file_count);
    for (size_t i = 0; i < image->file_count; i++) {
        Puku__CopyBeginReply__File *file = loan->files[i];
        char *path AUTO_FREE = xformat("%s/%s", image->folder, image->files[i].name);
        file->name = (char *)image->files[i].name;
        file->size = image->files[i].size;
        file->has_checksum = copy_file_checksum(loan->loop, path, file->size, &file->checksum);
    }
    return NULL;
}

static void on_listed(void *arg, struct error *err) {
    struct loan *loan = arg;
    Puku__CopyBeginReply reply = PUKU__COPY_BEGIN_REPLY__INIT;
    reply.copy_id = pb_id(&loan->id);
    reply.index = loan->image.index;
    reply.manifest = pb_bytes(loan->image.manifest);
    reply.n_files = loan->image.file_count;
    reply.files = loan->files;
    PB_SET(&reply, piece_bytes, (uint32_t)loan->lender->server->copy_limits->piece_bytes);
    answer(loan, &reply, err);
}

/* A borrower that begins again has no use for its last image, and may have forgotten it. */
static void recall_loans(struct map *loans, struct id group, struct id borrower) {
    MAP_EACH (entry, loans) {
        struct loan *loan = entry->value;
        if (id_equal(loan->group, group) && id_equal(loan->borrower, borrower)) end_loan(loan);
    }
}

static struct error *begin_loan(struct lender *lender, struct env *loop, struct id group,
                                struct rpc_call *call) {
    const Puku__CopyRequest *request = call->request;
    struct id id = id_random(loop), borrower = id;
    if (request->has_borrower_id) TRY(id_from_pb(request->borrower_id, &borrower));
    recall_loans(loans_of(lender, loop), group, borrower);

    struct loan *loan = NEW(struct loan, id, group, borrower, lender, .loop = loop);
    struct error *err = lender->server->copy_limits->loans++ < MAX_LOANS
                            ? lender->pin(lender->arg, group, &loan->arena, &loan->image)
                            : error_new(ERR_BUSY, "too many copies are under way");
    if (err) {
        end_loan(loan);
        return err;
    }
    if (loan->image.index <= request->above_index && loan->image.outdated)
        loan->image.outdated(loan->image.arg);
    map_put(loans_of(lender, loop), id_slice(&loan->id), loan);
    loan->call = call;
    env_work(loop, LANE_BACKGROUND, list_files, on_listed, loan);
    return NULL;
}

/* Reading */

static size_t piece_size(const struct loan *loan) {
    const Puku__CopyRequest *request = loan->call->request;
    size_t most = loan->lender->server->copy_limits->piece_bytes;
    return MIN(loan->image.files[request->file].size - request->offset,
               MIN(request->size ?: most, most));
}

static struct error *read_piece(void *arg) {
    struct loan *loan = arg;
    const Puku__CopyRequest *request = loan->call->request;
    struct slice bytes;
    TRY(loan->image.read(loan->image.arg, request->file, request->offset, piece_size(loan),
                         &bytes));
    struct buffer piece CLEANUP(buffer_release) = {0};
    put_bytes(&piece, bytes);
    loan->checksum = checksum(bytes);
    rpc_call_attach(loan->call, &piece);
    return NULL;
}

static void on_piece_read(void *arg, struct error *err) {
    struct loan *loan = arg;
    const Puku__CopyRequest *request = loan->call->request;
    Puku__CopyReadReply reply = PUKU__COPY_READ_REPLY__INIT;
    reply.checksum = loan->checksum;
    if (err) loan->image.unreadable(loan->image.arg, request->file, err);
    answer(loan, &reply, err);
}

static void on_paced(void *arg) {
    struct loan *loan = arg;
    env_work(loan->loop, LANE_BACKGROUND, read_piece, on_piece_read, loan);
}

static struct error *begin_read(struct loan *loan, struct rpc_call *call) {
    const Puku__CopyRequest *request = call->request;
    if (loan->call) return error_new(ERR_BUSY, "the copy's last read is not done");
    if (request->file >= loan->image.file_count ||
        request->offset >= loan->image.files[request->file].size)
        return error_new(ERR_INVALID, "the image has no such file or offset");
    loan->call = call;
    uint64_t wait_ms =
        copy_limits_pace(loan->lender->server->copy_limits, COPY_OUT, env_now_us(loan->loop),
                         piece_size(loan), MIN(request->haste, COPY_MAX_HASTE));
    env_timer_start(loan->loop, &loan->timer, wait_ms, on_paced, loan);
    return NULL;
}

/* Calls */

static struct error *serve(struct lender *lender, struct rpc_call *call) {
    const Puku__CopyRequest *request = call->request;
    struct id group;
    TRY(id_from_pb(request->group_id, &group));
    struct env *loop = server_loop(lender->server, group);
    if (call->method == &RPC_COPY_BEGIN) return begin_loan(lender, loop, group, call);

    struct loan *loan = map_get(loans_of(lender, loop), pb_slice(request->copy_id));
    if (!loan || loan->is_over) return error_new(ERR_NOT_FOUND, "the copy has expired");
    if (call->method == &RPC_COPY_READ) return begin_read(loan, call);
    end_loan(loan);
    rpc_call_reply(call, NULL);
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
