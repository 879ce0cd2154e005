#include "tests/unit/tablet/rig.h"

#include "base/files.h"
#include "storage/state.h"

static void boot(struct rig *rig) {
    rig->env = sim_boot(rig->machine);
    rig->store = store_new(rig->env, &rig->options);
}

static void close_store(struct rig *rig) {
    tablet_unref(rig->tablet);
    store_free(rig->store);
    assert_int_equal(budget_used(&rig->memory), 0);
}

void rig_start(struct rig *rig, uint64_t seed, struct store_options options,
               const struct tablet_spec *spec, const struct tablet_definition *definition) {
    *rig = (struct rig){.sim = sim_new(seed), .memory = {.limit = GIB}, .options = options};
    rig->options.memory = &rig->memory;
    rig->machine = sim_add_machine(rig->sim, "host", 1);
    boot(rig);
    assert_ok(tablet_create(rig->store, RIG_FOLDER, spec ?: &(struct tablet_spec){0}, definition,
                            slice_of_text("first"), &rig->tablet));
}

void rig_restart(struct rig *rig, bool cut_power) {
    close_store(rig);
    if (cut_power || sim_is_up(rig->machine))
        sim_crash(rig->machine, cut_power ? SIM_POWER_CUT : SIM_KILL);
    boot(rig);
    assert_ok(tablet_open(rig->store, RIG_FOLDER, &rig->tablet));
}

void rig_stop(struct rig *rig) {
    close_store(rig);
    sim_free(rig->sim);
}

const struct schema *schema_of(struct tablet *tablet) {
    struct schema *schema = tablet_schema(tablet);
    schema_unref(schema);
    return schema;
}

bool make_sheet(struct write_request *request, struct buffer *sheet) {
    struct row_tally tally;
    if (!sheet_pack(request->layout, request->ops, sheet, &tally)) return false;
    request->sheet = buffer_slice(sheet);
    request->ops_size = request->ops.rows.size + request->ops.indirect.size;
    request->ops = (struct row_ops){0};
    return true;
}

uint32_t rows_in_ream(const struct tablet *tablet) {
    return tablet->intake.ream ? tablet->intake.ream->rows : 0;
}

void flush(struct rig *rig) {
    assert_ok(run_task(rig->tablet, MAINTENANCE_FLUSH));
}

struct error *run_task(struct tablet *tablet, enum maintenance_kind kind) {
    struct maintenance *task = maintenance_begin(tablet, kind);
    struct error *err = NULL;
    for (bool done = false; !done && !err;) err = maintenance_step(task, &done);
    maintenance_free(task);
    return err;
}

size_t settle(struct tablet *tablet) {
    size_t rounds = 0;
    for (; maintenance_needs(tablet).compaction_score > 0; rounds++) {
        assert_true(rounds < 1000);
        assert_ok(run_task(tablet, MAINTENANCE_COMPACT));
    }
    return rounds;
}

static void copy_file(struct env *env, const char *from, const char *to,
                      const struct tablet_file *listed) {
    char *source AUTO_FREE = xformat("%s/%s", from, listed->name);
    char *target AUTO_FREE = xformat("%s/%s", to, listed->name);
    uint8_t *bytes AUTO_FREE = xmalloc(listed->size);
    struct file *file;
    assert_ok(env_open(env, source, FILE_READ, &file));
    assert_ok(file_read(file, 0, bytes, listed->size));
    file_close(file);
    assert_ok(env_open(env, target, FILE_CREATE, &file));
    assert_ok(file_write(file, 0, slice_of(bytes, listed->size)));
    file_close(file);
}

struct tablet *rig_copy(struct rig *rig, const struct tablet_image *image, const char *folder) {
    assert_ok(files_make_dirs(rig->env, folder));
    for (size_t i = 0; i < image->file_count; i++)
        copy_file(rig->env, image->folder, folder, &image->files[i]);
    assert_ok(tablet_write_manifest(rig->store, folder, image->manifest));
    struct tablet *copy;
    assert_ok(tablet_open(rig->store, folder, &copy));
    return copy;
}
