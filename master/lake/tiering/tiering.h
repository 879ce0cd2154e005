/* tiering.h: the part of a keeper that moves its table's tablets to the lake and back.
 *
 *     survey.c    a verdict on each tablet and each pin
 *     tiering.c   when to survey, and the step that stores the berths, plans and pins that follow
 *     moves.c     the calls to the tablets' leaders. They run beside the steps: no export waits
 *     lookout.c   whether the cold files can be reached
 *     account.c   what operators are told
 *
 * A survey reads only memory. It follows each step, and is otherwise repeated the less often the
 * more tablets there are, so those that rest cost next to nothing. lake/README.md has the argument.
 * Owner: its keeper. Threads: the master's loop. */
#pragma once

#include "lake/pins.h"
#include "master/lake/tiering/verdict.h"
#include "master/table.h"
#include "rpc/lake.h"

struct keeper;
struct master;
struct wish;

/* Zero is ready for use. */
struct lookout {
    bool is_out;
    _Atomic uint64_t began_ms; /* Once its job runs. */
    uint64_t due_ms;
    size_t cursor; /* Among the state's groups. */
    struct error *trouble;
};

/* Zero is ready for use. */
struct tiering {
    struct map passages; /* struct passage, by the id of each tablet. Owns them. */
    struct map unneeded; /* By pin, since when nobody has needed it. Owns the times. */

    /* From the last survey. */
    uint64_t revision, due_ms;
    struct tier_change change;
    VEC(struct id) queue; /* The tablets that have a move to be asked for... */
    size_t queue_start;   /* ...from here on. */
    bool wants_export;    /* Now, to learn when a tablet last changed. */
    size_t cold_ranges;
    uint64_t cold_bytes;
    char *stuck; /* Why some range does not get where it should be, or NULL. */

    struct list moves; /* Those that are being asked for. */
    struct lookout lookout;
};

void tiering_release(struct tiering *tiering);

static inline bool tiering_is_calling(const struct tiering *tiering) {
    return tiering->moves.count || tiering->lookout.is_out;
}

static inline void tiering_look_again(struct tiering *tiering) {
    tiering->due_ms = 0;
}

/* In each of the keeper's reviews, before anything that reads what a survey finds. */
void tiering_review(struct keeper *keeper);
void tiering_start(struct keeper *keeper); /* The step. It needs a change. */
void tiering_note_change(struct keeper *keeper, struct id tablet, uint64_t last_change);
void tiering_forgive(struct keeper *keeper); /* Whatever has failed is tried again at once. */

/* account.c */

/* Whether one of the wish's ranges is on its way, and can get there without long waits or help. */
bool tiering_is_under_way(struct keeper *keeper, const struct wish *wish);
void tiering_list_ranges(struct keeper *keeper, const Puku__LakeRequest *request,
                         struct arena *arena, Puku__LakeReply *out);
bool request_names_range(const Puku__LakeRequest *request, const struct range_record *range);
/* ERR_INVALID if some server has no room for the rows of the ranges that the request names. */
MUST_USE struct error *tiering_check_room(const struct master *master, const struct table *table,
                                          const Puku__LakeRequest *request);
/* ERR_INVALID unless the table could do without its present copy. */
MUST_USE struct error *tiering_check_all_hot(const struct master *master,
                                             const struct table *table);

/* lookout.c */

/* Why the cold ranges cannot be read, or NULL. */
const char *tiering_outage(const struct keeper *keeper, struct arena *arena);
