#include "master/balance/board.h"

void board_apply(struct board *board, enum subject subject, struct board_move move) {
    struct board_tablet *tablet = &board->tablets[move.tablet];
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
        tablet->replicas[i] = (struct board_replica){.server = move.to};
}

void board_count(const struct board *board, enum subject subject, size_t first, size_t end,
                 uint32_t *counts) {
    for (size_t i = first; i < end; i++) {
        const struct board_tablet *tablet = &board->tablets[i];
        for (size_t j = 0; j < tablet->replica_count; j++) {
            uint32_t server = tablet->replicas[j].server;
            counts[server] += subject == SUBJECT_REPLICAS || server == tablet->leader;
        }
    }
}

size_t board_table_end(const struct board *board, size_t tablet) {
    size_t end = tablet;
    while (end < board->tablet_count && board->tablets[end].table == board->tablets[tablet].table)
        end++;
    return end;
}

size_t board_range_end(const struct board *board, size_t tablet) {
    const struct board_tablet *first = &board->tablets[tablet];
    size_t end = tablet;
    while (end < board->tablet_count && board->tablets[end].table == first->table &&
           board->tablets[end].range == first->range)
        end++;
    return end;
}
