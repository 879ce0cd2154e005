/* Automatic ranges on real masters. Their time begins at midnight, and is made to leap. */
#include "master/calendar/ranges.h"
#include "master/state.h"
#include "rpc/inspect.h"
#include "tests/unit/master/cluster.h"

enum { AMPLE_MS = 8000, BUCKETS = 2, WEEK_HOURS = 7 * 24 };

#define HOURLY "range.every=hour range.ahead=1"

/* Of "key=value key=value". */
static Kudu__Setting **settings_of(struct cluster *cluster, const char *text, size_t *count) {
    Kudu__Setting **settings = pb_new_list(&cluster->arena, &kudu__setting__descriptor, 4);
    for (*count = 0; *text; ++*count) {
        size_t key = strcspn(text, "="), pair = strcspn(text, " ");
        PB_SET(settings[*count], key, pb_bytes(slice_of(text, key)));
        PB_SET(settings[*count], value, pb_bytes(slice_of(text + key + 1, pair - key - 1)));
        text += pair + (text[pair] == ' ');
    }
    return settings;
}

static struct error *create(struct cluster *cluster, const char *name, uint32_t buckets,
                            const char *settings) {
    Kudu__CreateTableRequest *request = table_request(cluster, name, buckets);
    request->schema->columns[0]->type = TYPE_TIMESTAMP;
    request->settings = settings_of(cluster, settings, &request->n_settings);
    return cluster_call(cluster, &RPC_CREATE_TABLE, request, NULL);
}

static struct error *set(struct cluster *cluster, const char *settings) {
    Kudu__AlterTableRequest request = KUDU__ALTER_TABLE_REQUEST__INIT;
    request.table = table_ref(cluster, "t");
    request.settings = settings_of(cluster, settings, &request.n_settings);
    return cluster_call(cluster, &RPC_ALTER_TABLE, &request, NULL);
}

static struct master *leader(struct cluster *cluster) {
    return cluster->masters[cluster_leader(cluster)];
}

static const struct table *find_table(struct cluster *cluster, const char *name) {
    const struct table *table =
        map_get(&leader(cluster)->group.catalog.tables_by_name, slice_of_text(name));
    if (!table) FAIL("there is no table %s", name);
    return table;
}

static void set_clocks(struct cluster *cluster, int64_t minutes) {
    int64_t offset_us = minutes * 60 * US_PER_SECOND;
    for (size_t i = 0; i < MASTERS; i++) sim_set_clock_offset(cluster->machines[i], offset_us);
    for (size_t i = 0; i < TSERVERS; i++)
        sim_set_clock_offset(cluster->tservers[i].machine, offset_us);
}

static void leap_to(struct cluster *cluster, int64_t minutes) {
    set_clocks(cluster, minutes);
    sim_run_for(cluster->sim, AMPLE_MS);
}

/* It has a range for each hour from first to last, and no other. */
static void assert_hours(struct cluster *cluster, const char *name, int64_t first, int64_t last) {
    static const int64_t midnight_us = 20454 * US_PER_DAY;
    struct time_ranges ranges = calendar_ranges(find_table(cluster, name), &cluster->arena);
    assert_int_equal(ranges.count, last - first + 1);
    for (size_t i = 0; i < ranges.count; i++) {
        assert_int_equal(ranges.items[i].lower_us,
                         midnight_us + (first + (int64_t)i) * US_PER_HOUR);
        assert_int_equal(ranges.items[i].upper_us, ranges.items[i].lower_us + US_PER_HOUR);
    }
}

/* NULL: there is none. */
static void assert_trouble(struct cluster *cluster, const char *phrase) {
    Puku__InspectRequest request = PUKU__INSPECT_REQUEST__INIT;
    Puku__InspectReply *reply;
    assert_ok(cluster_call(cluster, &RPC_INSPECT, &request, &reply));
    const char *trouble = reply->n_range_troubles ? reply->range_troubles[0]->trouble : NULL;
    if (phrase ? !trouble || !strstr(trouble, phrase) : trouble != NULL)
        FAIL("the trouble is \"%s\"", trouble ?: "none");
}

static void test_each_turn_takes_two_alters_whoever_leads(void **state) {
    struct cluster *cluster = *state;
    assert_ok(create(cluster, "t", BUCKETS, HOURLY " range.expire-after=1h"));
    assert_hours(cluster, "t", 0, 1);
    leap_to(cluster, 60);
    for (int64_t hour = 2; hour < 12; hour++) {
        size_t deposed = cluster_leader(cluster);
        set_clocks(cluster, hour * 60);
        uint64_t revision = find_table(cluster, "t")->revision;
        for (size_t ms = 0; !cluster->masters[deposed]->ranger.busy; ms++) {
            assert_true(ms < AMPLE_MS);
            sim_run_for(cluster->sim, 1);
        }
        sim_run_for(cluster->sim, (uint64_t)hour - 2);
        sim_crash(cluster->machines[deposed], SIM_POWER_CUT);
        cluster_boot(cluster, deposed, "/data");
        sim_run_for(cluster->sim, 2ULL * AMPLE_MS);
        assert_hours(cluster, "t", hour - 1, hour + 1);
        assert_int_equal(find_table(cluster, "t")->revision, revision + 2);
    }
}

static void test_a_week_without_masters_leaves_no_gap(void **state) {
    struct cluster *cluster = *state;
    assert_ok(create(cluster, "t", BUCKETS, HOURLY));
    assert_ok(create(cluster, "short", BUCKETS, HOURLY " range.expire-after=1d"));
    sim_run_for(cluster->sim, 2000);
    for (size_t i = 0; i < MASTERS; i++) sim_crash(cluster->machines[i], SIM_POWER_CUT);
    set_clocks(cluster, WEEK_HOURS * 60LL);
    cluster_boot_all(cluster);
    sim_run_for(cluster->sim, AMPLE_MS);
    assert_hours(cluster, "t", 0, WEEK_HOURS + 1);
    assert_hours(cluster, "short", WEEK_HOURS - 24, WEEK_HOURS + 1);
    assert_int_equal(find_table(cluster, "t")->revision, 1);
}

static void test_nothing_expires_while_one_clock_objects(void **state) {
    struct cluster *cluster = *state;
    assert_ok(create(cluster, "t", BUCKETS, HOURLY " range.expire-after=1h"));
    sim_set_clock_offset(cluster->machines[cluster_leader(cluster)], US_PER_DAY);
    sim_run_for(cluster->sim, AMPLE_MS);
    assert_hours(cluster, "t", 0, 1);
    assert_trouble(cluster, NULL);

    set_clocks(cluster, 120);
    sim_set_clock_offset(cluster->tservers[2].machine, US_PER_HOUR);
    sim_run_for(cluster->sim, AMPLE_MS);
    assert_hours(cluster, "t", 0, 3);
    assert_trouble(cluster,
                   "ranges cannot expire: every clock must agree, and that of tablet server t2");
    leap_to(cluster, 120);
    assert_hours(cluster, "t", 1, 3);
    assert_trouble(cluster, NULL);
}

static void test_a_range_waits_for_servers_until_it_is_needed(void **state) {
    struct cluster *cluster = *state;
    assert_ok(create(cluster, "t", BUCKETS, HOURLY));
    sim_run_for(cluster->sim, 2000);
    for (size_t i = 0; i < 2; i++) sim_pause(cluster->tservers[i].machine, true);
    leap_to(cluster, 0);
    leap_to(cluster, 60);
    assert_hours(cluster, "t", 0, 1);
    assert_trouble(cluster,
                   "cannot be added: 3 replicas requested, 2 tablet servers are live; start");
    leap_to(cluster, 100);
    assert_hours(cluster, "t", 0, 2);
    assert_int_equal(VEC_LAST(&find_table(cluster, "t")->ranges)->tablets[0].replica_count, 2);
    assert_trouble(cluster, NULL);
}

static void test_a_range_that_loses_one_of_two_founders_is_founded_anew(void **state) {
    struct cluster *cluster = *state;
    assert_ok(create(cluster, "t", BUCKETS, HOURLY));
    sim_run_for(cluster->sim, 2000);
    for (size_t i = 0; i < 2; i++) sim_pause(cluster->tservers[i].machine, true);
    leap_to(cluster, 0);
    leap_to(cluster, 60);
    set_clocks(cluster, 100);
    for (size_t ms = 0;
         (int64_t)hybrid_clock_wall_us(leader(cluster)->server->clock) % US_PER_HOUR <
         US_PER_HOUR / 2;
         ms += 10) {
        assert_true(ms < AMPLE_MS);
        sim_run_for(cluster->sim, 10);
    }
    sim_pause(cluster->tservers[2].machine, true);
    assert_ok(set(cluster, "history=1h")); /* So that the master tries again at once. */
    sim_run_for(cluster->sim, AMPLE_MS);
    assert_hours(cluster, "t", 0, 2);
    const struct tablet_record *tablet = VEC_LAST(&find_table(cluster, "t")->ranges)->tablets;
    assert_false(tablet_is_founded(tablet));
    sim_pause(cluster->tservers[0].machine, false);
    sim_run_for(cluster->sim, AMPLE_MS);
    assert_true(tablet_is_founded(tablet));
}

static void test_a_range_whose_servers_are_silent_does_not_expire(void **state) {
    struct cluster *cluster = *state;
    assert_ok(create(cluster, "t", BUCKETS, HOURLY));
    assert_ok(set(cluster, "range.every= range.expire-after=1h"));
    sim_run_for(cluster->sim, 2000);
    for (size_t i = 1; i < TSERVERS; i++) sim_pause(cluster->tservers[i].machine, true);
    leap_to(cluster, 0);
    leap_to(cluster, 120);
    assert_hours(cluster, "t", 0, 1);
    assert_trouble(cluster, "of [2026-01-01, 2026-01-01T01:00:00Z) are silent");
    for (size_t i = 1; i < TSERVERS; i++) sim_pause(cluster->tservers[i].machine, false);
    leap_to(cluster, 120);
    assert_hours(cluster, "t", 1, 1);
}

static void test_a_soft_deleted_table_is_left_alone(void **state) {
    struct cluster *cluster = *state;
    assert_ok(create(cluster, "t", BUCKETS, HOURLY " range.expire-after=1h"));
    Kudu__DeleteTableRequest drop = KUDU__DELETE_TABLE_REQUEST__INIT;
    drop.table = table_ref(cluster, "t");
    PB_SET(&drop, keep_s, 86400);
    assert_ok(cluster_call(cluster, &RPC_DELETE_TABLE, &drop, NULL));
    leap_to(cluster, 300);
    assert_hours(cluster, "t", 0, 1);
    Kudu__RecallTableRequest recall = KUDU__RECALL_TABLE_REQUEST__INIT;
    recall.table = drop.table;
    assert_ok(cluster_call(cluster, &RPC_RECALL_TABLE, &recall, NULL));
    leap_to(cluster, 300);
    assert_hours(cluster, "t", 4, 6);
}

static void test_idle_tables_are_not_looked_at(void **state) {
    struct cluster *cluster = *state;
    assert_ok(create(cluster, "t", BUCKETS, HOURLY " range.expire-after=1d"));
    sim_run_for(cluster->sim, AMPLE_MS);
    uint64_t surveys = leader(cluster)->ranger.surveys;
    leap_to(cluster, 59);
    assert_int_equal(leader(cluster)->ranger.surveys, surveys);
    sim_run_for(cluster->sim, 60000);
    assert_hours(cluster, "t", 0, 2);
}

/* In a catalog of its own, since so many tablets would take long to make. */
static void test_a_full_table_is_warned_of_and_can_still_be_mended(void **state UNUSED) {
    static const uint32_t first_column[] = {0};
    struct arena arena CLEANUP(arena_release) = {0};
    struct schema *schema CLEANUP(schema_unref_indirect) = NULL;
    assert_ok(schema_new(&(struct column){.name = "day", .type = TYPE_DATE}, 1, 1, &schema));
    struct key_columns key = {first_column, 1};
    struct setting settings[] = {{"range.every", "day"}, {"range.expire-after", "1d"}};
    struct table table = {
        .partitioning = {&(struct hash_dimension){key, 1000, 0}, 1, .range = key},
        .traits = {.schema = schema, .settings = {settings, 1}},
    };
    for (int64_t day = -3; day < 5; day++) {
        struct table_change change = {.traits = table.traits};
        struct error *err = calendar_add_missing(&table, day * US_PER_DAY, &arena, &change);
        if (day < 4)
            assert_ok(err);
        else
            assert_fails(err, ERR_INVALID, "from 10000 tablets to over the limit");
        for (size_t i = 0; i < change.added_count; i++) table_adopt_range(&table, change.added[i]);
        table_index(&table);
        if (day < 2)
            assert_ok(calendar_check_outlook(&table));
        else
            assert_fails(calendar_check_outlook(&table), ERR_INVALID, "will soon not be added");
    }
    assert_string_equal(calendar_range_text(&table, table.ranges.items[0]->bounds, &arena),
                        "[1969-12-29, 1969-12-30)");
    struct table_change change = {.traits = table.traits};
    change.traits.settings.count = 2;
    assert_ok(calendar_amend(&table, &table.traits, 9 * US_PER_DAY, &arena, &change));
    VEC_RELEASE(&table.ranges);
    VEC_RELEASE(&table.tablets);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_CLUSTER(test_each_turn_takes_two_alters_whoever_leads),
        WITH_CLUSTER(test_a_week_without_masters_leaves_no_gap),
        WITH_CLUSTER(test_nothing_expires_while_one_clock_objects),
        WITH_CLUSTER(test_a_range_waits_for_servers_until_it_is_needed),
        WITH_CLUSTER(test_a_range_that_loses_one_of_two_founders_is_founded_anew),
        WITH_CLUSTER(test_a_range_whose_servers_are_silent_does_not_expire),
        WITH_CLUSTER(test_a_soft_deleted_table_is_left_alone),
        WITH_CLUSTER(test_idle_tables_are_not_looked_at),
        cmocka_unit_test(test_a_full_table_is_warned_of_and_can_still_be_mended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
