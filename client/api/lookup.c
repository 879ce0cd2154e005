/* lookup.c: a list of keys, and their rows as one Arrow batch. */
#include "client/core/lookup.h"

#include "client/api/arrow.h"
#include "client/api/handles.h"
#include "client/api/value.h"

struct puku_lookup {
    puku_table *table;
    column_list columns;
    struct error *column_mistake, *key_mistake;
    VEC(struct table_lookup_key) keys;
    struct arena arena; /* Of the keys. */
    struct buffer encoded;
};

puku_lookup *puku_lookup_new(puku_table *table) {
    puku_lookup *lookup = NEW(puku_lookup, .table = table_ref(table));
    for (size_t i = 0; i < table->schema->column_count; i++) VEC_PUSH(&lookup->columns, i);
    return lookup;
}

void puku_lookup_clear(puku_lookup *lookup) {
    lookup->keys.count = 0;
    arena_release(&lookup->arena);
    error_free(lookup->key_mistake);
    lookup->key_mistake = NULL;
}

void puku_lookup_free(puku_lookup *lookup) {
    if (!lookup) return;
    puku_lookup_clear(lookup);
    VEC_RELEASE(&lookup->keys);
    VEC_RELEASE(&lookup->columns);
    buffer_release(&lookup->encoded);
    error_free(lookup->column_mistake);
    puku_table_close(lookup->table);
    free(lookup);
}

void puku_lookup_select(puku_lookup *lookup, const char *const *columns, size_t count) {
    error_free(lookup->column_mistake);
    lookup->column_mistake = table_select_columns(lookup->table, columns, count, &lookup->columns);
}

static struct error *encode_key(puku_lookup *lookup, const puku_value *values, size_t count,
                                struct table_lookup_key *out) {
    const struct schema *schema = lookup->table->schema;
    if (count != schema->key_count)
        return error_new(ERR_INVALID, "it has %zu values, and the table %zu key columns", count,
                         schema->key_count);
    lookup->encoded.size = 0;
    for (size_t i = 0; i < count; i++) {
        const struct column *column = &schema->columns[i];
        struct value_room room;
        struct cell cell = {0};
        enum fit fit = FIT_BELOW;
        if (values[i].kind != PUKU_VALUE_NULL)
            TRY(value_place(column, values[i], &room, &cell, &fit));
        if (fit == FIT_EXACT)
            key_append(&lookup->encoded, column->physical, cell_value(cell), i + 1 == count);
        else
            out->is_impossible = true;
    }
    out->encoded = arena_copy(&lookup->arena, buffer_slice(&lookup->encoded));
    return NULL;
}

void puku_lookup_add(puku_lookup *lookup, const puku_value *key, size_t count) {
    struct table_lookup_key added = {0};
    struct error *err = encode_key(lookup, key, count, &added);
    keep_first_error(&lookup->key_mistake, error_wrap(err, "key %zu", lookup->keys.count));
    VEC_PUSH(&lookup->keys, added);
}

struct fetch {
    struct client_table *table;
    struct table_lookup_spec spec;
    struct batch rows;
};

static void start_fetch(void *arg, done_fn *done, void *waiter) {
    struct fetch *fetch = arg;
    table_lookup(fetch->table, &fetch->spec, &fetch->rows, done, waiter);
}

static struct error *fetch_rows(const puku_lookup *lookup, struct ArrowSchema *schema,
                                struct ArrowArray *batch) {
    const puku_table *table = lookup->table;
    TRY(error_wrap(error_copy(lookup->column_mistake ?: lookup->key_mistake),
                   "could not look up keys in table \"%s\"", puku_table_name(table)));
    struct fetch fetch = {.table = table->core,
                          .spec = {lookup->columns.items, lookup->columns.count, lookup->keys.items,
                                   lookup->keys.count}};
    TRY(run_on_loop(table->client, start_fetch, &fetch));

    struct arena arena CLEANUP(arena_release) = {0};
    struct scan_columns columns = table_lookup_columns(&fetch.spec, table->schema, &arena);
    struct reply_batch *rows = reply_batch_of(&fetch.rows);
    batch_release(&fetch.rows);
    arrow_export_schema(columns, schema);
    arrow_export_batch(columns, rows, batch);
    reply_batch_free(rows);
    return NULL;
}

puku_error *puku_lookup_fetch(const puku_lookup *lookup, struct ArrowSchema *schema,
                              struct ArrowArray *batch) {
    *schema = (struct ArrowSchema){0};
    *batch = (struct ArrowArray){0};
    return error_publish(fetch_rows(lookup, schema, batch));
}
