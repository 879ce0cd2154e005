/* api.h: the JSON API that the pages read, as docs/pages.md describes it. A route answers from
 * memory and from bulletins, so none waits on its loop, and every list is cut into windows.
 *
 * Owner: it lasts as long as the process. Threads: the first loop, once it is set up. */
#pragma once

#include "rpc/activity.h"
#include "server/pages/bulletin.h"
#include "server/pages/json.h"
#include "server/server.h"

/* A master has both bulletins, and a tablet server the first. */
enum api_source { SOURCE_ACTIVITY, SOURCE_CHECK, SOURCE_COUNT };
enum { NEEDS_ACTIVITY = 1 << SOURCE_ACTIVITY, NEEDS_CHECK = 1 << SOURCE_CHECK };

struct api {
    struct server *server;
    void *owner; /* The master or the tablet server. */
    struct bulletin sources[SOURCE_COUNT];
};

struct api_call {
    struct api *api;
    const struct api_route *route;
    struct http_call *http;
    const void *editions[SOURCE_COUNT]; /* Those that the route needs. */
    json_t *out;                        /* An object, to be filled. */
    enum api_source awaited;
};

struct api_route {
    const char *path;
    enum right right;
    unsigned needs;
    /* ERR_INVALID is a 400, ERR_DENIED a 403, ERR_NOT_FOUND a 404, and any other a 503. */
    struct error *(*answer)(struct api_call *call);
};

/* Adds the pages' files, and the routes that both kinds of server have. Borrows api. */
void api_add_common(struct api *api);
void api_add(struct api *api, const struct api_route *routes, size_t count); /* Borrows both. */

/* Leaves *out alone if the query has no such parameter. */
MUST_USE struct error *api_text(struct api_call *call, const char *name, const char **out);
/* The same for one that must be among the choices, which end in NULL. Gives its index. */
MUST_USE struct error *api_choice(struct api_call *call, const char *name,
                                  const char *const *choices, size_t *out);
bool api_may_see(const struct api_call *call, const char *table);
/* A table's name must pass this before it is looked up, or the answer tells that it exists. */
MUST_USE struct error *api_check_sight(const struct api_call *call, const char *table);

/* The part of a list that a call asks for, by offset and limit. */
struct window {
    size_t offset, limit;
    size_t total; /* Of the items so far. */
};

MUST_USE struct error *api_window(struct api_call *call, struct window *out);
/* Counts the next item, and says whether it is to be listed. */
bool window_admits(struct window *window);
/* Puts the list, which it takes over, into the reply under that name. */
void api_put_window(struct api_call *call, const struct window *window, const char *name,
                    json_t *list);
