/* agenda.h: which step a keeper takes next. Threads: the master's loop. */
#pragma once

#include "master/lake/keeper.h"

void agenda_begin_step(struct keeper *keeper);         /* Between steps, if one is due. */
uint64_t agenda_delay_ms(const struct keeper *keeper); /* Until it should look again. */
