/* linux.system_info. It is read once, before any event is recorded, and heads every file. */
#include <fcntl.h>

#include "base/cleanup.h"
#include "sysstats/machine.h"
#include "sysstats/source.h"

struct sysinfo {
	struct source source;
	struct sequence sequence;
	struct builder cpus, interrupts;
	size_t cpu_count, interrupt_count;
};

static struct sysinfo *self_of(struct source *source)
{
	return CONTAINER_OF(source, struct sysinfo, source);
}

static bool wants_interrupts(const struct source_env *env)
{
	for (size_t i = 0; i < env->entry_count; i++) {
		const SystemInfoConfig *config = env->entries[i].config->system_info_config;

		if (config && config->irq_names)
			return true;
	}
	return false;
}

static int read_machine(struct sysinfo *self, const char *root_path, struct error *err)
{
	const struct source_env *env = self->source.env;
	AUTO_FD int root = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (root < 0)
		return error_set(err, errno, "open %s", root_path);
	self->cpu_count = machine_describe_cpus(root, &self->cpus);
	if (wants_interrupts(env))
		self->interrupt_count = machine_describe_interrupts(root, &self->interrupts);
	if (self->cpus.is_broken || self->interrupts.is_broken)
		return error_no_memory(err);
	if (!self->cpu_count)
		return error_say(err, ENODEV, "/proc/cpuinfo is absent or lists no CPU");
	if (wants_interrupts(env) && !self->interrupt_count)
		notes_add(env->notes, NOTE_SHORTFALL,
			  "system_info_config: irq_names records nothing: /proc/interrupts is "
			  "absent or names no interrupt");
	return 0;
}

static void destroy(struct source *source)
{
	struct sysinfo *self = self_of(source);

	builder_release(&self->cpus);
	builder_release(&self->interrupts);
	free(self);
}

struct source *sysinfo_create_at(const struct source_env *env, const char *root, struct error *err)
{
	struct sysinfo *self = calloc(1, sizeof(*self));

	if (!self) {
		error_no_memory(err);
		return NULL;
	}
	self->source.env = env;
	sequence_init(&self->sequence, env->writer, env->entries[0].buffer);
	if (read_machine(self, root, err) < 0) {
		destroy(&self->source);
		return NULL;
	}
	return &self->source;
}

static struct source *create(const struct source_env *env, struct error *err)
{
	return sysinfo_create_at(env, "/", err);
}

static void explain(struct source *source, FILE *out)
{
	const struct sysinfo *self = self_of(source);

	fprintf(out, "  the model, frequencies and capacity of %zu CPU%s\n", self->cpu_count,
		self->cpu_count == 1 ? "" : "s");
	if (self->interrupt_count)
		fprintf(out, "  the names of %zu interrupt%s\n", self->interrupt_count,
			self->interrupt_count == 1 ? "" : "s");
}

static void write_packet(struct sequence *sequence, const struct builder *packet)
{
	uint8_t *out = sequence_reserve(sequence, packet->bytes.count);

	if (out)
		sequence_commit(sequence, mempcpy(out, packet->bytes.items, packet->bytes.count),
				0);
}

static void introduce(struct source *source)
{
	struct sysinfo *self = self_of(source);

	write_packet(&self->sequence, &self->cpus);
	if (self->interrupt_count)
		write_packet(&self->sequence, &self->interrupts);
}

const struct source_type sysinfo_source_type = {
	.name = "linux.system_info",
	.create = create,
	.explain = explain,
	.introduce = introduce,
	.destroy = destroy,
};
