/* The manifest's section on stages. Their files are in its list of rowsets. Numbers are varints.
 *
 *     section:  prepared | ended attempt | count | stages
 *     stage:    transaction | start | mode (u8) | flags (u8) | state (u8) | attempt | last entry |
 *               since | end of column ids
 *
 * A tablet has the section from its first transaction on, so no older release opens one that has
 * attached a file. */
#include "storage/staging/edits.h"
#include "storage/state.h"

enum { OVERWRITES = 1, IS_REORDERED = 2, LEAST_STAGE_BYTES = 9 };

uint64_t manifest_settled(const struct manifest *manifest) {
    struct reader in = {.rest = buffer_slice(&manifest->stages)};
    return read_varint(&in) ?: manifest->position.timestamp;
}

void stages_encode(const struct tablet *tablet, struct buffer *out) {
    if (tablet->stages.count == 0 && tablet->staging.ended_attempt == 0) return;
    put_varint(out, tablet->staging.prepared);
    put_varint(out, tablet->staging.ended_attempt);
    put_varint(out, tablet->stages.count);
    VEC_EACH (each, &tablet->stages) {
        const struct stage *stage = *each;
        put_varint(out, stage->terms.transaction);
        put_varint(out, stage->terms.start);
        put_u8(out, (uint8_t)stage->terms.mode);
        put_u8(out, (stage->terms.overwrites ? OVERWRITES : 0) |
                        (stage->is_reordered ? IS_REORDERED : 0));
        put_u8(out, (uint8_t)stage->state);
        put_varint(out, stage->attempt);
        put_varint(out, stage->last_entry);
        put_varint(out, stage->since);
        put_varint(out, stage->column_id_end);
    }
}

static struct stage *stage_decode(struct reader *in) {
    struct stage *stage = NEW(struct stage, .view = view_new());
    stage->terms.transaction = read_varint(in);
    stage->terms.start = read_varint(in);
    uint8_t mode = read_u8(in), flags = read_u8(in), state = read_u8(in);
    in->overrun |= mode > STAGE_BLIND || state > STAGE_CONFLICTED;
    stage->terms.mode = mode;
    stage->terms.overwrites = flags & OVERWRITES;
    stage->is_reordered = flags & IS_REORDERED;
    stage->state = state;
    stage->attempt = read_varint(in);
    stage->last_entry = read_varint(in);
    stage->since = read_varint(in);
    stage->column_id_end = read_varint(in);
    return stage;
}

static bool section_decode(struct tablet *tablet, struct slice bytes) {
    if (bytes.size == 0) return true;
    struct reader in = {.rest = bytes};
    size_t prepared = 0;
    tablet->staging.prepared = read_varint(&in);
    tablet->staging.ended_attempt = read_varint(&in);
    for (size_t count = read_count(&in, LEAST_STAGE_BYTES); count > 0; count--) {
        VEC_PUSH(&tablet->stages, stage_decode(&in));
        prepared += VEC_LAST(&tablet->stages)->state == STAGE_PREPARED;
    }
    return !in.overrun && in.rest.size == 0 && tablet->stages.count <= MAX_STAGES &&
           prepared == (tablet->staging.prepared != 0) &&
           tablet->staging.prepared <= tablet->manifest.position.timestamp;
}

static bool fits(const struct tablet *tablet, struct rowset *rowset) {
    struct schema *schema CLEANUP(schema_unref_indirect) =
        holds_edits(rowset) ? edits_schema(edits_parts(rowset))
                            : schema_ref(tablet->definition.schema);
    return file_rowset_fits(as_file_rowset(rowset), schema);
}

struct error *stages_load(struct tablet *tablet) {
    if (!section_decode(tablet, buffer_slice(&tablet->manifest.stages)))
        return error_new(ERR_CORRUPT, "what it says of transactions is malformed");
    VEC_EACH (rowset, &tablet->staging.filed->rowsets) {
        const struct rowset_info *info = &as_file_rowset(*rowset)->info;
        struct stage *stage = stage_of(tablet, info->transaction);
        if (!stage || !fits(tablet, *rowset))
            return error_new(ERR_CORRUPT, "%s fits none of its transactions",
                             file_name(FILE_OF_ROWS, info->number).text);
        view_add(stage->view, *rowset);
    }
    stages_review(tablet);
    return NULL;
}
