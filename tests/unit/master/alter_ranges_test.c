/* Range steps, planned against a catalog's table and then applied to it as a command. */
#include "master/alter_ranges.h"

#include "base/random.h"
#include "master/catalog.h"
#include "tests/unit/test.h"

#define ADD(lower, upper)                                                                          \
    { '+', lower, upper, 0 }
#define ADD_HASHED(lower, upper, buckets)                                                          \
    { '+', lower, upper, buckets }
#define DROP(lower, upper)                                                                         \
    { '-', lower, upper, 0 }

enum { OPEN = 1000, MAX_STEPS = 5, TABLE_BUCKETS = 2 };

struct step {
    char action;
    int lower, upper;
    uint32_t buckets; /* 0: no hashes of its own. */
};

/* A table with the key k, hashed and ranged on k. */
struct fixture {
    struct catalog catalog;
    struct table *table;
    struct arena arena;
    uint32_t ids;
    size_t command_size; /* Of the last alter. */
};

static const uint32_t first_column[] = {0};

static void fixture_open_as(struct fixture *fixture, struct column k) {
    struct schema *schema CLEANUP(schema_unref_indirect) = NULL;
    assert_ok(schema_new(&k, 1, 1, &schema));
    struct key_columns key = {first_column, 1};
    struct table table = {
        .partitioning = {&(struct hash_dimension){key, TABLE_BUCKETS, 0}, 1, .range = key},
        .traits = {"t", "ada", "", schema, .version = 1},
        .settled_schema = schema,
    };
    struct buffer command CLEANUP(buffer_release) = {0};
    command_create_table(&table, NULL, 0, &command);
    assert_ok(catalog_apply(&fixture->catalog, buffer_slice(&command)));
    fixture->table = map_get(&fixture->catalog.tables, id_slice(&table.id));
}

static void fixture_open(struct fixture *fixture) {
    fixture_open_as(fixture, (struct column){.name = "k", .type = TYPE_INT8});
}

static void fixture_release(struct fixture *fixture) {
    catalog_release(&fixture->catalog);
    arena_release(&fixture->arena);
}

static struct slice bound(int value, struct arena *arena) {
    uint8_t key = (uint8_t)value ^ 0x80;
    return arena_copy(arena, slice_of(&key, value != OPEN));
}

/* Runs the steps up to the first empty one. */
static struct error *alter(struct fixture *fixture, const struct step *given) {
    struct arena *arena = &fixture->arena;
    struct range_step steps[MAX_STEPS];
    struct hash_dimension hashes[MAX_STEPS];
    size_t count = 0;
    for (const struct step *step = given; count < MAX_STEPS && step->action; step++, count++) {
        hashes[count] = (struct hash_dimension){{first_column, 1}, step->buckets, 0};
        steps[count] = (struct range_step){
            step->action == '-', .bounds = {bound(step->lower, arena), bound(step->upper, arena)},
            .hashes = step->buckets ? &hashes[count] : NULL, .label = ""};
    }
    struct table_change change = {.traits = fixture->table->traits};
    TRY(ranges_alter(fixture->table, steps, count, arena, &change));
    for (size_t i = 0; i < change.added_count; i++) {
        for (size_t j = 0; j < change.added[i]->tablet_count; j++) {
            fixture->ids++;
            memcpy(change.added[i]->tablets[j].id.bytes, &fixture->ids, sizeof fixture->ids);
        }
    }
    struct buffer command CLEANUP(buffer_release) = {0};
    command_alter_table(fixture->table, &change, NULL, 0, &command);
    fixture->command_size = command.size;
    return catalog_apply(&fixture->catalog, buffer_slice(&command));
}

static void put_bound(struct buffer *out, struct slice key) {
    if (key.size) buffer_format(out, "%d", (int8_t)(key.data[0] ^ 0x80));
}

/* Each range as "lower..upper#id of its first tablet", then "*buckets" if they are its own. */
static void assert_ranges(const struct table *table, const char *expected) {
    struct buffer text CLEANUP(buffer_release) = {0};
    VEC_EACH (range, &table->ranges) {
        if (text.size) put_u8(&text, ' ');
        put_bound(&text, (*range)->bounds.lower);
        buffer_format(&text, "..");
        put_bound(&text, (*range)->bounds.upper);
        buffer_format(&text, "#%u", load_u32((*range)->tablets[0].id.bytes));
        if ((*range)->own_hashes) buffer_format(&text, "*%zu", (*range)->tablet_count);
    }
    put_u8(&text, 0);
    assert_string_equal((const char *)text.data, expected);
}

static const struct step first_steps[MAX_STEPS] = {ADD(0, 10), ADD_HASHED(20, 30, 3)};
static const char first_ranges[] = "0..10#1 20..30#3*3";

static void test_steps_run_in_order(void **state UNUSED) {
    static const struct {
        struct step steps[MAX_STEPS];
        const char *ranges;
    } cases[] = {
        {{ADD(10, 20)}, "0..10#1 10..20#6 20..30#3*3"},
        {{ADD(30, OPEN), ADD(OPEN, 0)}, "..0#6 0..10#1 20..30#3*3 30..#8"},
        {{DROP(20, 30), DROP(0, 10)}, ""},
        {{DROP(0, 10), ADD(0, 10)}, "0..10#6 20..30#3*3"},
        {{DROP(20, 30), ADD(20, 30)}, "0..10#1 20..30#6"},
        {{DROP(0, 10), DROP(20, 30), ADD_HASHED(OPEN, OPEN, 5)}, "..#6*5"},
        {{ADD(40, 50), DROP(40, 50), ADD(45, 55)}, "0..10#1 20..30#3*3 45..55#6"},
        {{ADD_HASHED(40, 50, TABLE_BUCKETS), DROP(40, 50), ADD_HASHED(40, 50, TABLE_BUCKETS)},
         "0..10#1 20..30#3*3 40..50#6"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct fixture fixture CLEANUP(fixture_release) = {0};
        fixture_open(&fixture);
        assert_ok(alter(&fixture, first_steps));
        assert_ok(alter(&fixture, cases[i].steps));
        assert_ranges(fixture.table, cases[i].ranges);
    }
}

static void test_bad_steps_change_nothing(void **state UNUSED) {
    static const struct {
        struct step steps[MAX_STEPS];
        enum error_code code;
        const char *phrase;
    } cases[] = {
        {{ADD(0, 10)}, ERR_EXISTS, "range partition already exists: [0, 10)"},
        {{ADD_HASHED(20, 30, 4)}, ERR_EXISTS, "range partition already exists"},
        {{ADD(40, 50), ADD(40, 50)}, ERR_EXISTS, "range partition already exists"},
        {{ADD(9, 11)}, ERR_INVALID, "conflicts with existing one: [9, 11) overlaps [0, 10)"},
        {{ADD(10, 21)}, ERR_INVALID, "overlaps [20, 30)"},
        {{ADD(0, 5)}, ERR_INVALID, "overlaps [0, 10)"},
        {{ADD(OPEN, 1)}, ERR_INVALID, "[unbounded, 1) overlaps [0, 10)"},
        {{ADD(40, OPEN), ADD(100, 110)}, ERR_INVALID, "overlaps [40, unbounded)"},
        {{ADD(-5, -5)}, ERR_INVALID, "must be below its upper bound: [-5, -5)"},
        {{DROP(0, 9)}, ERR_INVALID, "no range partition to drop"},
        {{DROP(0, 30)}, ERR_INVALID, "no range partition to drop"},
        {{DROP(OPEN, OPEN)}, ERR_INVALID, "no range partition to drop"},
        {{DROP(0, 10), DROP(0, 10)}, ERR_INVALID, "no range partition to drop"},
        {{ADD_HASHED(40, 50, PARTITION_MAX_TABLETS - 4)}, ERR_INVALID, "at most 10000 tablets"},
        {{ADD_HASHED(40, 50, INT32_MAX)}, ERR_INVALID, "at most 10000 tablets"},
    };
    struct fixture fixture CLEANUP(fixture_release) = {0};
    fixture_open(&fixture);
    assert_ok(alter(&fixture, first_steps));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(alter(&fixture, cases[i].steps), cases[i].code, cases[i].phrase);
        assert_ranges(fixture.table, first_ranges);
    }
}

static void test_errors_show_times_as_times(void **state UNUSED) {
    static const struct {
        bool is_date;
        int64_t value;
        const char *phrase;
    } cases[] = {
        {true, 9862, "[1997-01-01, unbounded)"},
        {true, -1, "[1969-12-31, unbounded)"},
        {false, 86401000000, "[1970-01-02 00:00:01, unbounded)"},
        {false, -1, "[1969-12-31 23:59:59.999999, unbounded)"},
        {false, INT64_MAX, "[294247-01-10 04:00:54.775807, unbounded)"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct fixture fixture CLEANUP(fixture_release) = {0};
        struct column k = {.name = "k", .type = cases[i].is_date ? TYPE_DATE : TYPE_TIMESTAMP};
        fixture_open_as(&fixture, k);
        size_t size = cases[i].is_date ? 4 : 8;
        uint8_t key[8];
        for (size_t j = 0; j < size; j++)
            key[j] = (uint8_t)((uint64_t)cases[i].value >> 8 * (size - 1 - j));
        key[0] ^= 0x80;
        struct range_step drop = {true, .bounds = {.lower = slice_of(key, size)}, .label = ""};
        struct table_change change = {.traits = fixture.table->traits};
        assert_fails(ranges_alter(fixture.table, &drop, 1, &fixture.arena, &change), ERR_INVALID,
                     cases[i].phrase);
    }
}

static void test_a_command_costs_what_it_changes(void **state UNUSED) {
    struct fixture fixture CLEANUP(fixture_release) = {0};
    fixture_open(&fixture);
    assert_ok(
        alter(&fixture, (struct step[MAX_STEPS]){ADD_HASHED(0, 1, PARTITION_MAX_TABLETS - 2)}));
    assert_ok(alter(&fixture, (struct step[MAX_STEPS]){ADD(1, 2)}));
    assert_int_equal(map_count(&fixture.catalog.tablets), PARTITION_MAX_TABLETS);
    assert_in_range(fixture.command_size, 1, 100);
    assert_ok(alter(&fixture, (struct step[MAX_STEPS]){DROP(0, 1)}));
    assert_int_equal(fixture.table->dropped.items[0]->tablet_count, PARTITION_MAX_TABLETS - 2);
    assert_in_range(fixture.command_size, 1, 100);
}

/* For each key, the step that added the range which holds it. */
enum { KEYS = 12 };
struct model {
    struct step owners[KEYS];
};

static bool model_step(struct model *model, struct step step) {
    for (int key = step.lower; key < step.upper; key++) {
        struct step *owner = &model->owners[key];
        bool same = owner->action && owner->lower == step.lower && owner->upper == step.upper;
        if (step.action == '+' ? owner->action != 0 : !same) return false;
        *owner = step.action == '+' ? step : (struct step){0};
    }
    return true;
}

static void assert_routes_as_model(struct fixture *fixture, const struct model *model) {
    const struct table *table = fixture->table;
    assert_int_equal(map_count(&fixture->catalog.tablets) + map_count(&fixture->catalog.dropped),
                     fixture->ids);
    struct buffer command CLEANUP(buffer_release) = {0};
    VEC_EACH (range, &table->dropped) command_forget_range(*range, &command);
    if (command.size) assert_ok(catalog_apply(&fixture->catalog, buffer_slice(&command)));
    assert_int_equal(table->tablets.count, map_count(&fixture->catalog.tablets));
    assert_int_equal(table->tablets.count + map_count(&fixture->catalog.dropped), fixture->ids);
    for (int value = 0; value < KEYS && table->tablets.count; value++) {
        const struct step *owner = &model->owners[value];
        uint32_t buckets = owner->buckets ? owner->buckets : TABLE_BUCKETS;
        for (uint8_t bucket = 0; bucket < 5; bucket++) {
            struct slice key = {(uint8_t[]){0, 0, 0, bucket, (uint8_t)(value ^ 0x80)}, 5};
            const struct tablet_record *found = table->tablets.items[table_find_tablet(table, key)];
            assert_int_equal(partition_contains(&found->partition, key),
                             owner->action && bucket < buckets);
        }
    }
}

static void test_random_steps_match_a_model(void **state UNUSED) {
    struct fixture fixture CLEANUP(fixture_release) = {0};
    fixture_open(&fixture);
    struct model model = {0};
    struct random random = {7};
    size_t accepted = 0;
    for (size_t round = 0; round < 3000; round++) {
        struct step steps[MAX_STEPS] = {0};
        struct model next = model;
        bool valid = true;
        for (size_t i = 0, count = 1 + random_below(&random, 3); i < count; i++) {
            int lower = (int)random_below(&random, KEYS - 2);
            steps[i] = (struct step){"+-"[random_below(&random, 2)], lower,
                                     lower + 1 + (int)random_below(&random, 2),
                                     2 * (uint32_t)random_below(&random, 3)};
            valid = valid && model_step(&next, steps[i]);
        }
        struct error *err = alter(&fixture, steps);
        assert_int_equal(err == NULL, valid);
        error_free(err);
        if (valid) model = next;
        accepted += valid;
        assert_routes_as_model(&fixture, &model);
    }
    assert_true(accepted > 200);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_steps_run_in_order),
        cmocka_unit_test(test_bad_steps_change_nothing),
        cmocka_unit_test(test_errors_show_times_as_times),
        cmocka_unit_test(test_a_command_costs_what_it_changes),
        cmocka_unit_test(test_random_steps_match_a_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
