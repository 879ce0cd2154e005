#include "server/auth/token_key.h"

#include <openssl/ec.h>

#include "base/files.h"
#include "rpc/tls/pem.h"
#include "server/auth/jwt.h"

static bool is_on_p256(const EVP_PKEY *key) {
    char curve[32];
    return EVP_PKEY_get_group_name(key, curve, sizeof curve, NULL) &&
           strcmp(curve, SN_X9_62_prime256v1) == 0;
}

static struct error *read_key(struct env *env, const char *dir, EVP_PKEY **out) {
    char *path AUTO_FREE = xformat("%s/" TOKEN_KEY_FILE, dir);
    struct buffer text CLEANUP(buffer_release) = {0};
    TRY(files_read(env, path, PEM_MAX_BYTES, &text));
    TRY(error_wrap(pem_read_key(buffer_slice(&text), out), "%s", path));
    return is_on_p256(*out) ? NULL : error_new(ERR_INVALID, "%s is not a key on P-256", path);
}

static struct error *write_key(struct env *env, const char *dir, EVP_PKEY *key) {
    char *path AUTO_FREE = xformat("%s/" TOKEN_KEY_FILE, dir);
    struct buffer text CLEANUP(buffer_release) = {0};
    pem_put_key(&text, key);
    return files_replace(env, path, FILE_SECRET, buffer_slice(&text));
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

static bool is_for_a_server(struct env *env, const char *folder) {
    char *path AUTO_FREE = xformat("%s/tls.crt", folder);
    struct file *file = NULL;
    error_free(env_open(env, path, FILE_READ, &file));
    file_close(file);
    return file;
}

static struct error *write_trusted(struct env *env, const char *dir, json_t *entries) {
    struct arena arena CLEANUP(arena_release) = {0};
    json_t *root CLEANUP(json_release) = json_pack("{sO}", "keys", entries);
    char *json AUTO_FREE = json_dumps(root, JSON_INDENT(2));
    struct slice text = slice_of_text(arena_format(&arena, "%s\n", json));
    TRY(files_replace(env, arena_format(&arena, "%s/" TOKEN_KEYS_FILE, dir), FILE_SHARE, text));
    struct names names;
    TRY(env_list_dir(env, dir, &arena, &names));
    for (size_t i = 0; i < names.count; i++) {
        const char *folder = arena_format(&arena, "%s/%s", dir, names.items[i]);
        if (is_for_a_server(env, folder))
            TRY(files_replace(env, arena_format(&arena, "%s/" TOKEN_KEYS_FILE, folder), FILE_SHARE,
                              text));
    }
    return NULL;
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
    if (error_is(err, ERR_NOT_FOUND)) {
        error_free(err);
        return token_key_roll(env, dir);
    }
    TRY(err);
    json_t *trusted CLEANUP(json_release) = NULL;
    TRY(read_trusted(env, dir, &trusted));
    if (!json_array_size(trusted)) json_array_append_new(trusted, key_describe(key));
    return write_trusted(env, dir, trusted);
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
