/* http.c: a simulated process's HTTP requests, which the test answers. */
#include "base/http.h"

#include "base/sim/world.h"

enum { HOPS_EACH_WAY = 10 }; /* A store is further away than a peer. */

void sim_set_http(struct sim *sim, sim_http_fn *answer, void *arg) {
    sim->answer_http = answer;
    sim->answer_http_arg = arg;
}

static struct error *travel(struct process *process) {
    if (!process->dead) sim_yield(process->sim, HOPS_EACH_WAY * process->sim->delays.network_us);
    return process->dead ? error_new(ERR_CANCELLED, "the process has crashed") : NULL;
}

struct error *sim_http(struct env *env, const struct http_request *request,
                       struct http_response *response) {
    struct process *process = loop_of(env)->process;
    struct sim *sim = process->sim;
    TRY(travel(process));
    if (!sim->answer_http) return error_new(ERR_NETWORK, "connection refused");
    sim_record(sim, slice_of_text(request->url));
    sim_record(sim, request->body);
    TRY(sim->answer_http(sim->answer_http_arg, process->machine, request, response));
    TRY(travel(process));
    if (http_succeeded(response) && response->body.size > request->limit)
        return error_new(ERR_CORRUPT, "it is longer than %zu bytes", request->limit);
    return check_not_cancelled(request->cancelled);
}
