#include "tools/commands/remote.h"

#include "base/address.h"
#include "client/api/handles.h"
#include "model/text/chars.h"
#include "model/text/value.h"
#include "tools/commands/commands.h"

/* A cluster that is not there is told from one that is busy, so a wrong address fails soon. */
enum { CONNECT_TIMEOUT_MS = 5000, DEFAULT_TIMEOUT_MS = 60000 };

const struct flag masters_flag = {
    "masters", "H:P,...", .help = "the masters (default: $PUKU_MASTERS, else 127.0.0.1:7051)"};
const struct flag timeout_flag = {
    "timeout", "TIME", .help = "how long each step keeps trying (default: 60s; 5s to connect)"};
const struct flag ca_flag = {"ca", "FILE", .help = "a secure cluster's ca.crt (default: $PUKU_CA)"};
const struct flag token_file_flag = {
    "token-file", "FILE", .help = "holds your JWT (default: $PUKU_TOKEN_FILE or $PUKU_TOKEN)"};
const struct flag format_flag = {"format", "table|csv|jsonl",
                                 .help = "how to print (default: table)"};

struct error *args_output(struct args *args, struct output_options *out) {
    int format = OUTPUT_TABLE;
    TRY(args_choice(args, &format_flag, &format));
    *out = (struct output_options){.format = (enum output_format)format};
    return NULL;
}

struct error *error_seen_in_puku(const puku_error *error) {
    static const enum error_code codes[] = {
        [PUKU_INVALID] = ERR_INVALID,         [PUKU_NOT_FOUND] = ERR_NOT_FOUND,
        [PUKU_EXISTS] = ERR_EXISTS,           [PUKU_UNSUPPORTED] = ERR_UNSUPPORTED,
        [PUKU_EXPIRED] = ERR_EXPIRED,         [PUKU_TIMEOUT] = ERR_TIMEOUT,
        [PUKU_UNAVAILABLE] = ERR_UNAVAILABLE, [PUKU_FAILED] = ERR_IO,
        [PUKU_NOT_AUTHORIZED] = ERR_DENIED,
    };
    if (!error) return NULL;
    size_t code = puku_error_code(error);
    return error_new(code < COUNT_OF(codes) ? codes[code] : ERR_IO, "%s",
                     puku_error_message(error));
}

struct error *error_from_puku(puku_error *error) {
    struct error *err = error_seen_in_puku(error);
    puku_error_free(error);
    return err;
}

/* Connecting */

const char *masters_or_default(const char *given) {
    const char *from_environment = getenv("PUKU_MASTERS");
    if (given) return given;
    return from_environment && *from_environment ? from_environment : "127.0.0.1:7051";
}

static struct error *advise(struct error *err) {
    if (!error_is(err, ERR_TIMEOUT)) return err;
    struct error *advice = error_new(
        err->code, "%s\nStart a local cluster with puku cluster start, or name one with --masters.",
        err->text);
    error_free(err);
    return advice;
}

struct error *remote_connect(struct remote *remote, struct args *args) {
    return remote_connect_by(remote, args, &masters_flag, true);
}

static void options_release(puku_options **options) {
    puku_options_free(*options);
}

static struct error *read_flags(struct remote *remote, struct args *args, const struct flag *flag,
                                const char **masters, puku_options *options) {
    *masters = masters_or_default(args_text(args, flag));
    struct address *addresses AUTO_FREE = NULL;
    size_t count;
    TRY(flag_error(args, flag,
                   address_parse_list(*masters, DEFAULT_MASTER_PORT, &addresses, &count)));
    uint64_t given_ms = 0;
    TRY(args_duration(args, &timeout_flag, &given_ms));
    remote->timeout_ms = (uint32_t)MIN(given_ms ?: DEFAULT_TIMEOUT_MS, UINT32_MAX);
    puku_options_set_timeout_ms(options, remote->timeout_ms);
    puku_options_set_connect_timeout_ms(options,
                                        given_ms ? remote->timeout_ms : CONNECT_TIMEOUT_MS);
    puku_options_set_ca(options, args_text(args, &ca_flag));
    puku_options_set_token_file(options, args_text(args, &token_file_flag));
    return NULL;
}

struct error *remote_connect_by(struct remote *remote, struct args *args, const struct flag *flag,
                                bool is_secure) {
    const char *masters;
    puku_options *options CLEANUP(options_release) = puku_options_new();
    TRY(read_flags(remote, args, flag, &masters, options));
    if (!is_secure) {
        puku_options_set_ca(options, "");
        puku_options_set_token_file(options, "");
    }
    return advise(error_from_puku(puku_connect(masters, options, &remote->client)));
}

struct error *remote_open(struct remote *remote, struct args *args) {
    const char *masters;
    puku_options *options CLEANUP(options_release) = puku_options_new();
    TRY(read_flags(remote, args, &masters_flag, &masters, options));
    return client_open(masters, options, &remote->client);
}

void remote_close_table(struct remote *remote) {
    table_def_release(&remote->def);
    puku_table_close(remote->table);
    remote->table = NULL;
}

void remote_close(struct remote *remote) {
    remote_close_table(remote);
    puku_client_close(remote->client);
}

/* Types and values */

static const enum type model_types[] = {
    [PUKU_BOOL] = TYPE_BOOL,           [PUKU_INT8] = TYPE_INT8,
    [PUKU_INT16] = TYPE_INT16,         [PUKU_INT32] = TYPE_INT32,
    [PUKU_INT64] = TYPE_INT64,         [PUKU_FLOAT] = TYPE_FLOAT,
    [PUKU_DOUBLE] = TYPE_DOUBLE,       [PUKU_DECIMAL] = TYPE_DECIMAL128,
    [PUKU_STRING] = TYPE_STRING,       [PUKU_VARCHAR] = TYPE_VARCHAR,
    [PUKU_BINARY] = TYPE_BINARY,       [PUKU_DATE] = TYPE_DATE,
    [PUKU_TIMESTAMP] = TYPE_TIMESTAMP,
};

puku_type public_type(enum type type) {
    if (type_is_decimal(type)) return PUKU_DECIMAL;
    size_t index = 0;
    while (model_types[index] != type) index++;
    return (puku_type)index;
}

puku_value value_from_cell(const struct column *column, struct cell cell) {
    if (cell.state != CELL_VALUE) return cell.state == CELL_NULL ? puku_null() : (puku_value){0};
    if (type_is_text(column->type)) return puku_bytes(cell.data, cell.size);
    if (column->type == TYPE_FLOAT) {
        float narrow;
        memcpy(&narrow, cell.data, sizeof narrow);
        return puku_double(narrow);
    }
    if (column->type == TYPE_DOUBLE) {
        double wide;
        memcpy(&wide, cell.data, sizeof wide);
        return puku_double(wide);
    }
    __int128 integer = value_to_integer(cell_value(cell));
    if (column->type == TYPE_BOOL) return puku_bool(integer != 0);
    if (!type_is_decimal(column->type)) return puku_int((int64_t)integer);
    return puku_decimal128((int64_t)(integer >> 64), (uint64_t)integer, column->scale);
}

struct cell cell_from_value(const struct column *column, puku_value value, __int128 *room) {
    switch (value.kind) {
    case PUKU_VALUE_NONE: return (struct cell){0};
    case PUKU_VALUE_NULL: return cell_null();
    case PUKU_VALUE_BYTES: return cell_of(slice_of(value.as.bytes.data, value.as.bytes.size));
    case PUKU_VALUE_BOOL: *room = value.as.boolean; break;
    case PUKU_VALUE_INT: *room = value.as.integer; break;
    case PUKU_VALUE_DECIMAL: memcpy(room, &value.as.decimal, sizeof *room); break;
    case PUKU_VALUE_DOUBLE:
        if (column->type == TYPE_DOUBLE)
            memcpy(room, &value.as.real, sizeof(double));
        else
            memcpy(room, &(float){(float)value.as.real}, sizeof(float));
        break;
    }
    return cell_of(slice_of(room, physical_width(type_physical(column->type))));
}

/* From an open table to its definition */

static struct cell keep_value(const struct column *column, puku_value value, struct arena *arena) {
    __int128 room;
    struct cell cell = cell_from_value(column, value, &room);
    return cell.state == CELL_VALUE ? cell_of(arena_copy(arena, cell_value(cell)))
                                    : (struct cell){0};
}

struct column describe_column(const puku_column *source, struct arena *arena) {
    struct column column = {
        .name = puku_column_name(source),
        .type = model_types[puku_column_type(source)],
        .nullable = puku_column_is_nullable(source),
        .immutable = puku_column_is_immutable(source),
        .auto_incrementing = puku_column_is_auto_incrementing(source),
        .precision = puku_column_precision(source),
        .scale = puku_column_scale(source),
        .length = puku_column_length(source),
        .comment = puku_column_comment(source),
        .encoding = puku_column_hint(source, PUKU_ENCODING),
        .compression = puku_column_hint(source, PUKU_COMPRESSION),
        .block_size = puku_column_hint(source, PUKU_BLOCK_SIZE),
    };
    if (type_is_decimal(column.type)) column.type = type_of_decimal((unsigned)column.precision);
    column.write_default = keep_value(&column, puku_column_default(source), arena);
    return column;
}

static void describe_partitioning(const puku_table *table, struct table_def *def) {
    for (size_t h = 0; h < puku_table_hash_count(table); h++) {
        size_t count = puku_table_hash_column_count(table, h);
        uint32_t *indexes = ARENA_NEW(&def->arena, uint32_t, count);
        for (size_t i = 0; i < count; i++)
            indexes[i] = (uint32_t)puku_table_hash_column(table, h, i);
        VEC_PUSH(&def->hashes, (struct hash_dimension){{indexes, count},
                                                       puku_table_hash_buckets(table, h),
                                                       puku_table_hash_seed(table, h)});
    }
    size_t count = puku_table_range_column_count(table);
    uint32_t *indexes = ARENA_NEW(&def->arena, uint32_t, count);
    for (size_t i = 0; i < count; i++) indexes[i] = (uint32_t)puku_table_range_column(table, i);
    def->range_columns = (struct key_columns){indexes, count};
}

static struct error *describe_table(const puku_table *table, struct table_def *def) {
    def->name = puku_table_name(table);
    def->comment = puku_table_comment(table);
    def->owner = puku_table_owner(table);
    def->replicas = puku_table_replicas(table);
    for (size_t i = 0; i < puku_table_setting_count(table); i++)
        VEC_PUSH(&def->settings, (struct table_setting){puku_table_setting_key(table, i),
                                                        puku_table_setting_value(table, i)});
    describe_partitioning(table, def);
    size_t count = puku_table_column_count(table);
    struct column *columns = ARENA_NEW(&def->arena, struct column, count);
    for (size_t i = 0; i < count; i++)
        columns[i] = describe_column(puku_table_column(table, i), &def->arena);
    return schema_new(columns, count, puku_table_key_count(table), &def->schema);
}

static struct error *no_such_table(puku_client *client, const char *name) {
    struct suggestion suggestion = {.typed = slice_of_text(name)};
    puku_names *names;
    puku_error_free(puku_client_list_tables(client, &names));
    for (size_t i = 0; names && i < puku_names_count(names); i++)
        suggestion_offer(&suggestion, puku_names_get(names, i));
    struct error *err =
        error_new(ERR_NOT_FOUND, "table %s does not exist%s", excerpt(suggestion.typed).text,
                  suggestion_text(&suggestion, "").text);
    puku_names_free(names);
    return err;
}

struct error *table_is_dropped(puku_client *client, table_key_fn *key_of, const char *key,
                               bool *out) {
    puku_names *names;
    *out = false;
    TRY(error_from_puku(puku_client_list_dropped_tables(client, &names)));
    for (size_t i = 0; i < puku_names_count(names); i++) *out |= strcmp(key_of(names, i), key) == 0;
    puku_names_free(names);
    return NULL;
}

/* Kudu 1.18.0 gives a diff scan's flag the column id after the table's highest. If a dropped column
 * had that id, it reads that column's data as the flag, and crashes. Kudu does not tell which ids
 * were used, so only a table that was never altered is known to be safe. */
struct error *table_diff_risk(puku_client *client, puku_table *table, enum diff_risk *out) {
    int64_t version = 0;
    if (puku_client_is_kudu(client)) TRY(error_from_puku(puku_table_version(table, &version)));
    *out = version == 0 ? DIFF_SAFE : version > 0 ? DIFF_ALTERED : DIFF_BEING_ALTERED;
    return NULL;
}

struct error *remote_open_table(struct remote *remote, const char *name) {
    struct error *err = error_from_puku(puku_table_open(remote->client, name, &remote->table));
    bool dropped = false;
    if (!err) error_free(table_is_dropped(remote->client, puku_names_get, name, &dropped));
    if (dropped)
        print_note("table \"%s\" has been dropped, and will be gone unless it is recalled", name);
    if (error_is(err, ERR_NOT_FOUND)) {
        error_free(err);
        return no_such_table(remote->client, name);
    }
    TRY(err);
    TRY(describe_table(remote->table, &remote->def));
    /* A table is its creator's, so a statement need not say that. */
    if (strcmp(puku_table_owner(remote->table), puku_client_user(remote->client)) == 0)
        remote->def.owner = NULL;
    return NULL;
}

typedef puku_value bound_fn(const puku_layout *layout, size_t range, size_t index);

static const struct cell *describe_bound(struct table_def *def, const puku_layout *layout,
                                         size_t range, bound_fn *bound) {
    if (bound(layout, range, 0).kind == PUKU_VALUE_NONE) return NULL;
    struct cell *cells = ARENA_NEW(&def->arena, struct cell, def->range_columns.count);
    for (size_t i = 0; i < def->range_columns.count; i++)
        cells[i] = keep_value(&def->schema->columns[def->range_columns.indexes[i]],
                              bound(layout, range, i), &def->arena);
    return cells;
}

static struct table_range describe_range(struct table_def *def, const puku_layout *layout,
                                         size_t range) {
    size_t hash_count = puku_layout_range_has_own_hashes(layout, range) ? def->hashes.count : 0;
    struct hash_dimension *hashes = ARENA_NEW(&def->arena, struct hash_dimension, hash_count);
    for (size_t h = 0; h < hash_count; h++) {
        size_t count = puku_layout_hash_column_count(layout, range, h);
        uint32_t *indexes = ARENA_NEW(&def->arena, uint32_t, count);
        for (size_t i = 0; i < count; i++)
            indexes[i] = (uint32_t)puku_layout_hash_column(layout, range, h, i);
        hashes[h] = (struct hash_dimension){{indexes, count},
                                            puku_layout_hash_buckets(layout, range, h),
                                            puku_layout_hash_seed(layout, range, h)};
    }
    return (struct table_range){
        {describe_bound(def, layout, range, puku_layout_range_lower), true},
        {describe_bound(def, layout, range, puku_layout_range_upper), false},
        hashes,
        hash_count};
}

void remote_take_ranges(struct remote *remote, const puku_layout *layout) {
    struct table_def *def = &remote->def;
    for (size_t i = 0; def->range_columns.count && i < puku_layout_range_count(layout); i++)
        VEC_PUSH(&def->ranges, describe_range(def, layout, i));
}

struct error *remote_fetch_ranges(struct remote *remote) {
    if (!remote->def.range_columns.count) return NULL;
    puku_layout *layout;
    TRY(error_from_puku(puku_table_layout(remote->table, &layout)));
    remote_take_ranges(remote, layout);
    puku_layout_free(layout);
    return NULL;
}
