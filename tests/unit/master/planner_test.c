/* The balancer's planner, against brute force where that is possible and against bounds beyond. */
#include "base/random.h"
#include "master/balance/planner.h"
#include "tests/unit/test.h"

enum { MAX_SERVERS = 100 };

static const char *const RACKS[] = {"a", "b", "c", "d", "e"};

struct world {
    struct random random;
    struct arena arena;
    struct board_server servers[MAX_SERVERS];
    struct board board;
    bool uneven; /* The rack rule keeps some table from being even. */
};

static void world_release(struct world *world) {
    arena_release(&world->arena);
}

static uint32_t draw(struct world *world, size_t low, size_t high) {
    return (uint32_t)(low + random_below(&world->random, high - low + 1));
}

static bool holds(const struct board_tablet *tablet, uint32_t server) {
    for (size_t i = 0; i < tablet->replica_count; i++)
        if (tablet->replicas[i].server == server) return true;
    return false;
}

struct shape {
    size_t servers, racks, tablets;
    size_t filled;        /* Only this many of the servers have replicas. */
    uint32_t replication; /* 0: each table has its own. */
    size_t range_size;    /* On average, as is the number of ranges in a table. */
    size_t table_size;
};

static void populate(struct world *world, struct shape shape) {
    for (size_t i = 0; i < shape.servers; i++)
        world->servers[i] = (struct board_server){RACKS[draw(world, 0, shape.racks - 1)], false};
    world->board =
        (struct board){world->servers, shape.servers,
                       ARENA_NEW(&world->arena, struct board_tablet, shape.tablets), shape.tablets};
    struct board_tablet next = {0};
    for (size_t i = 0; i < shape.tablets; i++) {
        bool new_range = random_one_in(&world->random, shape.range_size);
        next.range += new_range;
        if (i == 0 || (new_range && random_one_in(&world->random, shape.table_size))) {
            next.table++;
            next.replication =
                shape.replication ?: 1 + 2 * draw(world, 0, MIN((shape.filled - 1) / 2, 3));
            world->uneven |= !board_allows_even(&world->board, next.replication);
        }
        struct board_tablet *tablet = &world->board.tablets[i];
        *tablet = next;
        while (tablet->replica_count < tablet->replication) {
            uint32_t server = draw(world, 0, shape.filled - 1);
            if (!holds(tablet, server)) tablet->replicas[tablet->replica_count++].server = server;
        }
        tablet->leader = tablet->replicas[0].server;
    }
}

static struct board copy_of(struct world *world) {
    struct board copy = world->board;
    copy.tablets = ARENA_NEW(&world->arena, struct board_tablet, copy.tablet_count);
    memcpy(copy.tablets, world->board.tablets, copy.tablet_count * sizeof *copy.tablets);
    return copy;
}

/* Measures */

enum level { TABLES, CLUSTER, RANGES, LEVEL_COUNT };

struct measure {
    size_t skews[LEVEL_COUNT];   /* The worst. */
    size_t squares[LEVEL_COUNT]; /* The sum, which is least where counts are the most even. */
    size_t least_moves[LEVEL_COUNT];
};

static void measure_scope(const struct board *board, enum subject subject, size_t first, size_t end,
                          enum level level, struct measure *measure) {
    uint32_t counts[MAX_SERVERS];
    size_t servers = board->server_count, total = 0, low = SIZE_MAX, high = 0, over = 0, under = 0;
    CHECK(servers > 0);
    memset(counts, 0, servers * sizeof *counts);
    board_count(board, subject, first, end, counts);
    for (size_t i = 0; i < servers; i++) total += counts[i];
    for (size_t i = 0; i < servers; i++) {
        low = MIN(low, counts[i]);
        high = MAX(high, counts[i]);
        over += counts[i] - MIN(counts[i], DIV_CEIL(total, servers));
        under += total / servers - MIN(counts[i], total / servers);
        measure->squares[level] += (size_t)counts[i] * counts[i];
    }
    measure->skews[level] = MAX(measure->skews[level], high - low);
    measure->least_moves[level] += MAX(over, under);
}

static struct measure measure(const struct board *board, enum subject subject) {
    struct measure measure = {0};
    measure_scope(board, subject, 0, board->tablet_count, CLUSTER, &measure);
    for (size_t i = 0, end; i < board->tablet_count; i = end)
        measure_scope(board, subject, i, end = board_table_end(board, i), TABLES, &measure);
    for (size_t i = 0, end; i < board->tablet_count; i = end)
        measure_scope(board, subject, i, end = board_range_end(board, i), RANGES, &measure);
    return measure;
}

static bool is_even(struct measure measure) {
    return measure.skews[TABLES] <= 1 && measure.skews[CLUSTER] <= 1 && measure.skews[RANGES] <= 1;
}

static uint32_t set_of(const struct board_tablet *tablet) {
    uint32_t set = 0;
    for (size_t i = 0; i < tablet->replica_count; i++) set |= 1U << tablet->replicas[i].server;
    return set;
}

/* The lower the better: first by the racks that go unused, then by the size of a majority. */
static int crowding(const struct board *board, uint32_t set) {
    int in_rack[COUNT_OF(RACKS)] = {0}, unused = 0, most = __builtin_popcount(set) / 2;
    for (size_t i = 0; i < board->server_count; i++)
        in_rack[board->servers[i].rack[0] - 'a'] += (int)(set >> i & 1);
    for (size_t i = 0; i < COUNT_OF(RACKS); i++) {
        unused += in_rack[i] == 0;
        most = MAX(most, in_rack[i]);
    }
    return unused * RAFT_MAX_MEMBERS + most;
}

static int least_crowding(const struct board *board, uint32_t replicas) {
    int least = INT32_MAX;
    for (uint32_t set = 0; set < 1U << board->server_count; set++)
        if (__builtin_popcount(set) == (int)replicas) least = MIN(least, crowding(board, set));
    return least;
}

/* Brute force */

struct search {
    const struct board *before;
    struct board trial;
    enum subject subject;
    int crowding;
    size_t best[LEVEL_COUNT + 1]; /* The least sums of squares in turn, and then the moves. */
    size_t least_skews[LEVEL_COUNT], fewest_to_even;
};

static void judge(struct search *search, size_t moves) {
    struct measure found = measure(&search->trial, search->subject);
    size_t score[] = {found.squares[TABLES], found.squares[CLUSTER], found.squares[RANGES], moves};
    size_t i = 0;
    while (i < LEVEL_COUNT && score[i] == search->best[i]) i++;
    if (score[i] < search->best[i]) memcpy(search->best, score, sizeof score);
    for (i = 0; i < LEVEL_COUNT; i++)
        search->least_skews[i] = MIN(search->least_skews[i], found.skews[i]);
    if (is_even(found)) search->fewest_to_even = MIN(search->fewest_to_even, moves);
}

static void try_all(struct search *search, size_t index, size_t moves) {
    if (index == search->trial.tablet_count) {
        judge(search, moves);
        return;
    }
    const struct board_tablet *before = &search->before->tablets[index];
    struct board_tablet *tablet = &search->trial.tablets[index];
    for (size_t i = 0; search->subject == SUBJECT_LEADERS && i < tablet->replica_count; i++) {
        tablet->leader = tablet->replicas[i].server;
        try_all(search, index + 1, moves + (tablet->leader != before->leader));
    }
    size_t servers = search->trial.server_count;
    for (uint32_t set = 0; search->subject == SUBJECT_REPLICAS && set < 1U << servers; set++) {
        if (__builtin_popcount(set) != (int)tablet->replication ||
            crowding(&search->trial, set) != search->crowding)
            continue;
        tablet->replica_count = 0;
        for (uint32_t server = 0; server < servers; server++)
            if (set >> server & 1) tablet->replicas[tablet->replica_count++].server = server;
        try_all(search, index + 1, moves + (size_t)__builtin_popcount(set & ~set_of(before)));
    }
}

static struct search brute_force(struct world *world, enum subject subject) {
    struct search search = {
        &world->board, copy_of(world),
        subject,       least_crowding(&world->board, world->board.tablets[0].replication),
        {SIZE_MAX},    {SIZE_MAX, SIZE_MAX, SIZE_MAX},
        SIZE_MAX};
    try_all(&search, 0, 0);
    return search;
}

static void test_replicas_match_brute_force(void **state UNUSED) {
    size_t even = 0, uneven = 0;
    for (uint64_t seed = 0; seed < 400; seed++) {
        struct world world CLEANUP(world_release) = {.random = {seed}};
        size_t servers = draw(&world, 4, 6);
        uint32_t replication = (uint32_t[]){1, 3, 3, 3, servers == 6 ? 5 : 3}[seed % 5];
        size_t tablets = draw(&world, 2, replication == 3 ? 10 - servers - servers / 5 : 5);
        populate(&world, (struct shape){servers, draw(&world, 1, 4), tablets,
                                        draw(&world, replication, servers), replication, 2, 2});
        struct search best = brute_force(&world, SUBJECT_REPLICAS);
        size_t moves = board_balance(&world.board, SUBJECT_REPLICAS, &world.arena).count;
        struct measure after = measure(&world.board, SUBJECT_REPLICAS);
        assert_memory_equal(after.skews, best.least_skews, sizeof after.skews);
        if (best.fewest_to_even != SIZE_MAX) assert_int_equal(moves, best.fewest_to_even);
        even += best.fewest_to_even != SIZE_MAX && moves > 0;
        uneven += best.fewest_to_even == SIZE_MAX;
    }
    assert_true(even > 100 && uneven > 10);
}

static void test_leaders_match_brute_force(void **state UNUSED) {
    size_t even = 0, uneven = 0;
    for (uint64_t seed = 0; seed < 600; seed++) {
        struct world world CLEANUP(world_release) = {.random = {seed}};
        size_t servers = draw(&world, 3, 4 + seed % 3);
        populate(&world, (struct shape){servers, 1, draw(&world, 2, 7), draw(&world, 3, servers),
                                        seed % 2 ? 3 : 0, 3, 2});
        struct search best = brute_force(&world, SUBJECT_LEADERS);
        size_t moves = board_balance(&world.board, SUBJECT_LEADERS, &world.arena).count;
        struct measure after = measure(&world.board, SUBJECT_LEADERS);
        assert_memory_equal(after.squares, best.best, sizeof after.squares);
        assert_int_equal(moves, best.best[LEVEL_COUNT]);
        *(is_even(after) ? &even : &uneven) += moves > 0;
    }
    assert_true(even > 100 && uneven > 50);
}

/* Larger clusters */

static struct shape any_shape(struct world *world, size_t racks) {
    size_t servers = draw(world, 1, 10);
    return (struct shape){servers,
                          racks,
                          draw(world, 1, 120),
                          draw(world, 1, servers),
                          0,
                          draw(world, 1, 20),
                          draw(world, 1, 6)};
}

static void test_all_ends_even_and_within_the_rack_rule(void **state UNUSED) {
    for (uint64_t seed = 0; seed < 500; seed++) {
        struct world world CLEANUP(world_release) = {.random = {seed}};
        populate(&world, any_shape(&world, 1 + seed % 5));
        struct board *board = &world.board;
        struct measure before = measure(board, SUBJECT_REPLICAS);
        size_t moves = board_balance(board, SUBJECT_REPLICAS, &world.arena).count;
        int least[RAFT_MAX_MEMBERS] = {0};
        for (size_t i = 0; i < board->tablet_count; i++) {
            const struct board_tablet *tablet = &board->tablets[i];
            int *wanted = &least[tablet->replication];
            if (!*wanted) *wanted = least_crowding(board, tablet->replication);
            assert_int_equal(__builtin_popcount(set_of(tablet)), tablet->replication);
            assert_int_equal(crowding(board, set_of(tablet)), *wanted);
        }
        if (world.uneven) continue;
        assert_true(is_even(measure(board, SUBJECT_REPLICAS)));
        for (size_t i = 0; i < LEVEL_COUNT; i++) assert_true(moves >= before.least_moves[i]);
        board_balance(board, SUBJECT_LEADERS, &world.arena);
        assert_in_range(measure(board, SUBJECT_LEADERS).skews[TABLES], 0, 1);
    }
}

/* With one range and no racks, any server that has too many can give to any that has too few. */
static void test_one_range_meets_the_lower_bound(void **state UNUSED) {
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct world world CLEANUP(world_release) = {.random = {seed}};
        size_t servers = draw(&world, 3, 40);
        populate(&world, (struct shape){servers, 1, draw(&world, 1, 300), draw(&world, 3, servers),
                                        3, SIZE_MAX, SIZE_MAX});
        size_t bound = measure(&world.board, SUBJECT_REPLICAS).least_moves[TABLES];
        assert_int_equal(board_balance(&world.board, SUBJECT_REPLICAS, &world.arena).count, bound);
        board_balance(&world.board, SUBJECT_LEADERS, &world.arena);
        assert_true(is_even(measure(&world.board, SUBJECT_LEADERS)));
    }
}

static void test_a_new_plan_has_the_moves_that_were_left(void **state UNUSED) {
    for (uint64_t seed = 0; seed < 300; seed++) {
        struct world world CLEANUP(world_release) = {.random = {seed}};
        populate(&world, any_shape(&world, 1 + seed % 5));
        enum subject subject = seed % 2 ? SUBJECT_LEADERS : SUBJECT_REPLICAS;
        world.servers[0].leads_nothing = seed % 3 == 0;
        for (size_t left = SIZE_MAX; left > 0;) {
            struct board copy = copy_of(&world);
            struct board_moves moves = board_balance(&copy, subject, &world.arena);
            if (left != SIZE_MAX) assert_int_equal(moves.count, left);
            left = moves.count;
            for (size_t i = 0; i < moves.count; i++) {
                if (moves.count > 3 && random_one_in(&world.random, 2)) continue;
                const struct board_tablet *tablet = &world.board.tablets[moves.items[i].tablet];
                int was = crowding(&world.board, set_of(tablet));
                board_apply(&world.board, subject, moves.items[i]);
                if (was == crowding(&copy, set_of(&copy.tablets[moves.items[i].tablet])))
                    assert_int_equal(crowding(&world.board, set_of(tablet)), was);
                left--;
            }
        }
        assert_int_equal(board_balance(&world.board, subject, &world.arena).count, 0);
    }
}

static void test_only_the_fit_lead_and_the_fixed_stay(void **state UNUSED) {
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct world world CLEANUP(world_release) = {.random = {seed}};
        populate(&world, (struct shape){6, 2, 40, 5, 3, 5, 3});
        struct board *board = &world.board;
        for (size_t i = 0; i < board->tablet_count; i++) board->tablets[i].fixed = i % 4 == 0;
        struct board before = copy_of(&world);
        board_balance(board, SUBJECT_REPLICAS, &world.arena);
        world.servers[1].leads_nothing = true;
        for (size_t i = 1; i < board->tablet_count; i += 2)
            board->tablets[i].replicas[0].cannot_lead = true;
        board_balance(board, SUBJECT_LEADERS, &world.arena);
        for (size_t i = 0; i < board->tablet_count; i++) {
            const struct board_tablet *tablet = &board->tablets[i];
            if (tablet->fixed)
                assert_memory_equal(tablet, &before.tablets[i], sizeof *tablet);
            else
                assert_true(holds(tablet, tablet->leader) && tablet->leader != 1 &&
                            (i % 2 == 0 || tablet->leader != tablet->replicas[0].server));
        }
    }
}

static size_t count_steps(struct board *board, enum subject subject) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct planner *planner = planner_new(board, subject, &arena);
    struct board_moves moves;
    size_t steps = 1;
    while (!planner_step(planner, &moves)) steps++;
    for (size_t i = 0; i < moves.count; i++) board_apply(board, subject, moves.items[i]);
    return steps;
}

static void test_steps_are_few_however_many_the_moves(void **state UNUSED) {
    struct world world CLEANUP(world_release) = {.random = {1}};
    populate(&world, (struct shape){40, 4, 3000, 20, 3, 16, 10});
    for (size_t i = 0; i < 40; i++) world.servers[i].rack = RACKS[i % 4];
    assert_in_range(count_steps(&world.board, SUBJECT_LEADERS), 2, 100);
    for (enum subject subject = SUBJECT_REPLICAS; subject <= SUBJECT_LEADERS; subject++) {
        assert_in_range(count_steps(&world.board, subject), 2, 100);
        assert_true(is_even(measure(&world.board, subject)));
        assert_int_equal(count_steps(&world.board, subject), 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_replicas_match_brute_force),
        cmocka_unit_test(test_leaders_match_brute_force),
        cmocka_unit_test(test_all_ends_even_and_within_the_rack_rule),
        cmocka_unit_test(test_one_range_meets_the_lower_bound),
        cmocka_unit_test(test_a_new_plan_has_the_moves_that_were_left),
        cmocka_unit_test(test_only_the_fit_lead_and_the_fixed_stay),
        cmocka_unit_test(test_steps_are_few_however_many_the_moves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
