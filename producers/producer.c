#include "producers/producer.h"

#include "producers/ipc.h"
#include "producers/stream.h"

#define MOST_INSTANCES 64
#define CLEAR_DELAY_MS 50

_Static_assert((MOST_INSTANCES + 2) * IPC_NUMBER_ROOM <= CHANNEL_MOST_HEAD, "any flush fits");

#define FOR_EACH_INSTANCE(instance, producer)                                                      \
	/* NOLINTNEXTLINE(bugprone-macro-parentheses) */                                           \
	for (struct source_instance *instance = (producer)->instances.items;                       \
	     (instance) && (instance) < (producer)->instances.items + (producer)->instances.count; \
	     (instance)++)

/* The command's fields are those from `fields` to `end`, then `tail`. */
static void send_command(struct producer *producer, enum channel_message command,
			 const uint8_t *fields, const uint8_t *end, struct span tail)
{
	channel_queue(&producer->link, command, span_of(fields, end - fields), tail);
}

/* SetupDataSource and StartDataSource have the same fields. */
static void send_config(struct producer *producer, enum channel_message command,
			const struct source_instance *instance)
{
	uint8_t fields[2 * IPC_NUMBER_ROOM];
	uint8_t *out = wire_put_number(
		fields, FIELD_GetAsyncCommandResponse_StartDataSource_new_instance_id,
		instance->id);

	out = ipc_put_length(out, FIELD_GetAsyncCommandResponse_StartDataSource_config,
			     instance->offer->config.size);
	send_command(producer, command, fields, out, instance->offer->config);
}

/* If the relay has none to give, it ends the channel. */
static void ask_for_memory(struct producer *producer)
{
	const TraceConfig *config = producer->service->source.env->trace_config;
	const TraceConfig__ProducerConfig *own = NULL;

	for (size_t i = 0; !own && i < config->n_producers; i++)
		if (!strcmp(config->producers[i]->producer_name ?: "", producer->name))
			own = config->producers[i];
	channel_queue_pair(&producer->link, CHANNEL_MEMORY_SIZES,
			   own ? (uint64_t)own->shm_size_kb * KIB : 0,
			   own ? (uint64_t)own->page_size_kb * KIB : 0);
	producer->has_memory = true;
}

static void ask_for_scrape(struct producer *producer)
{
	if (!producer->has_memory)
		return;
	channel_queue_bare(&producer->link, CHANNEL_SCRAPE);
	producer->scrapes_due++;
}

static void finish(struct producer *producer)
{
	if (!producer->is_finishing)
		channel_queue_bare(&producer->link, CHANNEL_FINISH);
	producer->is_finishing = true;
}

static void set_up(struct producer *producer, struct source_instance *instance)
{
	if (!producer->has_memory)
		ask_for_memory(producer);
	chunk_reader_allow_buffer(&producer->reader, instance->offer->entry->buffer + 1);
	producer->reader.privilege =
		MAX(producer->reader.privilege, offer_privilege(instance->offer));
	offers_mark_supplied(&producer->service->offers, instance->offer, producer->name);
	send_config(producer, CHANNEL_SET_UP, instance);
	instance->state = INSTANCE_SET_UP;
}

static void stop(struct producer *producer, struct source_instance *instance)
{
	if (instance->state >= INSTANCE_STOPPING)
		return;

	bool was_started = instance->state >= INSTANCE_STARTING;
	uint8_t fields[IPC_NUMBER_ROOM];
	if (instance->state != INSTANCE_NEW)
		send_command(
			producer, CHANNEL_STOP, fields,
			wire_put_number(fields,
					FIELD_GetAsyncCommandResponse_StopDataSource_instance_id,
					instance->id),
			(struct span){ 0 });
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
		if (instance->state == INSTANCE_NEW && producer->takes_commands)
			set_up(producer, instance);
		if (instance->state == INSTANCE_SET_UP && phase == SERVICE_STARTED) {
			send_config(producer, CHANNEL_START, instance);
			instance->state =
				instance->notifies_start ? INSTANCE_STARTING : INSTANCE_STARTED;
		}
	}
	if (phase == SERVICE_STOPPING &&
	    (producer->is_stalled || !has_instance_in(producer, INSTANCE_STOPPING)))
		finish(producer);
}

static bool is_running(const struct source_instance *instance)
{
	return instance->state == INSTANCE_STARTING || instance->state == INSTANCE_STARTED;
}

void producer_flush(struct producer *producer, uint64_t flush_id, struct flush_flags flags)
{
	uint8_t fields[CHANNEL_MOST_HEAD];
	uint8_t *out = fields;

	FOR_EACH_INSTANCE(instance, producer)
		if (is_running(instance) && !instance->skips_flush)
			out = wire_put_number(out,
					      FIELD_GetAsyncCommandResponse_Flush_data_source_ids,
					      instance->id);
	producer->service->stats->flushes_missed += out != fields && producer->is_stalled;
	if (out == fields || producer->is_stalled)
		ask_for_scrape(producer);
	else
		producer->flush_awaited = flush_id;
	/* One that is stalled has a flush to answer already, and is not sent a pile of them. */
	if (producer->flush_awaited != flush_id)
		return;
	out = wire_put_number(out, FIELD_GetAsyncCommandResponse_Flush_request_id, flush_id);
	out = wire_put_number(out, FIELD_GetAsyncCommandResponse_Flush_flags,
			      flush_flags_encode(flags));
	send_command(producer, CHANNEL_FLUSH, fields, out, (struct span){ 0 });
}

void producer_flushed(struct producer *producer, uint64_t flush_id)
{
	producer->is_stalled = false;
	if (producer->flush_awaited && flush_id >= producer->flush_awaited) {
		producer->flush_awaited = 0;
		ask_for_scrape(producer);
	}
}

void producer_clear_state(struct producer *producer)
{
	uint8_t fields[CHANNEL_MOST_HEAD];
	uint8_t *out = fields;

	timer_cancel(&producer->clear_soon);
	FOR_EACH_INSTANCE(instance, producer)
		if (is_running(instance) && instance->handles_clear)
			out = wire_put_number(
				out,
				FIELD_GetAsyncCommandResponse_ClearIncrementalState_data_source_ids,
				instance->id);
	if (out != fields && !producer->link.awaits_room)
		send_command(producer, CHANNEL_CLEAR, fields, out, (struct span){ 0 });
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
	       producer->scrapes_due ||
	       (producer->owes_start &&
		(!producer->is_introduced || has_instance_in(producer, INSTANCE_STARTING)));
}

void producer_give_up(struct producer *producer)
{
	struct service *service = producer->service;
	const char *missed = NULL;

	if (service->phase == SERVICE_STOPPING) {
		if (!producer->is_stalled && has_instance_in(producer, INSTANCE_STOPPING))
			missed = "stop within data_source_stop_timeout_ms";
		finish(producer);
	} else if (producer->flush_awaited) {
		missed = "answer a flush within flush_timeout_ms";
		service->stats->flushes_missed++;
		producer->flush_awaited = 0;
		producer->is_stalled = true;
		ask_for_scrape(producer);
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
		.link = { .watch = { .ready = ready, .context = producer },
			  .account = account,
			  .is_trusted = true },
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
	if (producer->has_memory && !producer->is_complete)
		stream_count_loss(&producer->reader,
				  producer->link.is_broken ? LOSS_NO_MEMORY : LOSS_NO_RELAY, 0);
	chunk_reader_finish(&producer->reader);
	if (producer->reader.origin)
		origin_end(producer->reader.origin);
	timer_cancel(&producer->clear_soon);
	link_close(&producer->link);
	account_disconnect(producer->reader.account);
	free(producer->instances.items);
	free(producer);
}
