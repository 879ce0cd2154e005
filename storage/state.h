/* state.h: the inside of a tablet.
 *
 * Invariants
 *   1. A key has at most one live version in the view.
 *   2. The files of the view and of the tombstones are the manifest's. They hold no birth after the
 *      time at which it is settled, and its deaths files hold exactly their deaths up to that. Two
 *      exceptions last until the next flush. The files that a commit adds are *unlisted*, and no
 *      compaction takes them. And from going cold on, no other round runs.
 *   3. A scanner reads no later than the tablet was settled when it took the view. So it cannot see
 *      an apply in progress, and does not miss the deaths that later go to newer views' rowsets.
 *   4. A file is deleted only when no manifest that a crash could leave names it, and no view,
 *      scanner, patch or image holds it.
 *   5. A file has every column of the manifest's definition and past shapes that existed when it
 *      was written, and none that was added after the manifest's position.
 *   6. The rowsets that take new versions have exactly the columns of the applied definition.
 *
 * The view is replaced by the task. An alter, or a write that starts a ream, replaces it too, but
 * only changes its rowsets in memory. A commit may add files too, and going cold replaces all.
 *
 * No lock is held over I/O. A field under both changes under both, and is read under either.
 *   apply_lock  taken first, to commit an entry or to swap rowsets between two entries; only the
 *               task holds it for long, so a loop may take it while there is none
 *   lock        never for long: loops take it
 */
#pragma once

#include "storage/manifest.h"
#include "storage/shared.h"
#include "storage/staging/internal.h"
#include "storage/upkeep/policy.h"
#include "storage/write/changes.h"
#include "storage/write/retries.h"

#define DAMAGE_NOTE_NAME "damaged" /* An empty file in the tablet's folder. */

/* Who, besides its readers, may still need a file that the tablet's view does not have. */
enum claim {
    CLAIM_NONE,     /* No manifest has ever named it. */
    CLAIM_IMAGES,   /* An earlier one did. */
    CLAIM_RECOVERY, /* One whose publishing failed does, and a crash could leave that one. */
    CLAIM_MANIFEST  /* The present one still does: the tablet has gone cold since. */
};

/* A file that waits to be deleted, or a cold rowset that waits to be forgotten. */
struct leftover {
    enum file_kind kind;
    uint64_t number;
    struct rowset *rowset; /* A reference, if it may have readers. */
    enum claim claim;
};

/* Keeps the times of deaths from its timestamp on from being forgotten. */
struct hold {
    struct link link;
    uint64_t timestamp;
};

struct tablet {
    atomic_size_t refs;
    struct store *store;
    struct arena arena; /* Of the folder's name and the spec. */
    const char *folder;
    struct tablet_spec spec;

    atomic_bool destroyed;
    atomic_bool files_kept;       /* For its scanners, from before it was destroyed. */
    atomic_bool has_cold_files;   /* In the view, with which it changes. */
    _Atomic uint64_t sealed;      /* As in the counters, for readers that hold no lock. */
    _Atomic uint64_t next_number; /* Of a file. */
    struct write_hints hints;     /* The applier's. */

    struct mutex apply_lock;
    struct intake intake;
    struct retries retries;
    bool is_committing;       /* A round is, so the view's files must stay as they are. */
    struct counters counters; /* Their timestamps are under lock too. */

    struct mutex lock;
    struct view *view;       /* And apply_lock. Newest rowsets first. */
    struct view *tombstones; /* And apply_lock. See write/tombstones.h. */
    struct position applied; /* And apply_lock, as are the next seven. */
    struct tablet_definition definition;
    struct shapes shapes;
    uint64_t least_horizon; /* Where the horizon was at the last alter. */
    size_t retries_charged;
    struct buffer note;
    uint64_t live_rows;
    uint64_t swapped; /* And apply_lock. When it last went cold since it was opened, or 0. */
    uint64_t first_new_death;  /* Since the last flush began, or TIMESTAMP_NEVER. */
    uint64_t first_lost_death; /* The same, for flushes that began and have not committed. */
    struct manifest manifest; /* And apply_lock. Changed only by the task, which reads it freely. */
    uint64_t disk_bytes;      /* The manifest's. */
    struct outlook outlook;
    bool has_unflushed_drop;  /* A column of the manifest's definition has been dropped. */
    bool has_damaged_records; /* The manifest or a deaths file, which memory can replace. */
    bool is_suspect;  /* It was opened beside a note of damage, and is not yet rechecked... */
    size_t rechecked; /* ...but for this many files. */
    VEC(struct stage *) stages; /* And apply_lock. In the order of their joining. */
    struct staging staging;
    struct list holds;
    VEC(struct leftover) leftovers;
    size_t image_count;
    bool has_task, is_stepping;
    bool refuses_scanners;
};

/* Makes an empty MemRowSet and patchset for the schema the ones that take new versions. Returns a
 * view of them and of the present view's rowsets that have rows. Needs apply_lock. */
struct view *tablet_start_rowsets(struct tablet *tablet, struct schema *schema);
struct view *tablet_view(struct tablet *tablet);       /* Gives a reference. Takes lock. */
struct view *tablet_tombstones(struct tablet *tablet); /* Likewise. */
/* Takes the reference over. Needs apply_lock, and takes lock. */
void tablet_set_tombstones(struct tablet *tablet, struct view *tombstones);
/* Every entry ends with these two. The first needs apply_lock. The second, which lets new scanners
 * see the entry, needs both locks. */
void tablet_age_retries(struct tablet *tablet, struct position position);
void tablet_publish(struct tablet *tablet, struct position position);
/* Parts of a write. The first two need apply_lock, and the second ends the entry. The third needs
 * both locks. */
struct effect tablet_store_changes(struct tablet *tablet, struct changes *changes,
                                   uint64_t timestamp);
void tablet_answer_write(struct tablet *tablet, struct position position,
                         const struct request_id *id, const struct operations *operations,
                         struct effect effect, struct write_result *result);
void tablet_note_effect(struct tablet *tablet, struct effect effect, uint64_t timestamp);
/* The two halves of a truncation, before and after its tablet_publish. They need the same locks. */
void view_kill_rows(const struct view *view, uint64_t timestamp);
void tablet_note_truncation(struct tablet *tablet, uint64_t timestamp);
/* Whether some column of one schema is not in the other. */
bool has_column_beyond(const struct schema *schema, const struct schema *other);
/* For a reader that was planned under an earlier schema. Newer rowsets lack a column that has been
 * dropped, and would show its default as if it were stored: ERR_MISMATCH. Or they have values that
 * a column could not hold before it was widened: ERR_BUSY, since a new plan will do. */
MUST_USE struct error *check_column_remains(const struct schema *current,
                                            const struct column *column);
/* No version will be born or die at this time or earlier that has not yet. Needs either lock. */
static inline uint64_t tablet_settled(const struct tablet *tablet) {
    return tablet->staging.prepared ?: tablet->applied.timestamp;
}

/* No time from this on leaves history, however old it is; or TIMESTAMP_NEVER. Needs either lock. */
static inline uint64_t tablet_held_from(const struct tablet *tablet) {
    return MIN(tablet->definition.held_from ?: TIMESTAMP_NEVER, tablet->staging.hold);
}

/* The oldest snapshot that the tablet still serves. Needs lock. */
uint64_t tablet_horizon(const struct tablet *tablet);
uint64_t tablet_reach(const struct tablet *tablet);   /* The same, by its log alone. */
uint64_t tablet_history(const struct tablet *tablet); /* As a difference of timestamps. */
MUST_USE struct error *tablet_check_alive(const struct tablet *tablet);

/* Blocks. Before a tablet is destroyed: refuses new scanners, and keeps the files that the others
 * may read open, if it can. */
void scanners_outlive(struct tablet *tablet);
/* Before and after a read. What is read from a deleted tablet's folder may be of another tablet
 * that took it over. */
MUST_USE struct error *tablet_check_files(const struct tablet *tablet);

/* Has the file deleted by a later step of maintenance, once that is safe. Takes lock. */
void tablet_discard(struct tablet *tablet, struct leftover leftover);
