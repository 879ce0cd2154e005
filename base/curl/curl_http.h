/* curl_http.h: env_http on libcurl, for env_uv_options. It is a library of its own, so that libpuku
 * brings no libcurl into other people's programs.
 *
 * Each thread keeps its connections until it ends. The usual proxy variables are heeded, but never
 * for a loopback address. */
#pragma once

#include "base/http.h"

enum {
    HTTP_CONNECT_LIMIT_S = 10,
    HTTP_STALL_LIMIT_S = 30, /* Without a byte in either direction. */
};

http_fn curl_http;
