#include "rpc/consumers.h"

const struct rpc_method RPC_LIST_FEED_TABLETS = {PUKU_MASTER_SERVICE,
                                                 "ListFeedTablets",
                                                 &puku__list_feed_tablets_request__descriptor,
                                                 &puku__list_feed_tablets_reply__descriptor,
                                                 false,
                                                 RIGHT_READ};
const struct rpc_method RPC_COMMIT_CONSUMER = {PUKU_MASTER_SERVICE,
                                               "CommitConsumer",
                                               &puku__commit_consumer_request__descriptor,
                                               &puku__consumer_reply__descriptor,
                                               false,
                                               RIGHT_READ};
const struct rpc_method RPC_GET_CONSUMER = {PUKU_MASTER_SERVICE,
                                            "GetConsumer",
                                            &puku__consumer_request__descriptor,
                                            &puku__consumer_reply__descriptor,
                                            false,
                                            RIGHT_READ};
const struct rpc_method RPC_DROP_CONSUMER = {
    PUKU_MASTER_SERVICE,      "DropConsumer", &puku__consumer_request__descriptor,
    &kudu__empty__descriptor, false,          RIGHT_READ};
const struct rpc_method RPC_LIST_CONSUMERS = {PUKU_MASTER_SERVICE,
                                              "ListConsumers",
                                              &puku__list_consumers_request__descriptor,
                                              &puku__list_consumers_reply__descriptor,
                                              false,
                                              RIGHT_USER};
const struct rpc_method RPC_SEAL_TABLET = {
    PUKU_TABLET_SERVICE,      "SealTablet", &puku__tablet_request__descriptor,
    &kudu__empty__descriptor, false,        RIGHT_FELLOW};
