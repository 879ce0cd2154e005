/* trial.h: the life of one table. It is created, every client works on it, the history is checked,
 * and it is dropped. Each step is retried for as long as faults defeat it. */
#pragma once

#include "client/core/session.h"
#include "tests/simulation/rows.h"
#include "tests/simulation/run.h"

enum { MAX_SETTINGS = 13 };

enum trial_step {
    TRIAL_CREATE,
    TRIAL_OPEN,
    TRIAL_WORK,
    TRIAL_WIND_DOWN,
    TRIAL_HELD, /* For as long as it is not ticked. */
    TRIAL_LAST_SCAN,
    TRIAL_DROP,
    TRIAL_CONFIRM_DROP,
    TRIAL_OVER,
};

struct trial {
    struct run *run;
    struct node *owner; /* The client that creates and drops it. */
    char name[16];
    enum trial_step step;
    bool busy;
    uint64_t work_ms; /* How long the work lasts; may be cut to 0 at any time. */
    uint64_t work_began_ms;
    struct list workers;
    bool altering;
    size_t followers;

    struct client_table_definition definition;
    uint64_t history_s;
    struct client_setting settings[MAX_SETTINGS];
    struct row_writer splits;
    struct client_table *table;
    const char *table_id;
    struct export *export; /* NULL unless it goes to the lake. */

    unsigned resting_shards; /* A bit for each that the workers must not write to. */
    struct history history;
    /* For each shard, when the latest successful write and new snapshot began. */
    uint64_t written_at[SHARDS], snapshot_at[SHARDS];
    uint64_t calm_moment; /* When the faults stopped, or 0. */
};

void trial_start(struct trial *trial, struct run *run, size_t number, uint64_t work_ms);
void trial_tick(struct trial *trial); /* Takes the next step, if the last has ended. */
void trial_replace_worker(struct trial *trial, struct node *node); /* Its client has restarted. */
void trial_end_drop(void *arg, struct error *err); /* A done_fn, whose arg is the trial. */
/* Once every client has crashed: checks the history as far as it goes, and releases it. */
void trial_cut_short(struct trial *trial);
/* Whether every shard has served a write and a snapshot that began after calm_moment. */
bool trial_has_recovered(const struct trial *trial);
bool faults_explain(const struct run *run, const struct error *err);
/* Fails the run unless faults explain the error, which it frees. */
void trial_tolerate(const struct trial *trial, struct error *err, const char *doing);

/* worker.c: writes and scans until the trial winds down, and is in trial->workers meanwhile. */
void worker_start(struct trial *trial, struct node *node);
/* The client has crashed: the outcome of its pending writes is unknown. */
void worker_abandon(struct trial *trial, const struct node *node);

/* alterer.c: alters the table until the trial winds down, and sets trial->altering meanwhile. */
void alterer_start(struct trial *trial);

/* These follow a change feed until the trial winds down, and count in trial->followers meanwhile.
 */
void replayer_start(struct trial *trial); /* replayer.c: that of its table. */
void churner_start(struct trial *trial);  /* churner.c: that of a table of its own. */
/* hourly.c: has a table with automatic ranges, and counts in trial->followers likewise. */
void hourly_start(struct trial *trial);

/* lookup.c: looks up some keys, and ends as reader_start does. */
void lookup_start(struct trial *trial, struct client_table *table, done_fn *done, void *arg);

/* reader.c */

/* Whether the error is one that may end any scan that cannot move to another server. */
bool reader_lost_its_scanner(const struct error *err);
struct scan reader_draw_scan(struct trial *trial, enum table_scan_mode *mode);
/* Adds the scan to the history if it succeeds. A failure that is tolerated goes to done. */
void reader_start(struct trial *trial, struct client_table *table, const struct scan *scan,
                  enum table_scan_mode mode, done_fn *done, void *arg);
/* The same for all the latest rows, on the trial's owner, which takes them slowly for that long. */
void reader_dawdle(struct trial *trial, uint64_t ms, done_fn *done, void *arg);
