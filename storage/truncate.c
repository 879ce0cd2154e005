/* Truncating and sealing. Both give every live version a death at the entry's timestamp, which
 * costs a bitmap for each block and reads no file. So snapshots, diffs and the feed see deletes
 * like any others, and the files go as they do after a reload: whole, once their deaths have
 * expired. */
#include "storage/state.h"

void view_kill_rows(const struct view *view, uint64_t timestamp) {
    VEC_EACH (rowset, &view->rowsets)
        deaths_add_rest(&(*rowset)->deaths, (*rowset)->rows, timestamp);
}

void tablet_note_truncation(struct tablet *tablet, uint64_t timestamp) {
    if (tablet->live_rows) {
        tablet->first_new_death = MIN(tablet->first_new_death, timestamp);
        tablet->counters.last_change = timestamp;
    }
    tablet->live_rows = 0;
    tablet->counters.truncated = tablet->counters.first_tombstone = timestamp;
}

uint64_t tablet_truncated(struct tablet *tablet) {
    LOCK_SCOPE(&tablet->lock);
    return tablet->counters.truncated;
}

/* It is deleted whole once the masters know that nobody needs it, so its horizon stays put. */
void tablet_seal(struct tablet *tablet, struct position position) {
    if (tablet->sealed || tablet->staging.prepared) {
        tablet_advance(tablet, position);
        return;
    }
    LOCK_SCOPE(&tablet->apply_lock);
    stages_drop_all(tablet);
    view_kill_rows(tablet->view, position.timestamp);
    tablet_age_retries(tablet, position);
    mutex_lock(&tablet->lock);
    tablet_publish(tablet, position);
    tablet_note_truncation(tablet, position.timestamp);
    uint64_t reach = tablet_reach(tablet);
    tablet->definition.held_from = MAX(reach, (uint64_t)1);
    tablet->sealed = tablet->counters.sealed = position.timestamp;
    mutex_unlock(&tablet->lock);
}

uint64_t tablet_sealed(const struct tablet *tablet) {
    return tablet->sealed;
}
