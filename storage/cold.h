/* cold.h: a tablet gives up its files for others that are elsewhere (rowset/cold_rowset.h), and
 * takes its rows back. Neither changes a row, so no snapshot, diff or feed can tell.
 *
 *              COOL                a write or a truncation
 *     HOT ------------> COLD ---------------------------------> AMENDED
 *      ^                 |   <---------------------------------    |
 *      |                 | WARM              COOL                  | WARM
 *      |   compactions   v                                         |
 *      +------------- WARMING <------------------------------------+
 *
 * COOL is good from any state, and the tablet is COOLING until a flush has followed it. Each move
 * has a generation, and one that is not above all that the tablet has seen does nothing. So once a
 * replica has seen generation G and does not need its files, no entry can make it need them again.
 *
 * Threads: as in tablet.h. A proof is for one thread at a time. */
#pragma once

#include "base/vec.h"
#include "storage/tablet.h"

struct cold_file;

/* The numbers are stored. A fence only uses its generation up. */
enum cold_move { MOVE_COOL = 1, MOVE_WARM = 2, MOVE_FENCE = 3 };

enum temperature { TABLET_HOT, TABLET_COOLING, TABLET_COLD, TABLET_AMENDED, TABLET_WARMING };

struct cold_status {
    enum temperature temperature;
    uint64_t generation;   /* The highest that it has seen. */
    uint64_t in_use;       /* That of the cold files in its view, of which it may have none. */
    uint64_t rows, bytes;  /* Of those files, dead rows included. */
    uint64_t warming_rate; /* What the last order to warm said. */
    uint64_t last_change;  /* No row was born or died later. */
    uint64_t settled;      /* Nor did the shape change later. */
};

struct cold_status tablet_cold_status(struct tablet *tablet);
bool tablet_has_cold_files(const struct tablet *tablet); /* In its view. Takes no lock. */

typedef VEC(uint64_t) generation_list;

/* Adds, once each, the generations of the files that its view, its manifest, a replay of its log,
 * an image or a reader may need. */
void tablet_needed_generations(struct tablet *tablet, generation_list *out);
bool tablet_has_readers(struct tablet *tablet); /* Scanners, lookups, feeds or images. */

/* Proving that files equal the tablet, by reading both in key order. */

struct cold_proof;

struct cold_offer {
    uint64_t generation;
    const struct cold_file *files;
    size_t file_count;
    uint64_t expired_below; /* History before this time may go, unless the definition holds it. */
};

/* Copies the offer, and holds a reference to the tablet. ERR_BUSY says what has yet to expire or to
 * end, ERR_EXPIRED what has changed meanwhile, and ERR_MISMATCH how the files differ. */
MUST_USE struct error *cold_proof_begin(struct tablet *tablet, const struct cold_offer *offer,
                                        struct cold_proof **out);
/* Blocks, for some milliseconds of work and the reads that it needs. Fails as above, or as a read
 * does. After an error, only free it. */
MUST_USE struct error *cold_proof_step(struct cold_proof *proof, bool *done);
uint64_t
cold_proof_bytes(const struct cold_proof *proof); /* About how much of the files it has read. */
struct slice cold_proof_order(const struct cold_proof *proof); /* Once it is done. */
void cold_proof_free(struct cold_proof *proof);                /* Lets NULL through. */

/* Entries. An order is what one carries:
 *
 *     move (u8) | generation | to warm:  bytes a second, which storage only keeps
 *                              to cool:  version of the shape | settled | count | files
 *
 * where `settled` is the last time at which a row or the shape had changed. */

/* Any but one to cool. */
void cold_order_encode(enum cold_move move, uint64_t generation, uint64_t warming_rate,
                       struct buffer *out);
/* Does no I/O. An order to cool moves only the position and the generation if anything has changed
 * since its proof. After an error nothing has changed: ERR_BUSY passes when the running step of
 * maintenance ends, and any other means that the order cannot be understood. */
MUST_USE struct error *tablet_move(struct tablet *tablet, struct position position,
                                   struct slice order);
