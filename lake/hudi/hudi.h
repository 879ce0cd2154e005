/* hudi.h: a lake table as an Apache Hudi merge-on-read table of version 6. docs/hudi.md has what
 * readers see. */
#pragma once

#include "lake/format.h"

extern const struct lake_format hudi_format;
