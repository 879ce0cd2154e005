/* survey.h: the catalog and the roster as a board, with the reasons why parts of it must wait.
 *
 * What is under way counts as done. What holds a server or a tablet up for a short while is kept
 * out of the board, so that no plan goes around it with moves that would not have been needed.
 *
 * A survey points into neither the catalog nor the roster. Threads: the master's loop. */
#pragma once

#include "base/map.h"
#include "master/balance/board.h"
#include "master/table.h"

struct master;

/* Reasons follow "server S " or "tablet T ", and are NULL where there is none. */

struct surveyed_server {
    struct id id;
    const char *address;
    const char *away;       /* Why it can neither gain a replica nor lose one. */
    const char *closed;     /* Why it can gain none. */
    const char *leads_late; /* Why it cannot be made a leader now. */
    bool missed;            /* It is down, and not for maintenance. */
    bool blamed;            /* An operator is being told of it. */
    size_t arriving;        /* Replicas on their way to it. */
};

struct surveyed_tablet {
    struct id id;
    const char *table;
    uint64_t members_index;
    uint32_t leader;      /* Today's, or NOWHERE. */
    bool chosen;          /* It is of a table that the survey is about. */
    bool stays[2];        /* For each subject: plans go around it. */
    const char *waits[2]; /* For each subject: why it cannot move now. */
    const char *ailment;  /* Why it cannot be called balanced, wherever it is. */
};

struct move_under_way {
    enum subject subject;
    struct board_move move;
};

/* Set the first three, and the rest to zero. */
struct survey {
    bool asked; /* By an operator, which overrides pins, rests and the calm period. */
    const struct id *chosen;
    size_t chosen_count; /* 0: all tables. */

    uint64_t now_ms;
    struct board board;
    struct surveyed_server *servers; /* In the board's order, as are the tablets. */
    VEC(struct surveyed_tablet) tablets;
    VEC(struct move_under_way) under_way;
    size_t under_way_counts[2];
    size_t healing;      /* Tablets that are being healed. */
    const char *unheard; /* The address of a server whose rack is not known, if there is one. */
    bool any_pinned;

    struct map by_id; /* struct board_server */
    VEC(struct board_tablet) board_tablets;
    struct id *tables;
    size_t table_count, tables_done;
    struct arena arena;
};

/* Reads some thousands of tablets, and returns true once it has read them all. The catalog may
 * change between steps. */
bool survey_step(struct survey *survey, const struct master *master);
void survey_release(struct survey *survey);

/* The tablet's members, as they will be after its move, and its leader. by_id holds the board's
 * servers; members on others are left out. */
struct board_tablet tablet_on_board(const struct master *master, const struct board *board,
                                    const struct map *by_id, const struct tablet_record *tablet);
