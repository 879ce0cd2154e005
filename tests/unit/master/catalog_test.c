#include "base/random.h"
#include "master/catalog.h"
#include "tests/unit/test.h"

#define BUFFER CLEANUP(buffer_release)
#define CATALOG CLEANUP(catalog_release)

static const struct server_record server = {{{0xee}}, {"ts", 7050}};

/* One tablet, with the id {n, m}. */
static struct range_record *new_range(struct arena *arena, uint8_t n, uint8_t m,
                                      struct key_range bounds) {
    struct range_record *range = ARENA_NEW(arena, struct range_record, 1);
    *range = (struct range_record){.bounds = bounds, .label = ""};
    range_make_tablets(range, arena);
    range->tablets[0].id = (struct id){{n, m}};
    range->tablets[0].replicas[range->tablets[0].replica_count++].server = server.id;
    return range;
}

/* Table n has the id {n}, and the tablets {n, 1} and {n, 2}, split at key 80. */
static struct error *create(struct catalog *catalog, uint8_t n, const char *name) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct range_record *ranges[] = {
        new_range(&arena, n, 1, (struct key_range){.upper = slice_of_text("\x80")}),
        new_range(&arena, n, 2, (struct key_range){.lower = slice_of_text("\x80")}),
    };
    struct schema *schema CLEANUP(schema_unref_indirect) = NULL;
    assert_ok(schema_new(&(struct column){.name = "k", .type = TYPE_INT8}, 1, 1, &schema));
    struct table table = {
        .id = {{n}},
        .partitioning.range = {(uint32_t[]){0}, 1},
        .traits = {name, "ada", "", schema, .next_column_id = 1, .version = 1, .replication = 1,
                   .settings = {&(struct setting){"history", "1h"}, 1}},
        .settled_schema = schema,
        .ranges = {.items = ranges, .count = 2},
    };
    struct buffer command BUFFER = {0};
    command_create_table(&table, &server, 1, &command);
    return catalog_apply(catalog, buffer_slice(&command));
}

static struct error *drop(struct catalog *catalog, uint8_t n) {
    struct buffer command BUFFER = {0};
    command_drop_table((struct id){{n}}, &command);
    return catalog_apply(catalog, buffer_slice(&command));
}

static struct error *note(struct catalog *catalog, uint8_t n) {
    struct buffer command BUFFER = {0};
    command_note_replica((struct id){{n, 1}}, (struct id){{0xdd}}, &command);
    command_note_replica((struct id){{n, 2}}, server.id, &command);
    return catalog_apply(catalog, buffer_slice(&command));
}

static void test_life_of_a_table(void **state UNUSED) {
    struct catalog catalog CATALOG = {0};
    assert_ok(create(&catalog, 1, "t"));
    assert_fails(create(&catalog, 2, "t"), ERR_EXISTS, "\"t\" already exists");
    assert_int_equal(map_count(&catalog.tablets), 2);

    const struct table *table = map_get(&catalog.tables_by_name, slice_of_text("t"));
    assert_string_equal(table->traits.settings.items[0].value, "1h");
    assert_int_equal(table_find_tablet(table, slice_of_text("\x7f")), 0);
    assert_int_equal(table_find_tablet(table, slice_of_text("\x80")), 1);
    assert_ok(note(&catalog, 1));
    assert_false(table->tablets.items[0]->replicas[0].existed);
    assert_true(table->tablets.items[1]->replicas[0].existed);

    assert_ok(drop(&catalog, 1));
    assert_fails(drop(&catalog, 1), ERR_NOT_FOUND, "does not exist");
    assert_ok(note(&catalog, 1));
    assert_ok(create(&catalog, 2, "t"));
    assert_true(catalog_is_dropped(&catalog, (struct id){{1, 2}}));
    assert_false(catalog_is_dropped(&catalog, (struct id){{2, 2}}));
    assert_fails(catalog_apply(&catalog, slice_of_text("\x63")), ERR_UNSUPPORTED, "not known");
}

static enum error_code step(struct catalog *catalog, uint64_t choice, uint8_t newest) {
    char name[] = {(char)('a' + choice / 3 % 8), 0};
    uint8_t some = newest - choice / 3 % 12;
    struct error *err = choice % 3 == 0   ? create(catalog, newest, name)
                        : choice % 3 == 1 ? drop(catalog, some)
                                          : note(catalog, some);
    enum error_code code = err ? err->code : 0;
    error_free(err);
    return code;
}

/* One master restarts from a checkpoint after every command, and the other never. */
static void test_checkpoints_change_nothing(void **state UNUSED) {
    struct catalog steady CATALOG = {0}, restarted CATALOG = {0};
    struct random random = {1};
    for (unsigned n = 1; n < 256; n++) {
        uint64_t choice = random_next(&random);
        assert_int_equal(step(&steady, choice, n), step(&restarted, choice, n));
        struct buffer a BUFFER = {0}, b BUFFER = {0};
        catalog_encode(&steady, &a);
        catalog_encode(&restarted, &b);
        assert_slice_equal(buffer_slice(&a), buffer_slice(&b));

        catalog_release(&restarted);
        struct reader cut = {.rest = {b.data, random_below(&random, b.size)}};
        struct error *err = catalog_decode(&cut, &restarted);
        assert_non_null(err);
        error_free(err);
        catalog_release(&restarted);
        assert_ok(catalog_decode(&(struct reader){.rest = buffer_slice(&b)}, &restarted));
    }
    assert_true(map_count(&steady.tables) > 0 && map_count(&steady.dropped) > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_life_of_a_table),
        cmocka_unit_test(test_checkpoints_change_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
