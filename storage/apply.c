/* Applying log entries. A write is planned without a lock, since that may read files, and only
 * entries change what a view's rowsets hold. If a task has swapped the view by the time it is to be
 * committed, it is planned again. */
#include "storage/state.h"

/* Ends an entry, and lets new scanners see it. Needs apply_lock. */
static void publish(struct tablet *tablet, struct position position, struct effect effect,
                    const struct slice *note) {
    retries_expire(&tablet->retries, tablet->applied.timestamp, position.timestamp);
    budget_charge(tablet->store->memory, tablet->retries.footprint);
    budget_refund(tablet->store->memory, tablet->retries_charged);

    LOCK_SCOPE(&tablet->lock);
    CHECK(position.index > tablet->applied.index);
    CHECK(position.timestamp > tablet->applied.timestamp);
    CHECK(position.timestamp < TIMESTAMP_NEVER - 1);
    tablet->applied = position;
    tablet->retries_charged = tablet->retries.footprint;
    tablet->live_rows = tablet->live_rows + effect.births - effect.deaths;
    if (effect.deaths) tablet->first_new_death = MIN(tablet->first_new_death, position.timestamp);
    if (note) {
        tablet->note.size = 0;
        put_bytes(&tablet->note, *note);
    }
}

static struct view *current_view(struct tablet *tablet) {
    LOCK_SCOPE(&tablet->lock);
    return view_ref(tablet->view);
}

/* Leaves result->timestamp zero if the view changed, and nothing was done. */
static struct error *try_write(struct tablet *tablet, const struct view *view,
                               struct position position, const struct request_id *id,
                               struct operations *operations, struct write_result *result) {
    struct changes changes CLEANUP(changes_release) = {.schema = tablet->spec.schema};
    TRY(changes_plan(&changes, operations, view, &tablet->hints));

    LOCK_SCOPE(&tablet->apply_lock);
    if (tablet->view != view) return NULL;
    struct effect effect =
        changes_commit(&changes, tablet->memrowset, tablet->patchset, position.timestamp);
    result->timestamp = position.timestamp;
    operations_report(operations, result);
    if (id) retries_record(&tablet->retries, id, result);
    publish(tablet, position, effect, NULL);
    return NULL;
}

struct error *tablet_apply(struct tablet *tablet, struct position position,
                           const struct write_request *request, struct write_result *result) {
    *result = (struct write_result){0};
    struct operations operations CLEANUP(operations_release) = {0};
    bool is_answered = request->id && retries_answer(&tablet->retries, request->id, result);
    if (!is_answered) result->refusal = operations_decode(&tablet->spec, request, &operations);
    if (is_answered || result->refusal) {
        tablet_advance(tablet, position);
        return NULL;
    }
    while (result->timestamp == 0) {
        struct view *view = current_view(tablet);
        struct error *err = try_write(tablet, view, position, request->id, &operations, result);
        view_unref(view);
        TRY(err);
    }
    return NULL;
}

void tablet_advance(struct tablet *tablet, struct position position) {
    LOCK_SCOPE(&tablet->apply_lock);
    publish(tablet, position, (struct effect){0}, NULL);
}

void tablet_set_note(struct tablet *tablet, struct position position, struct slice note) {
    LOCK_SCOPE(&tablet->apply_lock);
    publish(tablet, position, (struct effect){0}, &note);
}

void write_result_release(struct write_result *result) {
    error_free(result->refusal);
    free(result->errors);
    *result = (struct write_result){0};
}
