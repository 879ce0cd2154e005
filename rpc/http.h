/* http.h: a small HTTP/1.1 server, with keep-alive. It lives as long as its process. A connection's
 * requests are answered one at a time, and one that is malformed or too large costs its connection.
 *
 * Threads: set a server up from one thread. Handlers run on the loop that it was made with, and a
 * call may be answered from any thread. */
#pragma once

#include "base/env.h"

enum {
    HTTP_MAX_HEAD_BYTES = 16 << 10,  /* The request line and the headers. More is a 431. */
    HTTP_MAX_BODY_BYTES = 256 << 10, /* More is a 413. */
    HTTP_MAX_CONNECTIONS = 256,      /* Any further one is closed at once. */
    HTTP_PATIENCE_MS = 60000,        /* For a whole request to arrive, or a reply to be taken. */
};

/* All of this is good until the call is answered. */
struct http_call {
    const char *method; /* "GET" and so on. Answer "HEAD" as "GET": the body is left out for you. */
    /* The decoded segments after the route's prefix, none of them empty. They may hold any byte but
     * NUL, also a "/". */
    struct names path;
    struct slice query; /* As it was sent: see url_parameter. */
    struct slice body;
    struct arena arena; /* Free for the handler to use. */
};

/* Must see to it that the call is answered, once. */
typedef void http_handler_fn(void *arg, struct http_call *call);

struct http_server;

struct http_server *http_server_new(struct env *env);
/* Borrows prefix, such as "/v1", or "" for all. It matches whole segments, the longest that matches
 * wins, and with none the answer is 404. */
void http_server_add(struct http_server *server, const char *prefix, http_handler_fn *handle,
                     void *arg);
/* Takes the port; 0 is replaced by the one chosen. Requests get a 503 at first. */
MUST_USE struct error *http_server_listen(struct http_server *server, struct address *address);
void http_server_serve(struct http_server *server); /* Nothing may be added afterwards. */
void http_server_free(struct http_server *server);  /* If it never listened, or env has stopped. */

/* Copies body and ends the call, also if its connection has gone. A 204 has no body, and type may
 * be NULL where there is none. */
void http_call_reply(struct http_call *call, unsigned status, const char *type, struct slice body);
