/* alter.c: the parser keeps the table's columns and ranges as the actions so far leave them. That
 * settles each IF, and lets it place a mistake that only the master would otherwise see. */
#include "tools/sql/alter.h"

#include "model/text/chars.h"
#include "model/widening.h"
#include "tools/sql/phrases.h"

struct altering {
    struct parser parser;
    const struct table_def *table;
    struct alter_def *alter;
    VEC(struct column) columns;
    VEC(struct key_range) ranges;
    bool is_conditional; /* The action at hand. */
};

void alter_def_release(struct alter_def *alter) {
    table_def_release(&alter->changes);
    VEC_RELEASE(&alter->actions);
}

bool alter_def_is_empty(const struct alter_def *alter) {
    const struct table_def *changes = &alter->changes;
    return !alter->actions.count && !alter->truncates && !changes->name && !changes->comment &&
           !changes->owner && !changes->replicas && !changes->settings.count && !alter->id;
}

static bool accept_condition(struct altering *state, const char *phrase) {
    bool accepted = parser_accept(&state->parser, phrase);
    state->alter->has_conditions |= accepted;
    state->is_conditional |= accepted;
    return accepted;
}

/* Columns */

static void add_action(struct altering *state, enum action_kind kind, const char *name,
                       const struct column *column) {
    VEC_PUSH(&state->alter->actions,
             (struct alter_action){.kind = kind,
                                   .name = name,
                                   .column = *column,
                                   .is_conditional = state->is_conditional});
}

static bool has_column(const struct altering *state, const char *name) {
    VEC_EACH (column, &state->columns)
        if (strcmp(column->name, name) == 0) return true;
    return false;
}

/* Gives NULL if an IF EXISTS passes over it, or after an error. */
static struct column *parse_known_column(struct altering *state) {
    struct parser *parser = &state->parser;
    accept_condition(state, "IF EXISTS");
    const struct token *at = parser->next;
    struct slice name = slice_of_text(parser_name(parser, "column name"));
    size_t index = 0;
    struct error *missing = column_lookup(state->columns.items, state->columns.count, name, &index);
    if (missing && state->is_conditional) {
        error_free(missing);
        return NULL;
    }
    parser_fail_with(parser, at, missing);
    return parser->err ? NULL : &state->columns.items[index];
}

/* Without its column, the values in an action have no type to be read by. */
static void skip_action(struct parser *parser) {
    for (size_t depth = 0; parser->next->kind != TOKEN_END; parser_take(parser)) {
        if (parser_sees(parser, ";") || (depth == 0 && parser_sees(parser, ","))) return;
        depth += parser_sees(parser, "(");
        depth -= depth && parser_sees(parser, ")");
    }
}

static bool is_key(const struct altering *state, const struct column *column) {
    return column < state->columns.items + state->table->schema->key_count;
}

static void parse_new_column(struct altering *state, bool if_missing) {
    struct parser *parser = &state->parser;
    const struct token *at = parser->next;
    struct column_phrase phrase = parse_column(parser);
    const struct column *column = &phrase.column;
    if (phrase.said_key) parser_fail(parser, phrase.said_key, "a table's key cannot change");
    if (has_column(state, column->name)) {
        if (!if_missing) parser_fail(parser, at, "there is a column of this name already");
        return;
    }
    if (!column->nullable && column->write_default.state != CELL_VALUE)
        parser_fail(parser, at, "a new column that is NOT NULL needs a DEFAULT for existing rows");
    if (state->columns.count >= SCHEMA_MAX_COLUMNS)
        parser_fail(parser, at, "a table has at most %d columns", SCHEMA_MAX_COLUMNS);
    VEC_PUSH(&state->columns, *column);
    add_action(state, ACTION_ADD_COLUMN, column->name, column);
}

static void parse_new_columns(struct altering *state, bool if_missing) {
    struct parser *parser = &state->parser;
    if_missing |= accept_condition(state, "IF NOT EXISTS");
    bool listed = parser_accept(parser, "(");
    do parse_new_column(state, if_missing);
    while (listed && parser_accept(parser, ","));
    if (listed && !parser_accept(parser, ")")) parser_expected(parser, "\",\" or \")\"");
}

static void parse_dropped_column(struct altering *state) {
    const struct column *column = parse_known_column(state);
    if (!column) return;
    if (is_key(state, column)) {
        parser_fail(&state->parser, state->parser.next - 1, "a key column cannot be dropped");
        return;
    }
    add_action(state, ACTION_DROP_COLUMN, column->name, column);
    VEC_ERASE(&state->columns, (size_t)(column - state->columns.items), 1);
}

static void rename_column(struct altering *state, struct column *column, const struct token *at,
                          const char *name) {
    const char *old_name = column->name;
    if (has_column(state, name))
        parser_fail(&state->parser, at, "there is a column of this name already");
    column->name = name;
    add_action(state, ACTION_RENAME_COLUMN, old_name, column);
}

static void parse_renamed_column(struct altering *state, struct column *column) {
    struct parser *parser = &state->parser;
    parser_expect(parser, "TO");
    const struct token *at = parser->next;
    rename_column(state, column, at, parser_name(parser, "column name"));
}

static void set_default(struct altering *state, struct column *column, struct cell value) {
    column->write_default = value;
    add_action(state, ACTION_SET_DEFAULT, column->name, column);
}

static void set_immutable(struct altering *state, struct column *column, bool immutable) {
    column->immutable = immutable;
    add_action(state, ACTION_SET_IMMUTABLE, column->name, column);
}

static bool parse_new_attribute(struct altering *state, struct column *column) {
    struct parser *parser = &state->parser;
    if (parser_accept(parser, "DEFAULT NULL")) {
        set_default(state, column, (struct cell){0});
    } else if (parser_accept(parser, "DEFAULT")) {
        set_default(state, column, parser_value(parser, column));
    } else if (parser_accept(parser, "IMMUTABLE")) {
        set_immutable(state, column, true);
    } else if (parser_accept(parser, "COMMENT")) {
        column->comment = parser_string(parser, "a comment");
        add_action(state, ACTION_SET_COMMENT, column->name, column);
    } else if (parser_accept(parser, "ENCODING")) {
        column->encoding = parse_encoding(parser);
        add_action(state, ACTION_SET_ENCODING, column->name, column);
    } else if (parser_accept(parser, "COMPRESSION")) {
        column->compression = parse_compression(parser);
        add_action(state, ACTION_SET_COMPRESSION, column->name, column);
    } else if (parser_accept(parser, "BLOCK_SIZE")) {
        column->block_size = parse_block_size(parser);
        add_action(state, ACTION_SET_BLOCK_SIZE, column->name, column);
    } else {
        return false;
    }
    return true;
}

static void widen(struct altering *state, struct column *column, const struct column *wider,
                  const struct token *at) {
    struct parser *parser = &state->parser;
    bool is_same = column_widens_to(wider, column) && column_widens_to(column, wider);
    if (parser->err || is_same) return;
    enum action_kind kind =
        wider->nullable == column->nullable ? ACTION_WIDEN : ACTION_MAKE_NULLABLE;
    parser_fail_with(parser, at, column_widen(column, wider, is_key(state, column), parser->arena));
    add_action(state, kind, column->name, column);
}

static void parse_wider_type(struct altering *state, struct column *column) {
    bool at_least = accept_condition(state, "AT LEAST");
    const struct token *at = state->parser.next;
    struct column stated = {.nullable = column->nullable};
    parse_type(&state->parser, &stated);
    if (!at_least || !type_widens_to(&stated, column)) widen(state, column, &stated, at);
}

static bool parse_nullability(struct altering *state, struct column *column, const char *phrase,
                              bool nullable) {
    const struct token *at = state->parser.next;
    if (!parser_accept(&state->parser, phrase)) return false;
    struct column stated = *column;
    stated.nullable = nullable;
    widen(state, column, &stated, at);
    return true;
}

static bool parse_new_trait(struct altering *state, struct column *column) {
    return parse_nullability(state, column, "NULL", true) ||
           parse_nullability(state, column, "NOT NULL", false) ||
           parse_new_attribute(state, column);
}

static void parse_dropped_trait(struct altering *state, struct column *column) {
    struct parser *parser = &state->parser;
    if (parser_accept(parser, "DEFAULT"))
        set_default(state, column, (struct cell){0});
    else if (parser_accept(parser, "IMMUTABLE"))
        set_immutable(state, column, false);
    else if (!parse_nullability(state, column, "NOT NULL", true))
        parser_expected(parser, "DEFAULT, NOT NULL or IMMUTABLE");
}

static void parse_altered_column(struct altering *state, struct column *column) {
    struct parser *parser = &state->parser;
    if (parser_accept(parser, "DROP")) {
        parse_dropped_trait(state, column);
        return;
    }
    if (parser_accept(parser, "SET DATA TYPE") || parser_accept(parser, "TYPE"))
        parse_wider_type(state, column);
    else if (!parser_accept(parser, "SET"))
        parser_expected(parser, "SET or DROP");
    else if (!parse_new_trait(state, column))
        parser_expected(
            parser, "DATA TYPE, DEFAULT, COMMENT, ENCODING, COMPRESSION, BLOCK_SIZE or IMMUTABLE");
    while (parse_new_trait(state, column)) {
    }
}

/* CHANGE old new TYPE */
static void parse_changed_column(struct altering *state, struct column *column) {
    struct parser *parser = &state->parser;
    const struct token *at = parser->next;
    const char *name = parser_name(parser, "column name");
    if (strcmp(name, column->name) != 0) rename_column(state, column, at, name);
    parse_wider_type(state, column);
    while (parse_new_trait(state, column)) {
    }
}

static void parse_column_action(struct altering *state,
                                void (*parse_rest)(struct altering *state, struct column *column)) {
    struct column *column = parse_known_column(state);
    if (column)
        parse_rest(state, column);
    else
        skip_action(&state->parser);
}

/* Ranges */

static void put_bound(const struct table_def *table, struct range_bound bound, enum op_type type,
                      struct row_writer *out) {
    struct cell *row AUTO_FREE = xcalloc(table->schema->column_count, sizeof *row);
    for (size_t i = 0; bound.cells && i < table->range_columns.count; i++)
        row[table->range_columns.indexes[i]] = bound.cells[i];
    row_writer_add(out, table->schema, type, row);
}

static struct error *encode_range(const struct table_def *table, const struct table_range *range,
                                  struct arena *arena, struct key_range *out) {
    struct row_writer bounds CLEANUP(row_writer_release) = {0};
    put_bound(table, range->lower,
              range->lower.inclusive ? OP_LOWER_BOUND : OP_EXCLUSIVE_LOWER_BOUND, &bounds);
    put_bound(table, range->upper,
              range->upper.inclusive ? OP_INCLUSIVE_UPPER_BOUND : OP_UPPER_BOUND, &bounds);
    return range_from_bounds(table->range_columns, table->schema, table->schema,
                             row_writer_ops(&bounds), arena, out);
}

struct error *alter_parse_range(const char *text, const struct table_def *table,
                                struct arena *arena, struct table_range *range,
                                struct key_range *keys) {
    const struct schema *schema = table->schema;
    struct key_scope scope = {schema->columns, schema->column_count,
                              ddl_declared_key_count(schema)};
    struct parser parser;
    parser_open(&parser, text, arena);
    const struct token *at = parser.next;
    *range = parse_range(&parser, scope, table->range_columns);
    if (range->hash_count) parser_fail(&parser, at, "a range is named without its HASH");
    parse_end(&parser, "the end");
    if (!parser.err) parser_fail_with(&parser, at, encode_range(table, range, arena, keys));
    return parser_close(&parser);
}

static const struct key_range *find_overlap(const struct altering *state, struct key_range keys) {
    VEC_EACH (range, &state->ranges)
        if (!key_range_is_empty(key_range_intersect(*range, keys))) return range;
    return NULL;
}

static void parse_range_action(struct altering *state, bool adds, bool conditional) {
    struct parser *parser = &state->parser;
    const struct table_def *table = state->table;
    const struct token *at = parser->next;
    if (!table->range_columns.count) {
        parser_fail(parser, at, "the table is not partitioned by RANGE");
        return;
    }
    struct key_scope scope = {state->columns.items, state->columns.count,
                              ddl_declared_key_count(table->schema)};
    struct table_range range = parse_range(parser, scope, table->range_columns);
    struct key_range keys = {0};
    if (!parser->err)
        parser_fail_with(parser, at, encode_range(table, &range, parser->arena, &keys));
    if (range.hash_count && !adds) parser_fail(parser, at, "a range is dropped without its HASH");
    if (range.hash_count && range.hash_count != table->hashes.count)
        parser_fail(parser, at, "a range needs as many HASH clauses as its table has, %zu",
                    table->hashes.count);
    const struct key_range *other = find_overlap(state, keys);
    bool exists =
        other && slice_equal(other->lower, keys.lower) && slice_equal(other->upper, keys.upper);
    if (conditional && exists == adds) return;
    if (adds && other)
        parser_fail(parser, at, "the table has %s already; table describe lists its ranges",
                    exists ? "this range" : "part of this range");
    if (!adds && !exists)
        parser_fail(parser, at,
                    "the table has no range with just these bounds; table describe "
                    "lists its ranges");
    if (parser->err) return;
    if (adds)
        VEC_PUSH(&state->ranges, keys);
    else
        VEC_ERASE(&state->ranges, (size_t)(other - state->ranges.items), 1);
    VEC_PUSH(&state->alter->actions,
             (struct alter_action){.kind = adds ? ACTION_ADD_RANGE : ACTION_DROP_RANGE,
                                   .range = range,
                                   .is_conditional = conditional});
}

/* The statement */

static void parse_add(struct altering *state) {
    struct parser *parser = &state->parser;
    bool conditional = accept_condition(state, "IF NOT EXISTS");
    if (parser_accept(parser, "RANGE PARTITION"))
        parse_range_action(state, true, conditional);
    else if (parser_accept(parser, "COLUMNS") || parser_accept(parser, "COLUMN"))
        parse_new_columns(state, conditional);
    else
        parser_expected(parser, "COLUMN, COLUMNS or RANGE PARTITION");
}

static void parse_drop(struct altering *state) {
    struct parser *parser = &state->parser;
    bool conditional = accept_condition(state, "IF EXISTS");
    if (parser_accept(parser, "RANGE PARTITION")) {
        parse_range_action(state, false, conditional);
    } else if (parser_sees(parser, "PARTITION")) {
        parser_expected(parser, "COLUMN or RANGE PARTITION");
    } else {
        parser_accept(parser, "COLUMN");
        parse_dropped_column(state);
    }
}

static void parse_set(struct parser *parser, struct table_def *changes) {
    if (parser_accept(parser, "TBLPROPERTIES")) {
        parse_properties(parser, changes);
    } else if (parser_accept(parser, "COMMENT")) {
        changes->comment = parser_string(parser, "a comment");
    } else if (parser_accept(parser, "REPLICAS")) {
        changes->replicas = parse_replicas(parser);
    } else if (parser_accept(parser, "OWNER")) {
        if (!parser_accept(parser, "USER")) parser_accept(parser, "ROLE");
        bool is_string = parser->next->kind == TOKEN_QUOTED && parser->next->source.data[0] == '\'';
        changes->owner =
            is_string ? parser_string(parser, "an owner") : parser_name(parser, "user");
    } else {
        parser_expected(parser, "TBLPROPERTIES, OWNER, COMMENT or REPLICAS");
    }
}

static void parse_unset(struct parser *parser, struct table_def *changes) {
    parser_expect(parser, "TBLPROPERTIES");
    parser_accept(parser, "IF EXISTS");
    parser_expect(parser, "(");
    do {
        const struct token *at = parser->next;
        const char *key = parser_string(parser, "a property's name");
        parser_fail_with(parser, at, table_def_set(changes, key, ""));
    } while (parser_accept(parser, ","));
    parser_expect(parser, ")");
}

static void parse_action(struct altering *state) {
    struct parser *parser = &state->parser;
    struct table_def *changes = &state->alter->changes;
    state->is_conditional = false;
    if (parser_accept(parser, "ADD"))
        parse_add(state);
    else if (parser_accept(parser, "DROP"))
        parse_drop(state);
    else if (parser_accept(parser, "ALTER COLUMN") || parser_accept(parser, "ALTER"))
        parse_column_action(state, parse_altered_column);
    else if (parser_accept(parser, "CHANGE COLUMN") || parser_accept(parser, "CHANGE"))
        parse_column_action(state, parse_changed_column);
    else if (parser_accept(parser, "RENAME TO"))
        changes->name = parse_table_name(parser);
    else if (parser_accept(parser, "RENAME COLUMN") || parser_accept(parser, "RENAME"))
        parse_column_action(state, parse_renamed_column);
    else if (parser_accept(parser, "SET"))
        parse_set(parser, changes);
    else if (parser_accept(parser, "UNSET"))
        parse_unset(parser, changes);
    else if (parser_accept(parser, "TRUNCATE"))
        state->alter->truncates = true;
    else
        parser_expected(parser, "ADD, DROP, ALTER, CHANGE, RENAME, SET, UNSET or TRUNCATE");
}

static struct alter_head parse_head(struct parser *parser, const char *statement,
                                    struct arena *arena) {
    parser_open(parser, statement, arena);
    parser_expect(parser, "ALTER TABLE");
    struct alter_head head = {.if_exists = parser_accept(parser, "IF EXISTS")};
    head.name = parse_table_name(parser);
    if (!parser_accept(parser, "ONCE")) return head;
    const struct token *at = parser->next;
    head.id = parser_string(parser, "an id");
    parser_fail_with(parser, at, name_check("an alter's id", slice_of_text(head.id)));
    return head;
}

struct error *alter_parse_head(const char *statement, struct arena *arena, struct alter_head *out) {
    struct parser parser;
    *out = parse_head(&parser, statement, arena);
    if (parser.next->kind == TOKEN_SYMBOL && !parser_sees(&parser, ";"))
        parser_fail(&parser, parser.next,
                    "a table's name needs `backticks` to hold this character");
    do {
        if (parser_accept(&parser, "RENAME TO")) out->new_name = parse_table_name(&parser);
        skip_action(&parser);
    } while (parser_accept(&parser, ","));
    return parser_close(&parser);
}

static struct error *start_from(struct altering *state, struct arena *arena) {
    const struct table_def *table = state->table;
    for (size_t i = 0; i < table->schema->column_count; i++)
        VEC_PUSH(&state->columns, table->schema->columns[i]);
    VEC_EACH (range, &table->ranges) {
        struct key_range keys;
        TRY(encode_range(table, range, arena, &keys));
        VEC_PUSH(&state->ranges, keys);
    }
    return NULL;
}

struct error *alter_parse(const char *statement, const struct table_def *table,
                          struct alter_def *alter) {
    struct altering state = {.table = table, .alter = alter};
    struct arena *arena = &alter->changes.arena;
    alter->id = parse_head(&state.parser, statement, arena).id;
    parser_fail_with(&state.parser, state.parser.next, start_from(&state, arena));
    do parse_action(&state);
    while (parser_accept(&state.parser, ","));
    parse_end(&state.parser, "\",\" and another action");
    size_t key_count = table->schema->key_count;
    alter->columns = ARENA_NEW(arena, struct column, key_count);
    copy_bytes(alter->columns, state.columns.items, key_count * sizeof *alter->columns);
    VEC_RELEASE(&state.columns);
    VEC_RELEASE(&state.ranges);
    return parser_close(&state.parser);
}
