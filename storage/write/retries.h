/* retries.h: the results of recent writes, so that a repeated request is answered and not applied
 * again. This is replicated state: it changes only with entries, and expires by their timestamps.
 * Zero is empty. Threads: one at a time. */
#pragma once

#include "storage/tablet.h"

struct retries {
    struct map clients;
    size_t footprint;    /* At most about 16 MiB. */
    size_t record_bytes; /* The part of it that is not the clients themselves. */
};

/* Returns true, and fills result, if the request was applied before or must be refused. In both
 * calls the result's errors name columns of the schema, which may have been altered in between. */
bool retries_answer(const struct retries *retries, const struct request_id *id,
                    const struct schema *schema, struct write_result *result);
/* For a request that retries_answer did not know. */
void retries_record(struct retries *retries, const struct request_id *id,
                    const struct schema *schema, const struct write_result *result);
/* Call it for each entry, with the timestamp of the one before. */
void retries_expire(struct retries *retries, uint64_t before, uint64_t now);
/* The first timestamp at which an entry ages them. 61 such entries leave nothing. */
uint64_t retries_next_ageing(uint64_t now);
void retries_release(struct retries *retries);

void retries_encode(const struct retries *retries, struct buffer *out);
MUST_USE bool retries_decode(struct retries *retries, struct slice bytes); /* Into an empty one. */
