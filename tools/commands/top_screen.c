/* top_screen.c: a look at a cluster as aligned lists. */
#include <inttypes.h>

#include "master/check/findings.h"
#include "model/text/chars.h"
#include "tools/command.h"
#include "tools/commands/top.h"

enum { MAX_COLUMNS = 12, MAX_NAME_WIDTH = 40, SHORT_ID = 8 };

/* A list's cells, row after row, the headings first. A heading that starts with ">" is that of a
 * column of numbers. */
struct grid {
    struct arena arena;
    const char *const *headings;
    size_t column_count;
    VEC(const char *) cells;
};

#define HEADINGS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define RATE_HEADINGS ">ROWS IN/s", ">IN/s", ">WRITES/s", ">ROWS OUT/s", ">OUT/s", ">SCANS/s"

/* Every cell comes through here, and most are other people's text. */
static void add_text(struct grid *grid, const char *text) {
    struct buffer visible CLEANUP(buffer_release) = {0};
    put_visible(&visible, slice_of_text(text));
    VEC_PUSH(&grid->cells, arena_text(&grid->arena, buffer_slice(&visible)));
}

static struct grid grid_with(const char *const *headings) {
    struct grid grid = {.headings = headings};
    for (; *headings; headings++, grid.column_count++)
        add_text(&grid, *headings + (**headings == '>'));
    CHECK(grid.column_count <= MAX_COLUMNS);
    return grid;
}

static void put_spaces(struct buffer *out, size_t count) {
    for (; count; count--) put_u8(out, ' ');
}

/* Releases it. A list with no rows is left out. */
static void grid_put(struct grid *grid, struct buffer *out) {
    size_t widths[MAX_COLUMNS] = {0}, columns = grid->column_count;
    for (size_t i = 0; i < grid->cells.count; i++) {
        size_t width = MIN(text_width(slice_of_text(grid->cells.items[i])), MAX_NAME_WIDTH);
        widths[i % columns] = MAX(widths[i % columns], width);
    }
    for (size_t i = 0; grid->cells.count > columns && i < grid->cells.count; i++) {
        struct slice text = slice_of_text(grid->cells.items[i]);
        size_t column = i % columns,
               padding = widths[column] - MIN(text_width(text), widths[column]);
        size_t before = grid->headings[column][0] == '>' ? padding : 0;
        if (i == 0) put_u8(out, '\n');
        put_spaces(out, before);
        put_bytes(out, text);
        if (column + 1 < columns)
            put_spaces(out, padding - before + 2);
        else
            put_u8(out, '\n');
    }
    VEC_RELEASE(&grid->cells);
    arena_release(&grid->arena);
}

/* Numbers */

/* "0", "0.4", "125", "12.5k", "1.2M" */
static const char *count_text(struct arena *arena, double count) {
    static const char *const units[] = {"", "k", "M", "G", "T"};
    size_t unit = 0;
    for (; count >= 999.5 && unit + 1 < COUNT_OF(units); unit++) count /= 1000;
    if (!(count >= 0.05)) return "0";
    bool is_whole = count >= 99.95 || (unit == 0 && count == (double)(int)count);
    return arena_format(arena, "%.*f%s", is_whole ? 0 : 1, count, units[unit]);
}

static struct amount_text bytes_text(double bytes) {
    return size_text(bytes > 0 && bytes < 0x1p63 ? (uint64_t)bytes : 0);
}

static const char *time_text(struct arena *arena, double ms) {
    if (ms >= 60000) return arena_text(arena, slice_of_text(span_text((uint64_t)ms).text));
    if (ms >= 1000) return arena_format(arena, "%.1f s", ms / 1000);
    return arena_format(arena, "%.*f ms", ms < 10 ? 1 : 0, ms);
}

static const char *p99_text(struct arena *arena, struct latencies latencies) {
    if (!latencies_count(&latencies)) return "-";
    return time_text(arena, latencies_quantile_us(&latencies, 0.99) / 1000);
}

static void add_count(struct grid *grid, double count) {
    add_text(grid, count_text(&grid->arena, count));
}

static void add_rates(struct grid *grid, const Puku__Rates *rates) {
    add_count(grid, rates->rows_written);
    add_text(grid, bytes_text(rates->bytes_written).text);
    add_count(grid, rates->writes);
    add_count(grid, rates->rows_scanned);
    add_text(grid, bytes_text(rates->bytes_scanned).text);
    add_count(grid, rates->scans);
}

static void add_tablet_id(struct grid *grid, ProtobufCBinaryData bytes) {
    struct id id = {0};
    error_free(id_from_pb(bytes, &id));
    add_text(grid, arena_format(&grid->arena, "%.*s", SHORT_ID, id_format(id).text));
}

/* The lists */

static void put_summary(const struct top *top, struct buffer *out) {
    struct arena arena CLEANUP(arena_release) = {0};
    Puku__Rates sum = PUKU__RATES__INIT;
    for (size_t i = 0; i < top->all.n_servers; i++) rates_add(&sum, top->all.servers[i]->rates);
    buffer_format(
        out,
        "%zu of %zu tablet server%s; %s rows/s written, p99 %s; %s rows/s scanned, p99 "
        "%s\n",
        top->all.n_servers, top->server_count, plural(top->server_count),
        count_text(&arena, sum.rows_written), p99_text(&arena, top_recent_writes(&top->all)),
        count_text(&arena, sum.rows_scanned), p99_text(&arena, top_recent_scans(&top->all)));
    if (!top->trouble) return;
    put_text(out, "the list of servers may be old: ");
    put_visible(out, slice_of_text(top->trouble));
    put_u8(out, '\n');
}

static void put_servers(const struct top *top, struct buffer *out) {
    struct grid grid =
        grid_with(HEADINGS("SERVER", RATE_HEADINGS, ">WRITE P99", ">SCAN P99", ">LEADS"));
    const struct top_server *end = top->servers + top->server_count;
    for (const struct top_server *each = top->servers; each < end; each++) {
        if (!each->reply) continue;
        const Puku__ActivityReply__Server *server = each->reply->servers[0];
        add_text(&grid, each->address);
        add_rates(&grid, server->rates);
        add_text(&grid, p99_text(&grid.arena, top_recent_writes(each->reply)));
        add_text(&grid, p99_text(&grid.arena, top_recent_scans(each->reply)));
        add_text(&grid, arena_format(&grid.arena, "%" PRIu32 "/%" PRIu32, server->leaders,
                                     server->replicas));
    }
    grid_put(&grid, out);

    grid = grid_with(HEADINGS("SILENT SERVER", "WHY"));
    for (const struct top_server *each = top->servers; each < end; each++) {
        if (each->reply) continue;
        add_text(&grid, each->address);
        add_text(&grid, each->trouble ?: "it was not asked");
    }
    grid_put(&grid, out);
}

static void put_tables(const Puku__ActivityReply *all, struct buffer *out) {
    struct grid grid = grid_with(HEADINGS("TABLE", RATE_HEADINGS, ">ROWS", ">ON DISK", ">PACKED"));
    for (size_t i = 0; i < all->n_tables; i++) {
        const Puku__ActivityReply__Table *table = all->tables[i];
        add_text(&grid, table->name);
        add_rates(&grid, table->rates);
        add_count(&grid, (double)table->rows);
        add_text(&grid, size_text(table->disk_bytes).text);
        add_text(&grid, table->encoded_bytes
                            ? arena_format(&grid.arena, "%.1fx",
                                           (double)table->raw_bytes / (double)table->encoded_bytes)
                            : "-");
    }
    grid_put(&grid, out);
}

static void put_tablets(const Puku__ActivityReply *all, struct buffer *out) {
    struct grid grid = grid_with(HEADINGS("TABLET", RATE_HEADINGS, "SERVER", "TABLE"));
    for (size_t i = 0; i < all->n_tablets; i++) {
        add_tablet_id(&grid, all->tablets[i]->id);
        add_rates(&grid, all->tablets[i]->rates);
        add_text(&grid, all->tablets[i]->server);
        add_text(&grid, all->tablets[i]->table);
    }
    grid_put(&grid, out);
}

static void put_clients(const Puku__ActivityReply *all, struct buffer *out) {
    struct grid grid = grid_with(HEADINGS("CLIENT", RATE_HEADINGS, "USER"));
    for (size_t i = 0; i < all->n_clients; i++) {
        add_text(&grid, all->clients[i]->host);
        add_rates(&grid, all->clients[i]->rates);
        add_text(&grid, all->clients[i]->user);
    }
    grid_put(&grid, out);
}

static void add_scans(struct grid *grid, Puku__ActivityReply__Scan *const *scans, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const Puku__ActivityReply__Scan *scan = scans[i];
        add_text(grid, top_scan_state(scan));
        add_text(grid, time_text(&grid->arena, (double)scan->open_ms));
        add_text(grid, time_text(&grid->arena, (double)scan->busy_ms));
        add_count(grid, (double)scan->rows);
        add_text(grid, arena_format(&grid->arena, "%s@%s", scan->user, scan->host));
        add_tablet_id(grid, scan->tablet_id);
        add_text(grid, arena_format(&grid->arena, "%s %s%s%s (%s)", scan->kind, scan->table,
                                    scan->predicates[0] ? " where " : "", scan->predicates,
                                    top_scan_columns(scan, &grid->arena)));
    }
}

static void put_scans(const Puku__ActivityReply *all, struct buffer *out) {
    struct grid grid =
        grid_with(HEADINGS("SCAN", ">OPEN", ">BUSY", ">ROWS", "CLIENT", "TABLET", "WHAT"));
    add_scans(&grid, all->running_scans, all->n_running_scans);
    add_scans(&grid, all->slow_scans, all->n_slow_scans);
    grid_put(&grid, out);
}

void top_put_screen(const struct top *top, struct buffer *out) {
    put_summary(top, out);
    if (top_shows(top, TOP_SERVERS)) put_servers(top, out);
    if (top_shows(top, TOP_TABLES)) put_tables(&top->all, out);
    if (top_shows(top, TOP_TABLETS)) put_tablets(&top->all, out);
    if (top_shows(top, TOP_CLIENTS)) put_clients(&top->all, out);
    if (top_shows(top, TOP_SCANS)) put_scans(&top->all, out);
}
