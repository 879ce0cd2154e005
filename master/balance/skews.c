#include "master/balance/skews.h"

#include "master/balance/planner.h"

static uint32_t width_of(const struct board *board, enum subject subject, size_t first,
                         size_t end) {
    uint32_t *counts AUTO_FREE = xcalloc(board->server_count + 1, sizeof *counts);
    board_count(board, subject, first, end, counts);
    uint32_t fewest = UINT32_MAX, most = 0;
    for (size_t i = 0; i < board->server_count; i++) {
        if (subject == SUBJECT_LEADERS && board->servers[i].leads_nothing) continue;
        fewest = MIN(fewest, counts[i]);
        most = MAX(most, counts[i]);
    }
    return most - MIN(fewest, most);
}

static void measure(struct skew *skew, const struct board *board, enum moment moment, size_t first,
                    size_t end) {
    for (enum subject subject = SUBJECT_REPLICAS; subject <= SUBJECT_LEADERS; subject++)
        skew->widths[moment][subject] = width_of(board, subject, first, end);
}

void skews_measure(skew_list *skews, const struct survey *survey, enum moment moment) {
    const struct board *board = &survey->board;
    bool uneven[TABLE_MAX_REPLICAS + 1] = {0}, any_uneven = false;
    for (uint32_t i = 1; i <= TABLE_MAX_REPLICAS; i++) uneven[i] = !board_allows_even(board, i);
    size_t index = 0;
    for (size_t first = 0, end; first < board->tablet_count; first = end) {
        end = board_table_end(board, first);
        const struct surveyed_tablet *about = &survey->tablets.items[first];
        bool racks_uneven = uneven[board->tablets[first].replication];
        any_uneven |= racks_uneven;
        if (!about->chosen) continue;
        if (moment == BEFORE)
            VEC_PUSH(skews, (struct skew){about->table, .racks_uneven = racks_uneven});
        measure(&skews->items[index++], board, moment, first, end);
    }
    if (moment == BEFORE) VEC_PUSH(skews, (struct skew){.racks_uneven = any_uneven});
    measure(&skews->items[index], board, moment, 0, board->tablet_count);
}
