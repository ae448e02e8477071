/* linux.frozen_ftrace: reads an instance once, with whatever this or a previous boot left in it. */
#include "base/cleanup.h"
#include "ftrace/crash/decode.h"
#include "ftrace/crash/store.h"
#include "ftrace/source.h"

struct frozen_source {
	struct source source;
	const char *instance;
	struct sequence events, reports;
	bool has_read;
};

static struct frozen_source *frozen_of(struct source *source)
{
	return CONTAINER_OF(source, struct frozen_source, source);
}

static struct source *frozen_create(const struct source_env *env, struct error *err)
{
	const FrozenFtraceConfig *config = env->entries[0].config->frozen_ftrace_config;
	const char *name = config ? config->instance_name : NULL;

	if (!name || !tracefs_is_name(name, "_.-"))
		return error_say(err, EINVAL,
				 "frozen_ftrace_config needs the instance_name of a tracefs "
				 "instance"),
		       NULL;
	struct tracefs_instance *top = tracefs_open_top(err);
	if (!top)
		return NULL;
	if (!tracefs_has(top, tracefs_path("instances/%s", name).text))
		return error_say(err, ENODEV, "tracefs has no instance '%s'", name), NULL;
	if (env->entry_count > 1)
		notes_add(env->notes, NOTE_SHORTFALL,
			  "linux.frozen_ftrace: only its first block, for '%s', is read", name);

	struct frozen_source *frozen = malloc(sizeof(*frozen));
	if (!frozen)
		return error_no_memory(err), NULL;
	*frozen = (struct frozen_source){ .source.env = env, .instance = name };
	return &frozen->source;
}

static void frozen_explain(struct source *source, FILE *out)
{
	fprintf(out, "  all that the instance %s holds, which empties it\n",
		frozen_of(source)->instance);
}

static CrashFile *take_pages(const struct frozen_source *frozen, struct error *err)
{
	int rescued = crash_store_rescue(frozen->instance, err);

	if (rescued <= 0)
		return rescued < 0 ? NULL : crash_file_of_this_boot(frozen->instance, err);

	struct saved_crash saved = crash_store_find();
	CrashFile *file = crash_store_load(saved.name, err);
	if (!file)
		return NULL;
	crash_store_set_aside(saved.name);
	notes_add(frozen->source.env->notes, NOTE_REMARK,
		  "linux.frozen_ftrace: the times and pids are the previous boot's; `tracetap "
		  "recover` writes the same records again%s",
		  file->has_packets ? ", with that boot's names and date" : "");
	return file;
}

static int frozen_start(struct source *source, struct source_step step, struct error *err)
{
	struct frozen_source *frozen = frozen_of(source);
	const struct source_env *env = source->env;
	AUTO(crash_file_free) CrashFile *file = take_pages(frozen, err);

	(void)step;
	if (!file)
		return -err->code;
	if (!file->n_page)
		notes_add(env->notes, NOTE_WARNING, "linux.frozen_ftrace: the instance %s is empty",
			  frozen->instance);
	sequence_init(&frozen->events, env->writer, env->entries[0].buffer);
	sequence_init(&frozen->reports, env->writer, env->entries[0].buffer);
	frozen->has_read = true;
	return crash_decode(file, &frozen->events, err);
}

static void frozen_introduce(struct source *source)
{
	if (frozen_of(source)->has_read)
		crash_write_stats(&frozen_of(source)->reports);
}

static void frozen_destroy(struct source *source)
{
	free(frozen_of(source));
}

const struct source_type frozen_ftrace_source_type = {
	.name = "linux.frozen_ftrace",
	.create = frozen_create,
	.explain = frozen_explain,
	.start = frozen_start,
	.introduce = frozen_introduce,
	.destroy = frozen_destroy,
};
