#include "inode/source.h"

#include <signal.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/libc.h"
#include "base/pid_namespace.h"
#include "base/units.h"
#include "inode/finder.h"
#include "inode/inode_table.h"
#include "inode/packets.h"

#define SOURCE_NAME "linux.inode_file_map"
#define LONGEST_STEP_MS 2000
#define RETRY_NS (5 * NS_PER_S)

struct inode_source {
	struct source base;
	struct inode_settings settings; /* until the finder takes them */
	struct finder *finder;
	struct waker waker;
	struct inode_table table;
	struct packets packets;
	uint64_t since_ns;	/* all earlier events have been seen */
	uint64_t batch_from_ns; /* when the last batch came */
	uint32_t era;		/* counts clear_state, from 1 */
	pid_t own_pid;		/* 0 in a pid namespace, whose numbers are not those of events */
	uint64_t ticket;	/* of the step that waits for the finder, or 0 */
	struct timer patience;
	bool is_stuck; /* the finder did not finish the last step */
	int notify_error;
	bool has_lost_changes;
};

static struct inode_source *inode_source_of(struct source *source)
{
	return CONTAINER_OF(source, struct inode_source, base);
}

static void take_answer(struct inode_source *self, struct answer *answer, uint64_t now_ns)
{
	if (answer->kind == ANSWER_WARNING) {
		notes_add(self->base.env->notes, NOTE_SHORTFALL, SOURCE_NAME ": %s", answer->text);
		return;
	}
	if (answer->kind == ANSWER_MOUNT_POINT || answer->kind == ANSWER_FIRST_MOUNT_POINT) {
		packets_add_mount_point(&self->packets, answer->key.device, TAKE(answer->text),
					answer->kind == ANSWER_FIRST_MOUNT_POINT);
		return;
	}
	struct known_inode *inode = inode_table_find(&self->table, answer->key);
	if (!inode)
		return;
	if (answer->kind == ANSWER_STATE) {
		inode_table_set_state(&self->table, inode, answer->state);
	} else if (inode_table_add_path(&self->table, inode, answer->text, answer->mode, now_ns)) {
		packets_queue(&self->packets, inode->last);
		inode->written_era = self->era;
	}
}

static void write_and_trim(struct inode_source *self)
{
	packets_write(&self->packets);
	inode_table_trim(&self->table, writer_horizon(self->base.env->writer));
}

static void take_news(struct inode_source *self, bool must_finish)
{
	struct finder_news news = finder_take_news(self->finder);
	uint64_t now_ns = clock_boot_ns();
	uint64_t ticket = self->ticket;

	for (size_t i = 0; i < news.answers.count; i++) {
		take_answer(self, &news.answers.items[i], now_ns);
		free(news.answers.items[i].text);
	}
	free(news.answers.items);
	write_and_trim(self);
	self->notify_error = news.notify_error;
	self->has_lost_changes = news.has_lost_changes;
	if (!ticket || (news.finished_ticket != ticket && !must_finish))
		return;
	self->is_stuck = news.finished_ticket != ticket;
	self->ticket = 0;
	timer_cancel(&self->patience);
	source_finished(&self->base, ticket);
}

static void on_woken(void *context)
{
	take_news(context, false);
}

static void on_patience_over(void *context)
{
	take_news(context, true);
}

static enum source_progress await_finder(struct inode_source *self, struct source_step step,
					 bool may_scan)
{
	uint64_t wait_ms = MIN(LONGEST_STEP_MS, step.timeout_ms - step.timeout_ms / 10);
	uint64_t scan_ms = wait_ms - wait_ms / 10;

	self->ticket = step.ticket;
	finder_flush(self->finder, step.ticket,
		     may_scan ? clock_boot_ns() + scan_ms * NS_PER_MS : 0);
	timer_after(&self->patience, self->base.env->loop, wait_ms);
	return SOURCE_PENDING;
}

static void inode_destroy(struct source *source)
{
	struct inode_source *self = inode_source_of(source);

	finder_free(self->finder);
	timer_cancel(&self->patience);
	waker_cancel(&self->waker);
	packets_clear(&self->packets);
	inode_table_clear(&self->table);
	inode_settings_clear(&self->settings);
	free(self);
}

static struct source *inode_create(const struct source_env *env, struct error *err)
{
	struct inode_source *self = malloc(sizeof(*self));

	if (!self) {
		error_no_memory(err);
		return NULL;
	}
	*self = (struct inode_source){
		.base = { env },
		.waker = { .woken = on_woken, .context = self },
		.patience = { .fire = on_patience_over, .context = self },
		.era = 1,
	};
	inode_table_init(&self->table);
	packets_init(&self->packets, env->writer);
	if (inode_settings_read(&self->settings, env, err) < 0) {
		inode_destroy(&self->base);
		return NULL;
	}
	return &self->base;
}

static void inode_explain(struct source *source, FILE *out)
{
	inode_settings_explain(&inode_source_of(source)->settings, out);
}

/* Pending until the file systems are watched, so that the first temporary file gets its name. */
static int inode_start(struct source *source, struct source_step step, struct error *err)
{
	struct inode_source *self = inode_source_of(source);

	if (pid_namespace_is_initial())
		self->own_pid = getpid();
	if (waker_start(&self->waker, source->env->loop, err) < 0)
		return -err->code;
	self->finder = finder_start(&self->settings, &self->waker, err);
	return self->finder ? (int)await_finder(self, step, false) : -err->code;
}

/* The last thread that was looked at, since a batch has few. */
struct thread_check {
	int32_t tid;
	bool is_own;
};

static bool is_own_thread(const struct inode_source *self, int32_t tid, struct thread_check *last)
{
	if (tid != last->tid)
		*last = (struct thread_check){
			tid, self->own_pid && syscall(SYS_tgkill, self->own_pid, tid, 0) == 0
		};
	return last->is_own;
}

/* NULL for what the search itself touches, which would otherwise be searched for in turn. */
static struct known_inode *enter(struct inode_source *self, const struct seen_inode *mention,
				 struct thread_check *last)
{
	struct inode_key key = { mention->device, mention->inode };
	struct known_inode *inode = inode_table_find(&self->table, key);

	if (!inode && !(self->own_pid && mention->tid == finder_tid(self->finder)))
		inode = inode_table_add(&self->table, key);
	if (inode && !inode->concerns_others && !is_own_thread(self, mention->tid, last)) {
		inode->concerns_others = true;
		inode->due_ns = 0;
	}
	return inode;
}

/* A known inode is asked about too, because its number may have gone to another file. */
static void ask(struct inode_source *self, struct known_inode *inode, int32_t tid, uint32_t round)
{
	struct inode_question question = {
		.key = inode->key,
		.since_ns = self->since_ns,
		.tid = tid,
		.state = (uint8_t)inode->state,
		.is_first = !inode->asked_round,
		.is_own = !inode->concerns_others,
		.is_due = inode->mentioned_ns >= inode->due_ns,
	};

	if ((inode->asked_round == round && !question.is_due) ||
	    !finder_ask(self->finder, &question))
		return;
	inode->asked_round = round;
	if (question.is_due)
		inode->due_ns = inode->mentioned_ns + RETRY_NS;
}

static void inode_on_seen(struct source *source, const struct seen *seen)
{
	struct inode_source *self = inode_source_of(source);
	struct thread_check last = { 0 };

	if (!self->finder || (!seen->inode_count && !seen->complete_until_ns))
		return;
	uint64_t now_ns = clock_boot_ns();
	uint32_t round = finder_begin_asking(self->finder);
	for (size_t i = 0; i < seen->inode_count; i++) {
		struct known_inode *inode = enter(self, &seen->inodes[i], &last);

		if (!inode)
			continue;
		if (!inode->mentioned_ns)
			inode->unmentioned_ns = self->batch_from_ns;
		inode_table_mention(&self->table, inode, now_ns);
		ask(self, inode, seen->inodes[i].tid, round);
		if (inode->last && inode->written_era != self->era) {
			packets_queue(&self->packets, inode->last);
			inode->written_era = self->era;
		}
	}
	self->since_ns = MAX(self->since_ns, seen->unread_from_ns ?: seen->complete_until_ns);
	self->batch_from_ns = now_ns;
	finder_end_asking(self->finder, self->since_ns);
	write_and_trim(self);
}

static enum source_progress inode_flush(struct source *source, struct flush_flags flags,
					struct source_step step)
{
	struct inode_source *self = inode_source_of(source);
	bool may_scan = flags.reason == FLUSH_TRACE_STOP || flags.reason == FLUSH_TRACE_CLONE ||
			flags.reason == FLUSH_EXPLICIT;

	return self->finder ? await_finder(self, step, may_scan) : SOURCE_DONE;
}

static void inode_clear_state(struct source *source)
{
	inode_source_of(source)->era += writer_keeps_names(source->env->writer);
}

static void inode_describe(struct source *source, const struct extent *extent)
{
	struct inode_source *self = inode_source_of(source);

	if (extent->has_names)
		return;
	MAP_FOR_EACH(struct known_inode, inode, &self->table.inodes) {
		if (!extent_overlaps(extent, inode->unmentioned_ns, inode->mentioned_ns))
			continue;
		for (struct known_path *path = inode->first; path; path = path->next) {
			if ((path->replaced_ns && path->replaced_ns < extent->from_ns) ||
			    !extent_takes_name(extent, &path->described_in))
				continue;
			packets_queue(&self->packets, path);
		}
	}
	packets_write(&self->packets);
	if (self->table.lost_until_ns > extent->from_ns && !extent->is_unfinished)
		notes_add(source->env->notes, NOTE_SHORTFALL,
			  SOURCE_NAME
			  ": the buffer mentions more files than %s of paths can name, so "
			  "the oldest lack theirs; use a smaller buffer or write_into_file",
			  units_size(self->table.most_bytes).text);
}

static void note_counts(const struct inode_source *self)
{
	static const char *const reasons[INODE_STATE_COUNT] = {
		[INODE_SOUGHT] = "not found in time",
		[INODE_INTERNAL] = "file-system internals with no path",
		[INODE_DELETED] = "deleted",
		[INODE_UNMOUNTED] = "on no mounted file system",
		[INODE_NO_DEVICE] = "in events with no device",
		[INODE_NOT_SCANNED] = "not scanned for",
		[INODE_NOT_FOUND] = "not found by a scan",
		[INODE_EXCLUDED] = "outside scan_mount_points",
	};
	const uint64_t *counts = self->table.counts;
	char details[INODE_STATE_COUNT * 72] = "";
	uint64_t unresolved = 0;
	size_t size = 0;

	for (size_t state = 0; state < INODE_STATE_COUNT; state++) {
		if (!reasons[state] || !counts[state])
			continue;
		size += snprintf(details + size, sizeof(details) - size, "%s%s: %s",
				 size ? ", " : " (", reasons[state],
				 units_count(counts[state]).text);
		unresolved += counts[state];
	}
	notes_add(self->base.env->notes, NOTE_REMARK, "inodes: %s named, %s unresolved%s%s",
		  units_count(counts[INODE_NAMED]).text, units_count(unresolved).text, details,
		  size ? ")" : "");
}

static enum source_progress inode_stop(struct source *source, struct source_step step)
{
	struct inode_source *self = inode_source_of(source);
	const uint64_t *counts = self->table.counts;
	struct notes *notes = source->env->notes;

	(void)step;
	if (!self->finder)
		return SOURCE_DONE;
	note_counts(self);
	if (self->is_stuck && counts[INODE_SOUGHT])
		notes_add(notes, NOTE_SHORTFALL,
			  SOURCE_NAME ": a file system did not answer in time, so some files lack "
				      "paths; leave it out with scan_mount_points");
	if (self->has_lost_changes)
		notes_add(notes, NOTE_SHORTFALL,
			  SOURCE_NAME
			  ": files came and went too fast to follow, so some may lack paths; "
			  "raise fs.fanotify.max_queued_events or lower drain_period_ms");
	if (self->notify_error && (counts[INODE_DELETED] || counts[INODE_NOT_FOUND]))
		notes_add(notes, NOTE_WARNING,
			  SOURCE_NAME
			  ": deleted files lack paths, because fanotify is not available "
			  "(%s); it needs root, CONFIG_FANOTIFY and Linux 5.9",
			  strerror(self->notify_error));
	finder_dismiss(self->finder);
	waker_cancel(&self->waker);
	return SOURCE_DONE;
}

const struct source_type inode_source_type = {
	.name = SOURCE_NAME,
	.wants_inodes = true,
	.create = inode_create,
	.explain = inode_explain,
	.start = inode_start,
	.on_seen = inode_on_seen,
	.flush = inode_flush,
	.clear_state = inode_clear_state,
	.describe = inode_describe,
	.stop = inode_stop,
	.destroy = inode_destroy,
};
