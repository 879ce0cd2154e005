#include "server/auth/auth.h"

#include "server/auth/jwt.h"
#include "server/auth/key_source.h"
#include "server/auth/kudu_token.h"
#include "server/auth/token_key.h"

struct issuer {
    struct jwt_rules rules;
    struct key_source *keys;
};

struct auth {
    struct env *env;
    struct tls *tls;
    struct issuer own, provider; /* The second has no keys if there is none. */
    uint64_t session_ms;
    /* Rises after a key has been withdrawn, and is read before a check looks at the keys. */
    _Atomic uint64_t key_epoch;
};

static uint64_t now_s(const struct auth *auth) {
    return env_wall_us(auth->env) / 1000000;
}

static struct error *choose_issuer(const struct auth *auth, const struct jwt *jwt,
                                   const struct issuer **out) {
    *out = jwt_claims_issuer(jwt, TOKEN_ISSUER) ? &auth->own : &auth->provider;
    if (!(*out)->keys)
        return error_new(ERR_INVALID, "the JWT is not from puku token, and this server was given "
                                      "no provider with --jwks");
    if (jwt_claims_issuer(jwt, (*out)->rules.issuer)) return NULL;
    return error_new(ERR_INVALID, "the JWT's issuer (iss) is neither puku token nor \"%s\"",
                     auth->provider.rules.issuer);
}

static struct error *check_jwt(void *arg, struct slice text, struct caller *caller) {
    struct auth *auth = arg;
    struct jwt jwt CLEANUP(jwt_release);
    const struct issuer *issuer;
    TRY(jwt_parse(text, &jwt));
    TRY(choose_issuer(auth, &jwt, &issuer));
    caller->key_epoch = atomic_load(&auth->key_epoch);
    struct key_set *keys CLEANUP(key_set_unref) = key_source_keys(issuer->keys);
    struct error *err = jwt_verify(&jwt, keys, &issuer->rules, now_s(auth), caller);
    if (err) return err->code == ERR_NOT_FOUND ? key_source_miss(issuer->keys, err) : err;
    if (issuer == &auth->own)
        caller->is_admin = json_is_true(json_object_get(jwt.claims, TOKEN_ADMIN_CLAIM));
    else
        caller->key = 0;
    return NULL;
}

static struct error *check_token(void *arg, struct slice token, struct caller *caller) {
    struct auth *auth = arg;
    TRY(kudu_token_verify(auth->tls, token, now_s(auth), caller));
    caller->key_epoch = atomic_load(&auth->key_epoch);
    struct key_set *keys CLEANUP(key_set_unref) = key_source_keys(auth->own.keys);
    if (caller->key ? key_set_has(keys, caller->key) : !keys->count) return NULL;
    return key_source_miss(
        auth->own.keys,
        error_new(ERR_INVALID,
                  "the authentication token has been revoked, or this server's " TOKEN_KEYS_FILE
                  " is not the masters'"));
}

static bool has_own_keys(const struct auth *auth) {
    struct key_set *keys CLEANUP(key_set_unref) = key_source_keys(auth->own.keys);
    return keys->count > 0;
}

/* A token from a time without keys ends with the first, though none is withdrawn then. */
static bool is_revoked(void *arg, const struct caller *caller) {
    struct auth *auth = arg;
    return caller->key_epoch != atomic_load(&auth->key_epoch) ||
           (caller->proof == PROOF_TOKEN && !caller->key && has_own_keys(auth));
}

static void on_withdrawn(void *arg) {
    atomic_fetch_add(&((struct auth *)arg)->key_epoch, 1);
}

struct slice auth_issue_token(struct auth *auth, const struct caller *caller, struct arena *arena) {
    uint64_t now_us = env_wall_us(auth->env);
    bool has_signed_in = caller->proof == PROOF_JWT
                             ? now_us < caller->expires_wall_us && !is_revoked(auth, caller)
                             : caller->proof == PROOF_SUBNET;
    if (!has_signed_in || !caller->is_encrypted) return (struct slice){0};
    struct caller user = *caller;
    user.expires_wall_us = now_us + auth->session_ms * 1000;
    if (caller->key) {
        user.expires_wall_us = MIN(user.expires_wall_us, caller->expires_wall_us);
    } else {
        struct key_set *keys CLEANUP(key_set_unref) = key_source_keys(auth->own.keys);
        user.key = keys->count ? keys->keys[0].fingerprint : 0;
    }
    return kudu_token_sign(auth->tls, &user, arena);
}

struct error *auth_open(struct env *env, struct tls *tls, const struct auth_options *options,
                        struct auth **out) {
    struct auth *auth =
        NEW(struct auth, env, tls, .own = {.rules = {TOKEN_ISSUER, TOKEN_ISSUER, "sub"}},
            .provider = {.rules = {options->issuer, options->audience, options->user_claim}},
            .session_ms = options->session_ms ?: AUTH_DEFAULT_SESSION_MS);
    struct key_source_options own = {options->token_keys,
                                     .may_be_missing = options->token_keys_may_be_missing,
                                     on_withdrawn, auth};
    struct key_source_options provider = {options->jwks, options->jwks_authorities,
                                          .withdrawn = on_withdrawn, auth};
    struct error *err = key_source_open(env, &own, &auth->own.keys);
    if (!err && options->jwks)
        err = error_wrap(key_source_open(env, &provider, &auth->provider.keys), "--jwks");
    *out = err ? NULL : auth;
    if (!err) return NULL;
    key_source_free(auth->own.keys);
    free(auth);
    return err;
}

void auth_guard(struct auth *auth, struct gate *gate) {
    gate->check_jwt = check_jwt;
    gate->check_token = check_token;
    gate->is_revoked = is_revoked;
    gate->arg = auth;
    key_source_watch(auth->own.keys);
    if (auth->provider.keys) key_source_watch(auth->provider.keys);
}
