#include "base/alloc.h"
#include "lake/avro/avro.h"
#include "tests/unit/test.h"

#define BYTES(text) slice_of(text, sizeof(text) - 1)

/* The small ones are the examples of Avro's specification. */
static void test_longs_are_zigzag_varints(void **state UNUSED) {
    const struct {
        int64_t value;
        struct slice bytes;
    } cases[] = {
        {0, BYTES("\x00")},
        {-1, BYTES("\x01")},
        {1, BYTES("\x02")},
        {-64, BYTES("\x7f")},
        {64, BYTES("\x80\x01")},
        {INT64_MAX, BYTES("\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01")},
        {INT64_MIN, BYTES("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer out CLEANUP(buffer_release) = {0};
        avro_put_long(&out, cases[i].value);
        assert_slice_equal(buffer_slice(&out), cases[i].bytes);
        assert_int_equal(avro_read_long(&(struct reader){.rest = cases[i].bytes}), cases[i].value);
    }
}

static void test_arrays_come_in_blocks(void **state UNUSED) {
    const struct {
        const char *name;
        struct slice bytes;
        int64_t sum;
        bool overrun;
    } cases[] = {
        {"empty", BYTES("\x00"), 0, false},
        {"two blocks", BYTES("\x04\x06\x36\x02\x02\x00"), 31, false},
        {"a block with its size", BYTES("\x03\x04\x06\x36\x00"), 30, false},
        {"no end", BYTES("\x02\x06"), 3, true},
        {"the least count", BYTES("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x00\x00"), 0, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct reader in = {.rest = cases[i].bytes};
        int64_t sum = 0;
        for (size_t left = 0; avro_read_more(&in, &left);) sum += avro_read_long(&in);
        if (sum != cases[i].sum || in.overrun != cases[i].overrun) FAIL("%s", cases[i].name);
    }
}

static void write_words(struct buffer *file) {
    avro_container_write(file, "\"string\"", &(struct avro_property){"mine", BYTES("a\0b")}, 1,
                         BYTES("\x06one\x06two"), 2);
}

static struct error *read_words(struct slice file, struct buffer *words) {
    struct avro_container container;
    TRY(avro_container_open(file, &container));
    while (avro_container_next(&container)) put_bytes(words, avro_read_bytes(&container.record));
    return avro_container_check(&container);
}

static void test_a_container_keeps_records_and_properties(void **state UNUSED) {
    struct buffer file CLEANUP(buffer_release) = {0};
    struct buffer words CLEANUP(buffer_release) = {0};
    write_words(&file);
    assert_ok(read_words(buffer_slice(&file), &words));
    assert_slice_equal(buffer_slice(&words), BYTES("onetwo"));

    struct avro_container container;
    assert_ok(avro_container_open(buffer_slice(&file), &container));
    assert_slice_equal(avro_container_property(&container, "mine"), BYTES("a\0b"));
    assert_slice_equal(avro_container_property(&container, "avro.schema"), BYTES("\"string\""));
    assert_int_equal(avro_container_property(&container, "other").size, 0);

    memcpy(memmem(file.data, file.size, "null", 4), "zstd", 4);
    assert_fails(read_words(buffer_slice(&file), &words), ERR_UNSUPPORTED, "compressed");
}

static void test_a_cut_container_is_refused(void **state UNUSED) {
    struct buffer file CLEANUP(buffer_release) = {0};
    struct buffer words CLEANUP(buffer_release) = {0};
    write_words(&file);
    size_t header_size = file.size - (1 + 1 + 8 + 16);
    for (size_t size = 1; size < file.size; size++) {
        uint8_t *cut AUTO_FREE = xmemdup(file.data, size);
        if (size == header_size)
            assert_ok(read_words(slice_of(cut, size), &words));
        else
            assert_fails(read_words(slice_of(cut, size), &words), ERR_CORRUPT, "Avro");
    }
    assert_int_equal(words.size, 0);
    file.data[header_size] = 2; /* One record, where there are two. */
    assert_fails(read_words(buffer_slice(&file), &words), ERR_CORRUPT, "do not fit");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_longs_are_zigzag_varints),
        cmocka_unit_test(test_arrays_come_in_blocks),
        cmocka_unit_test(test_a_container_keeps_records_and_properties),
        cmocka_unit_test(test_a_cut_container_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
