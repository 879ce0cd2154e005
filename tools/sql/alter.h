/* alter.h: an ALTER TABLE statement, read against the table that it names. docs/cli.md has the
 * grammar. */
#pragma once

#include "tools/sql/ddl.h"

enum action_kind {
    ACTION_ADD_COLUMN,
    ACTION_DROP_COLUMN,
    ACTION_RENAME_COLUMN,
    ACTION_SET_DEFAULT,
    ACTION_SET_COMMENT,
    ACTION_SET_ENCODING,
    ACTION_SET_COMPRESSION,
    ACTION_SET_BLOCK_SIZE,
    ACTION_SET_IMMUTABLE,
    ACTION_ADD_RANGE,
    ACTION_DROP_RANGE,
    ACTION_WIDEN,
    ACTION_MAKE_NULLABLE,
};

struct alter_action {
    enum action_kind kind;
    const char *name;     /* Of the column, before the action. */
    struct column column; /* As the action leaves it. */
    struct table_range range;
    bool is_conditional; /* It had an IF, or an AT LEAST. */
};

/* Zero is empty. */
struct alter_def {
    /* The name, comment, owner, replicas and settings that change. An empty value removes its
     * setting. The arena holds the actions' values too. */
    struct table_def changes;
    VEC(struct alter_action) actions; /* Less those that an IF passed over. */
    bool has_conditions, truncates;
    const char *id;         /* Or NULL. */
    struct column *columns; /* The table's first columns, its key, under their final names. */
};

void alter_def_release(struct alter_def *alter);
bool alter_def_is_empty(const struct alter_def *alter);

/* What can be told of a statement without its table. */
struct alter_head {
    const char *name;
    const char *id, *new_name; /* Each may be NULL. */
    bool if_exists;
};

MUST_USE struct error *alter_parse_head(const char *statement, struct arena *arena,
                                        struct alter_head *out);
/* table must have its ranges, and outlast alter, which must be released either way. */
MUST_USE struct error *alter_parse(const char *statement, const struct table_def *table,
                                   struct alter_def *alter);
/* Bounds alone, as they follow RANGE PARTITION in such a statement. Both results are in arena. */
MUST_USE struct error *alter_parse_range(const char *text, const struct table_def *table,
                                         struct arena *arena, struct table_range *range,
                                         struct key_range *keys);
