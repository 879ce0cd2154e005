/* Lake: an operator's call about one exported table. It waits at that table's keeper. */
#include "master/lake/keeper.h"
#include "master/lake/wish.h"

static struct error *check_work(const struct table *table, Puku__LakeRequest__Work work) {
    if (!protobuf_c_enum_descriptor_get_value(&puku__lake_request__work__descriptor, work))
        return error_new(ERR_UNSUPPORTED, "lake work of kind %d is not known", (int)work);
    if (!settings_lake_format(table->traits.settings))
        return error_new(ERR_INVALID,
                         "table \"%s\" is not exported; set its lake.format to iceberg or hudi",
                         table->traits.name);
    if (work == PUKU__LAKE_REQUEST__WORK__CLUSTER &&
        keeper_policy(table, table->traits.schema).clustering.column_count == 0)
        return error_new(ERR_INVALID,
                         "table \"%s\" has no order to cluster by; set its lake.cluster-by",
                         table->traits.name);
    return NULL;
}

static struct error *drop_and_purge(struct request *request, const struct table *table) {
    struct buffer command CLEANUP(buffer_release) = {0};
    command_drop_table_and_lakes(table->id, &command);
    return request_commit(request, buffer_slice(&command));
}

struct error *op_lake(struct request *request) {
    const Puku__LakeRequest *in = request->in;
    Kudu__TableRef ref = KUDU__TABLE_REF__INIT;
    PB_SET(&ref, name, pb_text(in->table_name));
    const struct table *table;
    TRY(request_find_table(request, &ref, &table));
    TRY(check_work(table, in->work));
    struct lake_key key = {table->id, settings_lake_format(table->traits.settings)};
    if (in->work == PUKU__LAKE_REQUEST__WORK__PURGE) TRY(drop_and_purge(request, table));
    return wish_add(lakes_keeper(request->master, key), request, in->work);
}
