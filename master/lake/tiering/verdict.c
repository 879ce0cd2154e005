#include "master/lake/tiering/verdict.h"

/* Nothing comes back by itself: a setting that is changed or removed must not fill the disks. */
static enum berth_kind berth_for(const struct tablet_facts *facts) {
    if (facts->berth == BERTH_COLD || facts->berth == BERTH_HOT) return facts->berth;
    return facts->is_aged || state_is_cold(facts->state) ? BERTH_AGED : BERTH_NONE;
}

static enum phase way_back(const struct tablet_facts *facts) {
    if (state_is_cold(facts->state)) return PHASE_TO_WARM;
    bool is_back = facts->state == PUKU__COLD_REPORT__STATE__HOT && !facts->members_lag;
    return is_back ? PHASE_HOT : PHASE_WARMING;
}

/* Files are rewritten only once nothing else is in the way, or each late write would cost that. */
static enum phase way_out(const struct tablet_facts *facts) {
    if (facts->state == PUKU__COLD_REPORT__STATE__COOLING) return PHASE_SHEDDING;
    if (facts->state == PUKU__COLD_REPORT__STATE__COLD && facts->pin_is_usable &&
        facts->in_use == facts->newest_pin)
        return facts->members_lag ? PHASE_SHEDDING : PHASE_COLD;
    if (!facts->is_exported) return PHASE_AWAITS_EXPORT;
    if (facts->is_held) return PHASE_AWAITS_CONSUMER;
    if (facts->is_fresh) return PHASE_AWAITS_HISTORY;
    if (facts->pin_is_usable && facts->newest_pin > facts->generation) return PHASE_TO_COOL;
    if (facts->members_lag) return PHASE_SHEDDING;
    if (facts->has_plans) return PHASE_REWRITING;
    return facts->wants_plans ? PHASE_TO_PLAN : PHASE_TO_PIN;
}

/* A warming or a fence takes the least generation that will do, so that one which comes late can
 * never overtake a pin that has been made since. */
struct verdict verdict_on(const struct tablet_facts *facts) {
    if (!facts->is_reported) return (struct verdict){PHASE_UNREPORTED, .berth = facts->berth};
    struct verdict verdict = {.berth = berth_for(facts), .generation = facts->newest_pin};
    bool is_bound = verdict.berth == BERTH_AGED || verdict.berth == BERTH_COLD;
    verdict.phase = is_bound ? way_out(facts) : way_back(facts);
    if (verdict.phase == PHASE_TO_COOL) {
        verdict.move = PUKU__MOVE_TABLET_REQUEST__MOVE__COOL;
    } else if (verdict.phase == PHASE_TO_WARM) {
        verdict.move = PUKU__MOVE_TABLET_REQUEST__MOVE__WARM;
        verdict.generation = MAX(facts->newest_pin, facts->generation) + 1;
    } else if (facts->newest_pin > facts->generation && !(is_bound && facts->pin_is_usable)) {
        verdict.move = PUKU__MOVE_TABLET_REQUEST__MOVE__FENCE;
    }
    return verdict;
}
