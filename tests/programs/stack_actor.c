/* stack_actor SCENE [NUMBER]: runs or blocks in functions that the tests of stacks know by name. */
#ifndef __clang__
#pragma GCC optimize("O2", "omit-frame-pointer", "no-optimize-sibling-calls")
#define ACTOR static __attribute__((noipa, no_sanitize("address", "undefined")))
#else
#define ACTOR static __attribute__((noinline, no_sanitize("address", "undefined")))
#endif

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macros.h"

static volatile unsigned long sink;
static uint64_t amount = 200;

/* In CPU time, so that a busy machine gives as many samples. */
#define FOR_CPU_MS(ms)                                                           \
	for (uint64_t end_ = clock_ns(CLOCK_THREAD_CPUTIME_ID) + (ms)*NS_PER_MS; \
	     clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_;)

ACTOR void spin_leaf(void)
{
	for (int i = 0; i < 200000; i++)
		sink += i;
}

ACTOR void spin_outer(void)
{
	FOR_CPU_MS(amount)
	spin_leaf();
}

ACTOR void sleep_leaf(uint64_t ms)
{
	nanosleep(&(struct timespec){ (time_t)(ms / 1000), (long)(ms % 1000 * NS_PER_MS) }, NULL);
}

ACTOR void sleep_outer(void)
{
	sleep_leaf(amount);
}

ACTOR void *sleeping_thread(void *unused)
{
	pthread_setname_np(pthread_self(), "napper");
	sleep_leaf(amount / 2);
	return unused;
}

ACTOR void sleep_in_two_threads(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, sleeping_thread, NULL);
	sleep_outer();
	pthread_join(thread, NULL);
}

ACTOR void on_signal(int number)
{
	spin_outer();
	sink += number;
}

ACTOR void interrupted(void)
{
	signal(SIGUSR1, on_signal);
	raise(SIGUSR1);
}

ACTOR void read_clock(void)
{
	struct timespec now;

	FOR_CPU_MS(amount)
	for (int i = 0; i < 2000; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

/* The callee is so short that a good share of the time is spent in the PLT. */
ACTOR void call_through_plt(void)
{
	FOR_CPU_MS(amount)
	for (int i = 0; i < 100000; i++)
		sink += pthread_mutexattr_destroy(&(pthread_mutexattr_t){ 0 });
}

ACTOR void below_large_frame(void (*scene)(void))
{
	volatile char large[200 * KIB];

	for (size_t i = 0; i < sizeof(large); i++)
		large[i] = "SECRET-ON-STACK "[i % 16];
	scene();
	sink += large[0];
}

ACTOR void spin_deep(void)
{
	below_large_frame(spin_outer);
}

ACTOR void sleep_deep(void)
{
	below_large_frame(sleep_outer);
}

ACTOR void use_loaded_library(void)
{
	static const unsigned char zeros[64 * KIB];
	void *library = dlopen("libz.so.1", RTLD_NOW);
	unsigned long (*checksum)(unsigned long, const void *, size_t) =
		library ? dlsym(library, "adler32_z") : NULL;

	if (!checksum)
		exit(EXIT_FAILURE);
	FOR_CPU_MS(amount)
	for (int i = 0; i < 20; i++)
		sink += checksum(1, zeros, sizeof(zeros));
	dlclose(library);
}

/* Each counts its argument down, in a frame with a frame pointer. */
#if defined(__x86_64__)
static const uint8_t generated[] = { 0x55, 0x48, 0x89, 0xe5, 0x48, 0xff,
				     0xcf, 0x75, 0xfb, 0x5d, 0xc3 };
#elif defined(__aarch64__)
static const uint32_t generated[] = { 0xa9bf7bfd, 0x910003fd, 0xf1000400,
				      0x54ffffe1, 0xa8c17bfd, 0xd65f03c0 };
#else
static const uint32_t generated[] = { 0xe2500001, 0x1afffffd, 0xe12fff1e };
#endif

/* On arm64, only a frame pointer of its own tells where the caller of such code has its frame. */
#if defined(__aarch64__) && !defined(__clang__)
__attribute__((optimize("no-omit-frame-pointer")))
#endif
ACTOR void
run_generated_code(void)
{
	char *code = mmap(NULL, sizeof(generated), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());

	FILE *map = fopen(path, "w");
	if (!map || code == MAP_FAILED)
		exit(EXIT_FAILURE);
	fprintf(map, "%lx %zx JS:count down;fast\n", (unsigned long)code, sizeof(generated));
	fclose(map);
	memcpy(code, generated, sizeof(generated));
	__builtin___clear_cache(code, code + sizeof(generated));
	FOR_CPU_MS(amount)
	((void (*)(long))code)(500000);
}

ACTOR void wait_for_ever(void)
{
	puts("waiting");
	fflush(stdout);
	pause();
}

ACTOR void bounce(int in, int out, uint64_t count)
{
	char byte = 0;

	for (uint64_t i = 0; i < count; i++)
		if (write(out, &byte, 1) != 1 || read(in, &byte, 1) != 1)
			exit(EXIT_FAILURE);
}

ACTOR void ping_pong(void)
{
	int there[2];
	int back[2];
	char byte;

	if (pipe(there) < 0 || pipe(back) < 0)
		exit(EXIT_FAILURE);
	if (fork() == 0) {
		close(there[1]);
		while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
			continue;
		_exit(EXIT_SUCCESS);
	}
	bounce(back[0], there[1], amount);
	close(there[1]);
	wait(NULL);
}

ACTOR void handle_request(int number)
{
	sleep_leaf(number == 3 ? amount : 1);
}

ACTOR void serve(void)
{
	for (int i = 0; i < 5; i++)
		handle_request(i);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} scenes[] = {
		{ "spin", spin_outer },	       { "sleep", sleep_in_two_threads },
		{ "signal", interrupted },     { "vdso", read_clock },
		{ "plt", call_through_plt },   { "spin-deep", spin_deep },
		{ "sleep-deep", sleep_deep },  { "dlopen", use_loaded_library },
		{ "jit", run_generated_code }, { "hang", wait_for_ever },
		{ "ping-pong", ping_pong },    { "serve", serve },
	};

	if (argc > 2)
		amount = strtoull(argv[2], NULL, 10);
	for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(scenes); i++) {
		if (strcmp(argv[1], scenes[i].name) == 0) {
			scenes[i].run();
			_exit(EXIT_SUCCESS);
		}
	}
	return EXIT_FAILURE;
}
