/* sequencer.h: puts the changes of all tablets into one stream of events, from a given position.
 * reader.h says what its calls do. Threads: the client's loop. */
#pragma once

#include "client/core/changes/lineup.h"

enum sequencer_wait { AWAIT_NOTHING, AWAIT_START, AWAIT_EVENT, AWAIT_CLOSE };

/* Assign the first part, which leaves the rest zero. */
struct sequencer {
    struct client_table *table;
    struct id table_id;
    const struct changes_spec *spec; /* Borrowed. Its until and batch_bytes are not 0. */

    struct lineup lineup;
    struct schema *schema;    /* That of the last EVENT_SCHEMA. */
    struct change_batch rows; /* Those of the last event. */
    uint64_t start, watermark, watermark_inquiry;
    bool ended;
    struct error *err;

    enum sequencer_wait awaits;
    struct timer soon, patience;
    struct change_event *out;
    done_fn *done;
    void *arg;
};

/* Borrows from until done. Close it whatever that reports. */
void sequencer_start(struct sequencer *sequencer, const struct table_position *from, done_fn *done,
                     void *arg);
void sequencer_next(struct sequencer *sequencer, uint64_t wait_ms, struct change_event *out,
                    done_fn *done, void *arg);
void sequencer_close(struct sequencer *sequencer, done_fn *done, void *arg);
