#include "perf/elf/libraries.h"

#include <dlfcn.h>
#include <pthread.h>

struct elf_libraries elf_libraries;
static struct error failure;

#ifdef IS_STATIC_FILE
#define FIND(library, name) elf_libraries.name = (name);
#else
#define FIND(library, name) elf_libraries.name = find(library, #name);

static void *find(const char *library, const char *name)
{
	void *handle = dlopen(library, RTLD_NOW);
	void *function = handle ? dlsym(handle, name) : NULL;

	if (!function)
		error_say(&failure, ENODEV, "stacks and probes need elfutils and liblzma: %s",
			  dlerror());
	return function;
}
#endif

static void load(void)
{
	ELF_LIBRARY_FUNCTIONS(FIND)
	if (!failure.code)
		elf_libraries.elf_version(EV_CURRENT);
}

int elf_libraries_load(struct error *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	if (failure.code)
		*err = failure;
	return -failure.code;
}
