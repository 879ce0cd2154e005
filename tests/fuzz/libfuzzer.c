/* libfuzzer.c: a target's entry points for libFuzzer. The last argument is the corpus's folder. */
#include <stdio.h>
#include <sys/stat.h>

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerInitialize(const int *argc, char ***argv) {
    const char *corpus = (*argv)[*argc - 1];
    struct stat status;
    if (stat(corpus, &status) != 0 || !S_ISDIR(status.st_mode)) return 0;
    seed_list seeds = {0};
    fuzz_seeds(&seeds);
    VEC_EACH (seed, &seeds) {
        char *path AUTO_FREE = xformat("%s/seed-%td", corpus, seed - seeds.items);
        FILE *file = fopen(path, "wb");
        CHECK(file && fwrite(seed->data, 1, seed->size, file) == seed->size && fclose(file) == 0);
        buffer_release(seed);
    }
    VEC_RELEASE(&seeds);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_one(slice_of(data, size));
    return 0;
}
