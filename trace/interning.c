#include "trace/interning.h"

#include "base/cleanup.h"
#include "base/map.h"
#include "protos/shared_memory.h"
#include "trace/writer.h"

/* What no block mentions is kept up to this, so that a stream need not repeat it. */
#define KEPT_BYTES (8 * MIB)
#define LEAST_LIMIT (32 * MIB)
#define ENTRY_OVERHEAD (sizeof(struct interned) + 96) /* with the map's share */
#define FIELDS_KEPT 64
#define SHORT_IIDS 127
#define PACKET_TARGET (32 * KIB)
#define LENGTH_SIZE 4
#define NUMBERS_ROOM (4 * WIRE_MAX_VARINT)

struct intern_table {
	struct intern_table *older;
	struct sequence sequence;	 /* a copy, for writing the names */
	struct map entries[FIELDS_KEPT]; /* by field; the least recently mentioned first */
	interned_list pending;		 /* mentioned by the packet under way */
	uint64_t last_iids[FIELDS_KEPT]; /* apart, which keeps them short */
	uint8_t short_iids_left[FIELDS_KEPT];
	size_t bytes, byte_limit, sweep_at;
	struct interned opening; /* stands for first_fields, which every packet relies on */
	size_t first_size;
	uint8_t first_fields[];
};

struct intern_table *intern_table_new(struct sequence *sequence, struct span first_fields,
				      struct error *err)
{
	struct intern_table *table = calloc(1, sizeof(*table) + first_fields.size);
	size_t ceiling = writer_buffer(sequence->writer, sequence->buffer)->ceiling;

	if (!table) {
		error_no_memory(err);
		return NULL;
	}
	for (size_t i = 0; i < FIELDS_KEPT; i++)
		table->entries[i] = MAP_OF(struct interned);
	table->sequence = *sequence;
	table->opening.table = table;
	table->byte_limit = MAX(LEAST_LIMIT, ceiling);
	table->sweep_at = KEPT_BYTES;
	table->first_size = first_fields.size;
	if (first_fields.size)
		memcpy(table->first_fields, first_fields.data, first_fields.size);
	table->older = writer_adopt_intern_table(sequence->writer, table);
	sequence->interning = table;
	return table;
}

static size_t extra_size(const struct interned *entry)
{
	return entry->use_count * sizeof(struct interned *) + entry->body_size;
}

static uint8_t *body_of(const struct interned *entry)
{
	return (uint8_t *)(entry->uses + entry->use_count);
}

static void free_uses(void *value)
{
	free(((struct interned *)value)->uses);
}

void intern_tables_free(struct intern_table *newest)
{
	while (newest) {
		AUTO_FREE struct intern_table *table = newest;

		newest = table->older;
		for (size_t i = 0; i < FIELDS_KEPT; i++)
			map_clear(&table->entries[i], free_uses);
		free(table->pending.items);
	}
}

static void forget(struct intern_table *table, struct interned *entry)
{
	for (size_t i = 0; i < entry->use_count; i++)
		entry->uses[i]->references--;
	table->bytes -= ENTRY_OVERHEAD + map_key(entry).size + extra_size(entry);
	free_uses(entry);
	map_remove(&table->entries[entry->field], entry);
}

/* Each pass may free what the entries of the one before it used. */
static void sweep(struct intern_table *table)
{
	for (size_t before = SIZE_MAX; table->bytes < before;) {
		before = table->bytes;
		for (size_t i = 0; i < FIELDS_KEPT; i++)
			MAP_FOR_EACH(struct interned, entry, &table->entries[i])
				if (!entry->references && table->bytes > KEPT_BYTES / 2)
					forget(table, entry);
	}
	table->sweep_at = MAX(KEPT_BYTES, table->bytes + table->bytes / 8);
}

static struct interned *mention(struct intern_table *table, struct interned *entry)
{
	if (!entry || entry->is_pending)
		return entry;
	if (!ARRAY_PUSH(&table->pending, entry))
		return NULL;
	entry->is_pending = true;
	entry->references++;
	return entry;
}

struct interned *intern_find(struct intern_table *table, uint32_t field, struct span key)
{
	return mention(table, map_find(&table->entries[field], key.data, key.size));
}

struct interned *intern_add(struct intern_table *table, uint32_t field, struct span key,
			    struct span body, struct interned *const *uses, size_t use_count)
{
	size_t extra = use_count * sizeof(struct interned *) + body.size;
	size_t size = ENTRY_OVERHEAD + key.size + extra;
	bool is_new;

	if (table->bytes + size > table->sweep_at)
		sweep(table);
	if (table->bytes + size > table->byte_limit) {
		/* Refusals count as growth, so that a later one looks again for what has left. */
		table->sweep_at -= MIN(table->sweep_at, size);
		return NULL;
	}
	AUTO_FREE struct interned **copy = malloc(extra + 1);
	struct interned *entry =
		copy ? map_put(&table->entries[field], key.data, key.size, &is_new) : NULL;
	if (!entry || !is_new)
		return mention(table, entry);

	*entry = (struct interned){
		.iid = ++table->last_iids[field],
		.table = table,
		.field = field,
		.use_count = use_count,
		.body_size = body.size,
		.uses = TAKE(copy),
	};
	for (size_t i = 0; i < use_count; i++) {
		entry->uses[i] = uses[i];
		uses[i]->references++;
	}
	if (body.size)
		memcpy(body_of(entry), body.data, body.size);
	table->bytes += size;
	return mention(table, entry);
}

void intern_reserve_short_iids(struct intern_table *table, uint32_t field)
{
	table->last_iids[field] = table->short_iids_left[field] = SHORT_IIDS;
}

bool intern_has_short_iid(const struct intern_table *table, uint32_t field)
{
	return table->short_iids_left[field];
}

void intern_shorten_iid(struct interned *entry)
{
	entry->iid = entry->table->short_iids_left[entry->field]--;
}

bool intern_prepare_commit(struct intern_table *table, struct block *block)
{
	return ARRAY_RESERVE(&block->mentions, table->pending.count + 1);
}

static void list(struct interned *entry, struct block *block)
{
	if (entry->listed_in == block->serial)
		return;
	entry->listed_in = block->serial;
	entry->references++;
	block->mentions.items[block->mentions.count++] = entry;
	if (entry->iid)
		map_touch(&entry->table->entries[entry->field], entry);
}

void intern_commit(struct intern_table *table, struct block *block)
{
	if (block)
		list(&table->opening, block);
	for (size_t i = 0; i < table->pending.count; i++) {
		struct interned *entry = table->pending.items[i];

		entry->is_pending = false;
		entry->references--;
		if (block)
			list(entry, block);
	}
	table->pending.count = 0;
}

void intern_release_mentions(struct block *block)
{
	for (size_t i = 0; i < block->mentions.count; i++)
		block->mentions.items[i]->references--;
	free(block->mentions.items);
	block->mentions = (interned_list){ 0 };
}

/* The packet of names that is being filled. */
struct name_packet {
	struct intern_table *table;
	uint8_t *body, *end, *limit;
	size_t new_bytes;
};

static void close_packet(struct name_packet *packet)
{
	if (!packet->table)
		return;
	wire_end(packet->body, packet->end, LENGTH_SIZE);
	sequence_commit(&TAKE(packet->table)->sequence, packet->end, 0);
}

static bool make_room(struct name_packet *packet, struct intern_table *table, size_t size)
{
	if (packet->end && packet->table == table && size <= (size_t)(packet->limit - packet->end))
		return true;
	close_packet(packet);

	size_t room = MAX(size + NUMBERS_ROOM, PACKET_TARGET);
	uint8_t *out = sequence_reserve(&table->sequence, room);
	if (!out)
		return false;
	packet->table = table;
	packet->limit = out + room;
	packet->body = packet->end = wire_begin(out, FIELD_TracePacket_interned_data, LENGTH_SIZE);
	return true;
}

static void write_opening(struct intern_table *table)
{
	uint8_t *out = sequence_reserve(&table->sequence, table->first_size + NUMBERS_ROOM);

	if (!out)
		return;
	out = wire_put_number(out, FIELD_TracePacket_sequence_flags, SEQUENCE_STATE_CLEARED);
	sequence_commit(&table->sequence, mempcpy(out, table->first_fields, table->first_size), 0);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as a stack, its frame, mapping and path */
static void write_entry(struct name_packet *packet, struct interned *entry, uint64_t file)
{
	if (entry->written_in == file)
		return;
	packet->new_bytes += entry->written_in ? 0 : entry->body_size + 4;
	entry->written_in = file;
	if (!entry->iid) {
		close_packet(packet);
		write_opening(entry->table);
		return;
	}
	for (size_t i = 0; i < entry->use_count; i++)
		write_entry(packet, entry->uses[i], file);
	if (!make_room(packet, entry->table, entry->body_size + NUMBERS_ROOM))
		return;

	uint8_t *out = wire_put_tag(packet->end, entry->field, WIRE_BYTES);
	out = wire_put_varint(out, 1 + wire_varint_size(entry->iid) + entry->body_size);
	out = wire_put_number(out, FIELD_InternedString_iid, entry->iid);
	packet->end = mempcpy(out, body_of(entry), entry->body_size);
}

size_t intern_write_mentions(const struct block *block, uint64_t file)
{
	struct name_packet packet = { 0 };

	for (size_t i = 0; i < block->mentions.count; i++)
		write_entry(&packet, block->mentions.items[i], file);
	close_packet(&packet);
	return packet.new_bytes;
}
