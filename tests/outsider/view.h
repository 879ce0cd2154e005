/* view.h: one commit of a lake table, as the files that a query of it opens. */
#pragma once

#include <jansson.h>

#include "tests/outsider/outsider.h"

struct viewed_file {
    const char *key;
    struct slice bytes;
    bool amends; /* It is a file of position deletes, or a log. */
    /* Iceberg's. */
    int64_t sequence, spec, partition, rows;
};

/* Assign the outsider. */
struct view {
    const struct outsider *outsider;
    uint64_t timestamp;
    VEC(struct viewed_file) files; /* In Hudi, each base file is followed by its logs. */
    struct map needed;             /* The keys of those, and of all that leads to them. */
    uint64_t fingerprint;          /* Of the keys and sizes of those. */
    struct map completed;          /* Hudi's instants. */
    struct slice oldest;           /* Of those. */
    struct arena arena;
};

struct view_format {
    bool (*is_commit)(const char *path);
    /* Leaves the view empty if there is no commit. */
    struct error *(*open)(struct view *view);
    struct error *(*read)(struct view *view, struct sighting *out);
    /* Fails unless the table is at rest. Adds the format's lasting files to those needed. */
    struct error *(*account)(struct view *view);
};

extern const struct view_format iceberg_view, hudi_view;

void lake_view_release(struct view *view);
const char *view_key(struct view *view, const char *path);
struct names view_list(struct view *view, const char *prefix); /* Keys, at any depth. */
void view_need(struct view *view, const char *key);
MUST_USE struct error *view_fetch(struct view *view, const char *key, struct slice *out);

static inline void json_release(json_t **json) {
    json_decref(*json);
}

MUST_USE struct error *view_json(const struct view *view, const char *key, json_t **out);
uint64_t view_timestamp_in(const json_t *properties); /* Their "puku.timestamp", or 0. */
/* Appends to out's rows. */
MUST_USE struct error *view_parquet(const char *name, struct slice bytes,
                                    const struct parquet_field *fields, size_t field_count,
                                    struct sighting *out);
