/* admin.h: puku.TabletService, by which masters create, alter and delete replicas and move their
 * tablets' members, and operators flush and compact them. */
#pragma once

#include "tserver/shard.h"

void admin_add_service(struct tserver *tserver);
