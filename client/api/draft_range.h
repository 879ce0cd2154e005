/* draft_range.h: the hashes and ranges of a draft, and their resolution. All of a range or a list
 * of hashes is in the draft's arena. Threads: one at a time. */
#pragma once

#include "client/api/draft.h"

struct draft_hash {
    struct draft_hash *next;
    struct names names;
    struct hash_dimension hash; /* Has columns only if there are no names. */
};

/* Zero is empty. */
struct draft_hashes {
    struct draft_hash *first, *last;
    size_t count;
};

void draft_add_hash(struct draft *draft, struct draft_hashes *hashes, const char *const *columns,
                    size_t count, uint32_t buckets, uint32_t seed);
struct draft_hashes draft_hashes_copy(struct draft *draft, const struct hash_dimension *hashes,
                                      size_t count);

/* Both look names up among the columns given. */
MUST_USE struct error *partition_columns_resolve(struct names names, const struct column *columns,
                                                 size_t column_count, struct arena *arena,
                                                 uint32_t **out);
MUST_USE struct error *draft_hashes_resolve(struct draft_hashes hashes,
                                            const struct column *columns, size_t column_count,
                                            struct arena *arena, const struct hash_dimension **out);

struct draft_bound {
    enum op_type type;
    puku_value *values;
    size_t count;
};

struct draft_range {
    struct draft_bound lower, upper;
    struct draft_hashes hashes; /* None: the table's. */
};

struct draft_bound draft_bound(struct draft *draft, enum op_type type, const puku_value *values,
                               size_t count);
struct draft_range draft_range(struct draft *draft, const puku_value *lower, size_t lower_count,
                               const puku_value *upper, size_t upper_count, unsigned flags);
struct draft_range draft_range_of(struct draft *draft, const puku_layout *layout, size_t range);

/* Appends a bound as a row of the table. */
MUST_USE struct error *draft_bound_write(const struct draft_bound *bound,
                                         const struct client_table_definition *table,
                                         struct row_writer *out);
MUST_USE struct error *draft_range_keys(const struct draft_range *range,
                                        const struct client_table_definition *table,
                                        struct arena *arena, struct key_range *out);
