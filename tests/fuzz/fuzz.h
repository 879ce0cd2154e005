/* fuzz.h: what each fuzz target gives, and what all of them share. A target is linked twice: with
 * libfuzzer.c for the search, and with replay.c as a test. */
#pragma once

#include "base/buffer.h"
#include "base/sim/sim.h"
#include "base/vec.h"

typedef VEC(struct buffer) seed_list;

/* Adds valid inputs, made by the product's own writers. */
void fuzz_seeds(seed_list *seeds);
/* Says whether the input was accepted. A crash, a leak or a failed CHECK is a finding. */
bool fuzz_one(struct slice input);

/* For a call that may fail: frees the error, and says whether there was none. */
static inline bool succeeds(struct error *err) {
    bool success = !err;
    error_free(err);
    return success;
}

/* For one that may not. */
void require(struct error *err);

/* A simulated machine with an empty disk. */
struct sandbox {
    struct sim *sim;
    struct sim_machine *machine;
    struct env *env;
};

struct sandbox sandbox_new(void);
void sandbox_free(struct sandbox *sandbox);
void sandbox_write(struct sandbox *sandbox, const char *path, struct slice bytes);
void sandbox_read(struct sandbox *sandbox, const char *path, struct buffer *out); /* Appends. */

/* A folder as one input: for each file a marker, its name, a newline and its bytes. There are no
 * sizes, so bytes can be inserted and erased anywhere. */
struct buffer sandbox_pack(struct sandbox *sandbox, const char *folder);
void sandbox_unpack(struct sandbox *sandbox, struct slice input, const char *folder);
