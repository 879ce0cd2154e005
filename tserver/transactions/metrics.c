#include "tserver/transactions/internal.h"

static size_t sum_of(const struct tserver *tserver, size_t offset) {
    size_t sum = 0;
    for (size_t i = 0; i < tserver->server->env->loop_count; i++)
        sum += *(const atomic_size_t *)((const char *)&tserver->shards[i].parties + offset);
    return sum;
}

#define SUM(field) sum_of(tserver, offsetof(struct parties, field))

void transactions_put_metrics(struct metrics *out, const struct tserver *tserver) {
    metrics_gauge(out, "puku_stages",
                  "Unfinished transactions, counted on each tablet that it leads.",
                  (double)SUM(stages));
    metrics_gauge(out, "puku_staged_bytes", "Their rows, in memory and on disk.",
                  (double)SUM(staged_bytes));
    metrics_gauge(out, "puku_prepared_tablets", "Those that hold reads and writes for a commit.",
                  (double)SUM(prepared));
    metrics_counter(out, "puku_stage_commits_total", "Stages that it has committed as a leader.",
                    SUM(commits));
    metrics_counter(out, "puku_stage_conflicts_total", "Those in which it has found a conflict.",
                    SUM(conflicts));
    metrics_counter(out, "puku_stage_orphans_total",
                    "Those that it has ended after asking a master.", SUM(orphans));
    metrics_counter(out, "puku_parked_calls_total", "Writes and alters that waited for a commit.",
                    SUM(parkings));
}
