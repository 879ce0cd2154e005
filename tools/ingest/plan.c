#include "model/text/chars.h"
#include "model/text/number.h"
#include "model/text/value.h"
#include "model/widening.h"
#include "tools/ingest/base64.h"
#include "tools/ingest/draft.h"

/* The longest base64 that a DECIMAL(38) has. */
enum { DECIMAL_BASE64_BYTES = 24 };

void plan_release(struct plan *plan) {
    table_def_release(&plan->table);
    schema_unref(plan->before);
    VEC_RELEASE(&plan->changes);
    VEC_RELEASE(&plan->warnings);
}

void plan_print_changes(const struct plan *plan, struct buffer *out) {
    static const char *const verbs[] = {"add", "widen", "turn", "allow NULL in", "rename", "drop"};
    VEC_EACH (change, &plan->changes) {
        buffer_format(out, "%s%s column \"%s\"", change > plan->changes.items ? ", " : "",
                      verbs[change->kind], change->name);
        if (change->kind == CHANGE_RENAME) buffer_format(out, " to \"%s\"", change->column.name);
        if (change->kind > CHANGE_RECAST) continue;
        put_text(out, change->kind == CHANGE_ADD ? " " : " to ");
        ddl_print_type(&change->column, out);
    }
}

/* The draft */

int draft_find(const struct draft *draft, const char *name) {
    int alike = -1;
    VEC_EACH (column, &draft->columns) {
        if (strcmp(column->name, name) == 0) return (int)(column - draft->columns.items);
        if (text_is(slice_of_text(name), column->name))
            alike = (int)(column - draft->columns.items);
    }
    if (alike < 0) return -1;
    VEC_EACH (item, &draft->row->items)
        if (strcmp(item->field->column, draft->columns.items[alike].name) == 0) return -1;
    return alike;
}

void draft_change(struct draft *draft, enum change_kind kind, size_t index, struct column column) {
    if (kind == CHANGE_ADD) VEC_PUSH(&draft->columns, column);
    if (draft->request->table)
        VEC_PUSH(&draft->plan->changes,
                 (struct change){kind, draft->columns.items[index].name, column});
    draft->plan->loses_names |= kind >= CHANGE_RENAME;
    if (kind == CHANGE_DROP)
        VEC_ERASE(&draft->columns, index, 1);
    else
        draft->columns.items[index] = column;
}

static struct error *convert(struct draft *draft, const struct field *field, struct json value,
                             const struct column *column, struct cell *out) {
    struct datum datum;
    TRY(datum_read(value, &field->coding, column, draft->scratch, &datum));
    return datum_store(&datum, column, draft->scratch, ARENA_NEW(draft->arena, __int128, 1), out);
}

static bool holds(struct draft *draft, const struct column *column, const struct item *item) {
    struct cell cell;
    struct error *err = convert(draft, item->field, item->value, column, &cell);
    error_free(err);
    return !err;
}

/* New columns */

static void warn_of_guess(struct draft *draft, const struct item *item, const char *name) {
    struct slice text = item->value.text;
    int64_t integer = 0;
    const char *doubt = NULL;
    if (item->field->type.type || !item->field->coding.is_debezium) return;
    if (item->value.kind == JSON_STRING && text.size && base64_is_valid(text))
        doubt = text.size > DECIMAL_BASE64_BYTES
                    ? "STRING, but may be BINARY in base64"
                    : "STRING, but may be a DECIMAL or BINARY in base64";
    else if (item->value.kind == JSON_INTEGER && json_to_int64(item->value, &integer))
        doubt = integer >= DATE_FIRST_DAY && integer <= DATE_LAST_DAY
                    ? "BIGINT, but may be a DATE in days"
                    : "BIGINT, but may be a TIMESTAMP";
    if (doubt)
        VEC_PUSH(&draft->plan->warnings,
                 arena_format(draft->arena,
                              "column \"%s\" is %s; without a schema, only types: can tell", name,
                              doubt));
}

static bool is_untyped(const struct field *field) {
    return !field->type.type && !field->coding.is_debezium;
}

/* Every column but the key's takes NULL, since some shard or version may lack it. */
static struct error *add_column(struct draft *draft, const struct item *item, const char *name,
                                bool is_key) {
    struct column column;
    if (!item_type(item, &column))
        return is_key ? error_new(ERR_INVALID, "key field \"%s\" is null", name) : NULL;
    TRY(name_check("field's name", slice_of_text(name)));
    TRY(column_count_check(draft->columns.count + 1, SCHEMA_MAX_COLUMNS));
    column.name = name;
    column.nullable = !is_key;
    /* A key cannot be widened later. */
    if (is_key && !item->field->is_declared &&
        (type_is_integer(column.type) || column.type == TYPE_BOOL))
        column.type = TYPE_INT64;
    if (!is_key) {
        error_free(
            convert(draft, item->field, item->field->fallback, &column, &column.write_default));
        warn_of_guess(draft, item, name);
        if (column.type == TYPE_INT64 && is_untyped(item->field)) column.comment = GUESSED_COMMENT;
    }
    draft_change(draft, CHANGE_ADD, draft->columns.count, column);
    return NULL;
}

static struct error *add_key(struct draft *draft, struct slice field) {
    const struct item *item = image_find(draft->row, field);
    if (!item) return error_new(ERR_INVALID, "key field %s is missing", excerpt(field).text);
    return draft_find(draft, item->field->column) < 0
               ? add_column(draft, item, item->field->column, true)
               : NULL;
}

/* The route's constants go first, since shards may use the same keys. */
static struct error *choose_key(struct draft *draft) {
    const struct route *route = draft->request->route;
    const struct image *key = &draft->request->event->key;
    if (!route->key.count && !key->items.count)
        return error_new(ERR_INVALID,
                         "table \"%s\" does not exist, and neither the route's key: nor the "
                         "message's key names the fields of its primary key",
                         draft->request->table_name);
    for (size_t i = 0; i < route->key.count; i++)
        TRY(add_key(draft, slice_of_text(route->key.items[i])));
    if (route->key.count) return NULL;
    for (size_t i = 0; i < route->constants.count; i++)
        TRY(add_key(draft, slice_of_text(route->constants.items[i].name)));
    VEC_EACH (item, &key->items) TRY(add_key(draft, item->field->name));
    return NULL;
}

/* Columns that exist */

/* A value says only that its column is too small, so that grows as far as it can. */
static struct column widest(struct column column) {
    if (type_is_integer(column.type)) column.type = TYPE_INT64;
    if (column.type == TYPE_VARCHAR) column.type = TYPE_STRING;
    if (!type_is_decimal(column.type)) return column;
    column.type = TYPE_DECIMAL128;
    column.precision = DECIMAL_MAX_DIGITS;
    return column;
}

static struct column wanted_type(struct draft *draft, const struct column *column,
                                 const struct item *item) {
    const struct field *field = item->field;
    /* A schema does not give the length of text. */
    if (field->is_declared || (field->is_described && column->type != TYPE_VARCHAR)) {
        struct column type = field->type;
        if (type_is_decimal(type.type) && type_is_decimal(column->type)) {
            type.precision = MIN(type.precision - type.scale + column->scale, DECIMAL_MAX_DIGITS);
            type.scale = column->scale;
            type.type = type_of_decimal((unsigned)MAX(type.precision, 1));
        }
        return type;
    }
    struct column wide = widest(*column);
    return !holds(draft, column, item) && holds(draft, &wide, item) ? wide : *column;
}

static void make_nullable(struct draft *draft, size_t index) {
    struct column column = draft->columns.items[index];
    if (column.nullable || index < draft->key_count) return;
    column.nullable = true;
    draft_change(draft, CHANGE_MAKE_NULLABLE, index, column);
}

static bool was_guessed_wrong(struct draft *draft, const struct column *column,
                              const struct item *item) {
    const struct table_def *table = draft->request->table;
    /* A column that this plan adds is not in the table yet. */
    if (item->value.kind != JSON_REAL || !is_untyped(item->field) || !table ||
        schema_find(table->schema, slice_of_text(column->name)) < 0)
        return false;
    const char *order_by = table_setting(table, "merge.order-by") ?: "";
    return column->type == TYPE_INT64 && strcmp(column->comment, GUESSED_COMMENT) == 0 &&
           !column->write_default.state && !column->immutable &&
           strcmp(column->name, order_by) != 0 && !holds(draft, column, item);
}

static struct error *fit_column(struct draft *draft, size_t index, const struct item *item) {
    struct column column = draft->columns.items[index];
    if (index >= draft->key_count && was_guessed_wrong(draft, &column, item)) {
        draft->plan->recast = column.name;
        draft_change(draft, CHANGE_RECAST, index,
                     (struct column){column.name, .type = TYPE_DOUBLE, .nullable = true});
        return NULL;
    }
    struct column wanted = wanted_type(draft, &column, item);
    bool may_grow = index >= draft->key_count || type_physical(wanted.type) == column.physical;
    if (may_grow && type_widens_to(&column, &wanted) && !type_widens_to(&wanted, &column)) {
        wanted.nullable = column.nullable;
        TRY(column_widen(&column, &wanted, index < draft->key_count, draft->arena));
        draft_change(draft, CHANGE_WIDEN, index, column);
    }
    /* A database vouches for its NULL. In plain JSON, one is more likely a mistake. */
    if (item->value.kind == JSON_NULL && draft->request->event->is_complete &&
        draft->request->event->kind != EVENT_DELETE)
        make_nullable(draft, index);
    return NULL;
}

/* Binding */

/* NULL if the field has been dropped since the event. */
static const char *column_name(const struct draft *draft, const struct field *field) {
    struct slice name = field->name;
    if (!lineage_follow(&draft->lineage, draft->request->event->position, &name)) return NULL;
    if (name.data == field->name.data) return field->column;
    return route_column_name(draft->request->route, arena_text(draft->arena, name));
}

static struct error *place_item(struct draft *draft, const struct item *item) {
    struct field *field = item->field;
    const char *name = column_name(draft, field);
    int index = name ? draft_find(draft, name) : -1;
    field->epoch = draft->request->epoch;
    field->index = COLUMN_NONE;
    if (!name || (!field->is_selected && (index < 0 || (size_t)index >= draft->key_count)))
        return NULL;
    if (!draft->request->only_deletes) {
        TRY(index < 0 ? add_column(draft, item, name, false)
                      : fit_column(draft, (size_t)index, item));
        index = draft_find(draft, name);
    }
    field->index = index < 0 ? COLUMN_AWAITED : index;
    return NULL;
}

static void excuse_absent_columns(struct draft *draft) {
    bool *is_fed = ARENA_NEW(draft->arena, bool, draft->columns.count);
    VEC_EACH (item, &draft->row->items)
        if (item->field->index >= 0) is_fed[item->field->index] = true;
    for (size_t i = 0; i < draft->columns.count; i++)
        if (!is_fed[i] && !draft->columns.items[i].write_default.state) make_nullable(draft, i);
}

/* Tables */

static struct error *start_from_table(struct draft *draft) {
    const struct route *route = draft->request->route;
    const struct schema *schema = draft->plan->before = schema_ref(draft->request->table->schema);
    for (size_t i = 0; i < schema->column_count; i++) VEC_PUSH(&draft->columns, schema->columns[i]);
    draft->key_count = schema->key_count;
    if (schema_is_auto_incrementing(schema))
        return error_new(ERR_MISMATCH,
                         "table \"%s\" has no unique key, so a replay would repeat rows",
                         draft->request->table_name);
    bool same = route->key.count == schema->key_count;
    for (size_t i = 0; i < route->key.count; i++)
        same &= (size_t)draft_find(draft, route_column_name(route, route->key.items[i])) <
                schema->key_count;
    if (same || !route->key.count) return NULL;
    return error_new(ERR_MISMATCH, "the key of table \"%s\" is not that of the route on line %zu",
                     draft->request->table_name, route->line);
}

static void describe_new_table(struct draft *draft) {
    const struct route *route = draft->request->route;
    struct table_def *table = &draft->plan->table;
    uint32_t *key = ARENA_NEW(draft->arena, uint32_t, draft->key_count);
    for (size_t i = 0; i < draft->key_count; i++) key[i] = (uint32_t)i;
    if (route->buckets > 1)
        VEC_PUSH(&table->hashes, (struct hash_dimension){{key, draft->key_count},
                                                         .buckets = (uint32_t)route->buckets});
    table->replicas = route->replicas;
    for (size_t i = 0; i < route->settings.count; i++)
        VEC_PUSH(&table->settings, (struct table_setting){route->settings.items[i].name,
                                                          route->settings.items[i].value});
    if (draft->plan->lineage)
        VEC_PUSH(&table->settings, (struct table_setting){LINEAGE_SETTING, draft->plan->lineage});
}

/* A new table is refused without the column that orders its writes. */
static struct error *check_order_column(const struct draft *draft) {
    const char *name = table_setting(&draft->plan->table, "merge.order-by");
    if (!name || draft_find(draft, name) >= 0) return NULL;
    return error_new(ERR_INVALID, "it has no value for \"%s\", which merge.order-by names", name);
}

static struct error *make(struct draft *draft) {
    const struct plan_request *request = draft->request;
    bool follows = request->event->is_complete && !request->only_deletes;
    TRY(column_count_check(draft->row->items.count, (size_t)4 * SCHEMA_MAX_COLUMNS));
    TRY(request->table ? start_from_table(draft) : choose_key(draft));
    if (!request->table) draft->key_count = draft->columns.count;
    if (follows) draft_follow_source(draft);
    VEC_EACH (item, &draft->row->items) TRY(place_item(draft, item));
    if (follows) excuse_absent_columns(draft);
    if (!request->table) describe_new_table(draft);
    TRY(check_order_column(draft));
    for (size_t i = 0; i < draft->columns.count; i++) draft->columns.items[i].id = (uint32_t)i;
    TRY(schema_new(draft->columns.items, draft->columns.count, draft->key_count,
                   &draft->plan->table.schema));
    return schema_check_table(draft->plan->table.schema);
}

struct error *plan_make(const struct plan_request *request, struct scratch *scratch,
                        struct plan *plan) {
    struct draft draft = {request, &request->event->row, plan, &plan->table.arena,
                          .scratch = scratch};
    plan->table.name = request->table_name;
    lineage_read(request->table, draft.arena, &draft.lineage);
    struct error *err = make(&draft);
    lineage_release(&draft.lineage);
    VEC_RELEASE(&draft.columns);
    return err;
}
