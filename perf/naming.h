/* Gives new frames their names, on a thread of its own: reading a symbol table can take long. */
#pragma once

#include "base/worker.h"
#include "perf/batch.h"

struct frame_naming;

/* `named` gets each batch back on the loop, in order, and frees it. */
struct frame_naming *frame_naming_new(struct loop *loop,
				      void (*named)(void *context, struct sample_batch *batch),
				      void *context, struct error *err);
void frame_naming_free(struct frame_naming *naming); /* NULL is fine */
/* Takes a list of batches. */
void frame_naming_add(struct frame_naming *naming, struct sample_batch *batches);

/* Whether a kernel frame has turned out to have no name because the kernel lists none. */
bool frame_naming_lacks_kernel_symbols(const struct frame_naming *naming);
