#include "trace/writer.h"

#include "base/cleanup.h"
#include "protos/wire.h"
#include "trace/interning.h"

#define SERVICE_SEQUENCE_ID 1
/* trusted_uid, trusted_packet_sequence_id, trusted_pid and previous_packet_dropped */
#define STAMP_ROOM 32
#define LOSS_MARK_SIZE 3
#define MOST_LOSS_CAUSES 64
#define FRAME_ROOM (1 + 5 + STAMP_ROOM)

struct writer {
	struct block_pool *pool;
	struct sequence service;
	uint32_t last_sequence_id;
	uint32_t uid;
	uint64_t files_begun;
	bool keeps_names;
	bool is_capturing, capture_failed;
	struct buffer capture;
	void (*filled)(void *context);
	void *filled_context;
	retire_fn retire;
	void *retire_context;
	uint64_t fixed_horizon_ns;
	struct intern_table *intern_tables;
	struct map loss_causes; /* of struct loss_cause, keyed by their text */
	struct writer_totals totals;
	struct producer_stats producer_stats;
	size_t buffer_count;
	struct buffer buffers[]; /* and the names' after them */
};

struct writer *writer_new(size_t buffer_count, struct error *err)
{
	AUTO_FREE struct writer *writer =
		calloc(1, sizeof(*writer) + (buffer_count + 1) * sizeof(writer->buffers[0]));

	if (writer)
		writer->pool = block_pool_new();
	if (!writer || !writer->pool) {
		error_no_memory(err);
		return NULL;
	}
	writer->uid = geteuid();
	writer->buffer_count = buffer_count;
	writer->loss_causes = MAP_OF(struct loss_cause);
	writer->last_sequence_id = SERVICE_SEQUENCE_ID - 1;
	sequence_init(&writer->service, writer, 0);
	buffer_init(&writer->capture, writer->pool, BUFFER_BACKLOG, SIZE_MAX);
	buffer_init(writer_names(writer), writer->pool, BUFFER_BACKLOG, SIZE_MAX);
	writer->keeps_names = true;
	return TAKE(writer);
}

void writer_free(struct writer *writer)
{
	if (!writer)
		return;
	for (size_t i = 0; i < writer->buffer_count; i++)
		buffer_clear(&writer->buffers[i]);
	buffer_clear(writer_names(writer));
	buffer_clear(&writer->capture);
	intern_tables_free(writer->intern_tables);
	map_clear(&writer->loss_causes, NULL);
	block_pool_free(writer->pool);
	free(writer);
}

void sequence_init_as(struct sequence *sequence, struct writer *writer, unsigned buffer,
		      uint32_t uid, int32_t pid)
{
	*sequence = (struct sequence){
		.writer = writer,
		.buffer = buffer,
		.id = ++writer->last_sequence_id,
	};

	uint8_t *end = wire_put_number(sequence->stamp.bytes, FIELD_TracePacket_trusted_uid, uid);
	end = wire_put_number(end, FIELD_TracePacket_trusted_packet_sequence_id, sequence->id);
	if (pid)
		end = wire_put_number(end, FIELD_TracePacket_trusted_pid, (uint32_t)pid);
	sequence->stamp.size = end - sequence->stamp.bytes;
}

void sequence_init(struct sequence *sequence, struct writer *writer, unsigned buffer)
{
	sequence_init_as(sequence, writer, buffer, writer->uid, 0);
}

void sequence_init_names(struct sequence *sequence, struct writer *writer)
{
	sequence_init(sequence, writer, writer->buffer_count);
}

static struct buffer *destination(const struct sequence *sequence)
{
	struct writer *writer = sequence->writer;

	return writer->is_capturing ? &writer->capture : &writer->buffers[sequence->buffer];
}

static struct block *open_block(struct sequence *sequence, size_t size)
{
	struct block *block = buffer_open_block(destination(sequence), size + FRAME_ROOM);

	if (!block && sequence->writer->is_capturing) {
		sequence->writer->capture_failed = true;
	} else if (!block && destination(sequence) == writer_names(sequence->writer)) {
		writer_stop_keeping_names(sequence->writer);
	} else if (!block) {
		destination(sequence)->stats.packets_refused++;
		sequence->follows_loss = true;
	}
	return block;
}

static uint8_t *begin_packet(struct sequence *sequence, struct block *block, size_t size)
{
	sequence->packet = block->data + block->used;
	sequence->body = wire_begin(sequence->packet, FIELD_Trace_packet,
				    wire_varint_size(size + STAMP_ROOM));
	return sequence->body;
}

uint8_t *sequence_reserve(struct sequence *sequence, size_t size)
{
	struct block *block = open_block(sequence, size);

	return block ? begin_packet(sequence, block, size) : NULL;
}

uint8_t *sequence_reserve_most(struct sequence *sequence, size_t least, uint8_t **limit)
{
	struct block *block = open_block(sequence, least);

	if (!block)
		return NULL;
	size_t free_bytes = block->capacity - block->used - FRAME_ROOM;
	size_t size = MIN(free_bytes, least + destination(sequence)->block_target);
	uint8_t *body = begin_packet(sequence, block, size);
	*limit = body + size;
	return body;
}

static uint8_t *mark_loss(uint8_t *end)
{
	return wire_put_number(end, FIELD_TracePacket_previous_packet_dropped, 1);
}

/* A packet that needs retiring has its stamp at the front, so the others need not be read. */
static void retire_block(const struct writer *writer, const struct block *block)
{
	struct span rest = span_of(block->data, block->used);
	struct wire_field packet;
	struct wire_field id;

	if (!block->needs_retiring || !writer->retire)
		return;
	while (wire_take_field(&rest, &packet)) {
		struct span fields = packet.bytes;

		if (fields.size &&
		    fields.data[0] == WIRE_TAG(FIELD_TracePacket_trusted_uid, WIRE_VARINT) &&
		    wire_take_field(&fields, &id) && wire_take_field(&fields, &id))
			writer->retire(writer->retire_context, (uint32_t)id.value, fields);
	}
}

static void drop_block(struct writer *writer, struct block *block)
{
	retire_block(writer, block);
	intern_release_mentions(block);
	block_release(block);
}

/* What no file takes as it comes is still counted, as a measure of what describing will write. */
static void commit_names(struct writer *writer, size_t size)
{
	writer->totals.name_bytes += size;
	if (writer_keeps_names(writer) && buffer_accept(writer_names(writer), size, 0)) {
		if (writer->filled && writer_names(writer)->oldest != writer_names(writer)->newest)
			writer->filled(writer->filled_context);
		return;
	}
	if (writer->keeps_names)
		writer_stop_keeping_names(writer);
	if (writer->filled)
		writer->filled(writer->filled_context);
}

static bool conclude(struct sequence *sequence, struct buffer *buffer, bool accepted,
		     uint32_t events)
{
	struct writer *writer = sequence->writer;
	struct block *block;

	sequence->follows_loss = !accepted;
	*(accepted ? &writer->totals.events : &writer->totals.events_refused) += events;
	while ((block = buffer_pop_overwritten(buffer)))
		drop_block(writer, block);
	if (writer->filled && buffer->oldest != buffer->newest)
		writer->filled(writer->filled_context);
	return accepted;
}

bool sequence_commit(struct sequence *sequence, uint8_t *end, uint32_t events)
{
	struct writer *writer = sequence->writer;
	struct buffer *buffer = destination(sequence);

	memcpy(end, sequence->stamp.bytes, STAMP_MOST_BYTES);
	end += sequence->stamp.size;
	/* At the mark, readers would forget the interned names, which no loss touches. */
	if (sequence->follows_loss && !writer->is_capturing && !sequence->interning)
		end = mark_loss(end);
	wire_end(sequence->body, end, sequence->body - sequence->packet - 1);
	if (writer->is_capturing)
		return buffer_accept(buffer, end - sequence->packet, 0);
	if (buffer == writer_names(writer)) {
		commit_names(writer, end - sequence->packet);
		return true;
	}

	struct intern_table *names = sequence->interning;
	bool accepted = !names || intern_prepare_commit(names, buffer->newest);
	if (accepted)
		accepted = buffer_accept(buffer, end - sequence->packet, events);
	else
		buffer_refuse(buffer, events);
	if (names)
		intern_commit(names, accepted ? buffer->newest : NULL);
	return conclude(sequence, buffer, accepted, events);
}

bool sequence_append(struct sequence *sequence, struct ring_lane *lane, struct span packet,
		     uint32_t events)
{
	struct buffer *buffer = &sequence->writer->buffers[sequence->buffer];
	size_t size =
		packet.size + sequence->stamp.size + (sequence->follows_loss ? LOSS_MARK_SIZE : 0);
	size_t framed = 1 + wire_varint_size(size) + size;
	struct block *block = buffer_admit(buffer, lane, framed, events);

	if (block) {
		uint8_t *out = block->data + block->used - framed;

		out = wire_put_varint(wire_put_tag(out, FIELD_Trace_packet, WIRE_BYTES), size);
		out = mempcpy(out, sequence->stamp.bytes, sequence->stamp.size);
		out = mempcpy(out, packet.data, packet.size);
		if (sequence->follows_loss)
			mark_loss(out);
		block->needs_retiring = true;
	}
	return conclude(sequence, buffer, block, events);
}

struct packet_run sequence_begin_run(const struct sequence *sequence, const struct ring_lane *lane)
{
	size_t room = 0;
	uint8_t *start = buffer_peek(&sequence->writer->buffers[sequence->buffer], lane, &room);

	return (struct packet_run){
		.stamp = &sequence->stamp,
		.start = start,
		.end = start,
		.limit = start && !sequence->follows_loss ? start + room : start,
	};
}

void sequence_end_run(struct sequence *sequence, struct ring_lane *lane,
		      const struct packet_run *run)
{
	struct buffer *buffer = &sequence->writer->buffers[sequence->buffer];

	if (!run->events)
		return;
	buffer_admit(buffer, lane, run->end - run->start, run->events);
	buffer->stats.packets_written += run->events - 1;
	conclude(sequence, buffer, true, run->events);
}

bool sequence_write(struct sequence *sequence, const TracePacket *packet)
{
	uint8_t *body = sequence_reserve(sequence, trace_packet__get_packed_size(packet));

	return body && sequence_commit(sequence, body + trace_packet__pack(packet, body), 0);
}

void sequence_count_lost(struct sequence *sequence, uint64_t events)
{
	writer_count_lost(sequence->writer, events, COUNT_EXACT, NULL);
}

void writer_count_lost(struct writer *writer, uint64_t events, enum count_kind kind,
		       const char *cause)
{
	struct loss_cause *known = NULL;

	writer->totals.events_lost += events;
	writer->totals.is_lower_bound |= kind == COUNT_AT_LEAST;
	if (!cause || (!events && kind == COUNT_EXACT))
		return;
	known = map_find(&writer->loss_causes, cause, strlen(cause));
	if (!known && map_count(&writer->loss_causes) >= MOST_LOSS_CAUSES)
		cause = "further causes are left out";
	known = known ?: map_put(&writer->loss_causes, cause, strlen(cause), NULL);
	if (!known)
		return;
	known->events += events;
	known->is_lower_bound |= kind == COUNT_AT_LEAST;
}

const struct map *writer_loss_causes(const struct writer *writer)
{
	return &writer->loss_causes;
}

struct intern_table *writer_adopt_intern_table(struct writer *writer, struct intern_table *table)
{
	struct intern_table *older = writer->intern_tables;

	writer->intern_tables = table;
	return older;
}

bool writer_write_interned(struct writer *writer, const struct block *block, uint64_t file,
			   slice_list *slices)
{
	bool is_due = false;

	for (size_t i = 0; i < block->mentions.count && !is_due; i++)
		is_due = block->mentions.items[i]->written_in != file;
	if (!is_due)
		return true;
	writer_capture_begin(writer);
	writer->totals.name_bytes += intern_write_mentions(block, file);
	return writer_capture_end(writer, slices);
}

bool writer_share(struct writer *writer, uint64_t file, slice_list *slices)
{
	writer_capture_begin(writer);
	for (size_t i = 0; i < writer->buffer_count; i++)
		for (const struct block *block = writer->buffers[i].oldest; block;
		     block = block->next)
			intern_write_mentions(block, file);

	bool is_whole = writer_capture_end(writer, slices);
	if (writer_keeps_names(writer))
		is_whole = is_whole && buffer_share(writer_names(writer), slices);
	for (size_t i = 0; i < writer->buffer_count; i++)
		is_whole = is_whole && buffer_share(&writer->buffers[i], slices);
	return is_whole;
}

struct buffer *writer_names(struct writer *writer)
{
	return &writer->buffers[writer->buffer_count];
}

bool writer_keeps_names(const struct writer *writer)
{
	/* Once a ring has moved on, most of them would be of events that are gone. */
	for (size_t i = 0; !writer->fixed_horizon_ns && i < writer->buffer_count; i++)
		if (writer->buffers[i].complete_from_ns ||
		    writer->buffers[i].lanes_complete_from_ns)
			return false;
	return writer->keeps_names;
}

void writer_stop_keeping_names(struct writer *writer)
{
	writer->keeps_names = false;
	if (!writer->fixed_horizon_ns)
		buffer_clear(writer_names(writer));
}

uint64_t sequence_horizon(const struct sequence *sequence)
{
	const struct writer *writer = sequence->writer;

	return writer->fixed_horizon_ns ?: writer->buffers[sequence->buffer].complete_from_ns;
}

uint64_t writer_begin_file(struct writer *writer)
{
	return ++writer->files_begun;
}

void writer_backdate(struct writer *writer, unsigned index, uint64_t time_ns)
{
	struct buffer *buffer = &writer->buffers[index];
	struct block *empty = time_ns ? NULL : buffer_open_block(buffer, BLOCK_SIZE);

	if (empty)
		empty->opened_ns = buffer->backdated_ns;
	buffer->backdated_ns = time_ns;
}

void writer_overwrite_until(struct writer *writer, unsigned index, uint64_t time_ns,
			    uint64_t events)
{
	struct buffer *buffer = &writer->buffers[index];

	for (struct block *block; (block = buffer_pop_older(buffer, time_ns));)
		drop_block(writer, block);
	buffer->has_held_events = true;
	buffer->complete_from_ns = MAX(buffer->complete_from_ns, time_ns);
	buffer->stats.events_overwritten += events;
}

/* Programs name their own processes and threads, so lanes count only where no kernel event does. */
static uint64_t horizon_of(const struct buffer *buffer)
{
	if (buffer->has_held_events)
		return buffer->complete_from_ns;
	return buffer->has_held_lane_events ? buffer->lanes_complete_from_ns : UINT64_MAX;
}

uint64_t writer_horizon(const struct writer *writer)
{
	uint64_t horizon = UINT64_MAX;

	if (writer->fixed_horizon_ns)
		return writer->fixed_horizon_ns;
	for (size_t i = 0; i < writer->buffer_count; i++)
		horizon = MIN(horizon, horizon_of(&writer->buffers[i]));
	return horizon == UINT64_MAX ? 0 : horizon;
}

void writer_set_horizon(struct writer *writer, uint64_t time_ns)
{
	writer->fixed_horizon_ns = time_ns;
}

void writer_on_retire(struct writer *writer, retire_fn retire, void *context)
{
	writer->retire = retire;
	writer->retire_context = context;
}

void writer_on_filled(struct writer *writer, void (*filled)(void *context), void *context)
{
	writer->filled = filled;
	writer->filled_context = context;
}

struct block_slice writer_take(struct writer *writer, unsigned buffer, bool retire)
{
	struct block *block = buffer_pop(&writer->buffers[buffer]);

	if (!block)
		return (struct block_slice){ 0 };
	if (retire)
		retire_block(writer, block);
	intern_release_mentions(block);
	writer->buffers[buffer].stats.bytes_read += block->used;
	return (struct block_slice){ block, block->used, block->events };
}

void writer_drop_sealed(struct writer *writer, unsigned index)
{
	struct buffer *buffer = &writer->buffers[index];

	for (struct block *block; (block = buffer_pop_sealed(buffer));) {
		buffer->stats.bytes_read += block->used;
		drop_block(writer, block);
	}
	buffer_seal(buffer, false);
}

void writer_set_ceiling(struct writer *writer, unsigned index, size_t ceiling)
{
	struct buffer *buffer = &writer->buffers[index];

	buffer->ceiling = ceiling;
	for (struct block *block; (block = buffer_pop_overwritten(buffer));)
		drop_block(writer, block);
}

void writer_capture_begin(struct writer *writer)
{
	writer->is_capturing = true;
	writer->capture_failed = false;
}

bool writer_capture_end(struct writer *writer, slice_list *slices)
{
	bool is_whole = buffer_share(&writer->capture, slices) && !writer->capture_failed;

	buffer_clear(&writer->capture);
	writer->is_capturing = false;
	return is_whole;
}

struct buffer *writer_buffer(struct writer *writer, unsigned index)
{
	return &writer->buffers[index];
}

size_t writer_buffer_count(const struct writer *writer)
{
	return writer->buffer_count;
}

struct block_pool *writer_pool(struct writer *writer)
{
	return writer->pool;
}

struct sequence *writer_service_sequence(struct writer *writer)
{
	return &writer->service;
}

struct producer_stats *writer_producer_stats(struct writer *writer)
{
	return &writer->producer_stats;
}

const struct writer_totals *writer_totals(const struct writer *writer)
{
	return &writer->totals;
}
