#include "master/balance/planner.h"

#include "base/random.h"
#include "master/balance/network.h"

/* Each is beyond all that one path can gain in those below it. A move weighs 1. */
#define LIGHT ((int64_t)1 << 10)
#define MIDDLING ((int64_t)1 << 22)
#define HEAVY ((int64_t)1 << 34)

static const struct {
    int64_t range, table, cluster;
} WEIGHTS[] = {
    [SUBJECT_REPLICAS] = {HEAVY, MIDDLING, LIGHT},
    [SUBJECT_LEADERS] = {LIGHT, HEAVY, MIDDLING},
};

/* A tablet's place in the network. */
struct role {
    uint32_t scope;
    uint32_t item; /* NOWHERE if it stays as it is. */
};

/* All that a scope holds, movable or not. */
struct tally {
    int32_t seats;
    int32_t roaming; /* Its own items that may sit anywhere. */
    uint32_t tablets_by_replicas[RAFT_MAX_MEMBERS + 1];
};

struct planner {
    const struct board *board;
    enum subject subject;
    struct arena *arena;
    struct racks racks;
    struct role *roles;
    struct item *items;
    struct scope *scopes;
    uint32_t item_count, scope_count;
    double *rack_shares[RAFT_MAX_MEMBERS + 1]; /* By number of replicas, once needed. */
    struct network *network;                   /* NULL if nothing can move. */
};

/* Tablets */

static bool can_lead(const struct board *board, struct board_replica replica) {
    return !replica.cannot_lead && !board->servers[replica.server].leads_nothing;
}

static uint32_t replicas_wanted(const struct board *board, uint32_t replication) {
    return (uint32_t)MIN(replication, board->server_count);
}

/* Lists the servers on which a tablet has a seat today. */
static size_t seats_of(const struct planner *planner, size_t index, uint32_t *servers) {
    const struct board_tablet *tablet = &planner->board->tablets[index];
    size_t count = 0;
    for (size_t i = 0; i < tablet->replica_count; i++) {
        struct board_replica replica = tablet->replicas[i];
        if (planner->subject == SUBJECT_REPLICAS ||
            (replica.server == tablet->leader && can_lead(planner->board, replica)))
            servers[count++] = replica.server;
    }
    return count;
}

static void add_tablet(struct planner *planner, size_t index, uint32_t scope) {
    const struct board *board = planner->board;
    const struct board_tablet *tablet = &board->tablets[index];
    planner->roles[index] = (struct role){scope, NOWHERE};
    if (tablet->fixed) return;
    struct item item = {.scope = scope, .seats = 1, .per_rack = {0, 1}};
    if (planner->subject == SUBJECT_REPLICAS) {
        item.seats = replicas_wanted(board, tablet->replication);
        item.per_rack = rack_rule(&planner->racks, item.seats);
    } else {
        uint32_t *choices = ARENA_NEW(planner->arena, uint32_t, RAFT_MAX_MEMBERS);
        for (size_t i = 0; i < tablet->replica_count; i++)
            if (can_lead(board, tablet->replicas[i]))
                choices[item.choice_count++] = tablet->replicas[i].server;
        if (item.choice_count == 0) return;
        item.choices = choices;
    }
    item.turn = (uint32_t)random_next(&(struct random){index * RAFT_MAX_MEMBERS + item.seats});
    planner->roles[index].item = planner->item_count;
    planner->items[planner->item_count++] = item;
}

/* Scopes. Tablets that are all fixed need none, nor does one alone, nor a table's only range. */

static bool need_scope(const struct board *board, size_t first, size_t end) {
    for (size_t i = first; i < end; i++)
        if (!board->tablets[i].fixed) return end - first > 1;
    return false;
}

static uint32_t open_scope(struct planner *planner, uint32_t parent, int64_t weight) {
    planner->scopes[planner->scope_count] =
        (struct scope){.parent = parent, .first_item = planner->item_count, .weight = weight};
    return planner->scope_count++;
}

/* It may be closed again, once more has been added. */
static void close_scope(struct planner *planner, uint32_t scope) {
    planner->scopes[scope].end = planner->scope_count;
    planner->scopes[scope].end_item = planner->item_count;
}

static void add_table(struct planner *planner, size_t first, size_t end) {
    const struct board *board = planner->board;
    uint32_t table = 0;
    if (need_scope(board, first, end))
        table = open_scope(planner, 0, WEIGHTS[planner->subject].table);
    for (size_t i = first; i < end;) {
        size_t range_end = board_range_end(board, i);
        uint32_t range = table;
        if (range_end - i < end - first && need_scope(board, i, range_end))
            range = open_scope(planner, table, WEIGHTS[planner->subject].range);
        for (; i < range_end; i++) add_tablet(planner, i, range);
        close_scope(planner, range);
    }
    close_scope(planner, table);
}

/* Quotas */

/* Adds a tablet to its scope's tally, and to what each server can have of that scope. */
static void count_tablet(const struct planner *planner, size_t index, struct tally *tally,
                         struct bounds *reach) {
    const struct board *board = planner->board;
    if (planner->subject == SUBJECT_REPLICAS)
        tally->tablets_by_replicas[replicas_wanted(board, board->tablets[index].replication)]++;
    if (planner->roles[index].item == NOWHERE) {
        uint32_t servers[RAFT_MAX_MEMBERS];
        size_t count = seats_of(planner, index, servers);
        for (size_t i = 0; i < count; i++) {
            reach[servers[i]].low++;
            reach[servers[i]].high++;
        }
        tally->seats += (int32_t)count;
        return;
    }
    const struct item *item = &planner->items[planner->roles[index].item];
    tally->seats += (int32_t)item->seats;
    tally->roaming += !item->choices;
    for (size_t i = 0; item->choices && i < item->choice_count; i++) {
        reach[item->choices[i]].low += item->choice_count == 1;
        reach[item->choices[i]].high++;
    }
}

/* Leaders get none, which share_out then raises alike for all. */
static void find_shares(struct planner *planner, const struct tally *tally, double *shares) {
    const struct racks *racks = &planner->racks;
    memset(shares, 0, racks->server_count * sizeof *shares);
    for (uint32_t replicas = 1; replicas <= RAFT_MAX_MEMBERS; replicas++) {
        if (tally->tablets_by_replicas[replicas] == 0) continue;
        double **each = &planner->rack_shares[replicas];
        if (!*each) {
            *each = ARENA_NEW(planner->arena, double, racks->count);
            rack_shares(racks, replicas, *each);
        }
        for (size_t i = 0; i < racks->server_count; i++)
            shares[i] += tally->tablets_by_replicas[replicas] * (*each)[racks->of_server[i]];
    }
}

static void add_bounds(struct bounds *sums, const struct bounds *terms, size_t count) {
    for (size_t i = 0; i < count; i++) {
        sums[i].low += terms[i].low;
        sums[i].high += terms[i].high;
    }
}

/* From the inside out, since a scope can have only what the weightier ones within it leave it. */
static struct bounds *find_quotas(struct planner *planner) {
    size_t servers = planner->board->server_count;
    struct bounds *quotas =
        ARENA_NEW(planner->arena, struct bounds, planner->scope_count * servers);
    struct tally *tallies AUTO_FREE = xcalloc(planner->scope_count, sizeof *tallies);
    double *shares AUTO_FREE = xcalloc(servers, sizeof *shares);
    for (size_t i = 0; i < planner->board->tablet_count; i++) {
        size_t scope = planner->roles[i].scope;
        count_tablet(planner, i, &tallies[scope], quotas + scope * servers);
    }
    for (size_t scope = planner->scope_count; scope-- > 0;) {
        size_t parent = planner->scopes[scope].parent;
        const struct tally *tally = &tallies[scope];
        struct bounds *own = quotas + scope * servers, *outer = quotas + parent * servers;
        bool yields = planner->scopes[scope].weight < planner->scopes[parent].weight;
        for (size_t i = 0; i < servers; i++) own[i].high += tally->roaming;
        if (yields) add_bounds(outer, own, servers);
        find_shares(planner, tally, shares);
        share_out(shares, servers, tally->seats, own);
        if (scope == 0) break;
        if (!yields) add_bounds(outer, own, servers);
        tallies[parent].seats += tally->seats;
        for (size_t i = 0; i <= RAFT_MAX_MEMBERS; i++)
            tallies[parent].tablets_by_replicas[i] += tally->tablets_by_replicas[i];
    }
    return quotas;
}

struct planner *planner_new(const struct board *board, enum subject subject, struct arena *arena) {
    struct planner *planner = ARENA_NEW(arena, struct planner, 1);
    *planner = (struct planner){.board = board, .subject = subject, .arena = arena};
    if (board->server_count == 0) return planner;
    planner->racks =
        subject == SUBJECT_REPLICAS ? racks_find(board, arena) : racks_ignore(board, arena);
    planner->roles = ARENA_NEW(arena, struct role, board->tablet_count);
    planner->items = ARENA_NEW(arena, struct item, board->tablet_count);
    planner->scopes = ARENA_NEW(arena, struct scope, board->tablet_count + 1);
    open_scope(planner, 0, WEIGHTS[subject].cluster);
    for (size_t first = 0, end; first < board->tablet_count; first = end)
        add_table(planner, first, end = board_table_end(board, first));
    close_scope(planner, 0);

    struct seating seating = {planner->racks,       planner->scopes,     planner->items,
                              planner->scope_count, planner->item_count, find_quotas(planner)};
    planner->network = network_new(&seating, arena);
    for (size_t i = 0; i < board->tablet_count; i++) {
        struct role role = planner->roles[i];
        uint32_t servers[RAFT_MAX_MEMBERS];
        for (size_t j = seats_of(planner, i, servers); j-- > 0;) {
            if (role.item == NOWHERE)
                network_fix(planner->network, role.scope, servers[j]);
            else
                network_hold(planner->network, role.item, servers[j]);
        }
    }
    return planner;
}

/* Moves */

/* The servers that a tablet's moves come from, or go to. */
struct ends {
    uint32_t servers[RAFT_MAX_MEMBERS];
    size_t count;
};

static uint32_t take_server(struct ends *set, size_t index) {
    if (index >= set->count) return NOWHERE;
    uint32_t server = set->servers[index];
    set->servers[index] = set->servers[--set->count];
    return server;
}

/* Removes from both sets a pair of servers for which same is equal, if there is one. */
static bool take_pair(struct ends *from, struct ends *to, const uint32_t *same,
                      struct board_move *move) {
    for (size_t i = 0; i < from->count; i++) {
        for (size_t j = 0; j < to->count; j++) {
            if (same[from->servers[i]] != same[to->servers[j]]) continue;
            move->from = take_server(from, i);
            move->to = take_server(to, j);
            return true;
        }
    }
    return false;
}

/* Moves within a rack are paired first. With the rest each rack only gains or only loses, so in any
 * order it stays between where it began and where it ends. */
static void add_moves(const struct planner *planner, uint32_t index, struct board_moves *moves) {
    uint32_t item = planner->roles[index].item, held[RAFT_MAX_MEMBERS];
    struct ends from = {0}, to = {0};
    size_t held_count = seats_of(planner, index, held);
    for (size_t i = 0; i < held_count; i++)
        if (!network_has_seat(planner->network, item, held[i]))
            from.servers[from.count++] = held[i];
    size_t new_seats = planner->items[item].seats - (held_count - from.count);
    for (uint32_t server = 0; to.count < new_seats; server++) {
        bool is_new = network_has_seat(planner->network, item, server);
        for (size_t i = 0; i < held_count; i++) is_new &= held[i] != server;
        if (is_new) to.servers[to.count++] = server;
    }
    while (from.count > 0 || to.count > 0) {
        struct board_move move = {.tablet = index};
        if (!take_pair(&from, &to, planner->racks.of_server, &move))
            move = (struct board_move){index, take_server(&from, 0), take_server(&to, 0)};
        if (planner->subject == SUBJECT_LEADERS) move.from = planner->board->tablets[index].leader;
        if (moves->items) moves->items[moves->count] = move;
        moves->count++;
    }
}

static void list_moves(const struct planner *planner, struct board_moves *moves) {
    moves->count = 0;
    for (uint32_t i = 0; planner->network && i < planner->board->tablet_count; i++)
        if (planner->roles[i].item != NOWHERE) add_moves(planner, i, moves);
}

bool planner_step(struct planner *planner, struct board_moves *moves) {
    if (planner->network && !network_step(planner->network)) return false;
    *moves = (struct board_moves){0};
    list_moves(planner, moves); /* To count them. */
    moves->items = ARENA_NEW(planner->arena, struct board_move, moves->count);
    list_moves(planner, moves);
    return true;
}

struct board_moves board_balance(struct board *board, enum subject subject, struct arena *arena) {
    struct planner *planner = planner_new(board, subject, arena);
    struct board_moves moves;
    while (!planner_step(planner, &moves)) continue;
    for (size_t i = 0; i < moves.count; i++) board_apply(board, subject, moves.items[i]);
    return moves;
}

bool board_allows_even(const struct board *board, uint32_t replication) {
    if (board->server_count == 0) return true;
    struct arena arena CLEANUP(arena_release) = {0};
    struct racks racks = racks_find(board, &arena);
    return rack_shares(&racks, replicas_wanted(board, replication),
                       ARENA_NEW(&arena, double, racks.count));
}
