#include "rpc/serving/seats.h"

#include "base/alloc.h"

struct error *seats_take(struct seats *seats, const struct caller *caller) {
    LOCK_SCOPE(&seats->lock);
    if (seats->taken >= seats->limit)
        return error_new(ERR_BUSY, "too busy: this server has its --max-connections of %zu",
                         seats->limit);
    if (caller->kind == CALLER_USER) {
        struct slice name = slice_of_text(caller->name);
        size_t *count = map_get(&seats->by_user, name);
        if (count && *count >= seats->limit / 2)
            return error_new(
                ERR_BUSY,
                "too busy: user \"%s\" has half of this server's --max-connections of %zu",
                caller->name, seats->limit);
        if (!count) {
            count = xcalloc(1, sizeof *count);
            map_put(&seats->by_user, name, count);
        }
        ++*count;
    }
    seats->taken++;
    return NULL;
}

void seats_leave(struct seats *seats, const struct caller *caller) {
    LOCK_SCOPE(&seats->lock);
    seats->taken--;
    if (caller->kind != CALLER_USER) return;
    struct slice name = slice_of_text(caller->name);
    size_t *count = map_get(&seats->by_user, name);
    if (--*count == 0) free(map_remove(&seats->by_user, name));
}

void seats_release(struct seats *seats) {
    MAP_EACH (entry, &seats->by_user) free(entry->value);
    map_release(&seats->by_user);
}
