/* address.h: a host and a port, as people write them: "db1:7051", "127.0.0.1:7051", "[::1]:7051".
 */
#pragma once

#include "base/error.h"
#include "base/slice.h"

struct address {
    char host[254];
    uint16_t port;
};

struct address_text {
    char text[264];
};

/* Text with no port gets default_port. */
MUST_USE struct error *address_parse(struct slice text, uint16_t default_port, struct address *out);
/* A comma-separated list of at least one address. The caller frees *out. */
MUST_USE struct error *address_parse_list(const char *text, uint16_t default_port,
                                          struct address **out, size_t *count);
struct address_text address_format(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);
