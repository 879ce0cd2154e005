/* client.h: the asynchronous client of one cluster: its connections, and its search for the leading
 * master. catalog.h, table.h, session.h, table_scan.h and admin.h build on it. libpuku runs it on a
 * loop of its own, and the simulator on the one that it shares with the servers.
 *
 * Operations retry through leader changes and overload, and end with ERR_TIMEOUT and the last cause
 * once timeout_ms has passed. Unless they say otherwise, they borrow their arguments until done,
 * and set *out only on success.
 *
 * Threads: every call and callback of client/core runs on the client's loop, unless marked. */
#pragma once

#include "client/core/login.h"

struct client;

/* Copies the addresses, and dials on demand. */
struct client *client_new(struct env *env, const struct address *masters, size_t master_count,
                          uint64_t timeout_ms);
/* Who servers are told is calling, instead of "puku". Copies name; call it before all else. */
void client_set_user(struct client *client, const char *name);
/* Takes login, which may be NULL. Call it before all else too. */
void client_set_login(struct client *client, struct login *login);
bool client_has_tls(const struct client *client); /* Any thread. */
/* Waits until a leading master answers, and learns of masters that the list left out, and whether
 * they are Kudu's. With Puku's, other operations do not need it first. */
void client_connect(struct client *client, uint64_t timeout_ms, done_fn *done, void *arg);
/* Every operation must have ended, and every session, scan and table be closed. Frees client. */
void client_close(struct client *client, done_fn *done, void *arg);
