#include "rpc/recovery.h"

#include "rpc/admin.h"

const struct rpc_method RPC_RECOVER_TABLET = {PUKU_ADMIN_SERVICE,
                                              "RecoverTablet",
                                              &puku__recover_tablet_request__descriptor,
                                              &puku__recover_tablet_reply__descriptor,
                                              false,
                                              RIGHT_ADMIN_ALL};
const struct rpc_method RPC_SURVEY_REPLICA = {PUKU_TABLET_SERVICE,
                                              "SurveyReplica",
                                              &puku__tablet_request__descriptor,
                                              &puku__survey__descriptor,
                                              true,
                                              RIGHT_FELLOW};
const struct rpc_method RPC_RECOVER_REPLICA = {PUKU_TABLET_SERVICE,
                                               "RecoverReplica",
                                               &puku__recover_replica_request__descriptor,
                                               &kudu__empty__descriptor,
                                               true,
                                               RIGHT_FELLOW};
