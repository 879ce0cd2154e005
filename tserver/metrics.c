#include "tserver/metrics.h"

#include "server/vitals.h"
#include "tserver/activity.h"
#include "tserver/cold/lake_rowset.h"
#include "tserver/meters.h"
#include "tserver/transactions.h"

typedef Puku__ActivityReply__Table Table;

/* Lives in the call's arena. */
struct scrape {
    struct tserver *tserver;
    struct http_call *call;
    Puku__ActivityReply activity;
};

static void put_work(struct metrics *out, const struct tserver *tserver) {
    struct work work = meters_read(tserver);
    const struct traffic *writes = &work.of[DEED_WRITE], *scans = &work.of[DEED_SCAN];
    metrics_counter(out, "puku_rows_written_total", "Rows that it has acknowledged as a leader.",
                    writes->rows);
    metrics_counter(out, "puku_row_errors_total", "Rows that failed, as for a duplicate key.",
                    work.row_errors);
    metrics_counter(out, "puku_written_bytes_total", "Both kinds, as their clients encoded them.",
                    writes->bytes);
    metrics_histogram(out, "puku_write_duration_seconds",
                      "From a write's arrival until it is durable and applied.",
                      &writes->latencies);
    metrics_counter(out, "puku_rows_scanned_total", "Rows sent, or folded into an aggregate.",
                    scans->rows);
    metrics_counter(out, "puku_scanned_bytes_total", "The cells that scans and lookups gave.",
                    scans->bytes);
    metrics_histogram(out, "puku_scan_duration_seconds", "Each batch of a scan, and each lookup.",
                      &scans->latencies);
}

static void put_upkeep(struct metrics *out, const struct tserver_counts *counts) {
    metrics_counter(out, "puku_flushes_total", "Flushes that have ended well.", counts->flushes);
    metrics_counter(out, "puku_compactions_total", "Compactions that have ended well.",
                    counts->compactions);
    metrics_counter(out, "puku_upkeep_failures_total", "Flushes and compactions that failed.",
                    counts->upkeep_failures);
    metrics_counter(out, "puku_copies_total", "Replicas that caught up by a copy of the leader's.",
                    counts->copies);
    metrics_counter(out, "puku_scrubs_total", "Whole passes of the scrub.", counts->scrubs);
    metrics_counter(out, "puku_scrubbed_bytes_total", "What the scrub has checked.",
                    counts->scrubbed_bytes);
}

static void put_memory(struct metrics *out, const struct tserver *tserver) {
    struct memory_use uses[TSERVER_MEMORY_USES];
    activity_memory_uses(tserver, uses);
    metrics_put_memory(out, uses, COUNT_OF(uses));
    metrics_counter(out, "puku_memory_refusals_total",
                    "Writes and scans that were told too busy because flushes lag.",
                    tserver->counts.busy_refusals);
    struct disk_cache_stats cache = store_cache_stats(tserver->store);
    metrics_counter(out, "puku_block_cache_hits_total", "Pages found in the cache.", cache.hits);
    metrics_counter(out, "puku_block_cache_misses_total", "Pages read from a file.", cache.misses);
    metrics_counter(out, "puku_block_cache_read_bytes_total", "The size of those.",
                    cache.bytes_read);
    metrics_counter(out, "puku_block_cache_evictions_total", "Pages dropped to make room.",
                    cache.evictions);
}

static void put_cold_reads(struct metrics *out, const struct tserver *tserver) {
    const struct lake_counts *counts = lake_access_counts(tserver->lake_access);
    metrics_counter(out, "puku_cold_reads_total", "Ranged reads of the lake for cold ranges.",
                    counts->reads);
    metrics_counter(out, "puku_cold_read_bytes_total", "What they fetched.", counts->bytes_read);
    metrics_counter(out, "puku_cold_read_failures_total", "Those that failed, or met damage.",
                    counts->failures);
    metrics_gauge(out, "puku_cold_reads_waiting", "Those that are under way.",
                  (double)counts->waiting);
    metrics_counter(out, "puku_cold_cache_hits_total",
                    "Columns of row groups found in the block cache.", counts->hits);
    metrics_counter(out, "puku_cold_cache_misses_total", "Those that had to be fetched.",
                    counts->misses);
    metrics_counter(out, "puku_cold_decoded_pages_total", "Pages of Parquet that were decoded.",
                    counts->pages_decoded);
}

static void put_replicas(struct metrics *out, const Puku__ActivityReply__Server *server) {
    metrics_gauge(out, "puku_replicas", "The replicas that it holds.", server->replicas);
    metrics_gauge(out, "puku_leaders", "Those of them that lead.", server->leaders);
    metrics_gauge(out, "puku_failed_replicas", "Those that have failed or are damaged.",
                  server->failed_replicas);
    metrics_gauge(out, "puku_open_scans", "Scanners that are open.", server->open_scans);
}

static const struct table_gauge {
    const char *name, *help;
    size_t offset; /* Of a uint64_t. */
} table_gauges[] = {
    {"puku_table_rows", "In the tablets that it leads.", offsetof(Table, rows)},
    {"puku_table_disk_bytes", "Of all the table's replicas here.", offsetof(Table, disk_bytes)},
    {"puku_table_encoded_bytes", "Of its leaders' files of rows.", offsetof(Table, encoded_bytes)},
    {"puku_table_raw_bytes", "Of the cells in those, before encoding.", offsetof(Table, raw_bytes)},
};

/* A table's successor may have its name before its replicas have gone, and a series must not occur
 * twice. The list is in order of name. */
static void put_tables(struct metrics *out, const struct table_gauge *gauge, Table *const *tables,
                       size_t count) {
    metrics_begin_gauge(out, gauge->name, gauge->help);
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += load_u64((const uint8_t *)tables[i] + gauge->offset);
        if (i + 1 < count && strcmp(tables[i]->name, tables[i + 1]->name) == 0) continue;
        metrics_sample(out, LABELS("table", tables[i]->name), (double)sum);
        sum = 0;
    }
}

static void answer(void *arg) {
    struct scrape *scrape = arg;
    struct metrics out = {0};
    put_work(&out, scrape->tserver);
    put_upkeep(&out, &scrape->tserver->counts);
    transactions_put_metrics(&out, scrape->tserver);
    put_memory(&out, scrape->tserver);
    put_cold_reads(&out, scrape->tserver);
    put_replicas(&out, scrape->activity.servers[0]);
    for (size_t i = 0; i < COUNT_OF(table_gauges); i++)
        put_tables(&out, &table_gauges[i], scrape->activity.tables, scrape->activity.n_tables);
    metrics_reply(&out, scrape->tserver->server, scrape->call);
}

static void handle(void *arg, struct http_call *call) {
    static const Puku__ActivityRequest request = {.tables = true};
    struct scrape *scrape = ARENA_NEW(&call->arena, struct scrape, 1);
    *scrape = (struct scrape){arg, call, PUKU__ACTIVITY_REPLY__INIT};
    activity_gather(scrape->tserver, env_loop(scrape->tserver->server->env, 0), &request,
                    &call->arena, &scrape->activity, answer, scrape);
}

/* Only the start counts. Replicas also open later, as they are made or copied, and the server goes
 * on serving the others meanwhile. One that has failed will never open. */
static const char *unreadiness(void *arg, struct env *loop) {
    struct shard *shard = &((struct tserver *)arg)->shards[loop->loop_index];
    if (shard->has_been_ready) return NULL;
    MAP_EACH (entry, &shard->replicas) {
        const struct replica *replica = entry->value;
        if (replica->goal == GOAL_RUN && !replica->group && !replica->seed)
            return "its replicas are opening";
    }
    shard->has_been_ready = true;
    return NULL;
}

void tserver_metrics_add(struct tserver *tserver) {
    http_server_add(tserver->server->http, "/metrics", RIGHT_MONITOR_ALL, handle, tserver);
    vitals_add(tserver->server, (struct vitals){.unreadiness = unreadiness, .arg = tserver});
}
