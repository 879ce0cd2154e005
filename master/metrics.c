#include "master/metrics.h"

#include "master/lake/metrics.h"
#include "master/state.h"
#include "rpc/http.h"

#define LAG "puku_consumer_lag_seconds"
#define MAX_HOLD "puku_consumer_max_hold_seconds"

void metrics_begin_gauge(struct buffer *out, const char *name, const char *help) {
    buffer_format(out, "# HELP %s %s\n# TYPE %s gauge\n", name, help, name);
}

static void put_label(struct buffer *out, const char *start, const char *text) {
    buffer_format(out, "%s=\"", start);
    for (; *text; text++) {
        if (strchr("\\\"\n", *text)) put_u8(out, '\\');
        put_u8(out, *text == '\n' ? 'n' : (uint8_t)*text);
    }
    put_u8(out, '"');
}

void metrics_put_sample(struct buffer *out, const char *name, const char *table,
                        const char *consumer, double value) {
    buffer_format(out, "%s", name);
    put_label(out, "{table", table);
    if (consumer) put_label(out, ",consumer", consumer);
    buffer_format(out, "} %.15g\n", value);
}

static void put_consumers(struct buffer *out, const struct master *master) {
    const struct map *tables = &master->group.catalog.tables;
    uint64_t now = hybrid_clock_now(master->server->clock);
    metrics_begin_gauge(out, LAG, "How far a named consumer's position is behind the present.");
    MAP_EACH (entry, tables) {
        const struct table *table = entry->value;
        MAP_EACH (each, &table->holds.consumers) {
            const struct consumer *consumer = each->value;
            metrics_put_sample(out, LAG, table->traits.name, consumer->name,
                               (double)consumer_lag_ms(consumer, now) / 1000);
        }
    }
    metrics_begin_gauge(out, MAX_HOLD,
                        "The lag at which a table's consumers start to lose changes.");
    MAP_EACH (entry, tables) {
        const struct table *table = entry->value;
        if (map_count(&table->holds.consumers))
            metrics_put_sample(out, MAX_HOLD, table->traits.name, NULL,
                               (double)settings_consumer_max_hold_ms(table->traits.settings) /
                                   1000);
    }
}

static void handle(void *arg, struct http_call *call) {
    const struct master *master = arg;
    struct buffer text CLEANUP(buffer_release) = {0};
    lake_metrics_put(&text, &master->lakes);
    if (catalog_group_leads(&master->group)) put_consumers(&text, master);
    http_call_reply(call, 200, "text/plain; version=0.0.4; charset=utf-8", buffer_slice(&text));
}

void metrics_add(struct http_server *server, struct master *master) {
    http_server_add(server, "/metrics", RIGHT_MONITOR_ALL, handle, master);
}
