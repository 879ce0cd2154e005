/*     holds:     from | is pending (u8) | count, then each consumer
 *     consumer:  commit | when it was committed
 *     commit:    name (sized) | position (sized) | timestamp | serial */
#include "master/holds.h"

#include <inttypes.h>

#include "base/timestamp.h"

/* A hold moves forward by at least so long, and by at least this part of its age. */
enum { LEAST_STEP_US = 5 * 1000 * 1000, LEAST_STEP_SHARE = 8 };

void commit_encode(const struct commit *commit, struct buffer *out) {
    put_sized(out, commit->name);
    put_sized(out, commit->position);
    put_varint(out, commit->timestamp);
    put_varint(out, commit->serial);
}

struct commit commit_decode(struct reader *in) {
    struct commit commit = {.name = read_sized(in)};
    commit.position = read_sized(in);
    commit.timestamp = read_varint(in);
    commit.serial = read_varint(in);
    return commit;
}

/* Consumers */

static void keep(struct holds *holds, const struct commit *commit, uint64_t committed) {
    struct slice name = commit->name, position = commit->position;
    struct consumer *consumer = xcalloc(1, sizeof *consumer + name.size + 1 + position.size);
    char *bytes = consumer->name + name.size + 1;
    *consumer = (struct consumer){commit->timestamp, commit->serial, committed,
                                  .position = slice_of(bytes, position.size)};
    copy_bytes(consumer->name, name.data, name.size);
    copy_bytes(bytes, position.data, position.size);
    struct consumer *old AUTO_FREE = map_put(&holds->consumers, name, consumer);
    if (old) memcpy(consumer->owner, old->owner, sizeof old->owner);
}

void holds_set_owner(struct holds *holds, struct slice name, struct slice owner) {
    struct consumer *consumer = map_get(&holds->consumers, name);
    if (consumer) copy_bytes(consumer->owner, owner.data, MIN(owner.size, SCHEMA_MAX_NAME));
}

struct error *holds_find(const struct holds *holds, struct slice name,
                         const struct consumer **out) {
    *out = map_get(&holds->consumers, name);
    if (*out) return NULL;
    return error_new(ERR_NOT_FOUND, "consumer \"%.*s\" does not exist", SLICE_ARGS(name));
}

struct error *holds_drop(struct holds *holds, struct slice name) {
    const struct consumer *consumer;
    TRY(holds_find(holds, name, &consumer));
    free(map_remove(&holds->consumers, name));
    return NULL;
}

static bool is_repeat(const struct consumer *consumer, const struct commit *commit) {
    return consumer->timestamp == commit->timestamp &&
           slice_equal(consumer->position, commit->position);
}

static struct error *check_room(const struct holds *holds, const struct consumer *replaced,
                                size_t bytes) {
    if (bytes > HOLDS_MAX_POSITION_BYTES)
        return error_new(ERR_INVALID, "a position may have at most %d bytes, and this has %zu",
                         HOLDS_MAX_POSITION_BYTES, bytes);
    MAP_EACH (entry, &holds->consumers)
        if (entry->value != replaced)
            bytes += ((const struct consumer *)entry->value)->position.size;
    if (bytes <= HOLDS_MAX_BYTES) return NULL;
    return error_new(
        ERR_INVALID,
        "the positions of a table's consumers may have at most %d bytes together; drop one",
        HOLDS_MAX_BYTES);
}

struct error *holds_check_commit(const struct holds *holds, const struct commit *commit) {
    if (!commit->timestamp) {
        if (map_count(&holds->consumers) < HOLDS_MAX_CONSUMERS ||
            map_get(&holds->consumers, commit->name))
            return NULL;
        return error_new(ERR_INVALID, "a table may have at most %d consumers; drop one",
                         HOLDS_MAX_CONSUMERS);
    }
    const struct consumer *old;
    TRY(holds_find(holds, commit->name, &old));
    if (commit->serial && commit->serial != old->serial && !is_repeat(old, commit))
        return error_new(ERR_EXISTS,
                         "consumer \"%s\" is at commit %" PRIu64 ", not %" PRIu64
                         ": another reader has moved it",
                         old->name, old->serial, commit->serial);
    return check_room(holds, old, commit->position.size);
}

void holds_commit(struct holds *holds, const struct commit *commit, uint64_t now) {
    const struct consumer *old = map_get(&holds->consumers, commit->name);
    if (!old) {
        keep(holds, &(struct commit){commit->name, .timestamp = now, .serial = 1}, now);
    } else if (commit->timestamp) {
        struct commit next = *commit;
        next.serial = old->serial + !is_repeat(old, commit);
        keep(holds, &next, now);
    }
}

/* The hold */

uint64_t consumer_lag_ms(const struct consumer *consumer, uint64_t now) {
    return timestamp_to_us(now - MIN(now, consumer->timestamp)) / 1000;
}

uint64_t holds_needed(const struct holds *holds, uint64_t max_hold_ms, uint64_t now) {
    uint64_t needed = 0;
    MAP_EACH (entry, &holds->consumers) {
        const struct consumer *consumer = entry->value;
        if (consumer_lag_ms(consumer, now) < max_hold_ms &&
            (!needed || consumer->timestamp < needed))
            needed = consumer->timestamp;
    }
    return needed;
}

bool holds_cover(const struct holds *holds, const struct consumer *consumer, uint64_t max_hold_ms,
                 uint64_t now) {
    return consumer_lag_ms(consumer, now) >= max_hold_ms ||
           (!holds->is_pending && !holds_fall_short(holds, consumer->timestamp));
}

bool holds_are_stale(const struct holds *holds, struct settings settings, uint64_t max_hold_ms,
                     uint64_t now) {
    uint64_t needed = holds_needed(holds, max_hold_ms, now);
    if (!needed) return holds->from != 0;
    if (holds_fall_short(holds, needed)) return true;
    uint64_t now_us = timestamp_to_us(now), from_us = timestamp_to_us(holds->from);
    uint64_t history_us = settings_history_ms(settings) * 1000;
    uint64_t kept_anyway_us = MIN(timestamp_to_us(needed), now_us - MIN(now_us, history_us));
    return kept_anyway_us > from_us &&
           kept_anyway_us - from_us >=
               MAX((uint64_t)LEAST_STEP_US, (now_us - from_us) / LEAST_STEP_SHARE);
}

/* Storing */

void holds_encode(const struct holds *holds, struct buffer *out) {
    put_varint(out, holds->from);
    put_u8(out, holds->is_pending);
    put_varint(out, map_count(&holds->consumers));
    MAP_EACH (entry, &holds->consumers) {
        const struct consumer *consumer = entry->value;
        commit_encode(
            &(struct commit){entry->key, consumer->position, consumer->timestamp, consumer->serial},
            out);
        put_varint(out, consumer->committed);
    }
}

void holds_decode(struct reader *in, struct holds *holds) {
    holds->from = read_varint(in);
    holds->is_pending = read_u8(in);
    for (size_t left = read_count(in, 5); left > 0; left--) {
        struct commit commit = commit_decode(in);
        keep(holds, &commit, read_varint(in));
    }
}

void holds_release(struct holds *holds) {
    MAP_EACH (entry, &holds->consumers) free(entry->value);
    map_release(&holds->consumers);
}
