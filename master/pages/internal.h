/* internal.h: what the files of a master's pages share. Threads: the master's loop, unless said. */
#pragma once

#include "master/check/asker.h"
#include "master/check/findings.h"
#include "master/state.h"
#include "rpc/inspect.h"
#include "server/pages/doings.h"

/* calls.c: as client_ask, over the master's channels. Each question needs its server and its
 * timeout, and is repeated only after "too busy". Any thread may call this; done runs on the loop.
 */
void master_ask(struct master *master, struct question *questions, size_t count,
                struct arena *arena, task_fn *done, void *arg);
struct asker master_asker(struct master *master); /* For a job. */

/* poll.c: composes SOURCE_ACTIVITY. Its arg is the api. */
void poll_compose(void *arg);

/* checkup.c: composes SOURCE_CHECK, likewise. */
void checkup_compose(void *arg);
void checkup_free(void *arg);

/* In rising order of concern, as tablet_state_name spells them. */
enum { TABLET_STATE_COUNT = 4 };
extern const char *const TABLET_STATES[TABLET_STATE_COUNT + 1];

/* Some tablets, none of them of a dropped range, and their sums. */
struct tally {
    size_t tablets, by_state[TABLET_STATE_COUNT];
    uint64_t rows, disk_bytes; /* Each row counts once, and each replica's bytes. */
};

struct checked_table {
    struct tally tally;
    VEC(const struct view_tablet *) tablets;
    const Puku__LakeReply *lake; /* NULL unless the leading master exports it. */
};

struct checked_server {
    size_t index; /* Among the view's. */
    size_t leaders;
    uint64_t disk_bytes;
};

struct checkup {
    struct api *api;
    struct raft_members masters;
    struct view view;
    struct findings findings;
    struct tally tally;
    struct map tables;  /* struct checked_table, by name. */
    struct map servers; /* struct checked_server, by id. */
};

/* A table that the check has not seen has no tablets. */
const struct checked_table *checkup_table(const struct checkup *checkup, const char *name);
const struct checked_server *checkup_server(const struct checkup *checkup,
                                            const struct view_server *server);
size_t tablet_state(const struct view_tablet *tablet);  /* An index into TABLET_STATES. */
uint64_t tablet_rows(const struct view_tablet *tablet); /* As its leader says, if it has one. */

/* cluster.c */
struct error *answer_health(struct api_call *call);
struct error *answer_servers(struct api_call *call);
struct error *answer_tablets(struct api_call *call);
struct error *answer_moves(struct api_call *call);
json_t *json_of_tally(const struct tally *tally);

/* tables.c */
struct error *answer_tables(struct api_call *call);
struct error *answer_table(struct api_call *call);
struct error *answer_map(struct api_call *call);
MUST_USE struct error *find_visible_table(const struct api_call *call, const char *name,
                                          const struct table **out);

/* schema.c */
void put_definition(json_t *out, const struct table *table);
json_t *json_of_range(const struct table *table, struct key_range range);
