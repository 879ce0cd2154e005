#include "tools/commands/sign_in.h"

#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "server/auth/token_key.h"

const struct flag token_keys_flag = {"token-keys", "FILE",
                                     .help = "the keys of puku token (default: " TOKEN_KEYS_FILE
                                             " beside ca.crt)"};
const struct flag jwks_flag = {"jwks", "URL|FILE",
                               .help = "the keys of a provider whose JWTs are taken too"};
const struct flag jwks_ca_flag = {"jwks-ca", "FILE",
                                  .help = "the CAs of that URL (default: the system's)"};
const struct flag jwt_issuer_flag = {"jwt-issuer", "TEXT",
                                     .help = "the iss of the provider's JWTs"};
const struct flag jwt_audience_flag = {"jwt-audience", "TEXT",
                                       .help = "their aud when they are for this cluster"};
const struct flag jwt_user_claim_flag = {"jwt-user-claim", "NAME",
                                         .help = "their claim that names the user (default: sub)"};
const struct flag session_lifetime_flag = {
    "session-lifetime", "TIME",
    .help = "of the tokens that a master gives users who sign in (default: 24h)"};

static struct error *refuse_without(struct args *args, const struct flag *const *flags,
                                    const char *needed) {
    for (; *flags; flags++)
        if (args_text(args, *flags))
            return usage_error(args, "--%s needs %s", (*flags)->name, needed);
    return NULL;
}

struct error *sign_in_flags_refuse(struct args *args) {
    return refuse_without(args, FLAGS(SIGN_IN_FLAGS), "--tls, without which everyone is let in");
}

static struct error *read_provider(struct args *args, struct auth_options *out) {
    out->jwks = args_text(args, &jwks_flag);
    if (!out->jwks)
        return refuse_without(
            args, FLAGS(&jwks_ca_flag, &jwt_issuer_flag, &jwt_audience_flag, &jwt_user_claim_flag),
            "--jwks");
    out->jwks_authorities = args_text(args, &jwks_ca_flag);
    out->issuer = args_text(args, &jwt_issuer_flag) ?: "";
    out->audience = args_text(args, &jwt_audience_flag) ?: "";
    out->user_claim = args_text(args, &jwt_user_claim_flag) ?: "sub";
    if (!*out->issuer || !*out->audience)
        return usage_error(args, "--jwks needs --jwt-issuer and --jwt-audience, or a token that "
                                 "the provider made for any other service would do here");
    if (strcmp(out->issuer, TOKEN_ISSUER) == 0)
        return usage_error(args, "--jwt-issuer " TOKEN_ISSUER " is that of puku token, whose keys "
                                 "go in --token-keys");
    return NULL;
}

struct error *sign_in_flags_read(struct args *args, struct env *env, struct tls *tls,
                                 const char *ca_file, struct auth **out) {
    struct auth_options options = {.token_keys = args_text(args, &token_keys_flag)};
    if (!options.token_keys) {
        char *dir AUTO_FREE = files_parent(ca_file);
        options.token_keys = arena_format(&args->arena, "%s/" TOKEN_KEYS_FILE, dir);
        options.token_keys_may_be_missing = true;
    }
    TRY(read_provider(args, &options));
    if (options.token_keys_may_be_missing && !options.jwks && access(options.token_keys, F_OK) != 0)
        log_warn("there is no %s and no --jwks, so no user can sign in with a token; copy it from "
                 "the folder of puku certs, or make one with puku token-key roll",
                 options.token_keys);
    TRY(args_duration(args, &session_lifetime_flag, &options.session_ms));
    return auth_open(env, tls, &options, out);
}
