/* Asks the leaders for the moves that the last survey has queued, a few for each server at a time.
 * Any of them may be repeated, lost or late, or come from a master that has been deposed: the
 * tablet goes by the generation, and a pin stays until its tablet has passed that. */
#include "base/log.h"
#include "lake/place.h"
#include "master/lake/crew.h"
#include "master/lake/tiering/internal.h"

enum {
    PER_SERVER = 2,
    CALL_TIMEOUT_MS = 30000,
    POLL_MS = 20,
    FIRST_RETRY_MS = 200,
    LAST_RETRY_MS = 60000,
    DIFFERENT_RETRY_MS = 60 * 60 * 1000, /* Each try reads the whole tablet, to the same end. */
};

struct asking {
    struct link link;
    struct keeper *keeper;
    struct id tablet, server;
    struct verdict verdict;
    struct timer timer;
};

static const struct tablet_record *tablet_of(const struct keeper *keeper, struct id id) {
    return keeper_table(keeper) ? catalog_live_tablet(&keeper->master->group.catalog, id) : NULL;
}

static bool is_cooling(const struct asking *self) {
    return self->verdict.move == PUKU__MOVE_TABLET_REQUEST__MOVE__COOL;
}

/* The end of one */

static void note_failure(const struct asking *self, struct passage *passage, struct error *err) {
    struct trouble *trouble = &passage->trouble;
    uint64_t pause_ms = MIN((uint64_t)FIRST_RETRY_MS << MIN(trouble->tries, 16), LAST_RETRY_MS);
    bool was_stuck = trouble->tries >= STUCK_TRIES;
    trouble->tries++;
    passage->differs = err->code == ERR_MISMATCH;
    if (passage->differs) {
        trouble->tries = MAX(trouble->tries, STUCK_TRIES);
        pause_ms = DIFFERENT_RETRY_MS;
    }
    if (!was_stuck && trouble->tries >= STUCK_TRIES)
        log_warn("tablet %s cannot go %s, and will be tried again: %s",
                 id_format(self->tablet).text, is_cooling(self) ? "cold" : "hot", err->text);
    error_free(trouble->error);
    trouble->error = err;
    trouble->retry_ms = env_now_ms(self->keeper->master->env) + pause_ms;
}

static void finish(struct asking *self, struct error *err) {
    struct keeper *keeper = self->keeper;
    struct passage *passage = passage_of(&keeper->tiering, self->tablet);
    passage->is_moving = false;
    if (err) note_failure(self, passage, err);
    list_remove(&keeper->tiering.moves, &self->link);
    free(self);
    keeper_wake(keeper);
}

static void note_success(const struct asking *self, struct passage *passage) {
    passage->moved = self->verdict.generation;
    passage->moved_ms = env_now_ms(self->keeper->master->env);
    if (self->verdict.move == PUKU__MOVE_TABLET_REQUEST__MOVE__FENCE) return;
    trouble_clear(&passage->trouble);
    passage->differs = false;
}

static void note_change(const struct asking *self, struct passage *passage) {
    if (!is_cooling(self)) return;
    passage->spent = self->verdict.generation;
    passage->is_probed = false;
    tiering_look_again(&self->keeper->tiering);
}

static struct error *refusal_of(const Puku__MoveTabletReply *reply) {
    bool differs = reply->outcome == PUKU__MOVE_TABLET_REPLY__OUTCOME__DIFFERENT;
    return error_new(differs ? ERR_MISMATCH : ERR_UNAVAILABLE, "%s",
                     reply->reason ?: "its leader has refused");
}

/* Asking */

static void ask(void *arg);

static void on_reply(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct asking *self = arg;
    if (err) {
        err->code = ERR_UNAVAILABLE;
        finish(self, err);
        return;
    }
    const Puku__MoveTabletReply *answer = reply->message;
    struct passage *passage = passage_of(&self->keeper->tiering, self->tablet);
    if (answer->outcome == PUKU__MOVE_TABLET_REPLY__OUTCOME__WORKING) {
        env_timer_start(self->keeper->master->env, &self->timer, POLL_MS, ask, self);
    } else if (answer->outcome == PUKU__MOVE_TABLET_REPLY__OUTCOME__DONE) {
        note_success(self, passage);
        finish(self, NULL);
    } else if (is_cooling(self) && answer->settled > MAX(passage->last_change, passage->altered)) {
        passage->altered = answer->settled; /* To wait for that to expire is no failure. */
        tiering_look_again(&self->keeper->tiering);
        finish(self, NULL);
    } else {
        if (answer->outcome == PUKU__MOVE_TABLET_REPLY__OUTCOME__CHANGED)
            note_change(self, passage);
        finish(self, refusal_of(answer));
    }
}

static void offer_files(const struct keeper *keeper, const struct tablet_record *tablet,
                        struct arena *arena, Puku__MoveTabletRequest *request) {
    size_t count;
    const struct file_group *groups = lake_state_groups_of(keeper->state, tablet->id, &count);
    struct buffer place CLEANUP(buffer_release) = {0};
    request->files = pb_new_list(arena, &puku__cold_file__descriptor, count);
    for (size_t i = 0; i < count; i++) {
        if (groups[i].base.rows == 0) continue; /* Hudi's compaction leaves such. */
        Puku__ColdFile *file = request->files[request->n_files++];
        place.size = 0;
        lake_place_encode((struct lake_place){keeper->state->location, groups[i].base.path},
                          &place);
        file->place = pb_bytes(arena_copy(arena, buffer_slice(&place)));
        file->rows = groups[i].base.rows;
        file->bytes = groups[i].base.bytes;
        file->first_key = pb_bytes(groups[i].first_key);
        file->last_key = pb_bytes(groups[i].last_key);
    }
    PB_SET(request, timestamp, keeper->current);
    PB_SET(request, history_ms, settings_history_ms(tablet->table->traits.settings));
}

/* No file is ever offered that is not pinned under that very generation. */
static bool is_still_wanted(const struct asking *self) {
    struct verdict now = passage_of(&self->keeper->tiering, self->tablet)->verdict;
    if (now.move != self->verdict.move || now.generation != self->verdict.generation) return false;
    const struct pin *pin = pins_current(self->keeper->state, self->tablet);
    return !is_cooling(self) || (pin && pin->generation == now.generation);
}

static void ask(void *arg) {
    struct asking *self = arg;
    struct keeper *keeper = self->keeper;
    const struct tablet_record *tablet = tablet_of(keeper, self->tablet);
    if (!tablet || !is_still_wanted(self)) {
        finish(self, NULL);
        return;
    }
    const struct tserver_entry *leader = crew_leading_server(keeper->master, tablet);
    if (!leader) {
        finish(self, error_new(ERR_UNAVAILABLE, "it has no leader"));
        return;
    }
    struct arena arena CLEANUP(arena_release) = {0};
    Puku__MoveTabletRequest request = PUKU__MOVE_TABLET_REQUEST__INIT;
    request.tablet_id = pb_id(&tablet->id);
    request.move = self->verdict.move;
    request.generation = self->verdict.generation;
    uint64_t limit = berth_of(keeper->state, tablet->id).bytes_per_second
                         ?: settings_lake(tablet->table->traits.settings).policy.bytes_per_second;
    if (limit) PB_SET(&request, bytes_per_second, limit);
    if (is_cooling(self)) offer_files(keeper, tablet, &arena, &request);
    self->server = leader->id;
    rpc_channel_call(master_channel(keeper->master, &leader->address), &RPC_MOVE_TABLET, &request,
                     (struct rpc_options){.timeout_ms = CALL_TIMEOUT_MS}, on_reply, self);
}

static bool has_room(const struct keeper *keeper, const struct tserver_entry *leader) {
    size_t count = 0;
    LIST_EACH (other, &keeper->tiering.moves, struct asking, link)
        count += leader && id_equal(other->server, leader->id);
    return count < PER_SERVER;
}

/* A tablet whose leader has no room waits for the next survey. */
void moves_start(struct keeper *keeper) {
    struct tiering *tiering = &keeper->tiering;
    if (tiering->queue_start == tiering->queue.count) return;
    size_t most = PER_SERVER * crew_live_servers(keeper->master);
    while (tiering->queue_start < tiering->queue.count && tiering->moves.count < most) {
        const struct tablet_record *tablet =
            tablet_of(keeper, tiering->queue.items[tiering->queue_start++]);
        if (!tablet) continue;
        const struct tserver_entry *leader = crew_leading_server(keeper->master, tablet);
        if (!has_room(keeper, leader)) continue;
        struct passage *passage = passage_of(tiering, tablet->id);
        struct asking *self =
            NEW(struct asking, .keeper = keeper, .tablet = tablet->id, .verdict = passage->verdict);
        passage->is_moving = true;
        list_push(&tiering->moves, &self->link);
        self->server = leader ? leader->id : (struct id){{0}};
        env_post(keeper->master->env, ask, self);
    }
}
