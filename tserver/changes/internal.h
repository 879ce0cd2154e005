/* internal.h: between the files of this folder. Threads: a shard's loop. */
#pragma once

#include "rpc/changes.h"
#include "storage/feed.h"
#include "tserver/replica.h"

/* messages.c */

/* Fills spec, which borrows the request. */
MUST_USE struct error *changes_request_read(const Puku__ReadChangesRequest *request,
                                            struct feed_spec *spec);
/* Answers with what the feed has given, and leaves the batch empty. reply has what else is known.
 */
void changes_reply(struct rpc_call *call, const struct feed *feed, struct feed_batch *batch,
                   Puku__ReadChangesReply *reply);

/* cursors.c: feeds that a reply left unfinished. To open one again would only cost time, so they
 * are closed when idle, or when they take too much memory. Each belongs to its user. */

/* Takes over a feed that was opened by spec, at whatever position. */
void cursors_keep(struct shard *shard, struct feed *feed, const struct feed_spec *spec,
                  const char *user);
/* Hands over a feed that gives what feed_open would, though perhaps not as far; or gives NULL. */
struct feed *cursors_take(struct shard *shard, const struct tablet *tablet,
                          const struct feed_spec *spec, const char *user);
void cursors_drop(struct shard *shard, const struct tablet *tablet);
