#include "client/api/arrow.h"

#include "tests/unit/test.h"

enum { ROWS = 3 };
enum { NUMBERS, OFFSETS, BYTES, VALID, BOOLS, DECIMALS, SIDECARS };

/* A reply of the rows (1, "ab", true, -0.05), (2, NULL, false, 0.00), (3, "c", true, 0.07). */
struct sample {
    struct schema *schema;
    struct blob_slice sidecars[SIDECARS];
    Kudu__ScanReply message;
    struct rpc_reply reply;
    struct arena arena;
};

/* Each sidecar starts that many bytes past a multiple of 32. */
static struct sample *sample_new(size_t misalignment) {
    static const struct column columns[] = {
        {.name = "n", .type = TYPE_INT64},
        {.name = "s", .type = TYPE_STRING, .nullable = true},
        {.name = "b", .type = TYPE_BOOL},
        {.name = "d", .type = TYPE_DECIMAL32, .precision = 4, .scale = 2},
    };
    const struct slice contents[SIDECARS] = {
        slice_of((int64_t[]){1, 2, 3}, 24),
        slice_of((uint32_t[]){0, 2, 2, 3}, 16),
        slice_of("abc", 3),
        slice_of("\5", 1),
        slice_of("\1\0\1", 3),
        slice_of((int32_t[]){-5, 0, 7}, 12),
    };
    struct sample *sample = NEW(struct sample, .message = KUDU__SCAN_REPLY__INIT);
    assert_ok(schema_new(columns, COUNT_OF(columns), 1, &sample->schema));
    struct blob *frame = blob_new(32 * SIDECARS);
    for (size_t i = 0; i < SIDECARS; i++) {
        uint8_t *at = frame->data + 32 * i + misalignment;
        memcpy(at, contents[i].data, contents[i].size);
        sample->sidecars[i] = (struct blob_slice){frame, {at, contents[i].size}};
    }
    Kudu__ColumnBlock *block = pb_new(&sample->arena, &kudu__column_block__descriptor);
    PB_SET(block, row_count, ROWS);
    block->n_columns = COUNT_OF(columns);
    block->columns = pb_new_list(&sample->arena, &kudu__column_block__vector__descriptor, 4);
    PB_SET(block->columns[0], values, NUMBERS);
    PB_SET(block->columns[1], values, OFFSETS);
    PB_SET(block->columns[1], bytes, BYTES);
    PB_SET(block->columns[1], valid, VALID);
    PB_SET(block->columns[2], values, BOOLS);
    PB_SET(block->columns[3], values, DECIMALS);
    sample->message.columns = block;
    sample->reply = (struct rpc_reply){&sample->message, frame, sample->sidecars, SIDECARS};
    return sample;
}

static struct error *read_and_free(struct sample *sample, struct reply_batch **batch) {
    struct error *err =
        reply_batch_read(&sample->reply, (struct scan_columns){sample->schema->columns, 4}, batch);
    blob_unref(sample->reply.frame);
    schema_unref(sample->schema);
    arena_release(&sample->arena);
    free(sample);
    return err;
}

static void export_sample(size_t misalignment, struct ArrowSchema *described,
                          struct ArrowArray *array, const void **numbers) {
    struct sample *sample = sample_new(misalignment);
    struct schema *schema CLEANUP(schema_unref_indirect) = schema_ref(sample->schema);
    *numbers = sample->sidecars[NUMBERS].bytes.data;
    struct reply_batch *batch;
    assert_ok(read_and_free(sample, &batch));
    arrow_export_schema((struct scan_columns){schema->columns, 4}, described);
    arrow_export_batch((struct scan_columns){schema->columns, 4}, batch, array);
    reply_batch_free(batch);
}

static void test_values_are_shared_if_aligned_and_copied_if_not(void **state UNUSED) {
    for (size_t misalignment = 0; misalignment <= 8; misalignment++) {
        struct ArrowSchema schema;
        struct ArrowArray array;
        const void *numbers;
        export_sample(misalignment, &schema, &array, &numbers);
        assert_int_equal(array.children[0]->buffers[1] == numbers, misalignment % 8 == 0);
        assert_int_equal((uintptr_t)array.children[0]->buffers[1] % 8, 0);
        assert_int_equal((uintptr_t)array.children[1]->buffers[1] % 4, 0);
        assert_int_equal(array.children[1]->null_count, 1);

        assert_int_equal(puku_batch_value(&schema, &array, 0, 2).as.integer, 3);
        assert_memory_equal(puku_batch_value(&schema, &array, 1, 0).as.bytes.data, "ab", 2);
        assert_int_equal(puku_batch_value(&schema, &array, 1, 1).kind, PUKU_VALUE_NULL);
        assert_false(puku_batch_value(&schema, &array, 2, 1).as.boolean);
        assert_true(puku_batch_value(&schema, &array, 2, 2).as.boolean);
        puku_value decimal = puku_batch_value(&schema, &array, 3, 0), wanted = puku_decimal(-5, 2);
        assert_int_equal(decimal.scale, 2);
        assert_memory_equal(&decimal.as.decimal, &wanted.as.decimal, sizeof(puku_int128));
        assert_int_equal(puku_batch_value(&schema, &array, 4, 0).kind, PUKU_VALUE_NONE);
        assert_int_equal(puku_batch_value(&schema, &array, 0, ROWS).kind, PUKU_VALUE_NONE);
        array.release(&array);
        schema.release(&schema);
    }
}

static void test_a_column_outlives_its_batch(void **state UNUSED) {
    struct ArrowSchema schema;
    struct ArrowArray array;
    const void *numbers;
    export_sample(1, &schema, &array, &numbers);
    struct ArrowArray moved = *array.children[1];
    array.children[1]->release = NULL;
    array.release(&array);
    schema.release(&schema);
    assert_null(array.release);
    assert_memory_equal(moved.buffers[2], "abc", 3);
    moved.release(&moved);
}

static void test_a_malformed_reply_is_refused(void **state UNUSED) {
    for (int flaw = 0; flaw < 10; flaw++) {
        struct sample *sample = sample_new(0);
        Kudu__ColumnBlock *block = sample->message.columns;
        uint8_t *offsets = (uint8_t *)sample->sidecars[OFFSETS].bytes.data;
        switch (flaw) {
        case 0: block->row_count = -1; break;
        case 1: block->row_count = ROWS - 1; break;
        case 2: block->row_count = INT64_MAX; break;
        case 3: block->n_columns--; break;
        case 4: block->columns[0]->values = SIDECARS; break;
        case 5: block->columns[0]->values = -1; break;
        case 6: block->columns[1]->has_valid = false; break;
        case 7: store_u32(offsets + 4, 3); break;
        case 8: store_u32(offsets + 12, 4); break;
        default: sample->sidecars[OFFSETS].bytes.size -= 4;
        }
        struct reply_batch *batch;
        assert_fails(read_and_free(sample, &batch), ERR_CORRUPT, "reply");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_values_are_shared_if_aligned_and_copied_if_not),
        cmocka_unit_test(test_a_column_outlives_its_batch),
        cmocka_unit_test(test_a_malformed_reply_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
