/* server.h: what a master and a tablet server both are: folders with an identity, a port, and Raft
 * groups that talk over that port. A server is crash-only: it stops by exiting, and every start is
 * a recovery, so there is no close; stop.h only spares its clients.
 * Threads: the fields never change after server_open, and may be read anywhere. */
#pragma once

#include "raft/host.h"
#include "rpc/channel.h"
#include "rpc/http.h"
#include "rpc/server.h"
#include "server/access.h"
#include "server/identity.h"
#include "server/security.h"

#define SERVER_DEFAULT_MEMORY (4 * GIB)
#define SERVER_MIN_MEMORY (16 * MIB)
#define SERVER_VERSION "puku " PUKU_VERSION

/* A zero field takes its default, where it has one. */
struct server_options {
    const char *const *dirs; /* At least one. Each is created and formatted if need be. */
    size_t dir_count;
    const char *log_dir;      /* The log goes in its "log" folder. Default: the first of dirs. */
    struct address listen;    /* With port 0, a free one is chosen. */
    struct address advertise; /* What others dial. Host and port each default to listen's. */
    struct address http;      /* Where to serve HTTP. With no host, nowhere. */
    const struct address *masters; /* Where to look for them first; see server/cluster.h. */
    size_t master_count;
    struct security_options security;
    size_t memory_bytes;
    size_t copy_rate; /* 128 MiB a second, of copies in and again of copies out. */
    struct level_range levels;
    /* Gets the reason, on a loop, if the server finds itself in another cluster than that of its
     * folders, or is too old for its own. The process should exit. Without it, the reason is
     * logged. */
    done_fn *refused;
    void *refused_arg;

    /* The simulator shrinks these, to make rare events common. */
    struct raft_timing timing;
    size_t segment_bytes, log_bytes;
    /* What the log, and each data folder, holds back for a full disk. 64 MiB, but at most a quarter
     * of the memory and a sixteenth of the disk. */
    size_t reserve_bytes;
    uint64_t probe_ms;     /* 1,000: between two looks at a disk's free space. */
    uint64_t hang_ms;      /* 10,000: a disk that has kept a file call this long hangs. */
    uint64_t stop_ms;      /* 8,000: the longest that stop.h takes. */
    size_t copies_at_once; /* 8 are fetched, and the rest wait. */
};

struct server {
    struct env *env;
    struct identity *identity;
    struct disks *disks;
    struct id id;
    uint64_t started_wall_us;
    uint64_t stop_ms;
    atomic_bool is_stopping;     /* The one field that does change: see stop.h. */
    struct address address;      /* As advertised. */
    struct address http_address; /* Its port is 0 if it serves no HTTP. */
    const struct address *masters;
    size_t master_count;
    struct cluster_view *cluster;
    _Atomic uint32_t level; /* These two are levels.c's, and do change. */
    atomic_bool is_pledging;

    /* The memory is divided, so that no use can starve another. */
    struct budget calls;   /* Requests and replies. */
    struct budget entries; /* Log entries on their way to peers and machines. */
    size_t state_bytes;    /* The rest, for the machines themselves. */

    struct auth *auth; /* NULL without TLS. */
    struct gate gate;  /* Its tls is NULL on a server that lets anyone do everything. */
    struct credentials credentials; /* For calls to fellow servers. */
    struct access *access;
    struct rpc_server *rpc;
    struct http_server *http; /* Never NULL. Its handlers run on the first loop. */
    struct raft_host *raft;
    struct hybrid_clock *clock;
    struct copy_limits *copy_limits;
    struct rpc_pool *pools; /* One for each loop. */
};

MUST_USE struct error *server_options_check(const struct server_options *options);
/* Blocks. Copies options, opens the folders, recovers the log and takes the ports. Add services to
 * out->rpc and out->http, then call disks_observe, rpc_server_serve and http_server_serve. */
MUST_USE struct error *server_open(struct env *env, enum server_role role,
                                   const struct server_options *options, struct server **out);

/* The loop that a group belongs to. The masters' catalog, whose id is zero, has the first. */
struct env *server_loop(const struct server *server, struct id group);
/* Runs handle(arg, call) on that loop: at once, if the call arrived there. For use in a handler. */
void server_dispatch(const struct server *server, struct id group, struct rpc_call *call,
                     rpc_handler_fn *handle, void *arg);
/* Moves the clock past the latest timestamp that a client has seen, unless that is far ahead. */
void server_heed_client_clock(struct server *server, uint64_t timestamp);
/* A channel for calls from loop, on which this must run. The server owns it; use it at once. */
struct rpc_channel *server_channel(struct server *server, struct env *loop,
                                   const struct address *address);
