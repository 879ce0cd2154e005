/* server.c: puku master and puku tserver. A server's work is on env's threads; this one watches
 * its memory, and waits for the signal to stop. */
#include <errno.h>
#include <limits.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/curl/curl_http.h"
#include "base/log.h"
#include "base/text.h"
#include "base/uv/env_uv.h"
#include "lake/store/objects.h"
#include "master/master.h"
#include "model/schema.h"
#include "server/vetting.h"
#include "tools/commands/commands.h"
#include "tools/commands/resident.h"
#include "tools/commands/security.h"
#include "tools/config.h"
#include "tserver/tserver.h"

const struct flag fsync_flag = {
    "fsync", "on|off", .help = "off risks the latest writes if the machine fails (default: on)"};
const struct flag memory_flag = {"memory", "SIZE",
                                 .help = "a tablet server's budget (default: 4G)"};

static const struct flag dir_flag = {"dir", "DIR",
                                     .help = "where the data goes; created if missing"};
static const struct flag dirs_flag = {
    "dir", "DIR", .help = "where the data goes; created if missing; one for each disk",
    .repeats = true};
static const struct flag log_dir_flag = {
    "log-dir", "DIR", .help = "where the write-ahead log goes (default: in one of the --dir)"};
static const struct flag listen_flag = {
    "listen", "H:P", .help = "default: 127.0.0.1:7051 for a master, :7050 for a tablet server"};
static const struct flag advertise_flag = {
    "advertise", "H:P", .help = "the address that others dial (default: that of --listen)"};
static const struct flag http_flag = {
    "http", "H:P", .help = "for pages, metrics and a master's Iceberg catalog (default: nowhere)"};
static const struct flag lake_flag = {
    "lake", "URI", .help = "where tables are exported: a folder, s3://... or webhdfs://..."};
static const struct flag peers_flag = {
    "masters", "H:P,...",
    .help = "the masters to join, or all of a new cluster (default: this one alone)"};
static const struct flag all_masters_flag = {
    "masters", "H:P,...", .help = "all the masters (default: $PUKU_MASTERS, else 127.0.0.1:7051)"};
static const struct flag rack_flag = {"rack", "NAME", .help = "the rack or zone that it stands in"};
static const struct flag balance_flag = {"balance", "all|leaders|off",
                                         .help = "what is evened out unasked (default: all)"};
static const struct flag max_columns_flag = {
    "max-columns", "N", .help = "the most columns of a table (default and highest: 1000)"};
static const struct flag replicas_flag = {"default-replicas", "1|3|5|7",
                                          .help = "for a table that names no count (default: 3)"};
static const struct flag locations_ttl_flag = {
    "locations-ttl", "TIME", .help = "how long clients may cache where tablets are (default: 2s)"};
const struct flag grace_flag = {
    "grace", "TIME", .help = "how long a silent tablet server is waited for (default: 5m)"};
static const struct flag transaction_timeout_flag = {
    "transaction-timeout", "TIME",
    .help = "a transaction that is idle for this long is aborted (default: 30s)"};
static const struct flag without_flag = {
    "without", "ignore-operations|range-hashes|immutable-columns|auto-increment|transactions",
    .help = "tell clients, as an older Kudu would, that a feature is missing", .repeats = true};
static const struct flag flush_size_flag = {
    "flush-size", "SIZE", .help = "a tablet with this much in memory is flushed (default: 64M)"};
static const struct flag flush_age_flag = {
    "flush-age", "TIME", .help = "so is one that has held rows there this long (default: 2m)"};
static const struct flag copy_rate_flag = {
    "copy-rate", "SIZE", .help = "bytes a second for copying replicas, each way (default: 128M)"};
static const struct flag scrub_interval_flag = {
    "scrub-interval", "TIME", .help = "how often all files are checked for damage (default: 7d)"};
static const struct flag max_scanners_flag = {
    "max-scanners", "N", .help = "open at once, and half as many for one user (default: 20000)"};
static const struct flag scanner_ttl_flag = {
    "scanner-ttl", "TIME", .help = "a scanner that is idle for this long expires (default: 1m)"};
static const struct flag max_level_flag = {
    "max-level", "N", .help = "keep the cluster's formats readable by the release of this level"};
static const struct flag check_flag = {"check",
                                       .help = "only check the flags and --config, and exit"};

/* A server is never closed, and this keeps it reachable for a leak checker. */
static struct {
    struct env *env;
    struct master *master;
    struct tserver *tserver;
    struct security_options security;
} running;

/* Flags */

static struct error *read_resources(struct args *args, struct env_uv_options *env, size_t *memory) {
    int fsync = 0;
    TRY(args_choice(args, &fsync_flag, &fsync));
    env->skip_fsync = fsync == 1;
    *memory = SERVER_DEFAULT_MEMORY;
    TRY(args_size(args, &memory_flag, memory));
    if (*memory >= SERVER_MIN_MEMORY) return NULL;
    return usage_error(args, "--memory must be at least %zuM", SERVER_MIN_MEMORY / MIB);
}

struct error *resource_flags_check(struct args *args) {
    size_t memory;
    return read_resources(args, &(struct env_uv_options){0}, &memory);
}

static struct error *read_max_level(struct args *args, struct server_options *options) {
    uint64_t level = LEVEL_NEWEST;
    TRY(args_number(args, &max_level_flag, UINT32_MAX, &level));
    if (level < LEVEL_OLDEST)
        return usage_error(args, "--max-level must be at least %d", LEVEL_OLDEST);
    options->levels.newest = (uint32_t)MIN(level, (uint64_t)LEVEL_NEWEST);
    return NULL;
}

static struct error *read_addresses(struct args *args, uint16_t default_port,
                                    struct server_options *options) {
    const char *listen = args_text(args, &listen_flag),
               *advertise = args_text(args, &advertise_flag);
    TRY(flag_error(args, &listen_flag,
                   address_parse(slice_of_text(listen ? listen : "127.0.0.1"), default_port,
                                 &options->listen)));
    const char *http = args_text(args, &http_flag);
    uint16_t http_port = default_port + (DEFAULT_HTTP_PORT - DEFAULT_MASTER_PORT);
    if (http)
        TRY(flag_error(args, &http_flag,
                       address_parse(slice_of_text(http), http_port, &options->http)));
    if (!advertise) return NULL;
    return flag_error(args, &advertise_flag,
                      address_parse(slice_of_text(advertise), 0, &options->advertise));
}

struct error *http_address_parse(const char *text, struct address *out) {
    return address_parse(slice_of_text(text), DEFAULT_HTTP_PORT, out);
}

struct error *lake_location_parse(const char *text, struct arena *arena, const char **out) {
    /* A colon in the first part is a mistyped URI, and no folder's name. */
    if (!*text || *text == '/' || text[strcspn(text, ":/")] == ':')
        return objects_location(text, arena, out);
    char *here AUTO_FREE = getcwd(NULL, 0);
    if (!here) return error_from_errno(errno, "could not find the current folder");
    struct slice rest = slice_of_text(arena_format(arena, "%s/", text));
    for (char *slash; slice_skip(&rest, "../");)
        if ((slash = strrchr(here, '/'))) *slash = '\0';
    return objects_location(arena_format(arena, "%s/%.*s", here, SLICE_ARGS(rest)), arena, out);
}

static struct error *read_lake(struct args *args, struct master_options *options) {
    const char *lake = args_text(args, &lake_flag);
    if (!lake) return NULL;
    struct stat found;
    if (stat(lake, &found) == 0 && !S_ISDIR(found.st_mode))
        return usage_error(args, "--lake: %s is not a folder", lake);
    return flag_error(args, &lake_flag, lake_location_parse(lake, &args->arena, &options->lake));
}

static struct error *read_masters(struct args *args, const char *list,
                                  struct server_options *options) {
    struct address *masters AUTO_FREE = NULL;
    TRY(flag_error(
        args, &peers_flag,
        address_parse_list(list, DEFAULT_MASTER_PORT, &masters, &options->master_count)));
    size_t size = options->master_count * sizeof *masters;
    options->masters = memcpy(arena_alloc(&args->arena, size), masters, size);
    return NULL;
}

static struct error *read_dirs(struct args *args, const struct flag *flag,
                               struct server_options *options) {
    struct words dirs = args_all(args, flag);
    options->dirs = dirs.items;
    options->dir_count = dirs.count;
    options->log_dir = args_text(args, &log_dir_flag);
    bool named = dirs.count > 0 && !(options->log_dir && !options->log_dir[0]);
    for (size_t i = 0; i < dirs.count; i++) named &= dirs.items[i][0] != '\0';
    return named ? NULL : usage_error(args, "%s needs a folder: --dir DIR", args->command->name);
}

static struct error *read_master_limits(struct args *args, struct master_options *options) {
    uint64_t max_columns = SCHEMA_MAX_COLUMNS;
    TRY(args_number(args, &max_columns_flag, SCHEMA_MAX_COLUMNS, &max_columns));
    if (max_columns == 0) return usage_error(args, "--max-columns must be at least 1");
    options->max_columns = max_columns;
    int choice = 1;
    TRY(args_choice(args, &replicas_flag, &choice));
    options->default_replicas = 2 * choice + 1;
    TRY(args_duration(args, &locations_ttl_flag, &options->locations_ttl_ms));
    TRY(args_duration(args, &grace_flag, &options->grace_ms));
    TRY(args_duration(args, &transaction_timeout_flag, &options->transaction_timeout_ms));

    static const uint64_t features[] = {
        MASTER_FEATURE_IGNORE_OPS | MASTER_FEATURE_UPSERT_IGNORE, MASTER_FEATURE_CUSTOM_RANGES,
        MASTER_FEATURE_IMMUTABLE, MASTER_FEATURE_AUTO_INCREMENTING, MASTER_WITHHOLDS_TXN_MANAGER};
    uint64_t chosen = 0;
    TRY(args_choices(args, &without_flag, &chosen));
    for (size_t i = 0; i < COUNT_OF(features); i++)
        if (chosen >> i & 1) options->withheld_features |= features[i];
    return NULL;
}

/* Running */

static sigset_t stop_signals(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

static struct error *start_env(struct args *args, struct server_options *options) {
    struct env_uv_options env = {.http = curl_http};
    TRY(read_resources(args, &env, &options->memory_bytes));
    TRY(read_max_level(args, options));
    sigset_t signals = stop_signals();
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGXFSZ, SIG_IGN); /* A file that grows past its limit is a write that fails. */

    /* Every connection and column file is a descriptor, and the usual soft limit is 1,024. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    log_limit_repeats();
    TRY(env_uv_start(&env, &running.env));
    struct error *err = security_flags_read(args, running.env, options);
    running.security = options->security;
    return err;
}

static struct error *finish_check(const struct server_options *options) {
    TRY(server_options_check(options));
    print_line("the settings are in order");
    return NULL;
}

/* A server that is half started cannot be taken apart, so the process ends as in a crash. */
static void exit_if_failed(const char *role, struct error *err) {
    if (!err) return;
    print_note("could not start the %s: %s", role, err->text);
    _exit(EXIT_FAILURE);
}

static void exit_if_refused(void *role, struct error *err) {
    if (!err) return;
    print_note("the %s's folder is refused: %s", (const char *)role, err->text);
    _exit(EXIT_FAILURE);
}

struct folder_check {
    const char *role;
    sem_t passed;
};

static void on_folder_checked(void *arg, struct error *err) {
    struct folder_check *check = arg;
    exit_if_refused((void *)check->role, err);
    sem_post(&check->passed);
}

/* Ends the process if the folder is refused, now or later. */
static void guard_folder(const char *role, struct server_options *options) {
    options->refused = exit_if_refused;
    options->refused_arg = (void *)role;
    struct folder_check check = {.role = role};
    sem_init(&check.passed, 0, 0);
    vetting_run(running.env, options, on_folder_checked, &check);
    while (sem_wait(&check.passed) < 0) {
    }
    sem_destroy(&check.passed);
}

/* Looks after resident meanwhile, unless that is NULL. */
static void await_signal(struct resident *resident) {
    sigset_t signals = stop_signals();
    struct timespec wait;
    do {
        unsigned wait_ms = resident ? resident_govern(resident) : UINT_MAX;
        wait = (struct timespec){wait_ms / 1000, wait_ms % 1000 * 1000000L};
    } while (sigtimedwait(&signals, NULL, &wait) < 0);
}

static void announce(const char *role, const struct server *server) {
    if (server->http_address.port)
        print_line("%s serves %s://%s", role, server->gate.tls ? "https" : "http",
                   address_format(&server->http_address).text);
    print_line("%s ready on %s", role, address_format(&server->address).text);
}

/* The second signal ends the process, whether it comes from here or from an operator in a hurry. */
static void on_stopped(void *arg UNUSED) {
    kill(getpid(), SIGTERM);
}

static struct error *run_master(struct args *args) {
    struct master_options options = {0};
    const char *masters = args_text(args, &peers_flag);
    TRY(read_dirs(args, &dir_flag, &options.server));
    TRY(read_addresses(args, DEFAULT_MASTER_PORT, &options.server));
    if (masters) TRY(read_masters(args, masters, &options.server));
    TRY(read_master_limits(args, &options));
    TRY(read_lake(args, &options));
    int balance = BALANCE_ALL;
    TRY(args_choice(args, &balance_flag, &balance));
    options.balance = (enum balance_mode)balance;
    TRY(start_env(args, &options.server));
    if (args_text(args, &check_flag)) return finish_check(&options.server);
    guard_folder("master", &options.server);
    exit_if_failed("master", master_start(running.env, &options, &running.master));
    announce("master", master_server(running.master));
    await_signal(NULL);
    master_stop(running.master, on_stopped, NULL);
    await_signal(NULL);
    return NULL;
}

static struct error *run_tserver(struct args *args) {
    struct tserver_options options = {.rack = args_text(args, &rack_flag)};
    TRY(read_dirs(args, &dirs_flag, &options.server));
    TRY(read_addresses(args, DEFAULT_TSERVER_PORT, &options.server));
    TRY(read_masters(args, masters_or_default(args_text(args, &all_masters_flag)),
                     &options.server));
    TRY(args_size(args, &flush_size_flag, &options.flush_bytes));
    TRY(args_duration(args, &flush_age_flag, &options.flush_age_ms));
    TRY(args_size(args, &copy_rate_flag, &options.server.copy_rate));
    if (args_text(args, &copy_rate_flag) && options.server.copy_rate < KIB)
        return usage_error(args, "--copy-rate must be at least 1K");
    TRY(args_duration(args, &scrub_interval_flag, &options.scrub_interval_ms));
    TRY(args_duration(args, &scanner_ttl_flag, &options.scanner_idle_ms));
    uint64_t max_scanners = 0;
    TRY(args_number(args, &max_scanners_flag, INT32_MAX, &max_scanners));
    if (args_text(args, &max_scanners_flag) && !max_scanners)
        return usage_error(args, "--max-scanners must be at least 1");
    options.max_scanners = max_scanners;
    TRY(start_env(args, &options.server));
    if (args_text(args, &check_flag)) return finish_check(&options.server);
    guard_folder("tablet server", &options.server);
    exit_if_failed("tablet server", tserver_start(running.env, &options, &running.tserver));
    announce("tserver", tserver_server(running.tserver));
    struct resident resident = {running.tserver, .limit = options.server.memory_bytes};
    await_signal(&resident);
    tserver_stop(running.tserver, on_stopped, NULL);
    await_signal(&resident);
    return NULL;
}

#define STARTING_AND_STOPPING                                                                      \
    "Servers may start in any order.\n"                                                            \
    "On SIGINT or SIGTERM one hands its leadership over, finishes its calls and exits,\n"          \
    "within 8 s. A second signal makes it exit at once."

const struct command master_command = {
    .name = "master",
    .summary = "Run a master, which keeps the catalog of tables and places their replicas",
    .details = "Run one or three. " STARTING_AND_STOPPING,
    .examples = "puku master --dir /data/master\n"
                "puku master --dir /data/master --lake s3://warehouse/puku --http 127.0.0.1:8051\n"
                "puku master --dir /data/master --listen db1 --masters db1,db2,db3 --tls certs/db1",
    .flags = FLAGS(&config_flag, &check_flag, &dir_flag, &listen_flag, &advertise_flag, &peers_flag,
                   &http_flag, &lake_flag, &fsync_flag, &balance_flag, &max_columns_flag,
                   &replicas_flag, &grace_flag, &locations_ttl_flag, &transaction_timeout_flag,
                   &without_flag, &max_level_flag, SECURITY_FLAGS),
    .run = run_master,
};

const struct command tserver_command = {
    .name = "tserver",
    .summary = "Run a tablet server, which stores rows",
    .details = STARTING_AND_STOPPING,
    .examples =
        "puku tserver --dir /data/tserver\n"
        "puku tserver --dir /disk1/puku --dir /disk2/puku --log-dir /nvme/puku --memory 32G \\\n"
        "    --listen 0.0.0.0:7050 --advertise db4 --masters db1,db2,db3 --tls certs/db4",
    .flags =
        FLAGS(&config_flag, &check_flag, &dirs_flag, &log_dir_flag, &listen_flag, &advertise_flag,
              &all_masters_flag, &fsync_flag, &memory_flag, &rack_flag, &http_flag,
              &flush_size_flag, &flush_age_flag, &scanner_ttl_flag, &max_scanners_flag,
              &copy_rate_flag, &scrub_interval_flag, &max_level_flag, SECURITY_FLAGS),
    .run = run_tserver,
};
