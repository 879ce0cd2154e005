#include "rpc/aggregate.h"

const struct rpc_method RPC_AGGREGATE = {
    PUKU_AGGREGATE_SERVICE,        "Aggregate", &puku__aggregate_request__descriptor,
    &kudu__scan_reply__descriptor, false,       RIGHT_READ};

#define OFFSET_SUM PUKU__AGGREGATE_REQUEST__AGGREGATE__FUNCTION__OFFSET_SUM

Puku__AggregateRequest *aggregation_to_pb(const struct aggregation *aggregation,
                                          Kudu__NewScan *scan, struct arena *arena) {
    Puku__AggregateRequest *pb = pb_new(arena, &puku__aggregate_request__descriptor);
    pb->scan = scan;
    PB_SET(pb, group_columns, (uint32_t)aggregation->group_count);
    pb->n_aggregates = aggregation->aggregate_count;
    pb->aggregates =
        pb_new_list(arena, &puku__aggregate_request__aggregate__descriptor, pb->n_aggregates);
    for (size_t i = 0; i < pb->n_aggregates; i++) {
        const struct aggregate *aggregate = &aggregation->aggregates[i];
        Puku__AggregateRequest__Aggregate *out = pb->aggregates[i];
        out->function = (Puku__AggregateRequest__Aggregate__Function)aggregate->function;
        out->operands = ARENA_NEW(arena, uint32_t, aggregate->operand_count);
        for (; out->n_operands < aggregate->operand_count; out->n_operands++)
            out->operands[out->n_operands] = (uint32_t)aggregate->operands[out->n_operands];
        if (!aggregate_has_offsets(aggregate)) continue;
        out->function = OFFSET_SUM;
        out->n_offsets = aggregate->operand_count;
        out->offsets = ARENA_NEW(arena, int64_t, out->n_offsets);
        copy_bytes(out->offsets, aggregate->offsets, out->n_offsets * sizeof *out->offsets);
    }
    return pb;
}

struct error *aggregation_from_pb(const Puku__AggregateRequest *pb, struct arena *arena,
                                  struct aggregation *aggregation) {
    struct aggregate *aggregates = ARENA_NEW(arena, struct aggregate, pb->n_aggregates);
    for (size_t i = 0; i < pb->n_aggregates; i++) {
        const Puku__AggregateRequest__Aggregate *given = pb->aggregates[i];
        bool has_offsets = given->function == OFFSET_SUM;
        if (given->n_offsets != (has_offsets ? given->n_operands : 0))
            return error_new(ERR_INVALID,
                             "aggregate %zu has %zu offsets; OFFSET_SUM takes one for each "
                             "operand, and the other functions none",
                             i, given->n_offsets);
        aggregates[i].function =
            has_offsets ? AGGREGATE_SUM : (enum aggregate_function)given->function;
        aggregates[i].operand_count = given->n_operands; /* The check refuses too many. */
        for (size_t j = 0; j < MIN(given->n_operands, (size_t)AGGREGATE_MAX_OPERANDS); j++) {
            aggregates[i].operands[j] = given->operands[j];
            aggregates[i].offsets[j] = has_offsets ? given->offsets[j] : 0;
        }
    }
    aggregation->group_count = pb->group_columns;
    aggregation->aggregates = aggregates;
    aggregation->aggregate_count = pb->n_aggregates;
    return aggregation_check(aggregation);
}
