/* DeleteTable and RecallDeletedTable. A soft-deleted table keeps its name, its tablets and its
 * clients. It is only hidden from lists and closed to alters, until the reconciler purges it. */
#include "master/ops/define.h"

struct error *op_delete_table(struct request *request) {
    const Kudu__DeleteTableRequest *in = request->in;
    const struct table *table;
    TRY(request_find_table(request, in->table, &table));
    if (in->keep_s) {
        TRY(refuse_soft_deleted(request, table));
        struct table_change change = {.traits = table->traits};
        change.traits.purge_wall_us =
            hybrid_clock_late_wall_us(request->master->server->clock) + in->keep_s * 1000000ULL;
        return commit_change(request, table, &change);
    }
    struct buffer command CLEANUP(buffer_release) = {0};
    command_drop_table(table->id, &command);
    return request_commit(request, buffer_slice(&command));
}

struct error *op_recall_table(struct request *request) {
    const Kudu__RecallTableRequest *in = request->in;
    const struct table *table;
    TRY(request_find_table(request, in->table, &table));
    if (in->new_name.len) TRY(request_vet(request, RIGHT_ADMIN, pb_slice(in->new_name)));
    if (!table->traits.purge_wall_us)
        return error_new(ERR_NOT_FOUND,
                         "table \"%s\" is not soft-deleted, so it cannot be recalled",
                         table->traits.name);
    struct table_change change = {.traits = table->traits};
    change.traits.purge_wall_us = 0;
    /* Applying the command checks that the name is free. */
    if (in->new_name.len) TRY(take_text(request, "table name", in->new_name, &change.traits.name));
    return commit_change(request, table, &change);
}
