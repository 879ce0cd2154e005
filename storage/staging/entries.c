/* The entries that move a stage from state to state, but for its writes and its commit. */
#include "storage/staging/records.h"
#include "storage/state.h"

static uint64_t column_id_end(const struct schema *schema) {
    uint64_t end = 0;
    for (size_t i = 0; i < schema->column_count; i++)
        end = MAX(end, (uint64_t)schema->columns[i].id + 1);
    return end;
}

bool stage_rows_are_final(const struct stage *stage, const struct schema *schema) {
    if (stage->is_reordered) return false;
    return stage_judges(stage) ||
           (column_id_end(schema) <= stage->column_id_end && !schema_has_immutable(schema));
}

struct stage *stage_of(const struct tablet *tablet, uint64_t transaction) {
    VEC_EACH (stage, &tablet->stages)
        if ((*stage)->terms.transaction == transaction) return *stage;
    return NULL;
}

struct view *stage_view(struct tablet *tablet, const struct stage *stage) {
    LOCK_SCOPE(&tablet->lock);
    return view_ref(stage->view);
}

void stage_set_view(struct tablet *tablet, struct stage *stage, struct view *view) {
    struct view *before = stage->view;
    mutex_lock(&tablet->lock);
    stage->view = view;
    mutex_unlock(&tablet->lock);
    view_unref(before);
}

void stage_free(struct stage *stage) {
    if (stage) view_unref(stage->view);
    free(stage);
}

static uint64_t live_records(const struct stage *stage) {
    uint64_t count = 0;
    VEC_EACH (rowset, &stage->view->rowsets) count += rowset_live_rows(*rowset);
    return count;
}

/* All stages */

static bool has_unlisted_file(const struct view *view) {
    VEC_EACH (rowset, &view->rowsets)
        if (rowset_is_unlisted(*rowset)) return true;
    return false;
}

void stages_review(struct tablet *tablet) {
    struct staging *staging = &tablet->staging;
    size_t files = 0;
    staging->hold = staging->prepared ?: TIMESTAMP_NEVER;
    VEC_EACH (stage, &tablet->stages) {
        staging->hold = MIN(staging->hold, (*stage)->since ?: TIMESTAMP_NEVER);
        VEC_EACH (rowset, &(*stage)->view->rowsets) files += !rowset_is_in_memory(*rowset);
    }
    staging->wants_flush = files < staging->filed->rowsets.count ||
                           has_unlisted_file(tablet->view) || has_unlisted_file(tablet->tombstones);
}

void stages_remove(struct tablet *tablet, struct stage *stage) {
    struct staging *staging = &tablet->staging;
    size_t index = 0;
    while (tablet->stages.items[index] != stage) index++;
    VEC_ERASE(&tablet->stages, index, 1);
    staging->new_hold = MIN(staging->new_hold, stage->since ?: TIMESTAMP_NEVER);
    if (stage->state == STAGE_PREPARED) staging->prepared = 0;
    stages_review(tablet);
}

static uint32_t column_id(const struct tablet_definition *definition, uint32_t index) {
    return index ? definition->schema->columns[index].id : RESERVED_COLUMN_ID;
}

void stages_follow_alter(struct tablet *tablet, const struct tablet_definition *before,
                         bool freezes) {
    const struct tablet_definition *now = &tablet->definition;
    bool reorders =
        column_id(before, before->ordering.column) != column_id(now, now->ordering.column) ||
        column_id(before, before->ordering.delete_flag) !=
            column_id(now, now->ordering.delete_flag);
    VEC_EACH (each, &tablet->stages) {
        struct stage *stage = *each;
        if (freezes) stage->intake = (struct intake){0};
        if (live_records(stage) == 0)
            stage->column_id_end = column_id_end(now->schema);
        else
            stage->is_reordered |= reorders;
    }
}

void stages_drop_all(struct tablet *tablet) {
    while (tablet->stages.count) {
        struct stage *stage = VEC_LAST(&tablet->stages);
        mutex_lock(&tablet->lock);
        stages_remove(tablet, stage);
        mutex_unlock(&tablet->lock);
        stage_free(stage);
    }
}

void stages_release(struct tablet *tablet) {
    commit_free(tablet->staging.commit);
    VEC_EACH (stage, &tablet->stages) stage_free(*stage);
    VEC_RELEASE(&tablet->stages);
    view_unref(tablet->staging.filed);
}

/* Joining */

/* A start that lies ahead of this tablet's log would miss the changes that come before it, though
 * after the stage has judged its rows. If nothing has changed since the start, the present serves
 * as well, and needs no history; but a prepared stage may yet commit on either side of the start.
 */
static uint64_t conflicts_since(struct tablet *tablet, struct position position,
                                const struct stage_terms *terms) {
    if (terms->mode == STAGE_BLIND) return TIMESTAMP_NEVER;
    uint64_t start = MAX(terms->start, (uint64_t)1);
    LOCK_SCOPE(&tablet->lock);
    if (tablet->counters.last_change < start)
        return MAX(tablet_settled(tablet) + 1, MIN(start, position.timestamp));
    return start >= tablet_horizon(tablet) ? start : 0;
}

static struct stage *stage_new(struct tablet *tablet, struct position position,
                               const struct stage_terms *terms) {
    return NEW(struct stage, .terms = *terms, .since = conflicts_since(tablet, position, terms),
               .column_id_end = column_id_end(tablet->definition.schema), .view = view_new());
}

enum stage_answer stage_join(struct tablet *tablet, struct position position,
                             const struct stage_terms *terms) {
    bool has_one = stage_of(tablet, terms->transaction);
    if (has_one || tablet->sealed || tablet->stages.count == MAX_STAGES) {
        tablet_advance(tablet, position);
        return has_one ? STAGE_OK : tablet->sealed ? STAGE_SEALED : STAGE_BUSY;
    }
    LOCK_SCOPE(&tablet->apply_lock);
    struct stage *stage = stage_new(tablet, position, terms);
    stage->last_entry = position.timestamp;
    tablet_age_retries(tablet, position);
    mutex_lock(&tablet->lock);
    VEC_PUSH(&tablet->stages, stage);
    stages_review(tablet);
    tablet_publish(tablet, position);
    mutex_unlock(&tablet->lock);
    return STAGE_OK;
}

/* Preparing */

static enum stage_answer admit_prepare(const struct tablet *tablet, const struct stage *stage,
                                       uint64_t attempt) {
    if (tablet->sealed) return STAGE_SEALED;
    if (stage && stage->state == STAGE_PREPARED)
        return attempt < stage->attempt ? STAGE_STALE : STAGE_OK;
    if (stage && stage->state == STAGE_CONFLICTED) return STAGE_CONFLICT;
    if (attempt <= tablet->staging.ended_attempt) return STAGE_STALE;
    bool is_full = !stage && tablet->stages.count == MAX_STAGES;
    return is_full || tablet->staging.prepared ? STAGE_BUSY : STAGE_OK;
}

/* A new stage has held no history so far, but it has no keys either, and so reads none. */
struct error *stage_prepare(struct tablet *tablet, struct position position,
                            const struct stage_terms *terms, uint64_t attempt,
                            struct stage_vote *out) {
    struct stage *stage = stage_of(tablet, terms->transaction), *made = NULL;
    *out = (struct stage_vote){.answer = admit_prepare(tablet, stage, attempt)};
    if (out->answer != STAGE_OK) {
        tablet_advance(tablet, position);
        return NULL;
    }
    if (!stage) stage = made = stage_new(tablet, position, terms);
    bool is_first = stage->state != STAGE_PREPARED, conflicts = false;
    struct error *err = is_first ? stage_find_conflict(tablet, stage, &conflicts) : NULL;
    if (err) {
        stage_free(made);
        return err;
    }

    LOCK_SCOPE(&tablet->apply_lock);
    tablet_age_retries(tablet, position);
    mutex_lock(&tablet->lock);
    if (made) VEC_PUSH(&tablet->stages, made);
    stage->state = conflicts ? STAGE_CONFLICTED : STAGE_PREPARED;
    stage->attempt = attempt;
    stage->last_entry = position.timestamp;
    if (is_first && !conflicts) tablet->staging.prepared = position.timestamp;
    stages_review(tablet);
    tablet_publish(tablet, position);
    mutex_unlock(&tablet->lock);
    *out = (struct stage_vote){conflicts ? STAGE_CONFLICT : STAGE_OK, tablet->staging.prepared};
    return NULL;
}

void stage_release(struct tablet *tablet, struct position position, uint64_t transaction,
                   uint64_t attempt) {
    struct stage *stage = stage_of(tablet, transaction);
    LOCK_SCOPE(&tablet->apply_lock);
    tablet_age_retries(tablet, position);
    mutex_lock(&tablet->lock);
    tablet->staging.ended_attempt = MAX(tablet->staging.ended_attempt, attempt);
    if (stage && stage->state == STAGE_PREPARED && stage->attempt <= attempt) {
        stage->state = STAGE_CLOSED;
        stage->last_entry = position.timestamp;
        tablet->staging.prepared = 0;
        stages_review(tablet);
    }
    tablet_publish(tablet, position);
    mutex_unlock(&tablet->lock);
}

void stage_abort(struct tablet *tablet, struct position position, uint64_t transaction,
                 uint64_t attempt) {
    struct stage *stage = stage_of(tablet, transaction);
    mutex_lock(&tablet->apply_lock);
    tablet_age_retries(tablet, position);
    mutex_lock(&tablet->lock);
    tablet->staging.ended_attempt = MAX(tablet->staging.ended_attempt, attempt);
    if (stage) stages_remove(tablet, stage);
    tablet_publish(tablet, position);
    mutex_unlock(&tablet->lock);
    mutex_unlock(&tablet->apply_lock);
    stage_free(stage);
}

/* Telling */

static struct stage_status status_of(const struct stage *stage) {
    struct stage_status status = {stage->terms, stage->state, stage->attempt, stage->last_entry,
                                  .keys = live_records(stage)};
    VEC_EACH (rowset, &stage->view->rowsets) {
        status.memory_bytes += (*rowset)->memory;
        if (as_file_rowset(*rowset)) status.disk_bytes += as_file_rowset(*rowset)->info.size;
    }
    return status;
}

bool stage_find(struct tablet *tablet, uint64_t transaction, struct stage_status *out) {
    LOCK_SCOPE(&tablet->lock);
    const struct stage *stage = stage_of(tablet, transaction);
    if (stage) *out = status_of(stage);
    return stage;
}

size_t stage_list(struct tablet *tablet, struct stage_status **out) {
    LOCK_SCOPE(&tablet->lock);
    size_t count = tablet->stages.count;
    *out = count ? xcalloc(count, sizeof **out) : NULL;
    for (size_t i = 0; i < count; i++) (*out)[i] = status_of(tablet->stages.items[i]);
    return count;
}

bool tablet_has_stages(struct tablet *tablet) {
    LOCK_SCOPE(&tablet->lock);
    return tablet->stages.count > 0;
}

uint64_t tablet_prepared(const struct tablet *tablet) {
    return tablet->staging.prepared;
}
