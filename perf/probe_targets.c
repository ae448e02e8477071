#include "perf/probe_targets.h"

#include <elf.h>
#include <fcntl.h>
#include <glob.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "perf/elf/libraries.h"
#include "perf/symbols/demangle.h"

#define MOST_OVERLOADS 64

struct function_search {
	const char *wanted;
	uint64_t addresses[MOST_OVERLOADS];
	size_t count;
	bool has_too_many, is_indirect, is_mangled, is_go;
	struct suggestion nearest;
	char nearest_name[SYMBOL_MOST_NAME];
};

static bool is_file(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static char *find_in(const char *directories, const char *name)
{
	for (const char *at = directories; *at; at += strspn(at, ":")) {
		int size = (int)strcspn(at, ":");
		AUTO_FREE char *pattern = NULL;
		glob_t found = { 0 };

		if (asprintf(&pattern, "%.*s/%s", size, at, name) < 0) {
			pattern = NULL;
			break;
		}
		char *path = glob(pattern, 0, NULL, &found) == 0 && is_file(found.gl_pathv[0])
				     ? strdup(found.gl_pathv[0])
				     : NULL;
		globfree(&found);
		if (path)
			return path;
		at += size;
	}
	return NULL;
}

/* A bare name is looked for here, then as a command, then as a library. */
static char *find_file(const char *name)
{
	if (is_file(name))
		return strdup(name);
	if (!*name || strpbrk(name, "/*?["))
		return NULL;
	return find_in(getenv("PATH") ?: "", name)
		       ?: find_in("/usr/lib64:/usr/lib/*64-linux-*:/usr/lib/*-linux-*:/lib/"
				  "*-linux-*:"
				  "/usr/local/lib:/usr/lib:/lib:/system/lib64",
				  name);
}

static bool is_template_arguments(const char *text)
{
	int depth = 0;

	do
		depth += (*text == '<') - (*text == '>');
	while (*text && *++text && depth > 0);
	return !depth && !*text && text[-1] == '>';
}

/* A compiler's whole copy of the function counts. A piece of it is not entered by a call. */
static bool is_wanted(const char *symbol, const char *plain, const char *wanted)
{
	size_t size = strlen(wanted);

	if (strstr(symbol, ".cold"))
		return false;
	if (strcmp(symbol, wanted) == 0)
		return true;
	if (strstr(symbol, ".part.") || strncmp(plain, wanted, size) != 0)
		return false;
	return !plain[size] || plain[size] == '.' || is_template_arguments(plain + size);
}

static bool consider(void *context, const char *symbol, uint64_t address, bool is_indirect)
{
	struct function_search *search = context;
	char plain[SYMBOL_MOST_NAME];
	size_t at = 0;

	snprintf(plain, sizeof(plain), "%s", symbol);
	demangle(plain);
	search->is_go |= strcmp(symbol, "runtime.newstack") == 0;
	if (!is_wanted(symbol, plain, search->wanted)) {
		const char *scope = strstr(plain, search->wanted);
		bool is_qualified = scope && scope > plain && scope[-1] == ':' &&
				    !scope[strlen(search->wanted)];

		if (suggestion_offer(&search->nearest, is_qualified ? search->wanted : plain))
			memcpy(search->nearest_name, plain, sizeof(plain));
		return true;
	}
	search->is_indirect |= is_indirect;
	search->is_mangled |= strcmp(symbol, plain) != 0;
	while (at < search->count && search->addresses[at] != address)
		at++;
	search->has_too_many = at == MOST_OVERLOADS;
	if (!is_indirect && at == search->count && !search->has_too_many)
		search->addresses[search->count++] = address;
	return !search->has_too_many;
}

/* A return probe replaces the return address on the stack, which these do not survive. */
static bool returns_oddly(const char *function)
{
	static const char *const names[] = { "start",  "setjmp",     "sigsetjmp",
					     "vfork",  "getcontext", "swapcontext",
					     "dlopen", "dlsym",	     "cxa_throw" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(function + strspn(function, "_"), names[i]) == 0 &&
		    (i > 0 || function[0] == '_'))
			return true;
	return false;
}

static int judge(const struct function_search *search, const struct elf_file *file,
		 const char *path, struct error *err)
{
	const char *name = search->wanted;

	/* Its breakpoint would wreck Thumb code, and an arm64 kernel never sets one. */
	if (search->count && file->machine == EM_ARM)
		return error_say(err, ENOTSUP, "%s is 32-bit ARM code, which cannot be probed",
				 path);
	if (search->is_go)
		return error_say(err, ENOTSUP,
				 "%s is a Go program, which a return probe would crash", path);
	if (search->has_too_many)
		return error_say(err, E2BIG,
				 "%s has more than %d functions called %s; give one's "
				 "mangled name",
				 path, MOST_OVERLOADS, name);
	if (search->is_indirect)
		return error_say(err, ENOTSUP,
				 "%s is chosen at load time among several (an IFUNC); probe one of "
				 "those, as --profile names them",
				 name);
	if (search->count && returns_oddly(name))
		return error_say(err, ENOTSUP,
				 "%s uses its return address, so a probe would break it", name);
	if (search->count)
		return 0;
	if (search->nearest.best)
		return error_say(err, ENOENT, "%s has no function %s; did you mean %s?", path, name,
				 search->nearest_name);
	return error_say(err, ENOENT, "%s has no function %s; %s", path, name,
			 file->symtab.entries.size
				 ? "it may have been inlined, or be in a library"
				 : "the file is stripped, so install its debug symbols");
}

static int add_probe(function_probe_list *probes, const char *name, const char *path,
		     uint64_t offset, struct error *err)
{
	for (size_t i = 0; i < probes->count; i++) {
		const struct function_probe *old = &probes->items[i];

		if (path ? old->file && strcmp(old->file, path) == 0 && old->offset == offset
			 : !old->file && strcmp(old->name, name) == 0)
			return 0;
	}

	char *copy = path ? strdup(path) : NULL;
	if ((copy || !path) && ARRAY_PUSH(probes, (struct function_probe){ name, copy, offset }))
		return 0;
	free(copy);
	return error_no_memory(err);
}

static void elf_file_cleanup(struct elf_file **file)
{
	elf_file_free(*file);
}

static int add_in_file(function_probe_list *probes, const char *path, const char *function,
		       struct notes *notes, struct error *err)
{
	struct stat status;
	int fd = untrusted_file_open(AT_FDCWD, path, 0, &status);
	int code = errno;
	AUTO(elf_file_cleanup) struct elf_file *file = elf_file_open(fd);
	struct function_search search = { function, .nearest.typed = function };

	if (fd < 0)
		return error_set(err, code, "open %s", path);
	if (elf_libraries_load(err) < 0)
		return -err->code;
	if (!file)
		return error_say(err, ENOEXEC, "%s is no ELF program or library", path);

	struct symbol_table *symbols = symbol_table_read(file, (struct debug_search){ path, "" });
	if (!symbols)
		return error_no_memory(err);
	symbol_table_visit(symbols, consider, &search);
	symbol_table_free(symbols);
	if (judge(&search, file, path, err) < 0)
		return -err->code;
	if (search.is_mangled)
		notes_add(
			notes, NOTE_WARNING,
			"while %s is probed, an exception or panic that leaves it ends its program",
			function);
	for (size_t i = 0; i < search.count; i++) {
		uint64_t offset;

		if (!elf_file_offset_of(file, search.addresses[i], &offset))
			return error_say(err, ENOEXEC, "%s has the symbol %s but not its code",
					 path, function);
		if (add_probe(probes, function, path, offset, err) < 0)
			return -err->code;
	}
	return 0;
}

int probe_targets_add(function_probe_list *probes, const char *request, struct notes *notes,
		      struct error *err)
{
	const char *first = strchr(request, ':');

	/* Both a path and a function can hold colons. */
	for (const char *colon = first; colon; colon = strchr(colon + 1, ':')) {
		AUTO_FREE char *name = strndup(request, colon - request);
		AUTO_FREE char *found = name ? find_file(name) : NULL;
		AUTO_FREE char *path = found ? realpath(found, NULL) : NULL;

		if (path && colon[1])
			return add_in_file(probes, path, colon + 1, notes, err);
	}
	if (first ? !first[1] || first == request || first[1] == ':'
		  : strchr(request, '/') || !*request)
		return error_say(err, EINVAL, "write PATH:FUNCTION, or a kernel function alone");
	/* What is left of this form is a kernel module's function. */
	if (first && strcspn(request, "./") < (size_t)(first - request))
		return error_say(err, ENOENT, "there is no file %.*s", (int)(first - request),
				 request);
	return add_probe(probes, request, NULL, 0, err);
}

void probe_targets_release(function_probe_list *probes)
{
	for (size_t i = 0; i < probes->count; i++)
		free(probes->items[i].file);
	free(probes->items);
}
