/* rig.h: a task in an open round, on a simulated disk, and rows that follow from two numbers. So a
 * list of those numbers is the model of any source or file. */
#pragma once

#include "base/sim/sim.h"
#include "lake/ledger.h"
#include "lake/rows/base_writer.h"
#include "lake/rows/input.h"
#include "tests/unit/test.h"

#define SCRATCH_PREFIX "scratch/"

enum key_shape {
    KEY_INTEGER,
    KEY_PAIR,  /* A number with few values and a string, so that statistics are loose. */
    KEY_BYTES, /* The lowest is empty, and the others are too long for statistics. */
    KEY_SHAPES,
};

/* The ids of the columns after the key's. All are nullable, and the floats have NaN. */
enum { ID_BOOL = 10, ID_INT16, ID_INT32, ID_DECIMAL, ID_FLOAT, ID_DOUBLE, ID_STRING, ID_END };

/* Keys ascend with the number. Both numbers are also in further columns. */
struct row {
    int32_t number, version;
    bool is_deleted;
};

typedef VEC(struct row) row_list;

struct rig {
    int seed;
    struct sim *sim;
    struct sim_machine *machine;
    struct random *random;
    struct ledger ledger;
    enum key_shape shape;
    struct row_layout layout; /* It marks deleted rows. */
    struct lake_task task;
    struct task_outcome outcome;
    struct workshop workshop;
    struct base_style style; /* For files of the layout. */
    size_t file_count;
    size_t reads;                  /* Of the disk. */
    size_t open_inputs, most_open; /* Of those from rig_input. */
    struct arena arena;
};

struct rig *rig_new(int seed, enum key_shape shape);
void rig_free(struct rig *rig);
size_t rig_count_files(struct rig *rig, const char *prefix);

/* Each number from first to end, by a chance of one in so many. */
row_list rig_pick(struct rig *rig, int first, int end, unsigned one_in, int version);
void rig_shuffle(struct rig *rig, row_list *rows);

/* To a batch of the table's columns, followed by the further ones, deleted, both or neither. */
void rig_append(struct rig *rig, struct row row, struct batch *batch);
struct slice rig_key(struct rig *rig, int number); /* Encoded. */
/* Gives rows, which it copies, in batches of random sizes. It has no bounds, and is not sorted. */
struct row_input *rig_input(struct rig *rig, const row_list *rows);
/* Drains a source of the layout, and checks every cell. */
row_list rig_drain(struct rig *rig, struct row_source *source);
struct file_group rig_write(struct rig *rig, const row_list *rows, uint64_t order); /* One file. */
void rig_assert_equal(const struct rig *rig, const row_list *got, const row_list *wanted);
