/* fixture.h: what the tests of puku.h against the cluster at PUKU_MASTERS share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <puku.h>

#include "base/macros.h"

/* NAMES("a", "b") and VALUES(puku_int(1)) each stand for an array and its count. */
#define ARRAY(type, ...) (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type)
#define NAMES(...) ARRAY(const char *, __VA_ARGS__)
#define VALUES(...) ARRAY(puku_value, __VA_ARGS__)
#define NO_BOUND NULL, 0

#define assert_ok(call) check_error(call, PUKU_OK, "", __FILE__, __LINE__)
#define assert_fails(call, code, phrase) check_error(call, code, phrase, __FILE__, __LINE__)

void check_error(puku_error *error, puku_code code, const char *phrase, const char *file, int line);

/* For cmocka: *state is the client. */
int connect_to_cluster(void **state);
int disconnect(void **state);

/* (k INT64 key, v INT64), in that many hash buckets. */
puku_spec *pairs_spec(const char *name, uint32_t buckets);
puku_table *create_and_open(puku_client *client, puku_spec *spec,
                            const char *name); /* Frees spec. */
void apply_pair(puku_session *session, puku_row *row, puku_op op, int64_t k, int64_t v);

/* Calls visit with each row's first two columns, which are integers, and gives the row count. */
typedef void pair_fn(void *arg, int64_t k, int64_t v);
uint64_t scan_pairs(const puku_scanner *scanner, pair_fn *visit, void *arg);

/* Counts the scan's rows both ways, and checks that they agree. */
uint64_t count_rows(const puku_scanner *scanner);
uint64_t count_table(puku_table *table);
int64_t sum_values(const puku_scanner *scanner);
/* Upserts (k, v) for from <= k < to. */
void upsert_range(puku_table *table, int64_t from, int64_t to, int64_t v);
/* Closes the table, and opens it as it is now. */
puku_table *reopen(puku_client *client, puku_table *table);
/* Frees the alter. */
puku_error *apply_and_free(puku_alter *alter);
