/* table.h: all that the catalog records of one table. Threads: one at a time. */
#pragma once

#include "base/id.h"
#include "model/partition.h"

enum { TABLE_MAX_REPLICAS = 7 };

struct replica_record {
    struct id server;
    /* The server has reported it, so it may have voted, and must never be created empty again. */
    bool existed;
};

struct tablet_record {
    struct id id;
    const struct table *table;
    struct partition partition;
    struct key_range span; /* Of partition keys. */
    size_t replica_count;
    struct replica_record replicas[TABLE_MAX_REPLICAS]; /* The first is to lead first. */
};

struct setting {
    const char *key, *value;
};

/* All that it points to, but for the schema, lives in its arena. */
struct table {
    struct id id;
    const char *name, *owner, *comment;
    struct schema *schema;
    struct partitioning partitioning;
    uint32_t replication;
    uint64_t history_ms;
    struct setting *settings;
    size_t setting_count;
    struct tablet_record *tablets; /* In order of partition key. */
    size_t tablet_count;
    struct arena arena;
};

void table_free(struct table *table);
void table_encode(const struct table *table, struct buffer *out);
MUST_USE struct error *table_decode(struct reader *in, struct table **out);

/* The last tablet that starts at or before a partition key, or else the first. */
size_t table_find_tablet(const struct table *table, struct slice key);
/* How long the settings say to keep history. An unknown key or a bad value is ERR_INVALID. */
MUST_USE struct error *settings_history_ms(const struct setting *settings, size_t count,
                                           uint64_t *history_ms);
