#include "base/checksum.h"
#include "base/sim/sim.h"
#include "tests/unit/backup/specimen.h"
#include "tests/unit/test.h"
#include "tools/backup/pruning.h"

#define MINUTE_MS UINT64_C(60000)

struct rig {
    struct sim *sim;
    struct archive archive;
    struct arena arena;
};

static int set_up(void **state) {
    struct rig *rig = *state = NEW(struct rig, .sim = sim_new(1));
    assert_ok(archive_open(&rig->archive, sim_boot(sim_add_machine(rig->sim, "host", 1)), "/place",
                           NULL));
    return 0;
}

static int tear_down(void **state) {
    struct rig *rig = *state;
    archive_close(&rig->archive);
    arena_release(&rig->arena);
    sim_free(rig->sim);
    free(rig);
    return 0;
}

static void test_an_id_has_one_spelling(void **state UNUSED) {
    static const char *const bad[] = {"",
                                      "12-9f3a04c1",
                                      "000000-9f3a04c1",
                                      "000012-9F3A04C1",
                                      "+00012-9f3a04c1",
                                      "000012-9f3a04c1.tmp",
                                      "4294967297-00000000"};
    uint64_t id = 0;
    assert_true(backup_id_parse(slice_of_text("000012-9f3a04c1"), &id));
    assert_int_equal(id, UINT64_C(0xc9f3a04c1));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (backup_id_parse(slice_of_text(bad[i]), &id)) FAIL("took \"%s\"", bad[i]);
}

static struct error *decode_only(struct slice bytes) {
    struct manifest manifest CLEANUP(backup_manifest_release);
    return backup_manifest_decode(bytes, &manifest);
}

static void reseal(struct buffer *bytes) {
    store_u64(bytes->data + bytes->size - 8, checksum(slice_of(bytes->data, bytes->size - 8)));
}

static void test_a_manifest_is_not_trusted(void **state) {
    struct rig *rig = *state;
    struct manifest manifest CLEANUP(backup_manifest_release) =
        specimen_backup(&rig->archive, UINT64_C(1) << 32, 3, MIB);
    struct buffer bytes CLEANUP(buffer_release) = {0};
    backup_manifest_encode(&manifest, &bytes);
    assert_ok(decode_only(buffer_slice(&bytes)));
    for (size_t size = 0; size < bytes.size; size++)
        assert_fails(decode_only(slice_of(bytes.data, size)), ERR_CORRUPT, "it");
    for (size_t bit = 0; bit < 8 * bytes.size; bit++) {
        backup_manifest_encode(&manifest, &bytes);
        bytes.data[bit / 8] ^= 1 << bit % 8;
        assert_fails(decode_only(buffer_slice(&bytes)), ERR_CORRUPT, "it");
        reseal(&bytes);
        struct error *err = decode_only(buffer_slice(&bytes));
        assert_true(!err || err->code == (bit / 32 == 2 ? ERR_UNSUPPORTED : ERR_CORRUPT));
        error_free(err);
    }
    backup_manifest_encode(&manifest, &bytes);
    bytes.data[8] = 2;
    reseal(&bytes);
    assert_fails(decode_only(buffer_slice(&bytes)), ERR_UNSUPPORTED, "it has format 2");
}

static struct error *expect_next_key(void *next, enum file_kind kind UNUSED, struct cell *row) {
    assert_int_equal(load_u32(row[0].data), *(uint32_t *)next);
    assert_int_equal(row[1].state, (*(uint32_t *)next)++ % 2 ? CELL_NULL : CELL_VALUE);
    return NULL;
}

static void test_rows_go_on_in_the_next_file(void **state) {
    struct rig *rig = *state;
    struct manifest manifest CLEANUP(backup_manifest_release) =
        specimen_backup(&rig->archive, UINT64_C(1) << 32, 3000, KIB);
    const struct table_image *table = manifest.tables.items;
    uint32_t next = 0;
    assert_true(table->tablets->files.count > 1);
    VEC_EACH (file, &table->tablets->files)
        assert_ok(row_file_read(&rig->archive, file, table->description->definition.schema,
                                expect_next_key, &next));
    assert_int_equal(next, 3000);
}

static void assert_sweeps(struct rig *rig, bool deferred, size_t files) {
    struct sweeping sweeping;
    assert_ok(archive_sweep(&rig->archive, &sweeping));
    assert_int_equal(sweeping.deferred, deferred);
    assert_int_equal(sweeping.files, files);
}

static size_t count_old_tombstones(struct rig *rig) {
    struct backup_ids backups, tombstones;
    assert_ok(prune_plan(&rig->archive, (struct retention){1, UINT64_MAX}, &rig->arena, &backups,
                         &tombstones));
    assert_int_equal(backups.count, 0);
    return tombstones.count;
}

static void test_a_backup_that_falls_silent_is_given_up(void **state) {
    struct rig *rig = *state;
    uint64_t id;
    assert_ok(claim_begin(&rig->archive, &id));
    struct manifest manifest CLEANUP(backup_manifest_release) =
        specimen_backup(&rig->archive, id, 3, MIB);
    sim_run_for(rig->sim, 14 * MINUTE_MS);
    assert_ok(claim_renew(&rig->archive, id));
    sim_run_for(rig->sim, 14 * MINUTE_MS);
    assert_sweeps(rig, true, 0);
    sim_run_for(rig->sim, 2 * MINUTE_MS);
    assert_sweeps(rig, false, 1);
    assert_fails(archive_commit(&rig->archive, &manifest), ERR_EXISTS, "another file");

    assert_int_equal(count_old_tombstones(rig), 0);
    sim_run_for(rig->sim, MINUTE_MS * 60 * 24 * 8);
    assert_int_equal(count_old_tombstones(rig), 1);
}

static void test_one_that_dies_after_its_commit_is_kept(void **state) {
    struct rig *rig = *state;
    uint64_t id;
    struct backup_ids claims;
    assert_ok(claim_begin(&rig->archive, &id));
    struct manifest manifest CLEANUP(backup_manifest_release) =
        specimen_backup(&rig->archive, id, 3, MIB);
    assert_ok(archive_commit(&rig->archive, &manifest));
    sim_run_for(rig->sim, 16 * MINUTE_MS);
    assert_sweeps(rig, false, 0);
    assert_ok(archive_list_claims(&rig->archive, &rig->arena, &claims));
    assert_int_equal(claims.count, 0);
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_id_has_one_spelling),
        RIGGED(test_a_manifest_is_not_trusted),
        RIGGED(test_rows_go_on_in_the_next_file),
        RIGGED(test_a_backup_that_falls_silent_is_given_up),
        RIGGED(test_one_that_dies_after_its_commit_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
