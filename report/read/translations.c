#include "report/read/translations.h"

#include "protos/wire.h"

/* Of TranslationTable, and of the entries of its maps. */
enum {
	SLICE_NAMES = 4,
	TRACK_NAMES = 5
};
enum {
	ENTRY_KEY = 1,
	ENTRY_VALUE = 2
};

void translations_init(struct translations *translations, struct name_pool *names)
{
	*translations = (struct translations){ names, MAP_OF(const struct name *) };
}

void translations_clear(struct translations *translations)
{
	map_clear(&translations->by_name, NULL);
}

static void add_entry(struct translations *translations, uint32_t kind, struct span entry)
{
	struct name_pool *names = translations->names;
	uintptr_t key[] = { kind, (uintptr_t)name_of(names, wire_find(entry, ENTRY_KEY).bytes) };
	const struct name **real = diagnostics_put(names->diagnostics, &translations->by_name,
						   KEY_OF(key), LIMIT_INTERNED, "translated names");

	if (real)
		*real = name_of(names, wire_find(entry, ENTRY_VALUE).bytes);
}

void translations_read(struct translations *translations, struct span table)
{
	struct wire_field part;
	struct wire_field entry;

	WIRE_FOR_EACH(part, table)
		if (part.number == SLICE_NAMES || part.number == TRACK_NAMES)
			WIRE_FOR_EACH(entry, part.bytes)
				add_entry(translations, part.number, entry.bytes);
}

static const struct name *translate(const struct translations *translations, uint32_t kind,
				    const struct name *name)
{
	uintptr_t key[] = { kind, (uintptr_t)name };
	const struct name *const *real =
		name ? map_find(&translations->by_name, key, sizeof(key)) : NULL;

	return real && *real ? *real : name;
}

const struct name *translations_of_slice(const struct translations *translations,
					 const struct name *name)
{
	return translate(translations, SLICE_NAMES, name);
}

const struct name *translations_of_track(const struct translations *translations,
					 const struct name *name)
{
	return translate(translations, TRACK_NAMES, name);
}
