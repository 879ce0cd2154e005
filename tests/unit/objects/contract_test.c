/* The promises of objects.h, held against every kind of store. Without an argument, that is a real
 * folder, a simulated one and the simulated S3. With one, it is the store at that location, which
 * `make test-stores` gives for real servers. */
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

#include "base/curl/curl_http.h"
#include "base/sim/s3.h"
#include "base/uv/env_uv.h"
#include "lake/store/objects.h"
#include "tests/unit/test.h"

enum { RACERS = 4, PART_BYTES = 5 << 20 };

static const char *real_root;

struct world {
    struct sim *sim; /* NULL for a real store. */
    struct sim_s3 *s3;
    struct env *env;
    const char *root, *location;
    struct objects *objects;
    atomic_bool cancelled;
    struct arena arena;

    size_t finished;
    bool all_finished;
    sem_t finish;
};

static struct objects *open_at(struct world *world, const char *location) {
    struct objects *objects = NULL;
    assert_ok(objects_open(world->env, location, &world->cancelled, &objects));
    return objects;
}

static int enter(void **state, struct world *world, const char *root) {
    static unsigned count;
    *state = world;
    world->root = arena_format(&world->arena, "%s/test%u", root, ++count);
    world->location = arena_format(&world->arena, "%s/table", world->root);
    world->objects = open_at(world, world->location);
    return 0;
}

static int start_real(void **state) {
    struct world *world = xcalloc(1, sizeof *world);
    assert_int_equal(sem_init(&world->finish, 0, 0), 0);
    assert_ok(env_uv_start(&(struct env_uv_options){.loops = 1, .http = curl_http}, &world->env));
    return enter(state, world, real_root);
}

static struct world *simulated_world(void) {
    struct world *world = NEW(struct world, .sim = sim_new(1));
    world->env = sim_boot(sim_add_machine(world->sim, "host", RACERS * 2));
    return world;
}

static int start_sim_folder(void **state) {
    return enter(state, simulated_world(), "/lake");
}

static int start_sim_s3(void **state) {
    struct world *world = simulated_world();
    world->s3 = sim_s3_new(world->sim, "bucket");
    return enter(state, world, "s3://bucket");
}

static int stop(void **state) {
    struct world *world = *state;
    world->cancelled = false;
    objects_close(world->objects);
    struct objects *all = open_at(world, world->root);
    assert_ok(objects_purge(all));
    objects_close(all);
    if (world->sim)
        sim_free(world->sim);
    else
        env_uv_stop(world->env);
    if (world->s3) sim_s3_free(world->s3);
    arena_release(&world->arena);
    free(world);
    return 0;
}

static void put(struct objects *objects, const char *path, const char *text) {
    assert_ok(objects_put(objects, path, slice_of_text(text)));
}

static void assert_holds(struct objects *objects, const char *path, struct slice bytes) {
    struct buffer got CLEANUP(buffer_release) = {0};
    put_u8(&got, 1);
    assert_ok(objects_get(objects, path, bytes.size, &got));
    assert_slice_equal(buffer_slice(&got), bytes);
}

static bool exists(struct objects *objects, const char *path) {
    bool found = false;
    assert_ok(objects_exists(objects, path, &found));
    return found;
}

/* Each path is followed by a "|". */
static void assert_lists(struct objects *objects, const char *folder, enum listing depth,
                         const char *expected) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct names paths = {0};
    const char *all = "";
    assert_ok(objects_list(objects, folder, depth, &arena, &paths));
    for (size_t i = 0; i < paths.count; i++)
        all = arena_format(&arena, "%s%s|", all, paths.items[i]);
    assert_string_equal(all, expected);
}

static struct slice noise(struct world *world, size_t size) {
    struct random random = {size};
    uint8_t *bytes = arena_alloc(&world->arena, size + 8);
    for (size_t i = 0; i < size; i += 8) store_u64(bytes + i, random_next(&random));
    return slice_of(bytes, size);
}

static void test_files_are_written_replaced_and_removed(void **state) {
    struct world *world = *state;
    struct objects *objects = world->objects;
    struct buffer got CLEANUP(buffer_release) = {0};
    const char *whole_path = arena_format(&world->arena, "%s/a/b/c", world->location);
    assert_fails(objects_get(objects, "a/b/c", 100, &got), ERR_NOT_FOUND, whole_path);
    assert_false(exists(objects, "a/b/c"));
    assert_ok(objects_remove(objects, "a/b/c"));

    put(objects, "a/b/c", "the longer text");
    put(objects, "a/b/c", "short");
    put(objects, "empty", "");
    assert_holds(objects, "a/b/c", slice_of_text("short"));
    assert_holds(objects, "empty", (struct slice){0});
    assert_fails(objects_get(objects, "a/b/c", 4, &got), ERR_CORRUPT, "longer than 4 bytes");
    assert_true(exists(objects, "a/b/c") && exists(objects, "empty"));
    assert_false(exists(objects, "a/b"));

    assert_ok(objects_remove(objects, "a/b/c"));
    assert_false(exists(objects, "a/b/c"));
    assert_lists(objects, "", LIST_DEEP, "empty|");
}

static void test_ranges_are_read_exactly_or_not_at_all(void **state) {
    struct objects *objects = ((struct world *)*state)->objects;
    char got[16];
    put(objects, "digits", "0123456789");
    assert_ok(objects_read(objects, "digits", 3, got, 7));
    assert_memory_equal(got, "3456789", 7);
    assert_ok(objects_read(objects, "digits", 0, got, 1));
    assert_int_equal(got[0], '0');
    assert_fails(objects_read(objects, "digits", 3, got, 8), ERR_CORRUPT, "digits");
    assert_fails(objects_read(objects, "digits", 10, got, 1), ERR_CORRUPT, "digits");
    assert_fails(objects_read(objects, "digits", 99, got, 1), ERR_CORRUPT, "digits");
    assert_fails(objects_read(objects, "digits", UINT64_MAX, got, 2), ERR_CORRUPT, "digits");
    assert_fails(objects_read(objects, "letters", 0, got, 1), ERR_NOT_FOUND, "letters");
}

static void test_a_creation_wins_once_and_may_be_repeated(void **state) {
    struct objects *objects = ((struct world *)*state)->objects;
    assert_ok(objects_create(objects, "log/1", slice_of_text("first")));
    assert_ok(objects_create(objects, "log/1", slice_of_text("first")));
    static const char *const others[] = {"other", "firs", "first and more", ""};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_fails(objects_create(objects, "log/1", slice_of_text(others[i])), ERR_EXISTS,
                     "log/1");
    assert_holds(objects, "log/1", slice_of_text("first"));
    assert_lists(objects, "", LIST_DEEP, "log/1|");
}

struct racer {
    struct world *world;
    char name;
    struct error *outcome;
};

static struct error *race(void *arg) {
    struct racer *racer = arg;
    struct objects *objects = NULL;
    TRY(objects_open(racer->world->env, racer->world->location, NULL, &objects));
    struct error *err = objects_create(objects, "new/prize", slice_of(&racer->name, 1));
    objects_close(objects);
    return err;
}

static void on_raced(void *arg, struct error *err) {
    struct racer *racer = arg;
    racer->outcome = err;
    racer->world->all_finished = ++racer->world->finished == RACERS;
    if (!racer->world->sim) sem_post(&racer->world->finish);
}

static void test_a_race_has_one_winner(void **state) {
    struct world *world = *state;
    struct racer racers[RACERS];
    for (size_t i = 0; i < RACERS; i++) {
        racers[i] = (struct racer){world, (char)('a' + i), NULL};
        env_work(world->env, i % 2 ? LANE_LAKE : LANE_BACKGROUND, race, on_raced, &racers[i]);
    }
    if (world->sim) assert_true(sim_run_until(world->sim, &world->all_finished, 10000));
    for (size_t i = 0; !world->sim && i < RACERS; i++) sem_wait(&world->finish);
    size_t winners = 0;
    for (size_t i = 0; i < RACERS; i++) {
        winners += !racers[i].outcome;
        if (racers[i].outcome)
            assert_fails(racers[i].outcome, ERR_EXISTS, "new/prize");
        else
            assert_holds(world->objects, "new/prize", slice_of(&racers[i].name, 1));
    }
    assert_int_equal(winners, 1);
}

static void test_listings_are_sorted_and_keep_to_their_folder(void **state) {
    struct objects *objects = ((struct world *)*state)->objects;
    assert_lists(objects, "", LIST_DEEP, "");
    static const char *const paths[] = {"d/e/f", "d0", "d/b", "d.x", ".hidden/a", "d/a", "c"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) put(objects, paths[i], "x");
    assert_lists(objects, "", LIST_DEEP, ".hidden/a|c|d.x|d/a|d/b|d/e/f|d0|");
    assert_lists(objects, "", LIST_SHALLOW, "c|d.x|d0|");
    assert_lists(objects, "d", LIST_DEEP, "d/a|d/b|d/e/f|");
    assert_lists(objects, "d", LIST_SHALLOW, "d/a|d/b|");
    assert_lists(objects, "no/such", LIST_DEEP, "");
}

/* More than a page. A server that cannot be told to keep its pages short needs more. */
static void test_a_long_listing_is_whole(void **state) {
    struct world *world = *state;
    size_t count = strtoul(getenv("PUKU_PAGE_ENTRIES") ?: "10", NULL, 10) + 2;
    for (size_t i = 0; i < count; i++)
        put(world->objects, arena_format(&world->arena, "many/a+b %04zu", i), "");
    struct names paths = {0};
    assert_ok(objects_list(world->objects, "many", LIST_SHALLOW, &world->arena, &paths));
    assert_int_equal(paths.count, count);
    for (size_t i = 0; i < count; i++)
        assert_string_equal(paths.items[i], arena_format(&world->arena, "many/a+b %04zu", i));
}

static void test_names_stay_text(void **state) {
    struct world *world = *state;
    static const char *const names[] = {
        "day=2026-01-31", "a b+c",  "100%",  "%2F..%2F", "q?op=DELETE&x=1#y",
        "<a>&'\"",        "é東京😀", "a;b,c", "[x]{y}*",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *location = arena_format(&world->arena, "%s/%s", world->root, names[i]);
        const char *path = arena_format(&world->arena, "%s/%s", names[i], names[i]);
        struct objects *objects = open_at(world, location);
        assert_ok(objects_create(objects, path, slice_of_text(names[i])));
        assert_holds(objects, path, slice_of_text(names[i]));
        assert_lists(objects, names[i], LIST_SHALLOW, arena_format(&world->arena, "%s|", path));
        assert_ok(objects_remove(objects, path));
        assert_lists(objects, "", LIST_DEEP, "");
        objects_close(objects);
    }
}

static void test_no_path_leaves_the_location(void **state) {
    struct world *world = *state;
    static const char *const paths[] = {"",     "..", "../x", "a/../../x", "/x",
                                        "a//b", "a/", "./a",  "a\nb",      "\xff"};
    struct upload *upload = NULL;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        assert_fails(objects_put(world->objects, paths[i], (struct slice){0}), ERR_INVALID, "path");
        assert_fails(objects_remove(world->objects, paths[i]), ERR_INVALID, "path");
        assert_fails(upload_begin(world->objects, paths[i], &upload), ERR_INVALID, "path");
    }
    assert_fails(objects_list(world->objects, "..", LIST_DEEP, &world->arena, &(struct names){0}),
                 ERR_INVALID, "path");
}

static void test_an_upload_appears_whole_at_its_end(void **state) {
    struct world *world = *state;
    struct objects *objects = world->objects;
    static const size_t sizes[] = {0, 1000, PART_BYTES, 2 * PART_BYTES + 1};
    struct slice all = noise(world, 2 * PART_BYTES + 1), before = slice_of_text("old");
    put(objects, "data/a b", "old");
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct upload *upload = NULL;
        assert_ok(upload_begin(objects, "data/a b", &upload));
        for (size_t at = 0, step = 7; at < sizes[i]; at += step, step *= 40)
            assert_ok(upload_append(upload, slice_of(all.data + at, MIN(step, sizes[i] - at))));
        assert_holds(objects, "data/a b", before);
        assert_lists(objects, "", LIST_DEEP, "data/a b|");
        assert_ok(upload_finish(upload));
        before = slice_of(all.data, sizes[i]);
    }
    assert_holds(objects, "data/a b", all);
    uint8_t across[100];
    assert_ok(objects_read(objects, "data/a b", PART_BYTES - 50, across, sizeof across));
    assert_memory_equal(across, all.data + PART_BYTES - 50, sizeof across);
}

static void test_unfinished_uploads_leave_nothing(void **state) {
    struct world *world = *state;
    struct objects *objects = world->objects;
    struct slice part = noise(world, PART_BYTES);
    struct upload *abandoned = NULL, *swept = NULL;
    assert_ok(objects_tidy(objects));
    put(objects, "kept", "x");
    assert_ok(upload_begin(objects, "abandoned", &abandoned));
    assert_ok(upload_begin(objects, "a+b/swept", &swept));
    assert_ok(upload_append(abandoned, part));
    assert_ok(upload_append(swept, part));
    upload_abandon(abandoned);
    if (world->s3) assert_int_equal(sim_s3_counts(world->s3).open_uploads, 1);
    assert_ok(objects_tidy(objects));
    assert_fails(upload_finish(swept), ERR_IO, "swept");
    assert_lists(objects, "", LIST_DEEP, "kept|");
}

static void test_a_purge_spares_the_neighbours(void **state) {
    struct world *world = *state;
    struct objects *all = open_at(world, world->root);
    assert_ok(objects_purge(world->objects));
    put(all, "table2/a", "x");
    put(world->objects, "a", "x");
    put(world->objects, ".b/c/d", "x");
    assert_ok(objects_purge(world->objects));
    assert_lists(all, "", LIST_DEEP, "table2/a|");
    put(world->objects, ".b/c/d", "again");
    assert_lists(all, "", LIST_DEEP, "table/.b/c/d|table2/a|");
    objects_close(all);
}

static void test_a_cancelled_handle_does_nothing(void **state) {
    struct world *world = *state;
    struct upload *upload = NULL;
    put(world->objects, "a", "x");
    assert_ok(upload_begin(world->objects, "b", &upload));
    world->cancelled = true;
    assert_fails(upload_finish(upload), ERR_CANCELLED, "");
    assert_fails(objects_put(world->objects, "c", (struct slice){0}), ERR_CANCELLED, "");
    assert_fails(objects_remove(world->objects, "a"), ERR_CANCELLED, "");
    assert_fails(objects_purge(world->objects), ERR_CANCELLED, "");
    world->cancelled = false;
    assert_lists(world->objects, "", LIST_DEEP, "a|");
}

static int run_on(const char *name, CMFixtureFunction start) {
#define TEST(test) cmocka_unit_test_setup_teardown(test, start, stop)
    const struct CMUnitTest tests[] = {
        TEST(test_files_are_written_replaced_and_removed),
        TEST(test_ranges_are_read_exactly_or_not_at_all),
        TEST(test_a_creation_wins_once_and_may_be_repeated),
        TEST(test_a_race_has_one_winner),
        TEST(test_listings_are_sorted_and_keep_to_their_folder),
        TEST(test_a_long_listing_is_whole),
        TEST(test_names_stay_text),
        TEST(test_no_path_leaves_the_location),
        TEST(test_an_upload_appears_whole_at_its_end),
        TEST(test_unfinished_uploads_leave_nothing),
        TEST(test_a_purge_spares_the_neighbours),
        TEST(test_a_cancelled_handle_does_nothing),
    };
    printf("On %s:\n", name);
    return cmocka_run_group_tests_name(name, tests, NULL, NULL);
}

int main(int argc, char **argv) {
    static char folder[] = "/tmp/puku-objects-XXXXXX";
    real_root = argc > 1 ? argv[1] : mkdtemp(folder);
    CHECK(real_root);
    int failures = run_on(real_root, start_real);
    if (argc > 1) return failures;
    failures += rmdir(folder) != 0;
    return failures + run_on("a simulated folder", start_sim_folder) +
           run_on("the simulated S3", start_sim_s3);
}
