/* Lake and Volunteer: an operator's calls about one exported table. They go to its keeper. */
#include "lake/journal.h"
#include "master/lake/keeper.h"
#include "master/lake/wish.h"
#include "master/range_text.h"

enum { MAX_RANGE_KEYS = 256 };

static struct error *find_key(const struct request *request, const char *name,
                              struct lake_key *key) {
    Kudu__TableRef ref = KUDU__TABLE_REF__INIT;
    PB_SET(&ref, name, pb_text(name));
    const struct table *table;
    TRY(request_find_table(request, &ref, &table));
    *key = (struct lake_key){table->id, settings_lake_format(table->traits.settings)};
    if (key->format) return NULL;
    return error_new(ERR_INVALID,
                     "table \"%s\" is not exported; set its lake.format to iceberg or hudi", name);
}

static struct error *check_range_keys(const struct table *table, const Puku__LakeRequest *in) {
    if (in->n_range_keys > MAX_RANGE_KEYS)
        return error_new(ERR_INVALID, "name at most %d ranges at once", MAX_RANGE_KEYS);
    for (size_t i = 0; i < in->n_range_keys; i++) {
        bool is_held = false;
        VEC_EACH (range, &table->ranges)
            is_held = is_held || key_range_contains((*range)->bounds, pb_slice(in->range_keys[i]));
        if (is_held) continue;
        struct arena arena CLEANUP(arena_release) = {0};
        return error_new(
            ERR_INVALID, "no range of table \"%s\" holds %s; puku lake ranges lists them",
            table->traits.name, range_text_of_key(table, pb_slice(in->range_keys[i]), &arena));
    }
    return NULL;
}

static struct error *check_order(const struct master *master, const struct table *table,
                                 const Puku__LakeRequest *in) {
    if (!in->has_to) return NULL;
    if (in->work != PUKU__LAKE_REQUEST__WORK__TIER ||
        !protobuf_c_enum_descriptor_get_value(&puku__lake_request__place__descriptor, in->to))
        return error_new(ERR_INVALID, "ranges cannot be sent to place %d by this work",
                         (int)in->to);
    if (in->has_bytes_per_second && in->bytes_per_second < KIB)
        return error_new(ERR_INVALID, "a range moves at no less than 1K a second");
    TRY(level_require(master->server, LEVEL_COLD_RANGES, "cold ranges"));
    return in->to == PUKU__LAKE_REQUEST__PLACE__HOT ? tiering_check_room(master, table, in) : NULL;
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

/* Purging. The table is dropped only if its copy can be reached. Lives in the request's arena. */

struct purging {
    struct request *request;
    struct env *env;
    struct lake_key key;
    const char *location; /* NULL if nothing has been exported. */
};

static struct error *look_for_copy(void *arg) {
    const struct purging *self = arg;
    if (!self->location) return NULL;
    struct objects *objects;
    TRY(objects_open(self->env, self->location, NULL, &objects));
    struct error *err = journal_check_present(objects, 0);
    objects_close(objects);
    return err;
}

static struct error *drop(struct purging *self) {
    struct buffer command CLEANUP(buffer_release) = {0};
    command_drop_table_and_lakes(self->key.table, &command);
    TRY(request_commit(self->request, buffer_slice(&command)));
    return wish_add(lakes_keeper(self->request->master, self->key), self->request,
                    PUKU__LAKE_REQUEST__WORK__PURGE);
}

static void on_looked(void *arg, struct error *cause) {
    struct purging *self = arg;
    struct error *err =
        cause ? error_new(ERR_IO,
                          "the table was not dropped, since its copy cannot be purged: %s: %s",
                          self->location, cause->text)
              : drop(self);
    error_free(cause);
    request_release(self->request, err);
}

static void start_purging(struct request *request, const struct keeper *keeper) {
    struct purging *self = ARENA_NEW(request->arena, struct purging, 1);
    *self = (struct purging){request_hold(request), request->master->env, keeper->key, NULL};
    if (keeper_table(keeper) && keeper_record(keeper) && keeper_current(keeper))
        self->location = arena_text(request->arena, slice_of_text(keeper_record(keeper)->location));
    env_work(self->env, LANE_LAKE, look_for_copy, on_looked, self);
}

/* The calls */

static enum right level_for(Puku__LakeRequest__Work work) {
    if (work == PUKU__LAKE_REQUEST__WORK__NONE) return RIGHT_MONITOR;
    return work == PUKU__LAKE_REQUEST__WORK__SYNC ? RIGHT_WRITE : RIGHT_ADMIN;
}

struct error *op_lake(struct request *request) {
    const Puku__LakeRequest *in = request->in;
    struct lake_key key = {0};
    TRY(request_vet(request, level_for(in->work), slice_of_text(in->table_name)));
    TRY(find_key(request, in->table_name, &key));
    struct keeper *keeper = lakes_keeper(request->master, key);
    const struct table *table = keeper_claimant(keeper);
    TRY(check_work(table, in->work));
    TRY(check_range_keys(table, in));
    TRY(check_order(request->master, table, in));
    if (in->work != PUKU__LAKE_REQUEST__WORK__PURGE) return wish_add(keeper, request, in->work);
    start_purging(request, keeper);
    return NULL;
}

struct error *op_volunteer(struct request *request) {
    const Puku__VolunteerRequest *in = request->in;
    struct lake_key key = {0};
    TRY(find_key(request, in->table_name, &key));
    struct keeper *keeper = lakes_keeper(request->master, key);
    volunteer_hear(&keeper->volunteer, in, request->arena, request->out);
    return NULL;
}
