/* manifest.c: a tablet's folder: its manifest, its deaths files and the rowsets that they name. If
 * it opens, it is scanned, written to and compacted, and its stages are committed. */
#include "storage/stage.h"
#include "tests/fuzz/tablet.h"

static bool write_rows(struct subject *subject, enum op_type type, int first, int count,
                       uint64_t transaction) {
    struct schema *schema CLEANUP(schema_unref_indirect) = tablet_schema(subject->tablet);
    struct row_writer writer CLEANUP(row_writer_release) = {0};
    sample_rows(schema, type, first, count, &writer);
    struct request_id id = {slice_of_text("client"), first, 0};
    return subject_apply(subject,
                         &(struct write_request){&id, schema, .ops = row_writer_ops(&writer),
                                                 .transaction = transaction});
}

static struct position next_position(struct tablet *tablet) {
    struct position last = tablet_stats(tablet).applied;
    return (struct position){last.index + 1, last.term, last.timestamp + 1};
}

static struct error *commit_stage(struct tablet *tablet, const struct stage_terms *terms) {
    struct stage_vote vote;
    struct position position = next_position(tablet);
    TRY(stage_prepare(tablet, position, terms, position.index, &vote));
    position = next_position(tablet);
    for (bool done = false; !done;)
        TRY(stage_commit(tablet, position, terms->transaction, 0, position.timestamp, &done));
    return NULL;
}

static bool commit_stages(struct tablet *tablet) {
    struct stage_status *stages AUTO_FREE = NULL;
    for (size_t i = 0, count = stage_list(tablet, &stages); i < count; i++)
        if (!succeeds(commit_stage(tablet, &stages[i].terms))) return false;
    return true;
}

void fuzz_seeds(seed_list *seeds) {
    static const enum op_type types[] = {OP_INSERT, OP_DELETE, OP_UPSERT, OP_INSERT};
    struct schema *schema CLEANUP(schema_unref_indirect) = sample_schema();
    struct subject subject CLEANUP(subject_stop);
    subject_start(&subject);
    subject_create(&subject, schema);
    VEC_PUSH(seeds, sandbox_pack(&subject.sandbox, TABLET_FOLDER));
    for (int i = 0; i < (int)COUNT_OF(types); i++) {
        CHECK(write_rows(&subject, types[i], 2 * i, 5, 0));
        require(subject_maintain(&subject, MAINTENANCE_FLUSH));
        VEC_PUSH(seeds, sandbox_pack(&subject.sandbox, TABLET_FOLDER));
    }
    struct stage_terms terms = {.transaction = 1, .start = TIMESTAMP_NEVER};
    CHECK(stage_join(subject.tablet, next_position(subject.tablet), &terms) == STAGE_OK);
    for (int i = 0; i < 3; i++) {
        CHECK(write_rows(&subject, types[i], 8 + i, 5, terms.transaction));
        require(subject_maintain(&subject, MAINTENANCE_FLUSH));
    }
    VEC_PUSH(seeds, sandbox_pack(&subject.sandbox, TABLET_FOLDER));
}

bool fuzz_one(struct slice input) {
    struct subject subject CLEANUP(subject_stop);
    subject_start(&subject);
    sandbox_unpack(&subject.sandbox, input, TABLET_FOLDER);
    uint64_t sum = 0;
    return succeeds(tablet_open(subject.store, TABLET_FOLDER, &subject.tablet)) &&
           succeeds(subject_scan(&subject, &sum)) && commit_stages(subject.tablet) &&
           write_rows(&subject, OP_UPDATE, 1, 8, 0) &&
           succeeds(subject_maintain(&subject, MAINTENANCE_COMPACT_ALL)) &&
           succeeds(subject_scan(&subject, &sum));
}
