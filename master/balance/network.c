/* The primal-dual method. The flow starts as today's seats, cut or padded on each arc to what costs
 * nothing there. That leaves some nodes with more coming in than going out, and others with less.
 * Each step finds the cheapest paths from the first kind to the second, and sends what it can.
 *
 * Invariant: no arc that can take a unit costs less than the rise in potential along it. So no
 * cycle has a negative cost, and once every node is level no flow is cheaper. */
#include "master/balance/network.h"

#include "base/vec.h"

#define FAR INT64_MAX

struct node {
    int64_t potential, distance;
    int32_t excess;  /* What comes in, less what goes out. */
    int32_t flow;    /* On the arc that joins it to its parent in its tree. */
    uint32_t depth;  /* On its cheapest path, from 1; 0 if it is of no use in this step. */
    uint32_t cursor; /* Its arcs before this one lead nowhere in this step. */
};

struct candidate {
    int64_t distance;
    uint32_t node;
};

/* Nodes are numbered: cells, (item, rack) pairs, items, and last the sink. */
struct network {
    struct seating seating;
    uint32_t server_count, first_pair, first_item, sink;
    struct node *nodes;
    uint64_t *held, *seated; /* Today, and in the flow: for each server, a bit for each item. */
    size_t row_words;
    bool begun;

    uint32_t *queue; /* In a search, the nodes by distance. Afterwards, the path being tried. */
    size_t queued;
    VEC(struct candidate) heap;
};

/* Seats */

static bool has_bit(const struct network *net, const uint64_t *bits, size_t item, size_t server) {
    return bits[server * net->row_words + item / 64] >> (item % 64) & 1;
}

static void flip_bit(const struct network *net, uint64_t *bits, size_t item, size_t server) {
    bits[server * net->row_words + item / 64] ^= (uint64_t)1 << (item % 64);
}

/* The first item, from this one on, that sits on the server. At least end if there is none. */
static uint32_t next_seated(const struct network *net, size_t server, uint32_t item, uint32_t end) {
    while (item < end) {
        uint64_t rest = net->seated[server * net->row_words + item / 64] >> (item % 64);
        if (rest) return item + (uint32_t)__builtin_ctzll(rest);
        item += 64 - item % 64;
    }
    return end;
}

bool network_has_seat(const struct network *net, uint32_t item, uint32_t server) {
    return has_bit(net, net->seated, item, server);
}

/* Nodes */

static uint32_t cell_of(const struct network *net, uint32_t scope, uint32_t server) {
    return scope * net->server_count + server;
}

static uint32_t pair_of(const struct network *net, uint32_t item, uint32_t rack) {
    return net->first_pair + item * net->seating.racks.count + rack;
}

static uint32_t above(const struct network *net, uint32_t scope, uint32_t server) {
    return scope ? cell_of(net, net->seating.scopes[scope].parent, server) : net->sink;
}

/* Arcs. A walk lists those that leave one node and can take a unit. */

struct walk {
    enum { AT_CELL, AT_PAIR, AT_ITEM, AT_SINK } kind;
    uint32_t node;
    uint32_t owner, place; /* A scope and a server, or an item and a rack. */
    uint32_t at, next;     /* The cursors of the present arc, and of the one after it. */
    uint32_t to;
    int64_t cost;
};

static struct walk walk_from(const struct network *net, uint32_t node, uint32_t cursor) {
    struct walk walk = {.kind = AT_SINK, .node = node, .next = cursor};
    if (node < net->first_pair) {
        walk.kind = AT_CELL;
        walk.owner = node / net->server_count;
        walk.place = node % net->server_count;
    } else if (node < net->first_item) {
        walk.kind = AT_PAIR;
        walk.owner = (node - net->first_pair) / net->seating.racks.count;
        walk.place = (node - net->first_pair) % net->seating.racks.count;
    } else if (node < net->sink) {
        walk.kind = AT_ITEM;
        walk.owner = node - net->first_item;
    }
    return walk;
}

static inline bool found(struct walk *walk, uint32_t to, int64_t cost) {
    walk->to = to;
    walk->cost = cost;
    return true;
}

/* What it costs that a cell has this many seats and not one fewer. */
static int64_t cost_of_seat(const struct network *net, uint32_t scope, uint32_t cell, int32_t nth) {
    struct bounds quota = net->seating.quotas[cell];
    return net->seating.scopes[scope].weight *
           (MAX(nth - quota.high, 0) - MAX(quota.low + 1 - nth, 0));
}

static bool found_below(const struct network *net, struct walk *walk, uint32_t scope,
                        uint32_t server) {
    uint32_t cell = cell_of(net, scope, server);
    int32_t flow = net->nodes[cell].flow;
    return flow > 0 && found(walk, cell, -cost_of_seat(net, scope, cell, flow));
}

/* Up, then down to each scope within, and then back to each item that sits here. */
static bool next_from_cell(const struct network *net, struct walk *walk) {
    const struct seating *seating = &net->seating;
    const struct scope *scope = &seating->scopes[walk->owner];
    uint32_t server = walk->place;
    if (walk->next == 0) {
        walk->at = 0;
        walk->next = walk->owner + 1;
        return found(walk, above(net, walk->owner, server),
                     cost_of_seat(net, walk->owner, walk->node, net->nodes[walk->node].flow + 1));
    }
    while (walk->next < scope->end) {
        walk->at = walk->next;
        walk->next = seating->scopes[walk->at].end;
        if (found_below(net, walk, walk->at, server)) return true;
    }
    for (uint32_t item = scope->first_item + walk->next - scope->end;; item++) {
        item = next_seated(net, server, item, scope->end_item);
        if (item >= scope->end_item) return false;
        if (seating->items[item].scope != walk->owner) continue;
        walk->at = scope->end + item - scope->first_item;
        walk->next = walk->at + 1;
        return found(walk, pair_of(net, item, seating->racks.of_server[server]),
                     has_bit(net, net->held, item, server) ? 0 : -1);
    }
}

static inline uint32_t rotated(const struct item *item, uint32_t index, uint32_t count) {
    index += (uint32_t)((uint64_t)item->turn * count >> 32);
    return index < count ? index : index - count;
}

/* On to each of the rack's servers, and then back to the item. */
static inline bool next_from_pair(const struct network *net, struct walk *walk) {
    const struct racks *racks = &net->seating.racks;
    const struct item *item = &net->seating.items[walk->owner];
    uint32_t start = racks->starts[walk->place];
    const uint32_t *servers = item->choices ? item->choices : racks->servers + start;
    uint32_t count = item->choices ? item->choice_count : racks->starts[walk->place + 1] - start;
    while ((walk->at = walk->next++) < count) {
        uint32_t server = servers[rotated(item, walk->at, count)];
        if (!has_bit(net, net->seated, walk->owner, server))
            return found(walk, cell_of(net, item->scope, server),
                         has_bit(net, net->held, walk->owner, server) ? 0 : 1);
    }
    return walk->at == count && net->nodes[walk->node].flow > item->per_rack.low &&
           found(walk, net->first_item + walk->owner, 0);
}

static bool next_from_item(const struct network *net, struct walk *walk) {
    const struct item *item = &net->seating.items[walk->owner];
    uint32_t count = net->seating.racks.count;
    while ((walk->at = walk->next++) < count) {
        uint32_t pair = pair_of(net, walk->owner, rotated(item, walk->at, count));
        if (net->nodes[pair].flow < item->per_rack.high) return found(walk, pair, 0);
    }
    return false;
}

static bool next_from_sink(const struct network *net, struct walk *walk) {
    while ((walk->at = walk->next++) < net->server_count)
        if (found_below(net, walk, 0, walk->at)) return true;
    return false;
}

static inline bool walk_next(const struct network *net, struct walk *walk) {
    switch (walk->kind) {
    case AT_CELL: return next_from_cell(net, walk);
    case AT_PAIR: return next_from_pair(net, walk);
    case AT_ITEM: return next_from_item(net, walk);
    case AT_SINK: return next_from_sink(net, walk);
    }
    return false;
}

/* By how much the present arc costs more than the rise in potential. */
static inline int64_t slack(const struct network *net, const struct walk *walk) {
    return walk->cost + net->nodes[walk->node].potential - net->nodes[walk->to].potential;
}

static void send_unit(struct network *net, uint32_t from, uint32_t to) {
    struct walk tail = walk_from(net, from, 0), head = walk_from(net, to, 0);
    if (tail.kind == AT_PAIR && head.kind == AT_CELL)
        flip_bit(net, net->seated, tail.owner, head.place);
    else if (tail.kind == AT_CELL && head.kind == AT_PAIR)
        flip_bit(net, net->seated, head.owner, tail.place);
    else if (tail.kind == AT_ITEM)
        net->nodes[to].flow++;
    else if (tail.kind == AT_PAIR)
        net->nodes[from].flow--;
    else if (tail.kind == AT_CELL && to == above(net, tail.owner, tail.place))
        net->nodes[from].flow++;
    else
        net->nodes[to].flow--;
}

/* The search: Dijkstra's, with a queue for the arcs without slack, as most of those taken are. */

static void heap_push(struct network *net, struct candidate candidate) {
    VEC_PUSH(&net->heap, candidate);
    struct candidate *heap = net->heap.items;
    size_t i = net->heap.count - 1;
    for (; i > 0 && heap[(i - 1) / 2].distance > candidate.distance; i = (i - 1) / 2)
        heap[i] = heap[(i - 1) / 2];
    heap[i] = candidate;
}

static struct candidate heap_pop(struct network *net) {
    struct candidate *heap = net->heap.items, top = heap[0], last = heap[--net->heap.count];
    size_t i = 0;
    for (size_t child; (child = 2 * i + 1) < net->heap.count; i = child) {
        child += child + 1 < net->heap.count && heap[child + 1].distance < heap[child].distance;
        if (heap[child].distance >= last.distance) break;
        heap[i] = heap[child];
    }
    heap[i] = last;
    return top;
}

static void queue_nearest(struct network *net) {
    CHECK(net->heap.count > 0); /* Quotas can be missed, and the rack rule can be kept. */
    int64_t distance = net->heap.items[0].distance;
    while (net->heap.count > 0 && net->heap.items[0].distance == distance) {
        uint32_t node = heap_pop(net).node;
        if (net->nodes[node].distance == distance) net->queue[net->queued++] = node;
    }
}

static void look_around(struct network *net, uint32_t node) {
    const struct node *from = &net->nodes[node];
    for (struct walk walk = walk_from(net, node, 0); walk_next(net, &walk);) {
        struct node *to = &net->nodes[walk.to];
        int64_t distance = from->distance + slack(net, &walk);
        if (distance >= to->distance) continue;
        to->distance = distance;
        to->depth = from->depth + 1;
        if (distance == from->distance)
            net->queue[net->queued++] = walk.to;
        else
            heap_push(net, (struct candidate){distance, walk.to});
    }
}

/* Moves the potentials so that a path without slack leads to each node that lacks flow. Returns
 * false if there is no such node. */
static bool search(struct network *net) {
    size_t lacking = 0;
    net->queued = net->heap.count = 0;
    for (uint32_t i = 0; i <= net->sink; i++) {
        struct node *node = &net->nodes[i];
        node->distance = node->excess > 0 ? 0 : FAR;
        node->depth = node->excess > 0;
        node->cursor = 0;
        lacking += node->excess < 0;
        if (node->excess > 0) net->queue[net->queued++] = i;
    }
    if (lacking == 0) return false;
    for (size_t next = 0, counted = 0; lacking > 0;) {
        if (next < net->queued)
            look_around(net, net->queue[next++]);
        else
            queue_nearest(net);
        for (; counted < net->queued; counted++)
            lacking -= net->nodes[net->queue[counted]].excess < 0;
    }
    int64_t farthest = net->nodes[net->queue[net->queued - 1]].distance;
    for (size_t i = 0; i < net->queued; i++)
        net->nodes[net->queue[i]].potential += net->nodes[net->queue[i]].distance - farthest;
    return true;
}

/* Sending: Dinic's blocking flow, over the arcs without slack that lead deeper. */

static bool advance(struct network *net, uint32_t node, uint32_t *to) {
    struct node *from = &net->nodes[node];
    for (struct walk walk = walk_from(net, node, from->cursor); walk_next(net, &walk);) {
        if (net->nodes[walk.to].depth <= from->depth || slack(net, &walk) != 0) continue;
        from->cursor = walk.at;
        *to = walk.to;
        return true;
    }
    from->depth = 0;
    return false;
}

static bool send_from(struct network *net, uint32_t source) {
    uint32_t *path = net->queue;
    size_t last = 0;
    path[0] = source;
    while (net->nodes[path[last]].excess >= 0) {
        if (advance(net, path[last], &path[last + 1]))
            last++;
        else if (last-- == 0)
            return false;
    }
    for (size_t i = 0; i < last; i++) send_unit(net, path[i], path[i + 1]);
    net->nodes[source].excess--;
    net->nodes[path[last]].excess++;
    return true;
}

/* Life */

struct network *network_new(const struct seating *seating, struct arena *arena) {
    size_t servers = seating->racks.server_count, items = seating->item_count;
    size_t cells = seating->scope_count * servers, pairs = items * seating->racks.count;
    size_t count = cells + pairs + items + 1, row_words = DIV_CEIL(items, 64);
    CHECK(count < UINT32_MAX);
    struct network *net = ARENA_NEW(arena, struct network, 1);
    *net = (struct network){.seating = *seating,
                            .server_count = (uint32_t)servers,
                            .first_pair = (uint32_t)cells,
                            .first_item = (uint32_t)(cells + pairs),
                            .sink = (uint32_t)count - 1,
                            .nodes = ARENA_NEW(arena, struct node, count),
                            .held = ARENA_NEW(arena, uint64_t, servers * row_words),
                            .seated = ARENA_NEW(arena, uint64_t, servers * row_words),
                            .row_words = row_words,
                            .queue = ARENA_NEW(arena, uint32_t, count + 1)};
    return net;
}

void network_hold(struct network *net, uint32_t item, uint32_t server) {
    flip_bit(net, net->held, item, server);
    flip_bit(net, net->seated, item, server);
    net->nodes[pair_of(net, item, net->seating.racks.of_server[server])].excess--;
    net->nodes[cell_of(net, net->seating.items[item].scope, server)].excess++;
}

void network_fix(struct network *net, uint32_t scope, uint32_t server) {
    net->nodes[cell_of(net, scope, server)].excess++;
    net->nodes[net->sink].excess--;
}

/* Gives each arc of the trees the flow that is nearest to today's, of those that cost nothing. */
static void begin(struct network *net) {
    const struct seating *seating = &net->seating;
    for (uint32_t i = 0; i < seating->item_count; i++) {
        struct node *item = &net->nodes[net->first_item + i];
        item->excess = (int32_t)seating->items[i].seats;
        net->nodes[net->sink].excess -= item->excess;
        for (uint32_t rack = 0; rack < seating->racks.count; rack++) {
            struct node *pair = &net->nodes[pair_of(net, i, rack)];
            pair->flow = bounds_clamp(seating->items[i].per_rack, -pair->excess);
            pair->excess += pair->flow;
            item->excess -= pair->flow;
        }
    }
    for (uint32_t scope = seating->scope_count; scope-- > 0;) {
        for (uint32_t server = 0; server < net->server_count; server++) {
            struct node *cell = &net->nodes[cell_of(net, scope, server)];
            cell->flow = bounds_clamp(seating->quotas[cell_of(net, scope, server)], cell->excess);
            cell->excess -= cell->flow;
            net->nodes[above(net, scope, server)].excess += cell->flow;
        }
    }
    net->begun = true;
}

bool network_step(struct network *net) {
    if (!net->begun) begin(net);
    if (!search(net)) {
        VEC_RELEASE(&net->heap);
        return true;
    }
    for (uint32_t node = 0; node <= net->sink; node++)
        while (net->nodes[node].excess > 0 && send_from(net, node)) continue;
    return false;
}
