/* Preloaded into a server or a worker, this shifts that process's wall clock and no other clock.
 * It is linked against no C library, so the same file loads under glibc and musl. For the same
 * reason it declares the functions that wait by itself, with opaque pointers. */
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
#define FAMILY_IPV4 2
#define FAMILY_IPV6 10
/* It stands for the clock of an object that cannot be asked which one it has. */
#define UNKNOWN_CLOCK CLOCK_REALTIME

/* Only glibc has this. */
extern void *dlvsym(void *, const char *, const char *) __attribute__((weak));

/* A file shared with the harness. The offset changes only while `shifted` is 0, so no reader sees
 * half of it. The last two fields are set only by a process that has dialled a server, and so
 * never by a shell or a launcher around it. */
struct control {
    int64_t offset_ns;
    uint8_t shifted;
    uint8_t read_any_clock;
    uint8_t read_shifted_time;
};

static volatile struct control *control;
static volatile uint8_t has_dialled, has_read_a_clock;
static int (*real_clock_gettime)(clockid_t, struct timespec *);

static void *find(void **cache, const char *name, const char *version) {
    void *found = __atomic_load_n(cache, __ATOMIC_RELAXED);
    if (found) return found;
    if (version && dlvsym) found = dlvsym(RTLD_NEXT, name, version);
    if (!found) found = dlsym(RTLD_NEXT, name);
    __atomic_store_n(cache, found, __ATOMIC_RELAXED);
    return found;
}

/* These give the C library's own function. Where glibc has two of one name, `dlsym` may find the
 * old one, so the newer one's version is named. */
#define REAL_OF(name, version)                         \
    ({                                                 \
        static void *cache;                            \
        (__typeof__(&name))find(&cache, #name, version); \
    })
#define REAL(name) REAL_OF(name, NULL)

__attribute__((constructor)) static void attach(void) {
    real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    const char *path = getenv("LOCKSTORM_CLOCK");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0) return;
    void *mapped = mmap(NULL, sizeof(struct control), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (mapped != MAP_FAILED) control = mapped;
}

/* Every thread comes here often, so a flag that is set is not written again. */
static void raise_flag(volatile uint8_t *flag) {
    if (!*flag) *flag = 1;
}

static void report_reading(void) {
    if (control && has_dialled && has_read_a_clock) raise_flag(&control->read_any_clock);
}

int connect(int socket, const void *address, unsigned size) {
    uint16_t family = address && size >= sizeof family ? *(const uint16_t *)address : 0;
    if (family == FAMILY_IPV4 || family == FAMILY_IPV6) raise_flag(&has_dialled);
    report_reading();
    return REAL(connect)(socket, address, size);
}

/* Returns by how much `clock` is ahead of the kernel's. */
static int64_t offset_of(clockid_t clock) {
    int is_wall = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE ||
                  clock == CLOCK_REALTIME_ALARM || clock == CLOCK_TAI;
    int is_shifted = is_wall && control && __atomic_load_n(&control->shifted, __ATOMIC_ACQUIRE);
    return is_shifted ? control->offset_ns : 0;
}

static struct timespec plus(struct timespec time, int64_t nanos) {
    int64_t fraction = time.tv_nsec + nanos % BILLION + BILLION;
    time.tv_sec += nanos / BILLION + fraction / BILLION - 1;
    time.tv_nsec = fraction % BILLION;
    return time;
}

static int read_true_clock(clockid_t clock, struct timespec *now) {
    /* An allocator can ask for the time before the constructor has run. */
    return real_clock_gettime ? real_clock_gettime(clock, now)
                              : (int)syscall(SYS_clock_gettime, clock, now);
}

static int read_clock(clockid_t clock, struct timespec *now) {
    int result = read_true_clock(clock, now);
    int64_t offset = offset_of(clock);
    raise_flag(&has_read_a_clock);
    report_reading();
    if (result == 0 && offset != 0) {
        *now = plus(*now, offset);
        if (has_dialled) raise_flag(&control->read_shifted_time);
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

int timespec_get(struct timespec *now, int base) {
    if (base != TIME_UTC) return REAL(timespec_get)(now, base);
    return read_clock(CLOCK_REALTIME, now) == 0 ? base : 0;
}

/* The kernel knows nothing of the shift, so a deadline on the wall clock is moved back by it.
 *
 * Only a deadline between half and twice the true time is moved. That leaves out one on the
 * monotonic clock, which counts from the boot, and those that mean "at once" or "never". */
static const struct timespec *unshift(clockid_t clock, const struct timespec *deadline,
                                      struct timespec *moved) {
    int64_t offset = offset_of(clock);
    struct timespec now;
    if (offset == 0 || !deadline || read_true_clock(CLOCK_REALTIME, &now) != 0) return deadline;
    int is_valid = deadline->tv_nsec >= 0 && deadline->tv_nsec < BILLION;
    int is_near = deadline->tv_sec > now.tv_sec / 2 && deadline->tv_sec / 2 < now.tv_sec;
    if (!is_valid || !is_near) return deadline;
    *moved = plus(*deadline, -offset);
    return moved;
}

#define UNSHIFT(clock, deadline) unshift(clock, deadline, &(struct timespec){0, 0})

#define TIMED(name)                                                   \
    int name(void *object, const struct timespec *deadline) {         \
        return REAL(name)(object, UNSHIFT(CLOCK_REALTIME, deadline)); \
    }
TIMED(sem_timedwait)
TIMED(mtx_timedlock)
TIMED(pthread_mutex_timedlock)
TIMED(pthread_rwlock_timedrdlock)
TIMED(pthread_rwlock_timedwrlock)

#define CLOCKED(name)                                                          \
    int name(void *object, clockid_t clock, const struct timespec *deadline) { \
        return REAL(name)(object, clock, UNSHIFT(clock, deadline));            \
    }
CLOCKED(sem_clockwait)
CLOCKED(pthread_mutex_clocklock)
CLOCKED(pthread_rwlock_clockrdlock)
CLOCKED(pthread_rwlock_clockwrlock)

#define TIMED_PAIR(name, version)                                                       \
    int name(void *first, void *second, const struct timespec *deadline) {              \
        return REAL_OF(name, version)(first, second, UNSHIFT(UNKNOWN_CLOCK, deadline)); \
    }
TIMED_PAIR(pthread_cond_timedwait, "GLIBC_2.3.2")
TIMED_PAIR(cnd_timedwait, NULL)
TIMED_PAIR(pthread_timedjoin_np, NULL)

#define CLOCKED_PAIR(name)                                                                  \
    int name(void *first, void *second, clockid_t clock, const struct timespec *deadline) { \
        return REAL(name)(first, second, clock, UNSHIFT(clock, deadline));                  \
    }
CLOCKED_PAIR(pthread_cond_clockwait)
CLOCKED_PAIR(pthread_clockjoin_np)

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
                    struct timespec *left) {
    struct timespec moved;
    if (flags & TIMER_ABSTIME) time = unshift(clock, time, &moved);
    return REAL(clock_nanosleep)(clock, flags, time, left);
}

/* Both kinds of timer have the same flag for a deadline. */
static const struct itimerspec *unshift_timer(int flags, const struct itimerspec *timer,
                                              struct itimerspec *moved) {
    if (!timer || !(flags & TIMER_ABSTIME)) return timer;
    *moved = (struct itimerspec){timer->it_interval, *UNSHIFT(UNKNOWN_CLOCK, &timer->it_value)};
    return moved;
}

int timerfd_settime(int file, int flags, const struct itimerspec *timer, struct itimerspec *old) {
    struct itimerspec moved;
    return REAL(timerfd_settime)(file, flags, unshift_timer(flags, timer, &moved), old);
}

int timer_settime(timer_t id, int flags, const struct itimerspec *timer, struct itimerspec *old) {
    struct itimerspec moved;
    timer = unshift_timer(flags, timer, &moved);
    return REAL_OF(timer_settime, "GLIBC_2.3.3")(id, flags, timer, old);
}
