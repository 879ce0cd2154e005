/* phrases.h: the pieces that CREATE TABLE and ALTER TABLE have in common. */
#pragma once

#include "tools/sql/ddl.h"
#include "tools/sql/parser.h"

const char *parse_table_name(struct parser *parser);
void parse_type(struct parser *parser, struct column *column);
/* The values of ENCODING, COMPRESSION and BLOCK_SIZE. */
int32_t parse_encoding(struct parser *parser);
int32_t parse_compression(struct parser *parser);
int32_t parse_block_size(struct parser *parser);
int parse_replicas(struct parser *parser);

struct column_phrase {
    struct column column;
    const struct token *said_null, *said_key; /* Where it did, or NULL. */
    bool non_unique;
};

/* A name, a type and attributes. */
struct column_phrase parse_column(struct parser *parser);

/* The table's key, as the statement names it so far. */
struct key_scope {
    const struct column *columns;
    size_t column_count;
    size_t key_count; /* Without an auto-incrementing column. */
};

/* A list in parentheses. Without one, the whole key. */
struct key_columns parse_key_columns(struct parser *parser, struct key_scope scope, bool listed);
struct hash_dimension parse_hash(struct parser *parser, struct key_scope scope); /* After HASH. */
/* What follows the word PARTITION: bounds, and perhaps hashes. */
struct table_range parse_range(struct parser *parser, struct key_scope scope,
                               struct key_columns columns);

/* After TBLPROPERTIES. Sets the table's settings, and its replicas, owner and comment. */
void parse_properties(struct parser *parser, struct table_def *table);
/* Takes a last semicolon. Anything more is an error that says what else could have come. */
void parse_end(struct parser *parser, const char *expected);
