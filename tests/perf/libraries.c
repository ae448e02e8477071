#include "perf/elf/libraries.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/test.h"

#define THREADS 256

static pthread_barrier_t all_have_failed;

static void *fail_in_libelf(void *blocks_before)
{
	/* These move libelf's error number, which is allocated on first use, through a page. */
	for (size_t i = 0; i < *(size_t *)blocks_before; i++) {
		void *volatile block = malloc(sizeof(int));

		free(block);
	}
	ck_assert_ptr_null(elf_libraries.elf_memory(NULL, 0));
	pthread_barrier_wait(&all_have_failed);
	pause();
	return NULL;
}

/* The leak check runs as the test ends, with the threads still there. */
TEST(the_leak_check_survives_the_thread_local_data_of_loaded_libraries)
{
	struct error err = { 0 };
	pthread_attr_t small_stack;
	size_t blocks_before[THREADS];
	pthread_t thread;

	assert_ok(elf_libraries_load(&err), err);
	pthread_attr_init(&small_stack);
	pthread_attr_setstacksize(&small_stack, 512 * KIB);
	pthread_barrier_init(&all_have_failed, NULL, THREADS + 1);
	for (size_t i = 0; i < THREADS; i++) {
		blocks_before[i] = i;
		ck_assert_int_eq(
			pthread_create(&thread, &small_stack, fail_in_libelf, &blocks_before[i]),
			0);
	}
	pthread_barrier_wait(&all_have_failed);
}
