/* rig.h: one tablet server in the simulator, with one tablet, called directly. */
#pragma once

#include "base/sim/sim.h"
#include "model/row_ops.h"
#include "tests/unit/test.h"
#include "tserver/shard.h"

enum { HISTORY_MS = 10000, ROWS = 20000 };

extern const struct id tablet;

struct rig {
    struct sim *sim;
    struct sim_machine *machine;
    struct tserver *tserver;
    struct rpc_channel *channel;
    struct schema *schema;
    struct arena arena;
    struct id target;                        /* Of the calls below; at first `tablet`. */
    size_t memory_bytes;                     /* At the next boot. */
    int64_t rows;                            /* In each write. */
    uint64_t joined, catalog_index, boot_id; /* In an order to create a replica. */

    bool answered;
    void *reply;
    struct error *err;
};

int set_up(void **state);
int set_up_undefined(void **state); /* The tablet has yet to get its definition. */
int tear_down(void **state);

void boot(struct rig *rig);
MUST_USE struct error *call(struct rig *rig, const struct rpc_method *method, const void *request,
                            const struct rpc_request_id *id);
MUST_USE struct error *create_replica(struct rig *rig, struct id addressee);
/* Defines the table as the first so many of the rig's columns. */
MUST_USE struct error *alter(struct rig *rig, uint32_t version, size_t columns, size_t key_count);
/* Writes keys from 0 up with values that do not compress. */
MUST_USE struct error *write_rows(struct rig *rig, enum op_type type, uint64_t seed,
                                  const struct rpc_request_id *id);
void write_damaged_file(struct rig *rig);
