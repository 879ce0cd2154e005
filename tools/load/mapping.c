#include "tools/load/mapping.h"

#include "model/text/chars.h"
#include "model/text/number.h"
#include "model/text/value.h"

enum { NO_TARGET = -1 };

/* Columns */

static int find_target(const struct schema *schema, const char *name) {
    int target = schema_find(schema, slice_of_text(name));
    if (target >= 0 || !name[0]) return target;
    for (size_t i = 0; i < schema->column_count; i++) {
        if (!names_alike(slice_of_text(name), slice_of_text(schema->columns[i].name))) continue;
        if (target >= 0) return NO_TARGET;
        target = (int)i;
    }
    return target;
}

static void match_new_columns(struct mapping *mapping) {
    const struct input *input = mapping->input;
    while (mapping->targets.count < input->columns.count) {
        int target =
            find_target(mapping->schema, input->columns.items[mapping->targets.count]->name);
        if (mapping->keys_only && target >= (int)mapping->schema->key_count &&
            target != (int)mapping->order_column)
            target = NO_TARGET;
        VEC_PUSH(&mapping->targets, target);
    }
}

static struct error *check_unmatched(const struct mapping *mapping, uint32_t column) {
    if (mapping->keys_only || mapping->input->options.skip_unknown) return NULL;
    struct slice name = slice_of_text(mapping->input->columns.items[column]->name);
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < mapping->schema->column_count; i++)
        suggestion_offer(&suggestion, mapping->schema->columns[i].name);
    return error_new(ERR_INVALID, "%s (--skip-unknown leaves it out)%s",
                     name.size ? "the table has no such column" : "it has a value but no name",
                     suggestion_text(&suggestion, "").text);
}

static struct error *given_twice(const struct mapping *mapping, int target) {
    return error_new(ERR_INVALID, "the table's column %s is given twice",
                     excerpt(slice_of_text(mapping->schema->columns[target].name)).text);
}

static struct error *check_header_column(const struct mapping *mapping, uint32_t column) {
    const int *targets = mapping->targets.items;
    if (targets[column] == NO_TARGET)
        return mapping->input->columns.items[column]->name[0] ? check_unmatched(mapping, column)
                                                              : NULL;
    for (uint32_t i = 0; i < column; i++)
        if (targets[i] == targets[column]) return given_twice(mapping, targets[column]);
    return NULL;
}

/* Cells */

static bool is_null(struct mapping *mapping, const struct column *column,
                    const struct field *field) {
    if (!type_is_text(column->type))
        return input_is_null(mapping->input, field, false) ||
               (field->text.size == 3 && !type_is_float(column->type) &&
                text_is(field->text, "nan"));
    if (!input_is_null(mapping->input, field, true)) {
        mapping->empties_kept +=
            mapping->input->quotes_all && column->nullable && !field->text.size;
        return false;
    }
    if (!field->text.size) return true;
    /* Where NULL is not allowed, NA has one reading left: Namibia. */
    mapping->words_nulled += column->nullable;
    return column->nullable;
}

static struct error *refuse_null(const struct column *column, const struct field *field) {
    if (field->kind == FIELD_BARE && type_is_text(column->type))
        return error_new(ERR_INVALID, "it is empty, and the column is NOT NULL; for empty text, "
                                      "write \"\" or name another word with --null");
    return error_new(ERR_INVALID, "%s is NULL, and the column is NOT NULL",
                     field->kind == FIELD_NULL ? "it" : excerpt(field->text).text);
}

static struct error *fill_cell(struct mapping *mapping, const struct field *field) {
    int target = mapping->targets.items[field->column];
    if (target == NO_TARGET) {
        bool idle = !field->text.size && !mapping->input->jsonl;
        return idle ? NULL : check_unmatched(mapping, field->column);
    }
    const struct column *column = &mapping->schema->columns[target];
    struct cell *cell = &mapping->row[target];
    if (cell->state != CELL_UNSET) return given_twice(mapping, target);
    if (is_null(mapping, column, field)) {
        *cell = cell_null();
        return column->nullable ? NULL : refuse_null(column, field);
    }
    struct spelling *spelling = &mapping->input->columns.items[field->column]->spelling;
    struct spelling json = SPELLING_OF_PROGRAMS;
    json.inferred = spelling->inferred;
    struct slice value;
    TRY(value_parse(column, field->text, field->kind == FIELD_NUMBER ? &json : spelling,
                    &mapping->rooms[target], &value));
    *cell = cell_of(value);
    mapping->rounded_keys += target < (int)mapping->schema->key_count &&
                             type_is_text(column->type) && number_looks_rounded(field->text);
    return NULL;
}

static void clear_row(struct mapping *mapping) {
    match_new_columns(mapping);
    memset(mapping->row, 0, mapping->schema->column_count * sizeof *mapping->row);
}

struct error *mapping_fill_row(struct mapping *mapping) {
    const struct input *input = mapping->input;
    if (input->record.fault) return error_copy(input->record.fault);
    clear_row(mapping);
    VEC_EACH (field, &input->record.fields) {
        struct error *err = fill_cell(mapping, field);
        if (err) return input_at_column(input, field->column, err);
    }
    for (size_t i = 0; i < mapping->schema->key_count; i++)
        if (mapping->row[i].state == CELL_UNSET && !mapping->schema->columns[i].auto_incrementing)
            return error_new(ERR_INVALID, "the key column %s is missing",
                             excerpt(slice_of_text(mapping->schema->columns[i].name)).text);
    return NULL;
}

/* Parses the sample for what its values teach. Their errors will be met again, and reported then.
 */
static struct error *learn_spellings(struct mapping *mapping) {
    struct input *input = mapping->input;
    TRY(input_rewind(input, true));
    for (;;) {
        bool found;
        struct error *err = input_next(input, &found);
        error_free(err);
        if (err || !found) break;
        if (input->record.fault) continue;
        clear_row(mapping);
        VEC_EACH (field, &input->record.fields) error_free(fill_cell(mapping, field));
    }
    input_assume_point(input);
    mapping->words_nulled = mapping->empties_kept = mapping->rounded_keys = 0;
    return input_rewind(input, false);
}

static struct error *open_mapping(struct mapping *mapping, struct input *input,
                                  const struct schema *schema, bool keys_only,
                                  uint32_t order_column) {
    *mapping = (struct mapping){.input = input,
                                .schema = schema,
                                .keys_only = keys_only,
                                .order_column = order_column,
                                .row = xcalloc(schema->column_count, sizeof *mapping->row),
                                .rooms = xcalloc(schema->column_count, sizeof *mapping->rooms)};
    match_new_columns(mapping);
    for (uint32_t i = 0; !input->jsonl && i < mapping->targets.count; i++)
        TRY(input_at_line(input, input->layout.header_line,
                          input_at_column(input, i, check_header_column(mapping, i))));
    return learn_spellings(mapping);
}

struct error *mapping_open(struct mapping *mapping, struct input *input,
                           const struct schema *schema) {
    return open_mapping(mapping, input, schema, false, 0);
}

struct error *mapping_open_keys(struct mapping *mapping, struct input *input,
                                const struct schema *schema, uint32_t order_column) {
    return open_mapping(mapping, input, schema, true, order_column);
}

void mapping_release(struct mapping *mapping) {
    for (size_t i = 0; mapping->rooms && i < mapping->schema->column_count; i++)
        buffer_release(&mapping->rooms[i]);
    free(mapping->rooms);
    free(mapping->row);
    VEC_RELEASE(&mapping->targets);
}
