/* hdfs_call.h: one operation of WebHDFS, and its failure as an error. */
#pragma once

#include <jansson.h>

#include "lake/store/remote.h"

struct hdfs_request {
    const char *method;
    const char *path;  /* Within the location; "" is its folder. */
    const char *query; /* "op=...", encoded. */
    struct slice body;
    size_t limit; /* Of the answer, if it is a file's bytes. */
};

/* Zero is empty. */
struct hdfs_answer {
    struct http_response response;
    json_t *json;
    const char *data_node; /* The URL that the NameNode has sent the request on to. */
    struct arena arena;    /* Also free for the caller, to build the request in. */
};

void hdfs_answer_release(struct hdfs_answer *answer);

/* None of these is repeated. A missing path is ERR_NOT_FOUND, but nothing else is. */

/* For what the NameNode does by itself. An empty answer leaves json NULL. */
MUST_USE struct error *hdfs_ask(struct objects *objects, const struct hdfs_request *request,
                                struct hdfs_answer *answer);
/* The two steps of an operation that moves a file's bytes. The first changes nothing. */
MUST_USE struct error *hdfs_locate(struct objects *objects, const struct hdfs_request *request,
                                   struct hdfs_answer *answer);
MUST_USE struct error *hdfs_transfer(struct objects *objects, const struct hdfs_request *request,
                                     struct hdfs_answer *answer);

/* A member that is a string, or else "". */
const char *hdfs_text(const json_t *object, const char *name);
