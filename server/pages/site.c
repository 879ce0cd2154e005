#include "server/pages/site.h"

#include <inttypes.h>

#include "base/checksum.h"

/* Only our own files run, and no string can become markup. */
#define POLICY                                                                                     \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "            \
    "require-trusted-types-for 'script'; trusted-types 'none'"

#define NO_SUCH_PAGE "there is no such page"

void site_refuse(struct http_call *call, unsigned status, const char *reason) {
    http_call_reply(call, status, "text/plain; charset=utf-8",
                    slice_of_text(arena_format(&call->arena, "%s\n", reason)));
}

bool site_admits(struct http_call *call, size_t segments) {
    if (call->path.count != segments) {
        site_refuse(call, 404, NO_SUCH_PAGE);
        return false;
    }
    if (strcmp(call->method, "GET") == 0 || strcmp(call->method, "HEAD") == 0) return true;
    http_call_add_header(call, "Allow", "GET, HEAD");
    site_refuse(call, 405, "the pages and their API only read: use GET");
    return false;
}

static const char *type_of(const char *name) {
    static const struct {
        const char *suffix, *type;
    } types[] = {
        {".html", "text/html; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strcmp(strrchr(name, '.'), types[i].suffix) == 0) return types[i].type;
    UNREACHABLE();
}

/* A browser asks each time whether its copy is still good, so an upgrade shows at once. */
static void send_file(struct http_call *call, const char *name) {
    const struct site_file *file = SITE_FILES;
    while (file->name && strcmp(file->name, name) != 0) file++;
    if (!file->name) {
        site_refuse(call, 404, NO_SUCH_PAGE);
        return;
    }
    const char *tag = arena_format(&call->arena, "\"%016" PRIx64 "\"", checksum(file->bytes));
    const char *held = http_call_header(call, "If-None-Match");
    http_call_add_header(call, "ETag", tag);
    http_call_add_header(call, "Cache-Control", "no-cache");
    http_call_add_header(call, "Content-Security-Policy", POLICY);
    http_call_add_header(call, "Referrer-Policy", "no-referrer");
    if (held && strstr(held, tag))
        http_call_reply(call, 304, NULL, (struct slice){0});
    else
        http_call_reply(call, 200, type_of(name), file->bytes);
}

static void handle_index(void *arg UNUSED, struct http_call *call) {
    if (site_admits(call, 0)) send_file(call, "index.html");
}

static void handle_asset(void *arg UNUSED, struct http_call *call) {
    if (site_admits(call, 1)) send_file(call, call->path.items[0]);
}

void site_add(struct http_server *server) {
    http_server_add(server, "", RIGHT_OPEN, handle_index, NULL);
    http_server_add(server, "/assets", RIGHT_OPEN, handle_asset, NULL);
}
