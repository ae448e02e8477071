#include "ftrace/crash/store.h"

#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/directory.h"
#include "base/file.h"
#include "base/private_dir.h"
#include "ftrace/crash/context.h"
#include "ftrace/crash/page_copy.h"
#include "kernel/tracefs/instance.h"
#include "protos/wire.h"

#define CRASH_PREFIX "crash-"
#define SET_ASIDE_NAME CRASH_PREFIX "read"
/* A machine that crashes at every boot must not fill its disk. */
#define MOST_WAITING 16
#define LARGEST_FILE ((size_t)2047 * MIB)

static struct tracefs_path part_name(const char *instance, enum crash_part part)
{
	return tracefs_path("persistent-%s.%s", instance,
			    part == CRASH_NAMES ? "names" : "context");
}

static int fail_on(const char *name, int code, const char *action, struct error *err)
{
	return error_set(err, code, "%s %s/%s", action, private_dir_path(PRIVATE_DIR_STATE), name);
}

static int open_store(void)
{
	struct error unused;

	return private_dir_open(PRIVATE_DIR_STATE, &unused);
}

/* The directory itself may be new. */
static int sync_names(int store)
{
	AUTO_FD int parent = openat(store, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	fsync(parent);
	return fsync(store) < 0 ? -errno : 0;
}

int crash_store_save(const char *instance, enum crash_part part, struct span bytes,
		     struct error *err)
{
	struct tracefs_path name = part_name(instance, part);
	struct tracefs_path new_name = tracefs_path("%s.new", name.text);
	AUTO_FD int store = private_dir_open(PRIVATE_DIR_STATE, err);

	if (store < 0)
		return store;
	AUTO_FD int fd =
		openat(store, new_name.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	int result = fd < 0 ? -errno : file_write_all(fd, bytes.data, bytes.size);
	if (result == 0 && (fsync(fd) < 0 || renameat(store, new_name.text, store, name.text) < 0))
		result = -errno;
	if (result == 0 && (result = sync_names(store)) == 0)
		return 0;
	unlinkat(store, new_name.text, 0);
	return fail_on(name.text, -result, "write", err);
}

void crash_store_forget(const char *instance)
{
	AUTO_FD int store = open_store();

	unlinkat(store, part_name(instance, CRASH_CONTEXT).text, 0);
	unlinkat(store, part_name(instance, CRASH_NAMES).text, 0);
}

static void note_waiting(void *context, int store, const char *name)
{
	struct saved_crash *found = context;

	(void)store;
	snprintf(found->name, sizeof(found->name), "%s", name);
	found->waiting_count++;
}

struct saved_crash crash_store_find(void)
{
	struct saved_crash found = { 0 };
	AUTO_FD int store = open_store();

	if (faccessat(store, SET_ASIDE_NAME, F_OK, 0) == 0)
		found = (struct saved_crash){ SET_ASIDE_NAME };
	directory_visit_sorted(store, ".", CRASH_PREFIX "[0-9]*", note_waiting, &found);
	return found;
}

static struct span read_part(int store, const char *instance, enum crash_part part, char **bytes)
{
	ssize_t size = file_read(store, part_name(instance, part).text, LARGEST_FILE, bytes);

	return size > 0 ? span_of(*bytes, size) : span_of(NULL, 0);
}

/* Someone else may have filled the buffer in a boot between that of the context and this one. */
static bool describes_buffer(struct span context, struct tracefs_instance *dir)
{
	uint64_t armed_ns = wire_find(context, FIELD_CrashFile_armed_ns).value;

	return armed_ns && page_copy_oldest_ns(dir) >= armed_ns / 1000 * 1000;
}

static int copy_with_todays_formats(struct tracefs_instance *dir, int fd, struct error *err)
{
	AUTO(builder_release) struct builder context = { 0 };

	crash_context_begin(&context, dir);
	crash_context_add_all_events(&context, tracefs_open_top(err));
	return context.is_broken
		       ? error_no_memory(err)
		       : page_copy(dir, builder_span(&context), span_of(NULL, 0), fd, err);
}

static int copy_previous_boot(int store, const struct held_instance *held, int fd,
			      struct error *err)
{
	AUTO_FREE char *context_bytes = NULL;
	AUTO_FREE char *names_bytes = NULL;
	struct span context = read_part(store, held->name, CRASH_CONTEXT, &context_bytes);
	struct span names = read_part(store, held->name, CRASH_NAMES, &names_bytes);

	return describes_buffer(context, held->dir) ? page_copy(held->dir, context, names, fd, err)
						    : copy_with_todays_formats(held->dir, fd, err);
}

int crash_store_rescue(const char *instance, struct error *err)
{
	AUTO(instance_release) struct held_instance held = { 0 };

	if (!instance_holds_previous_boot(instance))
		return 0;
	AUTO_FD int store = private_dir_open(PRIVATE_DIR_STATE, err);
	if (store < 0 || instance_borrow_to_read(&held, instance, err) < 0)
		return -err->code;
	if (!instance_holds_previous_boot(instance))
		return 0; /* another process was quicker */

	struct saved_crash last = crash_store_find();
	if (last.waiting_count >= MOST_WAITING)
		return error_say(err, EDQUOT,
				 "%u earlier crashes wait in %s; `tracetap recover` writes them",
				 last.waiting_count, private_dir_path(PRIVATE_DIR_STATE));
	unsigned long number = strtoul(last.name + strlen(CRASH_PREFIX), NULL, 10) + 1;
	struct tracefs_path name = tracefs_path(CRASH_PREFIX "%lu", number);
	AUTO_FD int fd = openat(store, name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return fail_on(name.text, errno, "create", err);
	sync_names(store);
	if (copy_previous_boot(store, &held, fd, err) < 0) {
		if (lseek(fd, 0, SEEK_END) == 0)
			unlinkat(store, name.text, 0);
		return error_wrap(err, "save the previous boot's records in %s",
				  private_dir_path(PRIVATE_DIR_STATE));
	}
	crash_store_forget(instance);
	return 1;
}

/* A reset during the copy leaves zeros or a torn field at the end. */
static CrashFile *parse(int fd, const char *name, struct error *err)
{
	AUTO_FREE char *bytes = NULL;
	ssize_t size =
		lseek(fd, 0, SEEK_SET) < 0 ? -errno : file_read_all(fd, LARGEST_FILE, &bytes);
	struct wire_field field;

	if (size < 0 || !bytes)
		return fail_on(name, (int)-size, "read", err), NULL;
	struct span rest = span_of(bytes, size);
	while (wire_take_field(&rest, &field))
		continue;

	AUTO(crash_file_free)
	CrashFile *file = crash_file__unpack(NULL, size - rest.size, (uint8_t *)bytes);
	if (file && file->version == CRASH_FORMAT_VERSION && file->header_page)
		return TAKE(file);
	error_say(err, EPROTO, "%s/%s %s", private_dir_path(PRIVATE_DIR_STATE), name,
		  file && file->version > CRASH_FORMAT_VERSION
			  ? "was written by a newer tracetap"
			  : "is damaged; remove it to reach any earlier crash");
	return NULL;
}

CrashFile *crash_store_load(const char *name, struct error *err)
{
	AUTO_FD int store = open_store();
	AUTO_FD int fd = openat(store, name, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? (fail_on(name, errno, "open", err), NULL) : parse(fd, name, err);
}

void crash_store_remove(const char *name)
{
	AUTO_FD int store = open_store();

	unlinkat(store, name, 0);
}

void crash_store_set_aside(const char *name)
{
	AUTO_FD int store = open_store();

	renameat(store, name, store, SET_ASIDE_NAME);
}

CrashFile *crash_file_of_this_boot(const char *instance, struct error *err)
{
	AUTO(instance_release) struct held_instance held = { 0 };
	AUTO_FD int fd = memfd_create("pages", MFD_CLOEXEC);

	if (fd < 0)
		return error_set(err, errno, "make room for the pages"), NULL;
	if (instance_borrow(&held, instance, err) < 0 ||
	    copy_with_todays_formats(held.dir, fd, err) < 0)
		return NULL;
	return parse(fd, instance, err);
}

void crash_file_free(CrashFile **file)
{
	crash_file__free_unpacked(TAKE(*file), NULL);
}
