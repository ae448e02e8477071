#include "perf/batch.h"

#include <stdlib.h>

void sample_batch_clear_unnamed(struct sample_batch *batch)
{
	for (size_t i = 0; i < batch->unnamed.count; i++) {
		stack_frame_release(batch->unnamed.items[i].frame);
		binary_release(batch->unnamed.items[i].binary);
	}
	batch->unnamed.count = 0;
}

void sample_batch_clear(struct sample_batch *batch)
{
	sample_batch_clear_unnamed(batch);
	for (size_t i = 0; i < batch->samples.count; i++)
		call_stack_release(batch->samples.items[i].stack);
	free(batch->samples.items);
	free(batch->counts.items);
	free(batch->sleepers.items);
	free(batch->changes.items);
	free(batch->unnamed.items);
	*batch = (struct sample_batch){ 0 };
}

void sample_batches_free(struct sample_batch *batch)
{
	for (struct sample_batch *next; batch; batch = next) {
		next = batch->next;
		sample_batch_clear(batch);
		free(batch);
	}
}
