#include "sdk/spawn.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/macros.h"

#define STACK_SIZE (64 * KIB)

/* So that a static program need not link it. One that can unload code has it. */
#pragma weak dlsym

/* glibc takes each thread's thread-local variables out of its stack. */
static size_t thread_local_size;

static int survey_object(struct dl_phdr_info *object, size_t size, void *own_name)
{
	(void)size;
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		uintptr_t offset =
			(uintptr_t)&thread_local_size - object->dlpi_addr - segment->p_vaddr;

		if (segment->p_type == PT_TLS)
			thread_local_size += segment->p_memsz + segment->p_align;
		if (segment->p_type == PT_LOAD && offset < segment->p_memsz)
			*(const char **)own_name = object->dlpi_name;
	}
	return 0;
}

/*
 * The thread and the hooks for thread exit must outlive a dlclose() of a plugin that holds the
 * static library. Later would be too late: its first event may come from its destructor.
 */
__attribute__((constructor(101))) static void stay_loaded(void)
{
	const char *own_name = NULL;

	dl_iterate_phdr(survey_object, &own_name);
	if (!own_name || !*own_name || !dlsym)
		return;

	/* Naming it would make the linker warn each static program. */
	void *(*open_object)(const char *, int) = dlsym(RTLD_DEFAULT, "dlopen");
	if (open_object)
		open_object(own_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

static void leave_real_time(pthread_t thread)
{
	struct sched_param priority;
	int policy;

	if (pthread_getschedparam(thread, &policy, &priority) == 0 && priority.sched_priority > 0)
		pthread_setschedparam(thread, SCHED_OTHER, &(struct sched_param){ 0 });
}

/*
 * Init's CPUs are those that are not isolated. A sandbox may end a program for changing its CPUs,
 * so there the thread only undoes what the program itself has done since its main thread.
 */
static void leave_pinned_cpus(pthread_t thread)
{
	cpu_set_t own, wanted;

	if (sched_getaffinity(0, sizeof(own), &own) == 0 &&
	    sched_getaffinity(prctl(PR_GET_SECCOMP) > 0 ? getpid() : 1, sizeof(wanted), &wanted) ==
		    0 &&
	    !CPU_EQUAL(&own, &wanted))
		pthread_setaffinity_np(thread, sizeof(wanted), &wanted);
}

bool tracetap_spawn(pthread_t *thread, void *(*run)(void *))
{
	pthread_attr_t attributes;
	sigset_t all, before;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes,
				  MAX(STACK_SIZE, (size_t)PTHREAD_STACK_MIN) + thread_local_size);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	bool is_running = pthread_create(thread, &attributes, run, NULL) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	/* From here, since the new thread may never run while this one holds their CPU. */
	if (is_running) {
		leave_pinned_cpus(*thread);
		leave_real_time(*thread);
	}
	return is_running;
}
