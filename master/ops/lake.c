/* Lake and Volunteer: an operator's calls about one exported table. They go to its keeper. */
#include "master/lake/keeper.h"
#include "master/lake/wish.h"

static struct error *find_keeper(struct request *request, const char *name, struct keeper **out) {
    Kudu__TableRef ref = KUDU__TABLE_REF__INIT;
    PB_SET(&ref, name, pb_text(name));
    const struct table *table;
    TRY(request_find_table(request, &ref, &table));
    struct lake_key key = {table->id, settings_lake_format(table->traits.settings)};
    if (!key.format)
        return error_new(ERR_INVALID,
                         "table \"%s\" is not exported; set its lake.format to iceberg or hudi",
                         name);
    *out = lakes_keeper(request->master, key);
    return NULL;
}

static struct error *check_work(const struct table *table, Puku__LakeRequest__Work work) {
    if (!protobuf_c_enum_descriptor_get_value(&puku__lake_request__work__descriptor, work))
        return error_new(ERR_UNSUPPORTED, "lake work of kind %d is not known", (int)work);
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
    struct keeper *keeper = NULL;
    TRY(find_keeper(request, in->table_name, &keeper));
    const struct table *table = keeper_claimant(keeper);
    TRY(check_work(table, in->work));
    if (in->work == PUKU__LAKE_REQUEST__WORK__PURGE) TRY(drop_and_purge(request, table));
    return wish_add(keeper, request, in->work);
}

struct error *op_volunteer(struct request *request) {
    const Puku__VolunteerRequest *in = request->in;
    struct keeper *keeper = NULL;
    TRY(find_keeper(request, in->table_name, &keeper));
    volunteer_hear(&keeper->volunteer, in, request->arena, request->out);
    return NULL;
}
