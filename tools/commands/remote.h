/* remote.h: what the client commands share: their flags, their connection, and the way between
 * libpuku's public types and the model's. Those that work on tables use nothing of the library but
 * puku.h; ask.h has the way to the calls of operators. */
#pragma once

#include <puku.h>

#include "tools/command.h"
#include "tools/sql/alter.h"
#include "tools/text/output.h"

extern const struct flag masters_flag, timeout_flag, format_flag;

#define CLIENT_FLAGS &masters_flag, &timeout_flag

/* Zero is not connected. */
struct remote {
    puku_client *client;
    uint32_t timeout_ms; /* Of each step. */
    puku_table *table;
    struct table_def def; /* The open table, but for its ranges. */
};

MUST_USE struct error *remote_connect(struct remote *remote, struct args *args);
/* The same, to the masters that another flag gives. */
MUST_USE struct error *remote_connect_by(struct remote *remote, struct args *args,
                                         const struct flag *flag);
/* As remote_connect, but without waiting for a master to lead, or even to answer. */
MUST_USE struct error *remote_open(struct remote *remote, struct args *args);
/* Whether the table of that name was dropped with --keep. False if that cannot be told. */
bool remote_is_dropped(const struct remote *remote, const char *name);
/* A missing table is ERR_NOT_FOUND, with a suggestion. One that is only kept gets a note. */
MUST_USE struct error *remote_open_table(struct remote *remote, const char *name);
MUST_USE struct error *remote_fetch_ranges(struct remote *remote);
MUST_USE struct error *remote_create_table(struct remote *remote, const struct table_def *def);
/* Of the open table, against which alter was read. */
MUST_USE struct error *remote_alter_table(struct remote *remote, const struct alter_def *alter);
void remote_close_table(struct remote *remote);
void remote_close(struct remote *remote);

/* Both let NULL through. The second consumes error. */
MUST_USE struct error *error_seen_in_puku(const puku_error *error);
MUST_USE struct error *error_from_puku(puku_error *error);
puku_type public_type(enum type type);
/* The value borrows the cell's bytes. */
puku_value value_from_cell(const struct column *column, struct cell cell);
/* The cell borrows the value's bytes, or is in *room. */
struct cell cell_from_value(const struct column *column, puku_value value, __int128 *room);

/* Reads --format. */
MUST_USE struct error *args_output(struct args *args, struct output_options *out);

static inline struct cell cell_of_text(const char *text) {
    return cell_of(slice_of_text(text));
}
