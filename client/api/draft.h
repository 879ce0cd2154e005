/* draft.h: what specs and alters have in common. They only record what they are told: names and
 * values are resolved when the request is made, so the setters may come in any order.
 * Threads: one at a time. */
#pragma once

#include "client/api/handles.h"

/* Zero is empty. */
struct draft {
    struct arena arena;
    struct error *mistake; /* The first. */
};

void draft_release(struct draft *draft);
PRINTF(2, 3) void draft_blame(struct draft *draft, const char *format, ...);

/* Copies that last as long as the draft. A text that is NULL becomes "". */
const char *draft_text(struct draft *draft, const char *text);
struct names draft_names(struct draft *draft, const char *const *names, size_t count);
puku_value draft_value(struct draft *draft, puku_value value);

puku_column *draft_column(struct draft *draft, const char *name, puku_type type);
/* Of a column of an open table. Its defaults are kept as they are, whatever bytes they hold. */
puku_column *draft_column_copy(struct draft *draft, const puku_column *source);
/* The column with its type checked and its default resolved; the rest is borrowed. */
MUST_USE struct error *draft_column_finish(const puku_column *column, struct arena *arena,
                                           struct column *out);

/* Zero is empty. */
struct draft_settings {
    VEC(struct client_setting) list;
};

void draft_set(struct draft *draft, struct draft_settings *settings, const char *key,
               const char *value);
/* Gives replicas back. */
int draft_replicas(struct draft *draft, int replicas);
