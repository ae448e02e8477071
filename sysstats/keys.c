#include "sysstats/keys.h"

#include <ctype.h>

#include "base/macros.h"

#define KEY_SIZE 64

/* "Active(anon):" and "ACTIVE_ANON" both become "activeanon". */
static size_t normalise(const char *name, char key[KEY_SIZE])
{
	size_t size = 0;

	for (; *name && size < KEY_SIZE; name++)
		if (isalnum((unsigned char)*name))
			key[size++] = (char)tolower((unsigned char)*name);
	return size;
}

static const char *kernel_spelling(const char *enum_name)
{
	static const char irregular[][2][28] = {
		{ "MEMINFO_SLAB_RECLAIMABLE", "SReclaimable" },
		{ "MEMINFO_SLAB_UNRECLAIMABLE", "SUnreclaim" },
		{ "MEMINFO_COMMITED_AS", "Committed_AS" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(irregular); i++)
		if (strcmp(enum_name, irregular[i][0]) == 0)
			return irregular[i][1];
	return strchr(enum_name, '_');
}

static bool add(struct map *keys, const ProtobufCEnumValue *value)
{
	char key[KEY_SIZE];

	if (!value || !value->value)
		return true;
	struct counter_key *entry =
		map_put(keys, key, normalise(kernel_spelling(value->name), key), NULL);
	if (entry)
		entry->value = value;
	return entry;
}

bool keys_choose(struct map *keys, const ProtobufCEnumDescriptor *type, const int *chosen,
		 size_t chosen_count)
{
	for (size_t i = 0; i < (chosen_count ?: type->n_values); i++)
		if (!add(keys, chosen_count ? protobuf_c_enum_descriptor_get_value(type, chosen[i])
					    : &type->values[i]))
			return false;
	return true;
}

int keys_find(struct map *keys, const char *kernel_name)
{
	char key[KEY_SIZE];
	struct counter_key *entry = map_find(keys, key, normalise(kernel_name, key));

	if (!entry)
		return 0;
	entry->is_present = true;
	return entry->value->value;
}
