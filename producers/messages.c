#include "producers/messages.h"

#include "producers/stream.h"

#define MOST_TRIGGERS_PER_CALL 64
#define TRIGGER_NAME_SIZE 1024

static void copy_text(char *text, size_t size, struct span bytes)
{
	snprintf(text, size, "%.*s", (int)bytes.size, bytes.size ? (const char *)bytes.data : "");
}

static void greet(struct producer *producer, struct span name)
{
	copy_text(producer->name, sizeof(producer->name), name);
	producer->is_initialized = true;
	producer->service->stats->producers_connected++;
	producer->service->stats->producers_seen++;
}

static bool has_trigger(const TraceConfig__TriggerConfig *config, const char *name)
{
	for (size_t i = 0; config && i < config->n_triggers; i++)
		if (strcmp(config->triggers[i]->name, name) == 0)
			return true;
	return false;
}

static void activate_triggers(struct producer *producer, struct span names)
{
	const struct source_env *env = producer->service->source.env;
	char name[TRIGGER_NAME_SIZE];
	struct trigger_request request = { name, producer->name, producer->reader.account->uid };
	struct wire_field field;
	int count = 0;

	WIRE_FOR_EACH(field, names) {
		if (field.number != FIELD_ActivateTriggersRequest_trigger_names)
			continue;
		if (++count > MOST_TRIGGERS_PER_CALL)
			return;
		copy_text(name, sizeof(name), field.bytes);
		if (!span_is(field.bytes, name))
			continue;
		if (has_trigger(env->trace_config->trigger_config, name))
			env->host->trigger(env->host, &request);
		else
			service_note_trigger(producer->service, producer->name, name);
	}
}

static void take_chunk(struct producer *producer, struct span body)
{
	struct channel_chunk about;

	if (channel_take(&body, &about, sizeof(about)))
		chunk_reader_take(&producer->reader, &about, body);
}

static void read_message(struct producer *producer, enum channel_message kind, struct span body)
{
	struct chunk_reader *reader = &producer->reader;
	struct channel_pair pair = channel_pair_of(body);

	switch (kind) {
	case CHANNEL_CHUNK:
		take_chunk(producer, body);
		break;
	case CHANNEL_HELLO:
		greet(producer, body);
		break;
	case CHANNEL_TAKES_COMMANDS:
		producer->takes_commands = true;
		producer_catch_up(producer);
		break;
	case CHANNEL_REGISTER:
		producer_register(producer, body);
		break;
	case CHANNEL_UNREGISTER:
		producer_unregister(producer, body);
		break;
	case CHANNEL_INTRODUCED:
		producer->is_introduced = true;
		break;
	case CHANNEL_TRIGGERS:
		activate_triggers(producer, body);
		break;
	case CHANNEL_PATCH:
		chunk_reader_patch(reader, body);
		break;
	case CHANNEL_ADD_WRITER:
		chunk_reader_add_writer(reader, pair.first, pair.second);
		break;
	case CHANNEL_END_WRITER:
		chunk_reader_end_writer(reader, pair.first);
		break;
	case CHANNEL_STARTED:
	case CHANNEL_STOPPED:
		producer_instance_reached(producer, pair.first,
					  kind == CHANNEL_STARTED ? INSTANCE_STARTED
								  : INSTANCE_STOPPED);
		break;
	case CHANNEL_FLUSHED:
		producer_flushed(producer, pair.first);
		break;
	case CHANNEL_LOST:
		stream_count_loss(reader, pair.second % LOSS_KINDS, pair.first);
		break;
	case CHANNEL_BAD_CHUNK:
		chunk_reader_discard(reader);
		break;
	case CHANNEL_SHORTFALL:
		service_note(producer->service, NOTE_SHORTFALL, "program '%s' %.*s", producer->name,
			     (int)body.size, (const char *)body.data);
		break;
	case CHANNEL_SCRAPED:
		chunk_reader_skip_gaps(reader);
		producer->scrapes_due -= producer->scrapes_due > 0;
		break;
	case CHANNEL_SYNC:
		channel_queue_bare(&producer->link, CHANNEL_SYNCED);
		break;
	case CHANNEL_END:
		producer->is_complete = true;
		break;
	default:
		break;
	}
}

enum link_progress messages_work(struct producer *producer)
{
	struct ipc_link *link = &producer->link;
	struct span frame;
	uint8_t kind;

	if (link_take_frame(link, &frame)) {
		if (channel_take(&frame, &kind, sizeof(kind)))
			read_message(producer, kind, frame);
		return LINK_BUSY;
	}
	if (link->has_ended)
		return LINK_CLOSED;
	link_send(link);
	if (!link->is_readable)
		return LINK_IDLE;
	link_receive(link);
	return LINK_BUSY;
}
