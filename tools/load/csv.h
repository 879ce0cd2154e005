/* csv.h: splitting delimited text, and finding out how a file is laid out.
 *
 * The splitter is RFC 4180 with any line ending, and takes a quote inside a bare field as text. It
 * is not libcsv because a load must know which fields were quoted, and on which line they stood. */
#pragma once

#include "tools/load/record.h"

struct csv_dialect {
    uint8_t delimiter;
    bool padded; /* Spaces around a field are not part of it: "a, b, c". */
};

/* Splits the first record of text. False if it is unfinished and more text may come (!ended). */
bool csv_split(struct slice text, bool ended, struct csv_dialect dialect, struct record *record);

struct csv_layout {
    struct csv_dialect dialect;
    size_t header_offset, header_line;
    size_t title_lines; /* Those above the header that say something. */
};

/* Both look at a sample. A delimiter of 0 is to be found out: by a "sep=" line, else by trial. */

/* The header is the first line that names all the keys, under whichever delimiter makes it so. It
 * is an error if a later one looks as much like the header. A header_line other than 0 settles
 * that. */
MUST_USE struct error *csv_find_header(struct slice sample, bool ended, uint8_t delimiter,
                                       uint64_t header_line, const char *const *keys,
                                       size_t key_count, struct csv_layout *out);
/* For a file with no header, whose records have field_count fields. */
struct csv_layout csv_find_rows(struct slice sample, bool ended, uint8_t delimiter,
                                size_t field_count);

/* Whether two names differ only in case, spaces, hyphens and underscores. */
bool names_alike(struct slice a, struct slice b);
