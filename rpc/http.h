/* http.h: a small HTTP/1.1 server, with keep-alive. It lives as long as its process. A connection's
 * requests are answered one at a time, and one that is malformed or too large costs its connection.
 *
 * Behind a gate with TLS it speaks only HTTPS, and "Authorization: Bearer JWT" says who calls. A
 * route that needs a right answers 401 without a good token, and 403 to a user who lacks the right.
 * Without TLS and on loopback, a request for any host name but localhost gets a 421: it
 * comes from a page of another site, whose name was made to point here.
 *
 * Threads: set a server up from one thread. Handlers run on the loop that it was made with, and a
 * call may be answered from any thread. */
#pragma once

#include "base/env.h"
#include "rpc/caller.h"

enum {
    HTTP_MAX_HEAD_BYTES = 16 << 10,  /* The request line and the headers. More is a 431. */
    HTTP_MAX_BODY_BYTES = 256 << 10, /* More is a 413. */
    /* A further one takes the place of one that waits on its peer, or else is closed. */
    HTTP_MAX_CONNECTIONS = 256,
    HTTP_REQUEST_MS = 10000,  /* For a whole request, from its first byte or from connecting. */
    HTTP_PATIENCE_MS = 60000, /* For a reply to be taken, and then for the next request to begin. */
};

/* All of this is good until the call is answered. */
struct http_call {
    const char *method; /* "GET" and so on. Answer "HEAD" as "GET": the body is left out for you. */
    /* The decoded segments after the route's prefix, none of them empty. They may hold any byte but
     * NUL, also a "/". */
    struct names path;
    struct slice query; /* As it was sent: see url_parameter. */
    struct slice body;
    const struct caller *caller; /* Nobody, on a route that is open. */
    struct arena arena;          /* Free for the handler to use. */
};

/* Must see to it that the call is answered, once. */
typedef void http_handler_fn(void *arg, struct http_call *call);

struct http_server;

struct http_server *http_server_new(struct env *env);
/* Borrows gate. Without this, which must precede listening, anyone may use every route. */
void http_server_guard(struct http_server *server, const struct gate *gate);
/* Borrows prefix, such as "/v1", or "" for all. It matches whole segments, the longest that matches
 * wins, and with none the answer is 404. The right is no level: a route about tables takes
 * RIGHT_USER, and checks each table. */
void http_server_add(struct http_server *server, const char *prefix, enum right right,
                     http_handler_fn *handle, void *arg);
/* Takes the port; 0 is replaced by the one chosen. Requests get a 503 at first. */
MUST_USE struct error *http_server_listen(struct http_server *server, struct address *address);
/* Any thread: the requests whose token it has refused. One that has none is only being asked. */
uint64_t http_server_failed_authentications(const struct http_server *server);
void http_server_serve(struct http_server *server); /* Nothing may be added afterwards. */
void http_server_free(struct http_server *server);  /* If it never listened, or env has stopped. */

/* The value of the request's first header of that name, in any case; or NULL. */
const char *http_call_header(struct http_call *call, const char *name);
/* Copies one more header into the reply. Neither part may hold a line break. */
void http_call_add_header(struct http_call *call, const char *name, const char *value);

/* Ends the call with the status and text for a failed check of its caller, and consumes err. */
void http_call_deny(struct http_call *call, struct error *err);
/* Copies body and ends the call, also if its connection has gone. A 204 or 304 has no body, and
 * type may be NULL where there is none. */
void http_call_reply(struct http_call *call, unsigned status, const char *type, struct slice body);
