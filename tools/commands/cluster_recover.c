/* cluster_recover.c: puku cluster recover. */
#include <inttypes.h>

#include "base/timestamp.h"
#include "master/check/findings.h"
#include "master/check/lookup.h"
#include "model/text/moment.h"
#include "rpc/recovery.h"
#include "tools/commands/ask.h"
#include "tools/commands/commands.h"

enum { POLL_MS = 200, PLAN_DIGITS = 16 };

typedef Puku__RecoverTabletReply plan_pb;
typedef Puku__RecoverTabletReply__Replica replica_pb;

static const struct flag confirm_flag = {
    "confirm", "PLAN", .help = "carry out the plan that a run without this flag has named"};
static const struct flag from_flag = {
    "from", "SERVER",
    .help = "whose replica survives (default: the sound one with the longest log)"};
static const struct flag empty_flag = {
    "empty", .help = "if no replica survives: start the tablet again without any rows"};

/* The plan */

static const char *time_of(uint64_t timestamp, struct arena *arena) {
    struct buffer text CLEANUP(buffer_release) = {0};
    put_timestamp(&text, (int64_t)timestamp_to_us(timestamp));
    return arena_text(arena, buffer_slice(&text));
}

static const char *describe(const replica_pb *replica, struct arena *arena) {
    const Puku__Survey *survey = replica->survey;
    const char *log = arena_format(arena, "its log ends at entry %" PRIu64 " of term %" PRIu64,
                                   survey->last_index, survey->last_term);
    const char *trouble = survey->trouble ?: "";
    switch (survey->condition) {
    case PUKU__SURVEY__CONDITION__SOUND: return arena_format(arena, "sound; %s", log);
    case PUKU__SURVEY__CONDITION__DAMAGED:
        return arena_format(arena, "damaged; %s; %s", log, trouble);
    case PUKU__SURVEY__CONDITION__STOPPED:
        return arena_format(arena, "failed; %s; %s", log, trouble);
    case PUKU__SURVEY__CONDITION__RUINED: return arena_format(arena, "of no use: %s", trouble);
    case PUKU__SURVEY__CONDITION__GONE:
        return arena_format(arena, "gone for %s%s", replica->never_heard ? "at least " : "",
                            span_text(replica->silent_ms).text);
    default: return "its server no longer has it";
    }
}

static void print_losses(const plan_pb *plan, const Puku__Survey *survivor, struct arena *arena) {
    print_line("\nWhat may be lost:");
    if (!survivor) {
        print_line("  Every row of the tablet. The files of old replicas, if they turn up, are "
                   "moved to lost/ in their data folders.");
        return;
    }
    print_line("  Writes acknowledged after %s, the time of the last entry that %s holds.",
               time_of(survivor->last_timestamp, arena), plan->address);
    if (plan->origin == PUKU__RECOVER_TABLET_REPLY__ORIGIN__REMAINS)
        print_line("  The rows of each damaged file there, which is moved to lost/ in its data "
                   "folder.");
    print_line("Writes up to that time that were never acknowledged may appear.");
}

/* The flags that made the plan, and where it was made. */
static const char *repeat_flags(struct args *args) {
    const char *from = args_text(args, &from_flag), *masters = args_text(args, &masters_flag);
    return arena_format(&args->arena, "%s%s%s%s%s", args_text(args, &empty_flag) ? " --empty" : "",
                        from ? " --from " : "", from ?: "", masters ? " --masters " : "",
                        masters ?: "");
}

static void print_plan(const plan_pb *plan, struct id tablet, struct args *args) {
    struct arena *arena = &args->arena;
    const Puku__Survey *survivor = NULL;
    bool is_empty = plan->origin == PUKU__RECOVER_TABLET_REPLY__ORIGIN__NOTHING, awaits = false;
    print_line("Tablet %s of table \"%s\" cannot heal by itself. Its replicas:",
               id_format(tablet).text, plan->table_name);
    for (size_t i = 0; i < plan->n_replicas; i++) {
        const replica_pb *replica = plan->replicas[i];
        print_line("  %s%s: %s", replica->address, replica->votes ? "" : " (no vote)",
                   describe(replica, arena));
        awaits |= replica->survey->condition == PUKU__SURVEY__CONDITION__GONE;
        if (!is_empty && slice_equal(pb_slice(replica->server_id), pb_slice(plan->server_id)))
            survivor = replica->survey;
    }
    if (is_empty)
        print_line("\nThe plan: start it again on %s, with no rows.", plan->address);
    else
        print_line("\nThe plan: make the replica on %s its only member, drop the others, and heal.",
                   plan->address);
    print_losses(plan, survivor, arena);
    if (awaits) print_line("If a server that is gone can be brought back, do that instead.");
    print_line("\nNothing has been changed. To go ahead:\n"
               "  puku cluster recover %s%s --confirm %016" PRIx64,
               id_format(tablet).text, repeat_flags(args), plan->plan);
}

/* The command */

static struct error *read_plan(struct args *args, Puku__RecoverTabletRequest *request) {
    const char *given = args_text(args, &confirm_flag);
    if (!given) return NULL;
    if (strlen(given) != PLAN_DIGITS || strspn(given, "0123456789abcdef") != PLAN_DIGITS)
        return usage_error(args, "--confirm takes the 16 digits that a run without it prints");
    PB_SET(request, plan, strtoull(given, NULL, 16));
    return NULL;
}

static struct error *await_service(const struct remote *remote, struct id tablet,
                                   const Puku__RecoverTabletRequest *request) {
    for (uint64_t end_ms = remote_now_ms(remote) + remote->timeout_ms;
         remote_now_ms(remote) < end_ms; sleep_ms(POLL_MS)) {
        struct arena arena CLEANUP(arena_release) = {0};
        plan_pb *reply;
        TRY(ask_master(remote, &RPC_RECOVER_TABLET, request, &arena, &reply));
        if (!reply->serves) continue;
        print_line(
            "Tablet %s serves again. `puku cluster check` tells when it has all its replicas.",
            id_format(tablet).text);
        return NULL;
    }
    return error_new(ERR_TIMEOUT,
                     "tablet %s does not serve yet; its recovery goes on, and the same command "
                     "waits again",
                     id_format(tablet).text);
}

static struct error *run(struct args *args) {
    struct remote remote CLEANUP(remote_close) = {0};
    Puku__RecoverTabletRequest request = PUKU__RECOVER_TABLET_REQUEST__INIT;
    struct view view CLEANUP(view_release) = {0};
    TRY(check_tablet_name(args, args->operands[0]));
    TRY(read_plan(args, &request));
    TRY(remote_connect(&remote, args));
    TRY(lookup_tablet(remote_asker(&remote), args->operands[0], &view));
    struct id tablet = view.tablets.items->id;
    request.from = (char *)args_text(args, &from_flag);
    request.tablet_id = pb_id(&tablet);
    PB_SET(&request, empty, args_text(args, &empty_flag) != NULL);
    if (request.has_plan) return await_service(&remote, tablet, &request);
    plan_pb *plan;
    TRY(ask_master(&remote, &RPC_RECOVER_TABLET, &request, &args->arena, &plan));
    print_plan(plan, tablet, args);
    return NULL;
}

const struct command cluster_recover_command = {
    .name = "cluster recover",
    .operands = {"TABLET"},
    .summary = "Bring back a tablet that has lost its majority, as a last resort",
    .details = "Without --confirm it changes nothing, and says what it would do and what may be "
               "lost.\nIt refuses while the tablet can heal by itself.",
    .examples = "puku cluster recover 3f9a1c\n"
                "puku cluster recover 3f9a1c --confirm 9b1e44a07c3d52f8\n"
                "puku cluster recover 3f9a1c --empty",
    .flags = FLAGS(&confirm_flag, &from_flag, &empty_flag, CLIENT_FLAGS),
    .run = run,
};
