/* The real names of slices and tracks that a program wrote under obfuscated ones. */
#pragma once

#include "report/read/names.h"

/* TracePacket.translation_table */
#define PACKET_TRANSLATION_TABLE 82

struct translations {
	struct name_pool *names;
	struct map by_name;
};

void translations_init(struct translations *translations, struct name_pool *names);
void translations_clear(struct translations *translations);
void translations_read(struct translations *translations, struct span table);
const struct name *translations_of_slice(const struct translations *translations,
					 const struct name *name);
const struct name *translations_of_track(const struct translations *translations,
					 const struct name *name);
