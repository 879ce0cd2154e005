#include "base/random.h"
#include "base/timestamp.h"
#include "master/catalog.h"
#include "server/boot.h"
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

static struct table *table_of(const struct catalog *catalog, uint8_t n) {
    return map_get(&catalog->tables, id_slice(&(struct id){{n}}));
}

/* Renames a table, gives it a new schema, and replaces its first range by tablet {m, 3}. */
static void plan_alter(const struct table *table, const char *name, uint8_t m, struct buffer *out) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct range_record *range = new_range(&arena, m, 3, table->ranges.items[0]->bounds);
    struct table_change change = {table->traits, &(size_t){0}, 1, &range, .added_count = 1};
    change.traits.name = name;
    change.traits.version++;
    assert_ok(
        schema_new(&(struct column){.name = name, .type = TYPE_INT8}, 1, 1, &change.traits.schema));
    command_alter_table(table, &change, &server, 1, out);
    schema_unref(change.traits.schema);
}

static void test_commands_planned_for_an_older_table_do_nothing(void **state UNUSED) {
    struct catalog catalog CATALOG = {0};
    assert_ok(create(&catalog, 1, "t"));
    const struct table *table = table_of(&catalog, 1);
    struct buffer first BUFFER = {0}, second BUFFER = {0}, clashing BUFFER = {0};
    struct buffer settle BUFFER = {0}, purge BUFFER = {0};
    plan_alter(table, "first", 10, &first);
    plan_alter(table, "second", 11, &second);
    plan_alter(table, "taken", 12, &clashing);
    command_settle_table(table, &settle);
    command_purge_table(table, &purge);

    assert_ok(create(&catalog, 2, "taken"));
    assert_fails(catalog_apply(&catalog, buffer_slice(&clashing)), ERR_EXISTS, "\"taken\"");
    assert_ok(catalog_apply(&catalog, buffer_slice(&first)));
    assert_fails(catalog_apply(&catalog, buffer_slice(&second)), ERR_BUSY, "came first");
    assert_ok(catalog_apply(&catalog, buffer_slice(&settle)));
    assert_ok(catalog_apply(&catalog, buffer_slice(&purge)));
    assert_ptr_equal(map_get(&catalog.tables_by_name, slice_of_text("first")), table);
    assert_true(map_count(&catalog.tables_by_name) == 2 && table->dropped.count == 1);
    assert_false(table_is_settled(table));
    assert_string_equal(table->settled_schema->columns[0].name, "k");

    assert_ok(drop(&catalog, 1));
    assert_fails(catalog_apply(&catalog, buffer_slice(&second)), ERR_NOT_FOUND, "does not exist");
}

static void test_an_old_log_still_drops_a_range_at_once(void **state UNUSED) {
    struct catalog catalog CATALOG = {0};
    assert_ok(create(&catalog, 1, "t"));
    struct buffer command BUFFER = {0};
    plan_alter(table_of(&catalog, 1), "t", 10, &command);
    command.size--; /* As format 4 wrote it. */
    assert_ok(catalog_apply(&catalog, buffer_slice(&command)));
    assert_true(catalog_is_dropped(&catalog, (struct id){{1, 1}}));
    assert_true(table_of(&catalog, 1)->leaving.count == 1 && !table_of(&catalog, 1)->dropped.count);
}

/* A CREATE_TABLE command as the first release wrote it: two buckets by two ranges. */
static void put_format_1(struct buffer *out) {
    put_bytes(out, slice_of("\1\0", 2));
    put_id(out, (struct id){{1}});
    put_bytes(out, slice_of("\1t\3ada\0", 7));
    put_bytes(out, slice_of("\1\1\0\0\1k\1\0\0\0\0\0\0\0", 14)); /* k INT8 */
    put_bytes(out, slice_of("\1\1\0\2\0\1\0", 7));               /* Hashed and ranged on it. */
    put_bytes(out, slice_of("\1\5\1\7history\0035ms\4", 16));
    for (uint8_t i = 0; i < 4; i++) {
        put_id(out, (struct id){{1, i}});
        put_bytes(out, slice_of((uint8_t[]){1, i / 2}, 2));
        put_bytes(out, slice_of(i % 2 ? "\1\x80\0\1" : "\0\1\x80\1", 4));
        put_id(out, server.id);
        put_u8(out, i == 2);
    }
}

static struct id digest_of(size_t number) {
    return alter_id_digest(slice_of(&number, sizeof number));
}

static void test_a_table_remembers_its_latest_alter_ids(void **state UNUSED) {
    struct catalog catalog CATALOG = {0}, restarted CATALOG = {0};
    assert_ok(create(&catalog, 1, "t"));
    const struct table *table = table_of(&catalog, 1);
    for (size_t i = 0; i <= 2 * TABLE_MAX_ALTER_IDS; i++) { /* Every other one has none. */
        struct table_change change = {table->traits,
                                      .alter_id = i % 2 ? (struct id){{0}} : digest_of(i / 2)};
        struct buffer command BUFFER = {0};
        command_alter_table(table, &change, NULL, 0, &command);
        assert_ok(catalog_apply(&catalog, buffer_slice(&command)));
    }
    struct buffer stored BUFFER = {0};
    catalog_encode(&catalog, &stored);
    assert_ok(catalog_decode(&(struct reader){.rest = buffer_slice(&stored)}, &restarted));
    for (size_t i = 0; i <= TABLE_MAX_ALTER_IDS + 1; i++)
        assert_int_equal(table_has_alter(table_of(&restarted, 1), digest_of(i)),
                         i > 0 && i <= TABLE_MAX_ALTER_IDS);
    assert_false(table_has_alter(table, (struct id){{0}}));
}

static void test_the_first_format_is_read(void **state UNUSED) {
    struct catalog catalog CATALOG = {0};
    struct buffer command BUFFER = {0};
    put_format_1(&command);
    assert_ok(catalog_apply(&catalog, buffer_slice(&command)));
    const struct table *table = table_of(&catalog, 1);
    assert_true(table->traits.version == 1 && table->traits.next_column_id == 1);
    assert_true(settings_history_ms(table->traits.settings) == 5 && !table_is_settled(table));
    assert_true(table->ranges.count == 2 && table->tablets.count == 4);
    for (uint8_t i = 0; i < 4; i++) {
        const struct tablet_record *tablet = table->tablets.items[i];
        assert_true(tablet->id.bytes[1] == i && tablet->replicas[0].existed == (i == 2));
        assert_true(tablet->partition.buckets[0] == i / 2U);
        assert_true(tablet->partition.range.lower.size == i % 2U);
    }

    struct buffer checkpoint BUFFER = {0};
    struct catalog reread CATALOG = {0};
    catalog_encode(&catalog, &checkpoint);
    assert_ok(catalog_decode(&(struct reader){.rest = buffer_slice(&checkpoint)}, &reread));
    assert_string_equal(table_of(&reread, 1)->first_schema->columns[0].name, "k");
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

/* Applies the command and empties it, and goes on from a checkpoint. */
static struct error *apply_and_restart(struct catalog *catalog, struct buffer *command) {
    struct error *outcome = catalog_apply(catalog, buffer_slice(command));
    command->size = 0;
    struct buffer checkpoint BUFFER = {0};
    catalog_encode(catalog, &checkpoint);
    catalog_release(catalog);
    assert_ok(catalog_decode(&(struct reader){.rest = buffer_slice(&checkpoint)}, catalog));
    return outcome;
}

static const struct tablet_record *tablet_of(const struct catalog *catalog, size_t index) {
    return table_of(catalog, 1)->tablets.items[index];
}

static void test_modes_moves_and_licences_are_kept(void **state UNUSED) {
    static const struct server_record other = {{{0xdd}}, {"other", 7050}};
    struct catalog catalog CATALOG = {0};
    struct buffer command BUFFER = {0};
    assert_ok(create(&catalog, 1, "t"));
    struct id id = tablet_of(&catalog, 0)->id;
    command_set_mode(&other, MODE_MAINTENANCE, &command);
    assert_ok(apply_and_restart(&catalog, &command));
    uint64_t first = boot_id_from(UINT64_MAX, 7), heir = boot_id_from(UINT64_MAX, 8);
    command_license_replica(id, server.id, first, &command);
    command_license_replica(id, server.id, heir, &command);
    command_license_replica(id, server.id, boot_id_from(UINT64_MAX / 2, 9), &command);
    assert_ok(apply_and_restart(&catalog, &command));
    command_start_move(id, server.id, &other, 99, &command);
    assert_ok(apply_and_restart(&catalog, &command));
    command_start_move(id, server.id, &other, 0, &command);
    assert_fails(apply_and_restart(&catalog, &command), ERR_BUSY, "came first");

    const struct tablet_record *tablet = tablet_of(&catalog, 0);
    assert_int_equal(catalog_mode(&catalog, other.id), MODE_MAINTENANCE);
    assert_true(tablet->replicas[0].licensed && tablet->replicas[0].boot_id == heir);
    assert_true(id_equal(tablet->move.to, other.id) && tablet->pinned_wall_us == 99);
    command_give_up_move(tablet, &command);
    assert_ok(apply_and_restart(&catalog, &command));
    assert_false(tablet_is_moving(tablet_of(&catalog, 0)));

    /* Only the second tablet is founded before they are to be replaced. */
    for (uint8_t i = 0; i < 2; i++)
        command_replace_tablet(tablet_of(&catalog, i), (struct id){{9, i}}, &other, &command);
    assert_ok(note(&catalog, 1));
    assert_ok(apply_and_restart(&catalog, &command));
    assert_true(catalog_is_dropped(&catalog, id) && !tablet_of(&catalog, 0)->replicas[0].licensed);
    assert_true(tablet_of(&catalog, 0)->id.bytes[0] == 9 &&
                tablet_of(&catalog, 1)->id.bytes[0] == 1);
}

static struct error *run_command(struct catalog *catalog, uint64_t choice, uint8_t newest) {
    char name[] = {(char)('a' + choice / 6 % 8), 0};
    uint8_t some = newest - choice / 48 % 12;
    const struct table *table = table_of(catalog, some);
    if (choice % 6 < 2) return create(catalog, newest, name);
    if (choice % 6 == 2) return drop(catalog, some);
    if (!table) return note(catalog, some);
    struct buffer command BUFFER = {0};
    catalog->now = newest;
    if (choice % 30 == 4 && table->dropped.count)
        command_forget_range(table->dropped.items[0], &command);
    else if (choice % 30 == 10 && table->dropped.count)
        command_end_range(VEC_LAST(&table->dropped), &command);
    else if (choice % 30 == 16)
        command_commit_consumer(table->id, &(struct commit){.name = slice_of_text(name)}, &command);
    else if (choice % 6 == 3)
        command_settle_table(table, &command);
    else
        plan_alter(table, name, newest, &command);
    return catalog_apply(catalog, buffer_slice(&command));
}

static enum error_code step(struct catalog *catalog, uint64_t choice, uint8_t newest) {
    struct error *err = run_command(catalog, choice, newest);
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

/* A level of 0 revokes. */
static struct error *set_grant(struct catalog *catalog, char *user, enum right level) {
    Puku__Grant grant = PUKU__GRANT__INIT;
    grant.user = user;
    grant.tables = "t*";
    if (level) PB_SET(&grant, level, (Puku__Grant__Level)level);
    TRY(grants_check_room(&catalog->grants, &grant));
    struct buffer command BUFFER = {0};
    command_set_grant(&grant, &command);
    return catalog_apply(catalog, buffer_slice(&command));
}

static struct error *claim(struct catalog *catalog, const char *user) {
    struct buffer command BUFFER = {0};
    command_claim_consumer((struct id){{1}}, "search", user, &command);
    return catalog_apply(catalog, buffer_slice(&command));
}

static void test_grants_and_owners_are_kept(void **state UNUSED) {
    struct catalog catalog CATALOG = {.now = 1}, restarted CATALOG = {0};
    struct buffer commit BUFFER = {0}, image BUFFER = {0};
    assert_ok(create(&catalog, 1, "t"));
    assert_ok(set_grant(&catalog, "ada", RIGHT_ADMIN));
    assert_ok(set_grant(&catalog, "bob", RIGHT_READ));
    assert_ok(set_grant(&catalog, "ada", RIGHT_WRITE));
    assert_ok(set_grant(&catalog, "bob", 0));
    assert_fails(set_grant(&catalog, "bob", 0), ERR_NOT_FOUND, "has no grant");
    assert_ok(claim(&catalog, "ada"));
    assert_fails(claim(&catalog, "bob"), ERR_BUSY, "first");
    command_commit_consumer((struct id){{1}},
                            &(struct commit){slice_of_text("search"), .timestamp = 7}, &commit);
    assert_ok(catalog_apply(&catalog, buffer_slice(&commit)));

    catalog_encode(&catalog, &image);
    assert_ok(catalog_decode(&(struct reader){.rest = buffer_slice(&image)}, &restarted));
    assert_int_equal(map_count(&restarted.grants.all), 1);
    const Puku__Grant *grant =
        LIST_PEEK(&restarted.grants.all.entries, struct map_entry, order)->value;
    assert_true(strcmp(grant->user, "ada") == 0 && strcmp(grant->tables, "t*") == 0);
    assert_int_equal(grant->level, RIGHT_WRITE);
    const struct consumer *consumer;
    assert_ok(holds_find(&table_of(&restarted, 1)->holds, slice_of_text("search"), &consumer));
    assert_true(consumer->timestamp == 7 && strcmp(consumer->owner, "ada") == 0);
}

static bool holds_after_hours(struct catalog *catalog, uint64_t hours) {
    struct buffer command BUFFER = {0};
    catalog->now = timestamp_from_us(hours * 3600 * 1000000);
    command_move_hold((struct id){{1}}, &command);
    assert_ok(catalog_apply(catalog, buffer_slice(&command)));
    return table_of(catalog, 1)->holds.from != 0;
}

static void test_a_hold_lasts_by_the_level(void **state UNUSED) {
    static const uint64_t hours[] = {[LEVEL_FIRST] = 24, [LEVEL_GRANTS] = 72};
    for (uint32_t level = LEVEL_FIRST; level < COUNT_OF(hours); level++) {
        struct catalog catalog CATALOG = {.now = 1, .level = level};
        assert_ok(create(&catalog, 1, "t"));
        assert_ok(claim(&catalog, "ada"));
        assert_true(holds_after_hours(&catalog, hours[level] - 1));
        assert_false(holds_after_hours(&catalog, hours[level] + 1));
    }
}

static void test_grants_are_bounded(void **state UNUSED) {
    struct catalog catalog CATALOG = {0};
    for (int i = 0; i < GRANTS_MAX; i++) {
        char *user AUTO_FREE = xformat("%d", i);
        assert_ok(set_grant(&catalog, user, RIGHT_READ));
    }
    assert_fails(set_grant(&catalog, "ada", RIGHT_READ), ERR_INVALID, "at most 10000 grants");
    assert_ok(set_grant(&catalog, "7", RIGHT_WRITE));
    assert_ok(set_grant(&catalog, "7", 0));
    assert_ok(set_grant(&catalog, "ada", RIGHT_READ));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_life_of_a_table),
        cmocka_unit_test(test_an_old_log_still_drops_a_range_at_once),
        cmocka_unit_test(test_commands_planned_for_an_older_table_do_nothing),
        cmocka_unit_test(test_a_table_remembers_its_latest_alter_ids),
        cmocka_unit_test(test_the_first_format_is_read),
        cmocka_unit_test(test_modes_moves_and_licences_are_kept),
        cmocka_unit_test(test_checkpoints_change_nothing),
        cmocka_unit_test(test_grants_and_owners_are_kept),
        cmocka_unit_test(test_a_hold_lasts_by_the_level),
        cmocka_unit_test(test_grants_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
