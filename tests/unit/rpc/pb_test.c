#include "base/random.h"
#include "rpc/method.h"
#include "tests/unit/rpc/hex.h"

/* A scan with a projection, a range, a list, 64-bit numbers and an unknown field. */
#define SCAN                                                                                       \
    "1239 0a027431 10ffffffffffffffff7f 220712016b18052001 31 0102030405060708"                    \
    "6a0a0a016b12050a03000102 6a0b0a01732a060a000a026869 1807 2801 32027171"

static void test_bytes_stay_in_place(void **state UNUSED) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct slice bytes = from_hex(&arena, "0a0161 1a06 1204deadbeef");
    Kudu__WriteRequest *write;
    assert_ok(pb_decode(&kudu__write_request__descriptor, bytes, &arena, (void **)&write));
    assert_ptr_equal(write->ops->rows.data, bytes.data + 7);
    assert_int_equal(write->ops->rows.len, 4);
    assert_false(write->ops->has_indirect);
    assert_int_equal(write->consistency, KUDU__WRITE_REQUEST__CONSISTENCY__CLIENT_PROPAGATED);
}

static void test_lists_come_packed_or_not(void **state UNUSED) {
    struct arena arena CLEANUP(arena_release) = {0};
    Kudu__Partition *partition;
    assert_ok(pb_decode(&kudu__partition__descriptor, from_hex(&arena, "0a03 01ac02 0807"), &arena,
                        (void **)&partition));
    assert_int_equal(partition->n_buckets, 3);
    assert_memory_equal(partition->buckets, ((int32_t[]){1, 300, 7}), 12);
}

static void test_malformed_messages_are_explained(void **state UNUSED) {
    static const struct {
        const ProtobufCMessageDescriptor *type;
        const char *hex, *phrase;
    } cases[] = {
        {&kudu__scan_request__descriptor, "1200", "new_scan: tablet_id is missing"},
        {&kudu__scan_request__descriptor, "0a05 6162", "cut short"},
        {&kudu__scan_request__descriptor, "0801", "scanner_id: wire type 0"},
        {&kudu__scan_request__descriptor, "0b", "garbled"},
        {&kudu__scan_request__descriptor, "0000", "garbled"},
        {&kudu__scan_request__descriptor, "0a ffffffffffffffffff01", "cut short"},
        {&kudu__partition__descriptor, "0a01 80", "list is cut short"},
        {&kudu__status__descriptor, "0801 12026100", "NUL"},
    };
    struct arena arena CLEANUP(arena_release) = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        void *message;
        assert_fails(pb_decode(cases[i].type, from_hex(&arena, cases[i].hex), &arena, &message),
                     ERR_INVALID, cases[i].phrase);
    }
}

static void test_swelling_is_bounded(void **state UNUSED) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct buffer bytes CLEANUP(buffer_release) = {0};
    put_bytes(&bytes, from_hex(&arena, "0a00"));
    for (size_t i = 0; i < 100000; i++) put_u16le(&bytes, 0x006a); /* An empty predicate. */
    void *message;
    assert_fails(pb_decode(&kudu__new_scan__descriptor, buffer_slice(&bytes), &arena, &message),
                 ERR_INVALID, "too many items");
    assert_in_range(arena.footprint, 0, 8 * MIB);
}

/* What we accept of a mutated message, and encode again, protobuf-c reads the same way. */
static void test_mutations_agree_with_protobuf_c(void **state UNUSED) {
    const ProtobufCMessageDescriptor *type = &kudu__scan_request__descriptor;
    struct random random = {1};
    size_t compared = 0, refused = 0;
    for (size_t round = 0; round < 20000; round++) {
        struct arena arena CLEANUP(arena_release) = {0};
        struct slice original = from_hex(&arena, SCAN);
        size_t size = original.size;
        if (random_one_in(&random, 8)) size = 1 + random_below(&random, size);
        uint8_t *bytes AUTO_FREE = xmemdup(original.data, size);
        for (size_t n = random_below(&random, 3); n > 0; n--)
            bytes[random_below(&random, size)] = (uint8_t)random_next(&random);

        void *ours;
        struct error *err = pb_decode(type, slice_of(bytes, size), &arena, &ours);
        refused += err != NULL;
        error_free(err);
        ProtobufCMessage *theirs = err ? NULL : protobuf_c_message_unpack(type, NULL, size, bytes);
        if (!theirs) continue;

        /* Their encoding keeps unknown fields, which a pass through our decoder drops. */
        struct buffer a CLEANUP(buffer_release) = {0}, b CLEANUP(buffer_release) = {0};
        struct buffer via CLEANUP(buffer_release) = {0};
        pb_encode(ours, &a);
        pb_encode(theirs, &via);
        protobuf_c_message_free_unpacked(theirs, NULL);
        assert_ok(pb_decode(type, buffer_slice(&via), &arena, &ours));
        pb_encode(ours, &b);
        assert_slice_equal(buffer_slice(&a), buffer_slice(&b));
        if (slice_equal(slice_of(bytes, size), original))
            assert_int_equal(a.size, original.size - 4);
        compared++;
    }
    assert_true(compared > 5000 && refused > 2000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_bytes_stay_in_place),
        cmocka_unit_test(test_lists_come_packed_or_not),
        cmocka_unit_test(test_malformed_messages_are_explained),
        cmocka_unit_test(test_swelling_is_bounded),
        cmocka_unit_test(test_mutations_agree_with_protobuf_c),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
