/* replay.c: a target as a quick test, which needs no clang. Its seeds must be accepted. The files
 * named, which once were findings, and some seeded mutants must do no harm. */
#include <stdio.h>

#include "tests/fuzz/fuzz.h"

enum { MUTANTS = 300 };

/* From memory of the exact size, so that a sanitizer sees a read past the end. */
static bool try_input(struct slice input) {
    uint8_t *exact AUTO_FREE = xmemdup(input.data, input.size);
    return fuzz_one(slice_of(exact, input.size));
}

static void replay_file(const char *path) {
    struct buffer input CLEANUP(buffer_release) = {0};
    FILE *file = fopen(path, "rb");
    CHECK(file);
    for (int byte; (byte = fgetc(file)) != EOF;) put_u8(&input, (uint8_t)byte);
    CHECK(fclose(file) == 0);
    try_input(buffer_slice(&input));
}

static void try_mutant(struct random *random, struct slice seed) {
    struct buffer mutant CLEANUP(buffer_release) = {0};
    put_bytes(&mutant, seed);
    for (uint64_t changes = 1 + random_below(random, 4); changes; changes--)
        mutant.data[random_below(random, mutant.size)] = (uint8_t)random_next(random);
    if (random_one_in(random, 8)) mutant.size = random_below(random, mutant.size);
    try_input(buffer_slice(&mutant));
}

int main(int argc, char **argv) {
    seed_list seeds = {0};
    fuzz_seeds(&seeds);
    VEC_EACH (seed, &seeds) CHECK(try_input(buffer_slice(seed)));
    for (int i = 1; i < argc; i++) replay_file(argv[i]);
    struct random random = {1};
    for (size_t i = 0; i < MUTANTS; i++)
        try_mutant(&random, buffer_slice(&seeds.items[random_below(&random, seeds.count)]));
    VEC_EACH (seed, &seeds) buffer_release(seed);
    VEC_RELEASE(&seeds);
    return 0;
}
