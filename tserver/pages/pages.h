/* pages.h: a tablet server's web pages, which show only itself. */
#pragma once

#include "tserver/shard.h"

void tserver_pages_add(struct tserver *tserver);
