/* From the bytes of a config file to a TraceConfig. Nothing here looks at the machine. */
#pragma once

#include "base/error.h"
#include "base/notes.h"
#include "base/span.h"
#include "protos/config.pb-c.h"

#define CONFIG_MAX_SIZE (4 * MIB)
#define CONFIG_MAX_DEPTH 64
/* An empty block takes two bytes in a file, and up to 700 in memory. */
#define CONFIG_MAX_BLOCKS 65536

enum config_syntax {
	CONFIG_BINARY,
	CONFIG_TEXT,
	CONFIG_TEXT_LOSSY, /* unknown fields and enum values are noted and dropped */
};

/* CONFIG_TEXT for the endings that text configs have, else CONFIG_BINARY. */
enum config_syntax config_syntax_of_path(const char *path);

/* `origin` names the input in messages. Release the result with config_free. */
TraceConfig *config_parse(struct span input, enum config_syntax syntax, const char *origin,
			  struct notes *notes, struct error *err);
/* The same for a file; "-" is stdin. */
TraceConfig *config_load(const char *path, enum config_syntax syntax, struct notes *notes,
			 struct error *err);
void config_free(TraceConfig *config); /* NULL is fine */
