/* cluster_mode.c: puku cluster decommission and maintenance. Each sets a server's mode in the
 * catalog and then only watches, so either can be interrupted and run again. */
#include "master/check/diagnose.h"
#include "master/check/examine.h"
#include "tools/commands/ask.h"
#include "tools/commands/commands.h"
#include "tools/commands/watch.h"

enum { BLOCKED_MS = 5000 }; /* Longer than an election, or than a new master takes to hear all. */

static const struct flag cancel_flag = {"cancel",
                                        .help = "call it off, and put it back in service"};
static const struct flag end_flag = {"end", .help = "put it back in service"};
static const struct flag force_flag = {
    "force", .help = "go on even if stopping it would cost a tablet its majority"};

struct subject {
    struct args *args;
    struct remote remote;
    struct view view;
    struct view_server *server;
    const char *name;
};

static void subject_release(struct subject *self) {
    view_release(&self->view);
    remote_close(&self->remote);
}

static struct error *subject_open(struct subject *self) {
    self->view.masters_flag = args_text(self->args, &masters_flag);
    TRY(remote_connect(&self->remote, self->args));
    TRY(lookup_servers(remote_asker(&self->remote), &self->view));
    TRY(view_find_server(&self->view, self->args->operands[0], &self->server));
    self->name = server_name(self->server, &self->args->arena);
    return NULL;
}

static struct error *look_at_its_tablets(struct subject *self) {
    return lookup_tablets(remote_asker(&self->remote),
                          (struct tablet_filter){.server = self->server}, &self->view);
}

static struct error *set_mode(struct subject *self, Puku__ServerMode mode) {
    struct id_text id = id_format(self->server->id);
    Puku__SetServerModeRequest request = PUKU__SET_SERVER_MODE_REQUEST__INIT;
    request.server = id.text;
    request.mode = mode;
    return ask_master(&self->remote, &RPC_SET_SERVER_MODE, &request, &self->args->arena, NULL);
}

/* Neither command undoes the other's work. */
static struct error *refuse_other_mode(struct subject *self, enum view_mode other) {
    if (self->server->mode != other) return NULL;
    bool maintained = other == VIEW_MAINTENANCE;
    return error_new(
        ERR_INVALID, "%s is %s; to put it back in service: %s", self->name,
        maintained ? "in maintenance" : "decommissioned",
        cluster_command(&self->view, &self->args->arena,
                        maintained ? "maintenance %s --end" : "decommission %s --cancel",
                        self->name));
}

static struct error *return_to_service(struct subject *self) {
    TRY(set_mode(self, PUKU__SERVER_MODE__IN_SERVICE));
    print_line("%s is in service", self->name);
    return NULL;
}

static struct error *refuse_if_called_off(const struct subject *self, enum view_mode wanted) {
    if (self->server->mode == wanted) return NULL;
    return error_new(ERR_INVALID, "somebody has changed the mode of %s to %s meanwhile", self->name,
                     mode_name(self->server->mode));
}

/* Decommissioning */

static bool can_leave(const struct view *view, const struct view_tablet *tablet) {
    size_t staying = 0;
    for (size_t i = 0; i < tablet->replica_count; i++) {
        const struct view_server *server = tablet->replicas[i].server;
        staying += server->mode != VIEW_DECOMMISSIONED && server_is_up(server);
    }
    return tablet_is_led(tablet) &&
           (staying >= tablet->replication || tablet_spare_server(view, tablet));
}

static struct error *explain_standstill(struct subject *self, bool blocked) {
    size_t count = self->view.tablets.count;
    watch_explain(&self->view);
    return error_new(ERR_UNAVAILABLE,
                     "%zu replica%s on %s %s; do not switch it off. The masters go on when they "
                     "can: run this again to wait for that, or call it off with --cancel",
                     count, plural(count), self->name,
                     blocked ? "cannot move now" : "made no progress for a while");
}

static struct error *await_empty(struct subject *self) {
    const struct view *view = &self->view;
    for (struct watch watch = watch_start(&self->remote);; watch_pause(&watch)) {
        TRY(look_at_its_tablets(self));
        TRY(refuse_if_called_off(self, VIEW_DECOMMISSIONED));
        size_t left = view->tablets.count, movable = 0;
        if (left == 0) return NULL;
        VEC_EACH (tablet, &view->tablets) movable += can_leave(view, tablet);
        char *status AUTO_FREE = xformat("%zu replica%s left to move", left, plural(left));
        uint64_t still_ms = watch_note(&watch, view, status);
        if (still_ms >=
            (movable ? self->remote.timeout_ms : MIN(BLOCKED_MS, self->remote.timeout_ms)))
            return explain_standstill(self, movable == 0);
    }
}

/* A replica that has moved is deleted once the scans that are open on it have ended. */
static struct error *await_deletions(struct subject *self) {
    const struct view_server *server = self->server;
    for (struct watch watch = watch_start(&self->remote); server->live && server->reported;) {
        char *status AUTO_FREE =
            xformat("%zu old replica%s left to delete", server->reported, plural(server->reported));
        if (watch_note(&watch, &self->view, status) >= self->remote.timeout_ms) {
            print_note("no tablet needs them, but scans that are still open there would fail");
            break;
        }
        watch_pause(&watch);
        TRY(lookup_servers(remote_asker(&self->remote), &self->view));
    }
    return NULL;
}

static struct error *run_decommission(struct args *args) {
    struct subject self CLEANUP(subject_release) = {.args = args};
    TRY(subject_open(&self));
    if (args_text(args, &cancel_flag)) {
        TRY(refuse_other_mode(&self, VIEW_MAINTENANCE));
        return return_to_service(&self);
    }
    TRY(set_mode(&self, PUKU__SERVER_MODE__DECOMMISSIONED));
    TRY(lookup_servers(remote_asker(&self.remote), &self.view));
    if (self.server->replicas) TRY(await_empty(&self));
    TRY(await_deletions(&self));
    print_line("%s is decommissioned, and may be switched off", self.name);
    return NULL;
}

/* Maintenance */

/* Sets *count to how many tablets stopping it would cost their majority. */
static struct error *weigh_stop(struct subject *self, size_t *count) {
    struct view *view = &self->view;
    struct examiner examiner = {remote_asker(&self->remote), view, EXAMINE_PATIENCE_MS};
    TRY(examine_tablets(&examiner, (struct tablet_filter){.server = self->server}));
    struct findings findings CLEANUP(findings_release) = {0};
    *count = diagnose_stop(view, self->server, &findings);
    watch_print(&findings);
    return NULL;
}

/* A leader that has no follower to hand over to stays. */
static size_t count_to_hand_over(const struct subject *self) {
    size_t count = 0;
    VEC_EACH (tablet, &self->view.tablets) {
        bool has_heir = false;
        for (size_t i = 0; i < tablet->replica_count; i++)
            has_heir |= replica_counts(&tablet->replicas[i]) &&
                        tablet->replicas[i].server->mode != VIEW_MAINTENANCE;
        count += has_heir && tablet->leader == self->server;
    }
    return count;
}

static struct error *await_handed_over(struct subject *self) {
    for (struct watch watch = watch_start(&self->remote);; watch_pause(&watch)) {
        TRY(look_at_its_tablets(self));
        TRY(refuse_if_called_off(self, VIEW_MAINTENANCE));
        size_t left = server_is_up(self->server) ? count_to_hand_over(self) : 0;
        if (left == 0) return NULL;
        char *status AUTO_FREE = xformat("%zu leader%s left to move", left, plural(left));
        if (watch_note(&watch, &self->view, status) < self->remote.timeout_ms) continue;
        watch_explain(&self->view);
        return error_new(ERR_UNAVAILABLE,
                         "%s is in maintenance, but still leads %zu tablet%s; run this again to "
                         "wait, or end it with --end",
                         self->name, left, plural(left));
    }
}

static struct error *run_maintenance(struct args *args) {
    struct subject self CLEANUP(subject_release) = {.args = args};
    bool ends = args_text(args, &end_flag), forces = args_text(args, &force_flag);
    if (ends && forces) return usage_error(args, "--end needs no --force");
    TRY(subject_open(&self));
    TRY(refuse_other_mode(&self, VIEW_DECOMMISSIONED));
    if (ends) return return_to_service(&self);

    size_t at_risk;
    TRY(weigh_stop(&self, &at_risk));
    if (at_risk && !forces)
        return error_new(ERR_UNAVAILABLE,
                         "stopping %s would make %zu tablet%s unavailable; nothing was changed. To "
                         "go on all the same, give --force",
                         self.name, at_risk, plural(at_risk));
    TRY(set_mode(&self, PUKU__SERVER_MODE__MAINTENANCE));
    TRY(await_handed_over(&self));
    if (at_risk)
        print_line("%s is in maintenance; while it is stopped, %zu tablet%s will be unavailable",
                   self.name, at_risk, plural(at_risk));
    else
        print_line("%s is in maintenance, and may be stopped", self.name);
    return NULL;
}

const struct command cluster_decommission_command = {
    .name = "cluster decommission",
    .operands = {"SERVER"},
    .summary = "Move every replica off a tablet server, so that it can be switched off",
    .details =
        "SERVER is its address, or the start of its id. It may be down already. The masters do\n"
        "the work, and go on if this is interrupted: run it again to wait for them.",
    .examples = "puku cluster decommission db4:7050\npuku cluster decommission db4:7050 --cancel",
    .flags = FLAGS(&cancel_flag, CLIENT_FLAGS),
    .run = run_decommission,
};

const struct command cluster_maintenance_command = {
    .name = "cluster maintenance",
    .operands = {"SERVER"},
    .summary = "Prepare a tablet server to be stopped for a while",
    .details =
        "SERVER is its address, or the start of its id. This returns once it leads nothing.\n"
        "Until --end it gets no new replicas, and those that it has are not rebuilt elsewhere,\n"
        "however long it is down.",
    .examples = "puku cluster maintenance db2:7050\npuku cluster maintenance db2:7050 --end",
    .flags = FLAGS(&end_flag, &force_flag, CLIENT_FLAGS),
    .run = run_maintenance,
};
