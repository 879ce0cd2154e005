/* caller.h: who is at the other end of a connection, and how each end proves who it is.
 *
 * A server with TLS ends the negotiation of whoever proves nothing, so the caller of a call is
 * never nobody. That of an HTTP request may be.
 *
 * Threads: a caller never changes once negotiation has ended. A gate's checks run on any loop, and
 * the functions of credentials on that of the channel. None of them may block. */
#pragma once

#include "base/arena.h"
#include "base/ip.h"
#include "rpc/right.h"

#define SERVER_USER "puku" /* Who servers say they are when they call each other. */

enum { CALLER_MAX_NAME = 256 };

enum caller_kind {
    CALLER_NOBODY, /* Has proved nothing, where a proof is needed. */
    CALLER_ANYONE, /* On a server without TLS, where all may do everything. */
    CALLER_USER,
    CALLER_SERVER, /* Of this cluster, by its certificate. A name never makes one. */
};

enum proof {
    PROOF_NONE,
    PROOF_SUBNET, /* The name is the client's own word, which is taken from a trusted subnet. */
    PROOF_JWT,
    PROOF_TOKEN, /* One of Kudu's authentication tokens. */
    PROOF_CERTIFICATE,
};

/* Zero is nobody. */
struct caller {
    enum caller_kind kind;
    enum proof proof;
    char name[CALLER_MAX_NAME + 1];
    uint64_t expires_wall_us; /* When the JWT or token does; 0 if there is none. */
    uint64_t key, key_epoch;  /* For server/auth: what vouches for it, and since when. */
    struct ip peer;
    bool is_encrypted;
    bool is_admin; /* Its token, of the cluster's own key, stands for admin on all tables. */
};

/* The server's side */

/* Sets caller's name and expiry if the credential is good. That is a JWT's text, or an encoded
 * SignedTokenPB. ERR_UNAVAILABLE asks the client to try again; any other error refuses it. The
 * error's text goes to the client and to the log, so it must not quote the credential. */
typedef struct error *credential_check_fn(void *arg, struct slice credential,
                                          struct caller *caller);

/* Whom a server lets in. Zero lets in anyone. It must not change once the server listens. */
struct gate {
    struct tls *tls;
    const struct subnet *trusted;
    size_t trusted_count;
    credential_check_fn *check_jwt, *check_token; /* NULL: that proof is not accepted. */
    /* Asked, unless NULL, before each call of one who gave either. The connection of a caller that
     * is revoked or has expired ends, so that its client proves itself afresh. */
    bool (*is_revoked)(void *arg, const struct caller *caller);
    void *arg;
    /* For every right but the levels, which need a table. NULL: all callers have all rights. */
    struct error *(*check_right)(void *access, const struct caller *caller, enum right right);
    void *access;
};

static inline bool gate_trusts(const struct gate *gate, struct ip peer) {
    for (size_t i = 0; i < gate->trusted_count; i++)
        if (subnet_contains(&gate->trusted[i], peer)) return true;
    return false;
}

/* The client's side */

/* What a client has to show now, in the forms that credential_check_fn takes. Empty: not that. */
struct secrets {
    struct slice jwt, token;
};

/* With these a channel insists on TLS, and sends nothing more until it has verified the server. A
 * server that refuses them, or cannot be verified, fails the calls with ERR_UNAUTHENTICATED. */
struct credentials {
    struct tls *tls; /* Whom to trust; NULL is no TLS. A server's own also proves it a server. */
    /* Asked at the start of each connection, unless NULL. Takes its memory from arena. Given both,
     * a server picks the token. */
    struct secrets (*secrets)(void *arg, struct arena *arena);
    /* Told, unless NULL, that a server refused this one. If it returns true, as it should when
     * secrets has something else to offer next, the calls fail with ERR_NETWORK instead. */
    bool (*refused)(void *arg, enum proof proof, struct slice secret);
    void *arg;
    bool is_of_server; /* A refusal is then logged, and fails the calls with ERR_NETWORK. */
};
