/* Applying log entries. A write is planned without a lock, since that may read files, and only
 * entries change what a view's rowsets hold. If a task has swapped the view by the time it is to be
 * committed, it is planned again. */
#include <inttypes.h>

#include "base/nowait.h"
#include "storage/memory/memrowset.h"
#include "storage/state.h"

enum { APPEND_SHARE = 8 }; /* An append is about this part of the work of planning its rows. */

void tablet_age_retries(struct tablet *tablet, struct position position) {
    retries_expire(&tablet->retries, tablet->applied.timestamp, position.timestamp);
    budget_charge(tablet->store->memory, tablet->retries.footprint);
    budget_refund(tablet->store->memory, tablet->retries_charged);
}

size_t tablet_retry_bytes(struct tablet *tablet) {
    LOCK_SCOPE(&tablet->lock);
    return tablet->retries_charged;
}

bool tablet_expects_append(const struct tablet *tablet) {
    return tablet->hints.appended;
}

void tablet_publish(struct tablet *tablet, struct position position) {
    CHECK(position.index > tablet->applied.index);
    CHECK(position.timestamp > tablet->applied.timestamp);
    CHECK(position.timestamp < TIMESTAMP_NEVER - 1);
    tablet->applied = position;
    tablet->retries_charged = tablet->retries.footprint;
}

void tablet_note_effect(struct tablet *tablet, struct effect effect, uint64_t timestamp) {
    tablet->live_rows = tablet->live_rows + effect.births - effect.deaths;
    if (effect.births && !tablet->counters.first_change) tablet->counters.first_change = timestamp;
    if (effect.births || effect.deaths) tablet->counters.last_change = timestamp;
    if (effect.deaths) tablet->first_new_death = MIN(tablet->first_new_death, timestamp);
}

/* Needs apply_lock. */
static void end_write(struct tablet *tablet, struct position position,
                      const struct operations *operations, struct effect effect) {
    tablet->counters.last_number = operations->last_number;
    tablet_age_retries(tablet, position);
    LOCK_SCOPE(&tablet->lock);
    tablet_publish(tablet, position);
    tablet_note_effect(tablet, effect, position.timestamp);
}

void tablet_answer_write(struct tablet *tablet, struct position position,
                         const struct request_id *id, const struct operations *operations,
                         struct effect effect, struct write_result *result) {
    result->timestamp = position.timestamp;
    operations_report(operations, result);
    if (id) retries_record(&tablet->retries, id, tablet->definition.schema, result);
    end_write(tablet, position, operations, effect);
}

/* Needs apply_lock. Takes the ream's reference. */
static void show_ream(struct tablet *tablet) {
    struct view *before = tablet->view, *view = view_new();
    VEC_PUSH(&view->rowsets, tablet->intake.ream);
    VEC_EACH (rowset, &before->rowsets) view_add(view, *rowset);
    mutex_lock(&tablet->lock);
    tablet->view = view;
    mutex_unlock(&tablet->lock);
    view_unref(before);
}

/* Needs apply_lock. */
static void add_tombstones(struct tablet *tablet, const struct changes *changes, uint64_t birth) {
    if (!tablet->intake.tombstones) {
        struct view *view = view_new();
        tablet->intake.tombstones =
            memrowset_new(tablet->store->tombstone_schema, tablet->store->memory);
        VEC_PUSH(&view->rowsets, tablet->intake.tombstones);
        VEC_EACH (rowset, &tablet->tombstones->rowsets) view_add(view, *rowset);
        tablet_set_tombstones(tablet, view);
    }
    tombstones_append(tablet->intake.tombstones, changes->buried.keys, changes->buried.values,
                      changes->buried.count, birth);
}

struct effect tablet_store_changes(struct tablet *tablet, struct changes *changes,
                                   uint64_t timestamp) {
    bool had_ream = tablet->intake.ream;
    struct effect effect = changes_commit(changes, &tablet->intake, timestamp);
    if (tablet->intake.ream && !had_ream) show_ream(tablet);
    if (changes->buried.count) add_tombstones(tablet, changes, timestamp);
    return effect;
}

static struct error *plan(struct tablet *tablet, const struct view *view, uint64_t timestamp,
                          struct operations *operations, struct changes *changes) {
    if (!operations->ordering) return changes_plan(changes, operations, view, &tablet->hints);
    struct view *tombstones = tablet_tombstones(tablet);
    changes->tombstones =
        (struct tombstones){tombstones, tablet->store->tombstone_schema,
                            tombstones_since(&tablet->definition, tablet->counters, timestamp)};
    struct error *err = changes_plan(changes, operations, view, &tablet->hints);
    view_unref(tombstones);
    return err;
}

/* Leaves result->timestamp zero if the view changed, and nothing was done. */
static struct error *try_write(struct tablet *tablet, struct position position,
                               const struct request_id *id, struct operations *operations,
                               struct write_result *result) {
    struct view *view CLEANUP(view_unref_indirect) = tablet_view(tablet);
    struct changes changes CLEANUP(changes_release) = {.schema = tablet->definition.schema};
    TRY(plan(tablet, view, position.timestamp, operations, &changes));

    LOCK_SCOPE(&tablet->apply_lock);
    if (tablet->view != view) return NULL;
    struct effect effect = tablet_store_changes(tablet, &changes, position.timestamp);
    tablet_answer_write(tablet, position, id, operations, effect, result);
    return NULL;
}

/* Gives the write's stage too, if it is to have one. */
static struct error *admit(const struct tablet *tablet, uint64_t transaction, struct stage **out) {
    if (UNLIKELY(tablet->staging.prepared))
        return error_new(ERR_BUSY, "a transaction is being committed to the tablet");
    if (LIKELY(!transaction)) return NULL;
    *out = stage_of(tablet, transaction);
    if (*out && (*out)->state == STAGE_OPEN) return NULL;
    return error_new(ERR_CANCELLED, "transaction %" PRIu64 " takes no more writes", transaction);
}

/* A sheet that follows an append is taken for one, until planning shows otherwise. */
static struct error *spend_on_loop(const struct tablet *tablet, const struct write_request *request,
                                   struct operations *operations) {
    uint64_t weight = operations_weight(tablet->definition.schema, request);
    uint64_t at_once =
        request->sheet.size && tablet->hints.appended ? weight / APPEND_SHARE : weight;
    operations->unspent_weight = weight - at_once;
    return nowait_spend(at_once);
}

struct error *tablet_apply(struct tablet *tablet, struct position position,
                           const struct write_request *request, struct write_result *result) {
    *result = (struct write_result){0};
    const struct schema *schema = tablet->definition.schema; /* Only an entry replaces it. */
    struct operations operations CLEANUP(operations_release) = {.last_number =
                                                                    tablet->counters.last_number};
    if (tablet->definition.ordering.column) operations.ordering = &tablet->definition.ordering;
    if (nowait_is_running()) TRY(spend_on_loop(tablet, request, &operations));
    if (tablet->sealed)
        result->refusal = error_new(ERR_NOT_FOUND, "the tablet's range has been dropped");
    bool is_answered =
        result->refusal ||
        (request->id && retries_answer(&tablet->retries, request->id, schema, result));
    struct stage *stage = NULL;
    if (!is_answered)
        result->refusal = admit(tablet, request->transaction, &stage)
                              ?: operations_decode(&tablet->spec, schema, request, &operations);
    while (!is_answered && !result->refusal && result->timestamp == 0)
        TRY(stage ? stage_try_write(tablet, stage, position, request->id, &operations, result)
                  : try_write(tablet, position, request->id, &operations, result));
    if (is_answered || result->refusal) {
        LOCK_SCOPE(&tablet->apply_lock);
        end_write(tablet, position, &operations, (struct effect){0});
        return NULL;
    }
    disk_cache_repay(tablet->store->cache);
    return NULL;
}

static void advance(struct tablet *tablet, struct position position, const struct slice *note) {
    LOCK_SCOPE(&tablet->apply_lock);
    tablet_age_retries(tablet, position);
    mutex_lock(&tablet->lock);
    tablet_publish(tablet, position);
    if (note) {
        tablet->note.size = 0;
        put_bytes(&tablet->note, *note);
    }
    mutex_unlock(&tablet->lock);
}

void tablet_advance(struct tablet *tablet, struct position position) {
    advance(tablet, position, NULL);
}

void tablet_set_note(struct tablet *tablet, struct position position, struct slice note) {
    advance(tablet, position, &note);
}

void write_result_release(struct write_result *result) {
    error_free(result->refusal);
    free(result->errors);
    *result = (struct write_result){0};
}
