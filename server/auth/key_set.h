/* key_set.h: the public keys that may sign JWTs, as a JSON Web Key Set (RFC 7517) lists them.
 * Threads: a set never changes, and may be shared. */
#pragma once

#include <jansson.h>
#include <openssl/evp.h>
#include <stdatomic.h>

#include "base/arena.h"
#include "base/error.h"

enum { KEY_SET_MAX_BYTES = 1 << 20, KEY_SET_MAX_KEYS = 100 };

struct public_key {
    EVP_PKEY *key;
    const char *family;    /* "RSA", or a curve: "P-256", "P-384" or "P-521". */
    const char *id;        /* Its "kid"; NULL if it has none. */
    const char *algorithm; /* The only one that it may be used with; NULL if it does not say. */
    uint64_t fingerprint;  /* Of the key itself, whatever it is called. Never 0. */
};

struct key_set {
    atomic_size_t refs;
    struct arena arena;
    size_t count;
    struct public_key keys[KEY_SET_MAX_KEYS]; /* In the order of the text. */
};

struct key_set *key_set_empty(void);
/* Passes over keys that are weak, malformed, of another kind or not for signing, since a provider
 * lists those for other readers. But a text that has keys must have one that is usable. */
MUST_USE struct error *key_set_parse(struct slice text, struct key_set **out);
struct key_set *key_set_ref(struct key_set *set);
void key_set_unref(struct key_set **held); /* Lets NULL through, and suits CLEANUP. */
bool key_set_has(const struct key_set *set, uint64_t fingerprint);

uint64_t key_fingerprint(const EVP_PKEY *key);
/* The entry of a set for the public half of a key on P-256. Its id is the fingerprint, in hex. */
json_t *key_describe(const EVP_PKEY *key);

static inline void json_release(json_t **json) {
    json_decref(*json);
}

/* A member's text; NULL if there is no such member, or it is something else. */
static inline const char *json_text(const json_t *object, const char *name) {
    return json_string_value(json_object_get(object, name));
}

static inline bool json_text_is(const json_t *json, const char *text) {
    return json_is_string(json) && strcmp(json_string_value(json), text) == 0;
}
