#include "lake/journal.h"

#include <inttypes.h>

#include "base/files.h"

#define FOLDER "_puku"
#define MAX_ENTRY_BYTES GIB

enum { KEPT_ROUNDS = 2, NUMBER_DIGITS = 10 };

struct entry_kind {
    const char *suffix;
    struct file_format format;
};

static const struct entry_kind begun = {".begun", {"PUKULKRN", 1}};
static const struct entry_kind decided = {".state", {"PUKULKST", 2}};
/* A master that knows of no pins must be able to read a state without any, and no other. */
static const struct entry_kind decided_without_tiers = {".state", {"PUKULKST", 1}};

static char *entry_path(const struct entry_kind *kind, uint64_t round) {
    return xformat(FOLDER "/%0*" PRIu64 "%s", NUMBER_DIGITS, round, kind->suffix);
}

/* 0 if the path is not that of such an entry. */
static uint64_t round_of(const struct entry_kind *kind, const char *path) {
    uint64_t round = strtoull(path + strlen(FOLDER "/"), NULL, 10);
    char *expected AUTO_FREE = entry_path(kind, round);
    return strcmp(path, expected) == 0 ? round : 0;
}

static struct error *entry_exists(struct objects *objects, const struct entry_kind *kind,
                                  uint64_t round, bool *exists) {
    char *path AUTO_FREE = entry_path(kind, round);
    return objects_exists(objects, path, exists);
}

static struct error *entry_remove(struct objects *objects, const struct entry_kind *kind,
                                  uint64_t round) {
    char *path AUTO_FREE = entry_path(kind, round);
    return objects_remove(objects, path);
}

static struct error *entry_read(struct objects *objects, const struct entry_kind *kind,
                                uint64_t round, struct buffer *bytes, struct reader *payload) {
    char *path AUTO_FREE = entry_path(kind, round);
    TRY(objects_get(objects, path, MAX_ENTRY_BYTES, bytes));
    return files_unseal(path, &kind->format, buffer_slice(bytes), &payload->rest);
}

static uint64_t highest(const struct entry_kind *kind, struct names paths) {
    uint64_t round = 0;
    for (size_t i = 0; i < paths.count; i++) round = MAX(round, round_of(kind, paths.items[i]));
    return round;
}

static bool is_listed(const struct entry_kind *kind, struct names paths, uint64_t round) {
    for (size_t i = 0; i < paths.count; i++)
        if (round_of(kind, paths.items[i]) == round) return true;
    return false;
}

/* See (2). Both entries are asked for, since another late master may have put one of them back. */
static struct error *check_current(struct objects *objects, uint64_t round, bool *is_current) {
    if (round > 1) {
        TRY(entry_exists(objects, &begun, round - 1, is_current));
        return *is_current ? entry_exists(objects, &decided, round - 1, is_current) : NULL;
    }
    struct arena arena CLEANUP(arena_release) = {0};
    struct names paths;
    TRY(objects_list(objects, FOLDER, LIST_SHALLOW, &arena, &paths));
    *is_current = highest(&decided, paths) <= round;
    return NULL;
}

static struct error *overtaken(uint64_t round) {
    return error_new(ERR_BUSY, "another master got to round %" PRIu64 " first", round);
}

static struct error *entry_create(struct objects *objects, const struct entry_kind *kind,
                                  uint64_t round, struct slice payload) {
    char *path AUTO_FREE = entry_path(kind, round);
    struct buffer bytes CLEANUP(buffer_release) = {0};
    files_seal(&kind->format, payload, &bytes);
    struct error *err = objects_create(objects, path, buffer_slice(&bytes));
    if (error_is(err, ERR_EXISTS)) {
        error_free(err);
        return overtaken(round);
    }
    TRY(err);
    bool is_current;
    TRY(check_current(objects, round, &is_current));
    return is_current ? NULL : overtaken(round);
}

static struct error *remove_round(struct objects *objects, uint64_t round) {
    TRY(entry_remove(objects, &begun, round));
    return entry_remove(objects, &decided, round);
}

static struct error *read_open_round(struct objects *objects, uint64_t round, struct round *open) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    struct reader in = {0};
    TRY(entry_read(objects, &begun, round, &bytes, &in));
    *open = round_decode(&in);
    return in.overrun || open->number != round
               ? error_new(ERR_CORRUPT, "the record of round %" PRIu64 " is malformed", round)
               : NULL;
}

struct error *journal_read(struct objects *objects, struct lake_state **state, struct round *open) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct names paths;
    TRY(objects_list(objects, FOLDER, LIST_SHALLOW, &arena, &paths));
    uint64_t last = highest(&decided, paths);
    for (size_t i = 0; i < paths.count; i++) {
        uint64_t round = round_of(&begun, paths.items[i]) ?: round_of(&decided, paths.items[i]);
        if (round && round + KEPT_ROUNDS <= last) TRY(objects_remove(objects, paths.items[i]));
    }
    *state = NULL;
    *open = (struct round){0};
    if (is_listed(&begun, paths, last + 1)) TRY(read_open_round(objects, last + 1, open));
    if (!last) return NULL;
    struct buffer bytes CLEANUP(buffer_release) = {0};
    struct reader in = {0};
    TRY(entry_read(objects, &decided, last, &bytes, &in));
    return lake_state_decode(&in, state);
}

struct error *journal_begin(struct objects *objects, const struct round *round, uint64_t random) {
    struct buffer payload CLEANUP(buffer_release) = {0};
    round_encode(round, &payload);
    put_u64le(&payload, random);
    return entry_create(objects, &begun, round->number, buffer_slice(&payload));
}

struct error *journal_decide(struct objects *objects, const struct lake_state *state) {
    uint64_t round = state->last.number;
    struct buffer payload CLEANUP(buffer_release) = {0};
    lake_state_encode(state, &payload);
    const struct entry_kind *kind = lake_state_has_tiers(state) ? &decided : &decided_without_tiers;
    TRY(entry_create(objects, kind, round, buffer_slice(&payload)));
    return round > KEPT_ROUNDS ? remove_round(objects, round - KEPT_ROUNDS) : NULL;
}

/* In this order, since a round that has left the journal lost its beginning first. */
struct error *journal_check_open(struct objects *objects, uint64_t round) {
    bool is_decided, is_begun;
    TRY(entry_exists(objects, &decided, round, &is_decided));
    TRY(entry_exists(objects, &begun, round, &is_begun));
    if (is_begun && !is_decided) return NULL;
    return error_new(ERR_CANCELLED,
                     "round %" PRIu64 " is over, or this server sees another lake than the master; "
                     "a lake that is a folder must be shared by all servers",
                     round);
}

struct error *journal_check_present(struct objects *objects, uint64_t round) {
    bool exists = false;
    if (round) TRY(entry_exists(objects, &decided, round, &exists));
    if (exists) return NULL;
    struct arena arena CLEANUP(arena_release) = {0};
    struct names paths;
    TRY(objects_list(objects, FOLDER, LIST_SHALLOW, &arena, &paths));
    return paths.count ? NULL : error_new(ERR_NOT_FOUND, "the lake table is not there");
}
