#include "storage/scan/diff.h"

#include "storage/rowset/merge.h"

/* What is known of a key from the versions so far. */
struct tally {
    struct difference difference; /* There is none while latest has no rowset. */
    uint64_t latest_birth;
    struct buffer key;
};

struct diff {
    struct merge *merge;
    uint64_t since;
    size_t spans;
    struct tally open, closed;
    struct rowset *held[2]; /* Those of the open tally, which a pause of the merge might free. */
};

struct diff *diff_new(struct rowset *const *rowsets, size_t count, const struct walk_spec *spec) {
    CHECK(spec->since);
    return NEW(struct diff, .merge = merge_new_scan(rowsets, count, spec), .since = spec->since);
}

static bool is_open(const struct diff *diff) {
    return diff->open.difference.latest.rowset != NULL;
}

static void take_in(struct diff *diff, const struct merged *version) {
    struct tally *tally = &diff->open;
    struct image image = {version->rowset, version->input, version->row};
    bool is_first = !is_open(diff);
    if (is_first) put_bytes(&tally->key, version->key);
    if (version->birth < diff->since) tally->difference.before = image;
    if (!is_first && version->birth < tally->latest_birth) return;
    tally->latest_birth = version->birth;
    tally->difference.latest = image;
    tally->difference.is_deleted = version->died;
    tally->difference.matches = version->matches;
}

/* Gives NULL for a key that came and went. */
static const struct difference *close_tally(struct diff *diff) {
    struct buffer spare = diff->closed.key;
    spare.size = 0;
    diff->closed = diff->open;
    diff->open = (struct tally){.key = spare};
    struct difference *difference = &diff->closed.difference;
    difference->key = buffer_slice(&diff->closed.key);
    return difference->is_deleted && !difference->before.rowset ? NULL : difference;
}

struct error *diff_next(struct diff *diff, const struct difference **out) {
    struct merged version;
    *out = NULL;
    TRY(merge_next(diff->merge, &version));
    if (!version.rowset) {
        diff->spans++;
        if (is_open(diff) && merge_done(diff->merge)) *out = close_tally(diff);
        return NULL;
    }
    if (is_open(diff) && !slice_equal(version.key, buffer_slice(&diff->open.key)))
        *out = close_tally(diff);
    take_in(diff, &version);
    return NULL;
}

bool diff_done(const struct diff *diff) {
    return merge_done(diff->merge) && !is_open(diff);
}

size_t diff_spans(const struct diff *diff) {
    return diff->spans;
}

static void hold(struct diff *diff, struct rowset *before, struct rowset *latest) {
    struct rowset *held[] = {before ? rowset_ref(before) : NULL,
                             latest ? rowset_ref(latest) : NULL};
    for (size_t i = 0; i < COUNT_OF(held); i++) {
        rowset_unref(diff->held[i]);
        diff->held[i] = held[i];
    }
}

size_t diff_pause(struct diff *diff) {
    hold(diff, diff->open.difference.before.rowset, diff->open.difference.latest.rowset);
    return sizeof *diff + diff->open.key.capacity + diff->closed.key.capacity +
           merge_pause(diff->merge);
}

void diff_free(struct diff *diff) {
    if (!diff) return;
    hold(diff, NULL, NULL);
    merge_free(diff->merge);
    buffer_release(&diff->open.key);
    buffer_release(&diff->closed.key);
    free(diff);
}
