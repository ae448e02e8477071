#include "perf/symbols/demangle.h"

#define HAVE_DECL_BASENAME 1 /* else libiberty.h declares its own */
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <sys/param.h>

#define MOST_REFERENCES_WITH_PACKS 24

struct demangled_text {
	char text[SYMBOL_MOST_NAME];
	size_t size;
	jmp_buf when_full;
};

/* A short name can stand for gigabytes of text. These demanglers keep their state on the stack. */
static void append(const char *piece, size_t size, void *context)
{
	struct demangled_text *out = context;
	size_t taken = MIN(size, sizeof(out->text) - 1 - out->size);

	if (taken)
		memcpy(out->text + out->size, piece, taken);
	out->size += taken;
	if (taken < size)
		longjmp(out->when_full, 1);
}

/* The search for a parameter pack prints nothing, and can double with each back reference. */
static bool may_take_long(const char *name)
{
	size_t references = 0;

	if (!strstr(name, "Dp") && !strstr(name, "sp") && !strstr(name, "sZ") &&
	    !strstr(name, "sP"))
		return false;
	for (const char *at = name; (at = strchr(at, 'S')); at++)
		references += at[1 + strspn(at + 1, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")] == '_';
	return references > MOST_REFERENCES_WITH_PACKS;
}

static bool write_demangled(const char *name, struct demangled_text *out)
{
	if (setjmp(out->when_full))
		return true;
	/* Rust's older names are valid C++ ones too. */
	if (rust_demangle_callback(name, 0, append, out))
		return true;
	out->size = 0;
	return !may_take_long(name) && cplus_demangle_v3_callback(name, 0, append, out);
}

void demangle(char name[SYMBOL_MOST_NAME])
{
	struct demangled_text out;

	out.size = 0;
	if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R') || !write_demangled(name, &out) ||
	    !out.size)
		return;
	memcpy(name, out.text, out.size);
	name[out.size] = '\0';
}
