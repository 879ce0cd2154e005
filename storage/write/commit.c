/* A sorted sheet goes to the ream as it is, if it continues that. Any other new version goes to the
 * MemRowSet if all its cells are at hand: it is new, or sets every column, or replaces a whole
 * version in memory. Otherwise it is a patch. Versions are appended in runs that fit the
 * processor's cache; those of a sheet, a column at a time.
 *
 * An old version in a frozen rowset may have other columns than the schema has now. Its fields are
 * renumbered on the way, and widened. */
#include "storage/memory/memrowset.h"
#include "storage/memory/patchset.h"
#include "storage/write/changes.h"

enum { RUN_ROWS = 64, RUN_FIELDS = 4096 };

/* Where each of the schema's columns is in an earlier schema, or -1. */
struct lineage {
    const struct schema *earlier;
    int *indexes;
    struct lineage *next;
};

struct run {
    struct slice row_keys[RUN_ROWS], patch_keys[RUN_ROWS];
    const struct field *rows[RUN_ROWS];
    struct patch patches[RUN_ROWS];
};

struct committer {
    const struct schema *schema;
    struct arena *arena;
    struct lineage *lineages;
    struct field *old_row; /* Room for any schema's columns, once there is a lineage. */
    struct rowset *memrowset, *patchset;
    uint64_t timestamp;
    size_t run_rows;

    size_t row_count, patch_count;
    struct run *run;
    struct field *spare;         /* Room for every column of each version in the run. */
    struct cell_space *unpacked; /* The same for their cells, once one is read from a ream. */
};

static struct field *spare_row(const struct committer *self) {
    return self->spare + (self->row_count + self->patch_count) * self->schema->column_count;
}

static void append_run(struct committer *self) {
    if (self->row_count)
        memrowset_append(self->memrowset, self->run->row_keys, self->run->rows, self->row_count,
                         self->timestamp);
    if (self->patch_count)
        patchset_append(self->patchset, self->run->patch_keys, self->run->patches,
                        self->patch_count, self->timestamp);
    self->row_count = self->patch_count = 0;
}

static struct fields merge_fields(struct fields older, struct fields newer, struct field *out) {
    size_t count = 0, next = 0;
    for (size_t i = 0; i < newer.count; i++) {
        for (; next < older.count && older.items[next].column <= newer.items[i].column; next++)
            if (older.items[next].column < newer.items[i].column) out[count++] = older.items[next];
        out[count++] = newer.items[i];
    }
    while (next < older.count) out[count++] = older.items[next++];
    return (struct fields){out, count};
}

static void fields_with_defaults(const struct schema *schema, struct fields fields,
                                 struct field *row) {
    for (size_t i = 0; i < schema->column_count; i++) row[i] = field_of(i, default_cell(schema, i));
    for (size_t i = 0; i < fields.count; i++) row[fields.items[i].column] = fields.items[i];
}

/* Marks the long strings of a row that the change did not set. */
static void share_inherited(struct field *row, size_t count, const struct change *change) {
    for (size_t i = 0; i < count; i++)
        if (row[i].size >= MIN_SHARED_SIZE && !fields_find(change->fields, row[i].column))
            row[i].state = FIELD_SHARED;
}

static const int *lineage_of(struct committer *self, const struct versions *versions) {
    for (const struct lineage *known = self->lineages; known; known = known->next)
        if (known->earlier == versions->schema) return known->indexes;

    int *indexes = ARENA_NEW(self->arena, int, self->schema->column_count);
    for (size_t i = 0; i < self->schema->column_count; i++)
        indexes[i] = versions_column(versions, &self->schema->columns[i]);
    if (!self->old_row) self->old_row = ARENA_NEW(self->arena, struct field, SCHEMA_MAX_COLUMNS);
    struct lineage *lineage = ARENA_NEW(self->arena, struct lineage, 1);
    *lineage = (struct lineage){versions->schema, indexes, self->lineages};
    self->lineages = lineage;
    return indexes;
}

/* NULL if the rowset numbers its columns as the schema does. */
static inline const int *indexes_in(struct committer *self, struct rowset *rowset) {
    bool is_alike = versions_of(rowset)->schema == versions_of(self->memrowset)->schema;
    return LIKELY(is_alike) ? NULL : lineage_of(self, versions_of(rowset));
}

static void unpack_old_row(struct committer *self, const struct change *change, struct field *row) {
    size_t cells = self->run_rows * self->schema->column_count;
    if (!self->unpacked) self->unpacked = arena_alloc(self->arena, cells * sizeof *self->unpacked);
    ream_row(change->old, change->old_row, self->schema, self->unpacked + (row - self->spare), row);
}

static struct field renew_field(struct committer *self, size_t column, const struct field *old) {
    enum physical physical = self->schema->columns[column].physical;
    return field_of(column, cell_convert_in(field_cell(old), physical, self->arena));
}

static void read_old_row(struct committer *self, const struct change *change, struct field *row) {
    const int *indexes = indexes_in(self, change->old);
    memrowset_row(change->old, change->old_row, indexes ? self->old_row : row);
    for (size_t i = 0; indexes && i < self->schema->column_count; i++)
        row[i] = indexes[i] < 0 ? field_of(i, absent_cell(&self->schema->columns[i]))
                                : renew_field(self, i, &self->old_row[indexes[i]]);
}

/* A column that was added since is left to the origin, which shows its default. */
static struct patch read_old_patch(struct committer *self, const struct change *change) {
    struct patch patch = *patchset_row(change->old, change->old_row);
    const int *indexes = indexes_in(self, change->old);
    if (!indexes) return patch;
    size_t count = 0;
    for (size_t i = 0; i < self->schema->column_count; i++) {
        const struct field *field =
            indexes[i] < 0 ? NULL : fields_find(patch.fields, (size_t)indexes[i]);
        if (field) self->old_row[count++] = renew_field(self, i, field);
    }
    patch.fields = (struct fields){self->old_row, count};
    return patch;
}

static struct patch inherit_row(struct committer *self, const struct change *change) {
    struct field *row = spare_row(self);
    size_t columns = self->schema->column_count;
    (rowset_kind(change->old) == ROWSET_REAM ? unpack_old_row : read_old_row)(self, change, row);
    for (size_t i = 0; i < change->fields.count; i++)
        row[change->fields.items[i].column] = change->fields.items[i];
    if (change->old == self->memrowset) share_inherited(row, columns, change);
    return (struct patch){.fields = {row, columns}};
}

static struct patch inherit_patch(struct committer *self, const struct change *change) {
    struct field *row = spare_row(self);
    struct patch patch = read_old_patch(self, change);
    patch.fields = merge_fields(patch.fields, change->fields, row);
    if (change->old == self->patchset && patch.fields.count < self->schema->column_count)
        share_inherited(row, patch.fields.count, change);
    return patch;
}

/* Adds to the change's fields what can be inherited without reading a file. */
static struct patch inherit(struct committer *self, const struct change *change) {
    const struct schema *schema = self->schema;
    if (change->fields.count == schema->column_count)
        return (struct patch){.fields = change->fields};
    if (!change->old || change->is_reinsert) {
        fields_with_defaults(schema, change->fields, spare_row(self));
        return (struct patch){.fields = {spare_row(self), schema->column_count}};
    }
    switch (rowset_kind(change->old)) {
    case ROWSET_MEMROWSET:
    case ROWSET_REAM: return inherit_row(self, change);
    case ROWSET_PATCHSET: return inherit_patch(self, change);
    case ROWSET_FILE:
    case ROWSET_COLD: return (struct patch){change->old, change->old_row, change->fields};
    }
    UNREACHABLE();
}

static void add_version(struct committer *self, struct slice key, const struct change *change) {
    struct patch version = inherit(self, change);
    if (version.fields.count == self->schema->column_count) {
        self->run->row_keys[self->row_count] = key;
        self->run->rows[self->row_count++] = version.fields.items;
    } else {
        CHECK(version.origin);
        self->run->patch_keys[self->patch_count] = key;
        self->run->patches[self->patch_count++] = version;
    }
    if (self->row_count + self->patch_count == self->run_rows) append_run(self);
}

static void add_from_fields(struct changes *changes, struct rowset *memrowset,
                            struct rowset *patchset, uint64_t timestamp) {
    size_t columns = changes->schema->column_count;
    struct run run; /* A write of one row should not pay to clear it. */
    struct committer self = {.run = &run,
                             .schema = changes->schema,
                             .arena = &changes->arena,
                             .memrowset = memrowset,
                             .patchset = patchset,
                             .timestamp = timestamp};
    self.run_rows = MIN(MIN(changes->count, (size_t)RUN_ROWS), RUN_FIELDS / columns);
    self.spare = arena_alloc(&changes->arena, self.run_rows * columns * sizeof *self.spare);
    for (size_t i = 0; i < changes->count; i++)
        if (changes->items[i].fields.count)
            add_version(&self, changes->keys[i], &changes->items[i]);
    append_run(&self);
}

/* Leaves only the keys that got a version in the list. */
static void add_from_columns(struct changes *changes, struct rowset *memrowset,
                             uint64_t timestamp) {
    uint32_t *rows = arena_alloc(&changes->arena, changes->count * sizeof *rows);
    size_t count = 0;
    for (size_t i = 0; i < changes->count; i++) {
        changes->keys[count] = changes->keys[i];
        rows[count] = changes->items[i].new_row;
        count += changes->items[i].fields.count > 0;
    }
    memrowset_append_columns(memrowset, changes->keys, changes->columns, rows, count, timestamp);
}

/* Returns how many. Those that follow each other in one rowset go together. */
static size_t add_deaths(const struct changes *changes, uint64_t timestamp) {
    const struct change *change = changes->items, *end = change + changes->count;
    size_t total = 0;
    while (change < end) {
        struct rowset *rowset = change->old;
        uint32_t rows[RUN_ROWS];
        size_t count = 0;
        for (; change < end && count < RUN_ROWS && (!change->old || change->old == rowset);
             change++)
            if (change->old) rows[count++] = change->old_row;
        if (rowset) deaths_add_rows(&rowset->deaths, rows, count, timestamp);
        total += count;
    }
    return total;
}

/* False if its keys do not follow the ream's. */
static bool add_to_ream(const struct sorted_sheet *sheet, struct intake *intake,
                        uint64_t timestamp) {
    if (!intake->ream) {
        intake->ream = ream_new(versions_of(intake->memrowset)->schema,
                                intake->memrowset->deaths.budget, sheet, timestamp);
        return true;
    }
    if (!versions_are_below(versions_of(intake->ream), sorted_sheet_key(sheet, 0))) return false;
    ream_append(intake->ream, sheet, timestamp);
    return true;
}

struct effect changes_commit(struct changes *changes, struct intake *intake, uint64_t timestamp) {
    struct effect effect = {.deaths = changes->count ? add_deaths(changes, timestamp) : 0};
    if (changes->sheet && add_to_ream(changes->sheet, intake, timestamp))
        return (struct effect){changes->sheet->count, effect.deaths};
    CHECK(!changes->sheet || changes->count); /* A sheet that was not planned has no other way. */
    for (size_t i = 0; i < changes->count; i++) effect.births += changes->items[i].fields.count > 0;
    if (effect.births == 0) return effect;
    if (changes->columns)
        add_from_columns(changes, intake->memrowset, timestamp);
    else
        add_from_fields(changes, intake->memrowset, intake->patchset, timestamp);
    return effect;
}
