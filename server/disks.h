/* disks.h: the state of the disk under each of a server's folders.
 *
 *     SOUND    none of the below
 *     FULL     it has less free space than its reserve, or its ballast is spent, or it has had no
 *              room yet for what a new folder needs
 *     HUNG     a file call has been out for hang_ms, or a write to the log for stall_ms
 *     FAILED   a small write and sync failed three times in a row, or the log has failed
 *
 * Only FAILED lasts until a restart. An error in any file call sets off such a probe, which tells a
 * bad file from a bad disk, and one is made every few seconds anyway.
 *
 * Each folder holds a file of ballast. It is spent when a full disk refuses a write, so that a
 * flush or a small file gets through even if another process took the last byte.
 *
 * Owner: the server. Threads: any; the work is done on the first loop. */
#pragma once

#include "server/server.h"

enum disk_state { DISK_SOUND = 1, DISK_FULL, DISK_HUNG, DISK_FAILED }; /* As in DiskReport. */

struct disk;

/* Start-up, in this order. The first two block, and the log is opened between them. */

struct disks *disks_open(struct server *server, const struct server_options *options);
void disks_take_ballast(struct disks *disks);
/* From now on the Raft host is told of the trouble that all its groups share, and changed(arg),
 * which may be NULL, runs on the first loop after any disk's state has changed. */
void disks_observe(struct disks *disks, task_fn *changed, void *arg);

struct disk *disks_data(struct disks *disks, size_t dir); /* By the identity's data folders. */
struct disk *disks_log(struct disks *disks);
size_t disks_count(const struct disks *disks); /* The data folders, and then the log's. */
struct disk *disks_at(struct disks *disks, size_t index);
void disks_report(struct disks *disks, Puku__HeartbeatRequest *request, struct arena *arena);

Puku__DiskReport *disk_report(struct disk *disk, struct arena *arena);
const char *disk_path(const struct disk *disk);
enum disk_state disk_state(const struct disk *disk);
/* NULL if it is sound. ERR_NO_SPACE, ERR_TIMEOUT or ERR_IO otherwise, naming the folder. */
MUST_USE struct error *disk_trouble(struct disk *disk);
uint64_t disk_free_bytes(const struct disk *disk);    /* As last measured. */
uint64_t disk_size(const struct disk *disk);          /* 0 if it is not known. */
uint64_t disk_reserve_bytes(const struct disk *disk); /* See struct server_options. */

/* For start-up, after disks_take_ballast */

void disk_give_up(struct disk *disk, struct error *cause); /* Takes cause. */
/* Blocks. Makes the one subfolder that its user needs. If there is no room, that is no error: the
 * disk is full until a probe has made it. */
MUST_USE struct error *disk_make_subfolder(struct disk *disk, const char *path);
