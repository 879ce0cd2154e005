/* spec.h: a finished puku_spec in the terms of the core. Threads: any. */
#pragma once

#include "client/api/handles.h"

/* Borrows from its spec. Zero is empty. */
struct table_plan {
    struct client_table_definition definition;
    struct row_writer bounds;
    struct arena arena;
};

/* Finds every mistake that needs no server. Release the plan either way. */
MUST_USE struct error *spec_plan(const puku_spec *spec, struct table_plan *plan);
void table_plan_release(struct table_plan *plan);
