#include "tools/control_shell/kudu_flags.h"

#include <fnmatch.h>

#include "model/text/chars.h"

enum { MAX_RACKS = 1000 };

/* Which servers have a setting. One that has moved is of Kudu's tablet servers and Puku's masters.
 */
enum home { MASTER, TSERVER, MOVED };

/* A flag with a number, which becomes that number and a unit. */
static const struct setting {
    const char *kudu;
    enum home home;
    const char *puku, *unit;
} settings[] = {
    {"default_num_replicas", MASTER, "default-replicas", ""},
    {"max_num_columns", MASTER, "max-columns", ""},
    {"table_locations_ttl_ms", MASTER, "locations-ttl", "ms"},
    {"flush_threshold_mb", TSERVER, "flush-size", "M"},
    {"flush_threshold_secs", TSERVER, "flush-age", "s"},
    {"memory_limit_hard_bytes", TSERVER, "memory", ""},
    {"scanner_ttl_ms", TSERVER, "scanner-ttl", "ms"},
    {"txn_keepalive_interval_ms", MOVED, "transaction-timeout", "ms"},
};

/* A master's switch, and the value of --without that turns the same off. */
static const struct feature {
    const char *kudu, *puku;
} features[] = {
    {"enable_per_range_hash_schemas", "range-hashes"},
    {"master_support_auto_incrementing_column", "auto-increment"},
    {"master_support_ignore_operations", "ignore-operations"},
    {"master_support_immutable_column_attribute", "immutable-columns"},
    {"txn_manager_enabled", "transactions"},
};

/* Values that describe Puku as it is. */
static const struct fact {
    const char *name, *value;
} facts[] = {
    {"master_client_location_assignment_enabled", "false"},
    {"master_support_*", "true"},
    {"rpc_authentication", "disabled"},
    {"rpc_authentication", "optional"},
    {"rpc_encryption", "disabled"},
    {"rpc_encryption", "optional"},
    {"superuser_acl", "*"},
    {"tserver_enforce_access_control", "false"},
    {"use_hybrid_clock", "true"},
    {"user_acl", "*"},
    {"webserver_enabled", "false"},
};

/* Patterns of the flags on which no answer to a client depends. */
static const char *const internals[] = {
    "block_cache_*",
    "block_manager",
    "enable_maintenance_manager",
    "enable_rowset_compaction",
    "enable_txn_system_client_init",
    "fs_*_reserved_bytes",
    "heartbeat_interval_ms",
    "ipki_*_key_size",
    "leader_failure_*",
    "log_*",
    "logbuflevel",
    "logtostderr",
    "maintenance_manager_*",
    "minloglevel",
    "never_fsync",
    "raft_heartbeat_interval_ms",
    "redact",
    "rpc_num_service_threads",
    "rpc_service_queue_length",
    "rpc_trace_negotiation",
    "scanner_gc_check_interval_us",
    "stderrthreshold",
    "time_source",
    "tsk_num_rsa_bits",
    "txn_manager_lazily_initialized",
    "txn_staleness_tracker_interval_ms",
    "unlock_*_flags",
    "update_tablet_stats_interval_ms",
    "v",
    "vmodule",
    "wall_clock_jump_detection",
};

/* Why some of the others are refused. */
static const struct refusal {
    const char *name, *reason;
} refusals[] = {
    {"*inject*", "Puku's servers inject no faults; stop or pause one instead"},
    {"txn_schedule_background_tasks", "Puku's servers inject no faults, and finish every commit"},
    {"*token*", "Puku has no tokens"},
    {"*tls*", "Puku has no TLS"},
    {"rpc_encrypt*", "Puku has no TLS"},
    {"rpc_authentication", "Puku does not authenticate"},
    {"*_acl", "Puku does not control access"},
    {"*access_control", "Puku does not control access"},
    {"master_client_location_*", "only leaders serve scans, so clients have no location"},
    {"*", "Puku has no such setting"},
};

struct kudu_flag {
    const char *name, *value; /* With underscores; a switch's value is "true" or "false". */
};

static bool is_named(struct kudu_flag flag, const char *pattern) {
    return fnmatch(pattern, flag.name, 0) == 0;
}

static bool has_value(struct kudu_flag flag, const char *value) {
    static const char *const yes[] = {"true", "t", "yes", "y", "1"};
    static const char *const no[] = {"false", "f", "no", "n", "0"};
    struct slice given = slice_of_text(flag.value);
    if (strcmp(value, "true") == 0) return text_index(given, yes, COUNT_OF(yes)) >= 0;
    if (strcmp(value, "false") == 0) return text_index(given, no, COUNT_OF(no)) >= 0;
    return text_is(given, value);
}

static struct kudu_flag parse(const char *text, struct arena *arena) {
    text += strspn(text, "-");
    size_t size = strcspn(text, "=");
    char *name = arena_text(arena, slice_of(text, size));
    for (char *dash; (dash = strchr(name, '-'));) *dash = '_';
    if (text[size]) return (struct kudu_flag){name, text + size + 1};
    if (strncmp(name, "no", 2) == 0) return (struct kudu_flag){name + 2, "false"};
    return (struct kudu_flag){name, "true"};
}

/* Takes a flag that leaves Puku as it is, and refuses any other. */
static struct error *tolerate(struct kudu_flag flag) {
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        if (is_named(flag, facts[i].name) && has_value(flag, facts[i].value)) return NULL;
    for (size_t i = 0; i < COUNT_OF(internals) && !is_named(flag, "*inject*"); i++) {
        if (!is_named(flag, internals[i])) continue;
        print_note("ignoring --%s, which tunes Kudu's internals", flag.name);
        return NULL;
    }
    const struct refusal *refusal = refusals;
    while (!is_named(flag, refusal->name)) refusal++;
    return error_new(ERR_UNSUPPORTED, "--%s=%s is not supported: %s", flag.name, flag.value,
                     refusal->reason);
}

/* Removes the flags that start with prefix, then adds prefix and value, if there is a value. */
static void replace(struct translation *out, bool of_master, const char *prefix,
                    const char *value) {
    __typeof__(out->master) *flags = of_master ? &out->master : &out->tserver;
    for (size_t i = flags->count; i-- > 0;)
        if (strncmp(flags->items[i], prefix, strlen(prefix)) == 0) VEC_ERASE(flags, i, 1);
    if (value) VEC_PUSH(flags, arena_format(out->arena, "%s%s", prefix, value));
}

static bool is_count(const char *text) {
    return text[0] > '0' && !text[strspn(text, "0123456789")];
}

static struct error *translate_setting(struct translation *out, const struct setting *setting,
                                       struct kudu_flag flag) {
    if (!is_count(flag.value))
        return error_new(ERR_INVALID, "--%s takes a number above 0, not %s", flag.name,
                         excerpt(slice_of_text(flag.value)).text);
    replace(out, setting->home != TSERVER, arena_format(out->arena, "--%s=", setting->puku),
            arena_format(out->arena, "%s%s", flag.value, setting->unit));
    return NULL;
}

static struct error *translate_feature(struct translation *out, const struct feature *feature,
                                       struct kudu_flag flag) {
    bool wanted = has_value(flag, "true");
    if (!wanted && !has_value(flag, "false"))
        return error_new(ERR_INVALID, "--%s takes true or false, not %s", flag.name,
                         excerpt(slice_of_text(flag.value)).text);
    replace(out, true, arena_format(out->arena, "--without=%s", feature->puku), wanted ? NULL : "");
    return NULL;
}

/* The harness names a script of Kudu's, and gives it "--map /rack:servers" for each location. */
static struct error *translate_locations(struct translation *out, struct kudu_flag flag) {
    static const char map[] = " --map ";
    out->racks.count = 0;
    for (const char *rest = flag.value; (rest = strstr(rest, map));) {
        rest += strlen(map);
        char *rack = arena_text(out->arena, slice_of(rest, strcspn(rest, " ")));
        char *colon = strrchr(rack, ':');
        if (!colon || !is_count(colon + 1))
            return error_new(ERR_INVALID, "location %s is not of the form /NAME:SERVERS",
                             excerpt(slice_of_text(rack)).text);
        *colon = '\0';
        for (size_t n = strtoul(colon + 1, NULL, 10); n > 0 && out->racks.count < MAX_RACKS; n--)
            VEC_PUSH(&out->racks, rack);
    }
    if (out->racks.count) return NULL;
    return error_new(ERR_UNSUPPORTED,
                     "--%s is not supported: Puku runs no script; use the harness's locations",
                     flag.name);
}

struct error *kudu_flag_translate(struct translation *out, bool of_master, const char *text) {
    struct kudu_flag flag = parse(text, out->arena);
    /* Kudu's two servers share most flags, and one that is meant for the other does nothing. */
    for (const struct setting *each = settings; each < settings + COUNT_OF(settings); each++)
        if (is_named(flag, each->kudu))
            return (each->home == MASTER) == of_master ? translate_setting(out, each, flag) : NULL;
    for (const struct feature *each = features; each < features + COUNT_OF(features); each++)
        if (is_named(flag, each->kudu))
            return of_master ? translate_feature(out, each, flag) : NULL;
    if (of_master && is_named(flag, "location_mapping_cmd")) return translate_locations(out, flag);
    return tolerate(flag);
}

struct error *kudu_flag_set(const char *name, const char *value) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct kudu_flag flag = parse(arena_format(&arena, "%s=%s", name, value), &arena);
    bool translated = false;
    for (size_t i = 0; i < COUNT_OF(settings); i++) translated |= is_named(flag, settings[i].kudu);
    for (size_t i = 0; i < COUNT_OF(features); i++) translated |= is_named(flag, features[i].kudu);
    if (!translated) return tolerate(flag);
    return error_new(ERR_UNSUPPORTED,
                     "changing --%s of a running server is not supported; give it to the cluster's "
                     "builder",
                     flag.name);
}

void translation_release(struct translation *translation) {
    VEC_RELEASE(&translation->master);
    VEC_RELEASE(&translation->tserver);
    VEC_RELEASE(&translation->racks);
}
