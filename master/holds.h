/* holds.h: a table's named consumers, and the history that its tablets keep for them.
 *
 * The hold is one timestamp in the table's definition, so each move of it goes through the log of
 * every tablet. One that lags is safe, and only keeps more than is needed. Therefore:
 *
 * 1. It moves back at once, when a commit needs that, and is then pending until the table has
 *    settled. Apart from that it is never above a consumer that is within its bound.
 * 2. A commit never moves it forward. The reconciler does, once it keeps noticeably more than both
 *    the consumers and the table's own history need.
 * 3. A consumer that lags by more than consumer.max-hold holds nothing.
 *
 * Threads: one at a time. */
#pragma once

#include "base/map.h"
#include "base/reader.h"
#include "master/settings.h"

enum {
    HOLDS_MAX_CONSUMERS = 64,
    HOLDS_MAX_POSITION_BYTES = MIB,
    HOLDS_MAX_BYTES = 4 * MIB, /* Of all of a table's positions. */
};

/* From malloc, in one piece. */
struct consumer {
    uint64_t timestamp;
    uint64_t serial;
    uint64_t committed; /* The timestamp of its last commit. */
    struct slice position;
    char owner[SCHEMA_MAX_NAME + 1]; /* The user who made it; empty if that was without TLS. */
    char name[];
};

/* Zero is none. */
struct holds {
    struct map consumers; /* struct consumer, by name. Owns them. */
    uint64_t from;        /* What the tablets are told; 0 for no hold. */
    bool is_pending;
};

/* As a CommitConsumerRequest, with 0 for what is absent. It borrows both slices. */
struct commit {
    struct slice name, position;
    uint64_t timestamp, serial;
};

void commit_encode(const struct commit *commit, struct buffer *out);
struct commit commit_decode(struct reader *in);

/* ERR_NOT_FOUND, ERR_EXISTS, or ERR_INVALID if it would pass a limit. */
MUST_USE struct error *holds_check_commit(const struct holds *holds, const struct commit *commit);
/* Of one that has passed that check. */
void holds_commit(struct holds *holds, const struct commit *commit, uint64_t now);
MUST_USE struct error *holds_find(const struct holds *holds, struct slice name,
                                  const struct consumer **out);
/* Does nothing unless the consumer exists. */
void holds_set_owner(struct holds *holds, struct slice name, struct slice owner);
MUST_USE struct error *holds_drop(struct holds *holds, struct slice name);

uint64_t consumer_lag_ms(const struct consumer *consumer, uint64_t now);
/* The least timestamp of the consumers that are within their bound, or 0 if none is. */
uint64_t holds_needed(const struct holds *holds, uint64_t max_hold_ms, uint64_t now);
/* Whether the consumer has nothing to wait for. */
bool holds_cover(const struct holds *holds, const struct consumer *consumer, uint64_t max_hold_ms,
                 uint64_t now);
/* Whether the hold should move to what is needed. */
bool holds_are_stale(const struct holds *holds, struct settings settings, uint64_t max_hold_ms,
                     uint64_t now);

static inline bool holds_fall_short(const struct holds *holds, uint64_t needed) {
    return needed && (!holds->from || needed < holds->from);
}

void holds_encode(const struct holds *holds, struct buffer *out);
void holds_decode(struct reader *in, struct holds *holds);
void holds_release(struct holds *holds);
