#include "base/address.h"
#include "base/alloc.h"
#include "base/checksum.h"
#include "base/id.h"
#include "base/ip.h"
#include "base/log.h"
#include "base/timestamp.h"
#include "base/utf8.h"
#include "tests/unit/test.h"

static void test_reader_gives_back_what_was_put_and_notices_every_cut(void **state UNUSED) {
    struct buffer out CLEANUP(buffer_release) = {0};
    put_varint(&out, UINT64_MAX);
    put_u32le(&out, 7);
    put_sized(&out, slice_of_text("puku"));
    for (size_t size = 0; size <= out.size; size++) {
        struct reader in = {.rest = slice_of(out.data, size)};
        uint64_t big = read_varint(&in), seven = read_u32le(&in);
        struct slice text = read_sized(&in);
        assert_int_equal(in.overrun, size < out.size);
        if (!in.overrun)
            assert_true(big == UINT64_MAX && seven == 7 &&
                        slice_equal(text, slice_of_text("puku")));
    }
}

static void test_a_count_cannot_exceed_the_bytes_left(void **state UNUSED) {
    struct reader in = {.rest = slice_of_text("\003xyzzy")};
    assert_int_equal(read_count(&in, 2), 0);
    assert_true(in.overrun);
}

static void test_addresses(void **state UNUSED) {
    static const struct {
        const char *text, *formatted;
    } cases[] = {
        {"db1:80", "db1:80"},
        {" db1 ", "db1:7051"},
        {"[::1]:9", "[::1]:9"},
        {"[::1]", "[::1]:7051"},
        {"", NULL},
        {":80", NULL},
        {"db1:", NULL},
        {"db1:65536", NULL},
        {"::1", NULL},
        {"a b:1", NULL},
        {"http://db1:80", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address address;
        struct error *err = address_parse(slice_of_text(cases[i].text), 7051, &address);
        if (cases[i].formatted) {
            assert_ok(err);
            assert_string_equal(address_format(&address).text, cases[i].formatted);
        } else {
            assert_fails(err, ERR_INVALID, "host:port");
        }
    }
    struct address *list AUTO_FREE = NULL;
    size_t count;
    assert_fails(address_parse_list("a:1,", 0, &list, &count), ERR_INVALID, "host:port");
    assert_fails(address_parse_list("a,7051", 0, &list, &count), ERR_INVALID, "127.0.0.1:7051");
    assert_ok(address_parse_list("a:1, b", 2, &list, &count));
    assert_int_equal(count, 2);
    assert_string_equal(address_format(&list[1]).text, "b:2");
}

static void test_ids_are_32_hex_digits(void **state UNUSED) {
    const char *text = "00ff1020a0b0c0d0e0f0010203040506";
    struct id id;
    assert_true(id_parse(slice_of_text(text), &id));
    assert_string_equal(id_format(id).text, text);
    assert_false(id_parse(slice_of(text, 31), &id));
    assert_false(id_parse(slice_of(text + 1, 32), &id));
}

static void test_a_timestamp_reads_as_utc(void **state UNUSED) {
    assert_string_equal(timestamp_format(timestamp_from_us(86400250000) + 7).text,
                        "1970-01-02T00:00:00.250000Z");
}

static void test_utf8(void **state UNUSED) {
    static const char *const good[] = {"", "plain text of some length", "é€😀", "\xf4\x8f\xbf\xbf"};
    static const char *const bad[] = {
        "\x80", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "eight by\xe2\x82", "seven b\xff"};
    for (size_t i = 0; i < COUNT_OF(good); i++) assert_true(utf8_is_valid(slice_of_text(good[i])));
    for (size_t i = 0; i < COUNT_OF(bad); i++) assert_false(utf8_is_valid(slice_of_text(bad[i])));
}

/* XXH3's published value for no input. Files depend on this being the function in use. */
static void test_the_checksum_is_xxh3(void **state UNUSED) {
    assert_int_equal(checksum(slice_of("", 0)), 0x2d06800538d394c2);
}

static void keep_line(void *arg, enum log_level level UNUSED, const char *line) {
    buffer_format(arg, "%s", line);
}

static void test_a_logged_name_cannot_forge_a_line(void **state UNUSED) {
    struct buffer lines CLEANUP(buffer_release) = {0};
    log_set_sink(keep_line, &lines);
    log_failure(LOG_WARN, error_wrap(error_new(ERR_IO, "a\nb"), "table"), "drop");
    log_set_sink(NULL, NULL);
    assert_string_equal((char *)lines.data, "drop: table: a?b");
}

static void test_subnets(void **state UNUSED) {
    static const struct {
        const char *subnet, *inside, *outside;
    } cases[] = {
        {"10.1.0.0/16", "10.1.255.255", "10.2.0.0"},
        {"10.1.0.128/25", "::ffff:10.1.0.128", "10.1.0.127"},
        {"10.1.0.1", "10.1.0.1", "10.1.0.0"},
        {"0.0.0.0/0", "255.0.0.1", "::1"},
        {"::/0", "::1", "10.0.0.1"},
        {"fd00::/8", "fdff::1", "fe00::"},
    };
    struct subnet subnet;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct ip inside, outside;
        assert_ok(subnet_parse(cases[i].subnet, &subnet));
        assert_true(ip_parse(cases[i].inside, &inside) && ip_parse(cases[i].outside, &outside));
        if (!subnet_contains(&subnet, inside) || subnet_contains(&subnet, outside) ||
            subnet_contains(&subnet, (struct ip){0}))
            FAIL("%s", cases[i].subnet);
    }
    static const char *const bad[] = {"", "db1/8", "10/8", "10.0.0.0/", "10.0.0.0/33", "::/-1"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(subnet_parse(bad[i], &subnet), ERR_INVALID, "is not a subnet");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_reader_gives_back_what_was_put_and_notices_every_cut),
        cmocka_unit_test(test_a_count_cannot_exceed_the_bytes_left),
        cmocka_unit_test(test_addresses),
        cmocka_unit_test(test_subnets),
        cmocka_unit_test(test_ids_are_32_hex_digits),
        cmocka_unit_test(test_a_timestamp_reads_as_utc),
        cmocka_unit_test(test_utf8),
        cmocka_unit_test(test_the_checksum_is_xxh3),
        cmocka_unit_test(test_a_logged_name_cannot_forge_a_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
