#include "lake/store/xml.h"

#include <expat.h>
#include <limits.h>

#include "base/buffer.h"
#include "base/text.h"

struct reading {
    XML_Parser parser;
    struct arena *arena;
    struct xml_element *root, *latest, *open;
    struct buffer text;
};

static void on_start(void *arg, const char *name, const char **attributes UNUSED) {
    struct reading *reading = arg;
    struct xml_element *element = ARENA_NEW(reading->arena, struct xml_element, 1);
    *element = (struct xml_element){.parent = reading->open,
                                    .depth = reading->open ? reading->open->depth + 1 : 0,
                                    .name = arena_text(reading->arena, slice_of_text(name)),
                                    .text = ""};
    if (reading->latest)
        reading->latest->next = element;
    else
        reading->root = element;
    reading->latest = reading->open = element;
    reading->text.size = 0;
}

static void on_text(void *arg, const char *text, int size) {
    put_bytes(&((struct reading *)arg)->text, slice_of(text, (size_t)size));
}

static void on_end(void *arg, const char *name UNUSED) {
    struct reading *reading = arg;
    if (reading->open == reading->latest)
        reading->open->text = arena_text(reading->arena, buffer_slice(&reading->text));
    reading->open = reading->open->parent;
}

static void on_doctype(void *arg, const char *name UNUSED, const char *system UNUSED,
                       const char *public UNUSED, int has_subset UNUSED) {
    XML_StopParser(((struct reading *)arg)->parser, XML_FALSE);
}

struct error *xml_parse(struct slice document, struct arena *arena,
                        const struct xml_element **root) {
    /* While it completes an upload, S3 keeps the connection alive with spaces. */
    document = slice_trim(document);
    if (document.size > INT_MAX) return error_new(ERR_IO, "the answer is too long");
    struct reading reading = {.parser = XML_ParserCreate(NULL), .arena = arena};
    CHECK(reading.parser);
    XML_SetUserData(reading.parser, &reading);
    XML_SetElementHandler(reading.parser, on_start, on_end);
    XML_SetCharacterDataHandler(reading.parser, on_text);
    XML_SetStartDoctypeDeclHandler(reading.parser, on_doctype);
    struct error *err = NULL;
    if (XML_Parse(reading.parser, (const char *)document.data, (int)document.size, XML_TRUE) !=
        XML_STATUS_OK)
        err = error_new(ERR_IO, "the answer is not S3's XML (%s); is the endpoint right?",
                        XML_ErrorString(XML_GetErrorCode(reading.parser)));
    XML_ParserFree(reading.parser);
    buffer_release(&reading.text);
    *root = err ? NULL : reading.root;
    return err;
}

static const struct xml_element *find_from(const struct xml_element *first, size_t depth,
                                           const char *name) {
    for (const struct xml_element *each = first; each && each->depth >= depth; each = each->next)
        if (each->depth == depth && strcmp(each->name, name) == 0) return each;
    return NULL;
}

const struct xml_element *xml_child(const struct xml_element *parent, const char *name) {
    return find_from(parent->next, parent->depth + 1, name);
}

const struct xml_element *xml_sibling(const struct xml_element *element) {
    return find_from(element->next, element->depth, element->name);
}

const char *xml_text(const struct xml_element *parent, const char *name) {
    const struct xml_element *child = xml_child(parent, name);
    return child ? child->text : "";
}
