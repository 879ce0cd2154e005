#include "tools/backup/cut.h"

#include "base/timestamp.h"
#include "client/api/blocking_scan.h"
#include "client/core/admin.h"
#include "tools/commands/ask.h"

enum { ALTER_POLL_MS = 20 };

/* Looks */

void look_release(struct look *look) {
    table_image_release(&look->image);
    puku_table_close(look->table);
    look->table = NULL;
}

struct locating {
    struct client_table *core;
    struct arena *arena;
    struct locations found;
};

static void start_locating(void *arg, done_fn *done, void *waiter) {
    struct locating *locating = arg;
    client_table_locations(locating->core, locating->arena, &locating->found, done, waiter);
}

static int by_lower_bound(const void *a, const void *b) {
    return slice_compare(((const struct key_range *)a)->lower,
                         ((const struct key_range *)b)->lower);
}

static struct error *describe(const puku_table *table, struct table_image *image) {
    struct locating locating = {.core = table->core, .arena = &image->arena};
    TRY(run_on_loop(table->client, start_locating, &locating));
    size_t count = locating.found.count;
    image->description = description_ref(table->core->opened);
    image->tablets = ARENA_NEW(&image->arena, struct tablet_image, count);
    image->tablet_count = count;
    image->ranges = ARENA_NEW(&image->arena, struct key_range, count);
    for (size_t i = 0; i < count; i++) {
        image->tablets[i].id = locating.found.tablets[i].id;
        image->ranges[i] = locating.found.tablets[i].partition.range;
    }
    if (count) qsort(image->ranges, count, sizeof *image->ranges, by_lower_bound);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || by_lower_bound(&image->ranges[i], &image->ranges[image->range_count - 1]))
            image->ranges[image->range_count++] = image->ranges[i];
    return NULL;
}

static struct error *look_at(const struct remote *remote, const char *id, struct look *look) {
    TRY(error_from_puku(puku_table_open_id(remote->client, id, &look->table)));
    return describe(look->table, &look->image);
}

/* An alter that is under way has reached some tablets, and shows in no look. */
static struct error *await_alters(const struct remote *remote, const struct crew *crew,
                                  puku_table *table) {
    for (uint64_t due_ms = remote_now_ms(remote) + remote->timeout_ms;; sleep_ms(ALTER_POLL_MS)) {
        int64_t version;
        TRY(check_not_cancelled(crew->stopping));
        TRY(error_from_puku(puku_table_version(table, &version)));
        if (version >= 0) return NULL;
        if (remote_now_ms(remote) >= due_ms)
            return error_new(ERR_TIMEOUT, "table \"%s\" is still being altered",
                             puku_table_name(table));
    }
}

static bool look_alike(const struct look *a, const struct look *b) {
    struct buffer first CLEANUP(buffer_release) = {0}, second CLEANUP(buffer_release) = {0};
    table_image_encode(&a->image, &first);
    table_image_encode(&b->image, &second);
    return slice_equal(buffer_slice(&first), buffer_slice(&second));
}

/* The cut */

struct cutting {
    const struct remote *remote;
    const struct crew *crew;
    const char *const *ids;
    struct look *looks;
    uint64_t *nows;
    struct error **spoilers;
    uint64_t as_of;
};

static struct error *look_first(void *arg, size_t index) {
    struct cutting *cutting = arg;
    struct look *look = &cutting->looks[index];
    struct error *err = look_at(cutting->remote, cutting->ids[index], look);
    if (!err && look->image.tablet_count)
        err = error_from_puku(puku_table_now(look->table, &cutting->nows[index]));
    if (!error_is(err, ERR_NOT_FOUND)) return err;
    if (look->table)
        cutting->spoilers[index] = err; /* It may be only a range that has gone. */
    else
        error_free(err);
    look_release(look);
    return NULL;
}

/* A tablet that has been read at a timestamp gives all later entries higher ones. */
static struct error *fence(const puku_table *table, struct id tablet, uint64_t as_of) {
    struct blocking_scan scan CLEANUP(blocking_scan_close);
    blocking_scan_open(&scan, table,
                       &(struct table_scan_spec){.has_tablet = true,
                                                 .tablet = tablet,
                                                 .has_limit = true,
                                                 .limit = 1,
                                                 .mode = TABLE_SCAN_SNAPSHOT_AT,
                                                 .snapshot = as_of});
    return blocking_scan_next(&scan);
}

static struct error *confirm(const struct cutting *cutting, size_t index) {
    const struct look *first = &cutting->looks[index];
    struct look second CLEANUP(look_release) = {0};
    for (size_t i = 0; i < first->image.tablet_count; i++) {
        TRY(check_not_cancelled(cutting->crew->stopping));
        TRY(fence(first->table, first->image.tablets[i].id, cutting->as_of));
    }
    TRY(await_alters(cutting->remote, cutting->crew, first->table));
    TRY(look_at(cutting->remote, cutting->ids[index], &second));
    if (look_alike(first, &second)) return NULL;
    return error_new(ERR_MISMATCH, "table \"%s\" was altered", puku_table_name(first->table));
}

static struct error *look_again(void *arg, size_t index) {
    struct cutting *cutting = arg;
    struct error *err = cutting->looks[index].table ? confirm(cutting, index) : NULL;
    if (!error_spoils_cut(err)) return err;
    cutting->spoilers[index] = err;
    return NULL;
}

struct error *cut_take(const struct remote *remote, const struct crew *crew, const char *const *ids,
                       size_t count, uint64_t not_before, struct look *looks, struct cut *out) {
    uint64_t *nows AUTO_FREE = xcalloc(count, sizeof *nows);
    struct error **spoilers AUTO_FREE = xcalloc(count, sizeof(struct error *));
    struct cutting cutting = {remote, crew, ids, looks, nows, spoilers, not_before};
    struct error *err = crew_run(crew, count, look_first, &cutting);
    for (size_t i = 0; i < count; i++) cutting.as_of = MAX(cutting.as_of, nows[i]);
    cutting.as_of = timestamp_from_us(timestamp_to_us(cutting.as_of) + 1);
    puku_client_observe(remote->client, cutting.as_of);
    if (!err) err = crew_run(crew, count, look_again, &cutting);

    *out = (struct cut){.as_of = cutting.as_of};
    for (size_t i = 0; i < count; i++) {
        if (err || out->spoilt)
            error_free(spoilers[i]);
        else
            out->spoilt = spoilers[i];
    }
    return err;
}
