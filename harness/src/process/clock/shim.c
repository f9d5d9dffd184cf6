/* Preloaded into a server or a worker, this shifts that process's wall clock and no other clock.
 * It is linked against no C library, so the same file loads under glibc and musl. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define BILLION 1000000000

/* A file shared with the harness. The offset changes only while `shifted` is 0, so no reader sees
 * half of it. */
struct control {
    int64_t offset_ns;
    uint8_t shifted;
    uint8_t attached;
};

static volatile struct control *control;
static int (*real_clock_gettime)(clockid_t, struct timespec *);

__attribute__((constructor)) static void attach(void) {
    real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    const char *path = getenv("LOCKSTORM_CLOCK");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0) return;
    void *mapped = mmap(NULL, sizeof(struct control), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (mapped == MAP_FAILED) return;
    control = mapped;
    control->attached = 1;
}

static int read_clock(clockid_t clock, struct timespec *now) {
    /* An allocator can ask for the time before the constructor has run. */
    int result = real_clock_gettime ? real_clock_gettime(clock, now)
                                    : (int)syscall(SYS_clock_gettime, clock, now);
    int is_wall = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE;
    if (result == 0 && is_wall && control && __atomic_load_n(&control->shifted, __ATOMIC_ACQUIRE)) {
        int64_t nanos = (int64_t)now->tv_sec * BILLION + now->tv_nsec + control->offset_ns;
        now->tv_sec = nanos / BILLION;
        now->tv_nsec = nanos % BILLION;
    }
    return result;
}

int clock_gettime(clockid_t clock, struct timespec *now) { return read_clock(clock, now); }

int gettimeofday(struct timeval *now, void *zone) {
    struct timespec exact;
    if (zone) *(struct timezone *)zone = (struct timezone){0, 0};
    if (read_clock(CLOCK_REALTIME, &exact) != 0) return -1;
    *now = (struct timeval){exact.tv_sec, exact.tv_nsec / 1000};
    return 0;
}

time_t time(time_t *copy) {
    struct timespec exact;
    if (read_clock(CLOCK_REALTIME, &exact) != 0) return -1;
    if (copy) *copy = exact.tv_sec;
    return exact.tv_sec;
}
