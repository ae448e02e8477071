#include "report/open_command.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/macros.h"

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+,-./:@_"

static void print_seconds(const char *flag, uint64_t us, FILE *out)
{
	fprintf(out, " %s %" PRIu64 ".%06" PRIu64 "s", flag, us / 1000000, us % 1000000);
}

char *open_command_text(const char *path, int64_t from_ns, int64_t to_ns)
{
	char *text = NULL;
	size_t size;
	FILE *out = path && strcmp(path, "-") != 0 ? open_memstream(&text, &size) : NULL;

	if (!out)
		return NULL;

	const char *quote = path[strspn(path, PLAIN_CHARACTERS)] ? "'" : "";
	fputs("tracetap open", out);
	print_seconds("--from", (uint64_t)MAX(from_ns, 0) / NS_PER_US, out);
	print_seconds("--to", (uint64_t)MAX(to_ns, 0) / NS_PER_US + 1, out);
	fprintf(out, " %s%s", quote, *path == '-' ? "./" : "");
	for (; *path; path++)
		fprintf(out, *path == '\'' ? "'\\'%c" : "%c", *path);
	fputs(quote, out);
	fclose(out);
	return text;
}
