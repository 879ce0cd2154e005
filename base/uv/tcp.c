/* Streams over TCP.
 *
 *     RESOLVING -> CONNECTING -> OPEN -> CLOSING     (an accepted stream starts OPEN)
 *
 * Any state may go to CLOSING. The stream is freed once both its handle and its name lookup are
 * done with it, and every write has been told its outcome.
 *
 * A write that the socket takes at once bypasses libuv's queue, which would cost two more system
 * calls to say that it is empty again. */
#include <stdio.h>

#include "base/uv/process.h"

enum { KEEPALIVE_S = 30 };

enum tcp_state { RESOLVING, CONNECTING, OPEN, CLOSING };

struct tcp {
    struct stream stream;
    struct link link;
    enum tcp_state state;
    uv_tcp_t handle;
    uv_getaddrinfo_t lookup;
    uv_connect_t connect;
    unsigned holds; /* The handle, the lookup, and the task that is posted for sent. */
    const struct stream_handler *handler;
    void *arg;
    bool paused;
    struct list waiting; /* Writes that libuv has not been given. */
    size_t queued;       /* Those that it has. */
    struct list sent;    /* Those that it was not needed for. */
    struct error *cause; /* Why it is closing. */
};

struct write {
    uv_write_t request;
    struct link link;
    done_fn *done;
    void *arg;
    unsigned count;
    uv_buf_t parts[];
};

static struct tcp *tcp_of(struct stream *stream) {
    return CONTAINER_OF(stream, struct tcp, stream);
}

static struct error *network_error(int status) {
    if (status == UV_EOF) return error_new(ERR_NETWORK, "connection closed by the other side");
    if (status == UV_ECANCELED) return error_new(ERR_NETWORK, "connection closed");
    if (status == UV_EAI_NONAME || status == UV_EAI_NODATA)
        return error_new(ERR_NETWORK, "no host has that name");
    if (status == UV_EAI_AGAIN || status == UV_EAI_FAIL)
        return error_new(ERR_NETWORK, "its name could not be looked up");
    return error_new(ERR_NETWORK, "%s", uv_strerror(status));
}

static void finish_write(struct write *write, int status) {
    write->done(write->arg, status ? network_error(status) : NULL);
    free(write);
}

static void drop_hold(struct tcp *tcp) {
    if (--tcp->holds > 0) return;
    struct loop *loop = loop_of(tcp->stream.env);
    for (struct write *write; (write = LIST_POP(&tcp->waiting, struct write, link));)
        finish_write(write, UV_ECANCELED);
    list_remove(&loop->streams, &tcp->link);
    tcp->handler->closed(tcp->arg, tcp->cause);
    free(tcp);
    atomic_fetch_sub(&loop->process->unfinished, 1);
}

static void on_closed(uv_handle_t *handle) {
    drop_hold(handle->data);
}

/* A status of 0 is a close that this side asked for. */
static void shut(struct tcp *tcp, int status) {
    if (tcp->state == CLOSING) return;
    if (tcp->state == RESOLVING && tcp->holds > 1) uv_cancel((uv_req_t *)&tcp->lookup);
    tcp->state = CLOSING;
    tcp->cause = status ? network_error(status) : NULL;
    uv_close((uv_handle_t *)&tcp->handle, on_closed);
}

static void on_space(uv_handle_t *handle, size_t suggested UNUSED, uv_buf_t *out) {
    struct tcp *tcp = handle->data;
    size_t size = 0;
    out->base = (char *)tcp->handler->space(tcp->arg, &size);
    out->len = size;
}

static void on_read(uv_stream_t *handle, ssize_t size, const uv_buf_t *space UNUSED) {
    struct tcp *tcp = handle->data;
    if (size < 0) shut(tcp, (int)size);
    if (size > 0 && tcp->state == OPEN) tcp->handler->received(tcp->arg, (size_t)size);
}

static void update_reading(struct tcp *tcp) {
    if (tcp->state != OPEN || !tcp->handler) return;
    uv_stream_t *handle = (uv_stream_t *)&tcp->handle;
    int status = tcp->paused ? uv_read_stop(handle) : uv_read_start(handle, on_space, on_read);
    if (status && status != UV_EALREADY) shut(tcp, status);
}

static void finish_sent(struct tcp *tcp) {
    struct list sent = tcp->sent;
    tcp->sent = (struct list){0};
    LIST_EACH (write, &sent, struct write, link) finish_write(write, 0);
}

static void on_sent(void *arg) {
    finish_sent(arg);
    drop_hold(arg);
}

static void on_written(uv_write_t *request, int status) {
    struct tcp *tcp = request->handle->data;
    finish_sent(tcp); /* They came first. */
    tcp->queued--;
    if (status) shut(tcp, status);
    finish_write(CONTAINER_OF(request, struct write, request), status);
}

/* Empties the parts as far as the socket takes them now. A failure is left for libuv to meet. */
static bool send_at_once(struct tcp *tcp, struct write *write) {
    int taken = uv_try_write((uv_stream_t *)&tcp->handle, write->parts, write->count);
    if (taken < 0) return false;
    size_t left = (size_t)taken, whole = 0;
    for (; whole < write->count && left >= write->parts[whole].len; whole++)
        left -= write->parts[whole].len;
    if (whole == write->count) return true;
    write->count -= (unsigned)whole;
    memmove(write->parts, write->parts + whole, write->count * sizeof *write->parts);
    write->parts[0].base += left;
    write->parts[0].len -= left;
    return false;
}

static void note_sent(struct tcp *tcp, struct write *write) {
    list_remove(&tcp->waiting, &write->link);
    list_push(&tcp->sent, &write->link);
    if (tcp->sent.count > 1) return;
    tcp->holds++;
    env_post(tcp->stream.env, on_sent, tcp);
}

static void send_waiting(struct tcp *tcp) {
    while (tcp->state == OPEN && tcp->waiting.first) {
        struct write *write = LIST_PEEK(&tcp->waiting, struct write, link);
        if (tcp->queued == 0 && send_at_once(tcp, write)) {
            note_sent(tcp, write);
            continue;
        }
        int status = uv_write(&write->request, (uv_stream_t *)&tcp->handle, write->parts,
                              write->count, on_written);
        if (status) {
            shut(tcp, status);
        } else {
            list_remove(&tcp->waiting, &write->link);
            tcp->queued++;
        }
    }
}

static void become_open(struct tcp *tcp, int status) {
    if (status) shut(tcp, status);
    if (tcp->state == CLOSING) return;
    tcp->state = OPEN;
    uv_tcp_nodelay(&tcp->handle, 1);
    uv_tcp_keepalive(&tcp->handle, 1, KEEPALIVE_S);
    update_reading(tcp);
    send_waiting(tcp);
}

static void start(struct stream *stream, const struct stream_handler *handler, void *arg) {
    struct tcp *tcp = tcp_of(stream);
    tcp->handler = handler;
    tcp->arg = arg;
    update_reading(tcp);
}

static void set_paused(struct stream *stream, bool paused) {
    tcp_of(stream)->paused = paused;
    update_reading(tcp_of(stream));
}

static void write_parts(struct stream *stream, const struct slice *parts, size_t count,
                        done_fn *done, void *arg) {
    struct write *write = xmalloc(sizeof *write + (count + 1) * sizeof(uv_buf_t));
    *write = (struct write){.done = done, .arg = arg, .count = (unsigned)MAX(count, 1)};
    write->parts[0] = (uv_buf_t){0};
    for (size_t i = 0; i < count; i++)
        write->parts[i] = (uv_buf_t){.base = (char *)parts[i].data, .len = parts[i].size};
    list_push(&tcp_of(stream)->waiting, &write->link);
    send_waiting(tcp_of(stream));
}

static void close_stream(struct stream *stream) {
    shut(tcp_of(stream), 0);
}

static struct tcp *tcp_new(struct loop *loop) {
    static const struct stream_ops ops = {start, set_paused, write_parts, close_stream};
    struct tcp *tcp = NEW(struct tcp, .stream = {&ops, .env = &loop->env}, .holds = 1);
    CHECK(uv_tcp_init(&loop->uv, &tcp->handle) == 0);
    tcp->handle.data = tcp;
    list_push(&loop->streams, &tcp->link);
    atomic_fetch_add(&loop->process->unfinished, 1);
    return tcp;
}

struct stream *tcp_adopt(struct loop *loop, int socket) {
    struct tcp *tcp = tcp_new(loop);
    become_open(tcp, uv_tcp_open(&tcp->handle, socket));
    struct sockaddr_storage peer;
    if (getpeername(socket, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0)
        tcp->stream.peer = ip_of_socket_address((struct sockaddr *)&peer);
    return &tcp->stream;
}

static void on_connected(uv_connect_t *request, int status) {
    become_open(CONTAINER_OF(request, struct tcp, connect), status);
}

static void dial(struct tcp *tcp, const struct sockaddr *peer) {
    tcp->state = CONNECTING;
    int status = uv_tcp_connect(&tcp->connect, &tcp->handle, peer, on_connected);
    if (status) shut(tcp, status);
}

static void on_resolved(uv_getaddrinfo_t *request, int status, struct addrinfo *results) {
    struct tcp *tcp = CONTAINER_OF(request, struct tcp, lookup);
    if (status) shut(tcp, status);
    if (tcp->state == RESOLVING) dial(tcp, preferred_address(results)->ai_addr);
    uv_freeaddrinfo(results);
    drop_hold(tcp);
}

static void resolve(struct tcp *tcp, const struct address *address) {
    char port[8];
    snprintf(port, sizeof port, "%u", address->port);
    int status = uv_getaddrinfo(tcp->handle.loop, &tcp->lookup, on_resolved, address->host, port,
                                &(struct addrinfo){.ai_socktype = SOCK_STREAM});
    if (status)
        shut(tcp, status);
    else
        tcp->holds++;
}

struct stream *tcp_connect(struct env *env, const struct address *address) {
    struct tcp *tcp = tcp_new(loop_of(env));
    struct sockaddr_in numeric;
    if (loop_of(env)->stopping)
        shut(tcp, UV_ECANCELED);
    else if (uv_ip4_addr(address->host, address->port, &numeric) == 0)
        dial(tcp, (struct sockaddr *)&numeric);
    else
        resolve(tcp, address);
    return &tcp->stream;
}

void tcp_close_all(struct loop *loop) {
    LIST_EACH (tcp, &loop->streams, struct tcp, link) shut(tcp, UV_ECANCELED);
}
