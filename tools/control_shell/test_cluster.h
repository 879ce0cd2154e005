/* test_cluster.h: masters and tablet servers on 127.0.0.1 that last as long as one test. Each
 * keeps its port and its data when it is stopped and started again. They do not fsync, and write
 * their logs to this process's standard error. Threads: the main one. */
#pragma once

#include "base/address.h"
#include "rpc/proto/control_shell.pb-c.h"
#include "tools/control_shell/scratch.h"
#include "tools/local/child.h"

struct daemon {
    struct child child;
    struct address address;
    int reservation; /* A socket that keeps the port from others while the server is down. */
    int output;      /* Its standard output, while it starts. */
};

struct test_cluster {
    struct arena arena;
    struct scratch scratch;
    VEC(struct daemon) daemons; /* The masters first. */
    size_t master_count;
};

/* Starts no server yet. */
MUST_USE struct error *test_cluster_create(const Kudu__ShellRequest__Create *request,
                                           struct test_cluster **out);
/* Returns once a master leads and has heard from every server. */
MUST_USE struct error *test_cluster_start(struct test_cluster *cluster);
void test_cluster_stop(struct test_cluster *cluster);
void test_cluster_destroy(struct test_cluster *cluster); /* Lets NULL through. */

/* Returns once it serves its port. It may run already. */
MUST_USE struct error *daemon_start(struct daemon *daemon);
void daemon_stop(struct daemon *daemon); /* With SIGKILL. */
