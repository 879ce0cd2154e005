/* setting_values.h: the forms in which settings are written. Each call says whether the text is
 * one. Threads: any. */
#pragma once

#include "lake/task.h"

/* A whole number and a unit, or several of them as in "1h30m". A number alone is seconds. At most
 * 100 years. */
MUST_USE bool parse_duration(const char *text, uint64_t *total_ms);
/* A whole number of bytes, or of K, M or G, which are powers of 1,024 and may end in "B" or "iB".
 */
MUST_USE bool parse_size(const char *text, uint64_t *bytes);
/* A date, perhaps with a time, that has one reading and lies in the years of a DATE. */
MUST_USE bool parse_moment(const char *text, int64_t *us);

struct named_clustering {
    enum curve curve;
    const char *columns[CLUSTERING_MAX_COLUMNS];
    size_t column_count;
};

/* "a,b", "zorder(a,b)" or "hilbert(a,b)", of distinct names. A name may be in backquotes, within
 * which two stand for one. */
MUST_USE bool parse_clustering(const char *text, struct arena *arena, struct named_clustering *out);
