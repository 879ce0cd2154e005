/* aws_config.h: who this process is to S3, and where S3 is. Both come from the variables and files
 * that AWS's own tools read, and never from the network. docs/lake-stores.md has the order. */
#pragma once

#include "base/http.h"

struct aws_config {
    struct http_signer signer;
    const char *session_token, *authorities_file; /* Either may be NULL. */
    const char *endpoint;                         /* "https://host:port", with no final "/". */
    bool bucket_in_host;                          /* If the bucket's name allows that. */
};

/* Blocks. The texts are arena's. */
MUST_USE struct error *aws_config_load(struct env *env, struct arena *arena,
                                       struct aws_config *out);
