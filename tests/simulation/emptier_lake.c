/* emptier_lake.c: holds each commit of the emptied table's copy to the inserts and emptyings. No
 * client learns an emptying's timestamp, but the inserts into a shard before and after it bound
 * that. */
#include <inttypes.h>

#include "tests/simulation/emptier.h"
#include "tests/simulation/warehouse.h"

void emptier_draw_export(struct emptier *self) {
    struct run *run = self->run;
    if (!run->warehouse) return;
    run->warehouse->emptier = self;
    struct client_setting *next = self->settings + self->definition.setting_count;
    *next++ =
        (struct client_setting){"lake.format", random_one_in(run->random, 2) ? "iceberg" : "hudi"};
    *next++ =
        (struct client_setting){"lake.interval", random_one_in(run->random, 2) ? "200ms" : "1s"};
    *next++ = (struct client_setting){"lake.keep", "2s"};
    if (random_one_in(run->random, 2)) *next++ = (struct client_setting){"lake.max-hold", "2s"};
    self->definition.setting_count = (size_t)(next - self->settings);
}

void emptier_record_commit(struct emptier *self, const struct sighting *commit,
                           uint64_t timestamp) {
    size_t count = self->inserts.count;
    bool *has = xcalloc(count + 1, sizeof *has);
    VEC_PUSH(&self->commits, (struct seen_commit){timestamp, ++self->moment, count, has});
    VEC_EACH (row, &commit->rows) {
        int64_t key, text;
        if (!rows_from_cell(COLUMN_KEY, (*row)[COLUMN_KEY], &key) || (uint64_t)key >= count ||
            !rows_from_cell(COLUMN_TEXT, (*row)[COLUMN_TEXT], &text) || text != key || has[key])
            run_fail(self->run, "the emptied table's copy has a row twice, or out of nowhere");
        has[key] = true;
    }
}

static bool has_row(const struct seen_commit *commit, size_t key) {
    return key < commit->insert_count && commit->has[key];
}

/* An insert of unknown outcome may have come after the last scan. */
bool emptier_lake_is_current(const struct emptier *self) {
    if (!self->run->warehouse) return true;
    const struct seen_commit *last =
        self->commits.count ? &VEC_LAST(&self->commits) : &(struct seen_commit){0};
    for (size_t key = 0; key < self->inserts.count; key++) {
        const struct insert *insert = &self->inserts.items[key];
        if (has_row(last, key) != insert->is_scanned &&
            (insert->is_scanned || insert->fate != WRITE_UNKNOWN))
            return false;
    }
    return true;
}

/* What ended before the first moment is in a snapshot, and what began after the second is not. */
static struct span bounds_in(const struct emptier *self, const struct seen_commit *commit,
                             int64_t shard) {
    struct span bounds = {.ended = commit->moment};
    VEC_EACH (insert, &self->inserts) {
        if (insert->shard != shard || !insert->timestamp) continue;
        if (insert->timestamp < commit->timestamp)
            bounds.began = MAX(bounds.began, insert->span.began);
        else
            bounds.ended = MIN(bounds.ended, insert->span.ended);
    }
    return bounds;
}

/* An attempt whose answer was lost may have put the row into a range that was then replaced. The
 * retry writes it to the new range, and is acknowledged with a later timestamp. */
static bool may_be_in_old_range(const struct insert *insert, const struct emptying *emptying,
                                struct span bounds) {
    struct span span = emptying->span;
    return emptying->end_shard - emptying->first_shard < SHARDS &&
           span.began < insert->span.ended && insert->span.began < bounds.ended &&
           (!span.ended || span.ended > MAX(insert->span.began, bounds.began));
}

static void check_row(const struct emptier *self, const struct seen_commit *commit,
                      struct span bounds, size_t key) {
    const struct insert *insert = &self->inserts.items[key];
    bool is_before = insert->timestamp && insert->timestamp < commit->timestamp;
    bool must_stay = is_before, is_emptied = false, may_be_early = false;
    VEC_EACH (emptying, &self->emptyings) {
        struct span span = emptying->span;
        if (insert->shard < emptying->first_shard || insert->shard >= emptying->end_shard) continue;
        must_stay &= (span.ended && span.ended < insert->span.began) || span.began > bounds.ended;
        is_emptied |=
            is_before && insert->span.ended < span.began && span.ended && span.ended < bounds.began;
        may_be_early |= may_be_in_old_range(insert, emptying, bounds);
    }
    bool must_go = is_emptied || (insert->timestamp >= commit->timestamp && !may_be_early) ||
                   (insert->span.ended && insert->fate == WRITE_FAILED);
    if (has_row(commit, key) ? must_go : must_stay)
        run_fail(self->run, "the emptied table's commit at %" PRIu64 " %s row %zu",
                 commit->timestamp, must_go ? "should not have" : "lacks", key);
    self->run->coverage->emptied_rows_gone_from_the_lake += is_emptied;
}

void emptier_close_export(struct emptier *self) {
    if (self->run->warehouse) self->run->warehouse->emptier = NULL;
    VEC_EACH (commit, &self->commits) {
        struct span bounds[SHARDS];
        for (int64_t shard = 0; shard < SHARDS; shard++)
            bounds[shard] = bounds_in(self, commit, shard);
        for (size_t key = 0; key < self->inserts.count; key++)
            check_row(self, commit, bounds[self->inserts.items[key].shard], key);
        free(commit->has);
    }
    VEC_RELEASE(&self->commits);
}
