#include "producers/source.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "producers/membership.h"
#include "producers/memory.h"
#include "producers/messages.h"

/* How long producers may have the loop before everything else gets a turn. */
#define TURN_NS (2 * NS_PER_MS)
#define LONGEST_START_MS 2000
#define LONGEST_MARGIN_MS 500

struct producers {
	struct service service;
	struct relay_membership membership;
	LIST_OF(producer) all, runnable;
	struct timer turn;
	uint64_t ticket; /* of the step that is pending, or 0 */
	bool awaits_suppliers;
	bool awaits_catching_up; /* with the programs that were connected before it started */
	struct timer deadline;
};

static struct producers *producers_of(struct source *source)
{
	return CONTAINER_OF(source, struct producers, service.source);
}

static struct loop *loop_of(const struct producers *producers)
{
	return producers->service.source.env->loop;
}

static void schedule(struct producers *producers, struct producer *producer)
{
	if (!producer->is_runnable)
		LIST_APPEND(&producers->runnable, producer, in_runnable);
	producer->is_runnable = true;
	if (!timer_is_pending(&producers->turn))
		timer_after(&producers->turn, loop_of(producers), 0);
}

static bool is_waiting(const struct producers *producers)
{
	const struct producer *producer;

	if (producers->awaits_suppliers && offers_lack_a_supplier(&producers->service.offers))
		return true;
	if (producers->awaits_catching_up && producers->membership.is_joined)
		return true;
	LIST_FOREACH(producer, &producers->all, in_all)
		if (producer_is_awaited(producer))
			return true;
	return false;
}

static void finish_step_if_done(struct producers *producers)
{
	if (!producers->ticket || is_waiting(producers))
		return;
	timer_cancel(&producers->deadline);
	producers->awaits_suppliers = false;
	slice_watch_flush_ended(&producers->service.slices);
	source_finished(&producers->service.source, producers->ticket);
	producers->ticket = 0;
	if (producers->service.phase == SERVICE_STOPPING)
		membership_leave(&producers->membership);
}

static void take_turn(void *context)
{
	struct producers *producers = context;
	uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + TURN_NS;
	struct producer *producer;

	while ((producer = producers->runnable.first) && clock_ns(CLOCK_MONOTONIC) < end_ns) {
		enum link_progress progress = messages_work(producer);

		LIST_REMOVE(&producers->runnable, producer, in_runnable);
		producer->is_runnable = progress == LINK_BUSY;
		if (progress == LINK_BUSY) {
			LIST_APPEND(&producers->runnable, producer, in_runnable);
		} else if (progress == LINK_CLOSED) {
			LIST_REMOVE(&producers->all, producer, in_all);
			producer_free(producer);
		}
	}
	if (producer)
		schedule(producers, producer);
	finish_step_if_done(producers);
}

static void on_ready(void *context, uint32_t events)
{
	struct producer *producer = context;

	link_ready(&producer->link, events);
	schedule(producers_of(&producer->service->source), producer);
}

static struct account *admit(struct service *service, uid_t uid)
{
	if (service->source.env->trace_config->lockdown_mode ==
		    TRACE_CONFIG__LOCKDOWN_MODE_OPERATION__LOCKDOWN_SET &&
	    uid != geteuid()) {
		service_note(service, NOTE_WARNING,
			     "programs of user %u are turned away, as lockdown_mode asks", uid);
		return NULL;
	}

	struct account *account = account_connect(&service->user_limits, uid);
	if (!account)
		service_note(
			service, NOTE_SHORTFALL,
			"some programs of user %u are not recorded: one user may have %u "
			"connections, and all together twice that; the limit follows ulimit -n",
			uid, user_limits_connections_per_user(&service->user_limits));
	return account;
}

static void add_producer(struct producers *producers, const struct relay_notice *notice, int *fd)
{
	struct service *service = &producers->service;
	struct account *account = admit(service, notice->uid);

	if (!account)
		return;

	struct producer *producer =
		producer_new(service, account, fd_take(fd), notice->pid, on_ready);
	if (!producer) {
		service_note(
			service, NOTE_SHORTFALL,
			"some programs of user %u are not recorded: out of memory or descriptors",
			notice->uid);
		return;
	}
	producer->owes_start = producers->awaits_catching_up;
	LIST_APPEND(&producers->all, producer, in_all);
}

static void on_notice(void *context, const struct relay_notice *notice, int *fd)
{
	struct producers *producers = context;
	struct service *service = &producers->service;

	if (notice->kind == NOTICE_PROGRAM && service->phase != SERVICE_STOPPING) {
		add_producer(producers, notice, fd);
	} else if (notice->kind == NOTICE_SHORTFALL) {
		service_note(service, NOTE_SHORTFALL, "%.*s", (int)sizeof(notice->text),
			     notice->text);
	} else if (notice->kind == NOTICE_MISSED) {
		writer_count_lost(service->source.env->writer, 0, COUNT_AT_LEAST, NULL);
		service_note(service, NOTE_SHORTFALL,
			     "some programs are not recorded: they came and went while this "
			     "recording was stalled");
	} else if (notice->kind == NOTICE_CAUGHT_UP) {
		producers->awaits_catching_up = false;
		finish_step_if_done(producers);
	}
}

static void on_no_relay(void *context, const struct error *err)
{
	struct service *service = &((struct producers *)context)->service;

	service_note(service, NOTE_SHORTFALL, "for a while, programs could not connect: %s",
		     err->text);
}

static void on_deadline(void *context)
{
	struct producers *producers = context;
	struct producer *producer;

	producers->awaits_suppliers = producers->awaits_catching_up = false;
	LIST_FOREACH(producer, &producers->all, in_all) {
		producer_give_up(producer);
		schedule(producers, producer);
	}
	finish_step_if_done(producers);
}

static enum source_progress await(struct producers *producers, uint64_t ticket, uint64_t limit_ms)
{
	producers->ticket = is_waiting(producers) ? ticket : 0;
	if (!producers->ticket)
		return SOURCE_DONE;
	timer_after(&producers->deadline, loop_of(producers), limit_ms);
	return SOURCE_PENDING;
}

/* Leaves time to take what a silent producer has written before the recording moves on. */
static uint64_t time_for_answers_ms(struct source_step step)
{
	return step.timeout_ms - MIN(step.timeout_ms / 4, LONGEST_MARGIN_MS);
}

static void producers_destroy(struct source *source)
{
	struct producers *producers = producers_of(source);
	struct producer *producer;

	while ((producer = producers->all.first)) {
		LIST_REMOVE(&producers->all, producer, in_all);
		producer_free(producer);
	}
	membership_release(&producers->membership);
	timer_cancel(&producers->turn);
	timer_cancel(&producers->deadline);
	slice_watch_release(&producers->service.slices);
	origins_clear(&producers->service.origins);
	offers_clear(&producers->service.offers);
	free(producers);
}

static bool has_use(const struct service *service)
{
	const TraceConfig__TriggerConfig *triggers =
		service->source.env->trace_config->trigger_config;

	for (size_t i = 0; i < service->offers.count; i++)
		if (service->offers.items[i].is_wanted)
			return true;
	return triggers && triggers->n_triggers;
}

static void check_sizes(const struct source_env *env)
{
	for (size_t i = 0; i < env->trace_config->n_producers; i++) {
		const TraceConfig__ProducerConfig *entry = env->trace_config->producers[i];
		uint64_t size = (uint64_t)entry->shm_size_kb * KIB;
		uint64_t page_size = (uint64_t)entry->page_size_kb * KIB;
		struct shm chosen =
			memory_choose_sizes((struct memory_sizes){ size, page_size },
					    (struct memory_sizes){ 0 }, &(struct account){ 0 });

		if ((size && chosen.size != size) || (page_size && chosen.page_size != page_size))
			notes_add(env->notes, NOTE_WARNING,
				  "producer '%s' gets other sizes than the config's: page_size_kb "
				  "must be "
				  "4, 8, 16 or 32, and shm_size_kb a multiple of it up to %zu",
				  entry->producer_name ?: "", SHM_MAX_SIZE / KIB);
	}
}

static int check_config(struct service *service, struct error *err)
{
	const struct source_env *env = service->source.env;

	if (offers_build(&service->offers, env, err) < 0)
		return -err->code;
	if (!has_use(service)) {
		offers_note_missing(&service->offers, env, false);
		return error_say(err, ENODEV, "%s", "");
	}
	check_sizes(env);
	return 0;
}

static struct source *producers_create(const struct source_env *env, struct error *err)
{
	struct producers *producers = malloc(sizeof(*producers));

	if (!producers) {
		error_no_memory(err);
		return NULL;
	}
	*producers = (struct producers){
		.service.source.env = env,
		.membership = { producer_socket_path(), on_notice, on_no_relay, producers },
		.turn = { .fire = take_turn, .context = producers },
		.deadline = { .fire = on_deadline, .context = producers },
	};
	if (check_config(&producers->service, err) < 0 ||
	    slice_watch_init(&producers->service.slices, env, err) < 0) {
		producers_destroy(&producers->service.source);
		return NULL;
	}
	return &producers->service.source;
}

static void producers_explain(struct source *source, FILE *out)
{
	const struct producers *producers = producers_of(source);
	const offer_list *offers = &producers->service.offers;

	fputs("  listens for programs on ", out);
	text_print_escaped(out, span_of_text(producers->membership.socket_name));
	for (size_t i = 0; i < offers->count; i++) {
		const struct offer *offer = &offers->items[i];

		if (!offer->is_required && !offer->is_wanted)
			continue;
		fputs(offer->is_required ? "\n  offers them "
					 : "\n  offers them the atrace tags of ",
		      out);
		text_print_escaped(out, span_of_text(offer->name));
	}
	fputc('\n', out);
}

static int producers_prepare(struct source *source, struct source_step step, struct error *err)
{
	struct producers *producers = producers_of(source);
	struct service *service = &producers->service;
	const struct source_env *env = source->env;

	service->stats = writer_producer_stats(env->writer);
	user_limits_init(&service->user_limits);
	origins_init(&service->origins, env->writer, env->notes);
	if (membership_join(&producers->membership, env->loop, err) < 0) {
		struct error cause = *err;

		offers_note_missing(&service->offers, env, false);
		if (offers_are_optional(&service->offers, env))
			return error_say(err, ENODEV, "%s", "");
		return error_say(err, ENODEV,
				 "%s; for programs to connect, set " PRODUCER_SOCKET_VARIABLE
				 " to another path for them and for tracetap",
				 cause.text);
	}
	producers->awaits_suppliers = env->options->wait_for_producers_ms;
	return await(producers, step.ticket, env->options->wait_for_producers_ms);
}

static void enter_phase(struct producers *producers, enum service_phase phase)
{
	struct producer *producer;

	producers->service.phase = phase;
	producers->awaits_catching_up =
		phase == SERVICE_STARTED && !producers->membership.is_caught_up;
	producers->awaits_suppliers = false;
	LIST_FOREACH(producer, &producers->all, in_all) {
		producer->owes_start = phase == SERVICE_STARTED;
		producer_catch_up(producer);
		schedule(producers, producer);
	}
}

static int producers_start(struct source *source, struct source_step step, struct error *err)
{
	struct producers *producers = producers_of(source);

	(void)err;
	enter_phase(producers, SERVICE_STARTED);
	return await(producers, step.ticket, MIN(time_for_answers_ms(step), LONGEST_START_MS));
}

static enum source_progress producers_flush(struct source *source, struct flush_flags flags,
					    struct source_step step)
{
	struct producers *producers = producers_of(source);
	struct producer *producer;

	producers->awaits_suppliers = false;
	slice_watch_flush_began(&producers->service.slices);
	LIST_FOREACH(producer, &producers->all, in_all) {
		producer->owes_start = false;
		producer_flush(producer, step.ticket, flags);
		schedule(producers, producer);
	}
	if (!is_waiting(producers))
		slice_watch_flush_ended(&producers->service.slices);
	return await(producers, step.ticket, time_for_answers_ms(step));
}

static void producers_clear_state(struct source *source)
{
	struct producers *producers = producers_of(source);
	struct producer *producer;

	LIST_FOREACH(producer, &producers->all, in_all) {
		producer_clear_state(producer);
		schedule(producers, producer);
	}
}

static void producers_introduce(struct source *source)
{
	origins_introduce(&producers_of(source)->service.origins);
}

static enum source_progress producers_stop(struct source *source, struct source_step step)
{
	struct producers *producers = producers_of(source);

	offers_note_missing(&producers->service.offers, source->env, true);
	enter_phase(producers, SERVICE_STOPPING);
	return await(producers, step.ticket, time_for_answers_ms(step));
}

const struct source_type producers_source_type = {
	.create = producers_create,
	.explain = producers_explain,
	.prepare = producers_prepare,
	.start = producers_start,
	.flush = producers_flush,
	.clear_state = producers_clear_state,
	.introduce = producers_introduce,
	.stop = producers_stop,
	.destroy = producers_destroy,
};
