#include "sysstats/files.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/macros.h"

/* /proc/interrupts has a column for each CPU and a row for each queue of each device. */
#define FILE_LIMIT (64 * MIB)

char *files_read(int dir, const char *path)
{
	char *text = NULL;

	return file_read(dir, path, FILE_LIMIT, &text) < 0 ? NULL : text;
}

bool files_read_line(int dir, const char *path, char *text, size_t size)
{
	if (file_read_into(dir, path, text, size) <= 0)
		return false;
	text[strcspn(text, "\n")] = '\0';
	return true;
}

bool files_read_number(int dir, const char *path, int64_t *value)
{
	char text[32];
	char *end = text;

	if (files_read_line(dir, path, text, sizeof(text)))
		*value = strtoll(text, &end, 10);
	return end != text;
}

struct child_visit {
	directory_visitor visit;
	void *context;
};

static void visit_child(void *context, int parent, const char *name)
{
	const struct child_visit *wanted = context;
	AUTO_FD int child = openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (child >= 0)
		wanted->visit(wanted->context, child, name);
}

void files_for_each(int dir, const char *path, const char *pattern, directory_visitor visit,
		    void *context)
{
	directory_visit_sorted(dir, path, pattern, visit_child,
			       &(struct child_visit){ visit, context });
}

size_t take_words(char **rest, char **words, size_t most)
{
	size_t count = 0;

	while (count < most && (words[count] = take_word(rest)))
		count++;
	return count;
}
