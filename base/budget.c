#include "base/budget.h"

#include "base/error.h"

bool budget_try(struct budget *budget, size_t size) {
    /* Two threads may both pass and overshoot by one request each, which a limit can bear. */
    for (const struct budget *level = budget; level; level = level->parent)
        if (size > level->limit || budget_used(level) > level->limit - size) return false;
    budget_charge(budget, size);
    return true;
}

void budget_charge(struct budget *budget, size_t size) {
    for (; budget; budget = budget->parent)
        atomic_fetch_add_explicit(&budget->used, size, memory_order_relaxed);
}

void budget_refund(struct budget *budget, size_t size) {
    for (; budget; budget = budget->parent)
        CHECK(atomic_fetch_sub_explicit(&budget->used, size, memory_order_relaxed) >= size);
}
