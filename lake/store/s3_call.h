/* s3_call.h: one signed request to a bucket, and its failure as an error. */
#pragma once

#include "lake/store/aws_config.h"
#include "lake/store/remote.h"
#include "lake/store/xml.h"

enum { S3_SETTINGS_LIFE_MS = 10000 }; /* Then they are read again, for keys that were renewed. */

struct s3 {
    struct objects objects;
    struct aws_config config;
    const char *bucket_url; /* NULL until the settings have been read. */
    uint64_t configured_ms;
    struct arena config_arena;
};

void s3_close(struct objects *objects);
const char *s3_key(const struct objects *objects, const char *path, struct arena *arena);

struct s3_request {
    const char *method;
    const char *path;   /* Within the location. NULL is the bucket itself. */
    const char *query;  /* Encoded and sorted, with a "=" after each name. May be NULL. */
    const char *header; /* May be NULL. */
    struct slice body;
    const char *root; /* The name of the answer's root element, if that is to be read as XML. */
    size_t limit;     /* Of the answer, if it is a file's bytes. */
};

/* Zero is empty. */
struct s3_answer {
    struct http_response response;
    const struct xml_element *root;
    struct arena arena; /* Also free for the caller, to build the request in. */
};

void s3_answer_release(struct s3_answer *answer);

/* A missing key or upload is ERR_NOT_FOUND, but nothing else is. An unmet condition is ERR_EXISTS,
 * and a range past the end ERR_CORRUPT. The second is repeated if need be. */
MUST_USE struct error *s3_call_once(struct objects *objects, const struct s3_request *request,
                                    struct s3_answer *answer);
MUST_USE struct error *s3_call(struct objects *objects, const struct s3_request *request,
                               struct s3_answer *answer);
