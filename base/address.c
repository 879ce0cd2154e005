#include "base/address.h"

#include <stdio.h>

#include "base/vec.h"

static struct slice trim(struct slice text) {
    while (text.size && text.data[0] == ' ') text = slice_of(text.data + 1, text.size - 1);
    while (text.size && text.data[text.size - 1] == ' ') text.size--;
    return text;
}

static bool parse_port(struct slice text, uint16_t *port) {
    uint32_t number = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] < '0' || text.data[i] > '9') return false;
        number = number * 10 + (text.data[i] - '0');
        if (number > UINT16_MAX) return false;
    }
    *port = (uint16_t)number;
    return text.size > 0;
}

static bool host_is_plausible(struct slice host, bool bracketed) {
    for (size_t i = 0; i < host.size; i++) {
        uint8_t c = host.data[i];
        bool alphanumeric = (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
        bool ipv6_mark = bracketed && (c == ':' || c == '%');
        if (!alphanumeric && !ipv6_mark && c != '.' && c != '-' && c != '_') return false;
    }
    return host.size > 0;
}

struct error *address_parse(struct slice text, uint16_t default_port, struct address *out) {
    *out = (struct address){.port = default_port};
    struct slice host = text = trim(text);
    const uint8_t *colon = text.size ? memrchr(text.data, ':', text.size) : NULL;
    uint16_t lone_port;
    if (parse_port(text, &lone_port)) /* A resolver would take it for an IPv4 address. */
        return error_new(ERR_INVALID,
                         "\"%.*s\" is only a port; write host:port, as in 127.0.0.1:%u",
                         SLICE_ARGS(text), lone_port);
    bool ok = true;
    if (colon && text.data[text.size - 1] != ']') {
        host.size = (size_t)(colon - text.data);
        ok = parse_port(slice_of(colon + 1, text.size - host.size - 1), &out->port);
    }
    bool bracketed = host.size >= 2 && host.data[0] == '[' && host.data[host.size - 1] == ']';
    if (bracketed) host = slice_of(host.data + 1, host.size - 2);
    if (!ok || host.size >= sizeof out->host || !host_is_plausible(host, bracketed))
        return error_new(ERR_INVALID, "\"%.*s\" is not an address of the form host:port",
                         SLICE_ARGS(text));
    copy_bytes(out->host, host.data, host.size);
    return NULL;
}

struct error *address_parse_list(const char *text, uint16_t default_port, struct address **out,
                                 size_t *count) {
    VEC(struct address) list = {0};
    do {
        size_t length = strcspn(text, ",");
        struct address address;
        struct error *err = address_parse(slice_of(text, length), default_port, &address);
        if (err) {
            VEC_RELEASE(&list);
            return err;
        }
        VEC_PUSH(&list, address);
        text += length;
    } while (*text++ == ',');
    *out = list.items;
    *count = list.count;
    return NULL;
}

struct address_text address_format(const struct address *address) {
    struct address_text out;
    snprintf(out.text, sizeof out.text, strchr(address->host, ':') ? "[%s]:%u" : "%s:%u",
             address->host, address->port);
    return out;
}

bool address_equal(const struct address *a, const struct address *b) {
    return a->port == b->port && strcmp(a->host, b->host) == 0;
}
