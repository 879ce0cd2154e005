/* row_ops.c: a write as a client sends it:  schema | size of the records | records | indirect bytes
 * It goes to a table of that very schema, if there can be one, and to a table of a fixed schema. */
#include "tests/fuzz/tablet.h"

void fuzz_seeds(seed_list *seeds) {
    static const enum op_type types[] = {OP_INSERT,        OP_UPDATE,        OP_UPSERT,
                                         OP_DELETE,        OP_INSERT_IGNORE, OP_UPDATE_IGNORE,
                                         OP_DELETE_IGNORE, OP_UPSERT_IGNORE};
    struct schema *schema CLEANUP(schema_unref_indirect) = sample_schema();
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        struct row_writer writer CLEANUP(row_writer_release) = {0};
        sample_rows(schema, OP_INSERT, 0, 3, &writer);
        sample_rows(schema, types[i], 2, 2, &writer);
        struct buffer seed = {0};
        schema_encode(schema, &seed);
        put_sized(&seed, buffer_slice(&writer.rows));
        put_bytes(&seed, buffer_slice(&writer.indirect));
        VEC_PUSH(seeds, seed);
    }
}

/* Whatever a tablet takes, it must give back the same from memory and from a file. */
static bool write_to(struct schema *table, const struct write_request *request) {
    struct subject subject CLEANUP(subject_stop);
    subject_start(&subject);
    subject_create(&subject, table);
    if (!subject_apply(&subject, request)) return false;
    uint64_t in_memory = 0, flushed = 0;
    require(subject_scan(&subject, &in_memory));
    require(subject_maintain(&subject, MAINTENANCE_FLUSH));
    require(subject_scan(&subject, &flushed));
    CHECK(in_memory == flushed);
    return subject_apply(&subject, request);
}

bool fuzz_one(struct slice input) {
    struct reader in = {.rest = input};
    struct schema *layout CLEANUP(schema_unref_indirect) = NULL;
    if (!succeeds(schema_decode(&in, &layout))) return false;
    struct write_request request = {.layout = layout, .ops.rows = read_sized(&in)};
    request.ops.indirect = in.rest;
    struct row_tally tally;
    bool well_formed = succeeds(row_ops_tally(layout, request.ops, &tally));
    if (well_formed && succeeds(schema_check_table(layout))) write_to(layout, &request);
    struct schema *fixed CLEANUP(schema_unref_indirect) = sample_schema();
    return write_to(fixed, &request);
}
