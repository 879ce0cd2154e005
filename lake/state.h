/* state.h: all that Puku knows of one lake table, whatever its format.
 *
 *     state --- groups     a Parquet file of one tablet's rows, and the files that amend it
 *           |-- commits    those that readers can still see, oldest first
 *           |-- garbage    files that only older commits need
 *           |-- plans      services that are yet to be run
 *           \-- berths, pins and held files, for tablets that are cold: see pins.h
 *
 * It moves on by rounds, one at a time; journal.h has the protocol. Paths are relative to the
 * table's location. Threads: one at a time, or any number that only read. */
#pragma once

#include "base/id.h"
#include "base/vec.h"
#include "model/key.h"

/* The numbers of both are stored, and sent. */
enum lake_format_kind { LAKE_ICEBERG = 1, LAKE_HUDI = 2 };
enum { LAKE_LAST_FORMAT = LAKE_HUDI };

enum round_kind {
    ROUND_EXPORT = 1,
    ROUND_COMPACT = 2, /* Folds one group's amendments into a new base file. */
    ROUND_MERGE = 3,   /* Rewrites some groups of a tablet as few, in key order. */
    ROUND_CLUSTER = 4, /* The same, in the order that the table's settings ask for. */
    ROUND_CLEAN = 5,   /* Expires commits, and removes the files that only they needed. */
    ROUND_PLAN = 6,    /* Changes nothing that readers see. */
};

const char *round_kind_name(enum round_kind kind); /* "export" */

struct round {
    uint64_t number; /* From 1. Neither it nor the time is ever used for a second round. */
    uint64_t wall_ms;
    enum round_kind kind;
    uint64_t timestamp; /* Of the snapshot of the table that the lake holds after it. */
};

struct lake_file {
    const char *path;
    uint64_t bytes, rows;
    uint64_t round;   /* The one that wrote it. */
    struct slice own; /* For the format. It is in every later state, so keep it small. */
    /* For the format too, but only from a task to the commit of the same round. */
    struct slice details;
};

struct file_group {
    struct id id, tablet;
    struct lake_file base;
    struct lake_file *amendments; /* Oldest first: Iceberg's deletes, or Hudi's logs. */
    size_t amendment_count;
    struct slice first_key, last_key; /* Encoded: the least and the greatest of the base file. */
    uint64_t order; /* 0: by key. Otherwise clustering_hash of how it is sorted. */
    bool is_lossy;  /* Text that was not UTF-8 has been mended in one of its files. */
};

typedef VEC(struct file_group) group_list;

struct garbage {
    const char *path;
    uint64_t round; /* The first whose commit does without it. */
};

/* Rewrites groups of one tablet, as they are when it is run. */
struct lake_plan {
    enum round_kind kind;
    struct id tablet;
    struct id *groups;
    size_t group_count;
};

typedef VEC(struct lake_plan) plan_list;

/* The numbers are stored. */
enum berth_kind {
    BERTH_NONE, /* The table's settings decide. */
    BERTH_AGED, /* They have decided that it is to be cold. */
    BERTH_COLD, /* An operator has, for this one and the next. */
    BERTH_HOT,
};

/* Where a tablet's rows are to be read from. */
struct berth {
    struct id tablet;
    enum berth_kind kind;
    uint64_t bytes_per_second; /* For the way there, in the place of the table's limit; or 0. */
};

struct pin {
    struct id tablet;
    uint64_t generation; /* By which the tablet knows those files. */
    uint64_t round;      /* They are all that it had after this one... */
    size_t file_count;   /* ...and were so many. */
};

/* A base file that is no longer in the lake table, but is pinned. */
struct held_file {
    const char *path;
    struct id tablet, group;
    uint64_t written;     /* By the round of this number. */
    struct round dropped; /* The first whose commit does without it. */
};

struct lake_state {
    struct id id;
    enum lake_format_kind format;
    const char *location;
    struct round last;  /* The last that was decided, either way. Zero before the first. */
    uint64_t timestamp; /* Of the snapshot that the lake holds. 0 before the first export. */

    /* As of that snapshot; NULL before it. */
    const char *table_name;
    struct schema *schema;

    group_list groups; /* By tablet, and then oldest first. */
    VEC(struct round) commits;
    VEC(struct garbage) garbage;
    plan_list plans;
    VEC(const char *) doomed;    /* Garbage that the last round let go, and may not have removed. */
    VEC(struct round) abandoned; /* Those whose files may still turn up. */
    VEC(struct berth) berths;    /* By tablet. */
    VEC(struct pin) pins;        /* By tablet, and then by generation. */
    VEC(struct held_file) held;
    struct slice own;   /* For the format. */
    struct arena arena; /* Of all that it points to. */
    atomic_size_t refs;
};

struct lake_state *lake_state_new(struct id id, enum lake_format_kind format, const char *location);
struct lake_state *lake_state_copy(const struct lake_state *state);
struct lake_state *lake_state_ref(struct lake_state *state); /* One that is shared never changes. */
void lake_state_unref(struct lake_state *state);             /* Lets NULL through. */

/* The groups of a tablet are neighbours. */
const struct file_group *lake_state_groups_of(const struct lake_state *state, struct id tablet,
                                              size_t *count);
const struct file_group *lake_state_find_group(const struct lake_state *state, struct id tablet,
                                               struct id group); /* Or NULL. */
/* Has a file removed once every commit before that of round has expired. Copies path. */
void lake_state_discard(struct lake_state *state, const char *path, uint64_t round);

struct lake_plan lake_plan_copy(const struct lake_plan *plan, struct arena *arena);
struct file_group file_group_copy(const struct file_group *group, struct arena *arena);
uint64_t file_group_bytes(const struct file_group *group); /* Of all its files. */

/* The stored forms. Decoding copies into arena, and leaves errors in the reader. */
void round_encode(const struct round *round, struct buffer *out);
struct round round_decode(struct reader *in);
void file_groups_encode(const struct file_group *groups, size_t count, struct buffer *out);
void file_groups_decode(struct reader *in, struct arena *arena, group_list *out);
bool lake_state_has_tiers(const struct lake_state *state); /* Only then is it in format 2. */
void lake_state_encode(const struct lake_state *state, struct buffer *out);
MUST_USE struct error *lake_state_decode(struct reader *in, struct lake_state **out);
