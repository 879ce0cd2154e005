#include "storage/codec/packed.h"

#include "base/bitmap.h"
#include "storage/codec/kernels.h"

/* Division without a remainder is a shift and a multiplication by the inverse modulo 2^64. */
struct divisor {
    unsigned shift;
    uint64_t inverse;
};

static struct divisor divisor_of(uint64_t step) {
    unsigned shift = (unsigned)__builtin_ctzll(step);
    uint64_t odd = step >> shift, inverse = odd;
    for (int i = 0; i < 5; i++) inverse *= 2 - odd * inverse; /* Each doubles the correct bits. */
    return (struct divisor){shift, inverse};
}

/* What is not a multiple of the divisor gives more than any multiple does. */
static inline uint64_t divide(uint64_t value, struct divisor divisor) {
    uint64_t product = value * divisor.inverse;
    return product >> divisor.shift | product << (-divisor.shift % 64);
}

static uint64_t gcd(uint64_t a, uint64_t b) {
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* The greatest common divisor of the values' distances from base. It is usually found to be 1
 * within a few values, and otherwise costs a multiplication for each. */
static uint64_t common_step(const int64_t *values, size_t count, uint64_t base, uint64_t range) {
    uint64_t step = range;
    for (size_t i = 0; step > 1 && i < count;) {
        struct divisor divisor = divisor_of(step);
        uint64_t highest = range / step;
        while (i < count && divide((uint64_t)values[i] - base, divisor) <= highest) i++;
        if (i < count) step = gcd(step, (uint64_t)values[i] - base);
    }
    return MAX(step, 1);
}

struct packed packed_plan(const int64_t *values, size_t count, int64_t min, int64_t max) {
    uint64_t range = (uint64_t)max - (uint64_t)min;
    uint64_t step = common_step(values, count, (uint64_t)min, range);
    return (struct packed){
        .base = (uint64_t)min, .step = step, .width = packed_width(range / step)};
}

/* Stores a whole word after every code, so that the loop has no branch. */
static inline void pack(const int64_t *values, size_t count, uint64_t base, struct divisor divisor,
                        unsigned width, uint8_t *to) {
    uint64_t pending = 0;
    unsigned filled = 0;
    for (size_t i = 0; i < count; i++) {
        pending |= divide((uint64_t)values[i] - base, divisor) << filled;
        store_u64(to, pending);
        filled += width;
        to += filled / 8;
        pending >>= filled & ~7U;
        filled %= 8;
    }
}

void packed_write(const struct packed *plan, const int64_t *values, size_t count,
                  struct buffer *out) {
    put_u8(out, (uint8_t)plan->width);
    put_varint(out, plan->base << 1 ^ -(plan->base >> 63));
    put_varint(out, plan->step);
    if (plan->width == 0) return;

    size_t size = bitmap_size(count * plan->width);
    uint8_t *to = buffer_reserve(out, size + sizeof(uint64_t));
    out->size += size;
    struct divisor divisor = divisor_of(plan->step);
    if (plan->width == 64)
        for (size_t i = 0; i < count; i++)
            store_u64(to + 8 * i, divide((uint64_t)values[i] - plan->base, divisor));
    else if (plan->step == 1)
        pack(values, count, plan->base, (struct divisor){0, 1}, plan->width, to);
    else
        pack(values, count, plan->base, divisor, plan->width, to);
}

struct packed packed_read(struct reader *in, size_t count) {
    struct packed packed = {.width = read_u8(in)};
    uint64_t zigzag = read_varint(in);
    packed.base = zigzag >> 1 ^ -(zigzag & 1);
    packed.step = read_varint(in);
    in->overrun |= packed.step == 0 || (packed.width > 56 && packed.width != 64);
    packed.codes = in->rest.data;
    read_bytes(in, bitmap_size(count * packed.width));
    return packed;
}

void packed_filter(const struct packed *packed, size_t count, int64_t low, int64_t high,
                   struct selection *selection) {
    int64_t base = (int64_t)packed->base;
    uint64_t first = low > base ? ((uint64_t)low - packed->base - 1) / packed->step + 1 : 0;
    uint64_t last = ((uint64_t)high - packed->base) / packed->step;
    if (high < base)
        *selection = (struct selection){0};
    else
        packed_keep_codes(packed, count, first, MIN(last, packed_highest_code(packed)), selection);
}

void packed_keep_codes(const struct packed *packed, size_t count, uint64_t first, uint64_t last,
                       struct selection *selection) {
    if (first > last)
        *selection = (struct selection){0};
    else if (last - first < packed_highest_code(packed))
        kernels->codes_between(packed, count, first, last, selection);
}
