#include <arpa/inet.h>
#include <unistd.h>

#include <puku.h>

#include "base/alloc.h"
#include "tests/unit/test.h"

static void assert_cannot_connect(const char *masters, puku_code code, const char *phrase) {
    puku_options *options = puku_options_new();
    puku_options_set_connect_timeout_ms(options, 100);
    puku_client *client;
    puku_error *error = puku_connect(masters, options, &client);
    assert_null(client);
    assert_int_equal(puku_error_code(error), code);
    if (!strstr(puku_error_message(error), phrase)) FAIL("%s", puku_error_message(error));
    puku_error_free(error);
    puku_options_free(options);
}

static void test_a_bad_list_of_masters_is_refused(void **state UNUSED) {
    assert_cannot_connect(NULL, PUKU_INVALID, "no masters");
    assert_cannot_connect("", PUKU_INVALID, "could not connect");
    assert_cannot_connect("127.0.0.1:99999", PUKU_INVALID, "99999");
}

static void test_a_master_that_is_down_or_silent_times_out(void **state UNUSED) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int held = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(held, (struct sockaddr *)&address, size), 0);
    assert_int_equal(getsockname(held, (struct sockaddr *)&address, &size), 0);
    char *master AUTO_FREE = xformat("127.0.0.1:%d", ntohs(address.sin_port));
    assert_cannot_connect(master, PUKU_TIMEOUT, master);
    assert_int_equal(listen(held, 1), 0);
    assert_cannot_connect(master, PUKU_TIMEOUT, master);
    close(held);
}

static void test_null_may_be_freed(void **state UNUSED) {
    puku_client_close(NULL);
    puku_table_close(NULL);
    puku_options_free(NULL);
    puku_names_free(NULL);
    puku_servers_free(NULL);
    puku_spec_free(NULL);
    puku_layout_free(NULL);
    puku_row_free(NULL);
    puku_scanner_free(NULL);
    assert_int_equal(puku_error_code(puku_session_close(NULL)), PUKU_OK);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_bad_list_of_masters_is_refused),
        cmocka_unit_test(test_a_master_that_is_down_or_silent_times_out),
        cmocka_unit_test(test_null_may_be_freed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
