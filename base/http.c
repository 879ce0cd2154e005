#include "base/http.h"

#include <strings.h>

#include "base/nowait.h"
#include "base/text.h"

struct error *env_http(struct env *env, const struct http_request *request,
                       struct http_response *response) {
    response->status = 0;
    response->headers.size = response->body.size = 0;
    TRY(nowait_check());
    TRY(check_not_cancelled(request->cancelled));
    return env->ops->http(env, request, response);
}

void http_response_release(struct http_response *response) {
    buffer_release(&response->headers);
    buffer_release(&response->body);
}

struct slice http_header(const struct http_response *response, const char *name) {
    size_t size = strlen(name);
    for (struct slice rest = buffer_slice(&response->headers); rest.size;) {
        struct slice line = slice_take_until(&rest, '\n'), key = slice_take_until(&line, ':');
        if (key.size == size && strncasecmp((const char *)key.data, name, size) == 0)
            return slice_trim(line);
    }
    return (struct slice){0};
}
