/* doings.h: what tablet servers are doing, as an edition of SOURCE_ACTIVITY and as JSON. A master's
 * is the sum of all that answer, and a tablet server's is its own. Threads: one at a time. */
#pragma once

#include "server/pages/api.h"

enum { DOINGS_FRESH_MS = 1000 };

struct doings {
    struct arena arena;
    Puku__ActivityRequest request;
    Puku__ActivityReply activity;
    struct names silent; /* The addresses of the servers that are left out. */
};

struct doings *doings_new(void); /* With the request filled in. */
void doings_free(void *doings);

struct error *doings_answer_charts(struct api_call *call);
struct error *doings_answer_hottest(struct api_call *call);
struct error *doings_answer_scans(struct api_call *call);

json_t *json_of_rates(const Puku__Rates *rates); /* NULL gives zeros. */
json_t *json_of_vitals(const Puku__ActivityReply__Server *server);
json_t *json_of_compression(const Puku__ActivityReply__Table *table); /* Null if unknown. */
