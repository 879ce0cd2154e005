/* disk.c: a simulated process's file calls. A path leads to the disk with the longest mount point
 * that it starts with. Once the process is dead they all fail, which unwinds whatever code it still
 * has on the stack. */
#include <errno.h>

#include "base/sim/inode.h"

struct open_file {
    struct file file;
    struct link link;
    struct process *process;
    struct inode *inode; /* NULL once the process is dead. */
    struct sim_disk *disk;
    uint64_t wipes; /* The disk's, when it was opened. */
    char *path;
    bool writable;
};

/* Where a path leads. folder is NULL if a parent is missing, inode if the last name is. */
struct place {
    struct inode *folder, *inode;
    struct slice name;
};

static const struct slice no_name;

struct sim_disk *sim_disk_at(struct sim_machine *machine, const char *path) {
    struct sim_disk *best = machine->disks.items[0];
    for (size_t i = 1; i < machine->disks.count; i++) {
        struct sim_disk *disk = machine->disks.items[i];
        size_t size = strlen(disk->mount);
        if (strncmp(path, disk->mount, size) != 0 || (path[size] && path[size] != '/')) continue;
        if (size > strlen(best->mount)) best = disk;
    }
    return best;
}

static struct place look_up(struct sim_machine *machine, const char *path) {
    struct sim_disk *disk = sim_disk_at(machine, path);
    struct place place = {.inode = disk->root};
    path += strlen(disk->mount);
    for (size_t size; *path; path += size + (path[size] == '/')) {
        size = strcspn(path, "/");
        if (size == 0 || (size == 1 && *path == '.')) continue;
        if (!place.inode || !place.inode->is_folder) return (struct place){0};
        place.folder = place.inode;
        place.name = slice_of(path, size);
        place.inode = map_get(&place.folder->names, place.name);
    }
    return place;
}

static struct error *check_alive(const struct process *process) {
    return process->dead ? error_new(ERR_IO, "the process has crashed") : NULL;
}

/* Each kind of call meets the delays and faults of those before it, too. */
enum access { LOOK, READ, CHANGE, SYNC };

static bool hangs(const struct sim_disk *disk, enum access access) {
    return disk->state == SIM_DISK_HUNG || (disk->state == SIM_DISK_SYNCS_HANG && access == SYNC);
}

static struct error *begin_on(struct process *process, struct sim_disk *disk, enum access access,
                              const char *path) {
    struct sim *sim = process->sim;
    TRY(check_alive(process));
    if (access == SYNC)
        sim_yield(sim, sim->delays.sync_us);
    else if (access >= READ && random_one_in(&sim->random, 8))
        sim_yield(sim, sim->delays.job_us);
    while (hangs(disk, access) && sim_hang(sim)) continue;
    TRY(check_alive(process));
    if (access >= CHANGE && process->file_calls_left && --process->file_calls_left == 0) {
        sim->counts.crashes_in_file_calls++;
        sim_crash(process->machine, process->planned_crash);
    }
    TRY(check_alive(process));
    if (disk->state == SIM_DISK_FAILED) return error_from_errno(EIO, "could not use %s", path);
    if (disk->state == SIM_DISK_READ_ONLY && access >= CHANGE)
        return error_from_errno(EROFS, "could not change %s", path);
    return NULL;
}

static struct error *begin(struct process *process, enum access access, const char *path) {
    TRY(check_alive(process));
    return begin_on(process, sim_disk_at(process->machine, path), access, path);
}

static struct error *begin_file(struct open_file *file, enum access access) {
    TRY(begin_on(file->process, file->disk, access, file->path));
    if (file->wipes == file->disk->wipes) return NULL;
    return error_from_errno(EIO, "could not use %s", file->path);
}

static struct error *injected(struct process *process, enum sim_file_call call, const char *path) {
    struct sim_machine *machine = process->machine;
    return machine->fault ? machine->fault(machine->fault_arg, call, path) : NULL;
}

/* Open files */

static struct open_file *open_file_of(struct file *file) {
    return CONTAINER_OF(file, struct open_file, file);
}

static struct error *read_file(struct file *handle, uint64_t offset, void *out, size_t size) {
    struct open_file *file = open_file_of(handle);
    TRY(begin_file(file, READ));
    TRY(injected(file->process, SIM_READ, file->path));
    const struct buffer *bytes = &file->inode->bytes;
    if (size == 0) return NULL;
    if (offset > bytes->size || size > bytes->size - offset)
        return error_new(ERR_CORRUPT, "could not read %s: the file ends early", file->path);
    memcpy(out, bytes->data + offset, size);
    return NULL;
}

static uint64_t space_left(const struct sim_disk *disk) {
    return disk->size - MIN(disk->used, disk->size);
}

static struct error *write_file(struct file *handle, uint64_t offset, struct slice bytes) {
    struct open_file *file = open_file_of(handle);
    struct sim *sim = file->process->sim;
    TRY(begin_file(file, CHANGE));
    if (!file->writable) return error_from_errno(EBADF, "could not write %s", file->path);
    struct error *err = injected(file->process, SIM_WRITE, file->path);
    if (err) bytes.size = random_below(&sim->random, bytes.size);
    uint64_t limit = inode_space(file->inode) + space_left(file->disk);
    if (offset + bytes.size > limit) {
        bytes.size = limit - MIN(offset, limit);
        if (!err) err = error_from_errno(ENOSPC, "could not write %s", file->path);
    }
    inode_write(file->inode, offset, bytes);
    sim_record(sim, bytes);
    return err;
}

static struct error *sync_file(struct file *handle) {
    struct open_file *file = open_file_of(handle);
    struct error *err = begin_file(file, SYNC);
    if (file->process->dead) return err;
    if (!err) err = injected(file->process, SIM_SYNC, file->path);
    if (err)
        file->inode->unsaved.count = 0;
    else
        inode_sync(file->inode);
    return err;
}

static struct error *measure_file(struct file *handle, uint64_t *size) {
    struct open_file *file = open_file_of(handle);
    TRY(begin_file(file, LOOK));
    *size = file->inode->bytes.size;
    return NULL;
}

static struct error *truncate_file(struct file *handle, uint64_t size) {
    struct open_file *file = open_file_of(handle);
    TRY(begin_file(file, CHANGE));
    if (!file->writable) return error_from_errno(EBADF, "could not truncate %s", file->path);
    TRY(injected(file->process, SIM_WRITE, file->path));
    inode_reserve(file->inode, 0);
    inode_resize(file->inode, size);
    return NULL;
}

static struct error *reserve_file(struct file *handle, uint64_t size) {
    struct open_file *file = open_file_of(handle);
    TRY(begin_file(file, CHANGE));
    if (size > inode_space(file->inode) + space_left(file->disk))
        return error_from_errno(ENOSPC, "could not reserve space for %s", file->path);
    inode_reserve(file->inode, MAX(size, file->inode->reserved));
    return NULL;
}

static void drop_file(struct open_file *file) {
    list_remove(&file->process->files, &file->link);
    inode_unref(file->inode);
    file->inode = NULL;
}

static void close_file(struct file *handle) {
    struct open_file *file = open_file_of(handle);
    if (file->inode) drop_file(file);
    free(file->path);
    free(file);
}

void sim_drop_files(struct process *process) {
    LIST_EACH (file, &process->files, struct open_file, link) drop_file(file);
}

/* Names */

static struct inode *create(struct place place, bool is_folder) {
    struct inode *inode = inode_new(place.folder->disk, is_folder);
    inode_change_names(place.folder, no_name, place.name, inode);
    inode->refs--; /* The folder's references are the only ones. */
    return inode;
}

static struct error *open_path(struct env *env, const char *path, enum file_mode mode,
                               struct file **out) {
    static const struct file_ops ops = {read_file,     write_file,   sync_file, measure_file,
                                        truncate_file, reserve_file, close_file};
    struct process *process = loop_of(env)->process;
    bool creates = mode != FILE_READ && mode != FILE_WRITE;
    TRY(begin(process, creates ? CHANGE : READ, path));
    struct place place = look_up(process->machine, path);
    if (!place.inode && place.folder && creates) place.inode = create(place, false);
    if (!place.inode || place.inode->is_folder)
        return error_from_errno(place.inode ? EISDIR : ENOENT, "could not open %s", path);
    if (creates) {
        inode_reserve(place.inode, 0);
        inode_resize(place.inode, 0);
    }

    struct open_file *file = NEW(struct open_file, .file = {.ops = &ops}, .process = process,
                                 .inode = inode_ref(place.inode), .disk = place.inode->disk,
                                 .wipes = place.inode->disk->wipes, .path = xstrdup(path),
                                 .writable = mode != FILE_READ);
    list_push(&process->files, &file->link);
    *out = &file->file;
    return NULL;
}

static struct error *rename_path(struct env *env, const char *from, const char *to) {
    struct process *process = loop_of(env)->process;
    TRY(begin(process, CHANGE, from));
    struct place old = look_up(process->machine, from), new = look_up(process->machine, to);
    if (!old.inode || !old.folder || !new.folder)
        return error_from_errno(ENOENT, "could not rename %s to %s", from, to);
    if (old.folder->disk != new.folder->disk)
        return error_from_errno(EXDEV, "could not rename %s to %s", from, to);
    if (new.inode && map_count(&new.inode->names))
        return error_from_errno(ENOTEMPTY, "could not rename %s to %s", from, to);
    bool same_folder = old.folder == new.folder;
    inode_change_names(new.folder, same_folder ? old.name : no_name, new.name, old.inode);
    if (!same_folder) inode_change_names(old.folder, old.name, no_name, NULL);
    return NULL;
}

static struct error *link_path(struct env *env, const char *from, const char *to) {
    struct process *process = loop_of(env)->process;
    TRY(begin(process, CHANGE, to));
    struct place old = look_up(process->machine, from), new = look_up(process->machine, to);
    int refusal = !old.inode || !new.folder             ? ENOENT
                  : new.inode                           ? EEXIST
                  : old.inode->is_folder                ? EPERM
                  : old.inode->disk != new.folder->disk ? EXDEV
                                                        : 0;
    if (refusal) return error_from_errno(refusal, "could not make the hard link %s", to);
    inode_change_names(new.folder, no_name, new.name, old.inode);
    return NULL;
}

static struct error *remove_path(struct env *env, const char *path) {
    struct process *process = loop_of(env)->process;
    TRY(begin(process, CHANGE, path));
    struct place place = look_up(process->machine, path);
    if (!place.inode || !place.folder) return error_from_errno(ENOENT, "could not remove %s", path);
    if (map_count(&place.inode->names))
        return error_from_errno(ENOTEMPTY, "could not remove %s", path);
    inode_change_names(place.folder, place.name, no_name, NULL);
    return NULL;
}

static struct error *make_dir(struct env *env, const char *path, bool shared UNUSED) {
    struct process *process = loop_of(env)->process;
    TRY(begin(process, CHANGE, path));
    struct place place = look_up(process->machine, path);
    if (place.inode || !place.folder)
        return error_from_errno(place.inode ? EEXIST : ENOENT, "could not create %s", path);
    if (space_left(place.folder->disk) == 0)
        return error_from_errno(ENOSPC, "could not create %s", path);
    create(place, true);
    return NULL;
}

static struct error *find_folder(struct process *process, const char *path, struct inode **out) {
    TRY(begin(process, LOOK, path));
    *out = look_up(process->machine, path).inode;
    if (*out && (*out)->is_folder) return NULL;
    return error_from_errno(*out ? ENOTDIR : ENOENT, "could not open %s", path);
}

static struct error *sync_dir(struct env *env, const char *path) {
    struct process *process = loop_of(env)->process;
    struct inode *folder = NULL;
    TRY(begin(process, SYNC, path));
    TRY(find_folder(process, path, &folder));
    TRY(injected(process, SIM_SYNC, path));
    inode_sync(folder);
    return NULL;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static struct error *list_dir(struct env *env, const char *path, struct arena *arena,
                              struct names *out) {
    struct inode *folder = NULL;
    TRY(find_folder(loop_of(env)->process, path, &folder));
    *out = (struct names){ARENA_NEW(arena, const char *, map_count(&folder->names)), 0};
    MAP_EACH (entry, &folder->names) out->items[out->count++] = arena_text(arena, entry->key);
    qsort(out->items, out->count, sizeof *out->items, compare_names);
    return NULL;
}

static struct error *is_dir(struct env *env, const char *path, bool *out) {
    struct process *process = loop_of(env)->process;
    TRY(begin(process, LOOK, path));
    const struct inode *inode = look_up(process->machine, path).inode;
    if (!inode) return error_from_errno(ENOENT, "could not examine %s", path);
    *out = inode->is_folder;
    return NULL;
}

static struct error *lock_dir(struct env *env, const char *path) {
    struct process *process = loop_of(env)->process;
    struct inode *folder = NULL;
    TRY(find_folder(process, path, &folder));
    if (folder->locked_by == process) return error_new(ERR_BUSY, "%s is in use", path);
    folder->locked_by = process;
    return NULL;
}

static struct error *measure_disk(struct env *env, const char *path, uint64_t *size,
                                  uint64_t *unused) {
    struct process *process = loop_of(env)->process;
    struct inode *folder = NULL;
    TRY(find_folder(process, path, &folder));
    CHECK(folder);
    *size = folder->disk->size;
    *unused = space_left(folder->disk);
    return NULL;
}

const struct disk_ops sim_disk_ops = {open_path, rename_path, link_path, remove_path, make_dir,
                                      sync_dir,  list_dir,    is_dir,    lock_dir,    measure_disk};

/* Disks */

struct sim_disk *sim_add_disk(struct sim_machine *machine, const char *mount) {
    CHECK(mount[0] == '/');
    struct sim_disk *disk = NEW(struct sim_disk, .machine = machine, .size = 1024 * GIB,
                                .mount = xstrdup(mount[1] ? mount : ""));
    disk->root = inode_new(disk, true);
    VEC_PUSH(&machine->disks, disk);
    return disk;
}

void sim_free_disks(struct sim_machine *machine) {
    VEC_EACH (disk, &machine->disks) {
        inode_unref((*disk)->root);
        free((*disk)->mount);
        free(*disk);
    }
    VEC_RELEASE(&machine->disks);
}

void sim_resize_disk(struct sim_disk *disk, uint64_t bytes) {
    disk->size = bytes;
}

uint64_t sim_disk_used(const struct sim_disk *disk) {
    return disk->used;
}

struct listing {
    struct arena *arena;
    VEC(struct sim_file) files;
};

static void list_files(struct listing *listing, const char *path, const struct inode *inode) {
    struct sim_file file = {path, inode->bytes.size, inode->rot.count > 0, 0};
    if (file.rotten) file.rot_offset = inode->rot.items[0];
    if (!inode->is_folder) VEC_PUSH(&listing->files, file);
    MAP_EACH (entry, &inode->names)
        list_files(listing, arena_format(listing->arena, "%s/%.*s", path, SLICE_ARGS(entry->key)),
                   entry->value);
}

static int compare_files(const void *a, const void *b) {
    return strcmp(((const struct sim_file *)a)->path, ((const struct sim_file *)b)->path);
}

size_t sim_list_files(struct sim_machine *machine, struct arena *arena, struct sim_file **out) {
    struct listing listing = {.arena = arena};
    VEC_EACH (disk, &machine->disks) list_files(&listing, (*disk)->mount, (*disk)->root);
    size_t count = listing.files.count;
    *out = ARENA_NEW(arena, struct sim_file, count);
    copy_bytes(*out, listing.files.items, count * sizeof **out);
    if (count) qsort(*out, count, sizeof **out, compare_files);
    VEC_RELEASE(&listing.files);
    return count;
}

/* Faults */

void sim_set_disk_state(struct sim_disk *disk, enum sim_disk_state state) {
    disk->state = state;
    if (disk->machine->process) sim_wake_hung_jobs(disk->machine->process);
}

void sim_wipe_disk(struct sim_disk *disk) {
    inode_unref(disk->root);
    disk->root = inode_new(disk, true);
    disk->wipes++;
    sim_set_disk_state(disk, SIM_DISK_SOUND);
}

void sim_set_disk_faults(struct sim_machine *machine, sim_fault_fn *fault, void *arg) {
    machine->fault = fault;
    machine->fault_arg = arg;
}

void sim_set_disk_size(struct sim_machine *machine, uint64_t bytes) {
    sim_resize_disk(machine->disks.items[0], bytes);
}

bool sim_flip_bit(struct sim_machine *machine, const char *path, uint64_t bit) {
    struct inode *file = look_up(machine, path).inode;
    if (!file || bit / 8 >= file->bytes.size) return false;
    VEC_PUSH(&file->rot, bit / 8);
    file->bytes.data[bit / 8] ^= 1U << (bit % 8);
    if (bit / 8 < file->saved_bytes.size) file->saved_bytes.data[bit / 8] ^= 1U << (bit % 8);
    return true;
}
