/* A plan is slow, so an intake keeps to its last one while the events fit it. The fields that the
 * plan placed carry the intake's epoch, and raising that forgets them all. */
#include "tools/ingest/intake.h"

#include "base/log.h"
#include "base/text.h"
#include "model/text/chars.h"

enum { MAX_ROUNDS = 10 }; /* Of planning, while others keep changing the table. */

/* In the key of a topic in which Debezium's own router has merged tables. */
#define SHARD_FIELD "__dbz__physicalTableIdentifier"

struct row {
    VEC(struct cell) cells;
    VEC(__int128) rooms;
};

struct intake {
    const struct route *route;
    struct destination *to;
    struct decoder decoder;
    struct scratch scratch;
    struct row row, old_row;
    bool is_merged, has_warned_of_filter, has_checked_names;

    uint64_t epoch, generation;
    int order_column; /* That of merge.order-by, or -1. */
    /* What a complete event must share with the one that was planned for. */
    size_t field_count;
    int64_t holds_from;
    struct buffer origin;
};

struct intake *intake_new(const struct route *route, const char *topic, struct destination *to) {
    struct intake *intake = NEW(struct intake, .route = route, .to = to, .epoch = 1);
    decoder_open(&intake->decoder, route, topic);
    return intake;
}

void intake_free(struct intake *intake) {
    decoder_close(&intake->decoder);
    scratch_release(&intake->scratch);
    VEC_RELEASE(&intake->row.cells);
    VEC_RELEASE(&intake->row.rooms);
    VEC_RELEASE(&intake->old_row.cells);
    VEC_RELEASE(&intake->old_row.rooms);
    buffer_release(&intake->origin);
    free(intake);
}

static struct error *in_field(struct error *cause, const struct field *field) {
    return cause ? error_wrap(cause, "field %s", excerpt(field->name).text) : NULL;
}

/* The route's names */

/* Any field may be absent, so only one that is nearly another's name is taken for a slip. */
static void check_name(const struct intake *intake, const char *key, const char *name) {
    const struct image *row = &intake->decoder.event.row;
    struct suggestion suggestion = {.typed = slice_of_text(name)};
    if (image_find(row, suggestion.typed)) return;
    VEC_EACH (item, &row->items)
        suggestion_offer(&suggestion, (const char *)item->field->name.data);
    if (suggestion.best)
        log_warn("table \"%s\": the first row lacks the field \"%s\" of the route's %s%s",
                 intake->to->name, name, key, suggestion_text(&suggestion, "").text);
}

static void check_names(struct intake *intake) {
    const struct route *route = intake->route;
    intake->has_checked_names = true;
    for (size_t i = 0; i < route->included.count; i++)
        check_name(intake, "columns", route->included.items[i]);
    for (size_t i = 0; i < route->excluded.count; i++)
        check_name(intake, "exclude", route->excluded.items[i]);
    for (size_t i = 0; i < route->renames.count; i++)
        check_name(intake, "rename", route->renames.items[i].name);
    for (size_t i = 0; i < route->declaration_count; i++)
        check_name(intake, "types or units", route->declarations[i].field);
}

/* The filter */

static struct error *read_for_filter(struct intake *intake, const char *name, struct datum *out) {
    const struct event *event = &intake->decoder.event;
    const struct item *item = image_find(&event->row, slice_of_text(name));
    *out = (struct datum){0};
    if (!item && !intake->has_warned_of_filter) {
        log_warn("table \"%s\": a message lacks the filter's field \"%s\", which counts as NULL",
                 intake->to->name, name);
        intake->has_warned_of_filter = true;
    }
    if (!item) return NULL;
    const struct field *field = item->field;
    const struct schema *schema = intake->to->table ? intake->to->table->schema : NULL;
    int index = schema ? schema_find(schema, slice_of_text(field->column)) : -1;
    const struct column *column = index >= 0 ? &schema->columns[index] : NULL;
    if (!column && field->type.type) column = &field->type;
    return in_field(datum_read(item->value, &field->coding, column, &intake->scratch, out), field);
}

static struct error *test_filter(struct intake *intake, bool *passes) {
    const struct filter *filter = &intake->route->filter;
    struct datum values[FILTER_MAX_FIELDS];
    for (size_t i = 0; i < filter->field_count; i++)
        TRY(read_for_filter(intake, filter->fields[i], &values[i]));
    return filter_test(filter, values, &intake->scratch, passes);
}

/* Rows */

static struct error *fill_cell(struct intake *intake, struct json value,
                               const struct coding *coding, const struct column *column,
                               __int128 *room, struct cell *cell) {
    struct datum datum;
    TRY(datum_read(value, coding, column, &intake->scratch, &datum));
    return datum_store(&datum, column, &intake->scratch, room, cell);
}

/* A delete has only the key, and the column that orders writes. */
static struct error *fill_row(struct intake *intake, const struct schema *schema,
                              const struct image *image, enum write_kind kind, struct row *row) {
    VEC_RESERVE(&row->cells, schema->column_count);
    VEC_RESERVE(&row->rooms, schema->column_count);
    struct cell *cells = memset(row->cells.items, 0, schema->column_count * sizeof *cells);
    VEC_EACH (item, &image->items) {
        const struct field *field = item->field;
        if (field->epoch != intake->epoch || field->index < 0) continue;
        size_t index = (size_t)field->index;
        if (kind == WRITE_DELETE &&
            (item->value.kind == JSON_NULL ||
             (index >= schema->key_count && field->index != intake->order_column)))
            continue;
        const struct column *column = &schema->columns[index];
        struct error *err = fill_cell(intake, item->value, &field->coding, column,
                                      &row->rooms.items[index], &cells[index]);
        if (UNLIKELY(err)) return in_field(err, field);
        if (UNLIKELY(cells[index].state == CELL_NULL && !column->nullable))
            return error_new(ERR_INVALID, "field %s is null, which column \"%s\" does not take",
                             excerpt(field->name).text, column->name);
    }
    return NULL;
}

/* The first key column that has no value, or NULL. */
static const struct column *missing_key(const struct schema *schema, const struct row *row) {
    for (size_t i = 0; i < schema->key_count; i++)
        if (row->cells.items[i].state != CELL_VALUE) return &schema->columns[i];
    return NULL;
}

/* Fills intake->row. A tombstone's key may be a bare value, for the one column that is left. */
static struct error *fill_event_row(struct intake *intake, const struct schema *schema,
                                    enum write_kind kind) {
    const struct event *event = &intake->decoder.event;
    TRY(fill_row(intake, schema, &event->row, kind, &intake->row));
    const struct column *missing = missing_key(schema, &intake->row);
    if (missing && event->kind == EVENT_TOMBSTONE) {
        size_t index = (size_t)(missing - schema->columns);
        TRY(error_wrap(fill_cell(intake, event->bare_key, &(struct coding){0}, missing,
                                 &intake->row.rooms.items[index], &intake->row.cells.items[index]),
                       "the tombstone's key"));
        missing = missing_key(schema, &intake->row);
    }
    if (!missing) return NULL;
    return error_new(ERR_INVALID, "it has no value for key column \"%s\"", missing->name);
}

static bool key_has_changed(const struct intake *intake, const struct schema *schema) {
    if (missing_key(schema, &intake->old_row)) return false;
    for (size_t i = 0; i < schema->key_count; i++)
        if (!cell_equal(intake->row.cells.items[i], intake->old_row.cells.items[i])) return true;
    return false;
}

static struct error *write_event(struct intake *intake, enum write_kind kind, uint64_t tag) {
    struct destination *to = intake->to;
    const struct schema *schema = to->table->schema;
    const struct image *before = &intake->decoder.event.before;
    TRY(fill_event_row(intake, schema, kind));
    if (before->exists) {
        TRY(fill_row(intake, schema, before, WRITE_DELETE, &intake->old_row));
        if (key_has_changed(intake, schema))
            to->ops->write(to, WRITE_DELETE, intake->old_row.cells.items, tag);
    }
    to->ops->write(to, kind, intake->row.cells.items, tag);
    return NULL;
}

/* Plans */

/* Whether the event has a value for the merge.order-by of the table that its route would create. */
static bool is_ordered(const struct route *route, const struct event *event) {
    for (size_t i = 0; i < route->settings.count; i++) {
        struct pair setting = route->settings.items[i];
        if (strcmp(setting.name, "merge.order-by") != 0) continue;
        VEC_EACH (item, &event->row.items)
            if (strcmp(item->field->column, setting.value) == 0) return json_is_given(item->value);
    }
    return false;
}

/* Without a schema, a delete's old row may be mostly nulls, and shows nothing of the source. An
 * ordered one still needs a table, in which its tombstone keeps older writes out. */
static bool may_change_table(const struct intake *intake, enum write_kind kind) {
    const struct event *event = &intake->decoder.event;
    if (kind == WRITE_UPSERT || (event->kind == EVENT_DELETE && event->is_complete)) return true;
    return !intake->to->table && event->kind != EVENT_TOMBSTONE && is_ordered(intake->route, event);
}

static bool fits_last_plan(const struct intake *intake, bool may_change) {
    const struct event *event = &intake->decoder.event;
    if (intake->generation != intake->to->generation || !intake->to->table) return false;
    VEC_EACH (item, &event->row.items)
        if (item->field->epoch != intake->epoch ||
            (item->field->index == COLUMN_AWAITED && may_change && json_is_given(item->value)))
            return false;
    return !may_change || !event->is_complete ||
           (event->row.own_count == intake->field_count && event->position >= intake->holds_from &&
            slice_equal(event->origin, buffer_slice(&intake->origin)));
}

static void keep_to_plan(struct intake *intake, const struct plan *plan, bool may_change) {
    const struct event *event = &intake->decoder.event;
    const struct table_def *table = intake->to->table;
    const char *order_by = table_setting(table, "merge.order-by");
    intake->generation = intake->to->generation;
    intake->order_column = order_by ? schema_find(table->schema, slice_of_text(order_by)) : -1;
    if (event->kind == EVENT_TOMBSTONE) return;
    intake->field_count = may_change ? event->row.own_count : SIZE_MAX;
    intake->holds_from = plan->holds_from;
    intake->origin.size = 0;
    put_bytes(&intake->origin, event->origin);
}

static void tell_of_plan(const struct plan *plan, bool created) {
    struct buffer text CLEANUP(buffer_release) = {0};
    const struct schema *schema = plan->table.schema;
    for (size_t i = 0; created && i < schema->column_count; i++) {
        buffer_format(&text, "%s%s ", i ? ", " : "made with ", schema->columns[i].name);
        ddl_print_type(&schema->columns[i], &text);
        if (i < schema->key_count) put_text(&text, " KEY");
    }
    plan_print_changes(plan, &text);
    if (text.size)
        log_info("table \"%s\": %.*s", plan->table.name, SLICE_ARGS(buffer_slice(&text)));
    VEC_EACH (warning, &plan->warnings) log_warn("table \"%s\": %s", plan->table.name, *warning);
}

static struct error *carry_out(struct intake *intake, const struct plan *plan,
                               enum write_kind kind) {
    struct destination *to = intake->to;
    intake->order_column = -1;
    TRY(fill_event_row(intake, plan->table.schema, kind)); /* A bad message changes no table. */
    size_t topics = 1, partitions;
    if (plan->loses_names) TRY(to->ops->count_sources(to, &topics, &partitions));
    if (topics > 1) {
        intake->is_merged = true;
        return NULL;
    }
    if (intake->route->policy == POLICY_FAIL && plan->changes.count) {
        struct buffer changes CLEANUP(buffer_release) = {0};
        plan_print_changes(plan, &changes);
        return error_new(ERR_MISMATCH, "schema-changes is fail, and the message would %.*s",
                         SLICE_ARGS(buffer_slice(&changes)));
    }
    bool creates = !to->table;
    TRY(to->ops->apply(to, plan));
    if (!plan->recast) tell_of_plan(plan, creates); /* It tells of itself, and may give up. */
    return NULL;
}

/* Takes one step towards a table that needs no change. *is_sure says that the table has been seen
 * since the message came, since only then may it be changed. */
static struct error *plan_round(struct intake *intake, enum write_kind kind, bool *is_sure,
                                bool *done) {
    struct destination *to = intake->to;
    const struct event *event = &intake->decoder.event;
    bool may_change = may_change_table(intake, kind);
    if (intake->generation != to->generation || (event->is_complete && may_change)) {
        intake->epoch++;
        intake->field_count = SIZE_MAX;
    }
    intake->generation = 0;
    intake->is_merged |= image_find(&event->key, slice_of_text(SHARD_FIELD)) != NULL;
    struct plan plan CLEANUP(plan_release) = {0};
    TRY(plan_make(&(struct plan_request){intake->route, to->name, to->table, event, !may_change,
                                         intake->is_merged, intake->epoch},
                  &intake->scratch, &plan));
    *done = to->table && !plan.changes.count && !plan.lineage;
    if (*done) {
        keep_to_plan(intake, &plan, may_change);
        return NULL;
    }
    if (*is_sure) return carry_out(intake, &plan, kind);
    *is_sure = true;
    return to->ops->refresh(to);
}

static struct error *plan_and_write(struct intake *intake, enum write_kind kind, uint64_t tag) {
    bool is_sure = false, done = false;
    for (int round = 0; round < MAX_ROUNDS; round++) {
        if (!intake->to->table && !may_change_table(intake, kind)) {
            if (is_sure) return NULL; /* There is nothing to delete from. */
            is_sure = true;
            TRY(intake->to->ops->refresh(intake->to));
            continue;
        }
        TRY(plan_round(intake, kind, &is_sure, &done));
        if (done) return write_event(intake, kind, tag);
    }
    return error_new(ERR_BUSY, "table \"%s\" keeps changing", intake->to->name);
}

/* Events */

static struct error *take_row(struct intake *intake, uint64_t tag) {
    const struct event *event = &intake->decoder.event;
    enum write_kind kind = event->kind >= EVENT_DELETE ? WRITE_DELETE : WRITE_UPSERT;
    bool passes = true;
    if (UNLIKELY(!intake->has_checked_names) && kind == WRITE_UPSERT) check_names(intake);
    if (kind == WRITE_UPSERT && intake->route->filter.root) TRY(test_filter(intake, &passes));
    if (!passes && event->kind != EVENT_UPDATE) return NULL;
    if (!passes) kind = WRITE_DELETE; /* It may have passed before. */
    if (LIKELY(fits_last_plan(intake, may_change_table(intake, kind)))) {
        struct error *err = write_event(intake, kind, tag);
        if (LIKELY(!err)) return NULL;
        error_free(err); /* A wider column may take it. */
    }
    return plan_and_write(intake, kind, tag);
}

/* Debezium's follows a delete, and matters only once Kafka has compacted that away. It has no
 * column to be ordered by, and may lack some of the table's key. */
static struct error *take_debezium_tombstone(struct intake *intake, uint64_t tag) {
    if (intake->to->table && table_setting(intake->to->table, "merge.order-by")) return NULL;
    struct error *err = take_row(intake, tag);
    if (!error_is(err, ERR_INVALID)) return err;
    error_free(err);
    return NULL;
}

static struct error *take_truncate(struct intake *intake) {
    struct destination *to = intake->to;
    if (intake->route->policy == POLICY_LENIENT) {
        log_warn("table \"%s\": the source was truncated; lenient keeps the rows", to->name);
        return NULL;
    }
    TRY(to->ops->refresh(to));
    if (!to->table) return NULL;
    size_t topics, partitions;
    TRY(to->ops->count_sources(to, &topics, &partitions));
    struct lineage lineage CLEANUP(lineage_release) = {0};
    lineage_read(to->table, &intake->scratch.arena, &lineage);
    if (topics > 1 || lineage.is_merged ||
        (lineage.exists && !slice_equal(lineage.origin, intake->decoder.event.origin)))
        return error_new(ERR_INVALID, "a truncate would also delete the rows of other sources");
    if (partitions > 1)
        return error_new(ERR_INVALID, "a truncate has no order among the rows of %zu partitions",
                         partitions);
    log_info("table \"%s\": truncate", to->name);
    return to->ops->truncate(to);
}

static struct error *take_event(struct intake *intake, uint64_t tag) {
    enum event_kind kind = intake->decoder.event.kind;
    if (kind == EVENT_TRUNCATE) return take_truncate(intake);
    if (kind == EVENT_TOMBSTONE && intake->route->format == FORMAT_DEBEZIUM)
        return take_debezium_tombstone(intake, tag);
    return take_row(intake, tag);
}

struct error *intake_take(struct intake *intake, struct message message, uint64_t tag) {
    struct destination *to = intake->to;
    if (intake->scratch.arena.blocks) arena_release(&intake->scratch.arena);
    TRY(decoder_read(&intake->decoder, message, &intake->scratch.arena));
    if (intake->decoder.event.kind == EVENT_NONE) return NULL;
    if (UNLIKELY(!to->generation)) {
        TRY(name_check("table name", slice_of_text(to->name)));
        TRY(to->ops->refresh(to));
    }
    struct error *err = take_event(intake, tag);
    if (LIKELY(!error_is(err, ERR_INVALID)) || to->is_fresh) return err;
    error_free(err); /* Somebody may have made the table fit since. */
    TRY(to->ops->refresh(to));
    return take_event(intake, tag);
}
