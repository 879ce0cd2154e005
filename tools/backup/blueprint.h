/* blueprint.h: the table that a restore creates for an image. Threads: any. */
#pragma once

#include "client/api/spec.h"
#include "tools/backup/manifest.h"

#define SETTING_LAKE_FORMAT "lake.format"

/* Whether it must wait until the rows are in. Merging would turn back a row that replaced a later
 * one, or take one for a delete; and the lake is to have no part of a table. */
bool setting_comes_last(const char *setting);
/* Whether it adds or drops ranges, which must not happen while the table is filled. */
bool setting_is_of_ranges(const char *setting);

/* All but the name, the count of replicas and those settings. Trusts nothing that a manifest may
 * hold. The plan borrows from the image; release it either way. */
MUST_USE struct error *blueprint_draw(const struct table_image *image, struct table_plan *plan);
