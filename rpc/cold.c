#include "rpc/cold.h"

const struct rpc_method RPC_MOVE_TABLET = {PUKU_TABLET_SERVICE,
                                           "MoveTablet",
                                           &puku__move_tablet_request__descriptor,
                                           &puku__move_tablet_reply__descriptor,
                                           false,
                                           RIGHT_FELLOW};
