/* xml.h: S3's small XML documents, read as the list of their elements. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct xml_element {
    const struct xml_element *next; /* The one that starts next, at any depth. */
    struct xml_element *parent;
    size_t depth;
    const char *name;
    const char *text; /* "" if it holds other elements. */
};

/* Gives the root. A document type, and with it any entity of the sender's, is refused. */
MUST_USE struct error *xml_parse(struct slice document, struct arena *arena,
                                 const struct xml_element **root);

/* The first child of that name, or the next sibling of the same name; or NULL. */
const struct xml_element *xml_child(const struct xml_element *parent, const char *name);
const struct xml_element *xml_sibling(const struct xml_element *element);
const char *xml_text(const struct xml_element *parent, const char *name); /* Or "". */

#define XML_EACH(child, parent, name)                                                              \
    for (const struct xml_element *child = xml_child(parent, name); child;                         \
         child = xml_sibling(child))
