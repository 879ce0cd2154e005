/* location.c: from what a user types to the one spelling that goes into a lake table's metadata. */
#include <strings.h>

#include "base/text.h"
#include "base/utf8.h"
#include "lake/store/store.h"

enum { MAX_LOCATION_BYTES = 900, MAX_BUCKET_BYTES = 255 };

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

static const struct scheme {
    const char *typed, *spelled;
    const struct store_ops *ops;
    uint16_t default_port;
    bool uses_tls;
} schemes[] = {
    {"file://", "", &folder_store, 0, false},
    {"s3://", "s3://", &s3_store, 0, false},
    {"s3a://", "s3://", &s3_store, 0, false},
    {"webhdfs://", "webhdfs://", &hdfs_store, 9870, false},
    {"swebhdfs://", "swebhdfs://", &hdfs_store, 9871, true},
};

static bool is_printable(const char *text) {
    for (const char *at = text; *at; at++)
        if ((uint8_t)*at < ' ' || *at == 0x7f) return false;
    return utf8_is_valid(slice_of_text(text));
}

static bool consists_of(const char *text, const char *characters) {
    return text[0] && text[strspn(text, characters)] == '\0';
}

bool is_plain_path(const char *path) {
    if (!path[0] || path[strlen(path) - 1] == '/') return false;
    for (struct slice rest = slice_of_text(path); rest.size;) {
        struct slice part = slice_take_until(&rest, '/');
        if (part.size == 0 || slice_is(part, ".") || slice_is(part, "..")) return false;
    }
    return is_printable(path);
}

static struct error *spell_path(const char *text, struct arena *arena, const char **out) {
    *out = "";
    for (struct slice rest = slice_of_text(text); rest.size;) {
        struct slice part = slice_take_until(&rest, '/');
        if (slice_is(part, "..")) return error_new(ERR_INVALID, "write it without \"..\"");
        if (part.size && !slice_is(part, "."))
            *out = arena_format(arena, "%s/%.*s", *out, SLICE_ARGS(part));
    }
    return NULL;
}

static struct error *check_folder(const struct location *location) {
    if (location->authority[0])
        return error_new(ERR_INVALID, "file:// takes an absolute path, as in file:///data/lake");
    return location->path[0] ? NULL : error_new(ERR_INVALID, "name a folder below the root");
}

static struct error *check_bucket(const char *name) {
    if (consists_of(name, NAME_CHARACTERS) && name[0] != '.' && strlen(name) <= MAX_BUCKET_BYTES)
        return NULL;
    return error_new(ERR_INVALID, "a bucket's name must follow s3://; the address of a server "
                                  "goes in AWS_ENDPOINT_URL");
}

static struct error *spell_host(const char **host, uint16_t default_port, struct arena *arena) {
    struct address address;
    if (!consists_of(*host, NAME_CHARACTERS ":[]"))
        return error_new(ERR_INVALID, "name the NameNode, as in webhdfs://namenode:9870/lake");
    TRY(address_parse(slice_of_text(*host), default_port, &address));
    *host = arena_format(arena, "%s", address_format(&address).text);
    return NULL;
}

static struct error *refuse_scheme(const char *text) {
    if (strncasecmp(text, "hdfs://", strlen("hdfs://")) == 0)
        return error_new(ERR_INVALID, "HDFS is reached through the NameNode's HTTP port, as in "
                                      "webhdfs://namenode:9870/lake");
    return error_new(ERR_INVALID,
                     "give an absolute path, s3://bucket/prefix or webhdfs://host:port/path");
}

static struct error *take_apart(const char *text, struct arena *arena, struct location *out) {
    const struct scheme *scheme = text[0] == '/' ? &schemes[0] : NULL;
    for (size_t i = 0; !scheme && i < COUNT_OF(schemes); i++) {
        size_t size = strlen(schemes[i].typed);
        if (strncasecmp(text, schemes[i].typed, size) != 0) continue;
        scheme = &schemes[i];
        text += size;
    }
    if (!scheme) return refuse_scheme(text);

    size_t size = strcspn(text, "/");
    *out = (struct location){.ops = scheme->ops,
                             .authority = arena_text(arena, slice_of(text, size)),
                             .uses_tls = scheme->uses_tls};
    TRY(spell_path(text + size, arena, &out->path));
    if (out->ops == &folder_store) TRY(check_folder(out));
    if (out->ops == &s3_store) TRY(check_bucket(out->authority));
    if (out->ops == &hdfs_store) TRY(spell_host(&out->authority, scheme->default_port, arena));
    out->text = arena_format(arena, "%s%s%s", scheme->spelled, out->authority, out->path);
    return NULL;
}

/* As in s3://key:secret@bucket, where the secret may well hold a slash. */
static bool has_credentials(const char *text) {
    const char *after_scheme = text[0] == '/' ? NULL : strstr(text, "://");
    if (!after_scheme) return false;
    const char *authority = after_scheme + strlen("://");
    size_t size = strcspn(authority, ":@/");
    if (authority[size] != ':') return authority[size] == '@';
    const char *after_port = authority + size + 1 + strspn(authority + size + 1, "0123456789");
    bool is_port = after_port > authority + size + 1 && *after_port == '/';
    return !is_port && strchr(authority, '@');
}

struct error *location_parse(const char *text, struct arena *arena, struct location *out) {
    if (has_credentials(text))
        return error_new(ERR_INVALID, "a location may not hold credentials: set AWS_ACCESS_KEY_ID "
                                      "and AWS_SECRET_ACCESS_KEY, or HADOOP_USER_NAME");
    if (strlen(text) > MAX_LOCATION_BYTES || !is_printable(text))
        return error_new(ERR_INVALID, "a location must be printable UTF-8 of at most %d bytes",
                         MAX_LOCATION_BYTES);
    return error_wrap(take_apart(text, arena, out), "\"%s\" is not a location", text);
}

struct error *objects_location(const char *text, struct arena *arena, const char **out) {
    struct location location = {0};
    TRY(location_parse(text, arena, &location));
    *out = location.text;
    return NULL;
}
