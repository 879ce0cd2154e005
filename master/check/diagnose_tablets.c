/* What is wrong with each tablet. A finding's texts do not name the tablet, so that all tablets
 * with one cause share them. Its command is for the first of those. */
#include "master/check/diagnose.h"

#include <inttypes.h>

struct case_file {
    const struct view *view;
    struct findings *findings;
    const struct view_tablet *tablet;
    struct id_text id;
    /* The tablet's, in order of address, so that the same cause reads the same. */
    const struct view_replica *replicas[RAFT_MAX_MEMBERS];
    size_t count;
    struct map racks; /* How many servers each has that could take a replica. */
    struct arena arena;
};

#define TEXT(self, ...) arena_format(&(self)->arena, __VA_ARGS__)
#define COMMAND(self, ...) cluster_command((self)->view, &(self)->arena, __VA_ARGS__)
#define REPLICA_EACH(replica, self)                                                                \
    for (const struct view_replica *replica, *const *at_ = (self)->replicas;                       \
         at_ < (self)->replicas + (self)->count && (replica = *at_); at_++)

static void report(struct case_file *self, const char *cause, struct finding finding) {
    if (self->tablet->is_dropped) { /* It has no rows to lose, and goes by itself. */
        finding.level = MAX(finding.level, LEVEL_WARNING);
        finding.problem = TEXT(self, "Of a dropped range, and kept only for the change feed. %s",
                               finding.problem);
        if (cause) cause = TEXT(self, "dropped %s", cause);
    }
    REPLICA_EACH (replica, self) { /* Its replica is not lost, so nothing drastic is advised. */
        if (!replica->server->contact.is_distrust || finding.level == LEVEL_NOTE) continue;
        finding.remedy = TEXT(self,
                              "%s runs, and only seems down. See to its certificate and its "
                              "token.jwks, and check again.",
                              replica->server->address);
        finding.command = NULL;
    }
    findings_add_tablet(self->findings, self->tablet, cause, finding);
}

static const char *name_of(struct case_file *self, const struct view_replica *replica) {
    return server_name(replica->server, &self->arena);
}

static const char *join(struct case_file *self, const char *list, const char *item) {
    return list ? TEXT(self, "%s, %s", list, item) : item;
}

/* Voters that do not count */

static bool is_broken(const struct view_replica *replica) {
    return server_is_up(replica->server) &&
           (replica->state == VIEW_FAILED || replica->state == VIEW_MISSING);
}

/* It is expected to count again by itself. */
static bool is_recovering(const struct view_replica *replica) {
    return server_is_up(replica->server) && !is_broken(replica) && !replica_counts(replica);
}

static const char *plight_of(const struct view_replica *replica) {
    if (!server_is_up(replica->server))
        return replica->server->contact.answers ? "is not heard by the masters" : "is down";
    switch (replica->state) {
    case VIEW_FAILED: return "has failed";
    case VIEW_MISSING: return "is missing";
    case VIEW_STARTING: return replica->copy_bytes ? "is fetching a copy" : "is starting";
    case VIEW_RUNNING: break;
    }
    return replica->stalled ? "has a full or hung disk" : "is not in step with its leader";
}

/* "2 of 3 replicas work: the one on a:1 is down". */
static const char *describe_shortage(struct case_file *self, size_t wanted) {
    const char *list = NULL;
    REPLICA_EACH (replica, self)
        if (!replica->learner && !replica_counts(replica))
            list = join(self, list,
                        TEXT(self, "the one on %s %s", name_of(self, replica), plight_of(replica)));
    size_t working = tablet_working_count(self->tablet);
    return TEXT(self, "%zu of %zu replicas work%s%s%s", working, wanted, working == 1 ? "s" : "",
                list ? ": " : "", list ?: "");
}

static void review_lost_majority(struct case_file *self) {
    size_t working = tablet_working_count(self->tablet), recovering = 0, unsure = 0, down = 0;
    size_t failed = 0;
    REPLICA_EACH (replica, self) {
        const struct view_server *server = replica->server;
        if (replica->learner) continue;
        recovering += is_recovering(replica);
        down += !server_is_up(server);
        failed += server_is_up(server) && replica->state == VIEW_FAILED;
        unsure += !server_is_up(server) && (server->live || server->contact.answers);
    }
    struct finding finding = {LEVEL_CRITICAL, "lost-majority",
                              .problem =
                                  TEXT(self, "No majority, so no reads or writes. %s.",
                                       describe_shortage(self, tablet_voter_count(self->tablet)))};
    const char *revive = down ? "Start the servers that are down, which loses nothing. " : "";
    if (working + recovering >= tablet_majority(self->tablet)) {
        finding.remedy = "Wait for those that are catching up, and check again.";
    } else if (unsure || self->view->leaderless) {
        finding.remedy = "Bring the servers back, and check again.";
    } else if (working + recovering == 0 && failed) {
        finding.remedy = TEXT(
            self, "%sAs the last resort, see what can be saved of the failed replicas:", revive);
        finding.command = COMMAND(self, "recover %s", self->id.text);
    } else if (working + recovering == 0) {
        finding.remedy =
            TEXT(self, "%sOnly if every replica is gone for good, give up all its rows:", revive);
        finding.command = COMMAND(self, "recover %s --empty", self->id.text);
    } else {
        finding.remedy = TEXT(self,
                              "%sOnly if those replicas are gone for good, go on without them, "
                              "which may lose the latest writes:",
                              revive);
        finding.command = COMMAND(self, "recover %s", self->id.text);
    }
    report(self, NULL, finding);
}

/* A replica with damaged rows still votes, and leads if no other can. */
static void review_ruin(struct case_file *self) {
    report(
        self, NULL,
        (struct finding){LEVEL_CRITICAL, "damaged",
                         .problem = TEXT(self, "No sound replica, so no writes. %s.",
                                         describe_shortage(self, tablet_voter_count(self->tablet))),
                         .remedy = "Bring back a sound replica, or put the damaged files back from "
                                   "a backup. Failing that, see what can be saved:",
                         .command = COMMAND(self, "recover %s", self->id.text)});
}

static bool is_ruined(const struct case_file *self) {
    size_t damaged = 0, sound = 0;
    REPLICA_EACH (replica, self) {
        if (replica->learner || !server_is_up(replica->server)) continue;
        damaged += replica->state == VIEW_FAILED;
        sound += !is_broken(replica);
    }
    return damaged && !sound;
}

static bool is_cold(const struct case_file *self) {
    REPLICA_EACH (replica, self)
        if (replica->cold_bytes) return true;
    return false;
}

static void review_leaderless(struct case_file *self) {
    const struct view_server *leader = self->tablet->leader;
    const char *servers = NULL;
    REPLICA_EACH (replica, self)
        if (replica_counts(replica)) servers = join(self, servers, name_of(self, replica));
    bool claims = leader && server_is_up(leader);
    const char *lead = claims && is_cold(self) ? "A write may be waiting for its cold files, so "
                                                 "see that the lake can be read. Then see"
                                               : "See";
    report(
        self, servers,
        (struct finding){
            LEVEL_CRITICAL, "no-leader",
            .problem = claims ? TEXT(self, "The leader, %s, cannot confirm a read: %s.",
                                     leader->address, self->tablet->refusal)
                              : "No leader, though a majority of the replicas runs.",
            .remedy = TEXT(self, "%s that these can reach each other and write to their disks: %s.",
                           lead, servers)});
}

/* A broken replica can be made anew where it is. */
static bool lacks_a_server(const struct case_file *self) {
    if (tablet_spare_server(self->view, self->tablet)) return false;
    size_t places = 0;
    REPLICA_EACH (replica, self)
        places += is_broken(replica) ? server_takes_replicas(replica->server)
                                     : server_is_up(replica->server);
    return places < self->tablet->replication;
}

/* The server that the masters will wait for the longest, or NULL if they wait for none. */
static const struct view_server *awaited_server(const struct case_file *self) {
    const struct view_server *awaited = NULL;
    REPLICA_EACH (replica, self) {
        const struct view_server *server = replica->server;
        if (replica->learner || server_is_up(server) || server->mode == VIEW_DECOMMISSIONED)
            continue;
        if (server->mode == VIEW_MAINTENANCE) return server;
        if (server->grace_left_ms > (awaited ? awaited->grace_left_ms : 0)) awaited = server;
    }
    return awaited;
}

static void foresee_healing(struct case_file *self, struct finding *finding) {
    size_t recovering = 0, lagging = 0;
    REPLICA_EACH (replica, self) {
        recovering += is_recovering(replica);
        lagging += is_recovering(replica) && !replica->learner && replica->state == VIEW_RUNNING;
    }
    const struct view_server *awaited = awaited_server(self);
    if (tablet_working_count(self->tablet) + recovering >= self->tablet->replication) {
        finding->remedy = lagging ? "If that lasts, see to the network and the disks there."
                                  : "Nothing to do: healing is under way.";
    } else if (self->view->leaderless) {
        finding->remedy = "Nothing heals until a master leads.";
    } else if (awaited && awaited->mode == VIEW_MAINTENANCE) {
        finding->remedy = "The masters wait for a server in maintenance. Start it again, or:";
        finding->command =
            COMMAND(self, "maintenance %s --end", server_name(awaited, &self->arena));
    } else if (lacks_a_server(self)) {
        finding->remedy = "Healing needs another tablet server. Bring one back, or add one:";
        finding->command = tserver_command_for(self->view, &self->arena);
    } else if (awaited) {
        finding->remedy = TEXT(self, "Healing begins in %s, unless the server is back by then.",
                               span_text(awaited->grace_left_ms).text);
    } else {
        finding->remedy = "Nothing to do: the masters make new replicas, the neediest first.";
    }
}

static void add_copies(const struct case_file *self, struct finding *finding) {
    REPLICA_EACH (replica, self) {
        if (!server_is_up(replica->server)) continue;
        finding->copied_bytes += replica->copied_bytes;
        finding->copy_bytes += replica->copy_bytes;
    }
}

static void review_shortage(struct case_file *self) {
    struct finding finding = {
        LEVEL_WARNING, "too-few-replicas",
        .problem = TEXT(self, "%s.", describe_shortage(self, self->tablet->replication))};
    foresee_healing(self, &finding);
    add_copies(self, &finding);
    report(self, NULL, finding);
}

/* Other troubles */

/* A cause names files, so those of one server's replicas are told by the first. */
static void review_failures(struct case_file *self) {
    REPLICA_EACH (replica, self) {
        if (!server_is_up(replica->server) || replica->state != VIEW_FAILED) continue;
        const char *name = name_of(self, replica);
        report(self, name,
               (struct finding){LEVEL_WARNING, "failed-replica",
                                .problem = TEXT(self, "The replica on %s has failed: %s.", name,
                                                replica->failure),
                                .remedy = "The masters replace it while the tablet has a sound "
                                          "leader. If more fail there, "
                                          "suspect that server's disks."});
    }
}

static void review_stalls(struct case_file *self) {
    size_t writable = 0;
    const char *stalled = NULL;
    REPLICA_EACH (replica, self) {
        if (!replica_counts(replica)) continue;
        writable += !replica->stalled;
        if (replica->stalled) stalled = join(self, stalled, name_of(self, replica));
    }
    if (!stalled || writable >= tablet_majority(self->tablet)) return;
    report(
        self, NULL,
        (struct finding){LEVEL_CRITICAL, "no-writes",
                         .problem = TEXT(self, "No writes, for full or hung disks on %s.", stalled),
                         .remedy = "See to those disks; writes then resume by themselves."});
}

/* Version 1 is a new table's, and no alter. */
static void review_alter(struct case_file *self) {
    const struct view_tablet *tablet = self->tablet;
    if (tablet->awaited_version <= 1 || tablet->version >= tablet->awaited_version) return;
    report(self, NULL,
           (struct finding){
               LEVEL_WARNING, "alter-stuck",
               .problem = "An alter waits for them, so clients still see their table as it was.",
               .remedy = tablet_is_led(tablet)
                             ? "If that lasts, the leading master's log says why."
                             : "It finishes by itself once every tablet has a leader."});
}

static bool is_leaving(const struct view_replica *replica) {
    return replica->server->mode == VIEW_DECOMMISSIONED;
}

static void review_moves(struct case_file *self) {
    const struct view_tablet *tablet = self->tablet;
    size_t staying = 0;
    REPLICA_EACH (replica, self) staying += !is_leaving(replica);
    if (staying < tablet->replication && !tablet_spare_server(self->view, tablet)) {
        report(self, NULL,
               (struct finding){LEVEL_WARNING, "nowhere-to-move",
                                .problem = "A replica is on a decommissioned server, and no other "
                                           "server can take it.",
                                .remedy = "Bring one back, or add one:",
                                .command = tserver_command_for(self->view, &self->arena)});
    } else if (tablet->move_to || self->count > tablet->replication) {
        struct finding finding = {LEVEL_NOTE, "moving", .problem = "A replica is moving."};
        add_copies(self, &finding);
        report(self, NULL, finding);
    }
}

/* Racks */

static size_t replicas_in_rack(const struct case_file *self, const char *rack) {
    size_t count = 0;
    REPLICA_EACH (replica, self) count += strcmp(replica->server->rack, rack) == 0;
    return count;
}

static bool racks_suffice(const struct case_file *self) {
    size_t places = 0, replication = self->tablet->replication;
    MAP_EACH (entry, &self->racks) places += MIN(*(size_t *)entry->value, replication / 2);
    return places >= replication;
}

static void review_racks(struct case_file *self) {
    const struct view_tablet *tablet = self->tablet;
    if (map_count(&self->racks) < 2 || tablet->replication < 3 || tablet->move_to ||
        self->count != tablet->replication)
        return;
    const char *rack = NULL;
    REPLICA_EACH (replica, self)
        if (replicas_in_rack(self, replica->server->rack) > self->count / 2)
            rack = replica->server->rack;
    if (!rack) return;
    struct finding finding = {
        LEVEL_NOTE, "few-racks",
        .problem = *rack ? TEXT(self, "A majority of the replicas is in rack %s.", rack)
                         : "A majority of the replicas is on servers without --rack.",
        .remedy = "To survive the loss of any rack, spread the servers over more of them."};
    if (racks_suffice(self)) {
        finding.level = LEVEL_WARNING;
        finding.kind = "majority-in-one-rack";
        finding.remedy = "Balancing spreads them, but not within an hour of a move by hand. To "
                         "have that done now:";
        finding.command = COMMAND(self, "rebalance");
    }
    report(self, NULL, finding);
}

/* Contents */

static bool agree(const struct view_replica *a, const struct view_replica *b) {
    return a->summed && b->summed && a->checksum == b->checksum && a->summed_rows == b->summed_rows;
}

/* One whose contents most of those compared share, or NULL. */
static const struct view_replica *find_usual(const struct case_file *self) {
    size_t compared = 0;
    REPLICA_EACH (replica, self) compared += replica->summed;
    REPLICA_EACH (replica, self) {
        size_t same = 0;
        for (size_t i = 0; i < self->count; i++) same += agree(replica, self->replicas[i]);
        if (same > compared / 2) return replica;
    }
    return NULL;
}

static const char *contents_of(struct case_file *self, const struct view_replica *replica) {
    return TEXT(self, "%" PRIu64 " rows, checksum %016" PRIx64, replica->summed_rows,
                replica->checksum);
}

/* A leader would pass its contents on to whichever replica is made next. */
static void report_odd(struct case_file *self, const struct view_replica *odd,
                       const struct view_replica *usual) {
    const struct view_server *spare = tablet_spare_server(self->view, self->tablet);
    const char *name = name_of(self, odd);
    struct finding finding = {
        LEVEL_CRITICAL, "replica-differs",
        .problem = TEXT(self, "The replica on %s differs: it has %s, and the others have %s.", name,
                        contents_of(self, odd), contents_of(self, usual))};
    if (odd->server == self->tablet->leader) {
        finding.remedy = "It leads, so clients read it. Move the leader, and check again:";
        finding.command = COMMAND(self, "move-leader %s %s", self->id.text, name_of(self, usual));
    } else if (spare) {
        finding.remedy = "Keep a copy of its folder for a bug report, and replace it:";
        finding.command =
            COMMAND(self, "move-replica %s %s %s", self->id.text, name, spare->address);
    } else {
        finding.remedy =
            TEXT(self,
                 "Stop that server, move tablets/%s.* out of its data folder for a bug "
                 "report, and start it again. The masters then make the replica anew.",
                 self->id.text);
    }
    report(self, NULL, finding);
}

static void review_contents(struct case_file *self) {
    const struct view_replica *usual = find_usual(self);
    const char *all = NULL;
    REPLICA_EACH (replica, self) {
        if (!replica->summed) continue;
        if (usual && !agree(replica, usual)) report_odd(self, replica, usual);
        if (!usual)
            all = join(self, all,
                       TEXT(self, "%s (%s)", name_of(self, replica), contents_of(self, replica)));
    }
    if (all)
        report(self, NULL,
               (struct finding){
                   LEVEL_CRITICAL, "replica-differs",
                   .problem = TEXT(self, "The replicas differ, and no majority agrees: %s.", all),
                   .remedy = "Check again once all of them work. Failing that, compare the "
                             "rows with their source."});
    if (self->tablet->unsummed)
        report(self, "",
               (struct finding){LEVEL_WARNING, "not-compared",
                                .problem = TEXT(self, "The replicas could not be compared: %s.",
                                                self->tablet->unsummed),
                                .remedy = "Check again."});
}

/* The whole */

static int compare_replicas(const void *a, const void *b) {
    const struct view_replica *const *x = a, *const *y = b;
    return strverscmp((*x)->server->address, (*y)->server->address);
}

static void open_case(struct case_file *self, const struct view_tablet *tablet) {
    arena_release(&self->arena);
    self->tablet = tablet;
    self->id = id_format(tablet->id);
    self->count = tablet->replica_count;
    for (size_t i = 0; i < self->count; i++) self->replicas[i] = &tablet->replicas[i];
    qsort(self->replicas, self->count, sizeof(void *), compare_replicas);
}

static void review_tablet(struct case_file *self) {
    const struct view_tablet *tablet = self->tablet;
    size_t working = tablet_working_count(tablet);
    bool has_majority = working >= tablet_majority(tablet);
    /* A leader that has just confirmed a read has a majority, however slow or damaged the rest. */
    if (is_ruined(self)) {
        review_ruin(self);
    } else if (!has_majority && !tablet->confirmed) {
        review_lost_majority(self);
    } else if (!tablet->confirmed && !tablet_is_led(tablet)) {
        review_leaderless(self);
    } else if (working < tablet->replication) {
        review_shortage(self);
    } else {
        review_moves(self);
        review_racks(self);
    }
    if (has_majority) review_stalls(self);
    review_failures(self);
    review_alter(self);
    review_contents(self);
}

void diagnose_tablets(const struct view *view, struct findings *findings) {
    struct case_file self = {.view = view, .findings = findings};
    size_t *counts AUTO_FREE = xcalloc(view->servers.count + 1, sizeof *counts);
    VEC_EACH (server, &view->servers) {
        if (!server_takes_replicas(*server)) continue;
        struct slice rack = slice_of_text((*server)->rack);
        size_t *count = map_get(&self.racks, rack) ?: &counts[map_count(&self.racks)];
        map_put(&self.racks, rack, count);
        ++*count;
    }
    VEC_EACH (tablet, &view->tablets) {
        open_case(&self, tablet);
        review_tablet(&self);
    }
    arena_release(&self.arena);
    map_release(&self.racks);
    findings_finish(findings);
}

static void review_stop(struct case_file *self, const struct view_server *server) {
    const char *list = NULL;
    REPLICA_EACH (replica, self) {
        const char *plight = !replica_counts(replica)                    ? plight_of(replica)
                             : replica->server->mode == VIEW_MAINTENANCE ? "is in maintenance"
                             : replica->stalled                          ? "has a full or hung disk"
                                                                         : NULL;
        if (plight && !replica->learner && replica->server != server)
            list = join(self, list, TEXT(self, "the one on %s %s", name_of(self, replica), plight));
    }
    struct finding finding = {LEVEL_WARNING, "needs-server",
                              .problem = "Too few replicas to do without one.",
                              .remedy = "Give the table more: puku table set TABLE replicas=3"};
    if (list) {
        finding.problem = TEXT(self, "No majority without this replica: %s.", list);
        finding.remedy = "See to that first.";
    }
    report(self, NULL, finding);
}

size_t diagnose_stop(const struct view *view, const struct view_server *server,
                     struct findings *findings) {
    struct case_file self = {.view = view, .findings = findings};
    size_t count = 0;
    VEC_EACH (tablet, &view->tablets) {
        if (!tablet_depends_on(tablet, server)) continue;
        open_case(&self, tablet);
        review_stop(&self, server);
        count++;
    }
    arena_release(&self.arena);
    findings_finish(findings);
    return count;
}
