#include "server/auth/key_source.h"

#include "base/files.h"
#include "base/http.h"
#include "base/log.h"
#include "base/mutex.h"
#include "base/text.h"

struct key_source {
    struct env *env;
    struct key_source_options options;
    struct arena arena;
    const char *name; /* For messages: a URL's path and query may hold a secret. */
    bool is_url;

    /* The loop's, and the job's while there is one. */
    struct timer timer;
    struct buffer text;    /* What keys came from. */
    struct key_set *fresh; /* NULL if the reading found that same text. */

    struct mutex lock;
    struct key_set *keys;
    bool is_reading, is_demanded;
    bool has_failed; /* The last reading. */
    uint64_t next_demand_ms;
};

static struct error *download(const struct key_source *source, struct buffer *out) {
    const char *headers[] = {"accept: application/json"};
    struct http_request request = {"GET",
                                   source->options.location,
                                   {headers, COUNT_OF(headers)},
                                   .limit = KEY_SET_MAX_BYTES,
                                   .authorities_file = source->options.authorities};
    struct http_response response CLEANUP(http_response_release) = {0};
    TRY(env_http(source->env, &request, &response));
    if (!http_succeeded(&response))
        return error_new(ERR_UNAVAILABLE, "it answered with status %u", response.status);
    put_bytes(out, buffer_slice(&response.body));
    return NULL;
}

static struct error *read_keys(void *arg) {
    struct key_source *source = arg;
    struct buffer text CLEANUP(buffer_release) = {0};
    struct error *err = source->is_url ? download(source, &text)
                                       : files_read(source->env, source->options.location,
                                                    KEY_SET_MAX_BYTES, &text);
    if (error_is(err, ERR_NOT_FOUND) && source->options.may_be_missing && !source->text.size) {
        error_free(err);
        return NULL;
    }
    TRY(err);
    if (text.size && slice_equal(buffer_slice(&text), buffer_slice(&source->text))) return NULL;
    TRY(key_set_parse(buffer_slice(&text), &source->fresh));
    source->text.size = 0;
    put_bytes(&source->text, buffer_slice(&text));
    return NULL;
}

/* Returns whether a key has gone. */
static bool take_fresh_keys(struct key_source *source) {
    struct key_set *fresh = source->fresh;
    if (!fresh) return false;
    source->fresh = NULL;
    mutex_lock(&source->lock);
    struct key_set *old CLEANUP(key_set_unref) = source->keys;
    source->keys = fresh;
    mutex_unlock(&source->lock);
    size_t gone = 0;
    for (size_t i = 0; i < old->count; i++) gone += !key_set_has(fresh, old->keys[i].fingerprint);
    log_info("trusting %zu key%s of %s to sign JWTs%s", fresh->count, fresh->count == 1 ? "" : "s",
             source->name, gone ? "; one was withdrawn, so users are checked again" : "");
    return gone > 0;
}

static void on_timer(void *arg);

static void on_read(void *arg, struct error *err) {
    struct key_source *source = arg;
    if (take_fresh_keys(source)) source->options.withdrawn(source->options.arg);
    uint64_t spacing_ms = source->is_url ? KEY_URL_SPACING_MS : KEY_FILE_REFRESH_MS;
    env_timer_start(source->env, &source->timer,
                    source->is_url && !err ? KEY_URL_REFRESH_MS : spacing_ms, on_timer, source);
    mutex_lock(&source->lock);
    bool had_failed = source->has_failed;
    source->has_failed = err != NULL;
    if (source->is_demanded) source->next_demand_ms = env_now_ms(source->env) + spacing_ms;
    source->is_reading = source->is_demanded = false;
    mutex_unlock(&source->lock);
    if (!err && had_failed) log_info("the keys of %s can be read again", source->name);
    log_failure(had_failed ? LOG_DEBUG : LOG_WARN, err,
                "could not read the keys of %s, so those read before stay in use", source->name);
}

static void start_reading(void *arg) {
    struct key_source *source = arg;
    env_timer_stop(source->env, &source->timer);
    env_work(source->env, LANE_KEYS, read_keys, on_read, source);
}

/* The lock must be held. */
static void ensure_reading(struct key_source *source) {
    if (!source->is_reading) env_post(source->env, start_reading, source);
    source->is_reading = true;
}

static void on_timer(void *arg) {
    struct key_source *source = arg;
    LOCK_SCOPE(&source->lock);
    ensure_reading(source);
}

void key_source_watch(struct key_source *source) {
    on_timer(source);
}

static const char *host_of(struct slice url, struct arena *arena) {
    struct slice host = slice_take_until(&url, '/');
    host = slice_take_until(&host, '?');
    while (host.size && memchr(host.data, '@', host.size)) slice_take_until(&host, '@');
    return arena_text(arena, host);
}

struct error *key_source_open(struct env *env, const struct key_source_options *options,
                              struct key_source **out) {
    struct slice location = slice_of_text(options->location), rest = location;
    bool is_url = slice_skip(&rest, "https://");
    if (!is_url && strstr(options->location, "://"))
        return error_new(ERR_INVALID, "keys must come from a file or an https URL");
    struct key_source *source = NEW(struct key_source, .env = env, .options = *options,
                                    .is_url = is_url, .keys = key_set_empty());
    source->options.location = arena_text(&source->arena, location);
    if (options->authorities)
        source->options.authorities = arena_format(&source->arena, "%s", options->authorities);
    source->name = is_url ? host_of(rest, &source->arena) : source->options.location;
    struct error *err = is_url ? NULL : read_keys(source);
    if (err) {
        key_source_free(source);
        return error_wrap(err, "could not read the keys of %s", options->location);
    }
    take_fresh_keys(source);
    *out = source;
    return NULL;
}

void key_source_free(struct key_source *source) {
    if (!source) return;
    key_set_unref(&source->keys);
    key_set_unref(&source->fresh);
    buffer_release(&source->text);
    arena_release(&source->arena);
    free(source);
}

struct key_set *key_source_keys(struct key_source *source) {
    LOCK_SCOPE(&source->lock);
    return key_set_ref(source->keys);
}

struct error *key_source_miss(struct key_source *source, struct error *refusal) {
    LOCK_SCOPE(&source->lock);
    if (env_now_ms(source->env) >= source->next_demand_ms) {
        source->is_demanded = true;
        ensure_reading(source);
        error_free(refusal);
        return error_new(ERR_UNAVAILABLE, "the token's key is being looked for; try again");
    }
    if (!source->has_failed) return refusal;
    /* The token may be good, and another server may know its key. */
    refusal->code = ERR_UNAVAILABLE;
    return error_wrap(refusal, "this server cannot read the keys of %s, and its log says why",
                      source->name);
}
