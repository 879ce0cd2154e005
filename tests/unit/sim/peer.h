/* peer.h: one end of a stream that remembers what happened to it. */
#pragma once

#include "base/buffer.h"
#include "base/env.h"

struct peer {
    struct stream *stream;
    bool echoes;
    size_t close_after; /* Closes once it has received this much, unless 0. */
    task_fn *on_closed;
    void *arg;

    struct buffer received;
    size_t writes_pending, writes_failed, writes_pending_at_close;
    bool closed;
    enum error_code close_code; /* 0 if this end closed it. */
};

void peer_accept(void *peer, struct stream *stream);
void peer_connect(struct peer *peer, struct env *env, const struct address *address);
void peer_send(struct peer *peer,
               struct slice bytes); /* Copies them, and sends them in two parts. */
