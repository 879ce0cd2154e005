/* warehouse.h: a run's lake: the store, what goes wrong with it, and an outsider who reads each
 * commit of each table's copy. A run that exports nothing has none, and NULL is let through. */
#pragma once

#include "tests/outsider/outsider.h"
#include "tests/simulation/command.h"
#include "tests/simulation/export.h"

struct lake_copy {
    struct outsider outsider;
    struct id table;
    bool is_doomed;   /* A master has proposed to purge it. */
    bool has_changed; /* Since the last look. */
};

struct warehouse {
    struct run *run;
    struct sim_s3 *s3;
    struct parquet_field fields[COLUMNS];
    struct map copies; /* By location. */
    VEC(struct export *) exports;
    struct emptier *emptier; /* Or NULL. */
    uint64_t writes;         /* The requests so far that would change the store. */
    size_t services_at_work; /* Their tasks. */
    size_t part_bytes;       /* Of uploads; 0 for S3's own. */
    struct command command;
    uint64_t look_ms;
    struct arena arena;

    /* store_faults.c */
    uint64_t fault_kinds, fault_rarity, outage_until_ms;
    enum s3_fate outage;
    const struct node *shut_out; /* It cannot read the store until the next. */
    uint64_t shut_out_until_ms;
    bool ambushes, has_failed_a_read;
    uint64_t lateness_ms; /* The most by which a request takes effect late. lake.keep is longer. */
};

void warehouse_draw(struct run *run); /* Before the servers start. */
void warehouse_tick(struct warehouse *self);
/* Checks the commits that came after their table's last scan, and frees it. */
void warehouse_close(struct warehouse *self);

struct export *warehouse_export_of(const struct warehouse *self, struct id table); /* Or NULL. */
/* The timestamp of the newest commit of the table's copy, or 0. */
uint64_t warehouse_timestamp_of(const struct warehouse *self, const struct export *export);
/* Each export has caught up or been wound up, and every object and upload is accounted for. */
MUST_USE struct error *warehouse_check_rest(struct warehouse *self);

void store_faults_draw(struct warehouse *self); /* store_faults.c */
/* rounds.c: watches the masters and tasks of one run at a time, or with NULL of none. */
void rounds_attach(struct warehouse *attached);
