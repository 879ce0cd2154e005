#include "base/sim/sim.h"
#include "tests/unit/test.h"
#include "tserver/folders.h"

static void test_new_replicas_spread_over_folders_until_the_space_is_gone(void **state UNUSED) {
    struct sim *sim = sim_new(1);
    struct sim_machine *machine = sim_add_machine(sim, "a", 1);
    struct env *env = sim_boot(machine);
    struct server *server;
    struct server_options options = {
        .dirs = (const char *[]){"/a", "/b", "/c"}, .dir_count = 3, .listen = {"a", 7050}};
    assert_ok(server_open(env, SERVER_TSERVER, &options, &server));
    sim_keep(env, server);

    atomic_size_t counts[3] = {0, 1, 2};
    size_t dir, chosen[3] = {0};
    for (size_t i = 0; i < 6; i++) {
        assert_ok(folders_choose(server, counts, &dir));
        chosen[dir]++;
    }
    assert_memory_equal(chosen, ((size_t[]){3, 2, 1}), sizeof chosen);
    sim_set_disk_size(machine, 0);
    assert_fails(folders_choose(server, counts, &dir), ERR_NO_SPACE, "free space");
    sim_free(sim);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_new_replicas_spread_over_folders_until_the_space_is_gone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
