/* The masters, the tablet servers, their clocks, exports, ranges, consumers and commits.
 * diagnose_tablets.c has the rest. */
#include "master/check/diagnose.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "model/text/chars.h"

enum { CLOCK_TOLERANCE_MS = 1000 }; /* Beyond it, servers stop believing a clock. */

struct diagnosis {
    const struct view *view;
    struct findings *findings;
    struct arena arena;
};

#define TEXT(self, ...) arena_format(&(self)->arena, __VA_ARGS__)
#define COMMAND(self, ...) cluster_command((self)->view, &(self)->arena, __VA_ARGS__)

const char *cluster_command(const struct view *view, struct arena *arena, const char *format, ...) {
    char words[1024];
    va_list list;
    va_start(list, format);
    vsnprintf(words, sizeof words, format, list);
    va_end(list);
    return arena_format(arena, "puku cluster %s%s%s", words,
                        view->masters_flag ? " --masters " : "", view->masters_flag ?: "");
}

static void report(struct diagnosis *self, enum level level, const char *kind, const char *subject,
                   const char *problem, const char *remedy, const char *command) {
    findings_add(self->findings,
                 (struct finding){level, kind, subject, problem, remedy, .command = command});
}

static void report_distrust(struct diagnosis *self, const char *kind, const char *subject,
                            const struct contact *contact) {
    report(self, LEVEL_WARNING, kind, subject,
           TEXT(self, "It runs, but this check cannot sign in to it: %s.", contact->trouble),
           "See to its certificate and its token.jwks. It takes up new ones without a restart.",
           NULL);
}

/* Masters */

static const char *master_subject(struct diagnosis *self, const struct view_master *master) {
    return TEXT(self, "master %s", master->address);
}

static void review_outsider(struct diagnosis *self, const struct view_master *master) {
    const struct view_master *source = self->view->source;
    const char *subject = master_subject(self, master);
    if (!id_is_zero(master->cluster) && !id_equal(master->cluster, source->cluster))
        report(self, LEVEL_WARNING, "masters-disagree", subject,
               TEXT(self, "It belongs to another cluster than master %s does.", source->address),
               "Name the masters of one cluster only, in --masters and in PUKU_MASTERS.", NULL);
    else if (master->contact.answers && !master->running)
        report(self, LEVEL_NOTE, "not-a-master", subject,
               "It runs, but is not one of this cluster's masters.",
               "Take it out of --masters and PUKU_MASTERS, or add it:",
               COMMAND(self, "add-master %s", master->address));
    else
        report(self, LEVEL_NOTE, "not-a-master", subject,
               "It is not one of this cluster's masters.",
               "Take it out of --masters and PUKU_MASTERS.", NULL);
}

static void review_member(struct diagnosis *self, const struct view_master *master) {
    const struct view *view = self->view;
    const struct view_master *source = view->source;
    const char *subject = master_subject(self, master);
    bool is_led = source && !view->leaderless;
    const char *removal = is_led ? COMMAND(self, "remove-master %s", master->address) : NULL;
    if (master->contact.is_distrust)
        report_distrust(self, "master-down", subject, &master->contact);
    else if (!master->contact.answers)
        report(self, LEVEL_WARNING, "master-down", subject,
               TEXT(self, "It does not answer: %s.", master->contact.trouble),
               removal  ? "Start it again, on an empty folder if its own is lost. Or remove it:"
               : source ? "Start it again."
                        : "Start it, or correct its address in --masters or PUKU_MASTERS.",
               removal);
    else if (source && !id_is_zero(master->cluster) && !id_equal(master->cluster, source->cluster))
        report(self, LEVEL_WARNING, "masters-disagree", subject,
               TEXT(self, "It belongs to another cluster than master %s does.", source->address),
               "Start it with the folder that it had, or with an empty one.", NULL);
    else if (!master->running)
        report(self, LEVEL_WARNING, "master-failed", subject,
               "It holds no working copy of the catalog.",
               "It gets one from the leading master. If it does not, its log says why.", NULL);
    else if (is_led && !id_equal(master->leader, source->id))
        report(self, LEVEL_WARNING, "masters-disagree", subject,
               TEXT(self, "It does not follow %s, which leads.", source->address),
               "See that the two can reach each other.", NULL);
    else if (is_led && (master->learner || master->members != source->members))
        report(self, LEVEL_WARNING, "masters-disagree", subject,
               "It has not caught up with a change of the masters.",
               "It does so by itself. If it does not, its log says why.", NULL);
}

static void review_masters(struct diagnosis *self) {
    const struct view *view = self->view;
    size_t voters = 0, running = 0, answering = 0;
    VEC_EACH (master, &view->masters) {
        voters += master->member && !master->learner;
        running += master->member && !master->learner && master->running;
        answering += master->contact.answers;
        (master->member ? review_member : review_outsider)(self, master);
    }
    if (view->leaderless && answering == 0)
        report(self, LEVEL_CRITICAL, "no-leading-master", "the masters",
               "None answers, so nothing is known of the tablet servers or the tablets.",
               "Start them, or name them with --masters.", NULL);
    else if (view->leaderless)
        report(self, LEVEL_CRITICAL, "no-leading-master", "the masters",
               TEXT(self,
                    "None leads, with %zu of %zu running. Tables cannot be opened, nothing heals, "
                    "and the rest of this check may be out of date.",
                    running, voters),
               !view->source ? "A new cluster needs all of its masters up once."
               : running > voters / 2
                   ? "See that they can reach each other."
                   : TEXT(self, "Start at least %zu more.", voters / 2 + 1 - running),
               NULL);
    if (view->source && voters % 2 == 0)
        report(self, LEVEL_WARNING, "even-masters", "the masters",
               TEXT(self, "There are %zu, which survive no more failures than %zu would.", voters,
                    voters - 1),
               "Remove one, or start another and add it:", COMMAND(self, "add-master HOST:PORT"));
}

/* Tablet servers */

static const char *server_subject(struct diagnosis *self, const struct view_server *server) {
    return TEXT(self, "tablet server %s", server_name(server, &self->arena));
}

static const char *fate_of_replicas(struct diagnosis *self, const struct view_server *server) {
    size_t count = server->replicas;
    const char *replicas = TEXT(self, "its %zu replica%s", count, plural(count));
    if (server->replaced) return TEXT(self, "The masters replace %s.", replicas);
    if (count == 0 || self->view->leaderless) return "Start it again.";
    if (server->mode == VIEW_MAINTENANCE)
        return TEXT(self,
                    "Start it again. While it is in maintenance, the masters do not replace %s.",
                    replicas);
    if (server->grace_left_ms == 0 || server->mode == VIEW_DECOMMISSIONED)
        return TEXT(self, "Start it again, or let the masters replace %s.", replicas);
    return TEXT(self,
                "Start it again. In %s the masters stop waiting, and seek other servers for %s.",
                span_text(server->grace_left_ms).text, replicas);
}

static void review_absent(struct diagnosis *self, const struct view_server *server) {
    const char *subject = server_subject(self, server);
    struct amount_text silence = span_text(server->silent_ms);
    if (server->replaced)
        report(self, LEVEL_WARNING, "server-down", subject,
               TEXT(self, "It is silent, and another server has its address, %s.", server->address),
               fate_of_replicas(self, server), NULL);
    else if (server->contact.answers)
        report(self, LEVEL_WARNING, "server-unheard", subject,
               TEXT(self, "It runs, but the masters have not heard it for %s.", silence.text),
               "See that it can reach them, and that its --masters names one of them.", NULL);
    else if (server->contact.is_distrust)
        report_distrust(self, "server-down", subject, &server->contact);
    else if (server->live)
        report(self, LEVEL_WARNING, "server-down", subject,
               TEXT(self, "The masters heard it %s ago, but it does not answer: %s.", silence.text,
                    server->contact.trouble),
               TEXT(self, "%s If it does run, see to its --advertise and the network.",
                    fate_of_replicas(self, server)),
               NULL);
    else if (server->replicas || server->grace_left_ms || server->awaited_by)
        report(self, LEVEL_WARNING, "server-down", subject,
               TEXT(self, "It has been silent for %s.", silence.text),
               fate_of_replicas(self, server), NULL);
    else
        report(self, LEVEL_NOTE, "server-gone", subject,
               TEXT(self, "It has been silent for %s, and no tablet needs it.", silence.text),
               "If it will not come back, take it off the lists:",
               COMMAND(self, "decommission %s", server->address));
}

static void review_mode(struct diagnosis *self, const struct view_server *server) {
    const char *subject = server_subject(self, server), *name = server_name(server, &self->arena);
    if (server->mode == VIEW_MAINTENANCE)
        report(self, LEVEL_WARNING, "maintenance", subject,
               "It is in maintenance: it leads nothing, and is waited for if it goes down.",
               "When the work is done:", COMMAND(self, "maintenance %s --end", name));
    else if (server->mode == VIEW_DECOMMISSIONED && server->replicas)
        report(self, LEVEL_NOTE, "decommissioning", subject,
               TEXT(self, "It is being decommissioned, and has %zu replica%s left.",
                    server->replicas, plural(server->replicas)),
               "To wait for that:", COMMAND(self, "decommission %s", name));
    else if (server->mode == VIEW_DECOMMISSIONED)
        report(self, LEVEL_NOTE, "decommissioned", subject, "It is decommissioned and empty.",
               "Switch it off.", NULL);
}

/* The server's account, less an opening that only names the folder and its state. */
static const char *cause_of(struct diagnosis *self, const struct view_disk *disk,
                            const char *state) {
    const char *opening = TEXT(self, "the disk of %s %s: ", disk->path, state);
    size_t size = strlen(opening);
    return strncmp(disk->trouble, opening, size) == 0 ? disk->trouble + size : disk->trouble;
}

static void review_disk(struct diagnosis *self, const struct view_server *server,
                        const struct view_disk *disk) {
    static const struct {
        const char *kind, *state, *remedy;
    } texts[] = {
        [VIEW_DISK_FULL] = {"disk-full", "is full",
                            "Free some space there; writes resume by themselves."},
        [VIEW_DISK_HUNG] = {"disk-hung", "hangs",
                            "See to the device. Its replicas lead nothing until it answers."},
        [VIEW_DISK_FAILED] = {"disk-failed", "has failed",
                              "Mend or replace the disk, and restart the server."},
    };
    const char *state = texts[disk->state].state, *cause = cause_of(self, disk, state);
    report(self, LEVEL_WARNING, texts[disk->state].kind, server_subject(self, server),
           TEXT(self, "The disk of its %s %s %s%s%s.", disk->holds_log ? "log folder" : "folder",
                disk->path, state, cause[0] ? ": " : "", cause),
           texts[disk->state].remedy, NULL);
}

static void review_server(struct diagnosis *self, const struct view_server *server) {
    bool retired = server->mode == VIEW_DECOMMISSIONED && server->replicas == 0;
    if (retired && !server_is_up(server)) return;
    if (!server_is_up(server)) review_absent(self, server);
    if (server->awaited_by)
        report(self, LEVEL_WARNING, "alter-stuck", server_subject(self, server),
               TEXT(self, "An alter of table %s waits for it to give up a dropped range.",
                    server->awaited_by),
               "Start it again. If it is gone for good:",
               COMMAND(self, "decommission %s", server_name(server, &self->arena)));
    review_mode(self, server);
    for (size_t i = 0; server_is_up(server) && !retired && i < server->bad_disk_count; i++)
        review_disk(self, server, &server->bad_disks[i]);
}

/* Clocks */

static int compare_offsets(const void *a, const void *b) {
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

/* Of the servers' clocks, and this machine's if that is needed to break a tie. */
static int64_t median_clock_ms(struct diagnosis *self) {
    const struct view *view = self->view;
    size_t count = 0;
    int64_t *all = ARENA_NEW(&self->arena, int64_t, view->masters.count + view->servers.count + 1);
    VEC_EACH (master, &view->masters)
        if (master->contact.has_clock) all[count++] = master->contact.clock_ms;
    VEC_EACH (server, &view->servers)
        if ((*server)->contact.has_clock) all[count++] = (*server)->contact.clock_ms;
    count |= 1;
    qsort(all, count, sizeof *all, compare_offsets);
    return all[count / 2];
}

static void review_clock(struct diagnosis *self, const char *subject, const struct contact *contact,
                         int64_t median_ms) {
    uint64_t distance_ms = (uint64_t)llabs(contact->clock_ms - median_ms);
    if (!contact->has_clock || distance_ms <= CLOCK_TOLERANCE_MS) return;
    report(self, LEVEL_WARNING, "clock", subject,
           TEXT(self, "Its clock is %s %s the others'.", span_text(distance_ms).text,
                contact->clock_ms > median_ms ? "ahead of" : "behind"),
           "See to NTP there. No data is at risk.", NULL);
}

static void review_clocks(struct diagnosis *self) {
    int64_t median_ms = median_clock_ms(self);
    VEC_EACH (master, &self->view->masters)
        review_clock(self, master_subject(self, master), &master->contact, median_ms);
    VEC_EACH (server, &self->view->servers)
        review_clock(self, server_subject(self, *server), &(*server)->contact, median_ms);
}

static void review_consumer(struct diagnosis *self, const struct view_consumer *consumer) {
    bool is_past = consumer->lag_ms >= consumer->max_hold_ms;
    report(
        self, LEVEL_WARNING, is_past ? "consumer-expired" : "consumer-late",
        TEXT(self, "consumer %s of table %s", consumer->name, consumer->table),
        TEXT(self, "It is %s behind, and changes are kept for it for %s.",
             span_text(consumer->lag_ms).text, span_text(consumer->max_hold_ms).text),
        is_past
            ? "Its changes are gone, or may go at any time. Drop it, and start it from a snapshot."
            : "Run its reader, or raise the table's consumer.max-hold. Drop it if it is unused.",
        NULL);
}

static void review_commit(struct diagnosis *self, const struct view_commit *commit) {
    const char *masters = self->view->masters_flag;
    const char *abort = TEXT(self, "puku transaction abort %" PRId64 "%s%s", commit->id,
                             masters ? " --masters " : "", masters ?: "");
    report(self, LEVEL_WARNING, "commit-stuck", TEXT(self, "transaction %" PRId64, commit->id),
           TEXT(self, "It has been %s for %s, and waits for %s.",
                commit->is_decided ? "finishing" : "committing", span_text(commit->waited_ms).text,
                commit->waits_for),
           commit->is_decided
               ? "It has committed. Until that tablet has its rows, readers and writers there wait."
               : "It goes on once all its tablets answer. To give it up instead:",
           commit->is_decided ? NULL : abort);
}

void diagnose(const struct view *view, struct findings *findings) {
    struct diagnosis self = {view, findings, .arena = {0}};
    review_masters(&self);
    VEC_EACH (server, &view->servers) review_server(&self, *server);
    if (view->source && view->servers.count == 0)
        report(&self, LEVEL_WARNING, "no-servers", "the tablet servers", "There are none.",
               "Start one:", tserver_command_for(view, &self.arena));
    review_clocks(&self);
    MAP_EACH (entry, &view->failing_exports)
        report(&self, LEVEL_WARNING, "export-failing",
               TEXT(&self, "table %.*s", SLICE_ARGS(entry->key)),
               TEXT(&self, "Its copy in the lake is not kept up: %s.", (const char *)entry->value),
               "Writes go on. Once the cause is mended, the export catches up.", NULL);
    MAP_EACH (entry, &view->range_troubles)
        report(&self, LEVEL_WARNING, "ranges-stuck",
               TEXT(&self, "table %.*s", SLICE_ARGS(entry->key)),
               TEXT(&self, "Its range settings cannot be kept to: %s.", (const char *)entry->value),
               "Rows that no range holds are refused. The masters go on trying.", NULL);
    MAP_EACH (entry, &view->cold_outages)
        report(&self, LEVEL_CRITICAL, "cold-unreachable",
               TEXT(&self, "table %.*s", SLICE_ARGS(entry->key)),
               TEXT(&self, "The files of its cold ranges cannot be reached: %s.",
                    (const char *)entry->value),
               "Bring the lake back. Until then cold ranges fail, and hot ones go on.", NULL);
    MAP_EACH (entry, &view->tier_troubles)
        report(&self, LEVEL_WARNING, "tiering-stuck",
               TEXT(&self, "table %.*s", SLICE_ARGS(entry->key)),
               TEXT(&self, "Its range %s.", (const char *)entry->value),
               "No row is at risk, and the masters go on trying. puku lake ranges lists them all.",
               NULL);
    VEC_EACH (consumer, &view->late_consumers) review_consumer(&self, consumer);
    VEC_EACH (commit, &view->stuck_commits) review_commit(&self, commit);
    arena_release(&self.arena);
    diagnose_tablets(view, findings);
}

const char *tserver_command_for(const struct view *view, struct arena *arena) {
    const char *masters = "";
    VEC_EACH (master, &view->masters)
        if (master->member)
            masters = arena_format(arena, "%s%s%s", masters, *masters ? "," : "", master->address);
    return arena_format(arena, "puku tserver --dir DIR --listen HOST:PORT --masters %s%s",
 *masters ? masters : view->masters_flag ?: "MASTERS", view->has_tls ? " --tls CERTS/HOST" : "");
}
