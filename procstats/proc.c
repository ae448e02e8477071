#include "procstats/proc.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/directory.h"

#define KTHREADD_PID 2
#define MAX_NESTING 32
#define NAME_SIZE 128

const char *proc_find_value(const char *text, const char *key)
{
	const char *found = strstr(text, key);

	return found ? found + strlen(key) : NULL;
}

static int64_t find_number(const char *text, const char *key, int64_t absent)
{
	const char *value = proc_find_value(text, key);

	return value ? strtoll(value, NULL, 10) : absent;
}

/* The kernel escapes newlines and backslashes in it, and nothing else. */
void proc_parse_name(const char *status, char *name, size_t name_size)
{
	const char *in = proc_find_value(status, "Name:\t") ?: "";
	size_t used = 0;

	for (; *in && *in != '\n' && used + 1 < name_size; in++) {
		name[used] = *in;
		if (in[0] == '\\' && (in[1] == 'n' || in[1] == '\\'))
			name[used] = *++in == 'n' ? '\n' : '\\';
		used++;
	}
	name[used] = '\0';
}

static struct nested_ids *parse_nested_ids(const char *status)
{
	const char *at = proc_find_value(status, "\nNSpid:");
	int32_t ids[1 + MAX_NESTING];
	size_t count = 0;

	while (at && *at == '\t' && count < ARRAY_SIZE(ids)) {
		char *end;

		ids[count++] = (int32_t)strtol(at, &end, 10);
		at = end;
	}
	if (count < 2)
		return NULL;
	struct nested_ids *nested = malloc(sizeof(*nested) + --count * sizeof(ids[0]));
	if (nested) {
		nested->count = (uint32_t)count;
		memcpy(nested->ids, ids + 1, count * sizeof(ids[0]));
	}
	return nested;
}

bool proc_parse_status(const char *text, struct fact *fact, char *name, size_t name_size)
{
	int32_t tgid = (int32_t)find_number(text, "\nTgid:", 0);

	/* A task that was reaped during the read shows zeros. */
	if (tgid <= 0)
		return false;
	fact->has_status = true;
	fact->tgid = tgid;
	fact->ppid = (int32_t)find_number(text, "\nPPid:", 0);
	fact->uid = (uint32_t)find_number(text, "\nUid:", 0);
	fact->nested_ids = parse_nested_ids(text);

	int64_t kthread = find_number(text, "\nKthread:", -1); /* since Linux 6.4 */
	if (kthread < 0)
		kthread = (tgid == KTHREADD_PID || fact->ppid == KTHREADD_PID) &&
			  !proc_find_value(text, "\nVmSize:");
	fact->is_kthread = kthread > 0;
	proc_parse_name(text, name, name_size);
	fact_set_comm(fact, name);
	return true;
}

bool proc_parse_stat(const char *text, struct proc_times *times)
{
	enum {
		STATE = 3,
		USER_TIME = 14,
		KERNEL_TIME = 15,
		START_TIME = 22
	};
	uint64_t tick_ns = NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK);
	const char *at = strrchr(text, ')'); /* the name may hold spaces and parentheses */

	for (int column = STATE; at && (at = strchr(at + 1, ' ')); column++) {
		if (column == USER_TIME) {
			times->user_ns = strtoull(at, NULL, 10) * tick_ns;
		} else if (column == KERNEL_TIME) {
			times->kernel_ns = strtoull(at, NULL, 10) * tick_ns;
		} else if (column == START_TIME) {
			times->start_ns = strtoull(at, NULL, 10) * tick_ns;
			return true;
		}
	}
	return false;
}

/* These files come whole in one read, and a second one would race with the task's exit. */
static size_t read_once(int dir, const char *path, char *text, size_t size)
{
	AUTO_FD int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
	ssize_t got = fd < 0 ? 0 : read(fd, text, size - 1);

	got = MAX(got, 0);
	text[got] = '\0';
	return (size_t)got;
}

bool proc_read_file(int dir, int32_t number, const char *name, char *text, size_t size)
{
	char path[64];

	snprintf(path, sizeof(path), "%d/%s", number, name);
	return read_once(dir, path, text, size) > 0;
}

static void read_command(int dir, struct fact *fact)
{
	char text[PROC_COMMAND_LIMIT + 1];
	size_t size = read_once(dir, "cmdline", text, sizeof(text));

	/* A program that sets its title pads it with NULs. */
	while (size && !text[size - 1])
		size--;
	if (size)
		fact->command = command_new(span_of(text, size), false);
}

static bool read_status(int dir, struct fact *fact, char name[NAME_SIZE])
{
	char text[PROC_TEXT_SIZE];

	return read_once(dir, "status", text, sizeof(text)) &&
	       proc_parse_status(text, fact, name, NAME_SIZE);
}

static void read_start_time(int dir, struct fact *fact)
{
	char text[KIB];
	struct proc_times times;

	if (read_once(dir, "stat", text, sizeof(text)) && proc_parse_stat(text, &times))
		fact->start_ns = MAX(times.start_ns, 1);
}

/*
 * The directory stays with this one task even if its number is reused. So if any read through it
 * succeeds, the task existed at the time taken here.
 */
static int open_task(int root, int32_t tid, struct fact *fact)
{
	char path[16];

	snprintf(path, sizeof(path), "%d", tid);
	int dir = openat(root, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	*fact = (struct fact){ .kind = FACT_READ, .tid = tid, .time_ns = clock_boot_ns() };
	return dir;
}

bool proc_read_task(int root, int32_t tid, unsigned parts, struct fact *fact)
{
	AUTO_FD int dir = open_task(root, tid, fact);
	char name[NAME_SIZE];

	if (dir < 0 || !read_status(dir, fact, name))
		return false;
	if (fact->tgid != tid)
		return true;
	if (parts & PROC_COMMAND && !fact->is_kthread)
		read_command(dir, fact);
	if (parts & PROC_START_TIME)
		read_start_time(dir, fact);
	if (!fact->command)
		fact->command = command_new(span_of_text(name), true);
	return true;
}

bool proc_read_new_program(int root, int32_t pid, unsigned parts, struct fact *fact)
{
	AUTO_FD int dir = open_task(root, pid, fact);
	char name[NAME_SIZE];

	if (dir < 0)
		return false;
	read_command(dir, fact); /* first, since a zombie has none */
	if (!read_status(dir, fact, name))
		fact->tgid = pid;
	else if (parts & PROC_START_TIME)
		read_start_time(dir, fact);
	return fact->command || fact->has_status;
}

/* Not readdir, which hides when each batch of entries was listed. */
void proc_list(int root, const char *path, proc_visitor visit, void *context)
{
	AUTO_FD int dir = openat(root, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	uint64_t batch[4 * KIB / sizeof(uint64_t)];
	ssize_t size;

	while (dir >= 0 && (size = directory_read_batch(dir, batch, sizeof(batch))) > 0) {
		uint64_t listed_ns = clock_boot_ns();

		for (ssize_t at = 0; at < size;) {
			const struct directory_record *entry = (const void *)((char *)batch + at);
			int32_t number = (int32_t)strtol(entry->d_name, NULL, 10);

			if (number > 0)
				visit(context, dir, number, listed_ns);
			at += entry->d_reclen;
		}
	}
}
