#include "sdk/categories.h"

#include "protos/wire.h"
#include "sdk/client.h"
#include "sdk/keys.h"
#include "sdk/recordings.h"
#include "sdk/runtime.h"
#include "sdk/selection.h"

#define MAX_DESCRIPTION 256
#define MAX_TAGS 128
#define MAX_DESCRIBED_SIZE (MAX_CATEGORY_NAME + MAX_DESCRIPTION + 3 * MAX_TAGS + 16)

uint32_t tracetap_atrace_tags = UINT32_MAX;

/* In the order of the tags' bits. */
struct tracetap_category tracetap_atrace_categories[ATRACE_TAG_COUNT] = {
	{ "always" }, { "gfx" },   { "input" },	   { "view" },	  { "webview" }, { "wm" },
	{ "am" },     { "sm" },	   { "audio" },	   { "video" },	  { "camera" },	 { "hal" },
	{ "app" },    { "res" },   { "dalvik" },   { "rs" },	  { "bionic" },	 { "power" },
	{ "pm" },     { "ss" },	   { "database" }, { "network" }, { "adb" },	 { "vibrator" },
	{ "aidl" },   { "nnapi" }, { "rro" },	   { "sysprop" },
};

_Static_assert(ATRACE_TAG_LAST == 1 << (ATRACE_TAG_COUNT - 1), "each tag has a category");

static struct tracetap_category *categories;
static bool is_atrace_off;

/* A group is on where any of its members is. */
static bool selects(struct span config, const struct tracetap_category *category, uint32_t tag)
{
	static const struct tracetap_category thermal = { "thermal" };

	for (size_t i = 0; category->members_ && category->members_[i]; i++)
		if (tracetap_selects_category(config, category->members_[i], 0))
			return true;
	/* One bit has two names, so naming either decides. */
	if (tag == ATRACE_TAG_THERMAL && tracetap_names_category(config, thermal.name))
		category = &thermal;
	return !category->members_ && tracetap_selects_category(config, category, tag);
}

/* `tag` is 0 for a category of the program's own. */
static uint32_t refresh(struct tracetap_category *category, uint32_t tag)
{
	uint32_t slots = 0;

	if (!category->key_)
		category->key_ =
			key_mix_text(KEY_OF_CATEGORY, clip(category->name, MAX_CATEGORY_NAME));
	SLOT_FOR_EACH(slot, tag && is_atrace_off ? 0 : recordings_live()) {
		const struct sdk_recording *recording = &tracetap_recordings[slot];

		if (recording->kind == RECORDING_ATRACE
			    ? tag && tracetap_selects_atrace(recording->config, category->name, tag)
			    : selects(recording->config, category, tag))
			slots |= 1U << slot;
	}
	if (!tracetap_runtime_is_settled())
		slots = UINT32_MAX;
	__atomic_store_n(&category->state_, slots, __ATOMIC_RELEASE);
	return slots;
}

void tracetap_categories_refresh(void)
{
	uint32_t tags = tracetap_runtime_is_settled() ? 0 : UINT32_MAX;

	for (struct tracetap_category *category = categories; category; category = category->next_)
		refresh(category, 0);
	for (unsigned bit = 0; bit < ATRACE_TAG_COUNT; bit++)
		if (refresh(&tracetap_atrace_categories[bit], 1U << bit))
			tags |= 1U << bit;
	__atomic_store_n(&tracetap_atrace_tags, tags, __ATOMIC_RELEASE);
}

void tracetap_atrace_switch(bool is_on)
{
	if (!tracetap_runtime_lock())
		return;
	is_atrace_off = !is_on;
	tracetap_categories_refresh();
	tracetap_runtime_unlock();
}

/* The link that points at `category`, or the last one. */
static struct tracetap_category **find(const struct tracetap_category *category)
{
	struct tracetap_category **link = &categories;

	while (*link && *link != category)
		link = &(*link)->next_;
	return link;
}

void tracetap_category_register(struct tracetap_category *category)
{
	if (!category->name || !tracetap_runtime_lock())
		return;

	struct tracetap_category **link = find(category);
	if (!*link) {
		category->next_ = NULL;
		category->key_ = 0;
		*link = category;
		refresh(category, 0);
		tracetap_client_categories_changed();
	}
	tracetap_runtime_unlock();
}

void tracetap_category_unregister(struct tracetap_category *category)
{
	if (!tracetap_runtime_lock())
		return;

	struct tracetap_category **link = find(category);
	if (*link)
		*link = category->next_;
	__atomic_store_n(&category->state_, 0, __ATOMIC_RELAXED);
	tracetap_runtime_unlock();
}

static uint8_t *put_category(uint8_t *out, const struct tracetap_category *category)
{
	uint8_t *body = wire_begin(out, FIELD_TrackEventDescriptor_available_categories, 2);
	struct span tags = clip(category->tags, MAX_TAGS);
	struct span tag;

	out = put_text(body, FIELD_TrackEventCategory_name,
		       clip(category->name, MAX_CATEGORY_NAME));
	if (category->description)
		out = put_text(out, FIELD_TrackEventCategory_description,
			       clip(category->description, MAX_DESCRIPTION));
	while (take_tag(&tags, &tag))
		out = put_text(out, FIELD_TrackEventCategory_tags, tag);
	wire_end(body, out, 2);
	return out;
}

uint8_t *tracetap_categories_put(uint8_t *out, const uint8_t *limit)
{
	for (unsigned bit = 0; bit < ATRACE_TAG_COUNT; bit++)
		out = put_category(out, &tracetap_atrace_categories[bit]);
	for (const struct tracetap_category *category = categories;
	     category && limit - out >= MAX_DESCRIBED_SIZE; category = category->next_)
		if (!category->members_)
			out = put_category(out, category);
	return out;
}
