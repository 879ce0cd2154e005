/* examine_contents.h: the part of `puku cluster check` that reads every replica. */
#pragma once

#include "master/check/examine.h"

/* After examine_tablets: has the working replicas of each tablet sum their rows, all at one
 * timestamp. */
MUST_USE struct error *examine_contents(const struct examiner *examiner);
