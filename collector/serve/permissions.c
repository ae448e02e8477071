#include "collector/serve/permissions.h"

#include <linux/magic.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/units.h"
#include "collector/config/source_table.h"

#define MOST_BUFFER_BYTES (1024 * MIB)
#define MOST_KERNEL_BYTES (128 * MIB) /* for each CPU */
#define DEFAULT_PERF_PAGES 256

/* Of the built-in sources. A text field that is not here, as a new one is not, counts as a path. */
static const char *const pathless_fields[] = {
	"atrace_apps",
	"atrace_categories",
	"atrace_categories_prefer_sdk",
	"cpuid",
	"event_filters",
	"exclude_cmdline",
	"exclude_events",
	"filter",
	"ftrace_events",
	"function_filters",
	"function_graph_roots",
	"name",
	"pmu_name",
	"prefix",
	"probe",
	"syscall_events",
	"target_cmdline",
	"target_installed_by",
	"tracing_cpumask",
	"type",
};

bool permissions_are_full(uid_t uid)
{
	return uid == 0 || uid == geteuid();
}

/* Some of these are names in tracefs or sysfs, which they must not lead out of. */
static bool is_pathless(const char *field, const char *text)
{
	if (!text || !*text)
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(pathless_fields); i++)
		if (strcmp(field, pathless_fields[i]) == 0)
			return !strstr(text, "../") && !strstr(text, "/..") &&
			       strcmp(text, "..") != 0;
	return false;
}

static const char *find_path(const ProtobufCMessage *message);

/* Returns the name of the field that holds a path, or NULL. */
static const char *find_path_in(const ProtobufCMessage *message,
				const ProtobufCFieldDescriptor *field)
{
	const char *bytes = (const char *)message;
	const void *const *values = (const void *)(bytes + field->offset);
	const char *found = NULL;
	size_t count = 1;

	if (field->type != PROTOBUF_C_TYPE_STRING && field->type != PROTOBUF_C_TYPE_MESSAGE)
		return NULL;
	if (field->label == PROTOBUF_C_LABEL_REPEATED) {
		memcpy(&count, bytes + field->quantifier_offset, sizeof(count));
		values = *values;
	} else if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
		count = memcmp(bytes + field->quantifier_offset, &field->id, sizeof(field->id)) ==
			0;
	}
	for (size_t i = 0; i < count && !found; i++)
		if (field->type == PROTOBUF_C_TYPE_MESSAGE)
			found = find_path(values[i]);
		else if (!is_pathless(field->name, values[i]))
			found = field->name;
	return found;
}

static const char *find_path(const ProtobufCMessage *message)
{
	const char *found = NULL;

	for (unsigned i = 0; message && !found && i < message->descriptor->n_fields; i++)
		found = find_path_in(message, &message->descriptor->fields[i]);
	return found;
}

/* The source without a name only passes its settings on to programs. */
static const char *find_path_in_block(const DataSourceConfig *config)
{
	const char *found = NULL;

	for (size_t i = 0; !found && i < source_table_size; i++)
		if (source_table[i].type->name && source_table[i].settings)
			found = find_path_in(
				&config->base,
				protobuf_c_message_descriptor_get_field_by_name(
					config->base.descriptor, source_table[i].settings));
	return found;
}

static uint64_t kernel_bytes(const DataSourceConfig *config)
{
	const FtraceConfig *ftrace = config->ftrace_config;
	const PerfEventConfig *perf = config->perf_event_config;

	return (ftrace ? (uint64_t)ftrace->buffer_size_kb * KIB : 0) +
	       (perf ? (uint64_t)(perf->ring_buffer_pages ?: DEFAULT_PERF_PAGES) * 4 * KIB : 0);
}

int permissions_check_config(uid_t uid, const TraceConfig *config, struct error *err)
{
	const char *path_field = config->output_path && *config->output_path ? "output_path" : NULL;
	uint64_t buffer_bytes = 0;
	uint64_t cpu_bytes = 0;

	if (permissions_are_full(uid))
		return 0;
	for (size_t i = 0; i < config->n_buffers; i++)
		buffer_bytes += (uint64_t)config->buffers[i]->size_kb * KIB;
	if (buffer_bytes > MOST_BUFFER_BYTES)
		return error_say(err, EPERM, "only root may have buffers of more than %s in all",
				 units_size(MOST_BUFFER_BYTES).text);
	for (size_t i = 0; !path_field && i < config->n_data_sources; i++) {
		const DataSourceConfig *block = config->data_sources[i]->config;

		cpu_bytes += block ? kernel_bytes(block) : 0;
		if (cpu_bytes > MOST_KERNEL_BYTES)
			return error_say(
				err, EPERM,
				"only root may have kernel buffers of more than %s for each CPU",
				units_size(MOST_KERNEL_BYTES).text);
		path_field = block ? find_path_in_block(block) : NULL;
	}
	return path_field
		       ? error_say(err, EPERM, "only root may name a path, as %s does", path_field)
		       : 0;
}

/* Writes to these are commands to the kernel, some of which it checks against the writer. */
static bool is_kernel_interface(int fd)
{
	static const uint32_t types[] = { PROC_SUPER_MAGIC,    SYSFS_MAGIC,   CGROUP_SUPER_MAGIC,
					  CGROUP2_SUPER_MAGIC, DEBUGFS_MAGIC, TRACEFS_MAGIC,
					  SECURITYFS_MAGIC,    SELINUX_MAGIC, SMACK_MAGIC };
	struct statfs filesystem;

	if (fstatfs(fd, &filesystem) < 0)
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if ((uint32_t)filesystem.f_type == types[i])
			return true;
	return false;
}

int permissions_check_output(uid_t uid, int fd, struct error *err)
{
	struct stat file;

	if (permissions_are_full(uid) ||
	    (fstat(fd, &file) == 0 &&
	     (S_ISFIFO(file.st_mode) || (S_ISREG(file.st_mode) && !is_kernel_interface(fd)))))
		return 0;
	return error_say(err, EPERM,
			 "only root may have a trace written to other than a file or a pipe");
}
