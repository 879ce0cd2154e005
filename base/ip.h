/* ip.h: numeric addresses of hosts, and ranges of them. Threads: any. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

/* In network order. One of IPv4 is held as ::ffff:a.b.c.d. Zero is unknown, and in no subnet. */
struct ip {
    uint8_t bytes[16];
};

struct ip_text {
    char text[46];
};

struct subnet {
    struct ip first;
    unsigned prefix_bits; /* Of the 128. */
};

struct sockaddr;

bool ip_parse(const char *text, struct ip *out);
bool ip_of_bytes(struct slice bytes, struct ip *out); /* Takes 4 or 16. */
struct ip ip_of_socket_address(const struct sockaddr *address);
struct ip_text ip_format(struct ip ip);
bool ip_is_loopback(struct ip ip);

/* "10.1.0.0/16", "fd00::/8", or one address. */
MUST_USE struct error *subnet_parse(const char *text, struct subnet *out);
bool subnet_contains(const struct subnet *subnet, struct ip ip);
