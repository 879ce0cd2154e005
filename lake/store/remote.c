#include "lake/store/remote.h"

#include "base/utf8.h"

enum { MAX_QUOTED_BYTES = 300 };

static bool may_pass(const struct error *err) {
    return error_is(err, ERR_NETWORK) || error_is(err, ERR_TIMEOUT) ||
           error_is(err, ERR_UNAVAILABLE);
}

bool retry_after(struct retry *retry, struct error **err) {
    struct env *env = retry->objects->env;
    if (!may_pass(*err) || ++retry->failures == RETRY_ATTEMPTS) return false;
    uint64_t patience_ms = retry->objects->patience_s * UINT64_C(1000) ?: RETRY_PATIENCE_MS;
    if (env_now_ms(env) - retry->started_ms >= patience_ms) return false;
    error_free(*err);
    uint64_t longest_ms = (uint64_t)RETRY_FIRST_PAUSE_MS << (retry->failures - 1);
    uint64_t pause_ms = longest_ms - env_random(env) % (longest_ms / 2);
    *err = env_sleep_ms(env, pause_ms, retry->objects->cancelled);
    return !*err;
}

struct error *remote_request(struct objects *objects, const struct http_request *request,
                             struct http_response *response) {
    struct http_request limited = *request;
    limited.silence_s = objects->patience_s;
    struct error *err = env_http(objects->env, &limited, response);
    bool is_open = err || response->status / 100 == 5; /* As from a gateway that gave up. */
    objects->has_doubts |= is_open && strcmp(request->method, "GET") != 0;
    return err;
}

void remote_take_body(struct http_response *response, struct buffer *out) {
    buffer_release(out);
    *out = response->body;
    response->body = (struct buffer){0};
}

enum error_code code_of_status(unsigned status) {
    switch (status) {
    case 408:
    case 429:
    case 500:
    case 502:
    case 503:
    case 504: return ERR_UNAVAILABLE;
    case 507: return ERR_NO_SPACE;
    default: return ERR_IO;
    }
}

const char *quote_server(struct arena *arena, const char *text) {
    size_t size = 0;
    while (size < MAX_QUOTED_BYTES && (uint8_t)text[size] >= ' ') {
        size_t next = utf8_first_size(slice_of(text + size, strnlen(text + size, 4)));
        if (next == 0) break;
        size += next;
    }
    return arena_text(arena, slice_of(text, size));
}
