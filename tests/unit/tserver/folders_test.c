#include "base/files.h"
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
    folder_list found = {0};
    folders_recover(server, &found);

    size_t counts[3] = {0};
    struct folder folder = {0};
    for (size_t i = 0; i < 6; i++) {
        folder.tablet = id_random(env);
        assert_ok(folders_choose(server, &folder.dir));
        char *path AUTO_FREE = folder_path(server->identity, folder);
        assert_ok(files_make_dirs(env, path));
        counts[folder.dir]++;
    }
    assert_memory_equal(counts, ((size_t[]){2, 2, 2}), sizeof counts);
    sim_set_disk_size(machine, 0);
    assert_fails(folders_choose(server, &folder.dir), ERR_NO_SPACE, "free space");
    sim_free(sim);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_new_replicas_spread_over_folders_until_the_space_is_gone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
