/* key_source.h: a key set that is kept up to date from a file or an https URL.
 *
 * It is read again now and then, and sooner if a token names a key that it lacks. Anyone can send
 * such a token, so those readings are spaced out. A reading that fails leaves the keys as they
 * were.
 *
 * Threads: any, and nothing blocks but key_source_open. It lasts as long as env runs. */
#pragma once

#include "base/env.h"
#include "server/auth/key_set.h"

enum {
    KEY_FILE_REFRESH_MS = 2000,
    KEY_URL_REFRESH_MS = 300000,
    KEY_URL_SPACING_MS = 10000, /* Between readings on demand, and after one that failed. */
};

struct key_source;

struct key_source_options {
    const char *location;
    const char *authorities; /* For a URL, a file of CAs in place of the system's. May be NULL. */
    bool may_be_missing;     /* A file that is not there yet has no keys. */
    task_fn *withdrawn;      /* Runs on env's loop, after a reading that lacks a key of the last. */
    void *arg;
};

/* Copies options. A file is read at once and must be good; a URL need not be up yet. */
MUST_USE struct error *key_source_open(struct env *env, const struct key_source_options *options,
                                       struct key_source **out);
void key_source_watch(struct key_source *source);
void key_source_free(struct key_source *source); /* Lets NULL through. Not once it is watched. */
struct key_set *key_source_keys(struct key_source *source); /* A reference. */
/* Takes the refusal of a token whose key is not among the keys. Gives it back if they have just
 * been read, and otherwise ERR_UNAVAILABLE while they are. */
MUST_USE struct error *key_source_miss(struct key_source *source, struct error *refusal);
