#include "report/read/batches.h"

#include <stdlib.h>

#include "base/units.h"
#include "report/read/input.h"

#define SORT_BYTES MIB
#define BATCH_BYTES (16 * KIB)

/* How an event is kept in scratch space. Its payload follows. */
struct stored_event {
	int64_t time;
	struct event_type *type;
	uint32_t size;
	uint32_t kind : 4, payload_size : 28;
};

struct sort_key {
	int64_t time;
	uint32_t offset, size;
};

struct unsorted {
	uint32_t clock;
	ARRAY(uint8_t) bytes;
	ARRAY(struct sort_key) keys;
};

void batches_init(struct batches *batches, int trace_fd, struct clock_map *clocks,
		  struct event_types *types)
{
	*batches = (struct batches){ .diagnostics = clocks->diagnostics,
				     .clocks = clocks,
				     .types = types,
				     .trace_fd = trace_fd,
				     .unsorted = MAP_OF(struct unsorted) };
	coverage_init(&batches->coverage, clocks);
	scratch_init(&batches->scratch, batches->diagnostics);
}

static void release_unsorted(void *value)
{
	struct unsorted *unsorted = value;

	free(unsorted->bytes.items);
	free(unsorted->keys.items);
}

void batches_clear(struct batches *batches)
{
	map_clear(&batches->unsorted, release_unsorted);
	coverage_clear(&batches->coverage);
	scratch_clear(&batches->scratch);
	free(batches->all.items);
}

static void add_batch(struct batches *batches, struct batch batch)
{
	batch.order = (uint32_t)batches->all.count;
	if (batches->all.count >= LIMIT_BATCHES)
		diagnostics_refuse(batches->diagnostics, EFBIG,
				   "it is past the limit of %s bundles",
				   units_count(LIMIT_BATCHES).text);
	else
		diagnostics_check_memory(batches->diagnostics, ARRAY_PUSH(&batches->all, batch));
}

void batches_add_bundle(struct batches *batches, struct span bundle, uint64_t offset,
			struct clock_time first, struct span symbols)
{
	struct batch batch = { .first_time = first.time,
			       .offset = offset,
			       .size = (uint32_t)(symbols.size + bundle.size),
			       .clock = first.clock,
			       .symbol_count =
				       (uint16_t)(symbols.size / sizeof(struct kernel_symbol)),
			       .is_bundle = true,
			       .is_in_scratch = offset == NOT_IN_FILE || symbols.size };

	if (batch.is_in_scratch) {
		batch.offset = scratch_size(&batches->scratch);
		scratch_append(&batches->scratch, symbols);
		scratch_append(&batches->scratch, bundle);
	}
	add_batch(batches, batch);
}

static int compare_keys(const void *left, const void *right)
{
	const struct sort_key *a = left;
	const struct sort_key *b = right;

	if (a->time != b->time)
		return a->time < b->time ? -1 : 1;
	return a->offset < b->offset ? -1 : 1;
}

static void sort_into_batches(struct batches *batches, struct unsorted *unsorted)
{
	const struct sort_key *keys = unsorted->keys.items;
	size_t count = unsorted->keys.count;

	if (count)
		qsort(unsorted->keys.items, count, sizeof(*keys), compare_keys);
	for (size_t i = 0; i < count;) {
		struct batch batch = { .first_time = keys[i].time,
				       .offset = scratch_size(&batches->scratch),
				       .clock = unsorted->clock,
				       .is_in_scratch = true };

		for (; i < count && batch.size < BATCH_BYTES; i++) {
			scratch_append(
				&batches->scratch,
				span_of(unsorted->bytes.items + keys[i].offset, keys[i].size));
			batch.size += keys[i].size;
		}
		add_batch(batches, batch);
	}
	unsorted->bytes.count = unsorted->keys.count = 0;
}

void batches_add_event(struct batches *batches, uint32_t clock, const struct event *event,
		       struct span more)
{
	struct unsorted *unsorted = diagnostics_put(batches->diagnostics, &batches->unsorted,
						    KEY_OF(clock), LIMIT_CLOCKS, "clocks");
	size_t payload_size = event->payload.size + more.size;
	struct stored_event stored = { event->time, event->type, event->size, event->kind,
				       (uint32_t)payload_size };
	const struct span parts[] = { KEY_OF(stored), event->payload, more };

	if (!unsorted)
		return;

	struct sort_key key = { event->time, (uint32_t)unsorted->bytes.count,
				(uint32_t)(sizeof(stored) + payload_size) };
	if (!diagnostics_check_memory(batches->diagnostics,
				      ARRAY_RESERVE(&unsorted->bytes, key.size) &&
					      ARRAY_PUSH(&unsorted->keys, key)))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (parts[i].size)
			memcpy(unsorted->bytes.items + unsorted->bytes.count, parts[i].data,
			       parts[i].size);
		unsorted->bytes.count += parts[i].size;
	}
	unsorted->clock = clock;
	if (unsorted->bytes.count >= SORT_BYTES)
		sort_into_batches(batches, unsorted);
}

void batches_add_mark(struct batches *batches, struct clock_time time, const struct mark *mark,
		      struct event_type *type, size_t packet_size, struct span arguments)
{
	struct event event = { .time = time.time,
			       .payload = span_of(mark, sizeof(*mark)),
			       .type = type,
			       .size = (uint32_t)packet_size,
			       .kind = EVENT_MARK };
	int64_t duration = mark->kind == MARK_COMPLETE ? mark->duration : 0;

	/* Chromium gives its metadata the time 0. */
	if (mark->kind != MARK_OTHER || time.time)
		coverage_add(&batches->coverage, time.clock,
			     (struct period){ time.time, time_clamp(time.time + duration) }, false);
	batches_add_event(batches, time.clock, &event, arguments);
}

static int compare_batches(const void *left, const void *right)
{
	const struct batch *a = left;
	const struct batch *b = right;

	if (a->first_time != b->first_time)
		return a->first_time < b->first_time ? -1 : 1;
	return a->order < b->order ? -1 : 1;
}

void batches_finish(struct batches *batches)
{
	size_t kept = 0;

	MAP_FOR_EACH(struct unsorted, unsorted, &batches->unsorted)
		sort_into_batches(batches, unsorted);
	map_clear(&batches->unsorted, release_unsorted);
	for (size_t i = 0; i < batches->all.count; i++) {
		struct batch *batch = &batches->all.items[i];

		if (clock_map_convert(batches->clocks, batch->clock, &batch->first_time))
			batches->all.items[kept++] = *batch;
		else
			batches->unplaced++;
	}
	batches->all.count = kept;
	if (kept)
		qsort(batches->all.items, kept, sizeof(struct batch), compare_batches);
}

static void list_stored_events(struct span bytes, struct event_list *list,
			       struct diagnostics *diagnostics)
{
	struct stored_event stored;

	list->events.count = 0;
	for (size_t at = 0; at < bytes.size; at += sizeof(stored) + stored.payload_size) {
		memcpy(&stored, bytes.data + at, sizeof(stored));

		struct event event = {
			.time = stored.time,
			.payload = span_of(bytes.data + at + sizeof(stored), stored.payload_size),
			.type = stored.type,
			.size = stored.size,
			.kind = stored.kind,
		};
		diagnostics_check_memory(diagnostics, ARRAY_PUSH(&list->events, event));
	}
}

static int compare_symbols(const void *left, const void *right)
{
	const struct kernel_symbol *a = left;
	const struct kernel_symbol *b = right;

	return (a->index > b->index) - (a->index < b->index);
}

bool batches_load(struct batches *batches, struct batch *batch, struct loaded_batch *loaded)
{
	struct diagnostics *diagnostics = batches->diagnostics;

	if (!diagnostics_check_memory(diagnostics, ARRAY_RESERVE(&loaded->bytes, batch->size)))
		return false;

	uint8_t *bytes = loaded->bytes.items;
	if (batch->is_in_scratch
		    ? !scratch_read(&batches->scratch, batch->offset, bytes, batch->size)
		    : !reread_file(batches->trace_fd, batch->offset, bytes, batch->size,
				   diagnostics))
		return false;

	size_t skipped = batch->symbol_count * sizeof(struct kernel_symbol);
	struct span events = span_of(bytes + skipped, batch->size - skipped);
	loaded->symbol_count = batch->symbol_count;
	qsort(bytes, loaded->symbol_count, sizeof(struct kernel_symbol), compare_symbols);
	if (batch->is_bundle)
		bundle_list_events(events, &loaded->list, batches->types);
	else
		list_stored_events(events, &loaded->list, diagnostics);
	if (batch->is_bundle && loaded->list.is_damaged && !batch->is_damaged) {
		batch->is_damaged = true;
		batches->damaged++;
	}
	if (!clock_map_is_identity(batches->clocks, batch->clock))
		for (size_t i = 0; i < loaded->list.events.count; i++)
			clock_map_convert(batches->clocks, batch->clock,
					  &loaded->list.events.items[i].time);
	return !diagnostics->failure.code;
}

const struct name *loaded_batch_symbol(const struct loaded_batch *loaded, uint64_t index)
{
	const struct kernel_symbol *symbol =
		bsearch(&(struct kernel_symbol){ index }, loaded->bytes.items, loaded->symbol_count,
			sizeof(*symbol), compare_symbols);

	return symbol ? symbol->name : NULL;
}

size_t loaded_batch_memory(const struct loaded_batch *loaded)
{
	return sizeof(*loaded) + loaded->bytes.capacity +
	       loaded->list.events.capacity * sizeof(struct event) +
	       loaded->list.comms.capacity * sizeof(void *);
}

void loaded_batch_clear(struct loaded_batch *loaded)
{
	free(loaded->bytes.items);
	event_list_clear(&loaded->list);
}
