#include "master/placement.h"

#include <string.h>

#include "base/alloc.h"
#include "base/error.h"

enum scope { IN_RANGE, IN_TABLE, IN_CLUSTER, SCOPE_COUNT };

struct load {
    size_t replicas[SCOPE_COUNT], leaders[SCOPE_COUNT];
};

bool placement_is_cheaper(struct placement_cost a, struct placement_cost b) {
    for (size_t i = 0; i < COUNT_OF(a.terms); i++)
        if (a.terms[i] != b.terms[i]) return a.terms[i] < b.terms[i];
    return false;
}

/* What it costs to add a server to a tablet that has the first count of its replicas. */
static struct placement_cost cost_of(const struct placement_request *request,
                                     const struct load *load, size_t server, const size_t *tablet,
                                     size_t count) {
    if (count == 0)
        return (struct placement_cost){{load->leaders[IN_RANGE], load->leaders[IN_TABLE],
                                        load->replicas[IN_TABLE], load->leaders[IN_CLUSTER],
                                        load->replicas[IN_CLUSTER]}};
    size_t same_server = 0, same_rack = 0;
    for (size_t i = 0; i < count; i++) {
        same_server += tablet[i] == server;
        same_rack += strcmp(request->servers[tablet[i]].rack, request->servers[server].rack) == 0;
    }
    /* Of equals, the next after the tablet's last server, so that tablets do not all pair up. */
    size_t distance = server - tablet[count - 1]; /* Wraps around. */
    return (struct placement_cost){{same_server, same_rack, load->replicas[IN_RANGE],
                                    load->replicas[IN_TABLE], load->replicas[IN_CLUSTER],
                                    distance}};
}

static void add_replica(const struct placement_request *request, struct load *loads, size_t *tablet,
                        size_t count) {
    size_t best = 0;
    struct placement_cost lowest = cost_of(request, &loads[0], 0, tablet, count);
    for (size_t server = 1; server < request->server_count; server++) {
        struct placement_cost cost = cost_of(request, &loads[server], server, tablet, count);
        if (!placement_is_cheaper(cost, lowest)) continue;
        best = server;
        lowest = cost;
    }
    tablet[count] = best;
    for (size_t scope = 0; scope < SCOPE_COUNT; scope++) {
        loads[best].replicas[scope]++;
        loads[best].leaders[scope] += count == 0;
    }
}

void placement_choose(const struct placement_request *request, size_t *chosen) {
    size_t replication = request->replication;
    CHECK(replication >= 1 && replication <= request->server_count);
    struct load *loads AUTO_FREE = xcalloc(request->server_count, sizeof *loads);
    for (size_t i = 0; i < request->server_count; i++) {
        loads[i].replicas[IN_CLUSTER] = request->servers[i].replicas;
        loads[i].leaders[IN_CLUSTER] = request->servers[i].leaders;
        loads[i].replicas[IN_TABLE] = request->servers[i].own_replicas;
        loads[i].leaders[IN_TABLE] = request->servers[i].own_leaders;
    }
    for (size_t range = 0; range < request->range_count; range++) {
        size_t tablets = request->range_sizes[range];
        for (size_t i = 0; i < request->server_count; i++)
            loads[i].replicas[IN_RANGE] = loads[i].leaders[IN_RANGE] = 0;
        /* All leaders first: they do the most work, and followers can even out what is left. */
        for (size_t i = 0; i < tablets; i++)
            add_replica(request, loads, chosen + i * replication, 0);
        for (size_t i = 0; i < tablets; i++)
            for (size_t count = 1; count < replication; count++)
                add_replica(request, loads, chosen + i * replication, count);
        chosen += tablets * replication;
    }
}
