/* method.h: every call that Puku makes or serves, with the types of its request and reply, and
 * the right that it needs. */
#pragma once

#include "rpc/pb.h"
#include "rpc/proto/master.pb-c.h"
#include "rpc/proto/puku.pb-c.h"
#include "rpc/proto/tserver.pb-c.h"
#include "rpc/right.h"

struct rpc_method {
    const char *service, *name;
    const ProtobufCMessageDescriptor *request;
    const ProtobufCMessageDescriptor *reply; /* NULL: one-way, never answered. */
    bool internal; /* The cluster's health depends on it, so it is never told "too busy". */
    enum right right;
};

/* Names a write across its retries. */
struct rpc_request_id {
    struct slice client;
    int64_t sequence, first_incomplete, attempt;
};

/* Kudu's feature flags, which are numbered per service. Flag n is bit n of a set. */
enum {
    MASTER_FEATURE_RANGE_BOUNDS = 1 << 1,
    MASTER_FEATURE_ALTER_RANGES = 1 << 2,
    MASTER_FEATURE_CONNECT = 1 << 3,
    MASTER_FEATURE_IGNORE_OPS = 1 << 7,
    MASTER_FEATURE_CUSTOM_RANGES = 1 << 8,
    MASTER_FEATURE_UPSERT_IGNORE = 1 << 9,
    MASTER_FEATURE_IMMUTABLE = 1 << 10,
    MASTER_FEATURE_AUTO_INCREMENTING = 1 << 11,

    TSERVER_FEATURE_PREDICATES = 1 << 1,
    TSERVER_FEATURE_PADDING = 1 << 2,
    TSERVER_FEATURE_QUIESCING = 1 << 3,
    TSERVER_FEATURE_COLUMNAR = 1 << 5,
    TSERVER_FEATURE_BLOOM = 1 << 6,
};

/* What a flag that Puku lacks stands for, in the plural; NULL if that is not known. */
const char *rpc_feature_name(const char *service, uint32_t flag);

#define KUDU_MASTER_SERVICE "kudu.master.MasterService"
#define KUDU_TSERVER_SERVICE "kudu.tserver.TabletServerService"
#define PUKU_SERVER_SERVICE "puku.ServerService"
#define PUKU_MASTER_SERVICE "puku.MasterService"
#define PUKU_TABLET_SERVICE "puku.TabletService"

/* method.c has the table of message types. */
extern const struct rpc_method RPC_MASTER_PING, RPC_CONNECT_TO_MASTER, RPC_GET_MASTER_REGISTRATION,
    RPC_LIST_MASTERS, RPC_LIST_TABLET_SERVERS, RPC_CREATE_TABLE, RPC_IS_CREATE_TABLE_DONE,
    RPC_DELETE_TABLE, RPC_RECALL_TABLE, RPC_ALTER_TABLE, RPC_IS_ALTER_TABLE_DONE, RPC_LIST_TABLES,
    RPC_GET_TABLE_SCHEMA, RPC_GET_TABLE_STATISTICS, RPC_GET_TABLE_LOCATIONS,
    RPC_GET_TABLET_LOCATIONS;
extern const struct rpc_method RPC_TSERVER_PING, RPC_WRITE, RPC_SCAN, RPC_KEEP_ALIVE,
    RPC_SPLIT_KEY_RANGE, RPC_CHECKSUM, RPC_CONFIRM_READ;
extern const struct rpc_method RPC_IDENTIFY, RPC_RAFT, RPC_COPY_BEGIN, RPC_COPY_READ, RPC_COPY_END;
extern const struct rpc_method RPC_HEARTBEAT, RPC_CLUSTER_STATUS, RPC_EXTENDED_ALTER;
extern const struct rpc_method RPC_GREET, RPC_ADMIT_MASTER, RPC_SUMMON;
extern const struct rpc_method RPC_CREATE_REPLICA, RPC_ALTER_TABLET, RPC_MOVE_MEMBER,
    RPC_DELETE_REPLICA, RPC_FLUSH, RPC_COMPACT;
