#include "tools/commands/resident.h"

#include <stdio.h>
#include <unistd.h>

enum {
    AIM_PERCENT = 85, /* The rest is for spare pages, without which each allocation would fault. */
    GROWTH_PER_MS = 2 << 20, /* About the most that page faults allow. */
    LEAST_WAIT_MS = 4,
    IDLE_WAIT_MS = 64,
    LONGEST_WAIT_MS = 1000,
};

#ifdef PUKU_JEMALLOC
#include <jemalloc/jemalloc.h>

_Static_assert(MALLCTL_ARENAS_ALL == 4096, "the name below means all arenas");

/* A flush frees what the writes up to the next one will take again, and a page that has been given
 * back costs a fault. By default spare pages go within ten seconds, and at once where 8 MiB of them
 * lie together; and a small request is not cut from a much larger spare piece. */
__attribute__((visibility("default"))) const char *malloc_conf =
    "dirty_decay_ms:30000,oversize_threshold:0,lg_extent_max_active_fit:16";

static bool purge(void) {
    return mallctl("arena.4096.purge", NULL, NULL, NULL, 0) == 0;
}

/* The allocator returns spare pages by their age, but looks at the time only when it is used. */
static void let_spare_pages_age(void) {
    mallctl("arena.4096.decay", NULL, NULL, NULL, 0);
}
#else
static bool purge(void) {
    return false; /* Most of what is resident is a sanitizer's. */
}

static void let_spare_pages_age(void) {
}
#endif

/* 0 if the kernel does not say. */
static size_t resident_bytes(void) {
    char text[64] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file) return 0;
    const char *second = fgets(text, sizeof text, file) ? strchr(text, ' ') : NULL;
    fclose(file);
    return second ? strtoull(second, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE) : 0;
}

/* By the time that the limit could be reached. Near it, less often for as long as nothing moves. */
static unsigned next_wait_ms(const struct resident *resident, size_t bytes) {
    size_t wait_ms = (resident->limit - MIN(bytes, resident->limit)) / GROWTH_PER_MS;
    size_t least_ms = bytes == resident->last_bytes ? 2 * resident->wait_ms : 0;
    least_ms = MAX(MIN(least_ms, (size_t)IDLE_WAIT_MS), (size_t)LEAST_WAIT_MS);
    return (unsigned)MIN(MAX(wait_ms, least_ms), (size_t)LONGEST_WAIT_MS);
}

unsigned resident_govern(struct resident *resident) {
    let_spare_pages_age();
    size_t bytes = resident_bytes(), aim = resident->limit / 100 * AIM_PERCENT;
    size_t withheld = resident->withheld;
    resident->unpurged_ms = withheld ? resident->unpurged_ms + resident->wait_ms : 0;
    /* Spare pages must not keep memory withheld either. */
    if (bytes > resident->limit || resident->unpurged_ms > LONGEST_WAIT_MS) {
        if (!purge()) return LONGEST_WAIT_MS;
        resident->unpurged_ms = 0;
        bytes = resident_bytes();
        if (bytes > aim) withheld += bytes - aim;
    }
    if (bytes < aim) withheld -= MIN(aim - bytes, withheld);
    if (withheld != resident->withheld)
        resident->withheld = tserver_withhold(resident->tserver, withheld);
    resident->wait_ms = next_wait_ms(resident, bytes);
    resident->last_bytes = bytes;
    return resident->wait_ms;
}
