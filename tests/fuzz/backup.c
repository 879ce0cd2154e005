/* backup.c: a backup's manifest, with all that a restore does by it short of calling a cluster. The
 * files that it may name are sound, so what is tried is that they do not match it. */
#include "tests/fuzz/fuzz.h"
#include "tests/unit/backup/specimen.h"
#include "tools/backup/blueprint.h"

static struct {
    struct sandbox sandbox;
    struct archive archive;
    struct manifest manifest;
} world;

static void make_world(void) {
    if (world.archive.objects) return;
    world.sandbox = sandbox_new();
    require(archive_open(&world.archive, world.sandbox.env, "/place", NULL));
    world.manifest = specimen_backup(&world.archive, UINT64_C(1) << 32, 3, 1);
}

void fuzz_seeds(seed_list *seeds) {
    make_world();
    const struct manifest tombstone = {.id = world.manifest.id, .as_of = 1};
    VEC_PUSH(seeds, (struct buffer){0});
    backup_manifest_encode(&world.manifest, &VEC_LAST(seeds));
    VEC_PUSH(seeds, (struct buffer){0});
    backup_manifest_encode(&tombstone, &VEC_LAST(seeds));
}

/* A session takes the width of a cell on trust. */
static struct error *check_row(void *arg, enum file_kind kind UNUSED, struct cell *row) {
    const struct schema *schema = arg;
    for (size_t i = 0; i < schema->column_count; i++) {
        size_t width = physical_width(schema->columns[i].physical);
        CHECK(row[i].state != CELL_VALUE || !width || row[i].size == width);
    }
    return NULL;
}

static struct error *restore(const struct table_image *table) {
    struct schema *schema = table->description->definition.schema;
    struct table_plan plan CLEANUP(table_plan_release);
    TRY(blueprint_draw(table, &plan));
    for (size_t i = 0; i < table->tablet_count; i++)
        VEC_EACH (file, &table->tablets[i].files)
            TRY(row_file_read(&world.archive, file, schema, check_row, schema));
    return NULL;
}

/* An incremental backup writes again what it has read. */
static void check_rewriting(const struct manifest *manifest) {
    struct buffer first CLEANUP(buffer_release) = {0}, second CLEANUP(buffer_release) = {0};
    struct manifest again CLEANUP(backup_manifest_release);
    backup_manifest_encode(manifest, &first);
    require(backup_manifest_decode(buffer_slice(&first), &again));
    backup_manifest_encode(&again, &second);
    CHECK(first.size == second.size);
}

bool fuzz_one(struct slice input) {
    make_world();
    struct manifest manifest CLEANUP(backup_manifest_release);
    if (!succeeds(backup_manifest_decode(input, &manifest))) return false;
    check_rewriting(&manifest);
    bool restores = true;
    VEC_EACH (table, &manifest.tables) restores &= succeeds(restore(table));
    return restores;
}
