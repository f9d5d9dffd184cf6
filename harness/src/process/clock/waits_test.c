/* Waits in each way for a deadline. One that is not translated ends an hour early or late. */
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

static struct itimerspec timer;
static struct timespec *const deadline = &timer.it_value;

static int64_t nanos(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

#define WAIT(clock, call)                                                  \
    do {                                                                   \
        int64_t end = nanos(clock) + 20000000;                             \
        *deadline = (struct timespec){end / 1000000000, end % 1000000000}; \
        call;                                                              \
        assert(nanos(clock) >= end && #call);                              \
    } while (0)

int main(void) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    sigset_t signals;
    sem_t semaphore;
    uint64_t count;
    int received;

    alarm(60);
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    sem_init(&semaphore, 0, 0);
    pthread_mutex_lock(&mutex);
    WAIT(CLOCK_REALTIME, sem_timedwait(&semaphore, deadline));
    WAIT(CLOCK_REALTIME, pthread_mutex_timedlock(&mutex, deadline));

    for (clockid_t clock = CLOCK_REALTIME; clock <= CLOCK_MONOTONIC; clock++) {
        struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
        int file = timerfd_create(clock, 0);
        pthread_condattr_t attributes;
        pthread_cond_t condition;
        timer_t id;

        pthread_condattr_init(&attributes);
        pthread_condattr_setclock(&attributes, clock);
        pthread_cond_init(&condition, &attributes);
        timer_create(clock, &event, &id);
        WAIT(clock, clock_nanosleep(clock, TIMER_ABSTIME, deadline, NULL));
        WAIT(clock, while (!pthread_cond_timedwait(&condition, &mutex, deadline)));
        WAIT(clock, while (!pthread_cond_clockwait(&condition, &mutex, clock, deadline)));
        WAIT(clock, sem_clockwait(&semaphore, clock, deadline));
        WAIT(clock, timerfd_settime(file, TFD_TIMER_ABSTIME, &timer, NULL); read(file, &count, 8));
        WAIT(clock, timer_settime(id, TIMER_ABSTIME, &timer, NULL); sigwait(&signals, &received));
    }
}
