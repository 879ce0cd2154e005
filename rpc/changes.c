#include "rpc/changes.h"

const struct rpc_method RPC_READ_CHANGES = {PUKU_TABLET_SERVICE,
                                            "ReadChanges",
                                            &puku__read_changes_request__descriptor,
                                            &puku__read_changes_reply__descriptor,
                                            false,
                                            RIGHT_READ};
