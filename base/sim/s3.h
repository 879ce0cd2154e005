/* s3.h: a bucket of S3 in memory, for every process of a simulation. It is as strict as S3 is about
 * parts, and as libcurl's signatures are about URLs, and its pages are short. */
#pragma once

#include "base/sim/sim.h"

struct sim_s3;

/* Takes over env_http, and sets the variables that lead "s3://<bucket>/..." here. */
struct sim_s3 *sim_s3_new(struct sim *sim, const char *bucket);
void sim_s3_free(struct sim_s3 *s3); /* After sim_free, or when no process is up. */

enum s3_fate {
    S3_WORKS,
    S3_SLOWS_DOWN,    /* A 503, and no effect. */
    S3_IS_FULL,       /* A 507, and no effect. */
    S3_LOSES_REQUEST, /* ERR_NETWORK, and no effect. */
    S3_LOSES_ANSWER,  /* ERR_NETWORK after the effect. */
    S3_ACTS_LATE,     /* ERR_TIMEOUT, and the effect comes before some request seconds later. */
};

/* Is asked before each request, where it may also call sim_stall, or crash the machine: the request
 * is on its way by then. The key is "" for a listing. */
typedef enum s3_fate s3_fault_fn(void *arg, struct sim_machine *from, const char *method,
                                 const char *key);

void sim_s3_set_faults(struct sim_s3 *s3, s3_fault_fn *fault, void *arg);

/* Its files, sorted by path, which is the key. */
size_t sim_s3_list(const struct sim_s3 *s3, struct arena *arena, struct sim_file **out);

struct s3_counts {
    uint64_t requests, listings, bytes_written;
    size_t open_uploads, late_requests; /* At the moment. */
};

struct s3_counts sim_s3_counts(const struct sim_s3 *s3);
