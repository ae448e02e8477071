#include "perf/sampling/frame_cache.h"

#include <stdlib.h>

#define SLOT_BITS 16
#define SLOT_COUNT (1U << SLOT_BITS)
#define MOST_FRAMES (SLOT_COUNT / 2)

struct frame_cache {
	struct rule_finder *finder;
	struct sample_batch *batch;
	size_t count;
	struct stack_frame *slots[SLOT_COUNT];
};

struct frame_cache *frame_cache_new(const struct unwind_machine *machine,
				    struct sample_batch *batch)
{
	struct frame_cache *cache = calloc(1, sizeof(*cache));

	if (!cache)
		return NULL;
	cache->batch = batch;
	cache->finder = machine ? rule_finder_new(machine) : NULL;
	if (machine && !cache->finder) {
		free(cache);
		return NULL;
	}
	return cache;
}

void frame_cache_free(struct frame_cache *cache)
{
	if (!cache)
		return;
	for (size_t i = 0; i < SLOT_COUNT; i++)
		stack_frame_release(cache->slots[i]);
	rule_finder_free(cache->finder);
	free(cache);
}

static struct stack_frame **slot_for(struct frame_cache *cache, uint32_t owner, uint64_t offset)
{
	size_t at = (offset + ((uint64_t)owner << 32)) * GOLDEN_RATIO >> (64 - SLOT_BITS);

	while (cache->slots[at] &&
	       (cache->slots[at]->cache_offset != offset || cache->slots[at]->cache_owner != owner))
		at = (at + 1) % SLOT_COUNT;
	return &cache->slots[at];
}

/* Keeps the frames that have been used again since the last time, up to half of the room. */
void frame_cache_begin_stack(struct frame_cache *cache)
{
	if (LIKELY(cache->count < MOST_FRAMES))
		return;

	struct stack_frame **kept = malloc(MOST_FRAMES / 2 * sizeof(void *));
	cache->count = 0;
	for (size_t i = 0; i < SLOT_COUNT; i++) {
		struct stack_frame *frame = cache->slots[i];

		cache->slots[i] = NULL;
		if (frame && frame->was_reused && kept && cache->count < MOST_FRAMES / 2)
			kept[cache->count++] = frame;
		else
			stack_frame_release(frame);
	}
	for (size_t i = 0; i < cache->count; i++) {
		kept[i]->was_reused = false;
		*slot_for(cache, kept[i]->cache_owner, kept[i]->cache_offset) = kept[i];
	}
	free(kept);
}

static struct stack_frame *make_frame(struct frame_cache *cache, struct binary *binary,
				      uint64_t offset)
{
	struct stack_frame *frame = ARRAY_RESERVE(&cache->batch->unnamed, 1)
					    ? stack_frame_new(binary_module(binary))
					    : NULL;
	uint64_t address = offset;

	if (!frame)
		return NULL;

	bool is_in_file = binary->file && elf_file_address_of(binary->file, offset, &address);
	uint64_t function = address;
	if (is_in_file && cache->finder) {
		if (!binary->is_indexed)
			binary->index = eh_frame_index_read(binary->file);
		binary->is_indexed = true;
		frame->rule = rule_finder_find(cache->finder, binary->file, &binary->index, address,
					       &function);
	}
	frame->address = binary->kind == BINARY_KERNEL ? 0 : address;
	frame->cache_owner = binary->cache_id;
	frame->cache_offset = offset;
	cache->batch->unnamed.items[cache->batch->unnamed.count++] =
		(struct unnamed_frame){ RETAIN(frame), RETAIN(binary), address, function };
	cache->count++;
	return frame;
}

struct stack_frame *frame_cache_get(struct frame_cache *cache, struct binary *binary,
				    uint64_t offset)
{
	struct stack_frame **slot = slot_for(cache, binary->cache_id, offset);

	if (LIKELY(*slot))
		(*slot)->was_reused = true;
	else
		*slot = make_frame(cache, binary, offset);
	return *slot;
}
