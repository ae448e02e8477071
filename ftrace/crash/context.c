#include "ftrace/crash/context.h"

#include "base/cleanup.h"
#include "base/directory.h"
#include "base/file.h"
#include "protos/numbers.h"

#define LARGEST_KALLSYMS (256 * MIB)

struct boot_id boot_id_now(void)
{
	struct boot_id id = { "" };

	file_read_into(AT_FDCWD, "/proc/sys/kernel/random/boot_id", id.text, sizeof(id.text));
	return id;
}

static void add_file(struct builder *context, uint32_t field, struct tracefs_instance *dir,
		     const char *path)
{
	AUTO_FREE char *text = NULL;

	if (tracefs_read(dir, path, &text) > 0)
		builder_add_text(context, field, text);
}

void crash_context_begin(struct builder *context, struct tracefs_instance *dir)
{
	builder_add_number(context, FIELD_CrashFile_version, CRASH_FORMAT_VERSION);
	add_file(context, FIELD_CrashFile_header_page, dir, "events/header_page");
}

void crash_context_add_event(struct builder *context, struct tracefs_instance *dir,
			     const char *path, const char *alias,
			     const struct planned_event *planned)
{
	const char *known_as = alias ?: path;
	int group_size = (int)strcspn(known_as, "/");
	size_t event = builder_open(context, FIELD_CrashFile_event);

	builder_add_text(context, FIELD_CrashFile_Event_group,
			 tracefs_path("%.*s", group_size, known_as).text);
	builder_add_text(context, FIELD_CrashFile_Event_name,
			 planned && planned->alias ? planned->alias : known_as + group_size + 1);
	add_file(context, FIELD_CrashFile_Event_format, dir,
		 tracefs_path("events/%s/format", path).text);
	if (planned && planned->probe) {
		builder_add_text(context, FIELD_CrashFile_Event_probe, planned->probe);
		builder_add_number(context, FIELD_CrashFile_Event_probe_role,
				   planned->role == EVENT_KPROBE_BEGIN ? ENUM_CrashFile_BEGIN
				   : planned->role == EVENT_KPROBE_END ? ENUM_CrashFile_END
								       : ENUM_CrashFile_INSTANT);
	}
	builder_close(context, event);
}

static void add_group(struct builder *context, struct tracefs_instance *dir, int events_fd,
		      const char *group)
{
	AUTO_DIR DIR *listing = directory_open(events_fd, group);

	for (const struct dirent *entry; (entry = directory_next(listing, "*"));)
		if (entry->d_type != DT_REG)
			crash_context_add_event(context, dir,
						tracefs_path("%s/%s", group, entry->d_name).text,
						NULL, NULL);
}

void crash_context_add_records(struct builder *context, struct tracefs_instance *dir)
{
	AUTO_FD int events_fd = tracefs_open(dir, "events", O_RDONLY);

	add_group(context, dir, events_fd, "ftrace");
}

void crash_context_add_all_events(struct builder *context, struct tracefs_instance *dir)
{
	AUTO_FD int events_fd = tracefs_open(dir, "events", O_RDONLY);
	AUTO_DIR DIR *listing = directory_open(events_fd, ".");

	for (const struct dirent *entry; (entry = directory_next(listing, "*"));)
		add_group(context, dir, events_fd, entry->d_name);
}

void crash_context_add_boot(struct builder *context, struct tracefs_instance *top,
			    const struct ftrace_plan *plan)
{
	AUTO_FREE char *symbols = NULL;

	builder_add_text(context, FIELD_CrashFile_boot_id, boot_id_now().text);
	add_file(context, FIELD_CrashFile_printk_formats, top, "printk_formats");
	if (plan->symbolize &&
	    file_read(AT_FDCWD, "/proc/kallsyms", LARGEST_KALLSYMS, &symbols) > 0)
		builder_add_text(context, FIELD_CrashFile_kallsyms, symbols);
	if (!plan->print_filter)
		return;

	const ProtobufCMessage *filter = &plan->print_filter->base;
	AUTO_FREE uint8_t *bytes = malloc(protobuf_c_message_get_packed_size(filter) + 1);
	context->is_broken |= !bytes;
	if (bytes)
		builder_add_bytes(context, FIELD_CrashFile_print_filter,
				  span_of(bytes, protobuf_c_message_pack(filter, bytes)));
}
