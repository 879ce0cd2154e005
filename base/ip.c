#include "base/ip.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

enum { IP_BITS = 128, V4_BITS = 32, V4_START = 12 };

static const struct ip v4_zero = {{[10] = 0xff, [11] = 0xff}};

static bool is_v4(struct ip ip) {
    return memcmp(ip.bytes, v4_zero.bytes, V4_START) == 0;
}

static bool ip_equal(struct ip a, struct ip b) {
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

bool ip_parse(const char *text, struct ip *out) {
    *out = v4_zero;
    return inet_pton(AF_INET, text, out->bytes + V4_START) == 1 ||
           inet_pton(AF_INET6, text, out->bytes) == 1;
}

bool ip_of_bytes(struct slice bytes, struct ip *out) {
    if (bytes.size != V4_BITS / 8 && bytes.size != IP_BITS / 8) return false;
    *out = v4_zero;
    memcpy(out->bytes + sizeof out->bytes - bytes.size, bytes.data, bytes.size);
    return true;
}

struct ip ip_of_socket_address(const struct sockaddr *address) {
    const uint8_t *bytes = (const uint8_t *)address;
    struct ip ip = {0};
    if (address->sa_family == AF_INET)
        ip_of_bytes(slice_of(bytes + offsetof(struct sockaddr_in, sin_addr), V4_BITS / 8), &ip);
    else if (address->sa_family == AF_INET6)
        ip_of_bytes(slice_of(bytes + offsetof(struct sockaddr_in6, sin6_addr), IP_BITS / 8), &ip);
    return ip;
}

struct ip_text ip_format(struct ip ip) {
    struct ip_text out;
    if (is_v4(ip))
        inet_ntop(AF_INET, ip.bytes + V4_START, out.text, sizeof out.text);
    else
        inet_ntop(AF_INET6, ip.bytes, out.text, sizeof out.text);
    return out;
}

bool ip_is_loopback(struct ip ip) {
    return is_v4(ip) ? ip.bytes[V4_START] == 127 : ip_equal(ip, (struct ip){{[15] = 1}});
}

static struct ip prefix_of(struct ip ip, unsigned bits) {
    for (unsigned i = bits; i < IP_BITS; i++) ip.bytes[i / 8] &= (uint8_t) ~(0x80U >> i % 8);
    return ip;
}

static bool parse_bits(const char *text, unsigned highest, unsigned *out) {
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 3 || text[digits]) return false;
    *out = (unsigned)strtoul(text, NULL, 10);
    return *out <= highest;
}

struct error *subnet_parse(const char *text, struct subnet *out) {
    struct ip_text host;
    size_t length = strcspn(text, "/");
    snprintf(host.text, sizeof host.text, "%.*s", (int)length, text);
    unsigned width = strchr(host.text, ':') ? IP_BITS : V4_BITS, bits = width;
    if (length >= sizeof host.text || !ip_parse(host.text, &out->first) ||
        (text[length] && !parse_bits(text + length + 1, width, &bits)))
        return error_new(ERR_INVALID, "\"%s\" is not a subnet, such as 10.1.0.0/16", text);
    out->prefix_bits = IP_BITS - width + bits;
    struct ip first = prefix_of(out->first, out->prefix_bits);
    if (ip_equal(first, out->first)) return NULL;
    return error_new(ERR_INVALID, "\"%s\" is not the start of a subnet: write %s/%u, or %s alone",
                     text, ip_format(first).text, bits, host.text);
}

bool subnet_contains(const struct subnet *subnet, struct ip ip) {
    return !ip_equal(ip, (struct ip){0}) && is_v4(ip) == is_v4(subnet->first) &&
           ip_equal(prefix_of(ip, subnet->prefix_bits), subnet->first);
}
