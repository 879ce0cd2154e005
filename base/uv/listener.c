/* Listening sockets. libuv cannot move an accepted handle to another loop, so this accepts plain
 * sockets and has each loop adopt its share. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/uv/process.h"

enum { BACKLOG = 1024, ACCEPT_RETRY_MS = 1000 };

struct listener {
    struct link link;
    struct loop *loop;
    int socket;
    uv_poll_t poll;
    struct timer retry;
    accept_fn *accept;
    void *arg;
    size_t accepted_count;
};

struct arrival {
    struct loop *loop;
    int socket;
    accept_fn *accept;
    void *arg;
};

static void welcome(void *arg) {
    struct arrival *arrival AUTO_FREE = arg;
    if (arrival->loop->stopping)
        close(arrival->socket);
    else
        arrival->accept(arrival->arg, tcp_adopt(arrival->loop, arrival->socket));
}

static void watch(void *arg);

static void on_readable(uv_poll_t *poll, int status UNUSED, int events UNUSED) {
    struct listener *listener = CONTAINER_OF(poll, struct listener, poll);
    int socket = accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket >= 0) {
        struct env *env = env_loop(&listener->loop->env, listener->accepted_count++);
        env_post(env, welcome,
                 NEW(struct arrival, loop_of(env), socket, listener->accept, listener->arg));
    } else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
        /* The socket stays readable, so watching it now would spin. */
        log_failure(LOG_WARN, error_from_errno(errno, "accept"),
                    "new connections must wait; raise the limit on open files, or free memory");
        uv_poll_stop(poll);
        env_timer_start(&listener->loop->env, &listener->retry, ACCEPT_RETRY_MS, watch, listener);
    }
}

static void watch(void *arg) {
    struct listener *listener = arg;
    CHECK(uv_poll_start(&listener->poll, UV_READABLE, on_readable) == 0);
}

static void enrol(void *arg) {
    struct listener *listener = arg;
    CHECK(uv_poll_init(&listener->loop->uv, &listener->poll, listener->socket) == 0);
    list_push(&listener->loop->listeners, &listener->link);
    watch(listener);
}

const struct addrinfo *preferred_address(const struct addrinfo *results) {
    for (const struct addrinfo *each = results; each; each = each->ai_next)
        if (each->ai_family == AF_INET) return each;
    return results;
}

/* Gives the socket and its port, or -1 with errno set. */
static int bind_and_listen(const struct addrinfo *where, uint16_t *port) {
    int fd = socket(where->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0) return -1;
    struct sockaddr_in6 bound = {0}; /* The port is in the same place in both families. */
    socklen_t size = sizeof bound;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(fd, where->ai_addr, where->ai_addrlen) || listen(fd, BACKLOG) ||
        getsockname(fd, (struct sockaddr *)&bound, &size)) {
        int cause = errno;
        close(fd);
        errno = cause;
        return -1;
    }
    *port = ntohs(bound.sin6_port);
    return fd;
}

struct error *listener_open(struct env *env, struct address *address, accept_fn *accept,
                            void *arg) {
    struct address_text name = address_format(address);
    char port[8];
    snprintf(port, sizeof port, "%u", address->port);
    struct addrinfo *results, hints = {.ai_socktype = SOCK_STREAM};
    int status = getaddrinfo(address->host, port, &hints, &results);
    if (status)
        return error_new(ERR_INVALID, "could not listen on %s: %s", name.text,
                         gai_strerror(status));
    int fd = bind_and_listen(preferred_address(results), &address->port), cause = errno;
    freeaddrinfo(results);
    if (fd < 0) return error_from_errno(cause, "could not listen on %s", name.text);
    env_post(
        env, enrol,
        NEW(struct listener, .loop = loop_of(env), .socket = fd, .accept = accept, .arg = arg));
    return NULL;
}

static void on_closed(uv_handle_t *handle) {
    struct listener *listener = CONTAINER_OF(handle, struct listener, poll);
    close(listener->socket);
    free(listener);
}

void listener_close_all(struct loop *loop) {
    for (struct listener *each; (each = LIST_POP(&loop->listeners, struct listener, link));) {
        env_timer_stop(&loop->env, &each->retry);
        uv_close((uv_handle_t *)&each->poll, on_closed);
    }
}
