#include "master/check/examine.h"

#include "base/checksum.h"
#include "rpc/inspect.h"

enum {
    LOOK_AGAIN_MS = 100,
    PROBE_EXTRA_MS = 2000, /* A leader takes nearly this long to find that it has no majority. */
    MAX_CLOCK_TRIP_MS = 500,
    MAX_MASTERS = 64,
};

/* Gives false if the time is up. */
static bool pause_until(const struct examiner *self, uint64_t deadline_ms) {
    if (env_now_ms(self->asker.env) >= deadline_ms) return false;
    error_free(env_sleep_ms(self->asker.env, LOOK_AGAIN_MS, NULL));
    return true;
}

static void ask(const struct examiner *self, struct question *questions, size_t count,
                struct arena *arena) {
    self->asker.ask(self->asker.arg, questions, count, arena);
}

/* An address that does not parse is left empty, and is then out of reach. */
static struct question question_for(const struct examiner *self, const char *address,
                                    const struct rpc_method *method, const void *request,
                                    struct arena *arena) {
    struct address *server = ARENA_NEW(arena, struct address, 1);
    error_free(address_parse(slice_of_text(address), 0, server));
    return (struct question){server, method, request, .timeout_ms = self->patience_ms};
}

/* Consumes the question's error. */
static struct contact failed_contact(struct view *view, struct question *question) {
    struct error *err AUTO_FREE = question->err;
    if (err->code == ERR_UNSUPPORTED)
        return (struct contact){.trouble = "what listens there is no such server of Puku's"};
    if (err->code == ERR_TIMEOUT) return (struct contact){.trouble = "timed out"};
    /* The finding names the server already. */
    char *label AUTO_FREE = xformat("%s: ", address_format(question->server).text);
    const char *named = strstr(err->text, label);
    const char *trouble = named ? named + strlen(label) : err->text;
    return (struct contact){.trouble = arena_text(&view->arena, slice_of_text(trouble)),
                            .is_distrust = err->code == ERR_UNAUTHENTICATED};
}

static struct contact good_contact(const struct question *question, uint64_t wall_us) {
    uint64_t trip_us = question->answered_wall_us - question->asked_wall_us;
    return (struct contact){.answers = true,
                            .has_clock = trip_us / 1000 <= MAX_CLOCK_TRIP_MS,
                            .clock_ms =
                                (int64_t)(wall_us - question->asked_wall_us - trip_us / 2) / 1000};
}

static struct id id_or_zero(ProtobufCBinaryData pb) {
    struct id id = {{0}};
    if (pb.len == sizeof id.bytes) memcpy(id.bytes, pb.data, pb.len);
    return id;
}

/* Masters */

struct canvass {
    const struct examiner *examiner;
    struct view *view;
    struct arena arena;
    const Puku__InspectReply *replies[MAX_MASTERS]; /* By the view's masters. */
    struct error *denial, *distrust;
    bool has_answer;
};

static const Puku__InspectRequest no_tablets = PUKU__INSPECT_REQUEST__INIT;

/* One master may go by several addresses, and one address may have changed hands. */
static struct view_master *find_master(struct view *view, const char *address, struct id id) {
    VEC_EACH (master, &view->masters)
        if (!id_is_zero(id) && id_equal(master->id, id)) return master;
    VEC_EACH (master, &view->masters)
        if (strcmp(master->address, address) == 0) return master;
    return NULL;
}

static void add_master(struct view *view, const char *address, struct id id) {
    if (view->masters.count < MAX_MASTERS && !find_master(view, address, id))
        VEC_PUSH(&view->masters,
                 (struct view_master){.address = arena_text(&view->arena, slice_of_text(address))});
}

static void take_answer(struct view_master *master, const struct question *question) {
    const Puku__InspectReply *reply = question->reply;
    master->contact = good_contact(question, reply->wall_us);
    master->id = id_or_zero(reply->server_id);
    master->cluster = id_or_zero(reply->cluster_id);
    master->leader = id_or_zero(reply->leader_id);
    master->running = reply->running;
    for (size_t i = 0; i < reply->n_masters; i++)
        master->members += checksum(pb_slice(reply->masters[i]->id));
}

/* Asks those from first on. The masters that they name are added, for the next call. */
static void ask_masters(struct canvass *self, size_t first) {
    struct view *view = self->view;
    size_t count = view->masters.count - first;
    struct question *questions = ARENA_NEW(&self->arena, struct question, count);
    for (size_t i = 0; i < count; i++)
        questions[i] = question_for(self->examiner, view->masters.items[first + i].address,
                                    &RPC_INSPECT_LOCALLY, &no_tablets, &self->arena);
    ask(self->examiner, questions, count, &self->arena);
    for (size_t i = 0; i < count; i++) {
        struct view_master *master = &view->masters.items[first + i];
        self->replies[first + i] = questions[i].reply;
        if (!self->denial && error_is(questions[i].err, ERR_DENIED))
            self->denial = error_copy(questions[i].err);
        if (!self->distrust && error_is(questions[i].err, ERR_UNAUTHENTICATED))
            self->distrust = error_copy(questions[i].err);
        self->has_answer |= !questions[i].err;
        if (questions[i].err)
            master->contact = failed_contact(view, &questions[i]);
        else
            take_answer(master, &questions[i]);
    }
    for (size_t i = 0; i < count; i++) {
        const Puku__InspectReply *reply = questions[i].reply;
        for (size_t j = 0; reply && j < reply->n_masters; j++)
            add_master(view, reply->masters[j]->address, id_or_zero(reply->masters[j]->id));
    }
}

static bool confirms_lead(struct canvass *self, const struct view_master *master) {
    if (!master->running || !id_equal(master->leader, master->id)) return false;
    struct question question =
        question_for(self->examiner, master->address, &RPC_INSPECT, &no_tablets, &self->arena);
    ask(self->examiner, &question, 1, &self->arena);
    error_free(question.err);
    return question.reply != NULL;
}

/* The cluster is that of the first master that has one. */
static void choose_source(struct canvass *self) {
    struct view *view = self->view;
    view->leaderless = true;
    VEC_EACH (master, &view->masters) {
        if (!master->running || !view->leaderless) continue;
        if (!view->source) view->source = master;
        if (!id_equal(master->cluster, view->source->cluster) || !confirms_lead(self, master))
            continue;
        view->source = master;
        view->leaderless = false;
    }
}

/* Leaves the members, and those outsiders that the command line names. */
static void settle_members(struct canvass *self, size_t given) {
    struct view *view = self->view;
    if (!view->source) {
        VEC_EACH (master, &view->masters) master->member = true;
        return;
    }
    struct id source = view->source->id;
    const Puku__InspectReply *reply = self->replies[view->source - view->masters.items];
    for (size_t i = 0; i < reply->n_masters; i++) {
        const Puku__Member *pb = reply->masters[i];
        struct view_master *master = find_master(view, pb->address, id_or_zero(pb->id));
        if (!master) continue;
        master->member = true;
        master->learner = pb->learner;
    }
    for (size_t i = view->masters.count; i-- > 0;) {
        const struct view_master *master = &view->masters.items[i];
        bool is_alias = find_master(view, master->address, master->id) != master;
        if (!master->member && (i >= given || is_alias)) VEC_ERASE(&view->masters, i, 1);
    }
    view->source = find_master(view, "", source);
}

static struct error *canvass(const struct examiner *examiner, const struct address *given,
                             size_t count) {
    struct view *view = examiner->view;
    struct canvass self = {.examiner = examiner, .view = view};
    view->masters.count = 0;
    view->source = NULL;
    view->has_tls = examiner->asker.has_tls;
    for (size_t i = 0; i < count; i++)
        add_master(view, address_format(&given[i]).text, (struct id){{0}});
    count = view->masters.count;
    for (size_t asked = 0, first; (first = asked) < view->masters.count;) {
        asked = view->masters.count;
        ask_masters(&self, first);
    }
    choose_source(&self);
    settle_members(&self, count);
    arena_release(&self.arena);
    if (!self.denial && !self.has_answer) return self.distrust;
    error_free(self.distrust);
    return self.denial;
}

/* An election is under way, or its outcome has yet to reach all. */
static bool masters_are_in_doubt(const struct view *view) {
    size_t members = 0, answering = 0, astray = 0;
    VEC_EACH (master, &view->masters) {
        if (!master->member) continue;
        members++;
        answering += master->contact.answers;
        astray += master->contact.answers && !view->leaderless &&
                  !id_equal(master->leader, view->source->id);
    }
    return view->leaderless ? answering > members / 2 : astray > 0;
}

struct error *examine_masters(const struct examiner *self, const struct address *masters,
                              size_t count) {
    TRY(canvass(self, masters, count));
    uint64_t deadline_ms = env_now_ms(self->asker.env) + self->patience_ms;
    while (masters_are_in_doubt(self->view) && pause_until(self, deadline_ms))
        TRY(canvass(self, masters, count));
    return NULL;
}

/* Tablet servers */

static bool wants_greeting(const struct view_server *server) {
    bool matters = server->live || server->replicas || server->grace_left_ms;
    return matters && !server->replaced && !server->contact.answers && !server->contact.trouble;
}

static void greet_servers(const struct examiner *self) {
    struct view *view = self->view;
    struct arena arena CLEANUP(arena_release) = {0};
    struct question *questions = ARENA_NEW(&arena, struct question, view->servers.count);
    size_t count = 0;
    VEC_EACH (server, &view->servers)
        if (wants_greeting(*server))
            questions[count++] = question_for(self, (*server)->address, &RPC_PROBE, NULL, &arena);
    ask(self, questions, count, &arena);
    VEC_EACH (each, &view->servers) {
        struct view_server *server = *each;
        if (!wants_greeting(server)) continue;
        struct question *question = questions++;
        const Puku__ProbeReply *reply = question->reply;
        if (!reply)
            server->contact = failed_contact(view, question);
        else if (id_equal(id_or_zero(reply->server_id), server->id))
            server->contact = good_contact(question, reply->wall_us);
        else
            server->contact.trouble = "another server listens there";
    }
}

/* Tablets */

/* Some tablets of one leader. */
struct probe_page {
    Puku__ProbeRequest request;
    struct view_tablet **tablets;
};

static void take_result(struct view *view, struct view_tablet *tablet,
                        const Puku__ProbeReply__Result *result) {
    tablet->confirmed = !result->trouble;
    if (result->trouble) tablet->refusal = arena_text(&view->arena, slice_of_text(result->trouble));
    for (size_t i = 0; i < tablet->replica_count; i++)
        for (size_t j = 0; j < result->n_lagging; j++)
            tablet->replicas[i].lagging |=
                id_equal(id_or_zero(result->lagging[j]), tablet->replicas[i].server->id);
}

/* A server that has stopped answering since it was greeted is greeted again. */
static void take_page(struct view *view, struct question *question) {
    const struct probe_page *page = CONTAINER_OF(question->request, struct probe_page, request);
    const Puku__ProbeReply *reply = question->reply;
    const char *trouble =
        reply ? "its answer is malformed" : failed_contact(view, question).trouble;
    for (size_t i = 0; i < page->request.n_tablet_ids; i++) {
        if (reply && i < reply->n_results)
            take_result(view, page->tablets[i], reply->results[i]);
        else
            page->tablets[i]->refusal = trouble;
    }
    if (!reply) page->tablets[0]->leader->contact = (struct contact){0};
}

static struct probe_page *page_new(struct arena *arena) {
    struct probe_page *page = ARENA_NEW(arena, struct probe_page, 1);
    page->request = (Puku__ProbeRequest)PUKU__PROBE_REQUEST__INIT;
    page->request.tablet_ids = ARENA_NEW(arena, ProtobufCBinaryData, PROBE_MAX_TABLETS);
    page->tablets = ARENA_NEW(arena, struct view_tablet *, PROBE_MAX_TABLETS);
    return page;
}

static void probe_leaders(const struct examiner *self) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct map open_pages CLEANUP(map_release) = {0}; /* By the leader's id. */
    VEC(struct question) questions = {0};
    VEC_EACH (tablet, &self->view->tablets) {
        const struct view_server *leader = tablet->leader;
        if (!tablet->in_doubt || !leader || !leader->contact.answers) continue;
        struct probe_page *page = map_get(&open_pages, id_slice(&leader->id));
        if (!page || page->request.n_tablet_ids == PROBE_MAX_TABLETS) {
            page = page_new(&arena);
            map_put(&open_pages, id_slice(&leader->id), page);
            VEC_PUSH(&questions,
                     question_for(self, leader->address, &RPC_PROBE, &page->request, &arena));
            VEC_LAST(&questions).timeout_ms += PROBE_EXTRA_MS;
        }
        page->tablets[page->request.n_tablet_ids] = tablet;
        page->request.tablet_ids[page->request.n_tablet_ids++] = pb_id(&tablet->id);
    }
    ask(self, questions.items, questions.count, &arena);
    VEC_EACH (question, &questions) take_page(self->view, question);
    VEC_RELEASE(&questions);
}

/* Whether anything is left that another look might find to have passed. */
static bool look(const struct examiner *self) {
    bool doubts = false;
    greet_servers(self);
    probe_leaders(self);
    VEC_EACH (tablet, &self->view->tablets) {
        tablet->in_doubt = tablet->in_doubt && tablet_may_be_in_flux(tablet);
        doubts |= tablet->in_doubt;
    }
    VEC_EACH (server, &self->view->servers)
        doubts |= (*server)->contact.answers && !(*server)->live;
    return doubts;
}

static struct error *look_until_sure(const struct examiner *self) {
    greet_servers(self);
    uint64_t deadline_ms = env_now_ms(self->asker.env) + self->patience_ms;
    while (look(self) && pause_until(self, deadline_ms)) TRY(lookup_again(self->asker, self->view));
    VEC_EACH (tablet, &self->view->tablets) tablet->in_doubt = false;
    return NULL;
}

struct error *examine_tablets(const struct examiner *self, struct tablet_filter filter) {
    TRY(lookup_tablets(self->asker, filter, self->view));
    VEC_EACH (tablet, &self->view->tablets) tablet->in_doubt = true;
    return look_until_sure(self);
}

struct error *examine_again(const struct examiner *self) {
    TRY(lookup_again(self->asker, self->view));
    return look_until_sure(self);
}
