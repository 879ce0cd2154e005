/* coverage.h: counts of the events that the simulation means to cause. A suite in which one of them
 * never happens has stopped testing something, and fails. */
#pragma once

#include "base/macros.h"

#define COVERAGE_EVENTS(X)                                                                         \
    X(tables_checked)                                                                              \
    X(tables_dropped_under_faults)                                                                 \
    X(writes_acknowledged)                                                                         \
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
    X(rows_changed_in_diffs)                                                                       \
    X(rows_deleted_in_diffs)                                                                       \
    X(alters_under_faults)                                                                         \
    X(unknown_alters_applied)                                                                      \
    X(new_columns_read_back)                                                                       \
    X(replicas_created_after_an_alter)                                                             \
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
    X(partitions)                                                                                  \
    X(pauses)                                                                                      \
    X(clock_jumps)                                                                                 \
    X(streams_reset)

struct coverage {
#define DECLARE(event) uint64_t event;
    COVERAGE_EVENTS(DECLARE)
#undef DECLARE
};
