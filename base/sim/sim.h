/* sim.h: env in one thread and in virtual time. Every delay, order and loss is drawn from one seed,
 * so a seed replays exactly.
 *
 * A machine has a host name, disks, and at most one process, which is what an env stands for. A
 * process that crashes is never run again, and gets no callback to say so. Its memory is not freed:
 * whatever its pending timers, tasks, jobs, streams and listeners lead to stays reachable, with
 * what sim_keep was given, so LeakSanitizer still reports what the process had really lost.
 *
 * Jobs start after a random delay, on as few workers as a real lane has, and other work runs while
 * one waits in a file call. So a mutex held across a file call can hang a simulation.
 *
 * A test may call a process's env, and the code built on it, directly between runs. The calls
 * below may also be made from callbacks, except for those that run or free the simulation. */
#pragma once

#include "base/env.h"
#include "base/random.h"

struct sim;
struct sim_machine;
struct sim_disk;

/* Also directs log lines to stderr with the virtual time and the machine in front. */
struct sim *sim_new(uint64_t seed);
void sim_free(struct sim *sim); /* Kills the processes that are still up. */

/* Running */

void sim_run_for(struct sim *sim, uint64_t ms);
/* Runs until *flag is set, and says whether that happened within limit_ms. */
MUST_USE bool sim_run_until(struct sim *sim, const bool *flag, uint64_t limit_ms);
uint64_t sim_now_us(const struct sim *sim); /* Since sim_new. */
struct random *sim_random(struct sim *sim); /* For the test's own choices. */
/* A hash of every event so far, with its time, and of every byte sent or stored. */
uint64_t sim_trace(const struct sim *sim);

/* Typical delays. Each one is drawn at random, and a few are twenty times as long. */
struct sim_delays {
    uint64_t task_us, job_us, sync_us, network_us;
};

struct sim_delays *
sim_delays(struct sim *sim); /* To change at any time. At first 20, 200, 1000, 200. */

/* Processes see these environment variables, and none of the simulator's own. */
void sim_set_variable(struct sim *sim, const char *name, const char *value);

/* Machines. A new one is down, and its disk holds the empty folder "/". */

struct sim_machine *sim_add_machine(struct sim *sim, const char *host, size_t loops);
struct env *sim_boot(struct sim_machine *machine); /* Starts a process; gives its first loop. */
/* Resets its streams. The old name then reaches nothing, until another machine takes it. */
void sim_set_host(struct sim_machine *machine, const char *host);
bool sim_is_up(const struct sim_machine *machine);
/* Keeps an object that lives as long as env's process reachable for LeakSanitizer. */
void sim_keep(struct env *env, void *object);

enum sim_crash {
    SIM_KILL,      /* Its peers' streams are reset. Unsynced writes stay, and stay unsynced. */
    SIM_POWER_CUT, /* Its peers hear nothing, and of the unsynced writes a random part stays. */
};

/* A power cut also strikes a machine that is down. Code of the process that is under way runs on to
 * its end, but nothing that it does has any effect. */
void sim_crash(struct sim_machine *machine, enum sim_crash how);
/* Crashes in place of the process's nth call from now that changes or syncs the disk; 1 is the
 * next. 0 calls it off. */
void sim_crash_at_file_call(struct sim_machine *machine, enum sim_crash how, uint64_t nth);
/* Freezes or thaws the process, as SIGSTOP and SIGCONT do. Its clocks go on. */
void sim_pause(struct sim_machine *machine, bool paused);
/* How far its wall clock is ahead of true time. */
void sim_set_clock_offset(struct sim_machine *machine, int64_t offset_us);

/* The network. A host's name or its loopback address reaches it. Bytes that meet a cut wait for it
 * to heal, as TCP's do, and a stream that has waited for a minute fails. */

void sim_cut_link(struct sim_machine *from, struct sim_machine *to); /* In that direction only. */
void sim_isolate(struct sim_machine *machine);                       /* From all, both ways. */
void sim_heal(struct sim *sim);
void sim_reset_streams(struct sim_machine *machine); /* Both ends see ERR_NETWORK. */

/* Answers every env_http, between two delays, whatever links are cut. It is not asked for a process
 * that has crashed. As with file calls, and env_sleep_ms, only a job is ever delayed. */
typedef struct error *sim_http_fn(void *arg, struct sim_machine *from,
                                  const struct http_request *request,
                                  struct http_response *response);

void sim_set_http(struct sim *sim, sim_http_fn *answer, void *arg);
void sim_stall(struct sim *sim, uint64_t ms); /* Holds up the job that calls it, if one does. */

/* Disks */

/* Mounts an empty disk of 1 TiB at an absolute path, which is its top folder from then on. */
struct sim_disk *sim_add_disk(struct sim_machine *machine, const char *mount);
struct sim_disk *sim_disk_at(struct sim_machine *machine, const char *path); /* Never NULL. */
/* Writes that would grow its files past this fail with ERR_NO_SPACE. */
void sim_resize_disk(struct sim_disk *disk, uint64_t bytes);
uint64_t sim_disk_used(const struct sim_disk *disk);

/* A call that hangs holds up its job until the state changes or the process crashes. Only a
 * job's calls can hang: those of start-up, or of the test itself, go through. */
enum sim_disk_state {
    SIM_DISK_SOUND,
    SIM_DISK_SYNCS_HANG,
    SIM_DISK_HUNG,      /* Every call hangs. */
    SIM_DISK_READ_ONLY, /* Changes and syncs fail with ERR_IO. */
    SIM_DISK_FAILED,    /* Every call does. */
};

void sim_set_disk_state(struct sim_disk *disk, enum sim_disk_state state); /* Outlasts crashes. */
/* Replaces it with a sound and empty one of the same size. Calls on its open files fail. */
void sim_wipe_disk(struct sim_disk *disk);

struct sim_file {
    const char *path;
    uint64_t size;
    bool rotten; /* It has a bit that sim_flip_bit flipped, and that was not written since... */
    uint64_t rot_offset; /* ...in this byte, for one. */
};

/* Every file of the machine, whatever the state of its disks, sorted by path. */
size_t sim_list_files(struct sim_machine *machine, struct arena *arena, struct sim_file **out);

enum sim_file_call { SIM_READ, SIM_WRITE, SIM_SYNC };

/* Is asked before each such call, and may give the error that it fails with. A failed write may be
 * done in part. What a failed sync should have saved stays readable until the power is cut, but no
 * later sync saves it, as on Linux. */
typedef struct error *sim_fault_fn(void *arg, enum sim_file_call call, const char *path);

void sim_set_disk_faults(struct sim_machine *machine, sim_fault_fn *fault, void *arg);
void sim_set_disk_size(struct sim_machine *machine, uint64_t bytes); /* Of the disk at "/". */
/* False if the file has no such bit. */
MUST_USE bool sim_flip_bit(struct sim_machine *machine, const char *path, uint64_t bit);

/* What has happened so far, for tests that must know that their faults struck. */
struct sim_counts {
    uint64_t events, jobs, preemptions, hung_calls;
    uint64_t kills, power_cuts, crashes_in_file_calls;
    uint64_t writes_lost, writes_torn, names_lost;
    uint64_t streams, streams_refused, streams_reset, bytes_sent;
};

const struct sim_counts *sim_counts(const struct sim *sim);
