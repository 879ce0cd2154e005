#include "tests/unit/ingest/stand_in.h"

#include "model/text/chars.h"
#include "model/text/value.h"
#include "model/widening.h"

static struct stand_in *stand_in_of(struct destination *to) {
    return CONTAINER_OF(to, struct stand_in, destination);
}

static struct error *refresh(struct destination *to) {
    to->table = stand_in_of(to)->table.schema ? &stand_in_of(to)->table : NULL;
    to->generation += !to->generation;
    to->is_fresh = true;
    return NULL;
}

static void set(struct stand_in *in, const char *key, const char *value) {
    value = arena_text(&in->arena, slice_of_text(value));
    VEC_EACH (setting, &in->table.settings) {
        if (strcmp(setting->key, key) != 0) continue;
        setting->value = value;
        return;
    }
    VEC_PUSH(&in->table.settings, (struct table_setting){key, value});
}

static struct cell keep(struct stand_in *in, struct cell cell) {
    return cell.state == CELL_VALUE ? cell_of(arena_copy(&in->arena, cell_value(cell)))
                                    : cell_null();
}

static struct cell convert(struct stand_in *in, struct cell cell, const struct column *from,
                           const struct column *to) {
    if (cell.state != CELL_VALUE || from->type != TYPE_INT64 || to->type != TYPE_DOUBLE)
        return cell_convert_in(cell, to->physical, &in->arena);
    double real = (double)value_to_integer(cell_value(cell));
    return keep(in, cell_of(slice_of(&real, sizeof real)));
}

/* The index that a planned column had, or -1. */
static int old_index(const struct stand_in *in, const struct plan *plan, const char *name) {
    VEC_EACH (change, &plan->changes) {
        if (change->kind == CHANGE_ADD && strcmp(change->name, name) == 0) return -1;
        if (change->kind == CHANGE_RENAME && strcmp(change->column.name, name) == 0)
            return schema_find(in->table.schema, slice_of_text(change->name));
    }
    return schema_find(in->table.schema, slice_of_text(name));
}

static struct error *apply(struct destination *to, const struct plan *plan) {
    struct stand_in *in = stand_in_of(to);
    struct schema *schema = plan->table.schema;
    MAP_EACH (entry, &in->rows) {
        struct cell *old = entry->value,
                    *row = ARENA_NEW(&in->arena, struct cell, schema->column_count);
        for (size_t i = 0; i < schema->column_count; i++) {
            const struct column *column = &schema->columns[i];
            int index = old_index(in, plan, column->name);
            row[i] = index < 0 ? keep(in, column->write_default)
                               : convert(in, old[index], &in->table.schema->columns[index], column);
        }
        entry->value = row;
    }
    schema_unref(in->table.schema);
    in->table.schema = schema_ref(schema);
    VEC_EACH (setting, &plan->table.settings) set(in, setting->key, setting->value);
    if (plan->lineage) set(in, LINEAGE_SETTING, plan->lineage);
    to->generation++;
    return refresh(to);
}

static struct error *truncate_table(struct destination *to) {
    map_release(&stand_in_of(to)->rows);
    return NULL;
}

static void put_cells(struct buffer *out, const struct schema *schema, const struct cell *row,
                      size_t count) {
    struct buffer text CLEANUP(buffer_release) = {0};
    for (size_t i = 0; i < count; i++, text.size = 0) {
        if (row[i].state != CELL_VALUE) continue;
        buffer_format(out, "%s%s=", i ? " " : "", schema->columns[i].name);
        value_format(&schema->columns[i], cell_value(row[i]), &text);
        put_visible(out, buffer_slice(&text));
    }
}

static void write_row(struct destination *to, enum write_kind kind, const struct cell *cells,
                      uint64_t tag UNUSED) {
    struct stand_in *in = stand_in_of(to);
    const struct schema *schema = in->table.schema;
    struct buffer key CLEANUP(buffer_release) = {0};
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct column *column = &schema->columns[i];
        CHECK(cells[i].state == CELL_VALUE || i >= schema->key_count);
        CHECK(cells[i].state != CELL_VALUE || !column->width || cells[i].size == column->width);
    }
    put_cells(&key, schema, cells, schema->key_count);
    struct cell *old = map_remove(&in->rows, buffer_slice(&key));
    if (kind == WRITE_DELETE) return;
    struct cell *row = ARENA_NEW(&in->arena, struct cell, schema->column_count);
    for (size_t i = 0; i < schema->column_count; i++)
        row[i] = keep(in, cells[i].state ? cells[i]
                          : old          ? old[i]
                                         : schema->columns[i].write_default);
    map_put(&in->rows, buffer_slice(&key), row);
}

static struct error *count_sources(struct destination *to, size_t *topics, size_t *partitions) {
    *topics = stand_in_of(to)->topics;
    *partitions = stand_in_of(to)->partitions;
    return NULL;
}

void stand_in_open(struct stand_in *in, const struct pipeline *pipeline, const char *statement) {
    static const struct destination_ops ops = {refresh, apply, truncate_table, write_row,
                                               count_sources};
    *in = (struct stand_in){{.ops = &ops, .name = "t"}, pipeline, .topics = 1, .partitions = 1};
    struct error *err = statement ? ddl_parse(statement, &in->table) : NULL;
    CHECK(!err);
}

void stand_in_restart(struct stand_in *in) {
    MAP_EACH (entry, &in->intakes) intake_free(entry->value);
    map_release(&in->intakes);
}

void stand_in_close(struct stand_in *in) {
    stand_in_restart(in);
    map_release(&in->rows);
    table_def_release(&in->table);
    arena_release(&in->arena);
}

struct error *stand_in_take(struct stand_in *in, const char *topic, struct message message) {
    struct intake *intake =
        map_get(&in->intakes, slice_of_text(topic))
            ?: intake_new(pipeline_route(in->pipeline, topic), topic, &in->destination);
    map_put(&in->intakes, slice_of_text(topic), intake);
    return intake_take(intake, message, 0);
}

static int compare_entries(const void *a, const void *b) {
    return slice_compare(((const struct map_entry *)a)->key, ((const struct map_entry *)b)->key);
}

void stand_in_print(const struct stand_in *in, struct buffer *out) {
    const struct schema *schema = in->table.schema;
    put_text(out, schema ? "columns:" : "no table");
    for (size_t i = 0; schema && i < schema->column_count; i++)
        buffer_format(out, " %s", schema->columns[i].name);
    put_u8(out, '\n');
    VEC(struct map_entry) rows = {0};
    MAP_EACH (entry, &in->rows) VEC_PUSH(&rows, *entry);
    if (rows.count) qsort(rows.items, rows.count, sizeof *rows.items, compare_entries);
    for (size_t i = 0; schema && i < rows.count; i++) {
        put_cells(out, schema, rows.items[i].value, schema->column_count);
        put_u8(out, '\n');
    }
    VEC_RELEASE(&rows);
}
