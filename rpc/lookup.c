#include "rpc/lookup.h"

const struct rpc_method RPC_LOOKUP = {PUKU_TABLET_SERVICE,
                                      "Lookup",
                                      &puku__lookup_request__descriptor,
                                      &puku__lookup_reply__descriptor,
                                      false,
                                      RIGHT_READ};
