#include "rpc/lake.h"

const struct rpc_method RPC_PROBE_CHANGES = {PUKU_TABLET_SERVICE,
                                             "ProbeChanges",
                                             &puku__probe_changes_request__descriptor,
                                             &puku__probe_changes_reply__descriptor,
                                             false,
                                             RIGHT_FELLOW};
const struct rpc_method RPC_RUN_LAKE_TASK = {PUKU_TABLET_SERVICE,
                                             "RunLakeTask",
                                             &puku__run_lake_task_request__descriptor,
                                             &puku__run_lake_task_reply__descriptor,
                                             false,
                                             RIGHT_FELLOW};
const struct rpc_method RPC_LAKE = {
    PUKU_MASTER_SERVICE,           "Lake", &puku__lake_request__descriptor,
    &puku__lake_reply__descriptor, false,  RIGHT_MONITOR};
const struct rpc_method RPC_VOLUNTEER = {PUKU_MASTER_SERVICE,
                                         "Volunteer",
                                         &puku__volunteer_request__descriptor,
                                         &puku__volunteer_reply__descriptor,
                                         false,
                                         RIGHT_ADMIN_ALL};
