#include "rpc/inspect.h"

const struct rpc_method RPC_INSPECT = {PUKU_ADMIN_SERVICE,
                                       "Inspect",
                                       &puku__inspect_request__descriptor,
                                       &puku__inspect_reply__descriptor,
                                       false,
                                       RIGHT_MONITOR_ALL};
const struct rpc_method RPC_INSPECT_LOCALLY = {PUKU_ADMIN_SERVICE,
                                               "InspectLocally",
                                               &puku__inspect_request__descriptor,
                                               &puku__inspect_reply__descriptor,
                                               false,
                                               RIGHT_MONITOR_ALL};
const struct rpc_method RPC_PROBE = {PUKU_TABLET_SERVICE,
                                     "Probe",
                                     &puku__probe_request__descriptor,
                                     &puku__probe_reply__descriptor,
                                     false,
                                     RIGHT_MONITOR_ALL};
