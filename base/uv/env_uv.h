/* env_uv.h: the real environment. Each loop is a libuv loop on a thread of its own; a lane's
 * workers start with its first job. These threads block all signals. */
#pragma once

#include "base/env.h"

struct env_uv_options {
    size_t loops;    /* 0: one for every two cores. */
    bool skip_fsync; /* Syncs do nothing: data survives the process, but not the machine. */
    http_fn *http;   /* curl_http, in a program that links it. Without one, env_http fails. */
};

/* Gives the first loop. Use env_post to get onto it. */
MUST_USE struct error *env_uv_start(const struct env_uv_options *options, struct env **out);
/* Closes listeners and streams, waits for jobs and posted tasks, drops timers and frees all.
 * Call it from a thread that is not env's. */
void env_uv_stop(struct env *env);
