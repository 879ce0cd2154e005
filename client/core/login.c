#include "client/core/login.h"

#include "base/files.h"
#include "base/text.h"
#include "rpc/pb.h"
#include "rpc/proto/token.pb-c.h"
#include "rpc/tls.h"

enum { MAX_CA_BYTES = 4 << 20, MAX_JWT_BYTES = 32 << 10 };

struct login {
    struct env *env;
    struct credentials credentials;
    char *jwt_file;
    struct buffer jwt, token;
};

static void replace(struct buffer *secret, struct slice bytes) {
    secret->size = 0;
    put_bytes(secret, bytes);
}

/* That is how base64 begins a JSON object. */
static bool looks_like_jwt(const char *text) {
    return strncmp(text, "eyJ", 3) == 0;
}

static struct error *read_jwt(struct login *login) {
    struct buffer text CLEANUP(buffer_release) = {0};
    struct error *err = files_read(login->env, login->jwt_file, MAX_JWT_BYTES, &text);
    if (err && looks_like_jwt(login->jwt_file)) { /* The error would repeat it, into some log. */
        error_free(err);
        return error_new(ERR_INVALID, "a token was given in the place of its file's name");
    }
    TRY(err);
    struct slice jwt = slice_trim(buffer_slice(&text));
    if (!jwt.size) return error_new(ERR_INVALID, "%s is empty", login->jwt_file);
    replace(&login->jwt, jwt);
    return NULL;
}

/* A file that is being replaced may be missing or empty for a moment, so the last JWT stays. */
static void renew_jwt(struct login *login) {
    if (login->jwt_file) error_free(read_jwt(login));
}

static struct secrets show_secrets(void *arg, struct arena *arena) {
    struct login *login = arg;
    renew_jwt(login);
    return (struct secrets){arena_copy(arena, buffer_slice(&login->jwt)),
                            arena_copy(arena, buffer_slice(&login->token))};
}

static bool on_refused(void *arg, enum proof proof, struct slice secret) {
    struct login *login = arg;
    if (proof == PROOF_TOKEN) {
        if (slice_equal(secret, buffer_slice(&login->token))) login->token.size = 0;
        return true;
    }
    renew_jwt(login);
    return proof == PROOF_JWT && !slice_equal(secret, buffer_slice(&login->jwt));
}

static struct error *trust(struct login *login, const char *path) {
    struct buffer text CLEANUP(buffer_release) = {0};
    if (path) TRY(files_read(login->env, path, MAX_CA_BYTES, &text));
    if (path && !text.size) return error_new(ERR_INVALID, "%s is empty", path);
    return error_wrap(tls_trusting(buffer_slice(&text), &login->credentials.tls), "%s",
                      path ?: "the system's");
}

struct error *login_open(struct env *env, const struct login_options *options, struct login **out) {
    *out = NULL;
    if (!options->ca_file && !options->jwt && !options->jwt_file) return NULL;
    struct login *login = NEW(struct login, .env = env);
    login->credentials =
        (struct credentials){.secrets = show_secrets, .refused = on_refused, .arg = login};
    if (options->jwt) replace(&login->jwt, slice_trim(slice_of_text(options->jwt)));
    if (options->jwt_file) login->jwt_file = xstrdup(options->jwt_file);
    struct error *err = error_wrap(trust(login, options->ca_file), "could not read the CA");
    if (!err && login->jwt_file) err = error_wrap(read_jwt(login), "could not read the token");
    if (err) {
        err->code = ERR_INVALID; /* Callers take "not found" to be about a table. */
        login_free(login);
    } else {
        *out = login;
    }
    return err;
}

void login_free(struct login *login) {
    if (!login) return;
    tls_free(login->credentials.tls);
    buffer_release(&login->jwt);
    buffer_release(&login->token);
    free(login->jwt_file);
    free(login);
}

const struct credentials *login_credentials(const struct login *login) {
    return &login->credentials;
}

void login_take_token(struct login *login, struct slice token) {
    replace(&login->token, token);
}

char *login_user(const struct login *login) {
    struct arena arena CLEANUP(arena_release) = {0};
    Kudu__SignedToken *token;
    Kudu__TokenData *data;
    struct error *err = pb_decode(&kudu__signed_token__descriptor, buffer_slice(&login->token),
                                  &arena, (void **)&token);
    if (!err)
        err =
            pb_decode(&kudu__token_data__descriptor, pb_slice(token->data), &arena, (void **)&data);
    char *user = err ? NULL : xformat("%.*s", SLICE_ARGS(pb_slice(data->user->name)));
    error_free(err);
    return user;
}
