/* Readiness while replicas open. Only here can a start be made slow. */
#include "tests/unit/tserver/rig.h"

enum { STALL_MS = 4000 };

struct page {
    char text[32 << 10];
    size_t size;
    bool is_whole;
};

static uint8_t *on_space(void *arg, size_t *size) {
    struct page *page = arg;
    *size = sizeof page->text - 1 - page->size;
    return (uint8_t *)page->text + page->size;
}

static void on_received(void *arg, size_t size) {
    ((struct page *)arg)->size += size;
}

static void on_closed(void *arg, struct error *err) {
    error_free(err);
    ((struct page *)arg)->is_whole = true;
}

static void on_written(void *arg UNUSED, struct error *err) {
    assert_ok(err);
}

static void assert_page(struct rig *rig, struct env *env, const char *path, const char *status,
                        const char *phrase) {
    static const struct stream_handler handler = {on_space, on_received, on_closed};
    struct page *page = ARENA_NEW(&rig->arena, struct page, 1);
    struct slice request = slice_of_text(
        arena_format(&rig->arena, "GET %s HTTP/1.1\r\nConnection: close\r\n\r\n", path));
    struct stream *stream = env_connect(env, &tserver_server(rig->tserver)->http_address);
    memset(page, 0, sizeof *page);
    stream_start(stream, &handler, page);
    stream_write(stream, &request, 1, on_written, NULL);
    assert_true(sim_run_until(rig->sim, &page->is_whole, 500));
    if (!strstr(page->text, status) || !strstr(page->text, phrase))
        FAIL("%s gave: %s", path, page->text);
}

static struct error *fail_slowly(void *arg, enum sim_file_call call, const char *path) {
    if (call != SIM_READ || !strstr(path, ".rows")) return NULL;
    sim_stall(arg, STALL_MS);
    return error_new(ERR_CORRUPT, "the test says so");
}

static void test_a_server_is_ready_once_its_replicas_have_opened_or_failed(void **state) {
    struct rig *rig = *state;
    struct env *asker = sim_boot(sim_add_machine(rig->sim, "supervisor", 1));
    Puku__TabletRequest flush = PUKU__TABLET_REQUEST__INIT;
    flush.tablet_id = pb_id(&tablet);
    assert_ok(write_rows(rig, OP_INSERT, 1, NULL));
    assert_ok(call(rig, &RPC_FLUSH, &flush, NULL));
    sim_crash(rig->machine, SIM_POWER_CUT);
    sim_set_disk_faults(rig->machine, fail_slowly, rig->sim);
    boot(rig);

    assert_page(rig, asker, "/readyz", "HTTP/1.1 503", "its replicas are opening");
    assert_page(rig, asker, "/healthz", "HTTP/1.1 200", "ok");
    assert_page(rig, asker, "/metrics", "HTTP/1.1 200", "\npuku_failed_replicas 0\n");
    sim_run_for(rig->sim, STALL_MS);
    assert_page(rig, asker, "/readyz", "HTTP/1.1 200", "ok");
    assert_page(rig, asker, "/metrics", "HTTP/1.1 200", "\npuku_failed_replicas 1\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            test_a_server_is_ready_once_its_replicas_have_opened_or_failed, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
