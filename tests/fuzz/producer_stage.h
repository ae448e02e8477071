/* A service with one small buffer and one offer, for the fuzzers of what producers send. */
#pragma once

#include <assert.h>

#include "producers/port.h"
#include "protos/wire.h"

#define STAGE_UID 1234

struct stage {
	struct service service;
	struct source_host host;
	struct source_env env;
	struct source_options options;
	struct notes notes;
	TraceConfig config;
	TraceConfig__DataSource block;
	DataSourceConfig source;
	struct source_entry entry;
	uint8_t chunk_copy[SHM_MAX_PAGE_SIZE];
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input is a script. At its end, these give zeros and empty spans. */
static inline struct span take_bytes(struct span *script, size_t most)
{
	struct span taken = span_of(script->data, MIN(most, script->size));

	*script = span_of(script->data + taken.size, script->size - taken.size);
	return taken;
}

static inline uint8_t take_byte(struct span *script)
{
	return script->size ? take_bytes(script, 1).data[0] : 0;
}

static inline struct span take_sized(struct span *script)
{
	return take_bytes(script, take_byte(script));
}

static inline void stage_scribble(const struct shm *shm, struct span *script)
{
	size_t at = take_byte(script) % 4 * SHM_MIN_PAGE_SIZE + take_byte(script);
	struct span bytes = take_sized(script);

	if (shm->base && at + bytes.size <= shm->size)
		memcpy(shm->base + at, bytes.data, bytes.size);
}

static inline void stage_ignore_trigger(struct source_host *host,
					const struct trigger_request *request)
{
	(void)host, (void)request;
}

static inline void stage_open(struct stage *stage, enum buffer_policy policy, size_t size)
{
	struct service *service = &stage->service;
	struct error err;

	*stage = (struct stage){
		.service = { .source.env = &stage->env,
			     .phase = SERVICE_STARTED,
			     .chunk_copy = stage->chunk_copy },
		.host.trigger = stage_ignore_trigger,
		.env = { &stage->host, loop_new(&err), writer_new(1, &err), &stage->notes,
			 &stage->config, &stage->options, &stage->entry, 1 },
		.notes = NOTES_INIT,
		.config = TRACE_CONFIG__INIT,
		.block = TRACE_CONFIG__DATA_SOURCE__INIT,
		.source = DATA_SOURCE_CONFIG__INIT,
		.entry = { &stage->block, &stage->source },
	};
	stage->source.name = "s";
	buffer_init(writer_buffer(stage->env.writer, 0), writer_pool(stage->env.writer), policy,
		    size);
	service->stats = writer_producer_stats(stage->env.writer);
	user_limits_init(&service->user_limits);
	origins_init(&service->origins, stage->env.writer, &stage->notes);
	offers_build(&service->offers, &stage->env, &err);
}

/* Whatever came in, each packet is whole and bears the service's stamp, and no other. */
static inline void stage_check_packets(struct span file)
{
	struct wire_field packet;
	struct wire_field field;

	while (wire_take_field(&file, &packet)) {
		int uids = 0;
		int sequence_ids = 0;

		while (wire_take_field(&packet.bytes, &field)) {
			uids += field.number == FIELD_TracePacket_trusted_uid;
			sequence_ids +=
				field.number == FIELD_TracePacket_trusted_packet_sequence_id;
			assert(field.number != FIELD_TracePacket_trusted_uid ||
			       field.value == STAGE_UID);
		}
		assert(packet.bytes.size == 0 && uids == 1 && sequence_ids == 1);
	}
	assert(file.size == 0);
}

/* Writes a file as a snapshot would, and checks it. */
static inline void stage_snapshot(struct stage *stage)
{
	slice_list slices = { 0 };

	writer_capture_begin(stage->env.writer);
	origins_introduce(&stage->service.origins);
	writer_capture_end(stage->env.writer, &slices);
	buffer_share(writer_buffer(stage->env.writer, 0), &slices);
	for (size_t i = 0; i < slices.count; i++)
		stage_check_packets(span_of(slices.items[i].block->data, slices.items[i].size));
	slice_list_release(&slices);
}

static inline void stage_close(struct stage *stage)
{
	struct service *service = &stage->service;

	stage_snapshot(stage);
	origins_clear(&service->origins);
	assert(service->user_limits.bytes == 0 && map_count(&service->user_limits.accounts) == 0);
	offers_clear(&service->offers);
	notes_clear(&stage->notes);
	writer_free(stage->env.writer);
	loop_free(stage->env.loop);
}
