#include "tserver/heat.h"

#include <math.h>

#include "base/alloc.h"

enum {
    TICK_US = 1 << 15, /* Calls within one are not aged against each other. */
    LIFE_US = 5000000,
    COLD_US = 60000000,
    CALL_BYTES = 1024, /* What a call weighs against bytes, when clients must be forgotten. */
};

static double share_left(const struct heat *heat, uint64_t now_us) {
    uint64_t ticks = MAX(now_us / TICK_US, heat->tick) - heat->tick;
    return exp(-(double)ticks * TICK_US / LIFE_US);
}

void heat_add(struct heat *heat, const struct deed *deed) {
    if (deed->at_us / TICK_US > heat->tick) {
        double left = share_left(heat, deed->at_us);
        for (struct warmth *each = heat->of; each < heat->of + DEED_KINDS; each++)
            *each = (struct warmth){each->rows * left, each->bytes * left, each->calls * left};
        heat->tick = deed->at_us / TICK_US;
    }
    struct warmth *warmth = &heat->of[deed->kind];
    warmth->rows += (double)deed->rows;
    warmth->bytes += (double)deed->bytes;
    warmth->calls++;
}

bool heat_is_cold(const struct heat *heat, uint64_t now_us) {
    return heat->of[DEED_WRITE].calls + heat->of[DEED_SCAN].calls == 0 ||
           now_us > heat->tick * TICK_US + COLD_US;
}

/* Under a steady rate the sum settles at that rate times its life. */
void heat_read(const struct heat *heat, uint64_t now_us, Puku__Rates *sum) {
    if (heat_is_cold(heat, now_us)) return;
    double scale = share_left(heat, now_us) * 1e6 / LIFE_US;
    const struct warmth *writes = &heat->of[DEED_WRITE], *scans = &heat->of[DEED_SCAN];
    rates_add(sum, &(Puku__Rates){.rows_written = writes->rows * scale,
                                  .bytes_written = writes->bytes * scale,
                                  .writes = writes->calls * scale,
                                  .rows_scanned = scans->rows * scale,
                                  .bytes_scanned = scans->bytes * scale,
                                  .scans = scans->calls * scale});
}

/* Clients */

struct weighed {
    struct map_entry *entry;
    double weight;
};

static int lightest_first(const void *a, const void *b) {
    const struct weighed *x = a, *y = b;
    return COMPARE(x->weight, y->weight) ?: slice_compare(x->entry->key, y->entry->key);
}

/* Half at once, so that a crowd of clients costs little for each, and a newcomer has time to warm.
 */
static void forget_colder_half(struct hot_clients *clients, uint64_t now_us) {
    struct weighed all[MAX_HOT_CLIENTS];
    size_t count = 0;
    MAP_EACH (entry, &clients->all) {
        const struct heat *heat = &((const struct hot_client *)entry->value)->heat;
        double weight = 0;
        for (const struct warmth *each = heat->of; each < heat->of + DEED_KINDS; each++)
            weight += each->rows + each->bytes + each->calls * CALL_BYTES;
        all[count++] = (struct weighed){entry, weight * share_left(heat, now_us)};
    }
    qsort(all, count, sizeof *all, lightest_first);
    for (size_t i = 0; i < count / 2; i++) free(map_remove(&clients->all, all[i].entry->key));
}

static struct hot_client *find_or_add(struct hot_clients *clients, const struct caller *caller,
                                      uint64_t now_us) {
    uint8_t bytes[sizeof caller->peer + sizeof caller->name];
    size_t name_size = strlen(caller->name) + 1;
    memcpy(bytes, &caller->peer, sizeof caller->peer);
    memcpy(bytes + sizeof caller->peer, caller->name, name_size);
    struct slice key = slice_of(bytes, sizeof caller->peer + name_size);
    struct hot_client *client = map_get(&clients->all, key);
    if (client) return client;
    if (map_count(&clients->all) == MAX_HOT_CLIENTS) forget_colder_half(clients, now_us);
    client = xcalloc(1, sizeof *client + name_size);
    client->host = caller->peer;
    memcpy(client->user, caller->name, name_size);
    map_put(&clients->all, key, client);
    return client;
}

void hot_clients_add(struct hot_clients *clients, const struct caller *caller,
                     const struct deed *deed) {
    struct hot_client *last = clients->last;
    if (!last || memcmp(&last->host, &caller->peer, sizeof last->host) != 0 ||
        strcmp(last->user, caller->name) != 0)
        clients->last = find_or_add(clients, caller, deed->at_us);
    heat_add(&clients->last->heat, deed);
}

void hot_clients_release(struct hot_clients *clients) {
    MAP_EACH (entry, &clients->all) free(entry->value);
    map_release(&clients->all);
    clients->last = NULL;
}
