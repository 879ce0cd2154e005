/* puku.h: the client library of Puku, for C99 and C++11 and later. It also works with Apache Kudu.
 *
 * Errors    A call that can fail returns a puku_error *: NULL for success, else yours to free. Its
 *           out parameters are then NULL or zero. Setters return none: their object
 *           keeps its first mistake, and the call that uses it returns that.
 * Owners    What you get from _new, _open or an out parameter is yours until its _free or _close,
 *           which accept NULL and may come in any order: objects keep alive what they need. A
 *           const pointer is borrowed from the object that gave it, and lasts as long as that
 *           object. The library copies whatever you pass in.
 * Threads   Clients, tables and sessions may be shared by threads, as may anything const. The other
 *           objects are for one thread at a time. Each client has a thread of its own, so it does
 *           not survive fork().
 * Waiting   Calls that reach the cluster block, and retry through leader changes until a timeout.
 * Indexes   count from 0. A getter given one that is out of range returns NULL, zero or no value.
 * Growth    Later versions add functions and enum values, and change nothing that is here.
 *
 * The library prints nothing and handles no signals. It aborts if malloc fails. */
#ifndef PUKU_H
#define PUKU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__GNUC__)
#define PUKU_API __attribute__((visibility("default")))
#define PUKU_CHECKED PUKU_API __attribute__((warn_unused_result))
#else
#define PUKU_API
#define PUKU_CHECKED
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Arrow's C data and stream interfaces, as https://arrow.apache.org/docs/format/ specifies them. */

#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE

#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4

struct ArrowSchema {
    const char *format;
    const char *name;
    const char *metadata;
    int64_t flags;
    int64_t n_children;
    struct ArrowSchema **children;
    struct ArrowSchema *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length;
    int64_t null_count;
    int64_t offset;
    int64_t n_buffers;
    int64_t n_children;
    const void **buffers;
    struct ArrowArray **children;
    struct ArrowArray *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};

#endif

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE

struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *out);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *out);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};

#endif

typedef struct puku_error puku_error;
typedef struct puku_options puku_options;
typedef struct puku_client puku_client;
typedef struct puku_names puku_names;
typedef struct puku_servers puku_servers;
typedef struct puku_server puku_server;
typedef struct puku_spec puku_spec;
typedef struct puku_alter puku_alter;
typedef struct puku_column puku_column;
typedef struct puku_table puku_table;
typedef struct puku_layout puku_layout;
typedef struct puku_tablet puku_tablet;
typedef struct puku_row puku_row;
typedef struct puku_session puku_session;
typedef struct puku_lookup puku_lookup;
typedef struct puku_scanner puku_scanner;
typedef struct puku_bloom puku_bloom;
typedef struct puku_parts puku_parts;
typedef struct puku_aggregation puku_aggregation;
typedef struct puku_changes puku_changes;
typedef struct puku_consumers puku_consumers;

PUKU_API const char *puku_version(void); /* Of the library that is loaded: "0.1.0". */

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef enum puku_code {
    PUKU_OK = 0,
    PUKU_INVALID = 1,     /* The request is wrong, and would be wrong again. */
    PUKU_NOT_FOUND = 2,   /* No such table, column or row, or no partition for the row. */
    PUKU_EXISTS = 3,      /* A table of that name, or a row with that key. */
    PUKU_UNSUPPORTED = 4, /* Not by these servers. */
    PUKU_EXPIRED = 5,     /* The server no longer has that history or scanner. */
    PUKU_TIMEOUT = 6,     /* Retries ran out of time. The message gives the last cause. */
    PUKU_UNAVAILABLE = 7, /* A server that the call cannot do without is down. */
    PUKU_FAILED = 8,      /* Anything else, such as a server's disk or a malformed reply. */
    /* The credentials or the server's certificate were refused, or the user lacks a grant. */
    PUKU_NOT_AUTHORIZED = 9,
    /* The transaction lost to another writer, or could not reach a tablet: run it again. */
    PUKU_CONFLICT = 10,
    PUKU_ABORTED = 11 /* It was aborted for another reason; or, for a write, is no longer open. */
} puku_code;

PUKU_API puku_code puku_error_code(const puku_error *error); /* PUKU_OK for NULL. */
PUKU_API const char *puku_error_message(const puku_error *error);
/* For an error from puku_session_next_error: the tag that the row was applied with, and whether
 * the write may have taken effect all the same. The latter is also for puku_transaction_commit.
 * Zero and false for any other error. */
PUKU_API uint64_t puku_error_tag(const puku_error *error);
PUKU_API bool puku_error_outcome_unknown(const puku_error *error);
PUKU_API void puku_error_free(puku_error *error);

/* ---- Types and values ------------------------------------------------------------------------ */

/* Each with the kinds of value that it takes, and its type in Arrow. The integer types also take a
 * DECIMAL that is a whole number. */
typedef enum puku_type {
    PUKU_BOOL = 1,      /* BOOL         boolean */
    PUKU_INT8 = 2,      /* INT          int8 */
    PUKU_INT16 = 3,     /* INT          int16 */
    PUKU_INT32 = 4,     /* INT          int32 */
    PUKU_INT64 = 5,     /* INT          int64 */
    PUKU_FLOAT = 6,     /* DOUBLE, INT  float32; rounds to the nearest */
    PUKU_DOUBLE = 7,    /* DOUBLE, INT  float64 */
    PUKU_DECIMAL = 8,   /* DECIMAL, INT decimal128; never rounds */
    PUKU_STRING = 9,    /* BYTES        utf8; up to 64 KiB of valid UTF-8 */
    PUKU_VARCHAR = 10,  /* BYTES        utf8; never truncates */
    PUKU_BINARY = 11,   /* BYTES        binary; up to 64 KiB */
    PUKU_DATE = 12,     /* INT          date32: days since 1970, in the years 1 to 9999 */
    PUKU_TIMESTAMP = 13 /* INT          timestamp[us, UTC]: microseconds since 1970 */
} puku_type;

typedef enum puku_kind {
    PUKU_VALUE_NONE = 0, /* No value at all: no default, no bound, or a column left unset. */
    PUKU_VALUE_NULL = 1,
    PUKU_VALUE_BOOL = 2,
    PUKU_VALUE_INT = 3,
    PUKU_VALUE_DOUBLE = 4,
    PUKU_VALUE_DECIMAL = 5,
    PUKU_VALUE_BYTES = 6
} puku_kind;

/* A 128-bit integer in two's complement: high * 2^64 + low. */
typedef struct puku_int128 {
    uint64_t low;
    int64_t high;
} puku_int128;

typedef struct puku_span {
    const char *data; /* Has no final NUL. */
    size_t size;
} puku_span;

/* One value, passed by copy. It borrows its bytes. Make one with the functions below. */
typedef struct puku_value {
    puku_kind kind;
    int32_t scale; /* A decimal is as.decimal / 10^scale. */
    union {
        puku_int128 decimal;
        bool boolean;
        int64_t integer;
        double real;
        puku_span bytes;
    } as;
} puku_value;

static inline puku_value puku_null(void) {
    puku_value value = {PUKU_VALUE_NULL, 0, {{0, 0}}};
    return value;
}

static inline puku_value puku_bool(bool boolean) {
    puku_value value = {PUKU_VALUE_BOOL, 0, {{0, 0}}};
    value.as.boolean = boolean;
    return value;
}

static inline puku_value puku_int(int64_t integer) {
    puku_value value = {PUKU_VALUE_INT, 0, {{0, 0}}};
    value.as.integer = integer;
    return value;
}

static inline puku_value puku_double(double real) {
    puku_value value = {PUKU_VALUE_DOUBLE, 0, {{0, 0}}};
    value.as.real = real;
    return value;
}

static inline puku_value puku_decimal128(int64_t high, uint64_t low, int scale) {
    puku_value value = {PUKU_VALUE_DECIMAL, scale, {{low, high}}};
    return value;
}

/* 19.99 is puku_decimal(1999, 2), whatever the scale of the column. */
static inline puku_value puku_decimal(int64_t unscaled, int scale) {
    return puku_decimal128(unscaled < 0 ? -1 : 0, (uint64_t)unscaled, scale);
}

static inline puku_value puku_bytes(const void *data, size_t size) {
    puku_value value = {PUKU_VALUE_BYTES, 0, {{0, 0}}};
    value.as.bytes.data = (const char *)data;
    value.as.bytes.size = size;
    return value;
}

/* A C string, or the null value for NULL. */
static inline puku_value puku_string(const char *text) {
    return text ? puku_bytes(text, strlen(text)) : puku_null();
}

/* A point in a cluster's history: microseconds since 1970, times 4096, plus a counter. Each write
 * has one, and a snapshot at an instant holds the writes below it. 0 is none. */
typedef uint64_t puku_instant;

static inline puku_instant puku_instant_from_us(int64_t time_us) {
    return (puku_instant)time_us << 12;
}

static inline int64_t puku_instant_to_us(puku_instant instant) {
    return (int64_t)(instant >> 12);
}

/* ---- Clients --------------------------------------------------------------------------------- */

PUKU_API puku_options *puku_options_new(void);
/* How long a call, a batch of writes or a step of a scan keeps trying. Default, or 0: 30 s. */
PUKU_API void puku_options_set_timeout_ms(puku_options *options, uint32_t timeout_ms);
/* How long puku_connect waits for a leading master. Default: the timeout above. */
PUKU_API void puku_options_set_connect_timeout_ms(puku_options *options, uint32_t timeout_ms);
/* With a CA or a token the client insists on TLS, and verifies each server before it says more.
 * What is not set comes from PUKU_CA, and from PUKU_TOKEN or PUKU_TOKEN_FILE; "" is none.
 * The CA is a file of certificates in PEM. With only a token, the system's CAs are trusted. */
PUKU_API void puku_options_set_ca(puku_options *options, const char *path);
/* A JWT, from `puku token` or from the site's provider. */
PUKU_API void puku_options_set_token(puku_options *options, const char *jwt);
/* Or a file that holds one. It is read for each connection, so it can be renewed meanwhile. */
PUKU_API void puku_options_set_token_file(puku_options *options, const char *path);
PUKU_API void puku_options_free(puku_options *options);

/* masters is "host:port,host:port,..."; the port defaults to 7051. options may be NULL. Returns
 * once the leading master has answered. One client is enough for a whole program. Gives
 * PUKU_TIMEOUT if no master answers in time, and PUKU_UNAVAILABLE if some do but none leads.
 * If the token is refused or a master cannot be verified, it gives PUKU_NOT_AUTHORIZED at once. */
PUKU_CHECKED puku_error *puku_connect(const char *masters, const puku_options *options,
                                      puku_client **out);
PUKU_API void puku_client_close(puku_client *client);
/* The name that servers know it by: its token's user, or else the process's account. */
PUKU_API const char *puku_client_user(const puku_client *client);
PUKU_API bool puku_client_is_kudu(const puku_client *client); /* Else its servers are Puku's. */

/* The latest instant that the client has seen in a write or a scan. Have another client of the same
 * cluster observe it, and that one's reads of its own writes include this one's. */
PUKU_API puku_instant puku_client_instant(puku_client *client);
PUKU_API void puku_client_observe(puku_client *client, puku_instant instant);

/* The names of all tables, sorted; and of those that were dropped but can still be recalled. */
PUKU_CHECKED puku_error *puku_client_list_tables(puku_client *client, puku_names **out);
PUKU_CHECKED puku_error *puku_client_list_dropped_tables(puku_client *client, puku_names **out);
PUKU_API size_t puku_names_count(const puku_names *names);
PUKU_API const char *puku_names_get(const puku_names *names, size_t index);
PUKU_API const char *puku_names_id(const puku_names *names, size_t index); /* That table's id. */
PUKU_API void puku_names_free(puku_names *names);

typedef enum puku_role { PUKU_MASTER = 1, PUKU_TABLET_SERVER = 2 } puku_role;

/* The masters, then the tablet servers, each in order of address. */
PUKU_CHECKED puku_error *puku_client_list_servers(puku_client *client, puku_servers **out);
PUKU_API size_t puku_servers_count(const puku_servers *servers);
PUKU_API const puku_server *puku_servers_get(const puku_servers *servers, size_t index);
PUKU_API void puku_servers_free(puku_servers *servers);

PUKU_API const char *puku_server_id(const puku_server *server); /* "" for a master that is down. */
PUKU_API const char *puku_server_address(const puku_server *server);
PUKU_API puku_role puku_server_role(const puku_server *server);
PUKU_API bool puku_server_is_live(const puku_server *server);
/* The replicas that it holds, and how many of them lead. A master holds one, of the catalog. */
PUKU_API size_t puku_server_replicas(const puku_server *server);
PUKU_API size_t puku_server_leaders(const puku_server *server);

/* The value of a numeric flag of the Kudu server at that address, such as "max_num_columns". Kudu
 * tells only its administrators. Puku's servers have no such flags, which is PUKU_NOT_FOUND. */
PUKU_CHECKED puku_error *puku_client_server_flag(puku_client *client, const char *address,
                                                 const char *name, int64_t *out);

/* ---- Creating and dropping tables ------------------------------------------------------------ */

PUKU_API puku_spec *puku_spec_new(const char *table_name);
PUKU_API void puku_spec_free(puku_spec *spec);
/* A spec for a table just like this one, with the ranges that it has now. Any setter may follow. */
PUKU_CHECKED puku_error *puku_table_spec(puku_table *table, puku_spec **out);
PUKU_API void puku_spec_set_name(puku_spec *spec, const char *table_name);
/* A column that was added, to change it. An auto-incrementing one does not count. */
PUKU_API size_t puku_spec_column_count(const puku_spec *spec);
PUKU_API puku_column *puku_spec_column(puku_spec *spec, size_t index);

/* Add the primary key's columns first, in order. They are never null; the others may be, unless
 * you say otherwise. The column belongs to the spec. */
PUKU_API puku_column *puku_spec_add_key(puku_spec *spec, const char *name, puku_type type);
PUKU_API puku_column *puku_spec_add_column(puku_spec *spec, const char *name, puku_type type);
PUKU_API void puku_column_set_nullable(puku_column *column, bool nullable);
/* A DECIMAL needs 1 <= precision <= 38, and a VARCHAR a length of 1 to 65,535 characters. */
PUKU_API void puku_column_set_decimal(puku_column *column, int precision, int scale);
PUKU_API void puku_column_set_length(puku_column *column, int length);
PUKU_API void puku_column_set_default(puku_column *column, puku_value value);
PUKU_API void puku_column_set_comment(puku_column *column, const char *comment);
/* An immutable column keeps the value that its row was inserted with. */
PUKU_API void puku_column_set_immutable(puku_column *column, bool immutable);

/* Lets rows share a key. The table gets one more key column after yours, an INT64 of this name,
 * in which each tablet numbers its rows. An INSERT leaves it unset; other operations set it. */
#define PUKU_AUTO_INCREMENTING_ID "auto_incrementing_id"
PUKU_API void puku_spec_set_non_unique_key(puku_spec *spec, bool non_unique);

/* Storage hints, numbered as in Kudu's protocol, where 0 is automatic. Kudu obeys them. Puku keeps
 * them with the column, but chooses for itself block by block. */
typedef enum puku_hint { PUKU_ENCODING = 1, PUKU_COMPRESSION = 2, PUKU_BLOCK_SIZE = 3 } puku_hint;

PUKU_API void puku_column_set_hint(puku_column *column, puku_hint hint, int value);

/* A table has one tablet for each combination of hash buckets and range. Both use key columns. */
PUKU_API void puku_spec_add_hash(puku_spec *spec, const char *const *columns, size_t count,
                                 uint32_t buckets, uint32_t seed);
PUKU_API void puku_spec_set_range_columns(puku_spec *spec, const char *const *columns,
                                          size_t count);

enum { PUKU_LOWER_EXCLUSIVE = 1, PUKU_UPPER_INCLUSIVE = 2 };

/* Adds the range lower <= x < upper, unless flags, a sum of the above, say otherwise. A bound holds
 * values for the first so many range columns; one with no values is no bound. A table that is
 * given no range has one without bounds. A split divides the range that it falls in. */
PUKU_API void puku_spec_add_range(puku_spec *spec, const puku_value *lower, size_t lower_count,
                                  const puku_value *upper, size_t upper_count, unsigned flags);
PUKU_API void puku_spec_add_split(puku_spec *spec, const puku_value *values, size_t count);
/* Gives the range that was added last a hash of its own. Such a range needs as many as the table
 * has, and uses them instead. A table with such ranges takes no splits. */
PUKU_API void puku_spec_add_range_hash(puku_spec *spec, const char *const *columns, size_t count,
                                       uint32_t buckets, uint32_t seed);
/* If no range is given, the table has none, and takes no rows until an alter adds one. */
PUKU_API void puku_spec_allow_no_ranges(puku_spec *spec);

PUKU_API void puku_spec_set_replicas(puku_spec *spec, int replicas); /* Default: the cluster's. */
PUKU_API void puku_spec_unset_replicas(puku_spec *spec);
PUKU_API void puku_spec_set_owner(puku_spec *spec,
                                  const char *owner); /* NULL: the client's user. */
PUKU_API void puku_spec_set_comment(puku_spec *spec, const char *comment);
PUKU_API void puku_spec_set_setting(puku_spec *spec, const char *key, const char *value);
PUKU_API void puku_spec_unset_setting(puku_spec *spec, const char *key);

/* Returns once every tablet of the new table is ready. */
PUKU_CHECKED puku_error *puku_client_create_table(puku_client *client, const puku_spec *spec);
PUKU_CHECKED puku_error *puku_client_drop_table(puku_client *client, const char *name);
/* The same, but safe to repeat. The last argument, unless NULL, tells whether there was anything to
 * do. A table that exists is left as it is, but one that awaits a recall is still PUKU_EXISTS. */
PUKU_CHECKED puku_error *puku_client_create_table_if_missing(puku_client *client,
                                                             const puku_spec *spec, bool *created);
PUKU_CHECKED puku_error *puku_client_drop_table_if_exists(puku_client *client, const char *name,
                                                          bool *dropped);
/* Hides the table, and drops it after keep_s seconds, at least 1. Until then its name stays taken,
 * puku_client_drop_table ends it at once, and a recall brings it back: under new_name, unless that
 * is NULL. */
PUKU_CHECKED puku_error *puku_client_soft_drop_table(puku_client *client, const char *name,
                                                     uint32_t keep_s);
PUKU_CHECKED puku_error *puku_client_recall_table(puku_client *client, const char *name,
                                                  const char *new_name);

/* ---- Open tables ----------------------------------------------------------------------------- */

/* The getters show the table as it was when it was opened, and rows and scanners go by those names
 * and indexes. They keep working when the table or a column is renamed, or columns and ranges come
 * and go. Only a row or scan that uses a dropped column fails, with PUKU_INVALID. */
PUKU_CHECKED puku_error *puku_table_open(puku_client *client, const char *name, puku_table **out);
/* An id stays with its table through renames, and is never used again. */
PUKU_CHECKED puku_error *puku_table_open_id(puku_client *client, const char *id, puku_table **out);
PUKU_API void puku_table_close(puku_table *table);

PUKU_API const char *puku_table_name(const puku_table *table);
PUKU_API const char *puku_table_id(const puku_table *table);
PUKU_API const char *puku_table_comment(const puku_table *table); /* "" if it has none. */
PUKU_API const char *puku_table_owner(const puku_table *table);
PUKU_API int puku_table_replicas(const puku_table *table);
PUKU_API size_t puku_table_setting_count(const puku_table *table); /* They are sorted by key. */
PUKU_API const char *puku_table_setting_key(const puku_table *table, size_t index);
PUKU_API const char *puku_table_setting_value(const puku_table *table, size_t index);

#define PUKU_NO_COLUMN ((size_t)-1)

PUKU_API size_t puku_table_column_count(const puku_table *table);
PUKU_API size_t puku_table_key_count(const puku_table *table); /* The key's columns come first. */
PUKU_API const puku_column *puku_table_column(const puku_table *table, size_t index);
/* A column's index, or PUKU_NO_COLUMN. Case matters. */
PUKU_API size_t puku_table_find_column(const puku_table *table, const char *name);

PUKU_API const char *puku_column_name(const puku_column *column);
PUKU_API puku_type puku_column_type(const puku_column *column);
PUKU_API bool puku_column_is_nullable(const puku_column *column);
PUKU_API int puku_column_precision(const puku_column *column);
PUKU_API int puku_column_scale(const puku_column *column);
PUKU_API int puku_column_length(const puku_column *column);
PUKU_API puku_value puku_column_default(const puku_column *column);  /* May be PUKU_VALUE_NONE. */
PUKU_API const char *puku_column_comment(const puku_column *column); /* "" if it has none. */
PUKU_API int puku_column_hint(const puku_column *column, puku_hint hint);
PUKU_API bool puku_column_is_immutable(const puku_column *column);
PUKU_API bool puku_column_is_auto_incrementing(const puku_column *column);
/* Stays with the column through renames, and is never used again in its table. */
PUKU_API uint32_t puku_column_id(const puku_column *column);

/* The partitioning. Columns are given by their index in the table, else PUKU_NO_COLUMN. */
PUKU_API size_t puku_table_hash_count(const puku_table *table);
PUKU_API uint32_t puku_table_hash_buckets(const puku_table *table, size_t hash);
PUKU_API uint32_t puku_table_hash_seed(const puku_table *table, size_t hash);
PUKU_API size_t puku_table_hash_column_count(const puku_table *table, size_t hash);
PUKU_API size_t puku_table_hash_column(const puku_table *table, size_t hash, size_t index);
PUKU_API size_t puku_table_range_column_count(const puku_table *table);
PUKU_API size_t puku_table_range_column(const puku_table *table, size_t index);

/* Asks the master for the table's ranges and tablets as they are now. */
PUKU_CHECKED puku_error *puku_table_layout(puku_table *table, puku_layout **out);
PUKU_API void puku_layout_free(puku_layout *layout);

/* Ranges are in ascending order, each lower <= x < upper. A bound has a value for every range
 * column, counted as by puku_table_range_column; they are PUKU_VALUE_NONE if there is no bound. */
PUKU_API size_t puku_layout_range_count(const puku_layout *layout);
PUKU_API puku_value puku_layout_range_lower(const puku_layout *layout, size_t range, size_t index);
PUKU_API puku_value puku_layout_range_upper(const puku_layout *layout, size_t range, size_t index);
/* A range has puku_table_hash_count hashes: the table's, unless it has its own. */
PUKU_API bool puku_layout_range_has_own_hashes(const puku_layout *layout, size_t range);
PUKU_API uint32_t puku_layout_hash_buckets(const puku_layout *layout, size_t range, size_t hash);
PUKU_API uint32_t puku_layout_hash_seed(const puku_layout *layout, size_t range, size_t hash);
PUKU_API size_t puku_layout_hash_column_count(const puku_layout *layout, size_t range, size_t hash);
PUKU_API size_t puku_layout_hash_column(const puku_layout *layout, size_t range, size_t hash,
                                        size_t index);
PUKU_API size_t puku_layout_tablet_count(const puku_layout *layout);
PUKU_API const puku_tablet *puku_layout_tablet(const puku_layout *layout, size_t index);

PUKU_API const char *puku_tablet_id(const puku_tablet *tablet);
PUKU_API size_t puku_tablet_range(const puku_tablet *tablet); /* An index into the ranges. */
PUKU_API uint32_t puku_tablet_bucket(const puku_tablet *tablet, size_t hash);
/* Servers are given by address. The leader is NULL while the master knows of none. */
PUKU_API const char *puku_tablet_leader(const puku_tablet *tablet);
PUKU_API size_t puku_tablet_replica_count(const puku_tablet *tablet);
PUKU_API const char *puku_tablet_replica(const puku_tablet *tablet, size_t index);

typedef enum puku_statistic { PUKU_LIVE_ROWS = 1, PUKU_DISK_BYTES = 2 } puku_statistic;

/* Counts one replica of each tablet, and lags by a heartbeat. *out is -1 if it is not yet known. */
PUKU_CHECKED puku_error *puku_table_statistic(puku_table *table, puku_statistic statistic,
                                              int64_t *out);

/* Rises with each alter of the table's columns, name or settings, from 0 on Kudu and from 1 on
 * Puku. *out is -1 while an alter is under way. */
PUKU_CHECKED puku_error *puku_table_version(puku_table *table, int64_t *out);

/* Servers do both by themselves. These make every replica do it now, and wait until all have. */
PUKU_CHECKED puku_error *puku_table_flush(puku_table *table);
PUKU_CHECKED puku_error *puku_table_compact(puku_table *table);

/* An instant above every write to the table that was acknowledged, to any client, before the call.
 */
PUKU_CHECKED puku_error *puku_table_now(puku_table *table, puku_instant *out);

/* ---- Altering tables ------------------------------------------------------------------------- */

/* An alter lists changes to one table. Those to columns take effect in order, each under the names
 * that the earlier ones left; then those to ranges, in order. */
PUKU_API puku_alter *puku_alter_new(puku_table *table);
PUKU_API void puku_alter_free(puku_alter *alter);
/* Makes all of the changes or none, and returns once every tablet has them. Open the table again to
 * see them in its getters. */
PUKU_CHECKED puku_error *puku_alter_apply(const puku_alter *alter);

PUKU_API void puku_alter_rename(puku_alter *alter, const char *table_name);
PUKU_API void puku_alter_set_owner(puku_alter *alter, const char *owner);
PUKU_API void puku_alter_set_comment(puku_alter *alter, const char *comment);
PUKU_API void puku_alter_set_replicas(puku_alter *alter, int replicas);
/* A value that is NULL or empty removes the setting. */
PUKU_API void puku_alter_set_setting(puku_alter *alter, const char *key, const char *value);

/* The column belongs to the alter, and takes the puku_column setters. It must be nullable or have a
 * default, which the rows that exist then show. */
PUKU_API puku_column *puku_alter_add_column(puku_alter *alter, const char *name, puku_type type);
/* Adds a column just like one of an open table, down to what the rows older than it show. */
PUKU_API puku_column *puku_alter_copy_column(puku_alter *alter, const puku_column *column);
PUKU_API void puku_alter_drop_column(puku_alter *alter, const char *column);
PUKU_API void puku_alter_rename_column(puku_alter *alter, const char *column, const char *name);
/* For rows inserted from now on. A null or PUKU_VALUE_NONE removes the default. */
PUKU_API void puku_alter_set_default(puku_alter *alter, const char *column, puku_value value);
PUKU_API void puku_alter_set_column_comment(puku_alter *alter, const char *column,
                                            const char *comment);
PUKU_API void puku_alter_set_hint(puku_alter *alter, const char *column, puku_hint hint, int value);
PUKU_API void puku_alter_set_immutable(puku_alter *alter, const char *column, bool immutable);

/* Gives a column a type that holds all its values, without rewriting any: a wider integer, DOUBLE
 * for FLOAT, a DECIMAL of the same scale and more precision, a longer VARCHAR, or STRING for
 * VARCHAR. The result takes puku_column_set_decimal and _set_length, and belongs to the alter. To
 * name the type that the column has changes nothing. Any other type is PUKU_INVALID, as is one of
 * another width for a key column. */
PUKU_API puku_column *puku_alter_widen_column(puku_alter *alter, const char *column,
                                              puku_type type);
PUKU_API void puku_alter_make_nullable(puku_alter *alter, const char *column); /* Not of the key. */

/* Makes the changes that follow safe to repeat, as IF EXISTS and IF NOT EXISTS do in SQL. One is
 * passed over if it adds a column (of whatever type) or a range that exists, names one that does
 * not, or widens a column to a type that is narrower than it has by now. */
PUKU_API void puku_alter_set_lenient(puku_alter *alter, bool lenient);
/* Names the alter, with 1 to 256 bytes of UTF-8. A table remembers its last 1,024 ids. An alter
 * with one of them succeeds and changes nothing, whatever it lists. That is for what leniency
 * cannot make safe: a truncation, or a drop or rename whose name is then used again. */
PUKU_API void puku_alter_set_id(puku_alter *alter, const char *id);
/* Whether the table remembers that id. If so, it returns once every tablet has that alter. */
PUKU_CHECKED puku_error *puku_table_has_alter(puku_table *table, const char *id, bool *out);

/* Deletes every row, without reading or rewriting any of them. Each tablet does so at an
 * instant of its own: no write that was acknowledged before puku_alter_apply survives, and all that
 * are acknowledged after it has returned do. Scans of earlier instants still show the rows. */
PUKU_API void puku_alter_truncate(puku_alter *alter);

/* As for a spec. A drop must match a range exactly, and discards its rows; to drop a range and add
 * it again truncates it. */
PUKU_API void puku_alter_add_range(puku_alter *alter, const puku_value *lower, size_t lower_count,
                                   const puku_value *upper, size_t upper_count, unsigned flags);
PUKU_API void puku_alter_add_range_hash(puku_alter *alter, const char *const *columns, size_t count,
                                        uint32_t buckets, uint32_t seed);
PUKU_API void puku_alter_drop_range(puku_alter *alter, const puku_value *lower, size_t lower_count,
                                    const puku_value *upper, size_t upper_count, unsigned flags);
/* Add or drop a range of a layout, of this table or of one with a key of the same types. */
PUKU_API void puku_alter_add_range_of(puku_alter *alter, const puku_layout *layout, size_t range);
PUKU_API void puku_alter_drop_range_of(puku_alter *alter, const puku_layout *layout, size_t range);

/* Whether a layout has the range that a drop with these bounds would match. */
PUKU_CHECKED puku_error *puku_layout_has_range(const puku_layout *layout, const puku_value *lower,
                                               size_t lower_count, const puku_value *upper,
                                               size_t upper_count, unsigned flags, bool *out);

/* ---- Writing --------------------------------------------------------------------------------- */

/* A row starts with every column unset, and is meant to be used again and again, with sessions of
 * the same puku_table. */
PUKU_API puku_row *puku_row_new(puku_table *table);
PUKU_API void puku_row_free(puku_row *row);
PUKU_API void puku_row_clear(puku_row *row); /* Unsets all columns, and forgets a mistake. */

/* Each returns false if the column does not take the value, as puku_type describes. You need
 * not look: the row keeps its first mistake, and puku_session_apply returns it. */
PUKU_API bool puku_row_set(puku_row *row, size_t column, puku_value value);
PUKU_API bool puku_row_set_null(puku_row *row, size_t column);
PUKU_API bool puku_row_set_bool(puku_row *row, size_t column, bool value);
PUKU_API bool puku_row_set_int(puku_row *row, size_t column, int64_t value);
PUKU_API bool puku_row_set_double(puku_row *row, size_t column, double value);
PUKU_API bool puku_row_set_decimal(puku_row *row, size_t column, int64_t unscaled, int scale);
PUKU_API bool puku_row_set_string(puku_row *row, size_t column, const char *text);
PUKU_API bool puku_row_set_bytes(puku_row *row, size_t column, const void *data, size_t size);
/* That mistake, or NULL. It lasts until the row is cleared or applied. */
PUKU_API const puku_error *puku_row_error(const puku_row *row);

/* Every operation needs the whole key. A column left unset gets its default in a new row, and keeps
 * its value in one that exists. The IGNORE forms pass over a duplicate or missing key, and
 * over a value for an immutable column of a row that exists. */
typedef enum puku_op {
    PUKU_INSERT = 1,
    PUKU_UPSERT = 2,
    PUKU_UPDATE = 3,
    /* Only the key counts, and the column of the table's merge.order-by if that is set. The others
     * may be sent too, for the tablet to choose. A mistake in any column refuses the row. */
    PUKU_DELETE = 4,
    PUKU_INSERT_IGNORE = 5,
    PUKU_UPSERT_IGNORE = 6,
    PUKU_UPDATE_IGNORE = 7,
    PUKU_DELETE_IGNORE = 8
} puku_op;

/* A session writes to one table, in batches, in the background. Its writes to one key take effect
 * in the order in which they were applied, each at most once, whatever fails on the way. */
PUKU_CHECKED puku_error *puku_session_open(puku_table *table, puku_session **out);
/* How many bytes of rows may await an answer before apply blocks. Default: 32 MiB. */
PUKU_API void puku_session_set_buffer_bytes(puku_session *session, size_t bytes);
/* How long a row may wait for others to share its batch. Default: 5 ms. */
PUKU_API void puku_session_set_linger_ms(puku_session *session, uint32_t linger_ms);
/* How many errors may await puku_session_next_error; more are only counted. Default: 1,000. */
PUKU_API void puku_session_set_max_errors(puku_session *session, size_t count);

/* Queues a write, and clears the row either way. An error means that this row was refused and has
 * no effect: it has a mistake (PUKU_INVALID), or no range holds its key (PUKU_NOT_FOUND). What the
 * server makes of a queued row is known later; tag, such as a line number, tells you which it was.
 */
PUKU_CHECKED puku_error *puku_session_apply(puku_session *session, puku_op op, puku_row *row,
                                            uint64_t tag);
/* Queues every row of a batch from a scan, usually of another table, with tags that count up from
 * first_tag. Columns go by name and must have the same Arrow type. Values pass bit for bit, even
 * those that a row would refuse, such as a STRING that is not UTF-8. To keep auto-incrementing ids,
 * use an UPSERT. After an error, the rows before the one that its tag names are queued. */
PUKU_CHECKED puku_error *puku_session_apply_batch(puku_session *session, puku_op op,
                                                  const struct ArrowSchema *schema,
                                                  const struct ArrowArray *batch,
                                                  uint64_t first_tag);
/* The same for a batch of puku_scanner_read_changes: deletes the rows that are flagged, and upserts
 * the others. In a table with immutable columns, it deletes those first, which counts as a row. */
PUKU_CHECKED puku_error *puku_session_apply_changes(puku_session *session,
                                                    const struct ArrowSchema *schema,
                                                    const struct ArrowArray *batch,
                                                    uint64_t first_tag);
/* Waits until every row queued before the call has its outcome. NULL means that all rows since the
 * last flush are durable. Otherwise the error says how many failed, with the first one's code and
 * cause, and the session goes on working.
 *
 * Each failure is reported by one flush, whichever thread applied the row. So if several threads
 * flush one session, a thread's rows are known to be durable only if puku_session_rows_failed is
 * the same after its flush as before its first apply. A session for each thread is simpler. */
PUKU_CHECKED puku_error *puku_session_flush(puku_session *session);
/* Takes the oldest error of a queued row, or gives NULL. Never waits. */
PUKU_CHECKED puku_error *puku_session_next_error(puku_session *session);
/* Queued rows that have their outcome. One that an IGNORE passed over counts as written. */
PUKU_API uint64_t puku_session_rows_written(const puku_session *session);
PUKU_API uint64_t puku_session_rows_failed(const puku_session *session);
/* Flushes, and frees the session whatever the flush returns. */
PUKU_CHECKED puku_error *puku_session_close(puku_session *session);

/* ---- Writing Arrow --------------------------------------------------------------------------- */

/* Queues the rows of a record batch that any library made, with tags that count up from first_tag.
 * Columns go by name, and those that it lacks are unset. They may be slices, dictionaries, runs or
 * unions. Each value is judged by itself, and refused if something of it would be lost:
 *
 *   integers, DECIMAL  Any integer or decimal that fits. A float, as the shortest decimal that it
 *                      stands for, if its digits are below 2^53 (2^24 for float32).
 *   FLOAT, DOUBLE      Any float, which is rounded to a FLOAT. An integer that it holds exactly,
 *                      or a decimal of up to 6 or 15 digits.
 *   text, BINARY       Strings and binaries: plain, large, view or of a fixed size.
 *   TIMESTAMP          Timestamps of any unit in whole microseconds, and dates. No zone means UTC.
 *   DATE               Dates, and timestamps at midnight in UTC or in no zone.
 *
 * As in pandas, a NaN is a null for every column but a FLOAT or a DOUBLE. If a row is refused, the
 * error has its tag, and the rows before it are queued. Any other error has the tag 0. */
PUKU_CHECKED puku_error *puku_session_write_arrow(puku_session *session, puku_op op,
                                                  const struct ArrowSchema *schema,
                                                  const struct ArrowArray *batch,
                                                  uint64_t first_tag);
/* The same for all the batches that a stream has left. The stream stays yours to release. */
PUKU_CHECKED puku_error *puku_session_write_stream(puku_session *session, puku_op op,
                                                   struct ArrowArrayStream *stream,
                                                   uint64_t first_tag);
/* Gives the error that such a write would, unless it is that no range holds a row, and writes
 * nothing. Never waits. */
PUKU_CHECKED puku_error *puku_table_check_arrow(const puku_table *table, puku_op op,
                                                const struct ArrowSchema *schema,
                                                const struct ArrowArray *batch, uint64_t first_tag);

/* ---- Looking up by key ----------------------------------------------------------------------- */

/* A lookup is a list of keys and a choice of columns, at first of all. It is meant to be cleared
 * and filled again. */
PUKU_API puku_lookup *puku_lookup_new(puku_table *table);
PUKU_API void puku_lookup_free(puku_lookup *lookup);
/* Replaces the choice of columns, and a mistake in it. */
PUKU_API void puku_lookup_select(puku_lookup *lookup, const char *const *columns, size_t count);
/* A key has a value for each key column. Keys may come in any order, and repeat. As with PUKU_EQ, a
 * null, or a number that its column cannot hold, is no mistake: it matches no row. */
PUKU_API void puku_lookup_add(puku_lookup *lookup, const puku_value *key, size_t count);
PUKU_API void puku_lookup_clear(puku_lookup *lookup); /* Forgets the keys, and a mistake in them. */

/* Gives one record batch, whose row i is for the i-th key. It has the chosen columns, all nullable,
 * and last a boolean named is_found (and as many underscores as make it unique). Where that is
 * false the table has no such row, and the other columns are null. Release both, in any order.
 *
 * Each row is as it was at some moment during the call, so it holds every write that was
 * acknowledged before. That moment may differ from key to key. Rows of over 1 GiB in all give
 * PUKU_INVALID, and Kudu's servers PUKU_UNSUPPORTED. */
PUKU_CHECKED puku_error *puku_lookup_fetch(const puku_lookup *lookup, struct ArrowSchema *schema,
                                           struct ArrowArray *batch);

/* ---- Scanning -------------------------------------------------------------------------------- */

/* A scanner describes a scan, at first of all rows and columns, and may run any number of times. */
PUKU_API puku_scanner *puku_scanner_new(puku_table *table);
PUKU_API void puku_scanner_free(puku_scanner *scanner);
PUKU_API void puku_scanner_select(puku_scanner *scanner, const char *const *columns, size_t count);
PUKU_API void puku_scanner_set_limit(puku_scanner *scanner, uint64_t rows);
/* About how large a batch should be. Default, or 0: 1 MiB. */
PUKU_API void puku_scanner_set_batch_bytes(puku_scanner *scanner, uint32_t bytes);

typedef enum puku_comparison {
    PUKU_LT = 1,
    PUKU_LE = 2,
    PUKU_EQ = 3,
    PUKU_GE = 4,
    PUKU_GT = 5
} puku_comparison;

/* All conditions must hold. As in SQL, no comparison matches a null; nor does any match a NaN. A
 * number need not fit the column: "INT8 < 1000" matches every value. A FLOAT or DOUBLE column
 * first rounds it as it would to store it, so "FLOAT = 0.1" finds the rows that were given 0.1. */
PUKU_API void puku_scanner_where(puku_scanner *scanner, const char *column,
                                 puku_comparison comparison, puku_value value);
PUKU_API void puku_scanner_where_in(puku_scanner *scanner, const char *column,
                                    const puku_value *values, size_t count);
PUKU_API void puku_scanner_where_null(puku_scanner *scanner, const char *column);
PUKU_API void puku_scanner_where_not_null(puku_scanner *scanner, const char *column);

/* Keeps the rows with lower <= key < upper, unless flags say otherwise. A bound holds values for
 * the first so many key columns, and only those are compared. To go on after a row, give its whole
 * key as lower, with PUKU_LOWER_EXCLUSIVE. */
PUKU_API void puku_scanner_set_key_range(puku_scanner *scanner, const puku_value *lower,
                                         size_t lower_count, const puku_value *upper,
                                         size_t upper_count, unsigned flags);

/* A Bloom filter of values of that column's type, sized so that with count values in it, about that
 * share of all others passes too. A scan gives every row whose value was added, and may give any
 * other whose value is not null. */
PUKU_API puku_bloom *puku_bloom_new(const puku_column *column, size_t count, double false_share);
PUKU_API void puku_bloom_add(puku_bloom *bloom, puku_value value);
PUKU_API void puku_bloom_free(puku_bloom *bloom);
PUKU_API void puku_scanner_where_bloom(puku_scanner *scanner, const char *column,
                                       const puku_bloom *bloom);

/* Latest, the default, reads each tablet as it is when the scan gets to it. A snapshot reads all
 * tablets at one instant. Both see every write that was acknowledged before the scan began. */
PUKU_API void puku_scanner_read_latest(puku_scanner *scanner);
PUKU_API void puku_scanner_read_snapshot(puku_scanner *scanner);
/* A snapshot, so that no transaction shows in part, yet never PUKU_EXPIRED: if the scan outlasts
 * the table's history or a range, it reads the latest rows of the tablets that are left, as it does
 * of all on Kudu. Its stream tells no instant. */
PUKU_API void puku_scanner_read_snapshot_or_latest(puku_scanner *scanner);
/* A snapshot of the writes before a time, in microseconds since 1970, within the table's history.
 */
PUKU_API void puku_scanner_read_as_of(puku_scanner *scanner, int64_t time_us);
PUKU_API void puku_scanner_read_at(puku_scanner *scanner, puku_instant instant);
/* Reads each tablet at an instant of its own, above puku_client_instant. */
PUKU_API void puku_scanner_read_your_writes(puku_scanner *scanner);
/* Gives each row that changed from one instant until before another, once, as it was at the end; an
 * until of 0 is now. Batches get a last column, a boolean named is_deleted (and as many underscores
 * as make it unique). Of a deleted row, only the key has meaning. The scan is an ordered one. Rows
 * that went with a dropped range do not show. History that is gone gives PUKU_EXPIRED.
 * Beware: a server of Kudu 1.18.0 crashes on such a scan if the column that was added to the table
 * last has been dropped. */
PUKU_API void puku_scanner_read_changes(puku_scanner *scanner, puku_instant from,
                                        puku_instant until);

typedef enum puku_order {
    PUKU_UNORDERED = 0,
    PUKU_ORDERED_IN_TABLETS = 1, /* Each tablet by primary key; their batches may alternate. */
    PUKU_ORDERED = 2             /* The whole result by primary key. Reads all tablets at once. */
} puku_order;

/* An ordered scan reads a snapshot, of now unless it is given an instant. It survives the loss of a
 * server at any point, by going on after the last key elsewhere. */
PUKU_API void puku_scanner_set_order(puku_scanner *scanner, puku_order order);

/* Divides the scan into parts that together hold each of its rows once: one for each tablet that
 * may match, or with part_bytes above 0, key ranges of about that size on disk. */
PUKU_CHECKED puku_error *puku_scanner_split(const puku_scanner *scanner, uint64_t part_bytes,
                                            puku_parts **out);
PUKU_API size_t puku_parts_count(const puku_parts *parts);
/* A part is a tablet and a key range, as a word of ASCII that may be stored or sent elsewhere. */
PUKU_API const char *puku_parts_get(const puku_parts *parts, size_t index);
PUKU_API const char *puku_parts_tablet_id(const puku_parts *parts, size_t index);
PUKU_API uint64_t puku_parts_bytes(const puku_parts *parts, size_t index); /* 0 if not known. */
PUKU_API void puku_parts_free(puku_parts *parts);
/* Confines any scanner of the table to a part, or with NULL frees it again. Give all parts one
 * instant to read one snapshot. If its range was dropped or truncated, it gives PUKU_NOT_FOUND. */
PUKU_API void puku_scanner_set_part(puku_scanner *scanner, const char *part);

/* Starts the scan, and gives its rows as record batches. The stream ends only when every row has
 * come, exactly once; otherwise get_next fails and get_last_error says why. Release the stream and
 * each batch, in any order. On an error, out->release is NULL. */
PUKU_CHECKED puku_error *puku_scanner_stream(const puku_scanner *scanner,
                                             struct ArrowArrayStream *out);
/* Of such a stream: why get_next failed, or NULL; and the instant of its snapshot, or 0. */
PUKU_API const puku_error *puku_stream_error(const struct ArrowArrayStream *stream);
PUKU_API puku_instant puku_stream_instant(const struct ArrowArrayStream *stream);
/* For an ordered scan of a part: the part that holds what follows the batches taken so far. It
 * lasts until the next get_next. NULL for other scans. */
PUKU_API const char *puku_stream_rest(const struct ArrowArrayStream *stream);
/* Counts the rows that the scan would give, without fetching them. */
PUKU_CHECKED puku_error *puku_scanner_count(const puku_scanner *scanner, uint64_t *out);

/* One cell of a batch from such a stream, for programs without an Arrow library. Bytes are
 * borrowed from the batch. */
PUKU_API puku_value puku_batch_value(const struct ArrowSchema *schema,
                                     const struct ArrowArray *batch, size_t column, size_t row);

/* ---- Aggregating ----------------------------------------------------------------------------- */

/* Each with the columns that it takes, and the type of its result. As in SQL, rows in which one of
 * those is null are passed over, and without any row a count is 0 and the others are null. */
typedef enum puku_function {
    PUKU_COUNT = 1, /* None, to count rows, or one. INT64 */
    /* One of numbers, or two or three, whose products it adds. DOUBLE if one is FLOAT or DOUBLE.
     * Otherwise it is exact: DECIMAL(38, their scales added) if one is DECIMAL, and else INT64. */
    PUKU_SUM = 2,
    PUKU_MIN = 3, /* One of any type, and the result has that. Text compares by its bytes. */
    PUKU_MAX = 4  /* The same. A NaN is above all else, and -0 below 0. */
} puku_function;

/* An aggregation lists what tablet servers are to compute from the rows of a scan: up to 64
 * aggregates, for each group of rows that agree in up to 8 columns. Nulls form one group, as do
 * NaNs, and -0 goes with 0. It may serve any number of scans, of any table with those columns. */
PUKU_API puku_aggregation *puku_aggregation_new(void);
PUKU_API void puku_aggregation_free(puku_aggregation *aggregation);
PUKU_API void puku_aggregation_group_by(puku_aggregation *aggregation, const char *const *columns,
                                        size_t count);
/* name is that of its column in the result. NULL gives one like "sum(a * b)". */
PUKU_API void puku_aggregation_add(puku_aggregation *aggregation, const char *name,
                                   puku_function function, const char *const *columns,
                                   size_t count);

/* Waits for the result, and gives it as a stream like that of puku_scanner_stream: a row for each
 * group, with the columns grouped by and then the aggregates, sorted by the former with nulls last.
 * Without such columns there is one row. The scanner's limit keeps the first so many, and its
 * columns and order do not matter.
 *
 * It reads one snapshot, of now unless the scanner has an instant, and counts each row once even if
 * servers are lost meanwhile. An exact sum or product that does not fit its type is PUKU_INVALID,
 * as are groups that take over 1 GiB. Kudu gives PUKU_UNSUPPORTED. */
PUKU_CHECKED puku_error *puku_scanner_aggregate(const puku_scanner *scanner,
                                                const puku_aggregation *aggregation,
                                                struct ArrowArrayStream *out);

/* ---- The change feed ------------------------------------------------------------------------- */

/* A reader gives every insert, update and delete of a table once, in order for each key, or ends in
 * an error. The changes of different keys may come in any order. It reads a bounded way ahead, and
 * outlives elections, moves and alters. Its setters must come before it starts. */
PUKU_API puku_changes *puku_changes_new(puku_table *table);
PUKU_API void puku_changes_free(puku_changes *changes); /* Commits nothing. */
/* Without this it gives all columns, also those that are added later. Chosen columns are followed
 * through renames, and one that is dropped leaves the schema. Every update is given either way. */
PUKU_API void puku_changes_select(puku_changes *changes, const char *const *columns, size_t count);
/* About how large a batch may be. Default, or 0: 1 MiB. */
PUKU_API void puku_changes_set_batch_bytes(puku_changes *changes, uint32_t bytes);

/* Where to start. Now, the default, is after every write that was acknowledged before the start. */
PUKU_API void puku_changes_from_now(puku_changes *changes);
/* The rows that the table has now, as inserts, and then all that changes from there. */
PUKU_API void puku_changes_from_snapshot(puku_changes *changes);
/* The changes that a snapshot at that instant lacks. It must be within the table's history. */
PUKU_API void puku_changes_from_instant(puku_changes *changes, puku_instant instant);
/* Exactly what followed a puku_changes_position of this table, also within a snapshot. */
PUKU_API void puku_changes_from_position(puku_changes *changes, const char *position);
/* Reads as a named consumer, whose position the cluster stores and keeps the history for. One that
 * exists resumes from its last commit, whatever the calls above say; they place a new one. */
PUKU_API void puku_changes_set_consumer(puku_changes *changes, const char *name);
/* By default a reader never ends. This ends it once it has given all changes below an instant, or
 * for 0, all that were acknowledged before its start. It gives none beyond, unless that instant
 * falls within an alter: then it goes on until every tablet has the new schema. */
PUKU_API void puku_changes_set_until(puku_changes *changes, puku_instant instant);

/* Fixes what "now" is, and creates the consumer. The first puku_changes_next does so otherwise. */
PUKU_CHECKED puku_error *puku_changes_start(puku_changes *changes);

typedef enum puku_event {
    PUKU_EVENT_NONE = 0, /* Nothing came in time. */
    /* The columns of the rows from here on. It is every reader's first event, and comes again when
     * an alter changes their number, names, types or nullability. */
    PUKU_EVENT_SCHEMA = 1,
    PUKU_EVENT_ROWS = 2,      /* A batch of changes, never an empty one. */
    PUKU_EVENT_WATERMARK = 3, /* It has risen, as it does about once a second on any table. */
    PUKU_EVENT_END = 4        /* See puku_changes_set_until. Later calls repeat it. */
} puku_event;

#define PUKU_WAIT_FOREVER UINT32_MAX

/* Waits up to wait_ms for the next event. An error is final, and later calls repeat it:
 * PUKU_EXPIRED if history that it needs is gone, PUKU_NOT_FOUND if the table was dropped,
 * PUKU_TIMEOUT if a tablet or the masters had no leader for the client's timeout, and
 * PUKU_UNSUPPORTED from Kudu. The position stays good, so a new reader can go on from it. */
PUKU_CHECKED puku_error *puku_changes_next(puku_changes *changes, uint32_t wait_ms,
                                           puku_event *out);

/* The columns of the last PUKU_EVENT_SCHEMA, which last until the next one. The key's columns may
 * be anywhere among them, or absent, as they were selected. A column's default here is what the
 * rows that are older than it show. */
PUKU_API size_t puku_changes_column_count(const puku_changes *changes);
PUKU_API const puku_column *puku_changes_column(const puku_changes *changes, size_t index);
PUKU_API bool puku_changes_column_is_key(const puku_changes *changes, size_t index);

/* The columns of a batch of changes, which has a row for each. */
enum {
    PUKU_CHANGE_OP = 0,     /* op       utf8: "c" for an insert, "u" an update, "d" a delete */
    PUKU_CHANGE_BEFORE = 1, /* before   a struct of the columns above; null for an insert */
    PUKU_CHANGE_AFTER = 2,  /* after    the same; null for a delete */
    PUKU_CHANGE_TS = 3,     /* ts       timestamp[us, UTC] of the write, or of the snapshot */
    PUKU_CHANGE_INSTANT = 4 /* instant  int64: the same as a puku_instant, which orders a key's */
};

/* The type of the batches since the last PUKU_EVENT_SCHEMA. The fields of both structs are all
 * nullable, and are null where their struct is. out->release is NULL before the first event. */
PUKU_API void puku_changes_schema(const puku_changes *changes, struct ArrowSchema *out);
/* The batch of the last event, which is yours to release. out->release is NULL unless that was
 * PUKU_EVENT_ROWS. puku_batch_value reads its cells, and those of its two structs. */
PUKU_API void puku_changes_batch(const puku_changes *changes, struct ArrowArray *out);
/* Every change below this instant has been given. 0 until the first PUKU_EVENT_WATERMARK, which
 * follows the last row of a snapshot. */
PUKU_API puku_instant puku_changes_watermark(const puku_changes *changes);

/* The place after the events so far, as a word of ASCII that may be stored or sent elsewhere. It
 * lasts until the next call of this or puku_changes_next. NULL until the reader has started. */
PUKU_API const char *puku_changes_position(puku_changes *changes);
/* Durably stores a position of this reader as its consumer's, or for NULL the present one. Commit
 * what you have finished with, about once a second, also on an idle table. It is PUKU_EXISTS if
 * another reader has committed under that name meanwhile, PUKU_NOT_FOUND if the consumer was
 * dropped, and PUKU_INVALID for a reader without one. */
PUKU_CHECKED puku_error *puku_changes_commit(puku_changes *changes, const char *position);

/* The named consumers of a table, or with NULL those of all tables; by table and name. */
PUKU_CHECKED puku_error *puku_client_list_consumers(puku_client *client, const puku_table *table,
                                                    puku_consumers **out);
PUKU_API size_t puku_consumers_count(const puku_consumers *consumers);
PUKU_API const char *puku_consumers_name(const puku_consumers *consumers, size_t index);
PUKU_API const char *puku_consumers_table(const puku_consumers *consumers, size_t index);
/* The watermark of its last commit, and how far that is behind the present. */
PUKU_API puku_instant puku_consumers_instant(const puku_consumers *consumers, size_t index);
PUKU_API uint64_t puku_consumers_lag_ms(const puku_consumers *consumers, size_t index);
/* The lag beyond which history is no longer kept for it. */
PUKU_API uint64_t puku_consumers_max_lag_ms(const puku_consumers *consumers, size_t index);
/* When it last committed, in microseconds since 1970. */
PUKU_API int64_t puku_consumers_committed_us(const puku_consumers *consumers, size_t index);
PUKU_API void puku_consumers_free(puku_consumers *consumers);
/* Forgets its position, and lets its history go. One that does not exist is PUKU_NOT_FOUND. */
PUKU_CHECKED puku_error *puku_table_drop_consumer(puku_table *table, const char *name);

#ifdef __cplusplus
}
#endif

#include "puku_transactions.h"

#endif
