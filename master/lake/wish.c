#include "master/lake/wish.h"

#include "lake/format.h"
#include "master/lake/keeper.h"

enum {
    MAX_WISHES = 256,
    PATIENCE = 3,          /* Failed steps. */
    STATUS_WAIT_MS = 2000, /* For a lake that does not answer. */
};

struct error *wish_add(struct keeper *keeper, struct request *request,
                       Puku__LakeRequest__Work work) {
    if (keeper->wishes.count == MAX_WISHES)
        return error_new(ERR_BUSY, "%d calls are waiting for this lake table", MAX_WISHES);
    struct wish *wish = ARENA_NEW(request->arena, struct wish, 1);
    *wish = (struct wish){
        .request = request_hold(request), .work = work, .came_ms = env_now_ms(keeper->master->env)};
    const Puku__LakeRequest *in = request->in;
    if (in->has_to) wish->stage = WISH_ORDERING;
    list_push(&keeper->wishes, &wish->link);
    if (work == PUKU__LAKE_REQUEST__WORK__TIER) tiering_forgive(keeper);
    tiering_look_again(&keeper->tiering);
    if (work != PUKU__LAKE_REQUEST__WORK__NONE) {
        keeper->is_halted = false;
        for (enum duty duty = 0; duty < DUTY_COUNT; duty++)
            keeper->troubles[duty].retry_ms = keeper->troubles[duty].tries = 0;
    }
    keeper_wake(keeper);
    return NULL;
}

bool wishes_begin(struct keeper *keeper, Puku__LakeRequest__Work work) {
    bool any = wishes_wait_for(keeper, work);
    LIST_EACH (wish, &keeper->wishes, struct wish, link)
        if (wish->work == work && wish->stage == WISH_WAITING) wish->stage = WISH_IN_STEP;
    return any;
}

bool wishes_wait_for(const struct keeper *keeper, Puku__LakeRequest__Work work) {
    LIST_EACH (wish, &keeper->wishes, struct wish, link)
        if (wish->work == work && wish->stage == WISH_WAITING) return true;
    return false;
}

static bool is_export(const struct wish *wish) {
    return wish->work == PUKU__LAKE_REQUEST__WORK__SYNC ||
           wish->work == PUKU__LAKE_REQUEST__WORK__EXPORT_AFRESH;
}

static bool is_rewrite(const struct wish *wish) {
    return wish->work == PUKU__LAKE_REQUEST__WORK__COMPACT ||
           wish->work == PUKU__LAKE_REQUEST__WORK__CLUSTER;
}

static bool is_tiering(const struct wish *wish) {
    return wish->work == PUKU__LAKE_REQUEST__WORK__TIER;
}

static bool is_warming(const struct wish *wish) {
    const Puku__LakeRequest *in = wish->request->in;
    return in->has_to && in->to == PUKU__LAKE_REQUEST__PLACE__HOT;
}

bool wishes_want_tiers(const struct keeper *keeper) {
    LIST_EACH (wish, &keeper->wishes, struct wish, link)
        if (is_tiering(wish)) return true;
    return false;
}

struct wish *wishes_first_order(const struct keeper *keeper) {
    LIST_EACH (wish, &keeper->wishes, struct wish, link)
        if (wish->stage == WISH_ORDERING) return wish;
    return NULL;
}

void wish_note_stored(struct wish *wish) {
    wish->stage = is_warming(wish) ? WISH_STEPPED : WISH_WAITING;
}

bool wishes_want_plans_run(const struct keeper *keeper) {
    LIST_EACH (wish, &keeper->wishes, struct wish, link)
        if ((is_rewrite(wish) || (is_tiering(wish) && !is_warming(wish))) &&
            wish->stage == WISH_STEPPED)
            return true;
    return false;
}

static void end(struct keeper *keeper, struct wish *wish, struct error *err) {
    list_remove(&keeper->wishes, &wish->link);
    request_release(wish->request, err);
}

/* Whether the step that has ended is one that the wish cannot do without. */
static bool depends_on_step(const struct keeper *keeper, const struct wish *wish) {
    const struct lake_record *record = keeper_record(keeper);
    if (wish->work == PUKU__LAKE_REQUEST__WORK__NONE) return !record;
    if (record && record->is_retired && !record->purges)
        return false; /* It is for the next copy. */
    if (is_warming(wish))
        return wish->stage == WISH_ORDERING &&
               (keeper->duty == DUTY_LEDGER || keeper->duty == DUTY_TIER || keeper->is_halted);
    if (is_tiering(wish)) return keeper->duty != DUTY_CLEAN;
    bool awaits_this_service =
        (keeper->duty == DUTY_SERVICE || keeper->duty == DUTY_PLAN) && wish->stage == WISH_STEPPED;
    return keeper->duty == DUTY_LEDGER || keeper->is_halted || wish->stage == WISH_IN_STEP ||
           awaits_this_service;
}

static const char *aftermath(const struct wish *wish) {
    return wish->work == PUKU__LAKE_REQUEST__WORK__PURGE
               ? "; the table is dropped, and the master keeps trying"
               : "";
}

void wishes_end_step(struct keeper *keeper, const struct error *err) {
    bool is_final = keeper->is_halted || error_is(err, ERR_INVALID);
    LIST_EACH (wish, &keeper->wishes, struct wish, link) {
        bool is_struck = err && depends_on_step(keeper, wish);
        if (wish->stage == WISH_IN_STEP) {
            wish->stage = err ? WISH_WAITING : WISH_STEPPED;
            wish->exported = keeper->current;
        }
        /* With a code that no client takes as a reason to try again. */
        if (is_struck && (++wish->failures == PATIENCE || is_final))
            end(keeper, wish, error_new(ERR_IO, "%s%s", err->text, aftermath(wish)));
    }
}

static void describe_state(const struct lake_state *state, Puku__LakeReply *out) {
    uint64_t files = 0, bytes = 0;
    VEC_EACH (group, &state->groups) {
        files += 1 + group->amendment_count;
        bytes += file_group_bytes(group);
    }
    PB_SET(out, files, files);
    PB_SET(out, bytes, bytes);
    PB_SET(out, pending_plans, state->plans.count);
    PB_SET(out, held_files, state->held.count);
    if (state->timestamp) PB_SET(out, exported, state->timestamp);
}

static void list_commits(const struct lake_state *state, struct arena *arena,
                         Puku__LakeReply *out) {
    out->n_commits = state->commits.count;
    out->commits = pb_new_list(arena, &puku__lake_reply__commit__descriptor, out->n_commits);
    for (size_t i = 0; i < out->n_commits; i++) {
        const struct round *round = &state->commits.items[i];
        out->commits[i]->kind = (char *)round_kind_name(round->kind);
        out->commits[i]->wall_ms = round->wall_ms;
        out->commits[i]->timestamp = round->timestamp;
    }
}

void keeper_describe(const struct keeper *keeper, struct arena *arena, Puku__LakeReply *out) {
    const struct table *table = keeper_table(keeper);
    const struct error *err = keeper_error(keeper);
    out->format = (char *)lake_format_of(keeper->key.format)->name;
    out->location = arena_text(arena, slice_of_text(keeper_record(keeper)->location));
    const char *trouble = err ? err->text : tiering_outage(keeper, arena) ?: keeper->tiering.stuck;
    if (trouble) out->last_error = arena_text(arena, slice_of_text(trouble));
    if (table) PB_SET(out, history_ms, catalog_history_ms(&keeper->master->group.catalog, table));
    PB_SET(out, is_standalone,
           table && settings_lake(table->traits.settings).services == SERVE_STANDALONE);
    uint64_t current = keeper_current(keeper);
    if (current) PB_SET(out, lag_ms, keeper_lag_ms(keeper, current));
    PB_SET(out, cold_ranges, keeper->tiering.cold_ranges);
    PB_SET(out, cold_bytes, keeper->tiering.cold_bytes);
    if (keeper->state) describe_state(keeper->state, out);
}

static bool is_fulfilled(struct keeper *keeper, const struct wish *wish) {
    if (wish->work == PUKU__LAKE_REQUEST__WORK__NONE)
        return keeper->state || keeper_error(keeper) ||
               env_now_ms(keeper->master->env) - wish->came_ms >= STATUS_WAIT_MS;
    if (wish->stage != WISH_STEPPED) return false;
    const struct table *table = keeper_table(keeper);
    if (is_tiering(wish)) return table && !tiering_is_under_way(keeper, wish);
    bool awaits_plans =
        is_rewrite(wish) || (is_export(wish) && table &&
                             settings_lake(table->traits.settings).services == SERVE_INLINE);
    return !awaits_plans || keeper->state->plans.count == 0;
}

void wishes_answer(struct keeper *keeper) {
    const struct lake_record *record = keeper_record(keeper);
    LIST_EACH (wish, &keeper->wishes, struct wish, link) {
        bool is_purge = wish->work == PUKU__LAKE_REQUEST__WORK__PURGE;
        if (record && (is_purge || !record->is_retired) && is_fulfilled(keeper, wish)) {
            keeper_describe(keeper, wish->request->arena, wish->request->out);
            if (keeper->state)
                list_commits(keeper->state, wish->request->arena, wish->request->out);
            const Puku__LakeRequest *in = wish->request->in;
            if (in->wants_ranges)
                tiering_list_ranges(keeper, in, wish->request->arena, wish->request->out);
            end(keeper, wish, NULL);
        } else if (!keeper_claimant(keeper) && !is_purge) {
            end(keeper, wish, keeper_lost_table());
        } else if (env_now_ms(keeper->master->env) >= wish->request->call->deadline_ms) {
            end(keeper, wish, error_new(ERR_TIMEOUT, "the work goes on"));
        }
    }
}

void wishes_refuse(struct keeper *keeper, struct error *err) {
    LIST_EACH (wish, &keeper->wishes, struct wish, link) end(keeper, wish, error_copy(err));
    error_free(err);
}
