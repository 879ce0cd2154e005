/* admin.h: puku.TabletService, by which masters create and delete replicas, and operators flush and
 * compact them. */
#pragma once

#include "tserver/shard.h"

void admin_add_service(struct tserver *tserver);
