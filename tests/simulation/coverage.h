/* coverage.h: counts of the events that the simulation means to cause. A suite in which one of them
 * never happens has stopped testing something, and fails. */
#pragma once

#include "base/macros.h"

/* Of a transaction, in order. snipers.c kills each of three processes at each. */
#define COMMIT_STEPS(STEP, arg)                                                                    \
    STEP(arg, enlisting)                                                                           \
    STEP(arg, enlisted)                                                                            \
    STEP(arg, joined)                                                                              \
    STEP(arg, requested)                                                                           \
    STEP(arg, preparing)                                                                           \
    STEP(arg, prepared)                                                                            \
    STEP(arg, voted)                                                                               \
    STEP(arg, deciding)                                                                            \
    STEP(arg, decided)                                                                             \
    STEP(arg, committed)                                                                           \
    STEP(arg, finished)                                                                            \
    STEP(arg, acknowledged)
#define KILLS_AT(X, step) X(clients_killed_##step) X(leaders_killed_##step) X(masters_killed_##step)

#define COVERAGE_EVENTS(X)                                                                         \
    X(tables_checked)                                                                              \
    X(tables_dropped_under_faults)                                                                 \
    X(writes_acknowledged)                                                                         \
    X(stale_behind_rows)                                                                           \
    X(stale_behind_tombstones)                                                                     \
    X(row_errors)                                                                                  \
    X(unknown_writes_applied)                                                                      \
    X(unknown_writes_lost)                                                                         \
    X(retries_deduplicated)                                                                        \
    X(latest_scans)                                                                                \
    X(new_snapshots)                                                                               \
    X(past_snapshots)                                                                              \
    X(expired_snapshots)                                                                           \
    X(scans_of_several_batches)                                                                    \
    X(ordered_scans)                                                                               \
    X(keys_found_by_lookups)                                                                       \
    X(keys_missed_by_lookups)                                                                      \
    X(aggregates)                                                                                  \
    X(feed_changes)                                                                                \
    X(feed_snapshot_rows)                                                                          \
    X(feed_batches_after_alters)                                                                   \
    X(feeds_resumed)                                                                               \
    X(feeds_rewound)                                                                               \
    X(feeds_expired)                                                                               \
    X(tables_rebuilt_from_feeds)                                                                   \
    X(churned_tables_rebuilt)                                                                      \
    X(ranges_dropped_under_feeds)                                                                  \
    X(truncations_under_feeds)                                                                     \
    X(rows_changed_in_diffs)                                                                       \
    X(rows_deleted_in_diffs)                                                                       \
    X(alters_under_faults)                                                                         \
    X(unknown_alters_applied)                                                                      \
    X(new_columns_read_back)                                                                       \
    X(replicas_created_after_an_alter)                                                             \
    X(truncations_under_faults)                                                                    \
    X(ranges_replaced_under_faults)                                                                \
    X(emptied_rows_gone_from_the_lake)                                                             \
    X(emptied_rows_replayed)                                                                       \
    X(hours_added_under_faults)                                                                    \
    X(hours_expired_under_faults)                                                                  \
    X(expired_rows_gone)                                                                           \
    X(banks_checked)                                                                               \
    X(totals_checked)                                                                              \
    X(transfers_committed)                                                                         \
    X(blind_commits)                                                                               \
    X(tables_overwritten)                                                                          \
    X(ranges_overwritten)                                                                          \
    X(conflicts)                                                                                   \
    X(row_errors_in_transactions)                                                                  \
    X(commits_in_doubt)                                                                            \
    X(transactions_aborted)                                                                        \
    X(transactions_abandoned)                                                                      \
    X(stages_released)                                                                             \
    X(flushed_stages_committed)                                                                    \
    X(calls_parked_for_commits)                                                                    \
    X(alters_beside_transactions)                                                                  \
    X(accounts_rebuilt_from_feeds)                                                                 \
    X(accounts_read_in_iceberg)                                                                    \
    X(accounts_read_in_hudi)                                                                       \
    COMMIT_STEPS(KILLS_AT, X)                                                                      \
    X(flushes)                                                                                     \
    X(forced_compactions)                                                                          \
    X(refusals_for_memory)                                                                         \
    X(replicas_compared)                                                                           \
    X(compactions)                                                                                 \
    X(segments_trimmed)                                                                            \
    X(replicas_copied)                                                                             \
    X(promotions_ordered)                                                                          \
    X(hand_overs_ordered)                                                                          \
    X(evicted_replicas_deleted)                                                                    \
    X(orders_fenced_off)                                                                           \
    X(elections)                                                                                   \
    X(leader_changes)                                                                              \
    X(kills)                                                                                       \
    X(power_cuts)                                                                                  \
    X(blackouts)                                                                                   \
    X(crashes_in_file_calls)                                                                       \
    X(crashes_in_start_up)                                                                         \
    X(disk_writes_lost)                                                                            \
    X(disk_writes_torn)                                                                            \
    X(file_names_lost)                                                                             \
    X(disk_errors)                                                                                 \
    X(lone_syncs_failed)                                                                           \
    X(hung_file_calls)                                                                             \
    X(orderly_stops)                                                                               \
    X(client_crashes)                                                                              \
    X(disks_filled)                                                                                \
    X(refusals_for_space)                                                                          \
    X(disks_failed)                                                                                \
    X(disks_replaced)                                                                              \
    X(flips_in_rowsets)                                                                            \
    X(flips_in_deaths)                                                                             \
    X(flips_in_manifests)                                                                          \
    X(flips_in_the_log)                                                                            \
    X(flips_in_the_catalog)                                                                        \
    X(flips_in_small_files)                                                                        \
    X(tservers_wiped)                                                                              \
    X(tservers_lost)                                                                               \
    X(masters_wiped)                                                                               \
    X(masters_lost)                                                                                \
    X(unusable_servers_wiped)                                                                      \
    X(wounds_healed_in_the_storm)                                                                  \
    X(catalog_scrub_passes)                                                                        \
    X(scrub_passes)                                                                                \
    X(damage_found_by_scrubs_and_copies)                                                           \
    X(rotten_segments_left_behind)                                                                 \
    X(damaged_replicas_giving_way)                                                                 \
    X(damaged_replicas_rebuilt_in_place)                                                           \
    X(damaged_replicas_rebuilt_elsewhere)                                                          \
    X(damaged_masters_evicted)                                                                     \
    X(members_of_lost_servers_evicted)                                                             \
    X(learners_given_up)                                                                           \
    X(licences_passed_on)                                                                          \
    X(stillborn_tablets_replaced)                                                                  \
    X(replicas_moved_for_balance)                                                                  \
    X(moves_given_up)                                                                              \
    X(histories_cut_short)                                                                         \
    X(new_addresses)                                                                               \
    X(replicas_moved_by_hand)                                                                      \
    X(leaders_moved_by_hand)                                                                       \
    X(rebalances)                                                                                  \
    X(maintenances)                                                                                \
    X(maintenances_ended)                                                                          \
    X(decommissions)                                                                               \
    X(tservers_emptied)                                                                            \
    X(tservers_added)                                                                              \
    X(masters_added)                                                                               \
    X(masters_removed)                                                                             \
    X(iceberg_commits_read)                                                                        \
    X(hudi_commits_read)                                                                           \
    X(tablets_exported_by_changes)                                                                 \
    X(tablets_exported_afresh)                                                                     \
    X(lake_syncs)                                                                                  \
    X(lake_compactions)                                                                            \
    X(lake_merges)                                                                                 \
    X(lake_clusterings)                                                                            \
    X(lake_cleanings)                                                                              \
    X(lake_purges)                                                                                 \
    X(lake_settlings)                                                                              \
    X(parts_uploaded)                                                                              \
    X(services_run_by_a_command)                                                                   \
    X(commands_killed_at_work)                                                                     \
    X(rounds_abandoned)                                                                            \
    X(rounds_abandoned_by_a_successor)                                                             \
    X(rounds_abandoned_for_a_drop)                                                                 \
    X(commits_lost_to_a_successor)                                                                 \
    X(exports_outrun_by_a_rollback)                                                                \
    X(services_outrun_by_a_rollback)                                                               \
    X(tablets_cooled_on_iceberg)                                                                   \
    X(tablets_cooled_on_hudi)                                                                      \
    X(tablets_cooled_by_age)                                                                       \
    X(tablets_cooled_by_hand)                                                                      \
    X(tablets_cooled_again)                                                                        \
    X(tablets_cooled_on_several_files)                                                             \
    X(read_backs_overtaken)                                                                        \
    X(generations_fenced)                                                                          \
    X(crashes_in_moves)                                                                            \
    X(masters_changed_over_cold_tablets)                                                           \
    X(cold_files_reopened)                                                                         \
    X(cold_replicas_copied)                                                                        \
    X(cold_scans)                                                                                  \
    X(cold_diffs)                                                                                  \
    X(cold_rows_looked_up)                                                                         \
    X(cold_before_images)                                                                          \
    X(cold_reads_failed)                                                                           \
    X(commits_on_cold_tablets)                                                                     \
    X(replaced_files_kept_for_scans)                                                               \
    X(late_writes)                                                                                 \
    X(cold_tablets_altered)                                                                        \
    X(applies_stalled_by_the_lake)                                                                 \
    X(replicas_warmed)                                                                             \
    X(cold_files_cleaned)                                                                          \
    X(store_refusals)                                                                              \
    X(store_refusals_for_space)                                                                    \
    X(store_requests_lost)                                                                         \
    X(store_answers_lost)                                                                          \
    X(store_requests_late)                                                                         \
    X(crashes_in_store_calls)                                                                      \
    X(pauses_in_store_calls)                                                                       \
    X(partitions)                                                                                  \
    X(pauses)                                                                                      \
    X(clock_jumps)                                                                                 \
    X(streams_reset)

struct coverage {
#define DECLARE(event) uint64_t event;
    COVERAGE_EVENTS(DECLARE)
#undef DECLARE
};
