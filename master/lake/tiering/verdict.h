/* verdict.h: how far one tablet is on its way to the lake or back, and what comes next.
 *
 *     HOT -> awaits export, consumer, history -> TO_PLAN -> REWRITING -> TO_PIN -> TO_COOL
 *      ^                 ^                                                            |
 *      |                 +------- a late write, or other files ------- COLD <- SHEDDING
 *      +---------------- WARMING <- TO_WARM <--------- by hand ----------+
 *
 * No phase is stored. Each follows from the lake's state and the replicas' reports, so a master
 * that takes over goes on from wherever the last one stopped. Pure. Threads: any. */
#pragma once

#include "lake/state.h"
#include "rpc/cold.h"

enum phase {
    PHASE_UNREPORTED,
    PHASE_TO_WARM,
    PHASE_WARMING,
    PHASE_HOT,
    /* From here on, it is bound for the cold. */
    PHASE_AWAITS_EXPORT,
    PHASE_AWAITS_CONSUMER,
    PHASE_AWAITS_HISTORY,
    PHASE_TO_PLAN,
    PHASE_REWRITING,
    PHASE_TO_PIN,
    PHASE_TO_COOL,
    PHASE_SHEDDING,
    PHASE_COLD,
};

/* A generation of 0 is none. */
struct tablet_facts {
    enum berth_kind berth;
    bool is_aged; /* Its range is older than lake.tier-after, or partly cold already. */

    /* By its leader's word. */
    bool is_reported;
    Puku__ColdReport__State state;
    uint64_t generation, in_use;
    bool members_lag; /* One that is live reports another state, or is yet to report a move. */

    /* Its last change... */
    bool is_exported;
    bool is_held;  /* ...for a consumer. */
    bool is_fresh; /* ...within its history. */

    /* Its files. */
    bool has_plans, wants_plans;
    uint64_t newest_pin;
    bool pin_is_usable; /* That one covers just those files, and has not been turned down. */
};

struct verdict {
    enum phase phase;
    enum berth_kind berth;              /* The one that it should have. */
    Puku__MoveTabletRequest__Move move; /* What to ask of its leader, or 0. */
    uint64_t generation;                /* Of that. */
};

struct verdict verdict_on(const struct tablet_facts *facts);

static inline bool state_is_cold(Puku__ColdReport__State state) {
    return state != PUKU__COLD_REPORT__STATE__HOT && state != PUKU__COLD_REPORT__STATE__WARMING;
}
