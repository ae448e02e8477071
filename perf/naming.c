#include "perf/naming.h"

#include <inttypes.h>

#include "base/cleanup.h"
#include "perf/symbols/demangle.h"
#include "perf/symbols/kernel_names.h"

/* The one job goes back and forth, and owns all that the thread uses. */
struct naming_job {
	struct sample_batch *batch;
	uint64_t batch_number;
	struct kernel_names *kernel;
};

struct frame_naming {
	void (*named)(void *context, struct sample_batch *batch);
	void *context;
	struct worker *worker;
	struct naming_job *job; /* NULL while the worker has it */
	struct sample_batch *waiting, **waiting_end;
	bool lacks_kernel_symbols;
};

static bool name_in_kernel(struct naming_job *job, uint64_t address, char name[SYMBOL_MOST_NAME])
{
	if (!job->kernel)
		job->kernel = kernel_names_new();
	return job->kernel && kernel_names_find(job->kernel, address, name);
}

static bool name_in_generated_code(const struct naming_job *job, struct binary *binary,
				   uint64_t address, char name[SYMBOL_MOST_NAME])
{
	if (!binary->perf_map)
		return false;
	if (binary->perf_map_batch != job->batch_number)
		perf_map_update(binary->perf_map);
	binary->perf_map_batch = job->batch_number;
	return perf_map_find(binary->perf_map, address, name);
}

static bool name_in_file(struct binary *binary, uint64_t address, char name[SYMBOL_MOST_NAME])
{
	if (binary->file && !binary->symbols) {
		char root[32];

		snprintf(root, sizeof(root), "/proc/%d/root", binary->user_tid);
		binary->symbols = symbol_table_read(binary->file,
						    (struct debug_search){ binary->path, root });
	}
	return binary->symbols && symbol_table_find(binary->symbols, address, name);
}

static char *name_of(struct naming_job *job, const struct unnamed_frame *frame)
{
	struct binary *binary = frame->binary;
	const char *slash = strrchr(binary->path, '/');
	char name[SYMBOL_MOST_NAME];

	/* An address would give away where the kernel is loaded. */
	if (binary->kind == BINARY_KERNEL && !name_in_kernel(job, frame->address, name))
		return strdup("[kernel]");
	if (binary->kind == BINARY_KERNEL ||
	    (binary->kind == BINARY_GENERATED
		     ? name_in_generated_code(job, binary, frame->address, name)
		     : name_in_file(binary, frame->address, name)))
		demangle(name);
	else
		snprintf(name, sizeof(name), "%.255s+0x%" PRIx64, slash ? slash + 1 : binary->path,
			 frame->function);
	return strdup(name);
}

static void name_frames(void *context)
{
	struct naming_job *job = context;
	struct sample_batch *batch = job->batch;

	job->batch_number++;
	for (size_t i = 0; i < batch->unnamed.count; i++)
		batch->unnamed.items[i].frame->name = name_of(job, &batch->unnamed.items[i]);
	sample_batch_clear_unnamed(batch);
}

static void discard_job(void *context)
{
	struct naming_job *job = context;

	sample_batches_free(job->batch);
	kernel_names_free(job->kernel);
	free(job);
}

static void pass_on(struct frame_naming *naming)
{
	while (naming->job && naming->waiting) {
		struct sample_batch *batch = naming->waiting;

		naming->waiting = TAKE(batch->next);
		if (!naming->waiting)
			naming->waiting_end = &naming->waiting;
		if (batch->unnamed.count) {
			naming->job->batch = batch;
			worker_submit(naming->worker, TAKE(naming->job));
		} else {
			naming->named(naming->context, batch);
		}
	}
}

static void on_named(void *context, void *done)
{
	struct frame_naming *naming = context;
	struct naming_job *job = done;

	naming->job = job;
	naming->lacks_kernel_symbols = job->kernel && kernel_names_are_hidden(job->kernel);
	naming->named(naming->context, TAKE(job->batch));
	pass_on(naming);
}

struct frame_naming *frame_naming_new(struct loop *loop,
				      void (*named)(void *context, struct sample_batch *batch),
				      void *context, struct error *err)
{
	static const struct worker_type type = { "tracetap-syms", name_frames, on_named,
						 discard_job };
	AUTO_FREE struct frame_naming *naming = malloc(sizeof(*naming));
	AUTO_FREE struct naming_job *job = calloc(1, sizeof(*job));

	if (!naming || !job) {
		error_no_memory(err);
		return NULL;
	}
	*naming = (struct frame_naming){ named, context, .waiting_end = &naming->waiting };
	naming->worker = worker_new(&type, loop, naming, err);
	if (!naming->worker)
		return NULL;
	naming->job = TAKE(job);
	return TAKE(naming);
}

void frame_naming_free(struct frame_naming *naming)
{
	if (!naming)
		return;
	worker_free(naming->worker);
	if (naming->job)
		discard_job(naming->job);
	sample_batches_free(naming->waiting);
	free(naming);
}

void frame_naming_add(struct frame_naming *naming, struct sample_batch *batches)
{
	for (*naming->waiting_end = batches; *naming->waiting_end;)
		naming->waiting_end = &(*naming->waiting_end)->next;
	pass_on(naming);
}

bool frame_naming_lacks_kernel_symbols(const struct frame_naming *naming)
{
	return naming->lacks_kernel_symbols;
}
