/* budget.h: a count of bytes in use against a limit. Work that can wait asks first; work that must
 * go on (applying a committed entry) charges regardless, and new requests feel it. Budgets nest:
 * a charge counts against the parent too. Threads: any. */
#pragma once

#include <stdatomic.h>

#include "base/macros.h"

struct budget {
    struct budget *parent;
    size_t limit;
    atomic_size_t used;
};

/* Charges size unless that would pass this limit or an ancestor's. */
MUST_USE bool budget_try(struct budget *budget, size_t size);
void budget_charge(struct budget *budget, size_t size);
void budget_refund(struct budget *budget, size_t size);

static inline size_t budget_used(const struct budget *budget) {
    return atomic_load_explicit(&budget->used, memory_order_relaxed);
}
