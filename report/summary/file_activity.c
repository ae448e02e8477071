#include "report/summary/file_activity.h"

#include <stdio.h>
#include <sys/sysmacros.h>

#include "report/summary/durations.h"
#include "report/summary/process_list.h"

struct file {
	struct file_id id;
	int64_t first_time;
	uint64_t events, reads, writes;
	struct durations syncs;
	json_t *users; /* while the list is being made */
};

struct user_key {
	struct file *file;
	const struct process *process;
};

struct user {
	struct user_key key;
	uint64_t events;
};

void file_activity_init(struct file_activity *activity, const struct focus *focus)
{
	*activity = (struct file_activity){ focus, MAP_OF(struct file), MAP_OF(struct user) };
}

static void release_file(void *value)
{
	struct file *file = value;

	durations_clear(&file->syncs);
	json_decref(file->users);
}

void file_activity_clear(struct file_activity *activity)
{
	map_clear(&activity->files, release_file);
	map_clear(&activity->users, NULL);
}

static struct diagnostics *diagnostics_of(const struct file_activity *activity)
{
	return &activity->focus->replay->reader->diagnostics;
}

static void count_user(struct file_activity *activity, struct user_key key, uint64_t events)
{
	struct user *user = diagnostics_put(diagnostics_of(activity), &activity->users, KEY_OF(key),
					    LIMIT_FILE_USERS, "pairs of a file and a process");

	if (user)
		*user = (struct user){ key, user->events + events };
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
	struct file *file = map_find(&activity->files, &id, sizeof(id));
	uint64_t ns = (uint64_t)(step->event->time - step->thread->sync_since);

	if (!file || file != step->thread->syncing_file)
		return;
	diagnostics_check_memory(diagnostics_of(activity), durations_add(&file->syncs, ns));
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

	struct file *file = diagnostics_put(diagnostics_of(activity), &activity->files, KEY_OF(id),
					    LIMIT_FILES, "files");
	if (!file)
		return;
	if (file->events++ == 0) {
		file->id = id;
		file->first_time = step->event->time;
	}
	file->reads += is_read(event);
	file->writes += strstr(event, "write") != NULL;
	if (is_sync(event, "_enter", "_start")) {
		step->thread->syncing_file = file;
		step->thread->sync_since = step->event->time;
	}
	path_table_learn(&activity->focus->replay->reader->paths, id, &fields);
	count_user(activity, (struct user_key){ file, process_of(step->thread) }, 1);
}

/* A thread may have been seen before the trace said which process it is in. */
static void merge_users(struct file_activity *activity)
{
	MAP_FOR_EACH(struct user, user, &activity->users) {
		struct user old = *user;

		if (!old.key.process->merged_into)
			continue;
		map_remove(&activity->users, user);
		old.key.process = old.key.process->merged_into;
		count_user(activity, old.key, old.events);
	}
}

static json_t *user_json(const struct user *user)
{
	return json_joined(process_brief_json(user->key.process),
			   json_pack("{so}", "events", json_of_count(user->events)));
}

static json_t *file_json(const struct focus *focus, struct file *file)
{
	const struct inode_paths *known = path_table_find(&focus->replay->reader->paths, file->id);
	json_t *users = json_list_sorted(file->users, "events");
	json_t *paths = json_array();
	char device[32];

	file->users = NULL;
	for (size_t i = 0; known && i < known->names.count; i++)
		json_list_add(&paths, json_of_name(known->names.items[i]));
	snprintf(device, sizeof(device), "%u:%u", major(file->id.device), minor(file->id.device));
	return json_pack(
		"{so so ss so sI so so so so so}", "path", json_of_name(inode_paths_latest(known)),
		"paths", paths, "device", device, "inode", json_of_unsigned(file->id.inode),
		"first_ns", (json_int_t)(file->first_time - focus->origin), "events",
		json_of_count(file->events), "reads", json_of_count(file->reads), "writes",
		json_of_count(file->writes), "sync",
		file->syncs.count ? durations_describe(&file->syncs, json_object()) : json_null(),
		"processes", users);
}

json_t *file_activity_json(struct file_activity *activity)
{
	json_t *list = json_array();

	merge_users(activity);
	MAP_FOR_EACH(struct file, file, &activity->files)
		file->users = json_array();
	MAP_FOR_EACH(struct user, user, &activity->users)
		json_list_add(&user->key.file->users, user_json(user));
	MAP_FOR_EACH(struct file, file, &activity->files)
		json_list_add(&list, file_json(activity->focus, file));
	return json_list_sorted(list, "events");
}
