/*
 * stalls [all | NAME...]: plants stalls whose cause is known, each as a slice of that name, for
 * `tracetap explain` to find. It needs root, tracefs, and a current directory on a disk. Threads
 * are real-time, so that other load cannot add a larger cause. With no name it plants all that are
 * safe on a shared machine; what it cannot plant it names on stdout.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macros.h"

#define STALL_MS 60
#define DATA_SIZE (16 * MIB)
#define PAGE (4 * KIB)
#define TIMER_COUNT 2000
#define WATCHER_COUNT 480 /* the kernel allows 500 at their depth */

#define MUST(call)                                        \
	({                                                \
		__typeof__(call) result_ = (call);        \
		if (result_ < 0)                          \
			err(1, "%s: %s", current, #call); \
		result_;                                  \
	})

static const char *current = "start";
static int marker_fd;
static int ends[2]; /* of the pipe, socket or terminal in use */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t ready;
static cpu_set_t all_cpus;
static char *block; /* DATA_SIZE bytes, aligned for direct I/O */

static void begin(void)
{
	dprintf(marker_fd, "B|%d|%s\n", getpid(), current);
}

static void end(void)
{
	dprintf(marker_fd, "E|%d\n", getpid());
}

static void nap(void)
{
	usleep(STALL_MS * 1000);
}

static void spin_until(clockid_t clock, uint64_t ns)
{
	while (clock_ns(clock) < ns)
		continue;
}

static void work(uint64_t ms)
{
	spin_until(CLOCK_THREAD_CPUTIME_ID, clock_ns(CLOCK_THREAD_CPUTIME_ID) + ms * NS_PER_MS);
}

static void set_priority(int priority)
{
	struct sched_param settings = { .sched_priority = priority };

	if (pthread_setschedparam(pthread_self(), priority ? SCHED_FIFO : SCHED_OTHER, &settings))
		errx(1, "%s: cannot set the priority %d", current, priority);
}

static void stay_on_this_cpu(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	MUST(sched_setaffinity(0, sizeof(cpus), &cpus));
}

struct helper {
	const char *name;
	void (*run)(void);
	pthread_t thread;
};

static void *run_helper(void *argument)
{
	const struct helper *helper = argument;

	prctl(PR_SET_NAME, helper->name);
	helper->run();
	return NULL;
}

/* Runs `stall` as the slice, once a thread called `name` has posted `ready` from `run`. */
static void beside(const char *name, void (*run)(void), void (*stall)(void))
{
	struct helper helper = { name, run };

	if (pthread_create(&helper.thread, NULL, run_helper, &helper))
		errx(1, "%s: cannot start a thread", current);
	MUST(sem_wait(&ready));
	begin();
	stall();
	end();
	pthread_join(helper.thread, NULL);
}

static void alone(void (*stall)(void))
{
	begin();
	stall();
	end();
}

static void work_long(void)
{
	work(STALL_MS);
}

static void work_briefly(void)
{
	work(STALL_MS / 6);
}

static void plant_spin(void)
{
	alone(work_long);
}

static void hog(void)
{
	set_priority(20);
	sem_post(&ready);
	usleep(STALL_MS / 12 * 1000);
	work_long();
}

static void plant_preempted(void)
{
	stay_on_this_cpu();
	beside("hog", hog, work_briefly);
}

static void sleep_briefly(void)
{
	usleep(STALL_MS / 6 * 1000);
}

static void plant_late_wakeup(void)
{
	stay_on_this_cpu();
	beside("hog", hog, sleep_briefly);
}

static bool write_file(const char *folder, const char *name, const char *text)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", folder, name);

	int fd = open(path, O_WRONLY | O_CLOEXEC);
	bool is_written = fd >= 0 && write(fd, text, strlen(text)) > 0;
	if (fd >= 0)
		close(fd);
	return is_written;
}

/* Runs `stall` in a process of its own, in a new cgroup with this setting. */
static bool in_cgroup(const char *top, const char *setting, const char *value, void (*stall)(void))
{
	char folder[128];
	int status = 1;

	snprintf(folder, sizeof(folder), "%s/tracetap-stalls-%d", top, getpid());
	if (mkdir(folder, 0755) < 0)
		return false;

	pid_t child = write_file(folder, setting, value) ? fork() : -1;
	if (!child) {
		set_priority(0);
		setpriority(PRIO_PROCESS, 0, -20);
		if (!write_file(folder, "cgroup.procs", "0"))
			_exit(1);
		alone(stall);
		_exit(0);
	}
	if (child > 0)
		waitpid(child, &status, 0);
	/* Its counters go with it, and under emulation the recorder's polls are far apart. */
	if (getenv("TEST_IN_GUEST"))
		sleep(3);
	MUST(rmdir(folder));
	return status == 0;
}

static void work_past_quota(void)
{
	work(35);
}

static void plant_throttled(void)
{
	if (!in_cgroup("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "10000", work_past_quota) &&
	    !in_cgroup("/sys/fs/cgroup", "cpu.max", "10000 100000", work_past_quota))
		printf("cannot plant %s: no cgroup can be given a CPU quota\n", current);
}

static void take_memory(void)
{
	char *pages = mmap(NULL, 5 * MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + 500 * NS_PER_MS;

	for (size_t at = 0; pages != MAP_FAILED && at < 5 * MIB; at += PAGE)
		if (clock_ns(CLOCK_MONOTONIC) < deadline)
			pages[at] = 1;
	munmap(pages, 5 * MIB);
}

static void plant_memory(void)
{
	if (!in_cgroup("/sys/fs/cgroup", "memory.high", "2M", take_memory))
		printf("cannot plant %s: no cgroup can be given memory.high\n", current);
}

static void arm_timers(const int *fds, uint64_t ns)
{
	struct itimerspec when = { .it_value = { (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) } };

	for (int i = 0; i < TIMER_COUNT; i++)
		MUST(timerfd_settime(fds[i], TFD_TIMER_ABSTIME, &when, NULL));
}

static void watch(int epoll_fd, int fd)
{
	MUST(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN }));
}

/*
 * Timers expire at once, on the CPU that armed them. Each wakes an epoll that hundreds of others
 * watch, so that the interrupt outlasts the time that a busy emulator takes to deliver it.
 */
static void plant_interrupt(void)
{
	static int fds[TIMER_COUNT + WATCHER_COUNT];
	bool was_in_time = false;

	stay_on_this_cpu();
	MUST(setrlimit(RLIMIT_NOFILE,
		       &(struct rlimit){ ARRAY_SIZE(fds) + 99, ARRAY_SIZE(fds) + 99 }));
	ends[0] = MUST(epoll_create1(EPOLL_CLOEXEC));
	for (size_t i = TIMER_COUNT; i < ARRAY_SIZE(fds); i++) {
		fds[i] = MUST(epoll_create1(EPOLL_CLOEXEC));
		watch(fds[i], ends[0]);
	}
	for (int i = 0; i < TIMER_COUNT; i++) {
		fds[i] = MUST(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
		watch(ends[0], fds[i]);
	}
	for (uint64_t lead = 100 * NS_PER_US; !was_in_time; lead *= 3) {
		uint64_t start = clock_ns(CLOCK_MONOTONIC);

		arm_timers(fds, start + 100 * NS_PER_S);

		uint64_t due = 3 * clock_ns(CLOCK_MONOTONIC) - 2 * start + lead;
		arm_timers(fds, due);
		spin_until(CLOCK_MONOTONIC, due - lead);
		if (clock_ns(CLOCK_MONOTONIC) >= due)
			continue;
		begin();
		was_in_time = clock_ns(CLOCK_MONOTONIC) < due;
		while (was_in_time && !poll(&(struct pollfd){ fds[TIMER_COUNT - 1], POLLIN }, 1, 0))
			continue;
		end();
	}
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		close(fds[i]);
}

static void hold_mutex(void)
{
	pthread_mutex_lock(&mutex);
	sem_post(&ready);
	nap();
	pthread_mutex_unlock(&mutex);
}

static void take_mutex(void)
{
	pthread_mutex_lock(&mutex);
	pthread_mutex_unlock(&mutex);
}

static void plant_mutex(void)
{
	beside("refresher", hold_mutex, take_mutex);
}

static bool is_signalled;

static void signal_condition(void)
{
	sem_post(&ready);
	work_long();
	pthread_mutex_lock(&mutex);
	is_signalled = true;
	pthread_mutex_unlock(&mutex);
	pthread_cond_signal(&condition);
}

static void wait_for_condition(void)
{
	pthread_mutex_lock(&mutex);
	while (!is_signalled)
		pthread_cond_wait(&condition, &mutex);
	pthread_mutex_unlock(&mutex);
}

static void yield_and_signal(void)
{
	set_priority(5);
	signal_condition();
}

static void plant_condition(void)
{
	is_signalled = false;
	beside("computer", yield_and_signal, wait_for_condition);
}

static void open_twice(const char *path)
{
	for (int i = 0; i < 2; i++)
		ends[i] = MUST(open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600));
}

static void hold_flock(void)
{
	MUST(flock(ends[1], LOCK_EX));
	sem_post(&ready);
	nap();
	MUST(flock(ends[1], LOCK_UN));
}

static void take_flock(void)
{
	MUST(flock(ends[0], LOCK_EX));
}

static void plant_flock(void)
{
	open_twice("whole.lock");
	beside("locker", hold_flock, take_flock);
}

static void hold_range(void)
{
	MUST(fcntl(ends[1], F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }));
	sem_post(&ready);
	nap();
	MUST(fcntl(ends[1], F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK }));
}

static void take_range(void)
{
	MUST(fcntl(ends[0], F_OFD_SETLKW, &(struct flock){ .l_type = F_WRLCK }));
}

static void plant_range_lock(void)
{
	open_twice("range.lock");
	beside("locker", hold_range, take_range);
}

static void write_much(void)
{
	set_priority(5);
	sem_post(&ready);
	MUST(fallocate(ends[1], 0, 0, 2 * DATA_SIZE));
}

static void write_when_busy(void)
{
	struct stat status = { 0 };

	while (!status.st_blocks) {
		usleep(100);
		MUST(fstat(ends[0], &status));
	}
	MUST(write(ends[0], "x", 1));
}

/* On one CPU, so that the waiter does not spin on the inode's lock. */
static void plant_inode_lock(void)
{
	stay_on_this_cpu();
	ends[0] = MUST(memfd_create("big", MFD_CLOEXEC));
	ends[1] = MUST(dup(ends[0]));
	beside("extender", write_much, write_when_busy);
}

static void answer_late(void)
{
	sem_post(&ready);
	nap();
	MUST(write(ends[1], "answer\n\n", 8));
}

static void read_answer(void)
{
	char answer[8];

	MUST(read(ends[0], answer, sizeof(answer)));
}

static void poll_for_answer(void)
{
	MUST(poll(&(struct pollfd){ ends[0], POLLIN }, 1, -1));
}

static void epoll_for_answer(void)
{
	struct epoll_event event = { EPOLLIN };
	int fd = MUST(epoll_create1(EPOLL_CLOEXEC));

	MUST(epoll_ctl(fd, EPOLL_CTL_ADD, ends[0], &event));
	MUST(epoll_wait(fd, &event, 1, 100 * STALL_MS));
	close(fd);
}

static void plant_pipe(void)
{
	MUST(pipe(ends));
	beside("producer", answer_late, read_answer);
}

static void plant_pipe_epoll(void)
{
	MUST(pipe(ends));
	beside("producer", answer_late, epoll_for_answer);
}

static void drain_late(void)
{
	sem_post(&ready);
	nap();
	MUST(read(ends[0], block + MIB, MIB));
}

static void overfill(void)
{
	MUST(write(ends[1], block, (size_t)fcntl(ends[1], F_GETPIPE_SZ) + PAGE));
}

static void plant_full_pipe(void)
{
	MUST(pipe(ends));
	beside("consumer", drain_late, overfill);
}

static void plant_unix_socket(void)
{
	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	beside("server", answer_late, read_answer);
}

static void plant_unix_poll(void)
{
	MUST(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
	beside("server", answer_late, poll_for_answer);
}

static void connect_over_loopback(void)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	socklen_t size = sizeof(address);
	int listener = MUST(socket(AF_INET, SOCK_STREAM, 0));

	MUST(bind(listener, (struct sockaddr *)&address, size));
	MUST(getsockname(listener, (struct sockaddr *)&address, &size));
	MUST(listen(listener, 1));
	ends[0] = MUST(socket(AF_INET, SOCK_STREAM, 0));
	MUST(connect(ends[0], (struct sockaddr *)&address, size));
	ends[1] = MUST(accept(listener, NULL, NULL));
	close(listener);
}

static void plant_tcp(void)
{
	connect_over_loopback();
	beside("server", answer_late, read_answer);
}

static void plant_tcp_epoll(void)
{
	connect_over_loopback();
	beside("server", answer_late, epoll_for_answer);
}

static void ask_under_mutex(void)
{
	struct helper server = { "server", answer_late };

	pthread_mutex_lock(&mutex);
	if (pthread_create(&server.thread, NULL, run_helper, &server))
		errx(1, "%s: cannot start a thread", current);
	read_answer();
	pthread_mutex_unlock(&mutex);
	pthread_join(server.thread, NULL);
}

static void plant_chain(void)
{
	connect_over_loopback();
	beside("client", ask_under_mutex, take_mutex);
}

static void plant_eventfd(void)
{
	ends[0] = MUST(eventfd(0, EFD_CLOEXEC));
	ends[1] = MUST(dup(ends[0]));
	beside("notifier", answer_late, read_answer);
}

/* A kernel worker carries what is typed to the reader. */
static void plant_terminal(void)
{
	ends[1] = MUST(posix_openpt(O_RDWR | O_NOCTTY));
	MUST(unlockpt(ends[1]));
	ends[0] = MUST(open(ptsname(ends[1]), O_RDWR | O_NOCTTY | O_CLOEXEC));
	beside("typist", answer_late, read_answer);
}

static void run_child(void)
{
	pid_t child = MUST(fork());

	if (!child) {
		prctl(PR_SET_NAME, "slow-child");
		nap();
		_exit(0);
	}
	MUST(waitpid(child, NULL, 0));
}

static void plant_child(void)
{
	alone(run_child);
}

static void plant_sleep(void)
{
	alone(nap);
}

static void poll_in_vain(void)
{
	MUST(poll(&(struct pollfd){ ends[0], POLLIN }, 1, STALL_MS));
}

static void plant_poll_timeout(void)
{
	MUST(pipe(ends));
	alone(poll_in_vain);
}

static void wait_in_vain(void)
{
	uint64_t ns = clock_ns(CLOCK_REALTIME) + STALL_MS * NS_PER_MS;

	sem_timedwait(&ready, &(struct timespec){ (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) });
}

static void plant_futex_timeout(void)
{
	alone(wait_in_vain);
}

/* Leaves ends[0] open on a file that is on the disk and not in the cache. */
static void make_cold_file(const char *path, int flags)
{
	ends[1] = MUST(open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_DIRECT, 0600));
	MUST(write(ends[1], block, DATA_SIZE));
	MUST(fsync(ends[1]));
	ends[0] = MUST(open(path, O_RDWR | O_CLOEXEC | flags));
}

static void sync_often(void)
{
	for (int i = 0; i < 10; i++) {
		MUST(write(ends[0], block, PAGE));
		MUST(fsync(ends[0]));
	}
}

static void plant_fsync(void)
{
	open_twice("journal.log");
	alone(sync_often);
}

static void read_all(void)
{
	MUST(read(ends[0], block, DATA_SIZE));
}

static void plant_direct_read(void)
{
	make_cold_file("direct.dat", O_DIRECT);
	alone(read_all);
}

static void read_here_and_there(void)
{
	for (size_t at = 0; at < DATA_SIZE; at += DATA_SIZE / 64)
		MUST(pread(ends[0], block, 1, (off_t)at));
}

static void plant_cold_read(void)
{
	make_cold_file("cold.dat", 0);
	posix_fadvise(ends[0], 0, 0, POSIX_FADV_RANDOM);
	alone(read_here_and_there);
}

static volatile char *mapping;

static void touch_here_and_there(void)
{
	for (size_t at = 0; at < DATA_SIZE; at += DATA_SIZE / 64)
		block[0] = mapping[at];
}

static void plant_page_fault(void)
{
	make_cold_file("mapped.dat", 0);
	mapping = mmap(NULL, DATA_SIZE, PROT_READ, MAP_SHARED, ends[0], 0);
	MUST(madvise((void *)mapping, DATA_SIZE, MADV_RANDOM));
	alone(touch_here_and_there);
	munmap((void *)mapping, DATA_SIZE);
}

static const struct {
	const char *name;
	void (*plant)(void);
	bool is_by_name_only;
} stalls[] = {
	{ "spin", plant_spin },
	{ "preempted", plant_preempted },
	{ "late_wakeup", plant_late_wakeup },
	{ "throttled", plant_throttled },
	{ "interrupt", plant_interrupt },
	{ "mutex", plant_mutex },
	{ "condition", plant_condition },
	{ "flock", plant_flock },
	{ "range_lock", plant_range_lock },
	{ "inode_lock", plant_inode_lock },
	{ "chain", plant_chain },
	{ "pipe", plant_pipe },
	{ "pipe_epoll", plant_pipe_epoll },
	{ "full_pipe", plant_full_pipe },
	{ "unix_socket", plant_unix_socket },
	{ "unix_poll", plant_unix_poll },
	{ "tcp", plant_tcp },
	{ "tcp_epoll", plant_tcp_epoll },
	{ "eventfd", plant_eventfd },
	{ "terminal", plant_terminal },
	{ "child", plant_child },
	{ "sleep", plant_sleep },
	{ "poll_timeout", plant_poll_timeout },
	{ "futex_timeout", plant_futex_timeout },
	{ "fsync", plant_fsync },
	{ "direct_read", plant_direct_read },
	{ "cold_read", plant_cold_read },
	{ "page_fault", plant_page_fault },
	/* It would leave the memory cgroup that it was started in, and that one's limits. */
	{ "memory", plant_memory, true },
};

static void plant(size_t index)
{
	current = stalls[index].name;
	ends[0] = ends[1] = -1;
	stalls[index].plant();
	for (int i = 0; i < 2; i++)
		if (ends[i] >= 0)
			close(ends[i]);
	MUST(sched_setaffinity(0, sizeof(all_cpus), &all_cpus));
}

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IONBF, 0);
	marker_fd = MUST(open("/sys/kernel/tracing/trace_marker", O_WRONLY | O_CLOEXEC));
	block = mmap(NULL, DATA_SIZE, PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (block == MAP_FAILED)
		err(1, "mmap");
	MUST(sem_init(&ready, 0, 0));
	MUST(sched_getaffinity(0, sizeof(all_cpus), &all_cpus));
	set_priority(10);

	bool wants_all = argc == 2 && strcmp(argv[1], "all") == 0;
	for (size_t i = 0; i < ARRAY_SIZE(stalls); i++)
		if (wants_all || (argc == 1 && !stalls[i].is_by_name_only))
			plant(i);
	for (int at = 1; !wants_all && at < argc; at++) {
		size_t i = 0;

		while (i < ARRAY_SIZE(stalls) && strcmp(stalls[i].name, argv[at]) != 0)
			i++;
		if (i == ARRAY_SIZE(stalls))
			errx(1, "there is no stall '%s'", argv[at]);
		plant(i);
	}
	return 0;
}
