/* token.c: puku token, and puku token-key roll and revoke. */
#include <errno.h>
#include <stdio.h>

#include "base/uv/env_uv.h"
#include "server/auth/jwt.h"
#include "server/auth/token_key.h"
#include "tools/commands/commands.h"

#define DEFAULT_LIFETIME_MS (UINT64_C(30) * 24 * 3600 * 1000)
#define HAND_OUT "copy " TOKEN_KEYS_FILE " to every server, which needs no restart"

static const struct flag certs_flag = {
    "certs", "DIR", .help = "the folder of puku certs (default: $PUKU_CERTS, else ./certs)"};
static const struct flag admin_flag = {
    "admin", .help = "it may do everything, whatever the grants: for the first admin"};
static const struct flag expires_flag = {"expires", "TIME",
                                         .help = "how long it lasts (default: 30d)"};

static void env_release(struct env **env) {
    if (*env) env_uv_stop(*env);
}

static struct error *start(struct args *args, struct env **env, const char **dir) {
    TRY(env_uv_start(&(struct env_uv_options){.loops = 1}, env));
    *dir = args_text(args, &certs_flag) ?: env_variable(*env, "PUKU_CERTS") ?: "certs";
    return NULL;
}

static struct error *explain(struct error *err) {
    if (!error_is(err, ERR_NOT_FOUND)) return err;
    struct error *advice = error_new(err->code,
                                     "%s\nName the folder of puku certs with --certs, or make a "
                                     "first key with puku token-key roll.",
                                     err->text);
    error_free(err);
    return advice;
}

static struct error *run_token(struct args *args) {
    struct env *env CLEANUP(env_release) = NULL;
    struct buffer jwt CLEANUP(buffer_release) = {0};
    const char *dir, *user = args->operands[0];
    uint64_t lifetime_ms = DEFAULT_LIFETIME_MS;
    TRY(args_duration(args, &expires_flag, &lifetime_ms));
    struct error *err = user_name_check(slice_of_text(user));
    args->misused |= err != NULL;
    TRY(err);
    TRY(start(args, &env, &dir));
    bool is_admin = args_text(args, &admin_flag);
    TRY(explain(token_key_issue(env, dir, user, is_admin, (lifetime_ms + 999) / 1000, &jwt)));
    if (printf("%.*s\n", SLICE_ARGS(buffer_slice(&jwt))) >= 0 && fflush(stdout) == 0) return NULL;
    return error_from_errno(errno, "could not print the token");
}

static struct error *run_roll(struct args *args) {
    struct env *env CLEANUP(env_release) = NULL;
    const char *dir;
    TRY(start(args, &env, &dir));
    TRY(token_key_roll(env, dir));
    print_line("made a new key in %s; " HAND_OUT, dir);
    return NULL;
}

static struct error *run_revoke(struct args *args) {
    struct env *env CLEANUP(env_release) = NULL;
    const char *dir;
    size_t count;
    TRY(start(args, &env, &dir));
    TRY(explain(token_key_revoke_old(env, dir, &count)));
    if (!count)
        return error_new(ERR_INVALID,
                         "%s has only the key that signs now; first make another "
                         "with puku token-key roll",
                         dir);
    print_line("revoked %zu key%s in %s; " HAND_OUT, count, plural(count), dir);
    return NULL;
}

const struct command token_command = {
    .name = "token",
    .operands = {"USER"},
    .summary = "Print a token with which a user signs in",
    .details =
        "It is a JWT, signed with " TOKEN_KEY_FILE ". No cluster is asked, and none keeps a\n"
        "list: whoever has the token is that user until it expires.",
    .examples =
        "(umask 077; puku token ada > ada.jwt)\n"
        "PUKU_TOKEN=$(puku token ops --admin --expires 10m) puku table list --ca certs/ca.crt",
    .flags = FLAGS(&expires_flag, &admin_flag, &certs_flag),
    .run = run_token,
};

const struct command token_key_roll_command = {
    .name = "token-key roll",
    .summary = "Sign tokens with a new key from now on",
    .details = "Earlier tokens stay good until puku token-key revoke.",
    .examples = "puku token-key roll --certs certs",
    .flags = FLAGS(&certs_flag),
    .run = run_roll,
};

const struct command token_key_revoke_command = {
    .name = "token-key revoke",
    .summary = "Revoke all tokens from before the last roll",
    .details = "Connections that were made with them end at their next call.",
    .examples = "puku token-key revoke --certs certs",
    .flags = FLAGS(&certs_flag),
    .run = run_revoke,
};
