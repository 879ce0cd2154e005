/* top_records.c: a look at a cluster as records. CSV has one header, so all kinds of record share
 * the columns, and leave NULL those that do not concern them. */
#include <math.h>
#include <unistd.h>

#include "model/text/chars.h"
#include "tools/commands/remote.h"
#include "tools/commands/top.h"

enum field {
    KIND,
    SERVER,
    TABLE,
    TABLET,
    USER,
    HOST,
    ROWS_WRITTEN,
    BYTES_WRITTEN,
    WRITES,
    ROWS_SCANNED,
    BYTES_SCANNED,
    SCANS,
    WRITE_P99,
    SCAN_P99,
    ROWS,
    DISK_BYTES,
    COMPRESSION,
    STATE,
    SCAN_KIND,
    COLUMNS,
    PREDICATES,
    OPEN_MS,
    BUSY_MS,
    FIELD_COUNT,
};

static const struct column columns[FIELD_COUNT] = {
    [KIND] = {.name = "kind", .type = TYPE_STRING},
    [SERVER] = {.name = "server", .type = TYPE_STRING},
    [TABLE] = {.name = "table", .type = TYPE_STRING},
    [TABLET] = {.name = "tablet", .type = TYPE_STRING},
    [USER] = {.name = "user", .type = TYPE_STRING},
    [HOST] = {.name = "host", .type = TYPE_STRING},
    [ROWS_WRITTEN] = {.name = "rows_written_per_s", .type = TYPE_DOUBLE},
    [BYTES_WRITTEN] = {.name = "bytes_written_per_s", .type = TYPE_DOUBLE},
    [WRITES] = {.name = "writes_per_s", .type = TYPE_DOUBLE},
    [ROWS_SCANNED] = {.name = "rows_scanned_per_s", .type = TYPE_DOUBLE},
    [BYTES_SCANNED] = {.name = "bytes_scanned_per_s", .type = TYPE_DOUBLE},
    [SCANS] = {.name = "scans_per_s", .type = TYPE_DOUBLE},
    [WRITE_P99] = {.name = "write_p99_ms", .type = TYPE_DOUBLE},
    [SCAN_P99] = {.name = "scan_p99_ms", .type = TYPE_DOUBLE},
    [ROWS] = {.name = "rows", .type = TYPE_INT64},
    [DISK_BYTES] = {.name = "disk_bytes", .type = TYPE_INT64},
    [COMPRESSION] = {.name = "compression", .type = TYPE_DOUBLE},
    [STATE] = {.name = "state", .type = TYPE_STRING},
    [SCAN_KIND] = {.name = "scan", .type = TYPE_STRING},
    [COLUMNS] = {.name = "columns", .type = TYPE_STRING},
    [PREDICATES] = {.name = "predicates", .type = TYPE_STRING},
    [OPEN_MS] = {.name = "open_ms", .type = TYPE_INT64},
    [BUSY_MS] = {.name = "busy_ms", .type = TYPE_INT64},
};

struct printer {
    struct output *output;
    bool disarms; /* CSV has no escapes, so a terminal would obey a name. */
    struct arena arena;
    struct cell row[FIELD_COUNT];
};

static void set_text(struct printer *printer, enum field field, const char *text) {
    struct buffer visible CLEANUP(buffer_release) = {0};
    if (printer->disarms) put_visible(&visible, slice_of_text(text));
    printer->row[field] = cell_of(
        arena_copy(&printer->arena, visible.size ? buffer_slice(&visible) : slice_of_text(text)));
}

static void set_real(struct printer *printer, enum field field, double value) {
    value = round(value * 1000) / 1000;
    printer->row[field] = cell_of(arena_copy(&printer->arena, slice_of(&value, sizeof value)));
}

static void set_tablet(struct printer *printer, ProtobufCBinaryData bytes) {
    struct id id = {0};
    error_free(id_from_pb(bytes, &id));
    set_text(printer, TABLET, id_format(id).text);
}

static void set_rates(struct printer *printer, const Puku__Rates *rates) {
    set_real(printer, ROWS_WRITTEN, rates->rows_written);
    set_real(printer, BYTES_WRITTEN, rates->bytes_written);
    set_real(printer, WRITES, rates->writes);
    set_real(printer, ROWS_SCANNED, rates->rows_scanned);
    set_real(printer, BYTES_SCANNED, rates->bytes_scanned);
    set_real(printer, SCANS, rates->scans);
}

static void set_p99(struct printer *printer, enum field field, struct latencies latencies) {
    if (latencies_count(&latencies))
        set_real(printer, field, latencies_quantile_us(&latencies, 0.99) / 1000);
}

static struct error *end_record(struct printer *printer, const char *kind) {
    set_text(printer, KIND, kind);
    struct error *err = output_row(printer->output, printer->row);
    memset(printer->row, 0, sizeof printer->row);
    return err;
}

static struct error *print_server(struct printer *printer, const struct top_server *server) {
    set_text(printer, SERVER, server->address);
    set_text(printer, STATE, server->reply ? "live" : "down");
    if (server->reply) {
        set_rates(printer, server->reply->servers[0]->rates);
        set_p99(printer, WRITE_P99, top_recent_writes(server->reply));
        set_p99(printer, SCAN_P99, top_recent_scans(server->reply));
    }
    return end_record(printer, "server");
}

static struct error *print_table(struct printer *printer, const Puku__ActivityReply__Table *table) {
    set_text(printer, TABLE, table->name);
    set_rates(printer, table->rates);
    printer->row[ROWS] = cell_of_number(&table->rows);
    printer->row[DISK_BYTES] = cell_of_number(&table->disk_bytes);
    if (table->encoded_bytes)
        set_real(printer, COMPRESSION, (double)table->raw_bytes / (double)table->encoded_bytes);
    return end_record(printer, "table");
}

static struct error *print_tablet(struct printer *printer,
                                  const Puku__ActivityReply__Tablet *tablet) {
    set_text(printer, SERVER, tablet->server);
    set_text(printer, TABLE, tablet->table);
    set_tablet(printer, tablet->id);
    set_rates(printer, tablet->rates);
    return end_record(printer, "tablet");
}

static struct error *print_client(struct printer *printer,
                                  const Puku__ActivityReply__Client *client) {
    set_text(printer, USER, client->user);
    set_text(printer, HOST, client->host);
    set_rates(printer, client->rates);
    return end_record(printer, "client");
}

static struct error *print_scan(struct printer *printer, const Puku__ActivityReply__Scan *scan) {
    set_text(printer, SERVER, scan->server);
    set_text(printer, TABLE, scan->table);
    set_tablet(printer, scan->tablet_id);
    set_text(printer, USER, scan->user);
    set_text(printer, HOST, scan->host);
    set_text(printer, STATE, top_scan_state(scan));
    set_text(printer, SCAN_KIND, scan->kind);
    set_text(printer, COLUMNS, top_scan_columns(scan, &printer->arena));
    set_text(printer, PREDICATES, scan->predicates);
    printer->row[ROWS] = cell_of_number(&scan->rows);
    printer->row[OPEN_MS] = cell_of_number(&scan->open_ms);
    printer->row[BUSY_MS] = cell_of_number(&scan->busy_ms);
    return end_record(printer, "scan");
}

static struct error *print_all(struct printer *printer, const struct top *top) {
    const Puku__ActivityReply *all = &top->all;
    for (size_t i = 0; top_shows(top, TOP_SERVERS) && i < top->server_count; i++)
        TRY(print_server(printer, &top->servers[i]));
    for (size_t i = 0; top_shows(top, TOP_TABLES) && i < all->n_tables; i++)
        TRY(print_table(printer, all->tables[i]));
    for (size_t i = 0; top_shows(top, TOP_TABLETS) && i < all->n_tablets; i++)
        TRY(print_tablet(printer, all->tablets[i]));
    for (size_t i = 0; top_shows(top, TOP_CLIENTS) && i < all->n_clients; i++)
        TRY(print_client(printer, all->clients[i]));
    if (!top_shows(top, TOP_SCANS)) return NULL;
    for (size_t i = 0; i < all->n_running_scans; i++)
        TRY(print_scan(printer, all->running_scans[i]));
    for (size_t i = 0; i < all->n_slow_scans; i++) TRY(print_scan(printer, all->slow_scans[i]));
    return NULL;
}

struct error *top_print_records(const struct top *top, struct output_options options) {
    struct printer printer = {output_open(STDOUT_FILENO, options, columns, FIELD_COUNT),
                              .disarms = options.format == OUTPUT_CSV && isatty(STDOUT_FILENO)};
    struct error *err = output_close(printer.output, print_all(&printer, top));
    arena_release(&printer.arena);
    return err;
}
