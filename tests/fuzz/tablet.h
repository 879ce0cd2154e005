/* tablet.h: a small tablet in a sandbox, for the targets that feed one. */
#pragma once

#include "storage/maintenance.h"
#include "tests/fuzz/fuzz.h"

#define TABLET_FOLDER "/tablet"

/* Do not move it once started. */
struct subject {
    struct sandbox sandbox;
    struct budget memory;
    struct store *store;
    struct tablet *tablet; /* NULL until it is created or opened. */
};

void subject_start(struct subject *subject);
void subject_stop(struct subject *subject); /* Checks that all memory was given back. */
void subject_create(struct subject *subject, struct schema *schema);

/* A column of each physical type, with and without NULLs and defaults. */
struct schema *sample_schema(void);
/* Appends one operation for each of some keys. Its values depend on the key and the type. */
void sample_rows(const struct schema *schema, enum op_type type, int first, int count,
                 struct row_writer *out);

/* Applies the request as the next entry. False if that failed, or the request was refused. */
bool subject_apply(struct subject *subject, const struct write_request *request);
MUST_USE struct error *subject_maintain(struct subject *subject, enum maintenance_kind kind);
/* Scans in every way. *sum is the checksum of the latest rows. */
MUST_USE struct error *subject_scan(struct subject *subject, uint64_t *sum);
