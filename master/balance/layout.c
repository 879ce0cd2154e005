#include "master/balance/layout.h"

void layout_apply(struct layout *layout, enum subject subject, struct layout_move move) {
    struct layout_tablet *tablet = &layout->tablets[move.tablet];
    if (subject == SUBJECT_LEADERS) {
        tablet->leader = move.to;
        return;
    }
    if (tablet->leader == move.from) tablet->leader = NOWHERE;
    size_t i = 0;
    while (i < tablet->replica_count && tablet->replicas[i].server != move.from) i++;
    if (move.from == NOWHERE) tablet->replica_count++;
    CHECK(i < tablet->replica_count && i < RAFT_MAX_MEMBERS);
    if (move.to == NOWHERE)
        tablet->replicas[i] = tablet->replicas[--tablet->replica_count];
    else
        tablet->replicas[i] = (struct layout_replica){.server = move.to};
}

void layout_count(const struct layout *layout, enum subject subject, size_t first, size_t end,
                  uint32_t *counts) {
    for (size_t i = first; i < end; i++) {
        const struct layout_tablet *tablet = &layout->tablets[i];
        for (size_t j = 0; j < tablet->replica_count; j++) {
            uint32_t server = tablet->replicas[j].server;
            counts[server] += subject == SUBJECT_REPLICAS || server == tablet->leader;
        }
    }
}

size_t layout_table_end(const struct layout *layout, size_t tablet) {
    size_t end = tablet;
    while (end < layout->tablet_count &&
           layout->tablets[end].table == layout->tablets[tablet].table)
        end++;
    return end;
}

size_t layout_range_end(const struct layout *layout, size_t tablet) {
    const struct layout_tablet *first = &layout->tablets[tablet];
    size_t end = tablet;
    while (end < layout->tablet_count && layout->tablets[end].table == first->table &&
           layout->tablets[end].range == first->range)
        end++;
    return end;
}
