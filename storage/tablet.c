/* A tablet's life, and what it tells of itself. */
#include "base/files.h"
#include "storage/cold/internal.h"
#include "storage/memory/memrowset.h"
#include "storage/memory/patchset.h"
#include "storage/staging/filing.h"

struct view *tablet_start_rowsets(struct tablet *tablet, struct schema *schema) {
    struct view *view = view_new();
    tablet->intake = (struct intake){.memrowset = memrowset_new(schema, tablet->store->memory),
                                     .patchset = patchset_new(schema, tablet->store->memory)};
    VEC_PUSH(&view->rowsets, tablet->intake.memrowset);
    VEC_PUSH(&view->rowsets, tablet->intake.patchset);
    if (!tablet->view) return view;
    VEC_EACH (rowset, &tablet->view->rowsets)
        if ((*rowset)->rows > 0) view_add(view, *rowset);
    return view;
}

struct view *tablet_view(struct tablet *tablet) {
    LOCK_SCOPE(&tablet->lock);
    return view_ref(tablet->view);
}

struct view *tablet_tombstones(struct tablet *tablet) {
    LOCK_SCOPE(&tablet->lock);
    return view_ref(tablet->tombstones);
}

void tablet_set_tombstones(struct tablet *tablet, struct view *tombstones) {
    struct view *before = tablet->tombstones;
    mutex_lock(&tablet->lock);
    tablet->tombstones = tombstones;
    mutex_unlock(&tablet->lock);
    view_unref(before);
}

uint64_t tablet_history(const struct tablet *tablet) {
    return timestamp_from_us(MIN(tablet->definition.history_us, timestamp_to_us(TIMESTAMP_NEVER)));
}

uint64_t tablet_reach(const struct tablet *tablet) {
    uint64_t now = tablet->applied.timestamp, history = tablet_history(tablet);
    uint64_t reach = MIN(now > history ? now - history : 0, tablet_held_from(tablet));
    return MAX(reach, tablet->counters.history_from);
}

uint64_t tablet_horizon(const struct tablet *tablet) {
    uint64_t reach = tablet_reach(tablet);
    return MAX(reach, MAX(tablet->least_horizon, tablet->manifest.horizon));
}

struct error *tablet_check_alive(const struct tablet *tablet) {
    if (!tablet->destroyed) return NULL;
    return error_new(ERR_CANCELLED, "the tablet in %s was deleted", tablet->folder);
}

static void map_by_number(const struct view *view, struct map *map) {
    VEC_EACH (rowset, &view->rowsets)
        if (!rowset_is_in_memory(*rowset))
            map_put(map, slice_of(&(uint64_t){rowset_number(*rowset)}, sizeof(uint64_t)), *rowset);
}

static struct error *load_files(struct tablet *tablet) {
    VEC_EACH (info, &tablet->manifest.rowsets) {
        char *path AUTO_FREE = file_path(tablet->folder, FILE_OF_ROWS, info->number);
        struct file_rowset *file;
        TRY(file_rowset_open(tablet->store, path, info, &file));
        bool of_rows = !info->holds_tombstones;
        struct view *view = of_rows ? tablet->view : tablet->tombstones;
        if (info->transaction) view = tablet->staging.filed;
        VEC_PUSH(&view->rowsets, &file->rowset);
        if (!info->transaction &&
            !file_rowset_fits(file, of_rows ? tablet->manifest.definition.schema
                                            : tablet->store->tombstone_schema))
            return error_new(ERR_CORRUPT, "%s has the columns of another table", path);
    }
    TRY(stages_load(tablet));
    TRY(cold_load(tablet));
    struct map by_number CLEANUP(map_release) = {0};
    map_by_number(tablet->view, &by_number);
    map_by_number(tablet->staging.filed, &by_number);
    VEC_EACH (file, &tablet->manifest.deaths_files)
        TRY(deaths_file_read(tablet->store->env, tablet->folder, file->number, &by_number));
    VEC_EACH (rowset, &tablet->view->rowsets) {
        struct deaths *deaths = &(*rowset)->deaths;
        deaths_forget(deaths, tablet->manifest.horizon);
        tablet->live_rows += (*rowset)->rows - deaths_summarize(deaths, TIMESTAMP_NEVER).count;
    }
    return NULL;
}

static struct error *remove_strays(struct tablet *tablet) {
    struct env *env = tablet->store->env;
    struct arena arena CLEANUP(arena_release) = {0};
    struct map kept CLEANUP(map_release) = {0};
    struct tablet_file *files;
    size_t count = manifest_files(&tablet->manifest, &arena, &files);
    for (size_t i = 0; i < count; i++) map_put(&kept, slice_of_text(files[i].name), tablet);
    map_put(&kept, slice_of_text(MANIFEST_NAME), tablet);

    struct names names;
    TRY(env_list_dir(env, tablet->folder, &arena, &names));
    for (size_t i = 0; i < names.count; i++)
        if (strcmp(names.items[i], DAMAGE_NOTE_NAME) == 0)
            tablet->is_suspect = true;
        else if (!map_get(&kept, slice_of_text(names.items[i])))
            TRY(env_remove(env, arena_format(&arena, "%s/%s", tablet->folder, names.items[i])));
    return NULL;
}

static struct error *load(struct tablet *tablet) {
    struct manifest *manifest = &tablet->manifest;
    TRY(manifest_read(tablet->store->env, tablet->folder, &tablet->arena, &tablet->spec, manifest));
    /* Its writer may have died before this sync, and both the log and strays are cut by it. */
    TRY(env_sync_dir(tablet->store->env, tablet->folder));
    manifest->definition.schema =
        schemas_share(&tablet->store->schemas, manifest->definition.schema);
    VEC_EACH (shape, &manifest->shapes.past)
        shape->schema = schemas_share(&tablet->store->schemas, shape->schema);
    tablet->shapes = shapes_copy(&manifest->shapes);
    tablet->applied = manifest->position;
    tablet->definition = tablet_definition_copy(&manifest->definition);
    tablet->counters = manifest->counters;
    tablet->sealed = manifest->counters.sealed;
    tablet->next_number = manifest->next_number;
    put_bytes(&tablet->note, buffer_slice(&manifest->note));
    if (!retries_decode(&tablet->retries, buffer_slice(&manifest->retries)))
        return error_new(ERR_CORRUPT, "its retry records are malformed");
    tablet->retries_charged = tablet->retries.footprint;
    budget_charge(tablet->store->memory, tablet->retries_charged);

    tablet->view = tablet_start_rowsets(tablet, tablet->definition.schema);
    struct error *err = load_files(tablet);
    if (error_is(err, ERR_NOT_FOUND)) err->code = ERR_CORRUPT;
    TRY(err);
    policy_note_schema(tablet->view, manifest);
    tablet->outlook = policy_outlook(tablet->view, manifest, tablet->store->full);
    tablet->staging.compaction_score = filing_score(tablet, tablet->staging.filed);
    tablet->disk_bytes = manifest_bytes(manifest);
    return remove_strays(tablet);
}

struct error *tablet_open(struct store *store, const char *folder, struct tablet **out) {
    struct tablet *tablet =
        NEW(struct tablet, .refs = 1, .store = store, .tombstones = view_new(),
            .first_new_death = TIMESTAMP_NEVER, .first_lost_death = TIMESTAMP_NEVER,
            .staging = {
                .new_hold = TIMESTAMP_NEVER, .lost_hold = TIMESTAMP_NEVER, .filed = view_new()});
    tablet->folder = arena_text(&tablet->arena, slice_of_text(folder));
    struct error *err = error_wrap(load(tablet), "could not open the tablet in %s", folder);
    if (err)
        tablet_unref(tablet);
    else
        *out = tablet;
    return err;
}

struct error *tablet_write_manifest(struct store *store, const char *folder,
                                    struct slice manifest) {
    return manifest_write(store->env, folder, manifest);
}

static struct error *check_vacant(struct env *env, const char *folder) {
    char *path AUTO_FREE = xformat("%s/" MANIFEST_NAME, folder);
    struct file *file;
    struct error *err = env_open(env, path, FILE_READ, &file);
    if (!err) {
        file_close(file);
        return error_new(ERR_EXISTS, "%s holds a tablet already", folder);
    }
    if (err->code != ERR_NOT_FOUND) return err;
    error_free(err);
    return NULL;
}

struct error *tablet_create(struct store *store, const char *folder, const struct tablet_spec *spec,
                            const struct tablet_definition *definition, struct slice note,
                            struct tablet **out) {
    struct manifest manifest CLEANUP(manifest_release) = {.definition =
                                                              tablet_definition_copy(definition)};
    struct buffer encoded CLEANUP(buffer_release) = {0};
    put_bytes(&manifest.note, note);
    manifest.shapes.version = definition->version;
    manifest_encode(&manifest, spec, &encoded);
    TRY(files_make_dirs(store->env, folder));
    TRY(check_vacant(store->env, folder));
    TRY(manifest_write(store->env, folder, buffer_slice(&encoded)));
    return tablet_open(store, folder, out);
}

struct error *tablet_destroy(struct tablet *tablet) {
    struct env *env = tablet->store->env;
    char *path AUTO_FREE = xformat("%s/" MANIFEST_NAME, tablet->folder);
    scanners_outlive(tablet);
    mutex_lock(&tablet->lock);
    tablet->destroyed = true;
    bool is_stepping = tablet->is_stepping;
    mutex_unlock(&tablet->lock);
    if (is_stepping)
        return error_new(ERR_BUSY, "the tablet in %s is being written", tablet->folder);

    struct error *err = env_remove(env, path);
    if (!err || err->code == ERR_NOT_FOUND) { /* An earlier attempt may have got further. */
        error_free(err);
        err = env_sync_dir(env, tablet->folder);
    }
    if (!err || err->code == ERR_NOT_FOUND) {
        error_free(err);
        err = files_remove_dir(env, tablet->folder);
    }
    return error_wrap(err, "could not delete the tablet in %s", tablet->folder);
}

struct tablet *tablet_ref(struct tablet *tablet) {
    atomic_fetch_add(&tablet->refs, 1);
    return tablet;
}

void tablet_unref(struct tablet *tablet) {
    if (!tablet || atomic_fetch_sub(&tablet->refs, 1) > 1) return;
    stages_release(tablet);
    view_unref(tablet->view);
    view_unref(tablet->tombstones);
    VEC_EACH (leftover, &tablet->leftovers) rowset_unref(leftover->rowset);
    VEC_RELEASE(&tablet->leftovers);
    manifest_release(&tablet->manifest);
    buffer_release(&tablet->note);
    retries_release(&tablet->retries);
    budget_refund(tablet->store->memory, tablet->retries_charged);
    tablet_definition_release(&tablet->definition);
    shapes_release(&tablet->shapes);
    arena_release(&tablet->arena);
    free(tablet);
}

const struct tablet_spec *tablet_spec(const struct tablet *tablet) {
    return &tablet->spec;
}

const char *tablet_folder(const struct tablet *tablet) {
    return tablet->folder;
}

struct tablet_definition tablet_definition(struct tablet *tablet) {
    LOCK_SCOPE(&tablet->lock);
    return tablet_definition_copy(&tablet->definition);
}

struct schema *tablet_schema(struct tablet *tablet) {
    LOCK_SCOPE(&tablet->lock);
    return schema_ref(tablet->definition.schema);
}

uint32_t tablet_version(struct tablet *tablet) {
    LOCK_SCOPE(&tablet->lock);
    return tablet->definition.version;
}

void tablet_note(struct tablet *tablet, struct buffer *out) {
    LOCK_SCOPE(&tablet->lock);
    put_bytes(out, buffer_slice(&tablet->note));
}

/* Needs lock. A file takes no memory. */
static void weigh(const struct tablet *tablet, const struct rowset *rowset,
                  struct tablet_stats *stats) {
    uint64_t packed_rows = rowset_kind(rowset) == ROWSET_REAM ? rowset->rows : 0;
    uint64_t unpacked = packed_rows ? packed_rows * row_weight(tablet->definition.schema) : 0;
    stats->unflushed_bytes += rowset->memory;
    stats->unflushed_weight += MAX(unpacked, (uint64_t)rowset->memory);
}

struct tablet_stats tablet_stats(struct tablet *tablet) {
    LOCK_SCOPE(&tablet->lock);
    const struct manifest *manifest = &tablet->manifest;
    struct tablet_stats stats = {
        .version = tablet->definition.version,
        .applied = tablet->applied,
        .durable = manifest->position,
        .disk_bytes = tablet->disk_bytes,
        .live_rows = tablet->live_rows,
        .rowsets = manifest->rowsets.count,
    };
    VEC_EACH (rowset, &tablet->view->rowsets) {
        if (!rowset_is_in_memory(*rowset)) break; /* Those come first. */
        stats.unflushed_rowsets++;
        weigh(tablet, *rowset, &stats);
    }
    VEC_EACH (rowset, &tablet->tombstones->rowsets) weigh(tablet, *rowset, &stats);
    VEC_EACH (stage, &tablet->stages)
        VEC_EACH (rowset, &(*stage)->view->rowsets) weigh(tablet, *rowset, &stats);
    return stats;
}

struct tablet_packing tablet_packing(struct tablet *tablet) {
    struct tablet_packing packing = {0};
    LOCK_SCOPE(&tablet->lock);
    VEC_EACH (rowset, &tablet->view->rowsets) {
        const struct file_rowset *file = as_file_rowset(*rowset);
        uint64_t raw_size = file ? disk_rowset_raw_size(file->disk) : 0;
        if (!raw_size) continue;
        packing.raw_bytes += raw_size - disk_rowset_rows(file->disk) * sizeof(uint64_t);
        packing.encoded_bytes += file->info.size;
    }
    return packing;
}

struct pinned_image {
    struct tablet_image image;
    struct tablet *tablet;
    struct arena arena;
    struct buffer manifest;
};

struct tablet_image *tablet_image_pin(struct tablet *tablet) {
    struct pinned_image *pinned = NEW(struct pinned_image, .tablet = tablet_ref(tablet));
    LOCK_SCOPE(&tablet->lock);
    tablet->image_count++;
    manifest_encode(&tablet->manifest, &tablet->spec, &pinned->manifest);
    struct tablet_file *files;
    size_t file_count = manifest_files(&tablet->manifest, &pinned->arena, &files);
    pinned->image = (struct tablet_image){
        .position = tablet->manifest.position,
        .note = arena_copy(&pinned->arena, buffer_slice(&tablet->manifest.note)),
        .manifest = buffer_slice(&pinned->manifest),
        .folder = tablet->folder,
        .files = files,
        .file_count = file_count,
    };
    return &pinned->image;
}

void tablet_image_release(struct tablet_image *image) {
    if (!image) return;
    struct pinned_image *pinned = CONTAINER_OF(image, struct pinned_image, image);
    mutex_lock(&pinned->tablet->lock);
    pinned->tablet->image_count--;
    mutex_unlock(&pinned->tablet->lock);
    tablet_unref(pinned->tablet);
    arena_release(&pinned->arena);
    buffer_release(&pinned->manifest);
    free(pinned);
}
