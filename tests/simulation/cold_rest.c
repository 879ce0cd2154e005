#include <inttypes.h>

#include "master/lake/keeper.h"
#include "master/state.h"
#include "storage/cold.h"
#include "tests/simulation/audit.h"
#include "tests/simulation/cold.h"
#include "tserver/replica.h"

static struct tablet *tablet_on(const struct node *node, struct id id) {
    if (!node || !node->tserver) return NULL;
    const struct replica *replica = map_get(&shard_of(node->tserver, id)->replicas, id_slice(&id));
    return replica ? replica->tablet : NULL;
}

static struct error *check_tablet(const struct cold_table *self, const struct lake_state *state,
                                  const struct tablet_record *record) {
    size_t count;
    const struct pin *pins = pins_of(state, record->id, &count);
    for (size_t i = 0; i < record->replica_count; i++) {
        struct tablet *tablet =
            tablet_on(audit_find(self->run, record->replicas[i].server), record->id);
        if (!tablet) return error_new(ERR_BUSY, "a replica is missing");
        struct cold_status status = tablet_cold_status(tablet);
        bool is_cold = status.temperature == TABLET_COLD;
        if (!is_cold && status.temperature != TABLET_HOT)
            return error_new(ERR_BUSY, "a replica is in state %d", status.temperature);
        if (is_cold && tablet_packing(tablet).encoded_bytes)
            return error_new(ERR_BUSY, "a cold replica has local rows");
        if (count != (status.in_use != 0) || (pins && pins->generation != status.in_use))
            return error_new(ERR_BUSY, "it has %zu pins, and uses generation %" PRIu64, count,
                             status.in_use);
    }
    return NULL;
}

struct error *cold_check_rest(const struct cold_table *self) {
    const struct catalog *catalog = audit_catalog(self->run);
    const struct master *master = CONTAINER_OF(catalog, struct master, group.catalog);
    struct lake_key key = {self->id, self->is_hudi ? LAKE_HUDI : LAKE_ICEBERG};
    const struct keeper *keeper = map_get(&master->lakes.keepers, lake_key_slice(&key));
    const struct table *table = map_get(&catalog->tables, id_slice(&self->id));
    if (!keeper || !keeper->state) return error_new(ERR_BUSY, "the lake has not been read");
    VEC_EACH (tablet, &table->tablets)
        TRY(error_wrap(check_tablet(self, keeper->state, *tablet), "tablet %s",
                       id_format((*tablet)->id).text));
    return NULL;
}
