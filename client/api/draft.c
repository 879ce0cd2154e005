#include "client/api/draft.h"

#include "client/api/value.h"

void draft_release(struct draft *draft) {
    error_free(draft->mistake);
    arena_release(&draft->arena);
}

void draft_blame(struct draft *draft, const char *format, ...) {
    struct buffer text CLEANUP(buffer_release) = {0};
    va_list args;
    va_start(args, format);
    buffer_vformat(&text, format, args);
    va_end(args);
    keep_first_error(&draft->mistake, error_new(ERR_INVALID, "%s", (const char *)text.data));
}

const char *draft_text(struct draft *draft, const char *text) {
    return arena_text(&draft->arena, slice_of_text(text ? text : ""));
}

struct names draft_names(struct draft *draft, const char *const *names, size_t count) {
    struct names kept = {ARENA_NEW(&draft->arena, const char *, count), count};
    for (size_t i = 0; i < count; i++) kept.items[i] = draft_text(draft, names[i]);
    return kept;
}

puku_value draft_value(struct draft *draft, puku_value value) {
    if (value.kind != PUKU_VALUE_BYTES) return value;
    struct slice kept =
        arena_copy(&draft->arena, slice_of(value.as.bytes.data, value.as.bytes.size));
    return puku_bytes(kept.data, kept.size);
}

void draft_set(struct draft *draft, struct draft_settings *settings, const char *key,
               const char *value) {
    struct client_setting setting = {draft_text(draft, key), draft_text(draft, value)};
    VEC_EACH (earlier, &settings->list) {
        if (strcmp(earlier->key, setting.key) != 0) continue;
        *earlier = setting;
        return;
    }
    VEC_PUSH(&settings->list, setting);
}

int draft_replicas(struct draft *draft, int replicas) {
    if (replicas < 1) draft_blame(draft, "a table needs a replica; %d requested", replicas);
    return replicas;
}

/* Columns */

static void blame_column(const puku_column *column, const char *what) {
    draft_blame(column->draft, "column \"%s\" %s", column->column.name, what);
}

puku_column *draft_column(struct draft *draft, const char *name, puku_type type) {
    puku_column *column = ARENA_NEW(&draft->arena, puku_column, 1);
    column->draft = draft;
    column->column =
        (struct column){.name = draft_text(draft, name), .nullable = true, .comment = ""};
    if (!type_import(type, 0, &column->column.type)) blame_column(column, "has an unknown type");
    return column;
}

static struct cell keep_cell(struct draft *draft, struct cell cell) {
    return cell.state == CELL_VALUE ? cell_of(arena_copy(&draft->arena, cell_value(cell))) : cell;
}

puku_column *draft_column_copy(struct draft *draft, const puku_column *source) {
    puku_column *column = ARENA_NEW(&draft->arena, puku_column, 1);
    *column = (puku_column){source->column, draft, draft_value(draft, source->default_value)};
    column->column.name = draft_text(draft, source->column.name);
    column->column.comment = draft_text(draft, source->column.comment);
    column->column.read_default = keep_cell(draft, source->column.read_default);
    column->column.write_default = keep_cell(draft, source->column.write_default);
    return column;
}

static void forget_copied_defaults(puku_column *column) {
    column->column.read_default = column->column.write_default = (struct cell){0};
}

struct error *draft_column_finish(const puku_column *column, struct arena *arena,
                                  struct column *out) {
    /* A default can only be judged by a column whose type has been. */
    struct schema *alone CLEANUP(schema_unref_indirect) = NULL;
    TRY(schema_new(&column->column, 1, 0, &alone));
    *out = column->column;
    out->physical = alone->columns[0].physical;
    out->width = alone->columns[0].width;
    if (out->write_default.state == CELL_VALUE) return NULL;
    struct cell cell;
    TRY(error_wrap(
        value_import(out, column->default_value, ARENA_NEW(arena, struct value_room, 1), &cell),
        "bad default"));
    if (cell.state == CELL_VALUE) out->read_default = out->write_default = cell;
    return NULL;
}

void puku_column_set_nullable(puku_column *column, bool nullable) {
    column->column.nullable = nullable;
}

void puku_column_set_immutable(puku_column *column, bool immutable) {
    column->column.immutable = immutable;
}

void puku_column_set_decimal(puku_column *column, int precision, int scale) {
    if (!type_is_decimal(column->column.type)) {
        blame_column(column, "is not a DECIMAL, and takes no precision");
        return;
    }
    CHECK(type_import(PUKU_DECIMAL, precision, &column->column.type));
    column->column.precision = precision;
    column->column.scale = scale;
    forget_copied_defaults(column);
}

void puku_column_set_length(puku_column *column, int length) {
    if (column->column.type != TYPE_VARCHAR)
        blame_column(column, "is not a VARCHAR, and takes no length");
    column->column.length = length;
}

void puku_column_set_default(puku_column *column, puku_value value) {
    column->default_value = draft_value(column->draft, value);
    forget_copied_defaults(column);
}

void puku_column_set_comment(puku_column *column, const char *comment) {
    column->column.comment = draft_text(column->draft, comment);
}

void puku_column_set_hint(puku_column *column, puku_hint hint, int value) {
    switch (hint) {
    case PUKU_ENCODING: column->column.encoding = value; return;
    case PUKU_COMPRESSION: column->column.compression = value; return;
    case PUKU_BLOCK_SIZE: column->column.block_size = value; return;
    }
    blame_column(column, "has an unknown hint");
}
