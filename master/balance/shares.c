#include "master/balance/shares.h"

#include "base/map.h"

/* Racks */

static struct racks group_servers(uint32_t *of_server, size_t server_count, size_t count,
                                  struct arena *arena) {
    struct racks racks = {(uint32_t)count, (uint32_t)server_count, of_server,
                          ARENA_NEW(arena, uint32_t, server_count),
                          ARENA_NEW(arena, uint32_t, count + 1)};
    for (size_t i = 0; i < server_count; i++) racks.starts[of_server[i]]++;
    for (size_t rack = 1; rack <= count; rack++) racks.starts[rack] += racks.starts[rack - 1];
    for (uint32_t i = racks.server_count; i-- > 0;) racks.servers[--racks.starts[of_server[i]]] = i;
    return racks;
}

struct racks racks_ignore(const struct board *board, struct arena *arena) {
    return group_servers(ARENA_NEW(arena, uint32_t, board->server_count), board->server_count, 1,
                         arena);
}

struct racks racks_find(const struct board *board, struct arena *arena) {
    uint32_t *of_server = ARENA_NEW(arena, uint32_t, board->server_count);
    struct map by_name CLEANUP(map_release) = {0};
    for (size_t i = 0; i < board->server_count; i++) {
        struct slice name = slice_of_text(board->servers[i].rack);
        const uint32_t *known = map_get(&by_name, name);
        of_server[i] = known ? *known : (uint32_t)map_count(&by_name);
        if (!known) map_put(&by_name, name, &of_server[i]);
    }
    if (map_count(&by_name) == board->server_count) return racks_ignore(board, arena);
    return group_servers(of_server, board->server_count, map_count(&by_name), arena);
}

static uint32_t rack_size(const struct racks *racks, size_t rack) {
    return racks->starts[rack + 1] - racks->starts[rack];
}

struct bounds rack_rule(const struct racks *racks, uint32_t replicas) {
    CHECK(replicas <= racks->server_count);
    if (racks->count >= replicas) return (struct bounds){0, 1};
    for (uint32_t most = replicas / 2;; most++) {
        uint32_t room = 0;
        for (size_t rack = 0; rack < racks->count; rack++)
            room += MIN(most, rack_size(racks, rack));
        if (room >= replicas) return (struct bounds){1, (int32_t)most};
    }
}

/* Shares */

static const double ROUNDING = 1e-7; /* Shares that differ by less are equal. */

/* Gives every server the same, but for those whose rack would break the rule. Returns the sum. */
static double fill_to(const struct racks *racks, struct bounds rule, double level, double *shares) {
    double sum = 0;
    for (size_t rack = 0; rack < racks->count; rack++) {
        double size = rack_size(racks, rack), held = MAX(rule.low, MIN(level * size, rule.high));
        shares[rack] = held / size;
        sum += held;
    }
    return sum;
}

bool rack_shares(const struct racks *racks, uint32_t replicas, double *shares) {
    struct bounds rule = rack_rule(racks, replicas);
    double low = 0, high = 1;
    for (int bit = 0; bit < 60; bit++) {
        double level = (low + high) / 2;
        *(fill_to(racks, rule, level, shares) < replicas ? &low : &high) = level;
    }
    bool even = true;
    for (size_t rack = 0; rack < racks->count; rack++)
        even &= shares[rack] < shares[0] + ROUNDING && shares[0] < shares[rack] + ROUNDING;
    return even;
}

/* Quotas */

static struct bounds quota_of(double share, struct bounds reach) {
    return (struct bounds){bounds_clamp(reach, (int32_t)(share + ROUNDING)),
                           bounds_clamp(reach, (int32_t)(share + 1 - ROUNDING))};
}

static int32_t raised(double share, int32_t by, struct bounds reach) {
    return bounds_clamp(reach, (int32_t)(share + ROUNDING) + by);
}

static int64_t sum_raised(const double *shares, size_t count, int32_t by,
                          const struct bounds *reach) {
    int64_t sum = 0;
    for (size_t i = 0; i < count; i++) sum += raised(shares[i], by, reach[i]);
    return sum;
}

void share_out(const double *shares, size_t server_count, int32_t total, struct bounds *quotas) {
    int64_t least = 0, most = 0;
    int32_t short_by = 0, enough = total; /* Raises that fall short of the total, and reach it. */
    for (size_t i = 0; i < server_count; i++) {
        least += quota_of(shares[i], quotas[i]).low;
        most += quota_of(shares[i], quotas[i]).high;
        short_by = MIN(short_by, -(int32_t)shares[i] - 2);
    }
    if (least <= total && total <= most) {
        for (size_t i = 0; i < server_count; i++) quotas[i] = quota_of(shares[i], quotas[i]);
        return;
    }
    while (short_by + 1 < enough) {
        int32_t by = short_by + (enough - short_by) / 2;
        *(sum_raised(shares, server_count, by, quotas) < total ? &short_by : &enough) = by;
    }
    if (sum_raised(shares, server_count, enough, quotas) == total) short_by = enough;
    for (size_t i = 0; i < server_count; i++)
        quotas[i] = (struct bounds){raised(shares[i], short_by, quotas[i]),
                                    raised(shares[i], enough, quotas[i])};
}
