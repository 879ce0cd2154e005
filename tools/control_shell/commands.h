/* commands.h: the commands of Kudu's tool that its test harness and its tests run. */
#pragma once

#include "tools/command.h"

extern const struct command mini_cluster_command;
extern const struct command quiesce_start_command, quiesce_stop_command, step_down_command;
