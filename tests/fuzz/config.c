/* Whatever loads, in any syntax, must pack to bytes that load to the same config. */
#include <assert.h>

#include "base/cleanup.h"
#include "collector/config/load.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The config packed, after a duration that keeps it from passing for text; NULL if refused. */
static uint8_t *repack(struct span input, enum config_syntax syntax, size_t *size)
{
	struct notes notes = NOTES_INIT;
	struct error err;
	TraceConfig *config = config_parse(input, syntax, "fuzz", &notes, &err);
	uint8_t *bytes = NULL;

	if (config) {
		config->has_duration_ms = true;
		bytes = malloc(trace_config__get_packed_size(config));
		*size = trace_config__pack(config, bytes);
	}
	config_free(config);
	notes_clear(&notes);
	return bytes;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (enum config_syntax syntax = CONFIG_BINARY; syntax <= CONFIG_TEXT_LOSSY; syntax++) {
		size_t first_size = 0;
		size_t second_size = 0;
		AUTO_FREE uint8_t *first = repack(span_of(data, size), syntax, &first_size);

		if (!first)
			continue;
		AUTO_FREE uint8_t *second =
			repack(span_of(first, first_size), CONFIG_BINARY, &second_size);
		assert(second && second_size == first_size);
		assert(memcmp(first, second, first_size) == 0);
	}
	return 0;
}
