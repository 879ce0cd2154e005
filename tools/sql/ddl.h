/* ddl.h: a table's definition, and its text as a CREATE TABLE statement in Impala's syntax for
 * Kudu tables. docs/cli.md has the grammar. */
#pragma once

#include "base/vec.h"
#include "model/partition.h"

struct range_bound {
    const struct cell *cells; /* One for each range column; NULL for no bound. */
    bool inclusive;
};

struct table_range {
    struct range_bound lower, upper;
    const struct hash_dimension *hashes; /* Its own; none for the table's. */
    size_t hash_count;
};

struct table_setting {
    const char *key, *value;
};

/* Zero is an empty definition. It owns its schema, and its arena holds all else. */
struct table_def {
    const char *name;
    const char *comment, *owner; /* May be NULL. */
    bool if_not_exists;
    struct schema *schema;
    VEC(struct hash_dimension) hashes;
    struct key_columns range_columns;
    VEC(struct table_range) ranges;
    int replicas; /* 0: the cluster's default. */
    VEC(struct table_setting) settings;
    struct arena arena;
};

void table_def_release(struct table_def *table);
/* Sets a property, and borrows both. Those that name the replicas, the owner and the comment set
 * these; any other is a setting. */
MUST_USE struct error *table_def_set(struct table_def *table, const char *key, const char *value);

/* A statement leaves out the column that a NON UNIQUE key ends with. */
static inline size_t ddl_declared_key_count(const struct schema *schema) {
    return schema->key_count - schema_is_auto_incrementing(schema);
}

/* Fills an empty definition, which must be released either way. */
MUST_USE struct error *ddl_parse(const char *statement, struct table_def *table);
/* Appends a statement that parses to the same table, with no control character but newlines. */
void ddl_print(const struct table_def *table, struct buffer *out);
/* Appends the part of it after the columns, starting with a newline. */
void ddl_print_clauses(const struct table_def *table, struct buffer *out);
/* Appends a range's bounds as that statement gives them: 1 <= VALUES < 5. */
void ddl_print_range(const struct table_def *table, const struct table_range *range,
                     struct buffer *out);
/* Appends a column's type as that statement names it: BIGINT, DECIMAL(12,2). */
void ddl_print_type(const struct column *column, struct buffer *out);

/* The words that the parser and the printer share. A hint's name is at the index of its number. */

struct type_word {
    const char *word;
    enum type type;
};

extern const struct type_word ddl_types[]; /* Ends with a NULL. A type's first name is printed. */
extern const char *const ddl_encodings[7], *const ddl_compressions[5];

#define DDL_REPLICAS_PROPERTY "kudu.num_tablet_replicas"

enum { DDL_MAX_REPLICAS = 99 };
