/* scanner.h: a puku_scanner in the terms of the core. Threads: any. */
#pragma once

#include "client/api/handles.h"
#include "client/core/scan_split.h"

struct puku_scanner {
    puku_table *table;
    struct table_scan_spec spec; /* As far as the setters say it directly. */
    column_list columns;
    VEC(struct predicate) predicates;
    struct key_range part_keys;
    puku_order order;
    struct error *mistake;
    struct arena arena;
};

/* Borrows from the scanner. An error is its first mistake. */
MUST_USE struct error *scanner_spec(const puku_scanner *scanner, struct table_scan_spec *out);

/* Blocks on scan_split. */
MUST_USE struct error *split_scan(const puku_table *table, const struct table_scan_spec *spec,
                                  uint64_t part_bytes, struct arena *arena, struct scan_parts *out);

/* A part as text, "<tablet>.<lower key in hex>.<upper key in hex>", and back. Both from arena. */
const char *part_format(struct scan_part part, struct arena *arena);
MUST_USE struct error *part_parse(const char *text, struct arena *arena, struct scan_part *out);
