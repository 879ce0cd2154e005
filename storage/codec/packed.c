#include "storage/codec/packed.h"

#include "base/bitmap.h"
#include "storage/codec/kernels.h"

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
