#include "server/auth/token_key.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/files.h"
#include "server/auth/jwt.h"

enum { MAX_KEY_FILE_BYTES = 64 << 10 };

static void key_release(EVP_PKEY **key) {
    EVP_PKEY_free(*key);
}

static bool is_on_p256(const EVP_PKEY *key) {
    char curve[32];
    return EVP_PKEY_get_group_name(key, curve, sizeof curve, NULL) &&
           strcmp(curve, SN_X9_62_prime256v1) == 0;
}

static struct error *read_key(struct env *env, const char *dir, EVP_PKEY **out) {
    char *path AUTO_FREE = xformat("%s/" TOKEN_KEY_FILE, dir);
    struct buffer text CLEANUP(buffer_release) = {0};
    TRY(files_read(env, path, MAX_KEY_FILE_BYTES, &text));
    BIO *in = BIO_new_mem_buf(text.data, (int)text.size);
    *out = in ? PEM_read_bio_PrivateKey(in, NULL, NULL, "") : NULL; /* Never asks for a password. */
    BIO_free(in);
    if (*out && is_on_p256(*out)) return NULL;
    ERR_clear_error();
    return error_new(ERR_INVALID, "%s is not a private key on P-256, in PEM", path);
}

static struct error *write_key(struct env *env, const char *dir, const EVP_PKEY *key) {
    char *path AUTO_FREE = xformat("%s/" TOKEN_KEY_FILE, dir), *text;
    BIO *out = BIO_new(BIO_s_secmem());
    CHECK(out && PEM_write_bio_PrivateKey(out, key, NULL, NULL, 0, NULL, NULL));
    size_t size = (size_t)BIO_get_mem_data(out, &text);
    struct error *err = files_replace(env, path, FILE_SECRET, slice_of(text, size));
    BIO_free(out);
    return err;
}

/* An array of the set's entries, which is empty if there is no file. */
static struct error *read_trusted(struct env *env, const char *dir, json_t **out) {
    char *path AUTO_FREE = xformat("%s/" TOKEN_KEYS_FILE, dir);
    struct buffer text CLEANUP(buffer_release) = {0};
    struct error *err = files_read(env, path, KEY_SET_MAX_BYTES, &text);
    if (error_is(err, ERR_NOT_FOUND)) {
        error_free(err);
        *out = json_array();
        return NULL;
    }
    TRY(err);
    struct key_set *keys CLEANUP(key_set_unref) = NULL;
    TRY(error_wrap(key_set_parse(buffer_slice(&text), &keys), "%s", path));
    json_t *root CLEANUP(json_release) = json_loadb((const char *)text.data, text.size, 0, NULL);
    *out = json_incref(json_object_get(root, "keys"));
    return NULL;
}

static struct error *write_trusted(struct env *env, const char *dir, json_t *entries) {
    char *path AUTO_FREE = xformat("%s/" TOKEN_KEYS_FILE, dir);
    json_t *root CLEANUP(json_release) = json_pack("{sO}", "keys", entries);
    char *json AUTO_FREE = json_dumps(root, JSON_INDENT(2));
    char *text AUTO_FREE = xformat("%s\n", json);
    return files_replace(env, path, FILE_SHARE, slice_of_text(text));
}

/* The public half goes first, so that after a crash the key that signs is still trusted. */
struct error *token_key_roll(struct env *env, const char *dir) {
    json_t *trusted CLEANUP(json_release) = NULL;
    TRY(read_trusted(env, dir, &trusted));
    if (json_array_size(trusted) >= KEY_SET_MAX_KEYS)
        return error_new(ERR_INVALID, "%d keys are trusted already; revoke the old ones first",
                         KEY_SET_MAX_KEYS);
    EVP_PKEY *key CLEANUP(key_release) = EVP_EC_gen("P-256");
    CHECK(key && json_array_append_new(trusted, key_describe(key)) == 0);
    TRY(write_trusted(env, dir, trusted));
    return write_key(env, dir, key);
}

struct error *token_key_create(struct env *env, const char *dir) {
    EVP_PKEY *key CLEANUP(key_release) = NULL;
    struct error *err = read_key(env, dir, &key);
    if (!error_is(err, ERR_NOT_FOUND)) return err;
    error_free(err);
    return token_key_roll(env, dir);
}

struct error *token_key_revoke_old(struct env *env, const char *dir, size_t *count) {
    EVP_PKEY *key CLEANUP(key_release) = NULL;
    json_t *trusted CLEANUP(json_release) = NULL;
    TRY(read_key(env, dir, &key));
    TRY(read_trusted(env, dir, &trusted));
    json_t *kept CLEANUP(json_release) = json_pack("[o]", key_describe(key));
    *count = 0;
    for (size_t i = 0; i < json_array_size(trusted); i++)
        *count += !json_equal(json_array_get(trusted, i), json_array_get(kept, 0));
    return write_trusted(env, dir, kept);
}

struct error *token_key_issue(struct env *env, const char *dir, const char *user, bool is_admin,
                              uint64_t lifetime_s, struct buffer *out) {
    EVP_PKEY *key CLEANUP(key_release) = NULL;
    TRY(user_name_check(slice_of_text(user)));
    TRY(read_key(env, dir, &key));
    json_int_t now_s = (json_int_t)(env_wall_us(env) / 1000000);
    json_t *claims CLEANUP(json_release) =
        json_pack("{ss ss ss sI sI}", "iss", TOKEN_ISSUER, "aud", TOKEN_ISSUER, "sub", user, "iat",
                  now_s, "exp", now_s + (json_int_t)lifetime_s);
    if (is_admin) json_object_set_new(claims, TOKEN_ADMIN_CLAIM, json_true());
    jwt_sign(key, claims, out);
    return NULL;
}
