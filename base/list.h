/* list.h: an intrusive doubly linked list. Zero is an empty list, and a list may be moved by
 * assignment, since no link points back at it. */
#pragma once

#include "base/macros.h"

struct link {
    struct link *prev, *next;
};

struct list {
    struct link *first, *last;
    size_t count;
};

static inline void list_push(struct list *list, struct link *link) {
    *link = (struct link){.prev = list->last};
    *(list->last ? &list->last->next : &list->first) = link;
    list->last = link;
    list->count++;
}

static inline void list_remove(struct list *list, struct link *link) {
    *(link->prev ? &link->prev->next : &list->first) = link->next;
    *(link->next ? &link->next->prev : &list->last) = link->prev;
    *link = (struct link){0};
    list->count--;
}

static inline void *list_item(struct link *link, size_t offset) {
    return link ? (char *)link - offset : NULL;
}

static inline struct link *list_pop(struct list *list) {
    struct link *first = list->first;
    if (!first) return NULL;
    list->first = first->next;
    *(first->next ? &first->next->prev : &list->last) = NULL;
    *first = (struct link){0};
    list->count--;
    return first;
}

/* These give the struct that holds a link, or NULL. */
#define LIST_ITEM(link, type, member) ((type *)list_item(link, offsetof(type, member)))
#define LIST_PEEK(list, type, member) LIST_ITEM((list)->first, type, member)
#define LIST_POP(list, type, member) LIST_ITEM(list_pop(list), type, member)

/* The body may remove or free item, but no other. */
#define LIST_EACH(item, list, type, member)                                                        \
    for (type *item = LIST_PEEK(list, type, member), *item##_next;                                 \
         item && (item##_next = LIST_ITEM(item->member.next, type, member), true);                 \
         item = item##_next)
