#include "report/summary/file_activity.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/sysmacros.h>

#include "report/summary/durations.h"
#include "report/summary/process_list.h"

struct file_user {
	const struct process *process;
	uint64_t events;
	struct file_user *next;
};

struct active_file {
	int64_t first_time;
	uint64_t events, reads, writes;
	struct durations *syncs;
	struct file_user first_user, *last_user;
	size_t serial;
};

void file_activity_init(struct file_activity *activity, const struct focus *focus)
{
	*activity = (struct file_activity){ focus, MAP_OF(struct active_file),
					    MAP_OF(struct file_user) };
}

static void release_file(void *value)
{
	struct active_file *file = value;

	if (file->syncs)
		durations_clear(file->syncs);
	free(file->syncs);
}

void file_activity_clear(struct file_activity *activity)
{
	map_clear(&activity->files, release_file);
	map_clear(&activity->users, NULL);
	free(activity->ranked.items);
}

static struct diagnostics *diagnostics_of(const struct file_activity *activity)
{
	return &activity->focus->replay->reader->diagnostics;
}

static void count_user(struct file_activity *activity, struct active_file *file,
		       const struct process *process)
{
	const void *key[] = { file, process };
	struct file_user *user =
		!file->last_user || file->first_user.process == process
			? &file->first_user
			: diagnostics_put(diagnostics_of(activity), &activity->users, KEY_OF(key),
					  LIMIT_FILE_USERS, "pairs of a file and a process");

	if (!user || user->events++)
		return;
	user->process = process;
	if (file->last_user)
		file->last_user->next = user;
	file->last_user = user;
}

/* Every file system has its own events, but they agree on these words. */
static bool is_read(const char *event)
{
	return strstr(event, "read") || strstr(event, "get_pages") || strstr(event, "map_pages") ||
	       strstr(event, "filemap_fault");
}

static bool is_sync(const char *event, const char *edge, const char *other_spelling)
{
	const char *last_word = strrchr(event, '_');

	return last_word && strstr(event, "sync") &&
	       (strcmp(last_word, edge) == 0 || strcmp(last_word, other_spelling) == 0);
}

static void end_sync(struct file_activity *activity, const struct step *step, struct file_id id)
{
	struct active_file *file = map_find(&activity->files, &id, sizeof(id));
	uint64_t ns = (uint64_t)(step->event->time - step->thread->sync_since);

	if (!file || file != step->thread->syncing_file)
		return;
	if (!file->syncs)
		file->syncs = calloc(1, sizeof(*file->syncs));
	diagnostics_check_memory(diagnostics_of(activity),
				 file->syncs && durations_add(file->syncs, ns));
	step->thread->syncing_file = NULL;
}

void file_activity_take(struct file_activity *activity, const struct step *step)
{
	const char *event = name_text(step->event->type->name);
	struct fields fields;
	struct file_id id;

	fields_of_event(&fields, step->event);
	if (!fields_find_file(&fields, &id) || !focus_has_thread(activity->focus, step->thread))
		return;
	if (is_sync(event, "_exit", "_end"))
		end_sync(activity, step, id);
	if (!focus_has_time(activity->focus, step->event->time))
		return;

	struct active_file *file = diagnostics_put(diagnostics_of(activity), &activity->files,
						   KEY_OF(id), LIMIT_FILES, "files");
	if (!file)
		return;
	if (file->events++ == 0) {
		file->serial = map_count(&activity->files);
		file->first_time = step->event->time;
	}
	file->reads += is_read(event);
	file->writes += strstr(event, "write") != NULL;
	if (is_sync(event, "_enter", "_start")) {
		step->thread->syncing_file = file;
		step->thread->sync_since = step->event->time;
	}
	path_table_learn(&activity->focus->replay->reader->paths, id, &fields);
	count_user(activity, file, process_of(step->thread));
}

static struct file_id id_of(const struct active_file *file)
{
	struct file_id id;

	memcpy(&id, map_key(file).data, sizeof(id));
	return id;
}

static int compare_files(const void *left, const void *right)
{
	const struct active_file *a = *(struct active_file *const *)left;
	const struct active_file *b = *(struct active_file *const *)right;

	if (a->events != b->events)
		return a->events > b->events ? -1 : 1;
	return a->serial < b->serial ? -1 : 1;
}

uint64_t file_activity_finish(struct file_activity *activity)
{
	uint64_t unnamed = 0;

	MAP_FOR_EACH(struct active_file, file, &activity->files) {
		unnamed += !path_table_find(&activity->focus->replay->reader->paths, id_of(file));
		diagnostics_check_memory(diagnostics_of(activity),
					 ARRAY_PUSH(&activity->ranked, file));
	}
	if (activity->ranked.count)
		qsort(activity->ranked.items, activity->ranked.count, sizeof(void *),
		      compare_files);
	return unnamed;
}

/* A thread may have been seen before the trace said which process it is in. */
static json_t *users_json(const struct active_file *file)
{
	struct map merged = MAP_OF(struct file_user);
	json_t *list = json_array();

	for (const struct file_user *user = &file->first_user; user; user = user->next) {
		const struct process *process = user->process->merged_into ?: user->process;
		struct file_user *sum = map_put(&merged, &process, sizeof(void *), NULL);

		if (sum)
			*sum = (struct file_user){ process, sum->events + user->events };
		else
			json_list_add(&list, NULL);
	}
	MAP_FOR_EACH(struct file_user, user, &merged)
		json_list_add(&list, json_joined(process_brief_json(user->process),
						 json_pack("{so}", "events",
							   json_of_count(user->events))));
	map_clear(&merged, NULL);
	return json_list_sorted(list, "events");
}

json_t *file_activity_json(const struct file_activity *activity, size_t rank)
{
	const struct focus *focus = activity->focus;
	const struct active_file *file = activity->ranked.items[rank];
	struct file_id id = id_of(file);
	const struct inode_paths *known = path_table_find(&focus->replay->reader->paths, id);
	json_t *paths = json_array();
	char device[32];

	for (size_t i = 0; known && i <= known->others.count; i++)
		json_list_add(&paths, json_of_name(i ? known->others.items[i - 1] : known->first));
	snprintf(device, sizeof(device), "%u:%u", major(id.device), minor(id.device));
	return json_pack("{so so ss so sI so so so so so}", "path",
			 json_of_name(inode_paths_latest(known)), "paths", paths, "device", device,
			 "inode", json_of_unsigned(id.inode), "first_ns",
			 (json_int_t)(file->first_time - focus->origin), "events",
			 json_of_count(file->events), "reads", json_of_count(file->reads), "writes",
			 json_of_count(file->writes), "sync",
			 file->syncs ? durations_describe(file->syncs, json_object()) : json_null(),
			 "processes", users_json(file));
}
