#include "tools/sql/ddl.h"

#include "model/text/chars.h"

/* INT8 is Kudu's eight bits, not PostgreSQL's eight bytes, and REAL is Impala's DOUBLE. */
const struct type_word ddl_types[] = {
    {"BOOLEAN", TYPE_BOOL},        {"BOOL", TYPE_BOOL},
    {"TINYINT", TYPE_INT8},        {"INT8", TYPE_INT8},
    {"SMALLINT", TYPE_INT16},      {"INT16", TYPE_INT16},
    {"INT", TYPE_INT32},           {"INTEGER", TYPE_INT32},
    {"INT32", TYPE_INT32},         {"BIGINT", TYPE_INT64},
    {"INT64", TYPE_INT64},         {"LONG", TYPE_INT64},
    {"FLOAT", TYPE_FLOAT},         {"DOUBLE", TYPE_DOUBLE},
    {"REAL", TYPE_DOUBLE},         {"DECIMAL", TYPE_DECIMAL128},
    {"NUMERIC", TYPE_DECIMAL128},  {"STRING", TYPE_STRING},
    {"TEXT", TYPE_STRING},         {"VARCHAR", TYPE_VARCHAR},
    {"BINARY", TYPE_BINARY},       {"VARBINARY", TYPE_BINARY},
    {"BLOB", TYPE_BINARY},         {"DATE", TYPE_DATE},
    {"TIMESTAMP", TYPE_TIMESTAMP}, {"UNIXTIME_MICROS", TYPE_TIMESTAMP},
    {"DATETIME", TYPE_TIMESTAMP},  {0},
};

const char *const ddl_encodings[7] = {
    "AUTO_ENCODING", "PLAIN_ENCODING", "PREFIX_ENCODING", "GROUP_VARINT",
    "RLE",           "DICT_ENCODING",  "BIT_SHUFFLE"};
const char *const ddl_compressions[5] = {"DEFAULT_COMPRESSION", "NO_COMPRESSION", "SNAPPY", "LZ4",
                                         "ZLIB"};

void table_def_release(struct table_def *table) {
    schema_unref(table->schema);
    VEC_RELEASE(&table->hashes);
    VEC_RELEASE(&table->ranges);
    VEC_RELEASE(&table->settings);
    arena_release(&table->arena);
    *table = (struct table_def){0};
}

static struct error *set_replicas(struct table_def *table, const char *value) {
    char *end;
    long replicas = strtol(value, &end, 10);
    if (*end || replicas < 1 || replicas > DDL_MAX_REPLICAS)
        return error_new(ERR_INVALID, "expected a number of replicas from 1 to %d, found %s",
                         DDL_MAX_REPLICAS, excerpt(slice_of_text(value)).text);
    table->replicas = (int)replicas;
    return NULL;
}

struct error *table_def_set(struct table_def *table, const char *key, const char *value) {
    /* Impala shows these with every Kudu table, and they concern only Impala. */
    static const char *const passed_over[] = {"kudu.master_addresses", "external.table.purge"};
    struct slice name = slice_of_text(key);
    if (text_is(name, DDL_REPLICAS_PROPERTY) || text_is(name, "replicas"))
        return set_replicas(table, value);
    if (text_is(name, "owner"))
        table->owner = value;
    else if (text_is(name, "comment"))
        table->comment = value;
    else if (text_index(name, passed_over, COUNT_OF(passed_over)) < 0)
        VEC_PUSH(&table->settings, (struct table_setting){key, value});
    return NULL;
}
