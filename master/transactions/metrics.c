#include "base/metrics.h"

#include "master/state.h"

static void put_unfinished(const struct master *master, struct metrics *out) {
    static const char *const names[DOCKET_STATES] = {[DOCKET_OPEN] = "open",
                                                     [DOCKET_COMMITTING] = "committing",
                                                     [DOCKET_FINISHING] = "finishing",
                                                     [DOCKET_ABORTING] = "aborting"};
    size_t counts[DOCKET_STATES] = {0};
    uint64_t now = hybrid_clock_now(master->server->clock), oldest = now;
    LIST_EACH (record, &master->group.catalog.docket.unfinished, struct transaction_record, link) {
        counts[record->state]++;
        if (record->state == DOCKET_COMMITTING || record->state == DOCKET_FINISHING)
            oldest = MIN(oldest, record->since);
    }
    metrics_begin_gauge(out, "puku_transactions", "Transactions that have not ended.");
    for (size_t i = 0; i < DOCKET_STATES; i++)
        if (names[i]) metrics_sample(out, LABELS("state", names[i]), (double)counts[i]);
    metrics_gauge(out, "puku_transaction_commit_wait_seconds",
                  "The longest that any transaction has been committing, or finishing.",
                  (double)timestamp_to_us(now - oldest) / 1e6);
}

void coordinator_put_metrics(const struct master *master, struct metrics *out) {
    static const char *const causes[DOCKET_CAUSES] = {NULL,      "requested", "conflict", "expired",
                                                      "dropped", "unreached", "refused"};
    const struct coordinator *coordinator = &master->coordinator;
    if (coordinator->term) put_unfinished(master, out);
    metrics_counter(out, "puku_transaction_commits_total",
                    "Transactions that were committed while this master led.",
                    coordinator->commits);
    metrics_begin_counter(out, "puku_transaction_aborts_total",
                          "Transactions that were aborted while this master led.");
    for (size_t i = 1; i < DOCKET_CAUSES; i++)
        metrics_sample(out, LABELS("cause", causes[i]), (double)coordinator->aborts[i]);
    struct latencies latencies = {0};
    histogram_read(&coordinator->commit_latency, &latencies);
    metrics_histogram(out, "puku_transaction_commit_seconds",
                      "From the start of a commit until all its tablets have finished it.",
                      &latencies);
}
