#include "sdk/process.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <tracetap/track_event.h>

#include "base/clock.h"
#include "sdk/event.h"
#include "sdk/keys.h"
#include "sdk/recordings.h"
#include "sdk/runtime.h"

#define MAX_LABELS 8
#define MAX_TEXT 128 /* of the name and of a label */
#define MAX_COMMAND_LINE 512
#define START_TIME_FIELD 22 /* of /proc/PID/stat */

uint64_t tracetap_process_uuid;

static struct {
	int32_t pid;
	/* The fields that never change, encoded. An empty argument takes two bytes for one. */
	uint8_t fields[16 + MAX_TEXT + 2 * MAX_COMMAND_LINE + 16];
	size_t fields_size;
	/* Only added to, so that threads can read them without the lock. */
	char labels[MAX_LABELS][MAX_TEXT + 1];
	uint32_t label_count;
} process;

_Static_assert(sizeof(process.fields) + MAX_LABELS * (MAX_TEXT + 3) <= PROCESS_DESCRIPTOR_ROOM,
	       "a descriptor fits");

static size_t read_start(const char *path, char *text, size_t capacity)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? 0 : read(fd, text, capacity - 1);

	if (fd >= 0)
		close(fd);
	size = MAX(size, 0);
	text[size] = '\0';
	return (size_t)size;
}

/*
 * Importers take a second uuid for a pid to mean a new process. So this stays the same across
 * exec, yet differs between pid namespaces and when a pid is used again.
 */
static uint64_t find_uuid(void)
{
	char text[1024];
	struct stat space = { 0 };

	read_start("/proc/self/stat", text, sizeof(text));
	stat("/proc/self/ns/pid", &space);

	const char *at = strrchr(text, ')');
	for (int field = 2; at && field < START_TIME_FIELD; field++)
		at = strchr(at + 1, ' ');

	uint64_t start = at ? strtoull(at, NULL, 10) : clock_boot_ns();
	return key_mix(key_mix(key_mix(KEY_OF_PROCESS, (uint64_t)process.pid), space.st_ino),
		       start);
}

void tracetap_process_identify(void)
{
	char line[MAX_COMMAND_LINE + 1];
	size_t size = read_start("/proc/self/cmdline", line, sizeof(line));
	uint8_t *out = process.fields;

	process.pid = getpid();
	tracetap_process_uuid = find_uuid();
	out = wire_put_number(out, FIELD_ProcessDescriptor_pid, (uint64_t)process.pid);
	out = put_text(out, FIELD_ProcessDescriptor_process_name,
		       clip(program_invocation_name, MAX_TEXT));
	for (size_t at = 0; at < size; at += strlen(line + at) + 1)
		out = put_text(out, FIELD_ProcessDescriptor_cmdline, span_of_text(line + at));
	process.fields_size = (size_t)(out - process.fields);
}

int32_t tracetap_process_pid(void)
{
	return process.pid;
}

uint8_t *tracetap_process_put(uint8_t *out)
{
	uint32_t count = __atomic_load_n(&process.label_count, __ATOMIC_ACQUIRE);

	out = mempcpy(out, process.fields, process.fields_size);
	for (uint32_t i = 0; i < count; i++)
		out = put_text(out, FIELD_ProcessDescriptor_process_labels,
			       span_of_text(process.labels[i]));
	return out;
}

static int add_label(struct span label)
{
	for (uint32_t i = 0; i < process.label_count; i++)
		if (span_is(label, process.labels[i]))
			return 0;
	if (process.label_count == MAX_LABELS)
		return -ENOSPC;
	memcpy(process.labels[process.label_count], label.data, label.size);
	__atomic_store_n(&process.label_count, process.label_count + 1, __ATOMIC_RELEASE);
	tracetap_recordings_clear_state(recordings_live());
	return 0;
}

int tracetap_label_process(const char *label)
{
	if (!label || !*label)
		return -EINVAL;
	if (!tracetap_runtime_lock())
		return -EAGAIN;

	int result = add_label(clip(label, MAX_TEXT));
	tracetap_runtime_unlock();
	tracetap_write_descriptors();
	return result;
}
