/* commands.h: every command of `puku`. */
#pragma once

#include "base/address.h"
#include "tools/command.h"

extern const struct command master_command, tserver_command, certs_command;
extern const struct command token_command, token_key_roll_command, token_key_revoke_command;
extern const struct command cluster_start_command, cluster_status_command, cluster_check_command;
extern const struct command cluster_top_command;
extern const struct command cluster_maintenance_command, cluster_decommission_command,
    cluster_move_replica_command, cluster_move_leader_command, cluster_recover_command;
extern const struct command cluster_add_master_command, cluster_remove_master_command;
extern const struct command cluster_rebalance_command;
extern const struct command table_create_command, table_list_command, table_describe_command,
    table_truncate_command, table_drop_command, table_flush_command, table_compact_command;
extern const struct command table_alter_command, table_set_command, table_recall_command,
    table_tablets_command;
extern const struct command load_command, scan_command, migrate_command;
extern const struct command changes_command, consumer_list_command, consumer_drop_command;
extern const struct command transaction_list_command, transaction_abort_command;
extern const struct command ingest_command;
extern const struct command backup_command, restore_command, backups_list_command,
    backups_verify_command, backups_prune_command;
extern const struct command grant_command, revoke_command, grants_command;
extern const struct command lake_status_command, lake_log_command, lake_sync_command,
    lake_compact_command, lake_cluster_command, lake_clean_command, lake_tier_command,
    lake_ranges_command;

enum { DEFAULT_MASTER_PORT = 7051, DEFAULT_TSERVER_PORT = 7050, DEFAULT_HTTP_PORT = 8051 };

/* A server's flags that `cluster start` passes on, and the check of their values. */
extern const struct flag fsync_flag, memory_flag, grace_flag;

MUST_USE struct error *resource_flags_check(struct args *args);
MUST_USE struct error *http_address_parse(const char *text, struct address *out);
/* As objects_location, but a folder may be given relative to the current one. */
MUST_USE struct error *lake_location_parse(const char *text, struct arena *arena, const char **out);

/* Lets diff scans go to Kudu tables that have been altered, which may crash Kudu. */
extern const struct flag diff_altered_flag;

/* The value of --masters if it was given, else that of PUKU_MASTERS, else this machine. */
const char *masters_or_default(const char *given);
