/* reading.h: between a scanner, which plans a scan and pins what it reads, and the ways to read it.
 * Threads: as in scanner.h. */
#pragma once

#include "storage/rowset/rowset.h"
#include "storage/scan/sink.h"

enum {
    /* One call's work, in columns of spans: some milliseconds even if each is a read from disk. */
    WORK_PER_CALL = 2048,
    /* Rows may dwarf those measured, so one read takes no more than surely fit in this. */
    MAX_READ_BYTES = 8 * MIB,
};

/* A pass over a scan's rowsets. It holds a reference to each that it is not done with. */
struct reading {
    const struct reading_ops *ops;
};

struct reading_ops {
    /* Blocks. Appends rows until the sink has no room, or the call's work is done. */
    struct error *(*fill)(struct reading *reading, struct sink *sink);
    bool (*done)(const struct reading *reading);
    /* Lets go of all that it can while the client is away, and gives the memory that remains. */
    size_t (*pause)(struct reading *reading);
    void (*free)(struct reading *reading);
};

/* These borrow spec until they are freed. The second also reads a diff. */
struct reading *unordered_reading_new(struct rowset *const *rowsets, size_t count,
                                      const struct walk_spec *spec);
struct reading *ordered_reading_new(struct rowset *const *rowsets, size_t count,
                                    const struct walk_spec *spec);
