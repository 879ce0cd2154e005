/* site.h: the pages' files. cmake/embed.cmake compiles those in site/ into the program as they are.
 * They hold no data, so anybody may have them. Threads: any. */
#pragma once

#include "rpc/http.h"

struct site_file {
    const char *name; /* NULL after the last. */
    struct slice bytes;
};

extern const struct site_file SITE_FILES[];

void site_add(struct http_server *server);

/* Answers the call, and gives false, unless it only reads and has that many segments after its
 * route. */
bool site_admits(struct http_call *call, size_t segments);
void site_refuse(struct http_call *call, unsigned status, const char *reason);
