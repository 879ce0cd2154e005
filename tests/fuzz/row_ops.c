/* row_ops.c: a write as a client sends it:  schema | size of the records | records | indirect bytes
 * It goes to a table of that very schema, if there can be one, and to a table of a fixed schema. So
 * does its sheet, if it makes one; and with no records, the indirect bytes are taken for a sheet.
 */
#include "model/sheet.h"
#include "tests/fuzz/tablet.h"

enum { SHEET_OPS_SIZE = 1 << 14 }; /* A few bytes can rightly stand for a million equal rows. */

static void add_seed(seed_list *seeds, const struct schema *schema, struct row_ops ops) {
    struct buffer seed = {0};
    schema_encode(schema, &seed);
    put_sized(&seed, ops.rows);
    put_bytes(&seed, ops.indirect);
    VEC_PUSH(seeds, seed);
}

void fuzz_seeds(seed_list *seeds) {
    static const enum op_type types[] = {OP_INSERT,        OP_UPDATE,        OP_UPSERT,
                                         OP_DELETE,        OP_INSERT_IGNORE, OP_UPDATE_IGNORE,
                                         OP_DELETE_IGNORE, OP_UPSERT_IGNORE};
    struct schema *schema CLEANUP(schema_unref_indirect) = sample_schema();
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        struct row_writer writer CLEANUP(row_writer_release) = {0};
        sample_rows(schema, OP_INSERT, 0, 3, &writer);
        sample_rows(schema, types[i], 2, 2, &writer);
        add_seed(seeds, schema, row_writer_ops(&writer));
    }
    struct row_writer alike CLEANUP(row_writer_release) = {0};
    struct buffer sheet CLEANUP(buffer_release) = {0};
    struct row_tally tally;
    sample_rows(schema, OP_INSERT, 0, 10, &alike);
    CHECK(sheet_pack(schema, row_writer_ops(&alike), &sheet, &tally));
    add_seed(seeds, schema, row_writer_ops(&alike));
    add_seed(seeds, schema, (struct row_ops){.indirect = buffer_slice(&sheet)});
}

/* Whatever a tablet takes, it must give back the same from memory and from a file. */
static bool write_once(struct schema *table, const struct write_request *request, uint64_t *sum) {
    struct subject subject CLEANUP(subject_stop);
    subject_start(&subject);
    subject_create(&subject, table);
    if (!subject_apply(&subject, request)) return false;
    uint64_t flushed = 0;
    require(subject_scan(&subject, sum));
    require(subject_maintain(&subject, MAINTENANCE_FLUSH));
    require(subject_scan(&subject, &flushed));
    CHECK(*sum == flushed);
    return subject_apply(&subject, request);
}

static bool write_to(struct schema *table, const struct write_request *request) {
    uint64_t sum = 0, sheet_sum = 0;
    bool was_taken = write_once(table, request, &sum);
    struct buffer sheet CLEANUP(buffer_release) = {0};
    struct row_tally tally;
    if (!sheet_pack(request->layout, request->ops, &sheet, &tally)) return was_taken;
    struct write_request packed = {.layout = request->layout,
                                   .sheet = buffer_slice(&sheet),
                                   .ops_size = request->ops.rows.size + request->ops.indirect.size};
    CHECK(write_once(table, &packed, &sheet_sum) == was_taken && sheet_sum == sum);
    return was_taken;
}

bool fuzz_one(struct slice input) {
    struct reader in = {.rest = input};
    struct schema *layout CLEANUP(schema_unref_indirect) = NULL;
    if (!succeeds(schema_decode(&in, &layout))) return false;
    struct write_request request = {.layout = layout, .ops.rows = read_sized(&in)};
    request.ops.indirect = in.rest;
    if (request.ops.rows.size == 0) request.sheet = in.rest;
    request.ops_size = SHEET_OPS_SIZE;
    struct row_tally tally;
    bool well_formed = succeeds(row_ops_tally(layout, request.ops, &tally));
    if (well_formed && succeeds(schema_check_table(layout))) write_to(layout, &request);
    struct schema *fixed CLEANUP(schema_unref_indirect) = sample_schema();
    return write_to(fixed, &request);
}
