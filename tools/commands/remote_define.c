/* The part of remote.h that puts a parsed statement to the cluster. */
#include "tools/commands/remote.h"

static void specify_type(puku_column *draft, const struct column *column) {
    if (type_is_decimal(column->type))
        puku_column_set_decimal(draft, column->precision, column->scale);
    if (column->type == TYPE_VARCHAR) puku_column_set_length(draft, column->length);
}

static void specify_column(puku_column *added, const struct column *column) {
    puku_column_set_nullable(added, column->nullable);
    puku_column_set_immutable(added, column->immutable);
    specify_type(added, column);
    puku_column_set_default(added, value_from_cell(column, column->write_default));
    puku_column_set_comment(added, column->comment);
    puku_column_set_hint(added, PUKU_ENCODING, column->encoding);
    puku_column_set_hint(added, PUKU_COMPRESSION, column->compression);
    puku_column_set_hint(added, PUKU_BLOCK_SIZE, column->block_size);
}

static const char **column_names(const struct column *key, struct key_columns columns,
                                 struct arena *arena) {
    const char **names = ARENA_NEW(arena, const char *, columns.count);
    for (size_t i = 0; i < columns.count; i++) names[i] = key[columns.indexes[i]].name;
    return names;
}

struct public_bound {
    puku_value *values;
    size_t count;
};

static struct public_bound public_bound(const struct table_def *def, struct range_bound bound,
                                        struct arena *arena) {
    size_t count = bound.cells ? def->range_columns.count : 0;
    puku_value *values = ARENA_NEW(arena, puku_value, count);
    for (size_t i = 0; i < count; i++)
        values[i] =
            value_from_cell(&def->schema->columns[def->range_columns.indexes[i]], bound.cells[i]);
    return (struct public_bound){values, count};
}

static unsigned range_flags(const struct table_range *range) {
    return (range->lower.inclusive ? 0 : PUKU_LOWER_EXCLUSIVE) |
           (range->upper.inclusive ? PUKU_UPPER_INCLUSIVE : 0);
}

/* Creating */

static void specify_range(puku_spec *spec, const struct table_def *def,
                          const struct table_range *range) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct public_bound lower = public_bound(def, range->lower, &arena);
    struct public_bound upper = public_bound(def, range->upper, &arena);
    puku_spec_add_range(spec, lower.values, lower.count, upper.values, upper.count,
                        range_flags(range));
    for (size_t i = 0; i < range->hash_count; i++) {
        const struct hash_dimension *hash = &range->hashes[i];
        puku_spec_add_range_hash(spec, column_names(def->schema->columns, hash->columns, &arena),
                                 hash->columns.count, hash->buckets, hash->seed);
    }
}

static void specify_partitioning(puku_spec *spec, const struct table_def *def) {
    struct arena arena CLEANUP(arena_release) = {0};
    const struct column *key = def->schema->columns;
    VEC_EACH (hash, &def->hashes)
        puku_spec_add_hash(spec, column_names(key, hash->columns, &arena), hash->columns.count,
                           hash->buckets, hash->seed);
    if (!def->range_columns.count) return;
    puku_spec_set_range_columns(spec, column_names(key, def->range_columns, &arena),
                                def->range_columns.count);
    puku_spec_allow_no_ranges(spec);
    VEC_EACH (range, &def->ranges) specify_range(spec, def, range);
}

struct error *remote_create_table(struct remote *remote, const struct table_def *def) {
    const struct schema *schema = def->schema;
    puku_spec *spec = puku_spec_new(def->name);
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct column *column = &schema->columns[i];
        if (column->auto_incrementing)
            puku_spec_set_non_unique_key(spec, true);
        else if (i < schema->key_count)
            specify_column(puku_spec_add_key(spec, column->name, public_type(column->type)),
                           column);
        else
            specify_column(puku_spec_add_column(spec, column->name, public_type(column->type)),
                           column);
    }
    specify_partitioning(spec, def);
    if (def->replicas) puku_spec_set_replicas(spec, def->replicas);
    if (def->comment) puku_spec_set_comment(spec, def->comment);
    puku_spec_set_owner(spec, def->owner);
    VEC_EACH (setting, &def->settings) puku_spec_set_setting(spec, setting->key, setting->value);
    struct error *err = error_from_puku(puku_client_create_table(remote->client, spec));
    puku_spec_free(spec);
    return err;
}

/* Altering */

static void alter_range(puku_alter *alter, const struct table_def *def, const struct column *key,
                        const struct alter_action *action) {
    struct arena arena CLEANUP(arena_release) = {0};
    const struct table_range *range = &action->range;
    struct public_bound lower = public_bound(def, range->lower, &arena);
    struct public_bound upper = public_bound(def, range->upper, &arena);
    (action->kind == ACTION_ADD_RANGE ? puku_alter_add_range : puku_alter_drop_range)(
        alter, lower.values, lower.count, upper.values, upper.count, range_flags(range));
    for (size_t i = 0; i < range->hash_count; i++) {
        const struct hash_dimension *hash = &range->hashes[i];
        puku_alter_add_range_hash(alter, column_names(key, hash->columns, &arena),
                                  hash->columns.count, hash->buckets, hash->seed);
    }
}

static void add_action(puku_alter *alter, const struct table_def *def, const struct column *key,
                       const struct alter_action *action) {
    const struct column *column = &action->column;
    const char *name = action->name;
    switch (action->kind) {
    case ACTION_ADD_COLUMN:
        specify_column(puku_alter_add_column(alter, name, public_type(column->type)), column);
        break;
    case ACTION_DROP_COLUMN: puku_alter_drop_column(alter, name); break;
    case ACTION_RENAME_COLUMN: puku_alter_rename_column(alter, name, column->name); break;
    case ACTION_SET_DEFAULT:
        puku_alter_set_default(alter, name, value_from_cell(column, column->write_default));
        break;
    case ACTION_SET_COMMENT: puku_alter_set_column_comment(alter, name, column->comment); break;
    case ACTION_SET_ENCODING:
        puku_alter_set_hint(alter, name, PUKU_ENCODING, column->encoding);
        break;
    case ACTION_SET_COMPRESSION:
        puku_alter_set_hint(alter, name, PUKU_COMPRESSION, column->compression);
        break;
    case ACTION_SET_BLOCK_SIZE:
        puku_alter_set_hint(alter, name, PUKU_BLOCK_SIZE, column->block_size);
        break;
    case ACTION_SET_IMMUTABLE: puku_alter_set_immutable(alter, name, column->immutable); break;
    case ACTION_WIDEN:
        specify_type(puku_alter_widen_column(alter, name, public_type(column->type)), column);
        break;
    case ACTION_MAKE_NULLABLE: puku_alter_make_nullable(alter, name); break;
    case ACTION_ADD_RANGE:
    case ACTION_DROP_RANGE: alter_range(alter, def, key, action); break;
    }
}

struct error *remote_alter_table(struct remote *remote, const struct alter_def *alter) {
    const struct table_def *changes = &alter->changes;
    puku_alter *request = puku_alter_new(remote->table);
    VEC_EACH (action, &alter->actions) {
        /* The parser has settled each IF, but could not see an alter that is still under way. */
        puku_alter_set_lenient(request,
                               action->is_conditional && !puku_client_is_kudu(remote->client));
        add_action(request, &remote->def, alter->columns, action);
    }
    if (alter->id) puku_alter_set_id(request, alter->id);
    if (alter->truncates) puku_alter_truncate(request);
    if (changes->name) puku_alter_rename(request, changes->name);
    if (changes->comment) puku_alter_set_comment(request, changes->comment);
    if (changes->owner) puku_alter_set_owner(request, changes->owner);
    if (changes->replicas) puku_alter_set_replicas(request, changes->replicas);
    VEC_EACH (setting, &changes->settings)
        puku_alter_set_setting(request, setting->key, setting->value);
    struct error *err = error_from_puku(puku_alter_apply(request));
    puku_alter_free(request);
    return err;
}

/* Overwriting */

struct error *remote_overwrite_range(struct remote *remote, puku_transaction *transaction,
                                     const struct table_range *range) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct public_bound lower = public_bound(&remote->def, range->lower, &arena);
    struct public_bound upper = public_bound(&remote->def, range->upper, &arena);
    return error_from_puku(puku_transaction_overwrite_range(transaction, remote->table,
                                                            lower.values, lower.count, upper.values,
                                                            upper.count, range_flags(range)));
}
