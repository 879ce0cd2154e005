#include "rpc/method.h"

#define METHOD(constant, service, name, request, reply, internal, right)                           \
    const struct rpc_method constant = {                                                           \
        service, name, &request##__descriptor, &reply##__descriptor, internal, right}

METHOD(RPC_MASTER_PING, KUDU_MASTER_SERVICE, "Ping", kudu__empty, kudu__empty, false, RIGHT_USER);
METHOD(RPC_CONNECT_TO_MASTER, KUDU_MASTER_SERVICE, "ConnectToMaster", kudu__empty,
       kudu__connect_to_master_reply, false, RIGHT_USER);
METHOD(RPC_GET_MASTER_REGISTRATION, KUDU_MASTER_SERVICE, "GetMasterRegistration", kudu__empty,
       kudu__get_master_registration_reply, false, RIGHT_USER);
METHOD(RPC_LIST_MASTERS, KUDU_MASTER_SERVICE, "ListMasters", kudu__empty, kudu__list_masters_reply,
       false, RIGHT_USER);
METHOD(RPC_LIST_TABLET_SERVERS, KUDU_MASTER_SERVICE, "ListTabletServers", kudu__empty,
       kudu__list_tablet_servers_reply, false, RIGHT_USER);
METHOD(RPC_CREATE_TABLE, KUDU_MASTER_SERVICE, "CreateTable", kudu__create_table_request,
       kudu__create_table_reply, false, RIGHT_ADMIN);
METHOD(RPC_IS_CREATE_TABLE_DONE, KUDU_MASTER_SERVICE, "IsCreateTableDone", kudu__table_request,
       kudu__is_create_table_done_reply, false, RIGHT_MONITOR);
METHOD(RPC_DELETE_TABLE, KUDU_MASTER_SERVICE, "DeleteTable", kudu__delete_table_request,
       kudu__delete_table_reply, false, RIGHT_ADMIN);
METHOD(RPC_RECALL_TABLE, KUDU_MASTER_SERVICE, "RecallDeletedTable", kudu__recall_table_request,
       kudu__recall_table_reply, false, RIGHT_ADMIN);
METHOD(RPC_ALTER_TABLE, KUDU_MASTER_SERVICE, "AlterTable", kudu__alter_table_request,
       kudu__alter_table_reply, false, RIGHT_ADMIN);
METHOD(RPC_IS_ALTER_TABLE_DONE, KUDU_MASTER_SERVICE, "IsAlterTableDone", kudu__table_request,
       kudu__is_alter_table_done_reply, false, RIGHT_MONITOR);
METHOD(RPC_LIST_TABLES, KUDU_MASTER_SERVICE, "ListTables", kudu__list_tables_request,
       kudu__list_tables_reply, false, RIGHT_USER);
METHOD(RPC_GET_TABLE_SCHEMA, KUDU_MASTER_SERVICE, "GetTableSchema", kudu__table_request,
       kudu__get_table_schema_reply, false, RIGHT_MONITOR);
METHOD(RPC_GET_TABLE_STATISTICS, KUDU_MASTER_SERVICE, "GetTableStatistics", kudu__table_request,
       kudu__get_table_statistics_reply, false, RIGHT_MONITOR);
METHOD(RPC_GET_TABLE_LOCATIONS, KUDU_MASTER_SERVICE, "GetTableLocations",
       kudu__get_table_locations_request, kudu__get_table_locations_reply, false, RIGHT_MONITOR);
METHOD(RPC_GET_TABLET_LOCATIONS, KUDU_MASTER_SERVICE, "GetTabletLocations",
       kudu__get_tablet_locations_request, kudu__get_tablet_locations_reply, false, RIGHT_MONITOR);

METHOD(RPC_TSERVER_PING, KUDU_TSERVER_SERVICE, "Ping", kudu__empty, kudu__empty, false, RIGHT_USER);
METHOD(RPC_WRITE, KUDU_TSERVER_SERVICE, "Write", kudu__write_request, kudu__write_reply, false,
       RIGHT_WRITE);
METHOD(RPC_SCAN, KUDU_TSERVER_SERVICE, "Scan", kudu__scan_request, kudu__scan_reply, false,
       RIGHT_READ);
METHOD(RPC_KEEP_ALIVE, KUDU_TSERVER_SERVICE, "ScannerKeepAlive", kudu__keep_alive_request,
       kudu__keep_alive_reply, true, RIGHT_READ);
METHOD(RPC_SPLIT_KEY_RANGE, KUDU_TSERVER_SERVICE, "SplitKeyRange", kudu__split_key_range_request,
       kudu__split_key_range_reply, false, RIGHT_READ);
METHOD(RPC_CHECKSUM, KUDU_TSERVER_SERVICE, "Checksum", kudu__checksum_request, kudu__checksum_reply,
       false, RIGHT_READ);

METHOD(RPC_IDENTIFY, PUKU_SERVER_SERVICE, "Identify", kudu__empty, puku__identify_reply, true,
       RIGHT_USER);
const struct rpc_method RPC_RAFT = {
    PUKU_SERVER_SERVICE, "Raft", &puku__raft_request__descriptor, NULL, true, RIGHT_FELLOW};
METHOD(RPC_COPY_BEGIN, PUKU_SERVER_SERVICE, "CopyBegin", puku__copy_request, puku__copy_begin_reply,
       true, RIGHT_FELLOW);
METHOD(RPC_COPY_READ, PUKU_SERVER_SERVICE, "CopyRead", puku__copy_request, puku__copy_read_reply,
       true, RIGHT_FELLOW);
METHOD(RPC_COPY_END, PUKU_SERVER_SERVICE, "CopyEnd", puku__copy_request, kudu__empty, true,
       RIGHT_FELLOW);

METHOD(RPC_HEARTBEAT, PUKU_MASTER_SERVICE, "Heartbeat", puku__heartbeat_request,
       puku__heartbeat_reply, true, RIGHT_FELLOW);
METHOD(RPC_GREET, PUKU_MASTER_SERVICE, "Greet", puku__greeting, puku__greeting, true, RIGHT_FELLOW);
METHOD(RPC_ADMIT_MASTER, PUKU_MASTER_SERVICE, "AdmitMaster", puku__admit_master_request,
       kudu__empty, true, RIGHT_FELLOW);
METHOD(RPC_EXTENDED_ALTER, PUKU_MASTER_SERVICE, "AlterTable", kudu__alter_table_request,
       kudu__alter_table_reply, false, RIGHT_ADMIN);
METHOD(RPC_CLUSTER_STATUS, PUKU_MASTER_SERVICE, "ClusterStatus", kudu__empty,
       puku__cluster_status_reply, false, RIGHT_USER);

METHOD(RPC_SUMMON, PUKU_TABLET_SERVICE, "Summon", puku__summon_request, kudu__empty, true,
       RIGHT_FELLOW);
METHOD(RPC_CREATE_REPLICA, PUKU_TABLET_SERVICE, "CreateReplica", puku__create_replica_request,
       kudu__empty, false, RIGHT_FELLOW);
METHOD(RPC_ALTER_TABLET, PUKU_TABLET_SERVICE, "AlterTablet", puku__alter_tablet_request,
       kudu__empty, false, RIGHT_FELLOW);
METHOD(RPC_MOVE_MEMBER, PUKU_TABLET_SERVICE, "MoveMember", puku__move_member_request, kudu__empty,
       true, RIGHT_FELLOW);
METHOD(RPC_DELETE_REPLICA, PUKU_TABLET_SERVICE, "DeleteReplica", puku__delete_replica_request,
       kudu__empty, true, RIGHT_FELLOW);
METHOD(RPC_FLUSH, PUKU_TABLET_SERVICE, "Flush", puku__tablet_request, kudu__empty, true,
       RIGHT_ADMIN);
METHOD(RPC_CONFIRM_READ, PUKU_TABLET_SERVICE, "ConfirmRead", puku__confirm_read_request,
       puku__confirm_read_reply, false, RIGHT_FELLOW);
METHOD(RPC_COMPACT, PUKU_TABLET_SERVICE, "Compact", puku__tablet_request, kudu__empty, false,
       RIGHT_ADMIN);

const char *rpc_feature_name(const char *service, uint32_t flag) {
    static const struct {
        const char *service;
        uint32_t flag;
        const char *name;
    } features[] = {
        {KUDU_MASTER_SERVICE, 12, "array columns"},
        {KUDU_TSERVER_SERVICE, 4, "Bloom filter predicates of the first kind"},
    };
    for (size_t i = 0; i < COUNT_OF(features); i++)
        if (features[i].flag == flag && strcmp(features[i].service, service) == 0)
            return features[i].name;
    return NULL;
}
