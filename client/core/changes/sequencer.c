/* sequencer.c: decides which tablet is asked for more, and what the consumer is given next.
 * README.md argues these rules.
 *
 * 1. A tablet's rows are given only while its schema is the consumer's, and only after those of the
 *    dropped tablets that held its keys.
 * 2. The consumer's schema moves to the earliest that some tablet waits with, once no tablet has
 *    anything left from before that, and the master has since said that there are no others.
 * 3. Changes wait for the rows of a snapshot, unless those wait for them by the rules above.
 * 4. A tablet holds at most one reply, and their sizes share a budget. */
#include "client/core/changes/sequencer.h"

enum {
    BUDGET_BYTES = 32 * MIB,
    LEAST_SHARE_BYTES = 4 * KIB,
    SNAPSHOT_WIDTH = 8, /* Tablets at once. Each that is midway puts a key into the position. */
    LEAST_WAIT_MS = 500,
    LONGEST_WAIT_MS = 5000,
};

/* What one pass over the tablets finds. */
struct survey {
    bool has_strangers; /* Some tablet has yet to tell its schema. */
    bool snapshot_can_go_on;
    bool owes_schema; /* A tablet waits with another, and not just beyond the reader's end. */
    struct feed_tablet *waiting; /* The one with the earliest schema that is not the consumer's. */
    uint32_t passed_version;     /* By all. */
};

static struct env *env_of(const struct sequencer *sequencer) {
    return sequencer->table->client->env;
}

static bool is_at_until(const struct sequencer *sequencer, const struct cursor *cursor) {
    struct tablet_place place = cursor->at.place;
    return sequencer->spec->ends && !place.in_snapshot && place.timestamp >= sequencer->spec->until;
}

static void judge_schema(const struct sequencer *sequencer, struct feed_tablet *tablet) {
    const struct schema *its = tablet->cursor.at.schema;
    tablet->fits = its && sequencer->schema && images_are_alike(its, sequencer->schema);
}

static void survey_tablet(const struct sequencer *sequencer, struct feed_tablet *tablet,
                          struct survey *survey) {
    const struct cursor_state *at = &tablet->cursor.at;
    if (!at->schema) {
        survey->has_strangers = true;
        survey->snapshot_can_go_on |= at->place.in_snapshot;
        return;
    }
    if (tablet->judged_version != at->shape_version) {
        tablet->judged_version = at->shape_version;
        tablet->inquiries = sequencer->lineup.begun;
        judge_schema(sequencer, tablet);
    }
    survey->passed_version = MIN(survey->passed_version, at->version);
    if (tablet->fits) {
        survey->snapshot_can_go_on |= at->place.in_snapshot && !feed_tablet_is_blocked(tablet);
        return;
    }
    survey->owes_schema |= !sequencer->schema || !is_at_until(sequencer, &tablet->cursor);
    if (!survey->waiting || at->version < survey->waiting->cursor.at.version)
        survey->waiting = tablet;
}

static struct survey take_survey(const struct sequencer *sequencer) {
    struct survey survey = {.passed_version = UINT32_MAX};
    VEC_EACH (each, &sequencer->lineup.tablets)
        if (!feed_tablet_has_ended(*each)) survey_tablet(sequencer, *each, &survey);
    if (!survey.owes_schema) survey.waiting = NULL;
    return survey;
}

/* Asking the tablets */

/* An idle tablet answers after each wait, so many tablets wait longer. */
static struct cursor_ask usual_ask(const struct sequencer *sequencer) {
    const struct changes_spec *spec = sequencer->spec;
    size_t count = MAX(sequencer->lineup.tablets.count, (size_t)1);
    size_t share = MAX(BUDGET_BYTES / count, (size_t)LEAST_SHARE_BYTES);
    return (struct cursor_ask){
        .max_bytes = (uint32_t)MIN(share, spec->batch_bytes),
        .wait_ms = (uint32_t)MIN(LEAST_WAIT_MS + count, (size_t)LONGEST_WAIT_MS),
        .until = spec->ends ? spec->until : 0,
    };
}

/* Whether a tablet that holds no rows is to be asked now. Adjusts the usual ask to it. */
static bool plan_ask(const struct sequencer *sequencer, const struct survey *survey,
                     const struct feed_tablet *tablet, bool has_turn, struct cursor_ask *ask) {
    const struct cursor_state *at = &tablet->cursor.at;
    bool at_until = is_at_until(sequencer, &tablet->cursor);
    if (at_until) ask->until = 0;
    if (!at->schema) {
        ask->wait_ms = 0;
        if (at_until || at->place.in_snapshot) ask->max_bytes = 0;
        return true;
    }
    if (!sequencer->schema) return false;
    if (at_until) return survey->waiting && at->version < survey->waiting->cursor.at.version;
    if (!at->place.in_snapshot) return tablet->fits || tablet->dropped;
    if (has_turn) ask->max_bytes = sequencer->spec->batch_bytes;
    return has_turn || !tablet->fits; /* One that was made later has no rows, and can move on. */
}

static void ask_tablets(struct sequencer *sequencer, const struct survey *survey) {
    struct cursor_ask usual = usual_ask(sequencer);
    size_t turns = 0;
    VEC_EACH (each, &sequencer->lineup.tablets) {
        struct feed_tablet *tablet = *each;
        if (feed_tablet_has_ended(tablet)) continue;
        const struct cursor *cursor = &tablet->cursor;
        bool has_turn = cursor->at.place.in_snapshot && tablet->fits && turns < SNAPSHOT_WIDTH;
        turns += has_turn && !feed_tablet_is_blocked(tablet);
        struct cursor_ask ask = usual;
        if (!cursor->busy && !cursor->rows.count &&
            plan_ask(sequencer, survey, tablet, has_turn, &ask))
            lineup_fetch(tablet, ask);
    }
}

/* Choosing the next event */

static bool all_have_caught_up(const struct survey *survey) {
    return survey->waiting && !survey->has_strangers &&
           survey->passed_version >= survey->waiting->cursor.at.version;
}

/* A range that was added before the alter may be missing from an earlier list. */
static bool needs_inquiry(const struct sequencer *sequencer, const struct survey *survey) {
    return all_have_caught_up(survey) && sequencer->lineup.answered <= survey->waiting->inquiries;
}

static bool take_schema(struct sequencer *sequencer, const struct survey *survey) {
    struct schema *schema = NULL;
    if (all_have_caught_up(survey) && !needs_inquiry(sequencer, survey))
        schema = schema_ref(survey->waiting->cursor.at.schema);
    else if (!sequencer->schema && !survey->waiting && !survey->has_strangers) /* No range. */
        CHECK(!images_schema(sequencer->spec, sequencer->table->definition.schema, &schema));
    if (!schema) return false;
    schema_unref(sequencer->schema);
    sequencer->schema = schema;
    VEC_EACH (each, &sequencer->lineup.tablets) judge_schema(sequencer, *each);
    return true;
}

/* One is given for each answer of the master, and at once after a snapshot and at the end. */
static bool take_watermark(struct sequencer *sequencer) {
    const struct lineup *lineup = &sequencer->lineup;
    uint64_t end = sequencer->spec->ends ? sequencer->spec->until : UINT64_MAX;
    struct tablet_place floor = lineup_floor(lineup);
    uint64_t watermark = MIN(floor.timestamp, lineup->complete_below);
    watermark = MIN(watermark, end);
    if (floor.in_snapshot || watermark <= sequencer->watermark) return false;
    /* The master's clock may lag the start, and to go on from such a time would repeat changes. */
    if (watermark < MIN(sequencer->start, end)) return false;
    if (watermark < end && lineup->answered == sequencer->watermark_inquiry) return false;
    sequencer->watermark = watermark;
    sequencer->watermark_inquiry = lineup->answered;
    return true;
}

/* The tablet that is furthest behind goes first, so that the watermark keeps up. */
static bool take_rows(struct sequencer *sequencer, const struct survey *survey) {
    struct cursor *first = NULL;
    VEC_EACH (each, &sequencer->lineup.tablets) {
        struct cursor *cursor = &(*each)->cursor;
        if (!cursor->rows.count || cursor->busy || !(*each)->fits) continue;
        if (survey->snapshot_can_go_on && !cursor->at.place.in_snapshot) continue;
        if (first && tablet_place_compare(cursor->at.place, first->at.place) >= 0) continue;
        if (!feed_tablet_is_blocked(*each)) first = cursor;
    }
    if (first) sequencer->rows = cursor_take(first);
    return first != NULL;
}

static enum change_event_kind take_event(struct sequencer *sequencer) {
    if (sequencer->ended) return EVENT_END;
    struct survey survey = take_survey(sequencer);
    if (take_schema(sequencer, &survey)) return EVENT_SCHEMA;
    if (!sequencer->schema) return EVENT_NOTHING;
    if (take_watermark(sequencer)) return EVENT_WATERMARK;
    sequencer->ended = sequencer->spec->ends && sequencer->watermark == sequencer->spec->until;
    if (sequencer->ended) return EVENT_END;
    return take_rows(sequencer, &survey) ? EVENT_ROWS : EVENT_NOTHING;
}

/* The consumer's calls */

static void answer(struct sequencer *sequencer, struct error *err) {
    env_timer_stop(env_of(sequencer), &sequencer->patience);
    sequencer->awaits = AWAIT_NOTHING;
    env_post_done(env_of(sequencer), sequencer->done, sequencer->arg, err);
}

static void give(struct sequencer *sequencer, enum change_event_kind kind) {
    *sequencer->out = (struct change_event){.kind = kind,
                                            .schema = sequencer->schema,
                                            .rows = kind == EVENT_ROWS ? &sequencer->rows : NULL,
                                            .watermark = sequencer->watermark};
    answer(sequencer, NULL);
}

static void finish_closing(struct sequencer *sequencer) {
    env_timer_stop(env_of(sequencer), &sequencer->soon);
    lineup_release(&sequencer->lineup);
    change_batch_release(&sequencer->rows);
    schema_unref(sequencer->schema);
    error_free(sequencer->err);
    answer(sequencer, NULL);
}

/* Does whatever the state now allows. Every event ends here. */
static void advance(void *arg) {
    struct sequencer *sequencer = arg;
    struct lineup *lineup = &sequencer->lineup;
    if (sequencer->awaits == AWAIT_CLOSE) {
        lineup_stop(lineup);
        if (lineup->calls == 0) finish_closing(sequencer);
        return;
    }
    if (sequencer->awaits != AWAIT_NOTHING && sequencer->err)
        answer(sequencer, error_copy(sequencer->err));
    if (sequencer->awaits == AWAIT_EVENT) {
        enum change_event_kind kind = take_event(sequencer);
        if (kind != EVENT_NOTHING) give(sequencer, kind);
    }
    if (sequencer->err || sequencer->ended) lineup_stop(lineup);
    if (lineup->stopped || !lineup->answered) return;

    struct survey survey = take_survey(sequencer);
    if (sequencer->awaits == AWAIT_START && !survey.has_strangers) answer(sequencer, NULL);
    if (needs_inquiry(sequencer, &survey)) lineup_inquire(lineup);
    ask_tablets(sequencer, &survey);
}

/* A pass visits every tablet, so answers that arrive together share one. */
static void on_changed(void *arg, struct error *err) {
    struct sequencer *sequencer = arg;
    if (sequencer->err || sequencer->lineup.stopped)
        error_free(err);
    else
        sequencer->err = err;
    if (!timer_pending(&sequencer->soon))
        env_timer_start(env_of(sequencer), &sequencer->soon, 0, advance, sequencer);
}

static void await(struct sequencer *sequencer, enum sequencer_wait what, done_fn *done, void *arg) {
    CHECK(sequencer->awaits == AWAIT_NOTHING);
    sequencer->awaits = what;
    sequencer->done = done;
    sequencer->arg = arg;
    advance(sequencer);
}

void sequencer_start(struct sequencer *sequencer, const struct table_position *from, done_fn *done,
                     void *arg) {
    sequencer->lineup = (struct lineup){.table = sequencer->table,
                                        .spec = sequencer->spec,
                                        .table_id = sequencer->table_id,
                                        .changed = on_changed,
                                        .arg = sequencer};
    sequencer->start = from->floor.timestamp;
    lineup_start(&sequencer->lineup, from);
    await(sequencer, AWAIT_START, done, arg);
}

static void give_up_waiting(void *sequencer) {
    give(sequencer, EVENT_NOTHING);
}

void sequencer_next(struct sequencer *sequencer, uint64_t wait_ms, struct change_event *out,
                    done_fn *done, void *arg) {
    change_batch_release(&sequencer->rows);
    sequencer->out = out;
    await(sequencer, AWAIT_EVENT, done, arg);
    if (sequencer->awaits == AWAIT_EVENT && wait_ms != UINT64_MAX)
        env_timer_start(env_of(sequencer), &sequencer->patience, wait_ms, give_up_waiting,
                        sequencer);
}

void sequencer_close(struct sequencer *sequencer, done_fn *done, void *arg) {
    await(sequencer, AWAIT_CLOSE, done, arg);
}
