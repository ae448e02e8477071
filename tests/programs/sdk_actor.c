/* A program that uses libtracetap. Its arguments are steps, each `verb` or `verb=argument`. */
#define ATRACE_TAG ATRACE_TAG_GRAPHICS
#include <tracetap/atrace.h>
#include <tracetap/track_event.h>

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macros.h"
#include "base/span.h"

#define EVENTS_PER_THREAD 50

TRACETAP_CATEGORY(plain, "plain", "Has no tags");
TRACETAP_CATEGORY(net_send, "net.send");
TRACETAP_CATEGORY(net_dump, "net.dump", NULL, "verbose,debug");

static void check(bool condition, const char *what)
{
	if (!condition) {
		fprintf(stderr, "sdk_actor: %s failed\n", what);
		exit(1);
	}
}

static void init(const char *unused)
{
	(void)unused;
	ATRACE_INIT();
}

static void touch(const char *path)
{
	close(open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
}

static void await_file(const char *path)
{
	while (access(path, F_OK) < 0)
		usleep(2000);
}

static void await_state(const char *state)
{
	while (TRACETAP_ENABLED(plain) != (strcmp(state, "on") == 0))
		usleep(1000);
}

static void nap(const char *unused)
{
	(void)unused;
	usleep(40000);
}

static void mark(const char *name)
{
	errno = EDOM;
	TRACETAP_INSTANT(plain, name);
	check(errno == EDOM, "keeping errno");
}

static void trigger(const char *name)
{
	printf("%d\n", tracetap_trigger(name));
}

static void label(const char *text)
{
	check(tracetap_label_process(text) == 0, "label");
}

static void unmerge(const char *name)
{
	tracetap_describe_thread(name, TRACETAP_THREAD_UNMERGED);
}

static void die(const char *unused)
{
	(void)unused;
	raise(SIGKILL);
}

/* The child does the steps that follow, and then the parent does. */
static void fork_and_wait(const char *unused)
{
	int status;
	pid_t child = fork();

	(void)unused;
	if (child != 0)
		check(waitpid(child, &status, 0) == child && status == 0, "child");
}

static void exec_and_mark(const char *name)
{
	char step[64];

	snprintf(step, sizeof(step), "mark=%s", name);
	execlp("sdk_actor", "sdk_actor", step, NULL);
	check(false, "exec");
}

static void each_category(const char *unused)
{
	static struct tracetap_category late = { .name = "late" };

	(void)unused;
	TRACETAP_INSTANT(plain, "event");
	TRACETAP_INSTANT(net_send, "event");
	TRACETAP_INSTANT(net_dump, "event");
	tracetap_category_register(&late);
	TRACETAP_INSTANT(late, "event");
	ATRACE_INSTANT("event");
#undef ATRACE_TAG
#define ATRACE_TAG ATRACE_TAG_APP
	ATRACE_INSTANT("event");
#undef ATRACE_TAG
#define ATRACE_TAG ATRACE_TAG_ALWAYS
	ATRACE_INSTANT("event");
#undef ATRACE_TAG
#define ATRACE_TAG ATRACE_TAG_NEVER
	ATRACE_INSTANT("event");
#undef ATRACE_TAG
#define ATRACE_TAG (ATRACE_TAG_VIDEO | ATRACE_TAG_HAL)
	ATRACE_INSTANT("event");
#undef ATRACE_TAG
#define ATRACE_TAG ATRACE_TAG_GRAPHICS
}

static void in_threads(void *(*function)(void *), void *argument, long count)
{
	pthread_t threads[256];

	check(count <= (long)ARRAY_SIZE(threads), "thread count");
	for (long i = 0; i < count; i++)
		check(pthread_create(&threads[i], NULL, function, argument) == 0, "thread");
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static void *end_load(void *unused)
{
	ATRACE_ASYNC_END("load", 1);
	return unused;
}

static void each_atrace_macro(const char *unused)
{
	char name[32];

	(void)unused;
	ATRACE_CALL();
	check(ATRACE_ENABLED(), "ATRACE_ENABLED");
	ATRACE_ASYNC_BEGIN("load", 1);
	ATRACE_ASYNC_BEGIN("load", 2);
	for (int i = 0; i < 2; i++) {
		snprintf(name, sizeof(name), "step %d", i);
		ATRACE_BEGIN(name);
		ATRACE_INT(name, -i);
		ATRACE_END();
	}
	{
		ATRACE_NAME("scoped");
		ATRACE_INSTANT("instant");
	}
	ATRACE_INT64("wide", INT64_C(1) << 40);
	ATRACE_COUNTER("wide", 7);
	in_threads(end_load, NULL, 1);
	ATRACE_ASYNC_END("load", 2);
}

static void each_kind_of_track(const char *unused)
{
	static const struct tracetap_track process;
	static const struct tracetap_track side = { "side", .scope = TRACETAP_SCOPE_THREAD };
	static const struct tracetap_track world = { "world", .scope = TRACETAP_SCOPE_GLOBAL };
	static const struct tracetap_track inner = { "inner", .parent = &world };
	static const struct tracetap_track cpu = { .scope = TRACETAP_SCOPE_THREAD,
						   .unit = TRACETAP_UNIT_THREAD_TIME,
						   .multiplier = 1000 };
	uint64_t then = clock_ns(CLOCK_MONOTONIC);

	(void)unused;
	TRACETAP_INSTANT(plain, "on process", tracetap_on(&process), tracetap_global_flow(5));
	TRACETAP_INSTANT(plain, "on side", tracetap_on(&side), tracetap_global_flow_end(5));
	TRACETAP_INSTANT(plain, "on inner", tracetap_on(&inner), tracetap_int("int", -3),
			 tracetap_double("double", 0.5), tracetap_string("string", "text"));
	TRACETAP_COUNTER(plain, &cpu, 12);
	TRACETAP_BEGIN(plain, "timed", tracetap_at(CLOCK_MONOTONIC, then));
	TRACETAP_END(plain, tracetap_at(CLOCK_MONOTONIC, then + 1234));
}

/* Seeded names and arguments of up to twice the limits, made of two-byte characters. */
static void oversize(const char *count)
{
	static char text[6001];
	static struct tracetap_track loop = { "loop", .parent = &loop };
	uint32_t seed = 1;

	for (size_t i = 0; i + 1 < sizeof(text); i++)
		text[i] = "\xc3\xa9"[i % 2];
	for (long left = atol(count); left > 0; left--) {
		struct tracetap_option options[24] = { tracetap_on(left % 2 ? &loop : NULL) };
		size_t used = 1 + (size_t)left % 22;

		for (size_t i = 1; i < used; i++) {
			seed = seed * 1103515245 + 12345;
			options[i] = tracetap_string(text + 6000 - 2 * (40 - i),
						     text + 2 * (seed >> 8) % 6000);
		}
		tracetap_event(&plain, TRACETAP_TYPE_INSTANT, text + 4000 + 2 * (left % 1000),
			       options);
	}
	TRACETAP_INSTANT(plain, NULL, tracetap_string(NULL, NULL), tracetap_string("key", NULL));
}

/* Each text length twice, up to well past what the short path of the library takes. */
static void repeats(const char *unused)
{
	static const struct tracetap_track lane = { "lane" };
	char text[160] = "";

	(void)unused;
	for (int i = 0; i < 2 * ((int)sizeof(text) - 1); i++) {
		text[i / 2] = 'x';
		TRACETAP_INSTANT(plain, "again", tracetap_int("length", i / 2 + 1),
				 tracetap_string("text", text), tracetap_flow(1),
				 tracetap_on(i % 2 ? &lane : NULL));
	}
}

static struct tracetap_track sum = { "sum" };

static void *work(void *barrier)
{
	for (int i = 0; i < EVENTS_PER_THREAD; i++) {
		TRACETAP_SLICE(plain, "work");
		if (i == 0 && barrier)
			pthread_barrier_wait(barrier);
	}
	return NULL;
}

static void threads_at_once(const char *count)
{
	pthread_barrier_t barrier;

	pthread_barrier_init(&barrier, NULL, (unsigned)atol(count));
	in_threads(work, &barrier, atol(count));
}

static void threads_in_turn(const char *count)
{
	for (long left = atol(count); left > 0; left--)
		in_threads(work, NULL, 1);
}

static void *add_one(void *unused)
{
	TRACETAP_COUNTER_ADD(plain, &sum, 1);
	return unused;
}

static void add(const char *where)
{
	if (strcmp(where, "elsewhere") == 0)
		in_threads(add_one, NULL, 1);
	else
		add_one(NULL);
}

static void slices(const char *count)
{
	for (long left = atol(count); left > 0; left--) {
		TRACETAP_SLICE(plain, "slice");
	}
}

static void names(const char *count)
{
	char name[32];

	for (long left = atol(count); left > 0; left--) {
		snprintf(name, sizeof(name), "name %ld", left);
		mark(name);
	}
}

/* Each has a track of its own, which is used again a little later. */
static void jobs(const char *count)
{
	for (long job = 1; job <= atol(count); job++) {
		struct tracetap_track track = { .name = "Jobs", .id = job };

		TRACETAP_INSTANT(plain, "job", tracetap_on(&track));
		track.id = job > 100 ? job - 100 : job;
		TRACETAP_INSTANT(plain, "job", tracetap_on(&track));
	}
}

static void begin(const char *name)
{
	TRACETAP_BEGIN(plain, name);
}

static void end(const char *unused)
{
	(void)unused;
	TRACETAP_END(plain);
}

static void *spin(void *path)
{
	while (access(path, F_OK) < 0) {
		slices("5");
		usleep(500);
	}
	return NULL;
}

/* Four threads write until this file exists. */
static void spin_until(const char *path)
{
	in_threads(spin, (void *)path, 4);
}

static void *rename_and_write(void *path)
{
	await_file(path);

	int comm = open("/proc/self/comm", O_WRONLY);
	check(write(comm, "renamed", 7) == 7, "rename");
	close(comm);
	usleep(1000);
	slices("1");
	return NULL;
}

/* Four threads idle until this file exists. Each then renames the process and writes a slice. */
static void start_late(const char *path)
{
	in_threads(rename_and_write, (void *)path, 4);
}

static int alarms;

static void on_alarm(int signal_number)
{
	(void)signal_number;
	TRACETAP_INSTANT(plain, "alarm");
	__atomic_add_fetch(&alarms, 1, __ATOMIC_RELAXED);
}

static void interrupted_slices(const char *count)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 500 }, { 0, 500 } }, NULL);
	while (__atomic_load_n(&alarms, __ATOMIC_RELAXED) < atol(count))
		slices("1");
	signal(SIGALRM, SIG_IGN);
}

/* Refuses membarrier() to all threads from now on. */
static void sandbox(const char *unused)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { ARRAY_SIZE(rules), rules };

	(void)unused;
	check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
		      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
			      &filter) == 0,
	      "seccomp");
}

static const struct {
	const char *verb;
	void (*run)(const char *argument);
} steps[] = {
	{ "init", init },
	{ "touch", touch },
	{ "await", await_file },
	{ "until", await_state },
	{ "nap", nap },
	{ "mark", mark },
	{ "begin", begin },
	{ "end", end },
	{ "add", add },
	{ "trigger", trigger },
	{ "label", label },
	{ "unmerge", unmerge },
	{ "die", die },
	{ "fork", fork_and_wait },
	{ "exec", exec_and_mark },
	{ "categories", each_category },
	{ "atrace", each_atrace_macro },
	{ "tracks", each_kind_of_track },
	{ "oversize", oversize },
	{ "repeats", repeats },
	{ "threads", threads_at_once },
	{ "turns", threads_in_turn },
	{ "slices", slices },
	{ "names", names },
	{ "jobs", jobs },
	{ "spin", spin_until },
	{ "late", start_late },
	{ "alarms", interrupted_slices },
	{ "sandbox", sandbox },
};

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		struct span verb = span_of(argv[i], strcspn(argv[i], "="));
		size_t step = 0;

		while (step < ARRAY_SIZE(steps) && !span_is(verb, steps[step].verb))
			step++;
		check(step < ARRAY_SIZE(steps), argv[i]);
		steps[step].run(argv[i] + verb.size + (argv[i][verb.size] == '='));
	}
	return 0;
}
