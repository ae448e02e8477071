#include "collector/output/output.h"

#include <signal.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/thread.h"
#include "collector/output/trace_sink.h"

#define INTERRUPT_SIGNAL SIGURG
#define NO_REPORT UINT64_MAX

typedef ARRAY(struct sink_item) item_list;

struct output {
	pthread_t thread;
	struct waker waker;
	struct trace_sink sink; /* the thread's, as is `failure` */
	struct error failure;

	pthread_mutex_t lock; /* for the rest */
	pthread_cond_t has_work;
	item_list queue;
	struct output_status status;
	uint64_t report_backlog;
	bool is_closing, is_out_of_memory;
};

/* Swaps the queue with the emptied `batch`. False when nothing more will come. */
static bool await_batch(struct output *output, item_list *batch)
{
	pthread_mutex_lock(&output->lock);
	while (!output->queue.count && !output->is_closing)
		pthread_cond_wait(&output->has_work, &output->lock);
	item_list filled = output->queue;
	output->queue = (item_list){ .items = batch->items, .capacity = batch->capacity };
	*batch = filled;
	pthread_mutex_unlock(&output->lock);
	return batch->count > 0;
}

/* Returns whether the output has failed, which the loop's side can also cause. */
static bool publish_progress(struct output *output, size_t handled, bool failed, bool is_done)
{
	struct output_status *status = &output->status;

	pthread_mutex_lock(&output->lock);
	if (output->is_out_of_memory && !failed)
		failed = error_no_memory(&output->failure) < 0;
	status->backlog -= handled;
	bool is_news = is_done || status->has_failed != failed || (!status->is_open && !failed) ||
		       status->is_over_budget != output->sink.is_over_budget;
	if (output->report_backlog != NO_REPORT && status->backlog <= output->report_backlog) {
		output->report_backlog = NO_REPORT;
		is_news = true;
	}
	status->bytes = output->sink.bytes;
	status->data_bytes = output->sink.data_bytes;
	status->events = output->sink.events;
	status->is_open |= !failed;
	status->is_over_budget = output->sink.is_over_budget;
	status->was_cut = output->sink.was_cut;
	status->has_failed = failed;
	status->is_done = is_done;
	pthread_mutex_unlock(&output->lock);
	if (is_news)
		waker_wake(&output->waker);
	return failed;
}

static void do_nothing(int signal_number)
{
	(void)signal_number;
}

static void allow_interruption(void)
{
	sigset_t set;

	sigaction(INTERRUPT_SIGNAL, &(struct sigaction){ .sa_handler = do_nothing }, NULL);
	sigemptyset(&set);
	sigaddset(&set, INTERRUPT_SIGNAL);
	pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

static void release(const struct sink_item *item)
{
	if (item->slice.block)
		block_release(item->slice.block);
}

static void *run(void *context)
{
	struct output *output = context;
	item_list batch = { 0 };

	allow_interruption();
	bool failed = trace_sink_open(&output->sink, &output->failure) < 0;
	failed = publish_progress(output, 0, failed, false);
	while (await_batch(output, &batch)) {
		for (size_t at = 0; at < batch.count;) {
			int taken = failed ? -1
					   : trace_sink_take(&output->sink, &batch.items[at],
							     batch.count - at, &output->failure);
			size_t size = 0;

			for (size_t end = at + MAX(taken, 1); at < end; at++) {
				size += batch.items[at].slice.size;
				release(&batch.items[at]);
			}
			failed = publish_progress(output, size, taken < 0, false);
		}
	}
	free(batch.items);
	if (output->sink.is_abandoned && !failed)
		failed = error_say(&output->failure, ECANCELED, "abandoned") < 0;
	failed = publish_progress(output, 0, failed, false);
	failed = trace_sink_close(&output->sink, failed, &output->failure) < 0;
	publish_progress(output, 0, failed, true);
	return NULL;
}

struct output *output_new(struct loop *loop, const struct output_options *options,
			  struct error *err)
{
	AUTO_FREE struct output *output = calloc(1, sizeof(*output));

	if (!output) {
		error_no_memory(err);
		return NULL;
	}
	output->sink.options = *options;
	output->sink.target = options->target ? *options->target : TARGET_INIT;
	if (!options->target)
		output->status.ordinal = output->sink.series_ordinal =
			options->series->files_begun++;
	output->report_backlog = NO_REPORT;
	output->waker = (struct waker){ .woken = options->changed, .context = options->context };
	pthread_mutex_init(&output->lock, NULL);
	pthread_cond_init(&output->has_work, NULL);
	if (waker_start(&output->waker, loop, err) < 0 ||
	    thread_start(&output->thread, "tracetap-output", run, output, err) < 0) {
		waker_cancel(&output->waker);
		return NULL;
	}
	if (options->target)
		options->target->fd = -1;
	return TAKE(output);
}

void output_free(struct output *output)
{
	if (!output)
		return;
	output->sink.is_abandoned = true;
	output_close(output);
	/* Repeated, because one signal can arrive just before the write that it should end. */
	while (!output_status(output).is_done) {
		pthread_kill(output->thread, INTERRUPT_SIGNAL);
		nanosleep(&(struct timespec){ .tv_nsec = NS_PER_MS }, NULL);
	}
	pthread_join(output->thread, NULL);
	waker_cancel(&output->waker);
	pthread_cond_destroy(&output->has_work);
	pthread_mutex_destroy(&output->lock);
	free(output->queue.items);
	free(output);
}

static void submit(struct output *output, struct sink_item item)
{
	pthread_mutex_lock(&output->lock);
	if (ARRAY_PUSH(&output->queue, item)) {
		output->status.submitted += item.slice.size;
		output->status.backlog += item.slice.size;
	} else {
		output->is_out_of_memory = true;
		release(&item);
	}
	pthread_mutex_unlock(&output->lock);
	pthread_cond_signal(&output->has_work);
}

void output_submit_data(struct output *output, struct block_slice slice)
{
	submit(output, (struct sink_item){ slice, true });
}

void output_submit_names(struct output *output, struct block_slice slice)
{
	submit(output, (struct sink_item){ slice, false });
}

void output_submit_all(struct output *output, slice_list *slices)
{
	for (size_t i = 0; i < slices->count; i++)
		submit(output, (struct sink_item){ slices->items[i], false });
	slices->count = 0;
	slice_list_release(slices);
}

void output_sync(struct output *output)
{
	submit(output, (struct sink_item){ .slice.size = 1 });
}

void output_report_backlog(struct output *output, uint64_t backlog)
{
	pthread_mutex_lock(&output->lock);
	bool is_reached = output->status.backlog <= backlog;
	if (!is_reached &&
	    (output->report_backlog == NO_REPORT || backlog > output->report_backlog))
		output->report_backlog = backlog;
	pthread_mutex_unlock(&output->lock);
	if (is_reached)
		waker_wake(&output->waker);
}

void output_discard(struct output *output)
{
	pthread_mutex_lock(&output->lock);
	output->status.was_discarded = true;
	output->sink.is_discarded = true;
	pthread_mutex_unlock(&output->lock);
}

void output_close(struct output *output)
{
	pthread_mutex_lock(&output->lock);
	output->is_closing = true;
	pthread_mutex_unlock(&output->lock);
	pthread_cond_signal(&output->has_work);
}

struct output_status output_status(struct output *output)
{
	pthread_mutex_lock(&output->lock);
	struct output_status status = output->status;
	pthread_mutex_unlock(&output->lock);
	return status;
}

const struct target *output_target(const struct output *output)
{
	return &output->sink.target;
}

const struct error *output_failure(const struct output *output)
{
	return output->status.has_failed ? &output->failure : NULL;
}
