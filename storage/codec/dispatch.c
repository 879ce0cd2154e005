/* dispatch.c: chooses a build of the kernels. */
#include <stdlib.h>

#include "storage/codec/kernels.h"

extern const struct kernels kernels_portable, kernels_avx2;

const struct kernels *kernels = &kernels_portable;

const struct kernels *kernels_available(size_t index) {
    if (index == 0) return &kernels_portable;
#ifdef __x86_64__
    __builtin_cpu_init();
    if (index == 1 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
        __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt"))
        return &kernels_avx2;
#endif
    return NULL;
}

__attribute__((constructor)) static void choose_kernels(void) {
    const char *wanted = getenv("PUKU_KERNELS");
    for (size_t i = 0; kernels_available(i); i++) {
        kernels = kernels_available(i);
        if (wanted && strcmp(wanted, kernels->name) == 0) break;
    }
}
