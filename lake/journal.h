/* journal.h: who may change a lake table, and what became of each try. It lies in the table's
 * folder `_puku`, so that the lake alone says where to go on.
 *
 *     N.begun    round N, and a random number: whoever creates it runs that round
 *     N.state    the whole state after round N: whoever creates it decides that round
 *
 *     either:    magic (8 bytes) | format version (u32) | payload | checksum of all before it (u64)
 *
 * 1. Both are only ever created if absent. A master that takes over decides an open round as
 *    abandoned, so either that or the old master's commit wins, and never both.
 * 2. The last two rounds are kept, and older ones are removed oldest first. A master that was
 * paused for long could create one of those again; it finds the round before gone too, and so knows
 *    that it has decided nothing.
 *
 * Threads: all calls block. */
#pragma once

#include "lake/state.h"
#include "lake/store/objects.h"

/* Lists the journal. Gives the state after the last round that was decided, or NULL if none was.
 * The number of *open is 0 unless a further round has been begun. */
MUST_USE struct error *journal_read(struct objects *objects, struct lake_state **state,
                                    struct round *open);
/* Each is ERR_BUSY if another came first. After any error, only journal_read can tell how things
 * stand. */
MUST_USE struct error *journal_begin(struct objects *objects, const struct round *round,
                                     uint64_t random);
MUST_USE struct error *journal_decide(struct objects *objects, const struct lake_state *state);
/* ERR_CANCELLED unless the round has been begun and not decided. */
MUST_USE struct error *journal_check_open(struct objects *objects, uint64_t round);
/* ERR_NOT_FOUND if there is no journal. It lists none if it finds that round, which may be 0. */
MUST_USE struct error *journal_check_present(struct objects *objects, uint64_t round);
