/* timeline.h: the instants that a Hudi table has, from one listing. Threads: one at a time. Calls
 * that return errors block. */
#pragma once

#include "lake/hudi/names.h"

enum { HUDI_MAX_COMMIT_BYTES = 256 * MIB };

struct hudi_timeline_file {
    const char *path;
    struct hudi_instant instant;
    struct slice action;
    bool is_completed;
    bool is_write; /* It changes rows or groups, as a cleaning or a rollback does not. */
};

/* Zero is empty. */
struct hudi_timeline {
    VEC(struct hudi_timeline_file) files; /* Oldest first. Within an instant, completed last. */
    struct arena arena;
};

MUST_USE struct error *hudi_timeline_list(struct objects *objects, struct hudi_timeline *out);
void hudi_timeline_release(struct hudi_timeline *timeline);

static inline bool hudi_is_commit(const struct hudi_timeline_file *file) {
    return file->is_write && file->is_completed;
}

MUST_USE struct error *hudi_commit_is_gone(struct slice instant); /* Makes that error. */

/* ERR_MISMATCH if another writer has added a write, or taken away a commit. The state's last commit
 * has been published, and `round` is being begun. */
MUST_USE struct error *hudi_timeline_check(const struct hudi_timeline *timeline,
                                           struct objects *objects, const struct lake_state *state,
                                           const struct round *round);
