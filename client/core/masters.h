/* masters.h: keeps a client's list of masters up to date, so that it outlives the replacement of
 * every master that it was given. Threads: the client's loop. */
#pragma once

#include "client/core/call.h"

enum { MASTERS_REVIEW_MS = 30000 };

/* Takes the list from the answer to a call of ConnectToMaster, which it fails with ERR_NOT_LEADER
 * unless that master leads. */
MUST_USE struct error *masters_learn(const struct call *call, const struct rpc_reply *reply);
/* Asks for the list in the background, if that is due: every so often while the client is in use,
 * and once another master has been found to lead. */
void masters_review(struct client *client);
void masters_stop_review(struct client *client);
/* A route's doubt, whose arg is the client. Asks the servers that the client has talked to, tablet
 * servers too, who the masters are: all that it knows may have gone while it was idle. */
void masters_inquire(void *arg);
