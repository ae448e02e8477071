#include "tests/support/rig.h"

#include "base/cleanup.h"
#include "tests/support/test.h"

#define STEP_TIMEOUT_MS 5000

static void on_finished(struct source_host *host, struct source *source, uint64_t ticket)
{
	(void)source;
	CONTAINER_OF(host, struct rig, host)->finished_ticket = ticket;
}

static void on_seen(struct source_host *host, const struct seen *seen)
{
	(void)host, (void)seen;
}

static void on_trigger(struct source_host *host, const struct trigger_request *request)
{
	(void)request;
	CONTAINER_OF(host, struct rig, host)->trigger_count++;
}

static void on_failed(struct source_host *host, const struct error *err)
{
	(void)host;
	ck_abort_msg("the source failed: %s", err->text);
}

void rig_init(struct rig *rig, const struct source_type *type, DataSourceConfig *config,
	      size_t buffer_size)
{
	*rig = (struct rig){
		.host = { on_finished, on_seen, on_trigger, on_failed },
		.notes = NOTES_INIT,
		.trace_config = TRACE_CONFIG__INIT,
		.block = TRACE_CONFIG__DATA_SOURCE__INIT,
		.entry = { &rig->block, config, 0 },
		.type = type,
	};
	rig->block.config = config;
	config->name = config->name ?: (char *)type->name;
	rig->env = (struct source_env){
		.host = &rig->host,
		.loop = loop_new(&rig->err),
		.writer = writer_new(1, &rig->err),
		.notes = &rig->notes,
		.trace_config = &rig->trace_config,
		.options = &rig->options,
		.entries = &rig->entry,
		.entry_count = 1,
	};
	ck_assert_msg(rig->env.loop && rig->env.writer, "%s", rig->err.text);
	buffer_init(writer_buffer(rig->env.writer, 0), writer_pool(rig->env.writer), BUFFER_RING,
		    buffer_size);
}

static struct source_step next_step(struct rig *rig)
{
	return (struct source_step){ ++rig->ticket, STEP_TIMEOUT_MS };
}

static int await(struct rig *rig, int progress)
{
	while (progress == SOURCE_PENDING && rig->finished_ticket != rig->ticket)
		loop_turn(rig->env.loop);
	return MIN(progress, 0);
}

int rig_start(struct rig *rig)
{
	const struct source_type *type = rig->type;

	rig->source = type->create(&rig->env, &rig->err);
	if (!rig->source)
		return -rig->err.code;
	if (type->prepare && await(rig, type->prepare(rig->source, next_step(rig), &rig->err)) < 0)
		return -rig->err.code;
	return type->start ? await(rig, type->start(rig->source, next_step(rig), &rig->err)) : 0;
}

static void do_nothing(void *context)
{
	(void)context;
}

void rig_run_for(struct rig *rig, uint64_t ms)
{
	struct timer timer = { .fire = do_nothing };

	timer_after(&timer, rig->env.loop, ms);
	while (timer_is_pending(&timer))
		loop_turn(rig->env.loop);
}

void rig_flush(struct rig *rig, enum flush_reason reason)
{
	struct flush_flags flags = { .initiator = FLUSH_BY_SERVICE, .reason = reason };

	if (rig->type->flush)
		await(rig, rig->type->flush(rig->source, flags, next_step(rig)));
}

void rig_stop(struct rig *rig)
{
	rig_flush(rig, FLUSH_TRACE_STOP);
	if (rig->type->stop)
		await(rig, rig->type->stop(rig->source, next_step(rig)));
}

static void gather(struct rig *rig, slice_list *slices)
{
	struct writer *writer = rig->env.writer;
	struct extent extent = { .file = rig->file,
				 .has_names = writer_keeps_names(writer),
				 .from_ns = writer_horizon(writer) };

	writer_capture_begin(writer);
	if (rig->type->introduce)
		rig->type->introduce(rig->source);
	ck_assert(writer_capture_end(writer, slices));
	ck_assert(writer_share(writer, writer_begin_file(writer), slices));
	writer_capture_begin(writer);
	if (rig->type->describe)
		rig->type->describe(rig->source, &extent);
	ck_assert(writer_capture_end(writer, slices));
}

struct trace_file *rig_trace(struct rig *rig, const char *path)
{
	slice_list slices = { 0 };
	AUTO_FREE char *bytes = NULL;
	size_t size;
	FILE *joined = open_memstream(&bytes, &size);

	gather(rig, &slices);
	for (size_t i = 0; i < slices.count; i++)
		fwrite(slices.items[i].block->data, 1, slices.items[i].size, joined);
	fclose(joined);
	slice_list_release(&slices);
	if (path)
		test_write_bytes(path, bytes, size);
	return trace_parse(span_of(bytes, size));
}

const char *rig_notes(const struct rig *rig)
{
	const char *lines = "";

	MAP_FOR_EACH(struct note, note, &rig->notes.kept)
		lines = test_format("%s%s\n", lines, note_text(note));
	return lines;
}

void rig_finish(struct rig *rig)
{
	if (rig->source)
		rig->type->destroy(rig->source);
	writer_free(rig->env.writer);
	loop_free(rig->env.loop);
	notes_clear(&rig->notes);
}
