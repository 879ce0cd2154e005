#include "master/placement.h"

#include "master/balance/planner.h"

/* Gives each new tablet one replica, where its leader would best be. The plan of replicas then
 * keeps as many of those as it can. */
static void propose_leaders(struct board *board, struct arena *arena) {
    struct board leaders = *board;
    leaders.tablets = ARENA_NEW(arena, struct board_tablet, board->tablet_count);
    for (size_t i = 0; i < board->tablet_count; i++) {
        struct board_tablet *tablet = &leaders.tablets[i];
        *tablet = board->tablets[i];
        tablet->replication = 1;
        tablet->replica_count = tablet->leader != NOWHERE;
        tablet->replicas[0].server = tablet->leader;
    }
    struct board_moves moves = board_balance(&leaders, SUBJECT_REPLICAS, arena);
    for (size_t i = 0; i < moves.count; i++) {
        board_apply(board, SUBJECT_REPLICAS, moves.items[i]);
        board_apply(board, SUBJECT_LEADERS, moves.items[i]);
    }
}

void placement_choose(struct board *board) {
    struct arena arena CLEANUP(arena_release) = {0};
    propose_leaders(board, &arena);
    board_balance(board, SUBJECT_REPLICAS, &arena);
    board_balance(board, SUBJECT_LEADERS, &arena);
    for (size_t i = 0; i < board->tablet_count; i++) {
        struct board_tablet *tablet = &board->tablets[i];
        for (size_t j = 1; j < tablet->replica_count; j++) {
            struct board_replica replica = tablet->replicas[j];
            if (replica.server != tablet->leader) continue;
            tablet->replicas[j] = tablet->replicas[0];
            tablet->replicas[0] = replica;
        }
    }
}
