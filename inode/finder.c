#include "inode/finder.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/thread.h"
#include "inode/resolver.h"

#define MOST_QUESTIONS 262144
#define STEP_ENTRIES 2048
/*
 * Changes are left to gather for this long, because waking a reader is most of what one costs the
 * program that made it. The kernel queues 16,384.
 */
#define GATHER_NS (25 * NS_PER_MS)
#define NEARBY_PERIOD_NS NS_PER_S
#define MOUNTS_PERIOD_NS (100 * NS_PER_MS)
#define QUIT_WAIT_NS (200 * NS_PER_MS)
#define NEVER UINT64_MAX

struct orders {
	ARRAY(struct inode_question) questions;
	uint64_t since_ns;
	uint64_t ticket, scan_until_ns;
};

struct finder {
	pthread_t thread;
	int bell_fd;
	atomic_bool must_quit;
	atomic_int owners;
	atomic_int tid;

	pthread_mutex_t lock; /* for this group; never held while a file system is touched */
	const struct waker *waker;
	struct orders orders;
	uint32_t round;
	struct finder_news news;

	/* The thread's own. */
	struct inode_sink sink;
	struct inode_settings settings;
	struct resolver resolver;
	int mounts_fd;
	bool has_new_mounts;
	uint64_t finished_ticket;
	uint64_t scan_due_ns, nearby_due_ns, changes_due_ns, mounts_due_ns;
	size_t batch_left;
};

static void post(struct inode_sink *sink, struct answer answer, const char *text)
{
	struct finder *finder = CONTAINER_OF(sink, struct finder, sink);

	/* Without memory, the inode stays among those that the summary counts as unresolved. */
	answer.text = text ? strdup(text) : NULL;
	if (text && !answer.text)
		return;
	pthread_mutex_lock(&finder->lock);
	if (!ARRAY_PUSH(&finder->news.answers, answer))
		free(answer.text);
	pthread_mutex_unlock(&finder->lock);
}

static void post_path(struct inode_sink *sink, struct inode_key key, const char *path, mode_t mode)
{
	post(sink, (struct answer){ key, ANSWER_PATH, .mode = mode }, path);
}

static void post_state(struct inode_sink *sink, struct inode_key key, enum inode_state state)
{
	post(sink, (struct answer){ key, ANSWER_STATE, state }, NULL);
}

static void post_mount(struct inode_sink *sink, uint64_t device, const char *point, bool is_first)
{
	enum answer_kind kind = is_first ? ANSWER_FIRST_MOUNT_POINT : ANSWER_MOUNT_POINT;

	post(sink, (struct answer){ .key.device = device, .kind = kind }, point);
}

static void post_warning(struct inode_sink *sink, const char *text)
{
	post(sink, (struct answer){ .kind = ANSWER_WARNING }, text);
}

static void publish(struct finder *finder)
{
	const struct resolver *resolver = &finder->resolver;
	struct finder_news *news = &finder->news;

	pthread_mutex_lock(&finder->lock);
	if (finder->waker &&
	    (news->answers.count || news->finished_ticket != finder->finished_ticket))
		waker_wake(finder->waker);
	news->finished_ticket = finder->finished_ticket;
	news->notify_error = resolver->notify.error;
	news->has_lost_changes = resolver->notify.has_overflowed || resolver->history.has_lost;
	pthread_mutex_unlock(&finder->lock);
}

static struct orders take_orders(struct finder *finder)
{
	pthread_mutex_lock(&finder->lock);
	struct orders orders = finder->orders;
	memset(&finder->orders.questions, 0, sizeof(finder->orders.questions));
	finder->round = finder->round + 1 ?: 1;
	pthread_mutex_unlock(&finder->lock);
	return orders;
}

static void read_changes(struct finder *finder)
{
	if (notify_read(&finder->resolver.notify, &finder->resolver.history))
		finder->changes_due_ns = clock_boot_ns() + GATHER_NS;
}

/* Polling the table takes its news away, so every poll must note them. */
static void refresh_mounts(struct finder *finder, bool is_needed)
{
	struct pollfd table = { finder->mounts_fd, POLLPRI };

	finder->has_new_mounts |= poll(&table, 1, 0) > 0;
	if (!finder->has_new_mounts || (!is_needed && clock_boot_ns() < finder->mounts_due_ns))
		return;
	resolver_load_mounts(&finder->resolver);
	finder->has_new_mounts = false;
	finder->mounts_due_ns = clock_boot_ns() + MOUNTS_PERIOD_NS;
}

/* One step of the scan that a flush waits for. False if the flush need wait no longer. */
static bool scan_in_haste(struct finder *finder, uint64_t deadline_ns)
{
	struct scan *scan = &finder->resolver.scan;

	if (!scan->sought_count || clock_boot_ns() >= deadline_ns)
		return false;
	scan_begin(scan);
	scan_step(scan, STEP_ENTRIES);
	return true;
}

/* One step of the scan that runs in the background, at the configured pace. */
static void scan_at_pace(struct finder *finder)
{
	const struct inode_settings *settings = &finder->settings;
	struct scan *scan = &finder->resolver.scan;

	if (scan->sought_count && clock_boot_ns() >= finder->scan_due_ns) {
		refresh_mounts(finder, true);
		if (!finder->batch_left) {
			scan_begin(scan);
			finder->batch_left = settings->batch_size;
		}
		finder->batch_left -= scan_step(scan, MIN(finder->batch_left, STEP_ENTRIES));
		if (!scan_is_walking(scan))
			finder->scan_due_ns = NEVER;
		else if (!finder->batch_left)
			finder->scan_due_ns = clock_boot_ns() + settings->interval_ms * NS_PER_MS;
	}
	if (!scan->sought_count) {
		finder->scan_due_ns = NEVER;
	} else if (finder->scan_due_ns == NEVER) {
		finder->scan_due_ns = clock_boot_ns() + settings->delay_ms * NS_PER_MS;
		finder->batch_left = 0;
	}
}

/* True if a flush is still waiting. Its questions are answered between the steps of its scan. */
static bool work(struct finder *finder)
{
	struct resolver *resolver = &finder->resolver;
	struct orders orders = take_orders(finder);
	bool is_flush = orders.ticket != finder->finished_ticket;

	refresh_mounts(finder, is_flush || orders.questions.count);
	read_changes(finder);
	resolver_answer(resolver, orders.questions.items, orders.questions.count);
	free(orders.questions.items);
	if (resolver->scan.sought_count && (is_flush || clock_boot_ns() >= finder->nearby_due_ns)) {
		publish(finder);
		scan_nearby(&resolver->scan);
		finder->nearby_due_ns = clock_boot_ns() + NEARBY_PERIOD_NS;
	}

	bool is_in_haste = is_flush && scan_in_haste(finder, orders.scan_until_ns);
	if (!is_in_haste) {
		scan_at_pace(finder);
		finder->finished_ticket = orders.ticket;
	}
	resolver_rest(resolver, orders.since_ns);
	publish(finder);
	return is_in_haste;
}

static void wait_for_work(struct finder *finder)
{
	uint64_t now_ns = clock_boot_ns();
	bool is_gathering = now_ns < finder->changes_due_ns;
	uint64_t due_ns = MIN(finder->scan_due_ns, is_gathering ? finder->changes_due_ns : NEVER);
	struct pollfd fds[] = {
		{ finder->bell_fd, POLLIN },
		{ finder->has_new_mounts ? -1 : finder->mounts_fd, POLLPRI },
		{ is_gathering ? -1 : finder->resolver.notify.fd, POLLIN },
	};
	eventfd_t rings;

	if (finder->has_new_mounts)
		due_ns = MIN(due_ns, finder->mounts_due_ns);
	uint64_t wait_ms = due_ns > now_ns ? (due_ns - now_ns - 1) / NS_PER_MS + 1 : 0;
	poll(fds, ARRAY_SIZE(fds), due_ns == NEVER ? -1 : (int)MIN(wait_ms, INT_MAX));
	if (fds[0].revents)
		eventfd_read(finder->bell_fd, &rings);
	finder->has_new_mounts |= fds[1].revents != 0;
}

static void release(struct finder *finder)
{
	if (--finder->owners)
		return;
	for (size_t i = 0; i < finder->news.answers.count; i++)
		free(finder->news.answers.items[i].text);
	free(finder->news.answers.items);
	free(finder->orders.questions.items);
	inode_settings_clear(&finder->settings);
	fd_cleanup(&finder->bell_fd);
	pthread_mutex_destroy(&finder->lock);
	free(finder);
}

static void *run(void *context)
{
	struct finder *finder = context;

	finder->tid = gettid();
	finder->mounts_fd = open(MOUNTS_FILE, O_RDONLY | O_CLOEXEC);
	resolver_init(&finder->resolver, &finder->settings, &finder->sink);
	while (!finder->must_quit)
		if (!work(finder))
			wait_for_work(finder);
	resolver_clear(&finder->resolver);
	fd_cleanup(&finder->mounts_fd);
	release(finder);
	return NULL;
}

struct finder *finder_start(struct inode_settings *settings, const struct waker *waker,
			    struct error *err)
{
	struct finder *finder = malloc(sizeof(*finder));

	if (!finder) {
		error_no_memory(err);
		return NULL;
	}
	*finder = (struct finder){
		.bell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.owners = 2,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.waker = waker,
		.round = 1,
		.sink = { post_path, post_state, post_mount, post_warning },
		.settings = *settings,
		.has_new_mounts = true,
		.scan_due_ns = NEVER,
	};
	*settings = (struct inode_settings){ 0 };
	if (finder->bell_fd < 0)
		error_set(err, errno, "create an eventfd");
	else if (thread_start(&finder->thread, "tracetap-inode", run, finder, err) == 0)
		return finder;
	finder->owners = 1;
	release(finder);
	return NULL;
}

void finder_dismiss(struct finder *finder)
{
	pthread_mutex_lock(&finder->lock);
	finder->waker = NULL;
	pthread_mutex_unlock(&finder->lock);
	finder->must_quit = true;
	eventfd_write(finder->bell_fd, 1);
}

void finder_free(struct finder *finder)
{
	if (!finder)
		return;
	finder_dismiss(finder);
	thread_join_within(finder->thread, QUIT_WAIT_NS);
	release(finder);
}

pid_t finder_tid(const struct finder *finder)
{
	return finder->tid;
}

uint32_t finder_begin_asking(struct finder *finder)
{
	pthread_mutex_lock(&finder->lock);
	return finder->round;
}

bool finder_ask(struct finder *finder, const struct inode_question *question)
{
	return finder->orders.questions.count < MOST_QUESTIONS &&
	       ARRAY_PUSH(&finder->orders.questions, *question);
}

void finder_end_asking(struct finder *finder, uint64_t since_ns)
{
	bool has_questions = finder->orders.questions.count;

	finder->orders.since_ns = since_ns;
	pthread_mutex_unlock(&finder->lock);
	if (has_questions)
		eventfd_write(finder->bell_fd, 1);
}

void finder_flush(struct finder *finder, uint64_t ticket, uint64_t scan_until_ns)
{
	pthread_mutex_lock(&finder->lock);
	finder->orders.ticket = ticket;
	finder->orders.scan_until_ns = scan_until_ns;
	pthread_mutex_unlock(&finder->lock);
	eventfd_write(finder->bell_fd, 1);
}

struct finder_news finder_take_news(struct finder *finder)
{
	pthread_mutex_lock(&finder->lock);
	struct finder_news news = finder->news;
	memset(&finder->news.answers, 0, sizeof(finder->news.answers));
	pthread_mutex_unlock(&finder->lock);
	return news;
}
