#include "tools/ingest/pipeline.h"

#include <errno.h>
#include <libgen.h>
#include <unistd.h>

#include "base/address.h"
#include "master/settings.h"
#include "model/text/value.h"
#include "tools/document.h"
#include "tools/ingest/kafka.h"
#include "tools/sql/phrases.h"

enum { DEFAULT_BUCKETS = 6, MAX_BUCKETS = 1000, MAX_TOPIC_NAME = 249 };

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})
/* What the top of the file may give for all routes. */
#define INHERITED_KEYS "format", "schema-changes", "decimals", "buckets", "replicas", "settings"

void pipeline_release(struct pipeline *pipeline) {
    for (size_t i = 0; i < pipeline->route_count; i++) route_close(&pipeline->routes[i]);
    arena_release(&pipeline->arena);
}

const struct route *pipeline_route(const struct pipeline *pipeline, const char *topic) {
    if (topic[0] == '_' && topic[1] == '_') return NULL; /* Kafka's own. */
    for (size_t i = 0; i < pipeline->route_count; i++)
        if (route_matches(&pipeline->routes[i], topic)) return &pipeline->routes[i];
    return NULL;
}

static struct entries entries_of(struct document *in, struct entry entry) {
    return document_entries(in, entry.value, entry.name, NULL);
}

/* Leaves out those whose value is a mistake, from the entries too. */
static struct pairs read_pairs(struct document *in, struct entries *entries) {
    struct pairs pairs = {ARENA_NEW(in->arena, struct pair, entries->count), 0};
    for (size_t i = 0; i < entries->count; i++) {
        struct entry entry = entries->items[i];
        const char *value = document_text(in, entry);
        if (!value) continue;
        entries->items[pairs.count] = entry;
        pairs.items[pairs.count++] = (struct pair){entry.name, value};
    }
    entries->count = pairs.count;
    return pairs;
}

static bool check_topic(struct document *in, const yaml_node_t *at, const char *topic,
                        const char *advice) {
    size_t size = 0;
    while (is_letter(topic[size]) || is_digit(topic[size]) ||
           (topic[size] && strchr("._-", topic[size])))
        size++;
    if (size && size <= MAX_TOPIC_NAME && !topic[size]) return true;
    document_fail(in, at, "%s is not a topic's name%s", excerpt(slice_of_text(topic)).text, advice);
    return false;
}

/* A route's tables */

static void read_settings(struct document *in, struct entry entry, struct route *route) {
    struct entries entries = entries_of(in, entry);
    struct pairs own = read_pairs(in, &entries), inherited = route->settings;
    route->settings.items = ARENA_NEW(in->arena, struct pair, own.count + inherited.count);
    route->settings.count = 0;
    for (size_t i = 0; i < inherited.count; i++)
        if (!entries_find(entries, inherited.items[i].name).value)
            route->settings.items[route->settings.count++] = inherited.items[i];
    for (size_t i = 0; i < own.count; i++) {
        struct setting_change change = {slice_of_text(own.items[i].name),
                                        slice_of_text(own.items[i].value)};
        document_fail_with(in, entries.items[i].key, entry.name,
                           settings_change(&(struct settings){0}, &change, 1, in->arena));
        route->settings.items[route->settings.count++] = own.items[i];
    }
}

static void read_inherited(struct document *in, struct entries keys, struct route *route) {
    int format = route->format, policy = route->policy, decimals = (int)route->decimals - 1;
    document_choice(in, entries_find(keys, "format"), "json|debezium-json|debezium", &format);
    document_choice(in, entries_find(keys, "schema-changes"), "evolve|lenient|fail", &policy);
    document_choice(in, entries_find(keys, "decimals"), "base64|text", &decimals);
    document_number(in, entries_find(keys, "buckets"), MAX_BUCKETS, &route->buckets);
    document_number(in, entries_find(keys, "replicas"), DDL_MAX_REPLICAS, &route->replicas);
    if (entries_find(keys, "replicas").value && route->replicas && route->replicas % 2 == 0)
        document_fail(in, entries_find(keys, "replicas").value, "replicas must be odd");
    read_settings(in, entries_find(keys, "settings"), route);
    route->format = format ? FORMAT_DEBEZIUM : FORMAT_JSON;
    route->is_format_given |= entries_find(keys, "format").value != NULL;
    route->policy = (enum policy)policy;
    route->decimals = (enum decimal_form)(decimals + 1);
}

/* A route's fields */

/* A field may also be called by the name that it is renamed to. */
static const char *source_name(const struct route *route, const char *name) {
    if (route_column_name(route, name) != name) return name;
    for (size_t i = 0; i < route->renames.count; i++)
        if (strcmp(route->renames.items[i].value, name) == 0) return route->renames.items[i].name;
    return name;
}

static struct words read_fields(struct document *in, struct entry entry,
                                const struct route *route) {
    struct words fields = document_words(in, entry);
    for (size_t i = 0; i < fields.count; i++) {
        const char *field = fields.items[i] = source_name(route, fields.items[i]);
        if (words_have((struct words){fields.items, i}, field))
            document_fail(in, entry.value, "%s names %s twice", entry.name,
                          excerpt(slice_of_text(field)).text);
    }
    return fields;
}

static void read_renames(struct document *in, struct entry entry, struct route *route) {
    struct entries entries = entries_of(in, entry);
    route->renames = read_pairs(in, &entries);
    for (size_t i = 0; i < entries.count; i++)
        document_fail_with(in, entries.items[i].value, entry.name,
                           name_check("column name", slice_of_text(route->renames.items[i].value)));
}

static struct declaration *declare(struct route *route, const char *name) {
    const char *field = source_name(route, name);
    const struct declaration *known = route_declaration(route, field);
    size_t index = known ? (size_t)(known - route->declarations) : route->declaration_count++;
    route->declarations[index].field = field;
    return &route->declarations[index];
}

static void read_type(struct document *in, struct entry entry, struct column *type) {
    const char *text = document_text(in, entry);
    if (!text) return;
    if (strchr(text, '(') && !strchr(text, ')')) {
        document_fail(in, entry.value, "%s is cut short; between { and }, put it in quotes",
                      node_excerpt(entry.value).text);
        return;
    }
    struct parser parser;
    parser_open(&parser, text, in->arena);
    parse_type(&parser, type);
    parse_end(&parser, "the end of the type");
    document_fail_with(in, entry.value, arena_format(in->arena, "in the type of %s", entry.name),
                       parser_close(&parser));
}

static void read_declarations(struct document *in, struct entries keys, struct route *route) {
    static const int64_t units_ns[] = {1000000000, 1000000, 1000, 1};
    struct entries types = entries_of(in, entries_find(keys, "types"));
    struct entries units = entries_of(in, entries_find(keys, "units"));
    route->declarations = ARENA_NEW(in->arena, struct declaration, types.count + units.count);
    for (size_t i = 0; i < types.count; i++)
        read_type(in, types.items[i], &declare(route, types.items[i].name)->type);
    for (size_t i = 0; i < units.count; i++) {
        int unit = 0;
        document_choice(in, units.items[i], "s|ms|us|ns", &unit);
        declare(route, units.items[i].name)->unit_ns = units_ns[unit];
    }
}

static void read_filter(struct document *in, struct entry entry, struct route *route) {
    const char *text = document_text(in, entry);
    if (!text) return;
    document_fail_with(in, entry.value, "in the filter",
                       filter_parse(text, in->arena, &route->filter));
    for (size_t i = 0; i < route->filter.field_count; i++)
        route->filter.fields[i] = source_name(route, route->filter.fields[i]);
}

/* A route's topics. Says whether they are free of mistakes. */

static bool read_topics(struct document *in, const struct pipeline *earlier, struct entry item,
                        struct entries keys, struct route *route) {
    struct entry one = entries_find(keys, "topic"), many = entries_find(keys, "topics");
    struct entry pattern = entries_find(keys, "pattern"), named = one.value ? one : many;
    if (!!one.value + !!many.value + !!pattern.value != 1) {
        document_fail(in, item.value, "a route needs one of topic, topics and pattern");
        return false;
    }
    const char *text = document_text(in, pattern);
    if (text)
        document_fail_with(in, pattern.value, "pattern", route_set_pattern(route, text, in->arena));
    route->topics = document_words(in, named);
    for (size_t i = 0; i < route->topics.count; i++) {
        const char *topic = route->topics.items[i];
        if (!check_topic(in, named.value, topic, "; give a regular expression as pattern"))
            continue;
        const struct route *taker = pipeline_route(earlier, topic);
        if (taker)
            document_fail(in, named.value, "the route on line %zu already takes topic \"%s\"",
                          taker->line, topic);
    }
    return route->pattern || route->topics.count;
}

static void read_templates(struct document *in, struct entries keys, struct route *route) {
    struct entry table = entries_find(keys, "table");
    route->table = document_text(in, table) ?: "$0";
    if (table.value) {
        document_fail_with(in, table.value, "table", route_check_template(route, route->table));
        document_fail_with(in, table.value, "table",
                           name_check("table name", slice_of_text(route->table)));
    }
    struct entries constants = entries_of(in, entries_find(keys, "set"));
    route->constants = read_pairs(in, &constants);
    for (size_t i = 0; i < constants.count; i++)
        document_fail_with(in, constants.items[i].value, "set",
                           route_check_template(route, route->constants.items[i].value));
}

static void check_key_field(struct document *in, struct entries keys, const struct route *route,
                            const char *field) {
    const struct declaration *declared = route_declaration(route, field);
    if (words_have(route->excluded, field))
        document_fail(in, entries_find(keys, "exclude").value,
                      "%s is in the key, so it cannot be excluded",
                      excerpt(slice_of_text(field)).text);
    if (declared && (declared->type.type == TYPE_BOOL || type_is_float(declared->type.type)))
        document_fail(in, entries_find(keys, "key").value, "%s is in the key, so it cannot be %s",
                      excerpt(slice_of_text(field)).text, type_name(declared->type.type));
}

static void read_route(struct document *in, const struct pipeline *earlier, struct entry item,
                       struct route *route) {
    struct entries keys =
        document_entries(in, item.value, "a route",
                         KEYS("topic", "topics", "pattern", "table", "key", "columns", "exclude",
                              "rename", "set", "types", "units", "filter", INHERITED_KEYS));
    route->line = node_line(item.value);
    if (read_topics(in, earlier, item, keys, route)) read_templates(in, keys, route);
    read_inherited(in, keys, route);
    read_renames(in, entries_find(keys, "rename"), route);
    route->key = read_fields(in, entries_find(keys, "key"), route);
    route->included = read_fields(in, entries_find(keys, "columns"), route);
    route->excluded = read_fields(in, entries_find(keys, "exclude"), route);
    read_declarations(in, keys, route);
    read_filter(in, entries_find(keys, "filter"), route);
    for (size_t i = 0; i < route->key.count; i++)
        check_key_field(in, keys, route, route->key.items[i]);
}

/* The rest */

static struct entry require(struct document *in, const yaml_node_t *owner, struct entries keys,
                            const char *name) {
    struct entry entry = entries_find(keys, name);
    if (!entry.value) document_fail(in, owner, "%s is missing", name);
    return entry;
}

static const char *read_addresses(struct document *in, struct entry entry) {
    struct words addresses = document_words(in, entry);
    const char *list = NULL;
    for (size_t i = 0; i < addresses.count; i++)
        list =
            list ? arena_format(in->arena, "%s,%s", list, addresses.items[i]) : addresses.items[i];
    return list;
}

static void check_addresses(struct document *in, struct entry entry, const char *list) {
    struct address *addresses AUTO_FREE = NULL;
    size_t count;
    if (list && !strstr(list, "://")) /* librdkafka also takes SSL://host:port. */
        document_fail_with(in, entry.value, entry.name,
                           address_parse_list(list, 1, &addresses, &count));
}

static void read_kafka(struct document *in, struct entry section, struct pipeline *pipeline) {
    if (!section.value) return;
    struct entries keys =
        document_entries(in, section.value, "kafka", KEYS("brokers", "group", "properties"));
    struct entry brokers = require(in, section.key, keys, "brokers");
    pipeline->brokers = read_addresses(in, brokers);
    check_addresses(in, brokers, pipeline->brokers);
    struct entry group = require(in, section.key, keys, "group");
    pipeline->group = document_text(in, group);
    if (pipeline->group && !pipeline->group[0]) document_fail(in, group.value, "group is empty");

    struct entry properties = entries_find(keys, "properties");
    struct entries entries = entries_of(in, properties);
    size_t known = in->mistakes.count;
    pipeline->properties = read_pairs(in, &entries);
    for (size_t i = 0; i < entries.count; i++) {
        bool from_environment = node_uses_environment(entries.items[i].value);
        document_fail_with(in, entries.items[i].key, entries.items[i].name,
                           kafka_check_property(pipeline->properties.items[i], from_environment));
    }
    if (entries.count && known == in->mistakes.count)
        document_fail_with(in, properties.key, "properties",
                           kafka_check_properties(pipeline->properties));
}

static void check_writable(struct document *in, struct entry entry, const char *path) {
    char *folder = dirname(arena_text(in->arena, slice_of_text(path)));
    if (access(path, W_OK) == 0 || (errno == ENOENT && path[0] && access(folder, W_OK) == 0))
        return;
    document_fail_with(in, entry.value, entry.name,
                       error_from_errno(errno, "cannot write %s", node_excerpt(entry.value).text));
}

static void read_dead_letters(struct document *in, struct entry section,
                              struct pipeline *pipeline) {
    struct entries keys = document_entries(in, section.value, section.name, KEYS("file", "topic"));
    struct entry file = entries_find(keys, "file"), topic = entries_find(keys, "topic");
    pipeline->dead_letter_file = document_text(in, file);
    if (pipeline->dead_letter_file) check_writable(in, file, pipeline->dead_letter_file);
    const char *name = pipeline->dead_letter_topic = document_text(in, topic);
    if (section.value && !keys.count)
        document_fail(in, section.key, "dead-letters needs a file, a topic or both");
    const struct route *taker =
        name && check_topic(in, topic.value, name, "") ? pipeline_route(pipeline, name) : NULL;
    if (taker)
        document_fail(in, topic.value, "the route on line %zu would read the dead letters again",
                      taker->line);
}

static void read_root(struct document *in, yaml_node_t *root, struct pipeline *pipeline) {
    struct entries keys = document_entries(
        in, root, "a pipeline", KEYS("kafka", "puku", "routes", "dead-letters", INHERITED_KEYS));
    if (root->type != YAML_MAPPING_NODE && in->mistakes.count) return;
    read_kafka(in, require(in, root, keys, "kafka"), pipeline);
    struct entry masters = entries_find(
        document_entries(in, entries_find(keys, "puku").value, "puku", KEYS("masters")), "masters");
    pipeline->masters = read_addresses(in, masters);
    check_addresses(in, masters, pipeline->masters);

    struct route defaults = {.buckets = DEFAULT_BUCKETS};
    read_inherited(in, keys, &defaults);
    struct entries routes = document_items(in, require(in, root, keys, "routes"));
    pipeline->routes = ARENA_NEW(in->arena, struct route, routes.count);
    for (size_t i = 0; i < routes.count; i++, pipeline->route_count++) {
        pipeline->routes[i] = defaults;
        read_route(in, pipeline, routes.items[i], &pipeline->routes[i]);
    }
    read_dead_letters(in, entries_find(keys, "dead-letters"), pipeline);
}

struct error *pipeline_parse(const char *path, struct slice text, struct pipeline *out) {
    struct document document;
    yaml_node_t *root = document_open(&document, path, text, &out->arena);
    if (root) read_root(&document, root, out);
    return document_close(&document);
}
