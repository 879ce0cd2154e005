#include "client/core/route.h"

static struct route_replica *find(struct route *route, const struct address *address) {
    VEC_EACH (replica, &route->replicas)
        if (address_equal(&replica->address, address)) return replica;
    return NULL;
}

void route_set(struct route *route, const struct address *addresses, size_t count) {
    struct route old = *route;
    memset(&route->replicas, 0, sizeof route->replicas);
    route->guess = 0;
    for (size_t i = 0; i < count; i++) {
        const struct route_replica *known = find(&old, &addresses[i]);
        VEC_PUSH(&route->replicas, known ? *known : (struct route_replica){addresses[i], 0});
        if (known && known == &old.replicas.items[old.guess]) route->guess = i;
    }
    route_release(&old);
}

void route_add(struct route *route, const struct address *address) {
    if (!find(route, address)) VEC_PUSH(&route->replicas, (struct route_replica){*address, 0});
}

void route_prefer(struct route *route, const struct address *address) {
    struct route_replica *replica = find(route, address);
    if (!replica) return;
    replica->avoid_until_ms = 0;
    route->guess = (size_t)(replica - route->replicas.items);
}

bool route_pick(struct route *route, uint64_t now_ms, struct address *out) {
    size_t count = route->replicas.count;
    for (size_t step = 0; step < count; step++) {
        size_t index = (route->guess + step) % count;
        if (count > 1 && route->replicas.items[index].avoid_until_ms > now_ms) continue;
        route->guess = index;
        *out = route->replicas.items[index].address;
        return true;
    }
    return false;
}

void route_miss(struct route *route, const struct address *address, uint64_t avoid_until_ms) {
    struct route_replica *replica = find(route, address);
    if (!replica) return;
    replica->avoid_until_ms = MAX(replica->avoid_until_ms, avoid_until_ms);
    /* Several calls may miss together, and only the first moves the guess. */
    if (replica == &route->replicas.items[route->guess])
        route->guess = (route->guess + 1) % route->replicas.count;
}

void route_release(struct route *route) {
    VEC_RELEASE(&route->replicas);
}
