#include "lake/iceberg/publish.h"

#include <inttypes.h>

#include "lake/iceberg/metadata.h"
#include "lake/iceberg/names.h"

enum { MAX_HINT_BYTES = 256 };

static struct error *foreign_commit(const struct lake_state *state, const char *path) {
    return error_new(ERR_MISMATCH,
                     "another writer has committed to the Iceberg table, and Puku must be the only "
                     "one: %s/%s is not Puku's; remove it to discard that commit and go on",
                     state->location, path);
}

static struct slice hint_text(uint64_t version, struct arena *arena) {
    return slice_of_text(arena_format(arena, "%" PRIu64, version));
}

/* Also removes any version that a late publisher has brought back. */
static struct error *list_newest(struct objects *objects, struct arena *arena, uint64_t *newest) {
    struct names files;
    TRY(objects_list(objects, "metadata", LIST_SHALLOW, arena, &files));
    for (size_t i = 0; i < files.count; i++) {
        uint64_t version = version_of_path(files.items[i]);
        *newest = MAX(*newest, version);
    }
    for (size_t i = 0; i < files.count; i++) {
        uint64_t version = version_of_path(files.items[i]);
        if (version && *newest - version >= VERSIONS_KEPT)
            TRY(objects_remove(objects, files.items[i]));
    }
    return NULL;
}

/* Raises *version to the newest. The order of the two looks matters: see rule 2. */
static struct error *find_newest(struct objects *objects, struct arena *arena, uint64_t *version) {
    bool has_next, has_previous = false;
    TRY(objects_exists(objects, version_path(*version + 1, arena), &has_next));
    if (!has_next && *version > 1)
        TRY(objects_exists(objects, version_path(*version - 1, arena), &has_previous));
    return has_previous ? NULL : list_newest(objects, arena, version);
}

static struct error *create_version(struct objects *objects, const struct lake_state *state,
                                    const struct iceberg_table *table, struct arena *arena) {
    const char *path = version_path(table->version, arena);
    struct slice json = metadata_json(state, table, arena);
    struct error *err = objects_create(objects, path, json);
    if (!error_is(err, ERR_EXISTS)) return err;
    error_free(err);

    struct buffer found CLEANUP(buffer_release) = {0};
    err = objects_get(objects, path, 4 * json.size + MIB, &found);
    if (err && err->code != ERR_CORRUPT) return err;
    bool is_ours = !err && metadata_is_of(buffer_slice(&found), table);
    error_free(err);
    return is_ours ? NULL : foreign_commit(state, path);
}

struct error *iceberg_publish(struct objects *objects, const struct lake_state *state) {
    struct iceberg_table table CLEANUP(iceberg_table_release);
    TRY(iceberg_table_decode(state, &table));
    if (!table.version) return NULL;
    struct arena arena CLEANUP(arena_release) = {0};
    TRY(create_version(objects, state, &table, &arena));
    if (table.version > VERSIONS_KEPT)
        TRY(objects_remove(objects, version_path(table.version - VERSIONS_KEPT, &arena)));

    for (uint64_t newest = table.version, hinted = 0;; hinted = newest) {
        TRY(find_newest(objects, &arena, &newest));
        if (newest == hinted) return NULL;
        TRY(objects_put(objects, VERSION_HINT_PATH, hint_text(newest, &arena)));
    }
}

/* 0 if there is none, and UINT64_MAX if it is not a number. */
static struct error *read_hint(struct objects *objects, uint64_t *version) {
    struct buffer text CLEANUP(buffer_release) = {0};
    struct error *err = objects_get(objects, VERSION_HINT_PATH, MAX_HINT_BYTES, &text);
    *version = error_is(err, ERR_NOT_FOUND) ? 0 : UINT64_MAX;
    if (error_is(err, ERR_NOT_FOUND) || error_is(err, ERR_CORRUPT)) {
        error_free(err);
        return NULL;
    }
    TRY(err);
    put_u8(&text, 0);
    char *end;
    uint64_t number = strtoull((const char *)text.data, &end, 10);
    if (!*end || *end == '\n') *version = number;
    return NULL;
}

static struct error *check_absent(struct objects *objects, const struct lake_state *state,
                                  uint64_t version) {
    struct arena arena CLEANUP(arena_release) = {0};
    const char *paths[] = {
        version_path(version, &arena),
        arena_format(&arena, "metadata/v%" PRIu64 ".gz.metadata.json", version),
    };
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        bool exists;
        TRY(objects_exists(objects, paths[i], &exists));
        if (exists) return foreign_commit(state, paths[i]);
    }
    return NULL;
}

struct error *iceberg_check_newest(struct objects *objects, const struct lake_state *state) {
    struct iceberg_table table CLEANUP(iceberg_table_release);
    TRY(iceberg_table_decode(state, &table));
    TRY(check_absent(objects, state, table.version + 1));
    /* A writer may have named its version in another way, or have removed its older ones. */
    uint64_t hinted;
    TRY(read_hint(objects, &hinted));
    if (hinted == UINT64_MAX) return foreign_commit(state, VERSION_HINT_PATH);
    if (hinted > table.version) TRY(check_absent(objects, state, hinted));
    return hinted == table.version ? NULL : iceberg_publish(objects, state);
}
