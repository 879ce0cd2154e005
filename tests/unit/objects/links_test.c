/* What only a real folder can hold. */
#include <unistd.h>

#include "base/uv/env_uv.h"
#include "lake/store/objects.h"
#include "tests/unit/test.h"

static void test_a_purge_follows_no_symbolic_link(void **state UNUSED) {
    char root[] = "/tmp/puku-links-XXXXXX";
    assert_non_null(mkdtemp(root));
    char *table_path AUTO_FREE = xformat("%s/table", root);
    char *link_path AUTO_FREE = xformat("%s/table/link", root);
    struct env *env = NULL;
    struct objects *all = NULL, *table = NULL;
    assert_ok(env_uv_start(&(struct env_uv_options){.loops = 1}, &env));
    assert_ok(objects_open(env, root, NULL, &all));
    assert_ok(objects_open(env, table_path, NULL, &table));
    assert_ok(objects_put(all, "other/kept", (struct slice){0}));
    assert_ok(objects_put(table, "gone", (struct slice){0}));
    assert_int_equal(symlink("../other", link_path), 0);

    bool is_kept = false;
    assert_ok(objects_purge(table));
    assert_ok(objects_exists(all, "other/kept", &is_kept));
    assert_true(is_kept);
    assert_int_not_equal(access(table_path, F_OK), 0);

    assert_ok(objects_purge(all));
    objects_close(table);
    objects_close(all);
    env_uv_stop(env);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_a_purge_follows_no_symbolic_link)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
