#include "base/timestamp.h"

#include <stdio.h>
#include <time.h>

struct timestamp_text timestamp_format(uint64_t timestamp) {
    struct timestamp_text out;
    uint64_t us = timestamp_to_us(timestamp);
    struct tm utc;
    gmtime_r(&(time_t){(time_t)(us / 1000000)}, &utc);
    size_t length = strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%S", &utc);
    snprintf(out.text + length, sizeof out.text - length, ".%06uZ", (unsigned)(us % 1000000));
    return out;
}
