/* keys.h: finding keys in a lake's file. The file has no index of them, so it is a binary search of
 * its rows, in which the bounds of the row groups answer every step but those in the groups that
 * may hold the key. Threads: one at a time. */
#pragma once

#include "tserver/cold/rowset/cursor.h"

/* Zero but for the visit at first. It may not move once it is used. */
struct lake_keys {
    struct visit *visit;
    struct company company;
    struct lake_cursor *cursors; /* For the key's columns. */
    struct buffer part;
};

void lake_keys_pause(struct lake_keys *keys);
void lake_keys_close(struct lake_keys *keys);

/* Moves *row on to the first whose key is not below key, which may be any bytes; or to the row
 * count. If *row is not 0, the search costs the less the nearer that is. */
MUST_USE struct error *lake_keys_seek(struct lake_keys *keys, struct slice key, uint32_t *row,
                                      bool *is_equal);
/* The cursors, opened if they are not yet. */
MUST_USE struct error *lake_keys_cursors(struct lake_keys *keys, struct lake_cursor **out);
