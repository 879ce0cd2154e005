/* top.h: one look at what a cluster is doing, and the two ways that `puku cluster top` shows it. */
#pragma once

#include "rpc/activity.h"
#include "tools/text/output.h"

enum top_part { TOP_SERVERS, TOP_TABLES, TOP_TABLETS, TOP_CLIENTS, TOP_SCANS };

struct top_server {
    const char *address;
    const Puku__ActivityReply *reply; /* Its own. NULL if it gave none... */
    const char *trouble;              /* ...for this reason. */
};

/* Its lists are in the order in which to show them. */
struct top {
    uint64_t parts; /* A bit for each that is wanted. */
    struct top_server *servers;
    size_t server_count;
    Puku__ActivityReply all;
    const char *trouble; /* Why the list of servers may be old, or NULL. */
};

static inline bool top_shows(const struct top *top, enum top_part part) {
    return top->parts >> part & 1;
}

/* Over its last ten seconds. */
struct latencies top_recent_writes(const Puku__ActivityReply *reply);
struct latencies top_recent_scans(const Puku__ActivityReply *reply);
const char *top_scan_state(const Puku__ActivityReply__Scan *scan);
const char *top_scan_columns(const Puku__ActivityReply__Scan *scan, struct arena *arena);

/* Appends lines for people, without control characters but for their ends. */
void top_put_screen(const struct top *top, struct buffer *out);
/* On standard output: a record for each line of that. */
MUST_USE struct error *top_print_records(const struct top *top, struct output_options options);
