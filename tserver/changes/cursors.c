#include "tserver/changes/internal.h"

enum { MAX_CURSORS = 1024, MEMORY_SHARE = 8 /* For those of all shards. */ };

struct cursor {
    struct link link; /* Oldest first. */
    struct shard *shard;
    struct feed *feed;
    struct buffer question;
    struct timer expiry;
};

/* All of a spec that decides the events, but for the position; and whose they are. */
static void describe(const struct feed_spec *spec, const char *user, struct buffer *out) {
    put_sized(out, slice_of_text(user));
    put_varint(out, spec->until);
    put_u8(out, spec->all_columns);
    put_u8(out, spec->omits_old_updates);
    for (size_t i = 0; i < spec->column_count; i++) put_varint(out, spec->column_ids[i]);
}

static struct feed *unwrap(struct cursor *cursor) {
    struct shard *shard = cursor->shard;
    struct feed *feed = cursor->feed;
    list_remove(&shard->cursors, &cursor->link);
    shard->cursor_bytes -= feed_footprint(feed);
    env_timer_stop(shard->env, &cursor->expiry);
    buffer_release(&cursor->question);
    free(cursor);
    return feed;
}

static void close_cursor(void *arg) {
    feed_close(unwrap(arg));
}

void cursors_keep(struct shard *shard, struct feed *feed, const struct feed_spec *spec,
                  const char *user) {
    size_t most_bytes = shard->tserver->memory.limit / MEMORY_SHARE / shard->env->loop_count;
    shard->cursor_bytes += feed_footprint(feed);
    LIST_EACH (oldest, &shard->cursors, struct cursor, link) {
        if (shard->cursors.count < MAX_CURSORS && shard->cursor_bytes <= most_bytes) break;
        close_cursor(oldest);
    }
    struct cursor *cursor = NEW(struct cursor, .shard = shard, .feed = feed);
    describe(spec, user, &cursor->question);
    list_push(&shard->cursors, &cursor->link);
    env_timer_start(shard->env, &cursor->expiry, shard->tserver->scanner_idle_ms, close_cursor,
                    cursor);
}

static bool is_same_position(struct feed_position a, struct feed_position b) {
    return a.timestamp == b.timestamp && a.in_snapshot == b.in_snapshot &&
           slice_equal(a.key, b.key);
}

struct feed *cursors_take(struct shard *shard, const struct tablet *tablet,
                          const struct feed_spec *spec, const char *user) {
    LIST_EACH (cursor, &shard->cursors, struct cursor, link) {
        if (feed_tablet(cursor->feed) != tablet ||
            !is_same_position(feed_position(cursor->feed), spec->from))
            continue;
        struct buffer question CLEANUP(buffer_release) = {0};
        describe(spec, user, &question);
        if (slice_equal(buffer_slice(&question), buffer_slice(&cursor->question)))
            return unwrap(cursor);
    }
    return NULL;
}

void cursors_drop(struct shard *shard, const struct tablet *tablet) {
    LIST_EACH (cursor, &shard->cursors, struct cursor, link)
        if (feed_tablet(cursor->feed) == tablet) close_cursor(cursor);
}
