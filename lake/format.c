#include "lake/format.h"

#include "lake/hudi/hudi.h"
#include "lake/iceberg/iceberg.h"

const struct lake_format *lake_format_of(enum lake_format_kind kind) {
    switch (kind) {
    case LAKE_ICEBERG: return &iceberg_format;
    case LAKE_HUDI: return &hudi_format;
    }
    UNREACHABLE();
}
