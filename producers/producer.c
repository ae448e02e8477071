#include "producers/producer.h"

#include "producers/reply.h"

#define MOST_INSTANCES 64
#define CLEAR_DELAY_MS 50

_Static_assert((MOST_INSTANCES + 2) * REPLY_NUMBER_ROOM <= REPLY_FIELDS_ROOM, "any flush fits");

#define FOR_EACH_INSTANCE(instance, producer)                                                      \
	/* NOLINTNEXTLINE(bugprone-macro-parentheses) */                                           \
	for (struct source_instance *instance = (producer)->instances.items;                       \
	     (instance) && (instance) < (producer)->instances.items + (producer)->instances.count; \
	     (instance)++)

/* The command's fields are those from `fields` to `end`, then `tail`. */
static void send_command(struct producer *producer, uint32_t number, const uint8_t *fields,
			 const uint8_t *end, struct span tail)
{
	reply_command(&producer->link, producer->command_request, number,
		      span_of(fields, end - fields), tail);
}

/* For the commands whose only field is the first, and a number. */
static void send_number(struct producer *producer, uint32_t command, uint64_t value)
{
	uint8_t fields[REPLY_NUMBER_ROOM];

	send_command(producer, command, fields, wire_put_number(fields, 1, value),
		     (struct span){ 0 });
}

/* SetupDataSource and StartDataSource have the same fields. */
static void send_config(struct producer *producer, uint32_t command,
			const struct source_instance *instance)
{
	uint8_t fields[2 * REPLY_NUMBER_ROOM];
	uint8_t *out = wire_put_number(
		fields, FIELD_GetAsyncCommandResponse_StartDataSource_new_instance_id,
		instance->id);

	out = reply_put_length(out, FIELD_GetAsyncCommandResponse_StartDataSource_config,
			       instance->offer->config.size);
	send_command(producer, command, fields, out, instance->offer->config);
}

static struct memory_sizes configured_sizes(const struct producer *producer)
{
	const TraceConfig *config = producer->service->source.env->trace_config;

	for (size_t i = 0; i < config->n_producers; i++) {
		const TraceConfig__ProducerConfig *entry = config->producers[i];

		if (entry->producer_name && !strcmp(entry->producer_name, producer->name))
			return (struct memory_sizes){ (uint64_t)entry->shm_size_kb * KIB,
						      (uint64_t)entry->page_size_kb * KIB };
	}
	return (struct memory_sizes){ 0 };
}

static bool announce_memory(struct producer *producer)
{
	struct shm_reader *reader = &producer->reader;

	if (producer->has_memory_announced)
		return true;
	if (!reader->shm.base) {
		struct shm shm = memory_choose_sizes(configured_sizes(producer), producer->hint,
						     reader->account);
		struct error err;
		int fd = memory_create(&shm, reader->account, &err);

		if (fd < 0) {
			service_note(producer->service, NOTE_SHORTFALL,
				     "program '%s' is not recorded: %s", producer->name, err.text);
			return false;
		}
		reader->shm = shm;
		link_queue_fd(&producer->link, fd);
	}
	send_number(producer, FIELD_GetAsyncCommandResponse_setup_tracing,
		    reader->shm.page_size / KIB);
	producer->has_memory_announced = true;
	return true;
}

static void set_up(struct producer *producer, struct source_instance *instance)
{
	if (!announce_memory(producer)) {
		instance->state = INSTANCE_STOPPED;
		return;
	}
	shm_reader_allow_buffer(&producer->reader, instance->offer->entry->buffer + 1);
	producer->reader.privilege =
		MAX(producer->reader.privilege, offer_privilege(instance->offer));
	offers_mark_supplied(&producer->service->offers, instance->offer, producer->name);
	send_config(producer, FIELD_GetAsyncCommandResponse_setup_data_source, instance);
	instance->state = INSTANCE_SET_UP;
}

static void stop(struct producer *producer, struct source_instance *instance)
{
	if (instance->state >= INSTANCE_STOPPING)
		return;

	bool was_started = instance->state >= INSTANCE_STARTING;
	if (instance->state != INSTANCE_NEW)
		send_number(producer, FIELD_GetAsyncCommandResponse_stop_data_source, instance->id);
	instance->state =
		was_started && instance->notifies_stop ? INSTANCE_STOPPING : INSTANCE_STOPPED;
}

static bool has_instance_in(const struct producer *producer, enum instance_state state)
{
	FOR_EACH_INSTANCE(instance, producer)
		if (instance->state == state)
			return true;
	return false;
}

void producer_catch_up(struct producer *producer)
{
	enum service_phase phase = producer->service->phase;

	FOR_EACH_INSTANCE(instance, producer) {
		if (phase == SERVICE_STOPPING)
			stop(producer, instance);
		if (instance->state == INSTANCE_NEW && producer->command_request)
			set_up(producer, instance);
		if (instance->state == INSTANCE_SET_UP && phase == SERVICE_STARTED) {
			send_config(producer, FIELD_GetAsyncCommandResponse_start_data_source,
				    instance);
			instance->state =
				instance->notifies_start ? INSTANCE_STARTING : INSTANCE_STARTED;
		}
	}
	if (phase == SERVICE_STOPPING &&
	    (producer->is_stalled || !has_instance_in(producer, INSTANCE_STOPPING))) {
		link_send(&producer->link);
		link_end_input(&producer->link);
	}
}

static bool is_running(const struct source_instance *instance)
{
	return instance->state == INSTANCE_STARTING || instance->state == INSTANCE_STARTED;
}

void producer_flush(struct producer *producer, uint64_t flush_id, struct flush_flags flags)
{
	uint8_t fields[REPLY_FIELDS_ROOM];
	uint8_t *out = fields;

	FOR_EACH_INSTANCE(instance, producer)
		if (is_running(instance) && !instance->skips_flush)
			out = wire_put_number(out,
					      FIELD_GetAsyncCommandResponse_Flush_data_source_ids,
					      instance->id);
	producer->service->stats->flushes_missed += out != fields && producer->is_stalled;
	if (out == fields || producer->is_stalled)
		producer->wants_scrape = producer->reader.shm.base;
	else
		producer->flush_awaited = flush_id;
	/* One that is stalled has a flush to answer already, and is not sent a pile of them. */
	if (producer->flush_awaited != flush_id)
		return;
	out = wire_put_number(out, FIELD_GetAsyncCommandResponse_Flush_request_id, flush_id);
	out = wire_put_number(out, FIELD_GetAsyncCommandResponse_Flush_flags,
			      flush_flags_encode(flags));
	send_command(producer, FIELD_GetAsyncCommandResponse_flush, fields, out,
		     (struct span){ 0 });
}

void producer_flushed(struct producer *producer, uint64_t flush_id)
{
	producer->is_stalled = false;
	if (producer->flush_awaited && flush_id >= producer->flush_awaited) {
		producer->flush_awaited = 0;
		producer->wants_scrape = true;
	}
}

void producer_clear_state(struct producer *producer)
{
	uint8_t fields[REPLY_FIELDS_ROOM];
	uint8_t *out = fields;

	timer_cancel(&producer->clear_soon);
	FOR_EACH_INSTANCE(instance, producer)
		if (is_running(instance) && instance->handles_clear)
			out = wire_put_number(
				out,
				FIELD_GetAsyncCommandResponse_ClearIncrementalState_data_source_ids,
				instance->id);
	if (out != fields && !producer->link.awaits_room)
		send_command(producer, FIELD_GetAsyncCommandResponse_clear_incremental_state,
			     fields, out, (struct span){ 0 });
}

static void clear_now(void *context)
{
	struct producer *producer = context;

	producer_clear_state(producer);
	link_send(&producer->link);
}

static void ask_for_clear(void *context)
{
	struct producer *producer = context;

	if (!timer_is_pending(&producer->clear_soon))
		timer_after(&producer->clear_soon, producer->service->source.env->loop,
			    CLEAR_DELAY_MS);
}

bool producer_is_awaited(const struct producer *producer)
{
	return producer->service->phase == SERVICE_STOPPING || producer->flush_awaited ||
	       producer->wants_scrape || producer->job >= JOB_SCRAPE ||
	       (producer->owes_start && has_instance_in(producer, INSTANCE_STARTING));
}

void producer_give_up(struct producer *producer)
{
	struct service *service = producer->service;
	const char *missed = NULL;

	if (service->phase == SERVICE_STOPPING) {
		if (!producer->is_stalled && has_instance_in(producer, INSTANCE_STOPPING))
			missed = "stop within data_source_stop_timeout_ms";
		link_end_input(&producer->link);
	} else if (producer->flush_awaited) {
		missed = "answer a flush within flush_timeout_ms";
		service->stats->flushes_missed++;
		producer->flush_awaited = 0;
		producer->is_stalled = true;
		producer->wants_scrape = true;
	} else if (producer->owes_start && has_instance_in(producer, INSTANCE_STARTING)) {
		service_note(service, NOTE_WARNING,
			     "program '%s' is slow to start tracing; its events will begin later",
			     producer->name);
	}
	producer->owes_start = false;
	if (missed)
		service_note(service, NOTE_SHORTFALL,
			     "program '%s' did not %s; its last events may be missing",
			     producer->name, missed);
}

void producer_instance_reached(struct producer *producer, uint64_t id, enum instance_state state)
{
	FOR_EACH_INSTANCE(instance, producer)
		if (instance->id == id && instance->state == state - 1)
			instance->state = state;
	producer_catch_up(producer);
}

static void add_instance(struct producer *producer, const struct offer *offer, struct span source)
{
	struct source_instance instance = {
		.id = ++producer->service->last_instance_id,
		.offer = offer,
		.source_id = wire_find(source, FIELD_DataSourceDescriptor_id).value,
		.registration = producer->registrations,
		.notifies_start =
			wire_find(source, FIELD_DataSourceDescriptor_will_notify_on_start).value,
		.notifies_stop =
			wire_find(source, FIELD_DataSourceDescriptor_will_notify_on_stop).value,
		.handles_clear =
			wire_find(source,
				  FIELD_DataSourceDescriptor_handles_incremental_state_clear)
				.value,
		.skips_flush = wire_find(source, FIELD_DataSourceDescriptor_no_flush).value,
	};

	if (producer->instances.count >= MOST_INSTANCES ||
	    !ARRAY_PUSH(&producer->instances, instance))
		service_note(
			producer->service, NOTE_SHORTFALL,
			"program '%s' may run at most %d data sources; the rest are not recorded",
			producer->name, MOST_INSTANCES);
}

void producer_register(struct producer *producer, struct span descriptor)
{
	struct service *service = producer->service;
	struct span name = wire_find(descriptor, FIELD_DataSourceDescriptor_name).bytes;
	uint64_t source_id = wire_find(descriptor, FIELD_DataSourceDescriptor_id).value;

	if (!name.size)
		return;
	FOR_EACH_INSTANCE(instance, producer)
		if (source_id && instance->source_id == source_id)
			return;
	producer->registrations++;
	producer->sources_registered++;
	service->stats->data_sources_registered++;
	service->stats->data_sources_seen++;
	for (size_t i = 0; i < service->offers.count; i++)
		if (offer_matches(&service->offers.items[i], name, producer->name))
			add_instance(producer, &service->offers.items[i], descriptor);
	producer_catch_up(producer);
}

void producer_unregister(struct producer *producer, struct span source_name)
{
	uint64_t registration = 0;
	size_t kept = 0;

	FOR_EACH_INSTANCE(instance, producer) {
		if (!registration && span_is(source_name, instance->offer->name))
			registration = instance->registration;
		if (instance->registration == registration)
			stop(producer, instance);
		else
			producer->instances.items[kept++] = *instance;
	}
	producer->instances.count = kept;
	if (producer->sources_registered) {
		producer->sources_registered--;
		producer->service->stats->data_sources_registered--;
	}
	producer_catch_up(producer);
}

struct producer *producer_new(struct service *service, struct account *account, int fd, pid_t pid,
			      void (*ready)(void *producer, uint32_t events))
{
	struct producer *producer = malloc(sizeof(*producer));
	struct error err;

	if (!producer) {
		close(fd);
		account_disconnect(account);
		return NULL;
	}
	*producer = (struct producer){
		.service = service,
		.link = { .watch = { .ready = ready, .context = producer }, .account = account },
		.reader = { .service = service,
			    .account = account,
			    .origin = origin_begin(&service->origins, account, pid),
			    .producer_name = producer->name },
		.clear_soon = { .fire = clear_now, .context = producer },
	};
	if (link_open(&producer->link, service->source.env->loop, fd, &err) < 0 ||
	    !producer->reader.origin) {
		producer_free(producer);
		return NULL;
	}
	producer->reader.origin->ask_for_clear = ask_for_clear;
	producer->reader.origin->context = producer;
	return producer;
}

void producer_free(struct producer *producer)
{
	struct producer_stats *stats = producer->service->stats;

	/* The final statistics tell of the producers that were there until the end. */
	if (producer->service->phase != SERVICE_STOPPING) {
		stats->producers_connected -= producer->is_initialized;
		stats->data_sources_registered -= producer->sources_registered;
	}
	shm_reader_finish(&producer->reader);
	if (producer->reader.origin)
		origin_end(producer->reader.origin);
	timer_cancel(&producer->clear_soon);
	link_close(&producer->link);
	account_disconnect(producer->reader.account);
	free(producer->instances.items);
	free(producer);
}
