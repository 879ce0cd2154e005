/* remote.h: what the client commands share: their flags, their connection, and the way between
 * libpuku's public types and the model's. Those that work on tables use nothing of the library but
 * puku.h; ask.h has the way to the calls of operators. */
#pragma once

#include <puku.h>

#include "tools/command.h"
#include "tools/sql/alter.h"
#include "tools/text/output.h"

extern const struct flag masters_flag, timeout_flag, ca_flag, token_file_flag, format_flag;

#define CREDENTIAL_FLAGS &ca_flag, &token_file_flag
#define CLIENT_FLAGS &masters_flag, &timeout_flag, CREDENTIAL_FLAGS

/* Zero is not connected. */
struct remote {
    puku_client *client;
    uint32_t timeout_ms; /* Of each step. */
    puku_table *table;
    struct table_def def; /* The open table, but for its ranges. */
};

MUST_USE struct error *remote_connect(struct remote *remote, struct args *args);
/* The same, to the masters that another flag gives, and with the credentials or without. */
MUST_USE struct error *remote_connect_by(struct remote *remote, struct args *args,
                                         const struct flag *flag, bool is_secure);
/* As remote_connect, but without waiting for a master to lead, or even to answer. */
MUST_USE struct error *remote_open(struct remote *remote, struct args *args);
/* A missing table is ERR_NOT_FOUND, with a suggestion. One that is only kept gets a note. */
MUST_USE struct error *remote_open_table(struct remote *remote, const char *name);
MUST_USE struct error *remote_fetch_ranges(struct remote *remote);
void remote_take_ranges(struct remote *remote,
                        const puku_layout *layout); /* The same, from that. */
MUST_USE struct error *remote_create_table(struct remote *remote, const struct table_def *def);
/* Of the open table, against which alter was read. */
MUST_USE struct error *remote_alter_table(struct remote *remote, const struct alter_def *alter);
MUST_USE struct error *remote_overwrite_range(struct remote *remote, puku_transaction *transaction,
                                              const struct table_range *range);
void remote_close_table(struct remote *remote);
void remote_close(struct remote *remote);

/* puku_names_get or puku_names_id. */
typedef const char *table_key_fn(const puku_names *names, size_t index);

/* Whether the table of that name or id was dropped, but is kept: it can be opened and recalled. */
MUST_USE struct error *table_is_dropped(puku_client *client, table_key_fn *key_of, const char *key,
                                        bool *out);

/* Whether a diff scan of the table might crash its servers. */
enum diff_risk { DIFF_SAFE, DIFF_ALTERED, DIFF_BEING_ALTERED };

#define DIFF_HAZARD "crashes Kudu if a table's newest column was dropped"
#define DIFF_ADVICE "if this altered table's was not, give --diff-altered"

MUST_USE struct error *table_diff_risk(puku_client *client, puku_table *table, enum diff_risk *out);

/* Both let NULL through. The second consumes error. */
MUST_USE struct error *error_seen_in_puku(const puku_error *error);
MUST_USE struct error *error_from_puku(puku_error *error);
puku_type public_type(enum type type);
/* It borrows the names of source. */
struct column describe_column(const puku_column *source, struct arena *arena);
/* The value borrows the cell's bytes. */
puku_value value_from_cell(const struct column *column, struct cell cell);
/* The cell borrows the value's bytes, or is in *room. */
struct cell cell_from_value(const struct column *column, puku_value value, __int128 *room);

/* Reads --format. */
MUST_USE struct error *args_output(struct args *args, struct output_options *out);

static inline struct cell cell_of_text(const char *text) {
    return cell_of(slice_of_text(text));
}

static inline struct cell cell_of_text_or_null(const char *text) {
    return text ? cell_of_text(text) : cell_null();
}

static inline struct cell cell_of_number(const uint64_t *number) {
    return cell_of(slice_of(number, sizeof *number));
}
