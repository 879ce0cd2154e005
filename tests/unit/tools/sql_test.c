#include "model/text/chars.h"
#include "model/text/moment.h"
#include "model/text/value.h"
#include "tests/unit/tools/rig.h"
#include "tools/sql/aggregates.h"
#include "tools/sql/alter.h"
#include "tools/sql/where.h"

static void reprint_ddl(const char *command UNUSED, const char *input, struct buffer *output) {
    struct table_def table CLEANUP(table_def_release) = {0};
    struct error *err = ddl_parse(input, &table);
    if (!err) ddl_print(&table, output);
    put_error(output, err);
}

static void test_ddl(void **state UNUSED) {
    script_run("scripts/ddl.txt", reprint_ddl);
}

static const char ALTERED[] =
    "CREATE TABLE t (a INT, b STRING, n DECIMAL(4,2), s STRING, PRIMARY KEY (a, b)) PARTITION BY "
    "HASH (b) PARTITIONS 2, RANGE (a) (PARTITION VALUES < 0, PARTITION 10 <= VALUES < 20)";

static void put_action(struct buffer *out, const struct alter_action *action) {
    static const char *const kinds[] = {
        "add",        "drop",      "rename",    "default",    "comment", "encoding", "compression",
        "block size", "immutable", "add range", "drop range", "widen",   "nullable"};
    const struct column *column = &action->column;
    put_text(out, kinds[action->kind]);
    if (action->name) buffer_format(out, " %s", action->name);
    if (action->kind == ACTION_RENAME_COLUMN) buffer_format(out, " to %s", column->name);
    if (action->kind == ACTION_WIDEN) buffer_format(out, " to %s", column_type_format(column).text);
    if (action->range.hash_count) buffer_format(out, " in %u", action->range.hashes[0].buckets);
    if (column->write_default.state == CELL_VALUE) {
        put_text(out, " = ");
        value_format(column, cell_value(column->write_default), out);
    }
    put_u8(out, '\n');
}

static void list_actions(const char *command, const char *input UNUSED, struct buffer *output) {
    struct table_def table CLEANUP(table_def_release) = {0};
    struct alter_def alter CLEANUP(alter_def_release) = {0};
    const struct table_def *changes = &alter.changes;
    assert_ok(ddl_parse(ALTERED, &table));
    struct error *err = alter_parse(command, &table, &alter);
    put_error(output, error_copy(err));
    if (err) {
        error_free(err);
        return;
    }
    VEC_EACH (action, &alter.actions) put_action(output, action);
    if (alter.id) buffer_format(output, "id %s\n", alter.id);
    if (changes->name) buffer_format(output, "name %s\n", changes->name);
    if (changes->owner) buffer_format(output, "owner %s\n", changes->owner);
    if (changes->comment) buffer_format(output, "comment '%s'\n", changes->comment);
    if (changes->replicas) buffer_format(output, "replicas %d\n", changes->replicas);
    VEC_EACH (setting, &changes->settings)
        buffer_format(output, "set %s='%s'\n", setting->key, setting->value);
    if (alter.truncates) put_text(output, "truncate\n");
    if (alter_def_is_empty(&alter)) put_text(output, "nothing\n");
}

static void test_alter(void **state UNUSED) {
    script_run("scripts/alter.txt", list_actions);
}

static void test_a_jumbled_alter_is_parsed_or_placed(void **state UNUSED) {
    static const char *const phrases[] = {", ADD COLUMN",
                                          ", ADD IF NOT EXISTS RANGE PARTITION",
                                          ", DROP RANGE PARTITION",
                                          ", DROP",
                                          ", ALTER",
                                          ", CHANGE",
                                          ", RENAME",
                                          "TO",
                                          "SET DEFAULT",
                                          "SET DATA TYPE",
                                          "AT LEAST",
                                          "DECIMAL(20,2)",
                                          "IF EXISTS",
                                          "DROP",
                                          "a",
                                          "n",
                                          "s",
                                          "x INT",
                                          "VALUES <",
                                          "VALUE =",
                                          "0",
                                          "'z'",
                                          "HASH (b) PARTITIONS 3",
                                          "(",
                                          ")",
                                          "NOT NULL"};
    struct table_def table CLEANUP(table_def_release) = {0};
    assert_ok(ddl_parse(ALTERED, &table));
    size_t parsed = 0;
    for (uint64_t seed = 0; seed < 20000; seed++) {
        struct random random = {seed};
        struct alter_def alter CLEANUP(alter_def_release) = {0};
        struct buffer text CLEANUP(buffer_release) = {0};
        buffer_format(&text, "ALTER TABLE t DROP s %s", phrases[random_below(&random, 7)]);
        for (uint64_t left = 1 + random_below(&random, 4); left > 0; left--)
            buffer_format(&text, " %s", phrases[random_below(&random, COUNT_OF(phrases))]);
        struct error *err = alter_parse((const char *)text.data, &table, &alter);
        parsed += !err;
        if (err) assert_fails(err, ERR_INVALID, ", column ");
    }
    assert_true(parsed > 0);
}

static void put_condition(struct buffer *out, const struct condition *condition) {
    static const char *const kinds[] = {"", "in", "is null", "is not null"};
    static const char *const comparisons[] = {"<", "<=", "=", ">=", ">"};
    buffer_format(out, "%s %s", condition->column.name,
                  condition->kind == CONDITION_COMPARE ? comparisons[condition->comparison]
                                                       : kinds[condition->kind]);
    for (size_t i = 0; i < condition->value_count; i++) {
        put_u8(out, ' ');
        value_format(&condition->column, cell_value(condition->values[i]), out);
    }
    put_u8(out, '\n');
}

static void reprint_where(const char *command, const char *input UNUSED, struct buffer *output) {
    struct table_def table CLEANUP(table_def_release) = {0};
    assert_ok(
        ddl_parse("CREATE TABLE t (id TINYINT PRIMARY KEY, name VARCHAR(3), price DECIMAL(4,2), "
                  "day DATE, at TIMESTAMP, ok BOOL, f FLOAT, raw BINARY, `a b` INT)",
                  &table));
    const struct condition *condition;
    struct error *err = where_parse(command, table.schema, &table.arena, &condition);
    for (; !err && condition; condition = condition->next) put_condition(output, condition);
    put_error(output, err);
}

static void test_where(void **state UNUSED) {
    script_run("scripts/where.txt", reprint_where);
}

static void reprint_aggregates(const char *command, const char *input UNUSED,
                               struct buffer *output) {
    struct table_def table CLEANUP(table_def_release) = {0};
    assert_ok(
        ddl_parse("CREATE TABLE t (id TINYINT PRIMARY KEY, name VARCHAR(3), price DECIMAL(4,2), "
                  "tiny DECIMAL(20,20), day DATE, f FLOAT, `a b` INT, `distinct` INT)",
                  &table));
    const struct selected *each;
    struct error *err = aggregates_parse(command, table.schema, &table.arena, &each);
    for (; !err && each; each = each->next)
        buffer_format(output, "%s: %s\n", each->result.name,
                      column_type_format(&each->result).text);
    put_error(output, err);
}

static void test_aggregates(void **state UNUSED) {
    script_run("scripts/aggregates.txt", reprint_aggregates);
}

static void test_as_of(void **state UNUSED) {
    int64_t now = 10 * US_PER_DAY, us;
    assert_ok(as_of_parse("-5m", now, &us));
    assert_int_equal(us, now - 300 * US_PER_SECOND);
    assert_ok(as_of_parse("2d ago", now, &us));
    assert_int_equal(us, 8 * US_PER_DAY);
    assert_ok(as_of_parse("1970-01-02 01:00:00.5+01:00", now, &us));
    assert_int_equal(us, US_PER_DAY + 500000);
    assert_fails(as_of_parse("1970-02-01", now, &us), ERR_INVALID, "in the future");
    assert_fails(as_of_parse("-11d", now, &us), ERR_INVALID, "before 1970");
    assert_fails(as_of_parse("01/02/1970", now, &us), ERR_INVALID, "the day or the month");
}

static const struct cell *random_bound(struct random *random, struct table_def *table) {
    if (random_one_in(random, 4)) return NULL;
    struct cell *cells = ARENA_NEW(&table->arena, struct cell, table->range_columns.count);
    for (size_t i = 0; i < table->range_columns.count; i++)
        cells[i] = random_value(random, &table->schema->columns[i], &table->arena);
    return cells;
}

static void random_table(struct random *random, struct table_def *table) {
    static const uint32_t keys[] = {0, 1};
    struct arena *arena = &table->arena;
    struct column columns[5];
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        struct column *column = &columns[i];
        *column = random_column(random, i < COUNT_OF(keys));
        const char *name = random_text(random, arena);
        column->name = i || !*name ? arena_format(arena, "%s#%zu", name, i) : name;
        column->comment = random_text(random, arena);
        column->immutable = random_one_in(random, 3);
        column->compression = (int32_t)random_below(random, COUNT_OF(ddl_compressions));
        if (random_one_in(random, 2)) column->write_default = random_value(random, column, arena);
    }
    assert_ok(schema_new(columns, COUNT_OF(columns), COUNT_OF(keys), &table->schema));
    table->name = columns[0].name;
    table->comment = random_text(random, arena);
    table->owner = random_text(random, arena);
    table->range_columns = (struct key_columns){keys, 1 + random_below(random, 2)};
    VEC_PUSH(&table->hashes,
             (struct hash_dimension){{keys, 2}, 4, (uint32_t)random_below(random, 2)});
    VEC_PUSH(&table->ranges, (struct table_range){{random_bound(random, table), true},
                                                  {random_bound(random, table), false},
                                                  table->hashes.items,
                                                  random_below(random, 2)});
    VEC_PUSH(&table->settings,
             (struct table_setting){random_text(random, arena), random_text(random, arena)});
}

static void test_printed_ddl_parses_to_the_same_table(void **state UNUSED) {
    for (uint64_t seed = 0; seed < 2000; seed++) {
        struct table_def table CLEANUP(table_def_release) = {0},
                               back CLEANUP(table_def_release) = {0};
        struct buffer text CLEANUP(buffer_release) = {0}, again CLEANUP(buffer_release) = {0};
        random_table(&(struct random){seed}, &table);
        ddl_print(&table, &text);
        for (struct slice rest = buffer_slice(&text); rest.size;) {
            int32_t code = text_take_character(&rest);
            assert_true(code == '\n' || !character_is_control(code));
        }
        assert_ok(ddl_parse(arena_text(&table.arena, buffer_slice(&text)), &back));
        assert_string_equal(back.name, table.name);
        assert_string_equal(back.settings.items[0].value, table.settings.items[0].value);
        for (size_t i = 0; i < table.schema->column_count; i++) {
            const struct column *ours = &table.schema->columns[i],
                                *theirs = &back.schema->columns[i];
            assert_string_equal(ours->name, theirs->name);
            assert_string_equal(ours->comment, theirs->comment);
            assert_true(ours->type == theirs->type && ours->nullable == theirs->nullable);
            assert_true(cell_equal(ours->write_default, theirs->write_default));
        }
        ddl_print(&back, &again);
        assert_slice_equal(buffer_slice(&text), buffer_slice(&again));
    }
}

static void test_damaged_ddl_is_parsed_or_placed(void **state UNUSED) {
    for (uint64_t seed = 0; seed < 5000; seed++) {
        struct random random = {seed};
        struct table_def table CLEANUP(table_def_release) = {0},
                               back CLEANUP(table_def_release) = {0};
        struct buffer text CLEANUP(buffer_release) = {0};
        random_table(&random, &table);
        ddl_print(&table, &text);
        text.data[random_below(&random, text.size)] = "\0 (),'`\\\x80"[random_below(&random, 9)];
        struct error *err = ddl_parse(arena_text(&table.arena, buffer_slice(&text)), &back);
        if (err)
            assert_fails(err, ERR_INVALID, ", column ");
        else
            assert_non_null(back.schema);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_ddl),
        cmocka_unit_test(test_alter),
        cmocka_unit_test(test_a_jumbled_alter_is_parsed_or_placed),
        cmocka_unit_test(test_where),
        cmocka_unit_test(test_aggregates),
        cmocka_unit_test(test_as_of),
        cmocka_unit_test(test_printed_ddl_parses_to_the_same_table),
        cmocka_unit_test(test_damaged_ddl_is_parsed_or_placed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
