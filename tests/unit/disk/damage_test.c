#include "base/checksum.h"
#include "storage/disk/format.h"
#include "tests/unit/disk/fixture.h"

/* A small file, with a handle to damage it through. */
struct victim {
    const struct fixture *fixture;
    struct table table;
    struct disk_cache *cache;
    struct file *file;
    uint64_t size;
};

static void victim_init(struct victim *victim, const struct fixture *fixture) {
    struct random random = {5};
    *victim = (struct victim){.fixture = fixture};
    table_add_even_keys(&victim->table, 1100);
    sample_column(&random, SHAPE_FEW, 1100, table_add(&victim->table, PHYS_BYTES, false));
    sample_column(&random, SHAPE_ASCENDING, 1100, table_add(&victim->table, PHYS_F64, true));
    table_write(&victim->table, fixture->env, fixture->path);
    victim->cache = disk_cache_new(
        fixture->env, &(struct disk_cache_options){.capacity_bytes = MIB, .max_open_files = 1});
    assert_ok(env_open(fixture->env, fixture->path, FILE_WRITE, &victim->file));
    assert_ok(file_size(victim->file, &victim->size));
}

static void victim_release(struct victim *victim) {
    file_close(victim->file);
    disk_cache_free(victim->cache);
    table_release(&victim->table);
}

/* Whatever can be read must be right. */
static struct error *read_all(struct disk_rowset *rowset, const struct table *table) {
    for (size_t i = 0; i < table->column_count; i++) TRY(read_and_compare(rowset, table, i));
    struct slice last = disk_rowset_last_key(rowset);
    uint32_t row;
    TRY(disk_rowset_find(rowset, &last, 1, &row));
    assert_int_equal(row, table->vectors[0].count - 1);
    return NULL;
}

static struct error *open_and_read_all(const struct victim *victim) {
    struct disk_rowset *rowset;
    TRY(disk_rowset_open(victim->cache, victim->fixture->path, &rowset));
    struct error *err = read_all(rowset, &victim->table);
    disk_rowset_close(rowset);
    return err;
}

static void flip(struct file *file, uint64_t offset) {
    uint8_t byte;
    assert_ok(file_read(file, offset, &byte, 1));
    byte ^= (uint8_t)(1 << offset % 8);
    assert_ok(file_write(file, offset, slice_of(&byte, 1)));
}

static void test_a_flip_in_any_byte_is_reported(void **state) {
    struct victim victim CLEANUP(victim_release);
    victim_init(&victim, *state);
    for (uint64_t offset = 0; offset < victim.size; offset++) {
        flip(victim.file, offset);
        assert_fails(open_and_read_all(&victim), ERR_CORRUPT, victim.fixture->path);
        flip(victim.file, offset);
    }
    assert_ok(open_and_read_all(&victim));
}

static void test_a_file_cut_anywhere_is_reported(void **state) {
    struct victim victim CLEANUP(victim_release);
    victim_init(&victim, *state);
    struct disk_rowset *opened_before;
    assert_ok(disk_rowset_open(victim.cache, victim.fixture->path, &opened_before));
    assert_int_equal(disk_rowset_size(opened_before), victim.size);
    for (uint64_t size = victim.size; size-- > 0;) {
        assert_ok(file_truncate(victim.file, size));
        assert_fails(open_and_read_all(&victim), ERR_CORRUPT, victim.fixture->path);
    }
    assert_fails(read_all(opened_before, &victim.table), ERR_CORRUPT, victim.fixture->path);
    disk_rowset_close(opened_before);
}

static void test_a_newer_format_is_not_called_damage(void **state) {
    struct victim victim CLEANUP(victim_release);
    victim_init(&victim, *state);
    uint8_t *bytes AUTO_FREE = xmalloc(victim.size);
    assert_ok(file_read(victim.file, 0, bytes, victim.size));
    uint8_t *trailer = bytes + victim.size - TRAILER_SIZE;
    struct slice footer = slice_of(trailer - load_u32(trailer), load_u32(trailer));
    store_u32(bytes + strlen(FORMAT_MAGIC), FORMAT_VERSION + 1);
    store_u64(trailer + 4, checksum_seeded(footer, checksum(slice_of(bytes, HEADER_SIZE))));
    assert_ok(file_write(victim.file, 0, slice_of(bytes, victim.size)));
    assert_fails(open_and_read_all(&victim), ERR_UNSUPPORTED, "version 2");
}

/* Ends the footer with another extra in place of the raw size, whose page precedes it. */
static void replace_extra(struct victim *victim, uint64_t kind, struct extent extent) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    assert_ok(file_read(victim->file, 0, buffer_extend(&bytes, victim->size), victim->size));
    bytes.size -= TRAILER_SIZE;
    size_t start = bytes.size - load_u32(bytes.data + bytes.size);
    struct buffer old CLEANUP(buffer_release) = {0};
    put_extent(&old, (struct extent){start - 8, 8, 0});
    bytes.size -= old.size;
    assert_int_equal(bytes.data[--bytes.size], EXTRA_RAW_SIZE);
    put_varint(&bytes, kind);
    put_extent(&bytes, extent);
    struct slice footer = slice_of(bytes.data + start, bytes.size - start);
    uint64_t sum = checksum_seeded(footer, checksum(slice_of(bytes.data, HEADER_SIZE)));
    put_u32le(&bytes, (uint32_t)footer.size);
    put_u64le(&bytes, sum);
    assert_ok(file_write(victim->file, 0, buffer_slice(&bytes)));
    assert_ok(file_truncate(victim->file, bytes.size));
}

static void test_a_raw_size_that_is_no_number_is_damage(void **state) {
    struct victim victim CLEANUP(victim_release);
    victim_init(&victim, *state);
    replace_extra(&victim, EXTRA_RAW_SIZE, (struct extent){HEADER_SIZE, 10, 0});
    assert_fails(open_and_read_all(&victim), ERR_CORRUPT, "footer is malformed");
}

static void test_an_unknown_extra_is_skipped(void **state) {
    struct victim victim CLEANUP(victim_release);
    victim_init(&victim, *state);
    replace_extra(&victim, 77, (struct extent){HEADER_SIZE, 10, 0});
    assert_ok(open_and_read_all(&victim));
}

static void test_an_extra_outside_the_file_is_damage(void **state) {
    struct victim victim CLEANUP(victim_release);
    victim_init(&victim, *state);
    replace_extra(&victim, 77, (struct extent){HEADER_SIZE, GIB, 0});
    assert_fails(open_and_read_all(&victim), ERR_CORRUPT, "footer is malformed");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_flip_in_any_byte_is_reported),
        cmocka_unit_test(test_a_file_cut_anywhere_is_reported),
        cmocka_unit_test(test_a_newer_format_is_not_called_damage),
        cmocka_unit_test(test_a_raw_size_that_is_no_number_is_damage),
        cmocka_unit_test(test_an_unknown_extra_is_skipped),
        cmocka_unit_test(test_an_extra_outside_the_file_is_damage),
    };
    return cmocka_run_group_tests(tests, fixture_start, fixture_stop);
}
