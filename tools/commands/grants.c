/* grants.c: puku grant, revoke and grants. */
#include "rpc/grants.h"

#include <unistd.h>

#include "tools/commands/ask.h"
#include "tools/commands/commands.h"

static const struct flag to_flag = {"to", "USER", .help = "who gets it; * is every user"};
static const struct flag from_flag = {"from", "USER", .help = "who loses it"};

/* Reads the user into grant, and sends that. */
static struct error *set_grant(struct args *args, const struct flag *user_flag,
                               Puku__Grant *grant) {
    grant->user = (char *)args_text(args, user_flag);
    if (!grant->user) return usage_error(args, "--%s must name a user", user_flag->name);
    struct error *flaw = grant_check(grant);
    args->misused = flaw != NULL;
    TRY(flaw);
    struct remote remote CLEANUP(remote_close) = {0};
    Puku__SetGrantReply *reply;
    TRY(remote_connect(&remote, args));
    TRY(ask_master(&remote, &RPC_SET_GRANT, grant, &args->arena, &reply));
    for (size_t i = 0; i < reply->n_unreached; i++)
        print_note("tablet server %s has not confirmed this; if it runs, it may go by the old "
                   "grants for up to five minutes",
                   reply->unreached[i]);
    return NULL;
}

static struct error *run_grant(struct args *args) {
    enum right level;
    if (!grant_level_parse(args->operands[0], &level))
        return usage_error(args, "LEVEL is monitor, read, write or admin, not \"%s\"",
                           args->operands[0]);
    Puku__Grant grant = PUKU__GRANT__INIT;
    grant.tables = (char *)args->operands[1];
    PB_SET(&grant, level, (Puku__Grant__Level)level);
    TRY(set_grant(args, &to_flag, &grant));
    if (strchr(grant.tables, ',') || strchr(grant.user, ','))
        print_note("a comma is part of the name here; several users or patterns take a grant each");
    print_line("granted %s on %s to %s", grant_level_name(level), grant.tables, grant.user);
    return NULL;
}

static struct error *run_revoke(struct args *args) {
    Puku__Grant grant = PUKU__GRANT__INIT;
    grant.tables = (char *)args->operands[0];
    TRY(set_grant(args, &from_flag, &grant));
    print_line("revoked the grant on %s from %s", grant.tables, grant.user);
    return NULL;
}

static struct error *print_grant(struct output *output, const Puku__Grant *grant) {
    enum right level = (enum right)grant->level;
    struct cell row[] = {cell_of_text(grant->user),
                         cell_of_text(right_is_level(level) ? grant_level_name(level) : "unknown"),
                         cell_of_text(grant->tables)};
    return output_row(output, row);
}

static struct error *run_list(struct args *args) {
    static const struct column columns[] = {{"user", .type = TYPE_STRING},
                                            {"level", .type = TYPE_STRING},
                                            {"tables", .type = TYPE_STRING}};
    struct remote remote CLEANUP(remote_close) = {0};
    struct output_options options;
    Puku__ListGrantsReply *reply;
    TRY(args_output(args, &options));
    TRY(remote_connect(&remote, args));
    TRY(ask_master(&remote, &RPC_LIST_GRANTS, NULL, &args->arena, &reply));
    struct output *output = output_open(STDOUT_FILENO, options, columns, COUNT_OF(columns));
    struct error *err = NULL;
    for (size_t i = 0; !err && i < reply->n_grants; i++)
        err = print_grant(output, reply->grants[i]);
    return output_close(output, err);
}

const struct command grant_command = {
    .name = "grant",
    .operands = {"LEVEL", "TABLES"},
    .summary = "Let a user monitor, read, write or administer tables",
    .details = "LEVEL is monitor, read, write or admin, and each includes those before it.\n"
               "TABLES is a name, or the start of names and then *. On * alone, monitor and admin\n"
               "also cover the cluster itself. It replaces the user's grant on the same TABLES.",
    .examples = "puku grant read orders --to alice\n"
                "puku grant write 'sales.*' --to flink\n"
                "puku grant monitor '*' --to prometheus",
    .flags = FLAGS(&to_flag, CLIENT_FLAGS),
    .run = run_grant,
};

const struct command revoke_command = {
    .name = "revoke",
    .operands = {"TABLES"},
    .summary = "Take a grant away",
    .details = "TABLES is just as it was granted. The user's other grants stay, and may still\n"
               "cover those tables.",
    .examples = "puku revoke 'sales.*' --from flink",
    .flags = FLAGS(&from_flag, CLIENT_FLAGS),
    .run = run_revoke,
};

const struct command grants_command = {
    .name = "grants",
    .summary = "List your own grants, and those that you could revoke",
    .examples = "puku grants\npuku grants --format jsonl",
    .flags = FLAGS(&format_flag, CLIENT_FLAGS),
    .run = run_list,
};
