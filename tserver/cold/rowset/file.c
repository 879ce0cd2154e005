#include "tserver/cold/rowset/file.h"

#include <inttypes.h>

#include "base/nowait.h"
#include "model/widening.h"
#include "storage/codec/fill.h"

enum {
    MAX_GAP_BYTES = 64 << 10, /* To read past this much costs less than another request. */
    MAX_CHUNK_BYTES = 1 << 28,
    PAGE_BITS = 28, /* Enough to number the pages of such a chunk. */
};

/* Cells are cached by the type that they were asked for in, as ROLE_CELLS plus that. */
enum role { ROLE_OUTLINE, ROLE_CHUNK, ROLE_CELLS };

/* What the cache takes for an offset. A footer could give two chunks the same real one. */
static uint64_t number_of(struct chunk_name name, size_t field) {
    return name.group * name.outline->footer.field_count + field;
}

/* Errors. They all get one code, since another would be held against this server's disk. */

static struct error *unreachable(struct lake_rowset *file, struct error *err) {
    if (!err) return NULL;
    file->access->counts.failures++;
    err->code = ERR_UNAVAILABLE;
    return error_wrap(err, "the range is cold, and its rows cannot be had from the lake");
}

static struct error *damaged(struct lake_rowset *file, struct error *err) {
    return unreachable(file,
                       error_wrap(err, "%s/%s is damaged", file->place.location, file->place.path));
}

static struct error *damaged_in(struct lake_rowset *file, struct chunk_name name,
                                struct error *err) {
    return damaged(file, error_wrap(err, "field %d of row group %zu",
                                    name.outline->footer.fields[name.field].id, name.group));
}

/* The outline */

size_t outline_field_of(const struct outline *outline, const struct column *column) {
    int32_t id = parquet_field_of(column).id;
    for (size_t i = 0; i < outline->footer.field_count; i++)
        if (outline->footer.fields[i].id == id) return i;
    return NO_FIELD;
}

static struct error *check_field(const struct outline *outline, size_t field,
                                 const struct column *column) {
    enum physical stored = outline->footer.forms[field].physical;
    if (physical_widens_to(stored, column->physical) ||
        physical_widens_to(column->physical, stored))
        return NULL;
    return error_new(ERR_CORRUPT, "column \"%s\" is not of type %s", column->name,
                     column_type_format(column).text);
}

struct error *lake_file_check_field(struct lake_rowset *file, const struct outline *outline,
                                    size_t field, const struct column *column) {
    return damaged(file, check_field(outline, field, column));
}

/* If each column of one key is at most that of another, so is the key. */
static bool encode_bound(const struct schema *schema, const size_t *fields,
                         const struct parquet_group *group, bool is_upper, struct arena *arena,
                         struct slice *out) {
    struct buffer key CLEANUP(buffer_release) = {0};
    for (size_t i = 0; i < schema->key_count; i++) {
        const struct parquet_statistics *statistics = &group->fields[fields[i]];
        enum physical physical = schema->columns[i].physical;
        struct cell_space space;
        struct cell bound = is_upper ? statistics->upper : statistics->lower;
        if (bound.state != CELL_VALUE) return false;
        key_append(&key, physical, cell_value(cell_convert(bound, physical, &space)),
                   i + 1 == schema->key_count);
    }
    *out = arena_copy(arena, buffer_slice(&key));
    return true;
}

static struct error *bound_keys(struct outline *outline, const struct schema *schema) {
    struct footer *footer = &outline->footer;
    struct arena *arena = &footer->arena;
    size_t *fields = ARENA_NEW(arena, size_t, schema->key_count);
    for (size_t i = 0; i < schema->key_count; i++) {
        const struct column *column = &schema->columns[i];
        fields[i] = outline_field_of(outline, column);
        if (fields[i] == NO_FIELD || footer->forms[fields[i]].optional)
            return error_new(ERR_CORRUPT, "it lacks the key's column \"%s\"", column->name);
        TRY(check_field(outline, fields[i], column));
    }
    struct key_bounds *keys = ARENA_NEW(arena, struct key_bounds, footer->groups.count);
    outline->keys = keys;
    VEC_EACH (group, &footer->groups) {
        encode_bound(schema, fields, group, false, arena, &keys->least);
        keys->has_greatest = encode_bound(schema, fields, group, true, arena, &keys->greatest);
        keys++;
    }
    return NULL;
}

static struct error *read_source(const struct parquet_source *source, uint64_t offset, void *out,
                                 size_t size) {
    struct lake_rowset *file = source->arg;
    return unreachable(file, lake_access_read(file->access, file->place, offset, out, size));
}

static struct error *read_outline(struct lake_rowset *file, struct outline *out) {
    const struct cold_file *known = &file->cold.file;
    struct parquet_source source = {read_source, file, .size = known->bytes};
    struct window window = {0};
    struct slice bytes;
    uint64_t offset;
    struct error *err = footer_fetch(&source, &window, &bytes, &offset)
                            ?: footer_read_all(bytes, offset, &out->footer);
    buffer_release(&window.bytes);
    if (error_is(err, ERR_UNAVAILABLE)) return err;
    if (!err && out->footer.rows != known->rows)
        err = error_new(ERR_CORRUPT, "it has %" PRIu64 " rows, but was written with %" PRIu64,
                        out->footer.rows, known->rows);
    return damaged(file, err ?: bound_keys(out, file->schema));
}

static void release_outline(void *outline) {
    footer_release(&((struct outline *)outline)->footer);
}

struct error *lake_file_pin_outline(struct lake_rowset *file, struct page **out) {
    *out = page_find(file->cached, 0, ROLE_OUTLINE, false);
    if (*out) return NULL;
    TRY(nowait_check());
    struct outline outline = {0};
    struct error *err = read_outline(file, &outline);
    if (err) {
        release_outline(&outline);
        return err;
    }
    const struct footer *footer = &outline.footer;
    size_t size = sizeof outline + footer->arena.footprint +
                  footer->groups.capacity * (sizeof *footer->groups.items + sizeof(void *));
    *out = page_enter(
        file->cached, 0, ROLE_OUTLINE, false,
        (struct parsed){xmemdup(&outline, sizeof outline), size, .release = release_outline});
    return NULL;
}

/* Chunks */

static struct chunk_extent extent_of(struct chunk_name name, size_t field) {
    return name.outline->footer.chunks.items[name.group][field];
}

bool lake_file_has_chunk(struct lake_rowset *file, struct chunk_name name) {
    return page_is_cached(file->cached, number_of(name, name.field), ROLE_CHUNK);
}

static bool is_cached(struct lake_rowset *file, struct chunk_name name, size_t field) {
    return lake_file_has_chunk(file, (struct chunk_name){name.outline, name.group, field});
}

static bool is_in_company(const struct company *company, int32_t id) {
    for (size_t i = 0; i < company->count; i++)
        if (parquet_field_of(&company->columns[company->indexes ? company->indexes[i] : i]).id ==
            id)
            return true;
    return false;
}

/* One read: a chunk, and those of its neighbours that are worth having. */
struct haul {
    struct lake_rowset *file;
    struct chunk_name name;
    uint64_t start, end;
    VEC(size_t) others;
};

/* Goes through the row group in one direction. Without a company, it takes every field. */
static void extend(struct haul *haul, int step, const struct company *company, size_t limit) {
    const struct footer *footer = &haul->name.outline->footer;
    for (size_t field = haul->name.field + step; field < footer->field_count; field += step) {
        struct chunk_extent extent = extent_of(haul->name, field);
        uint64_t start = MIN(haul->start, extent.offset);
        uint64_t end = MAX(haul->end, extent.offset + extent.size);
        if (end - start > MIN(limit, haul->end - haul->start + extent.size + MAX_GAP_BYTES)) return;
        if (company && !is_in_company(company, footer->fields[field].id)) continue;
        if (is_cached(haul->file, haul->name, field)) continue;
        VEC_PUSH(&haul->others, field);
        haul->start = start;
        haul->end = end;
    }
}

static void plan_haul(struct haul *haul, const struct company *company) {
    size_t room = lake_access_room(haul->file->access), field = haul->name.field;
    if (company->ahead_bytes && field > 0 && is_cached(haul->file, haul->name, field - 1)) {
        extend(haul, +1, NULL, MIN(room, company->ahead_bytes));
    } else if (company->count > 1) {
        extend(haul, +1, company, room);
        extend(haul, -1, company, room);
    }
}

static void release_chunk(void *chunk) {
    held_chunk_release(chunk);
}

/* Takes over the bytes, which come from malloc. Nothing damaged is ever cached. */
static struct error *enter_chunk(struct haul *haul, size_t field, uint8_t *bytes, bool in_passing,
                                 struct page **out) {
    struct chunk_extent extent = extent_of(haul->name, field);
    struct held_chunk chunk = {.bytes = {bytes, extent.size, extent.size}};
    struct error *err = held_chunk_index(
        &chunk, haul->name.outline->footer.groups.items[haul->name.group].row_count);
    if (err) {
        held_chunk_release(&chunk);
        return err;
    }
    *out = page_enter(haul->file->cached, number_of(haul->name, field), ROLE_CHUNK, in_passing,
                      (struct parsed){xmemdup(&chunk, sizeof chunk), held_chunk_footprint(&chunk),
                                      .release = release_chunk});
    return NULL;
}

static uint8_t *copy_chunk(const struct haul *haul, const uint8_t *bytes, size_t field) {
    struct chunk_extent extent = extent_of(haul->name, field);
    return xmemdup(bytes + (extent.offset - haul->start), extent.size);
}

static struct error *run_haul(struct haul *haul, bool in_passing, struct page **out) {
    struct lake_rowset *file = haul->file;
    size_t size = haul->end - haul->start;
    uint8_t *bytes AUTO_FREE = xmalloc(size);
    TRY(unreachable(file, lake_access_read(file->access, file->place, haul->start, bytes, size)));
    VEC_EACH (field, &haul->others) {
        struct page *other = NULL; /* Its damage is for whoever needs it to report. */
        error_free(enter_chunk(haul, *field, copy_chunk(haul, bytes, *field), true, &other));
        page_unpin(&other);
    }
    uint8_t *own = haul->others.count ? copy_chunk(haul, bytes, haul->name.field) : bytes;
    if (own == bytes) bytes = NULL;
    return damaged_in(file, haul->name, enter_chunk(haul, haul->name.field, own, in_passing, out));
}

struct error *lake_file_pin_chunk(struct lake_rowset *file, struct chunk_name name,
                                  const struct company *company, bool in_passing,
                                  struct page **out) {
    *out = page_find(file->cached, number_of(name, name.field), ROLE_CHUNK, in_passing);
    if (*out) {
        file->access->counts.hits++;
        return NULL;
    }
    TRY(nowait_check());
    file->access->counts.misses++;
    struct chunk_extent extent = extent_of(name, name.field);
    if (extent.size > MAX_CHUNK_BYTES)
        return damaged_in(file, name, error_new(ERR_CORRUPT, "it is too long"));
    struct haul haul = {file, name, extent.offset, extent.offset + extent.size, {0}};
    plan_haul(&haul, company);
    struct error *err = run_haul(&haul, in_passing, out);
    VEC_RELEASE(&haul.others);
    return err;
}

/* Cells */

static struct error *decode(struct lake_access *access, const struct held_chunk *chunk,
                            const struct stored_page *page, const struct form *form,
                            enum physical physical, struct vector *out) {
    struct page_tools tools = lake_access_borrow_tools(access);
    struct error *err = page == &chunk->dictionary
                            ? held_chunk_decode_dictionary(chunk, form, physical, &tools, out)
                            : held_chunk_decode(chunk, page, form, physical, &tools, out);
    lake_access_return_tools(access, tools);
    access->counts.pages_decoded++;
    if (err) vector_release(out);
    return err;
}

static void release_cells(void *cells) {
    vector_release(cells);
}

struct error *lake_file_pin_cells(struct lake_rowset *file, struct chunk_name name,
                                  const struct held_chunk *chunk, const struct stored_page *page,
                                  enum physical physical, bool in_passing, struct page **out) {
    uint64_t place = page == &chunk->dictionary ? 0 : 1 + (uint64_t)(page - chunk->pages.items);
    uint64_t offset = number_of(name, name.field) << PAGE_BITS | place,
             role = ROLE_CELLS + physical;
    *out = page_find(file->cached, offset, role, in_passing);
    if (*out) return NULL;
    TRY(nowait_check());
    struct vector cells;
    const struct form *form = &name.outline->footer.forms[name.field];
    TRY(damaged_in(file, name, decode(file->access, chunk, page, form, physical, &cells)));
    *out = page_enter(file->cached, offset, role, in_passing,
                      (struct parsed){xmemdup(&cells, sizeof cells),
                                      sizeof cells + vector_footprint(&cells),
                                      .release = release_cells});
    return NULL;
}
