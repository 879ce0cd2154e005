/* First committer wins. The tablet's history tells which keys have changed since a stage's start,
 * and the stage is asked about those: so the cost is that of the changes, whatever its own size. */
#include "base/nowait.h"
#include "storage/rowset/merge.h"
#include "storage/staging/records.h"
#include "storage/state.h"

enum { KEY_WORK_BYTES = 256 }; /* What a loop spends on a key, or on a span without one. */

/* Lists the next keys that have changed, each once. */
static struct error *list_changed(struct merge *merge, struct changes *changed) {
    changed->keys = arena_alloc(&changed->arena, BLOCK_ROWS * sizeof *changed->keys);
    while (changed->count < BLOCK_ROWS && !merge_done(merge)) {
        struct merged version;
        TRY(nowait_spend(KEY_WORK_BYTES));
        TRY(merge_next(merge, &version));
        if (version.rowset &&
            (changed->count == 0 || !slice_equal(version.key, changed->keys[changed->count - 1])))
            changed->keys[changed->count++] = arena_copy(&changed->arena, version.key);
    }
    changed->items = ARENA_NEW(&changed->arena, struct change, changed->count + 1);
    return NULL;
}

static struct error *probe(struct merge *merge, const struct view *staged, bool *found) {
    while (!*found && !merge_done(merge)) {
        struct changes changed CLEANUP(changes_release) = {0};
        TRY(list_changed(merge, &changed));
        TRY(changes_locate(&changed, staged));
        for (size_t i = 0; i < changed.count; i++) *found |= changed.items[i].old != NULL;
        merge_pause(merge);
    }
    return NULL;
}

static struct error *search(struct tablet *tablet, const struct view *staged, uint64_t since,
                            bool *found) {
    struct view *live CLEANUP(view_unref_indirect) = tablet_view(tablet);
    struct view *near CLEANUP(view_unref_indirect) = view_new();
    VEC_EACH (rowset, &live->rowsets)
        if ((*rowset)->rows > 0 && rowset_meets_view(*rowset, staged)) view_add(near, *rowset);
    struct walk_spec spec = {.snapshot = tablet->applied.timestamp + 1,
                             .since = since,
                             .ordered = true,
                             .schema = tablet->definition.schema};
    struct merge *merge = merge_new_scan(near->rowsets.items, near->rowsets.count, &spec);
    struct error *err = probe(merge, staged, found);
    merge_free(merge);
    return err;
}

struct error *stage_find_conflict(struct tablet *tablet, const struct stage *stage, bool *found) {
    bool has_changed = tablet->counters.last_change >= stage->since;
    *found = has_changed && stage->terms.overwrites;
    if (!has_changed || *found) return NULL;
    struct view *staged CLEANUP(view_unref_indirect) = stage_view(tablet, stage);
    if (stage->since) return search(tablet, staged, stage->since, found);
    VEC_EACH (rowset, &staged->rowsets) *found |= (*rowset)->rows > 0;
    return NULL;
}
