/* Preloaded into a process, this keeps what a disk would be sure to hold after a power cut: what was synced.
 *
 * For each inode N, the folder POWER_DISK gets the file `N`: a file's bytes, or a folder's entries as lines of
 * "inode kind name". It also gets the hard link `N.now`, so that no other file is given that number.
 * test_power_loss.py rebuilds the data folder from them.
 *
 * POWER_CUT_AT kills the process as it begins its nth sync. With POWER_IGNORE_SYNCS, the disk keeps nothing.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long syncs;

static void pin(int folder, const char *path, int disk, unsigned long inode) {
    char name[32];
    snprintf(name, sizeof name, "%lu.now", inode);
    if (linkat(folder, path, disk, name, AT_SYMLINK_FOLLOW)) { /* It is pinned already, or a folder, or gone. */ }
}

static void keep_entries(int folder, int disk, int kept) {
    DIR *entries = fdopendir(openat(folder, ".", O_RDONLY));
    for (struct dirent *entry; (entry = readdir(entries));) {
        struct stat status;
        if (fstatat(folder, entry->d_name, &status, 0)) continue;
        pin(folder, entry->d_name, disk, status.st_ino);
        dprintf(kept, "%lu %c %s\n", (unsigned long)status.st_ino, S_ISDIR(status.st_mode) ? 'd' : 'f', entry->d_name);
    }
    closedir(entries);
}

static void keep(int file) {
    struct stat status;
    char name[32];
    int disk = open(getenv("POWER_DISK"), O_RDONLY);
    int kept = openat(disk, "part", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (kept < 0 || fstat(file, &status)) abort();
    if (S_ISDIR(status.st_mode)) {
        keep_entries(file, disk, kept);
    } else {
        snprintf(name, sizeof name, "/proc/self/fd/%d", file);
        pin(AT_FDCWD, name, disk, status.st_ino);
        off_t offset = 0;
        for (ssize_t sent; (sent = sendfile(kept, file, &offset, 1 << 30));)
            if (sent < 0) abort();
    }
    snprintf(name, sizeof name, "%lu", (unsigned long)status.st_ino);
    if (renameat(disk, "part", disk, name)) abort();
    close(kept);
    close(disk);
}

int fsync(int file) {
    pthread_mutex_lock(&lock);
    const char *cut_at = getenv("POWER_CUT_AT");
    if (cut_at && ++syncs == atol(cut_at)) raise(SIGKILL);
    if (!getenv("POWER_IGNORE_SYNCS")) keep(file);
    pthread_mutex_unlock(&lock);
    return 0;
}

int fdatasync(int file) { return fsync(file); }
