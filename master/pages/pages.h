/* pages.h: a master's web pages, which show the whole cluster. Any master serves them.
 *
 *     checkup   the cluster check, run as a job        --+-- cluster.c   health, servers, tablets
 *     poll      what each tablet server is doing       --+-- tables.c    tables, and the map
 *     catalog   this master's own replica              --+-- schema.c    one table's definition */
#pragma once

#include "master/state.h"

void master_pages_add(struct master *master);
