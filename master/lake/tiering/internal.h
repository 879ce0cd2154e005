/* internal.h: between the files of this folder. */
#pragma once

#include "master/lake/keeper.h"

/* What a keeper knows of one tablet. It is all found out again by the next. */
struct passage {
    struct verdict verdict; /* Of the last survey... */
    uint64_t history_ms;    /* ...which left so much of its history to wait for. */
    uint64_t cold_bytes;
    bool is_seen, has_plans;

    bool is_probed;
    uint64_t last_change;
    uint64_t altered; /* When its columns last changed, if its leader has had to tell of that. */
    uint64_t planned_change; /* The last one when its files were planned for; plus one. */

    bool is_moving;
    uint64_t moved, moved_ms; /* The last generation that its leader has taken, and when. */
    uint64_t spent;           /* A pin that it has turned down for good. */
    struct trouble trouble;
    bool differs; /* The trouble is that its pinned files are not its rows. */
};

enum { STUCK_TRIES = 6 };

struct passage *passage_of(struct tiering *tiering, struct id tablet); /* Made if need be. */
void passage_free(struct passage *passage);

/* survey.c. Says whether some tablet waits for nothing but this master or its replicas. */
bool tiering_survey(struct keeper *keeper, const struct table *table);

void moves_start(struct keeper *keeper);                               /* moves.c */
void lookout_review(struct keeper *keeper);                            /* lookout.c */
void tiering_sum_up(struct keeper *keeper, const struct table *table); /* account.c */

/* That of a member which runs on a live server, or NULL. */
const struct report *live_report(const struct master *master, const struct tablet_record *tablet,
                                 size_t index);
