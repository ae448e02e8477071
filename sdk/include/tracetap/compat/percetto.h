/*
 * For code that includes Percetto's header of this name: the same macros, on top of libtracetap.
 * Names that end in an underscore serve the macros and are not for direct use.
 */
#ifndef TRACETAP_COMPAT_PERCETTO_H
#define TRACETAP_COMPAT_PERCETTO_H

#include <time.h>

#include "../event_type.h"
#include "../track_event.h"

/* Programs size their own tables by these. Only the group's size and the tags are limits here. */
#define PERCETTO_MAX_CATEGORIES 64
#define PERCETTO_MAX_GROUP_CATEGORIES 32
#define PERCETTO_MAX_GROUP_SIZE 4
#define PERCETTO_MAX_CATEGORY_TAGS 4
#define PERCETTO_MAX_TRACKS 32

#define PERCETTO_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define PERCETTO_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* The clock of the timestamps that the program gives. */
enum percetto_clock {
	PERCETTO_CLOCK_DONT_CARE = 0,
	PERCETTO_CLOCK_REALTIME = 1,
	PERCETTO_CLOCK_REALTIME_COARSE = 2,
	PERCETTO_CLOCK_MONOTONIC = 3,
	PERCETTO_CLOCK_MONOTONIC_COARSE = 4,
	PERCETTO_CLOCK_MONOTONIC_RAW = 5,
	PERCETTO_CLOCK_BOOTTIME = 6,
};

enum percetto_track_type {
	PERCETTO_TRACK_EVENTS = 0,
	PERCETTO_TRACK_COUNTER = 1,
};

struct percetto_category {
	struct tracetap_category base_;
	int clock_id_;
};

struct percetto_track {
	const char *name; /* may be changed before the first event */
	int32_t type;
};

/* Hints that are not taken: the library asks for 8 MiB, and a config can change that. */
struct percetto_init_args {
	uint32_t shmem_size_hint_kb;
	uint32_t shmem_page_size_hint_kb;
	uint32_t shmem_batch_commits_duration_ms;
	uint32_t flags;
	void *_reserved;
};

#ifdef __cplusplus
#define PERCETTO_INIT_ARGS_DEFAULTS() percetto_init_args()
#else
#define PERCETTO_INIT_ARGS_DEFAULTS() ((struct percetto_init_args){ 0, 0, 0, 0, NULL })
#endif

#define I_PERCETTO_CATEGORY_PTR(category) (&g_percetto_category_##category)
#define I_PERCETTO_TRACK_PTR(track) (&g_percetto_track_##track)

/* Events. A timestamp of 0 is now. */

#define TRACE_EVENT_BEGIN(category, name) \
	TRACE_ANY_WITH_ARGS(PERCETTO_EVENT_BEGIN, category, NULL, 0, name, 0)
#define TRACE_EVENT_END(category) \
	TRACE_ANY_WITH_ARGS(PERCETTO_EVENT_END, category, NULL, 0, NULL, 0)
#define TRACE_INSTANT(category, name) TRACE_FLOW(category, name, 0)
#define TRACE_FLOW(category, name, id) \
	TRACE_ANY_WITH_ARGS(PERCETTO_EVENT_INSTANT, category, NULL, 0, name, id)

#define TRACE_EVENT_BEGIN_ON_TRACK(category, track, time, name)                                    \
	TRACE_ANY_WITH_ARGS(PERCETTO_EVENT_BEGIN, category, &g_percetto_track_##track, time, name, \
			    0)
#define TRACE_EVENT_END_ON_TRACK(category, track, time) \
	TRACE_ANY_WITH_ARGS(PERCETTO_EVENT_END, category, &g_percetto_track_##track, time, NULL, 0)
#define TRACE_INSTANT_ON_TRACK(category, track, name) \
	TRACE_ANY_WITH_ARGS(PERCETTO_EVENT_INSTANT, category, &g_percetto_track_##track, 0, name, 0)
#define TRACE_COUNTER(category, track, value)                                                     \
	TRACE_ANY_WITH_ARGS(PERCETTO_EVENT_COUNTER, category, &g_percetto_track_##track, 0, NULL, \
			    value)
#define TRACE_COUNTER_TS(category, track, time, value)                                         \
	TRACE_ANY_WITH_ARGS(PERCETTO_EVENT_COUNTER, category, &g_percetto_track_##track, time, \
			    NULL, value)

/* `extra` is a counter's value, or else a flow's id unless it is 0. */
#define TRACE_ANY_WITH_ARGS(type, category, track, time, name, extra) \
	TRACE_ANY_WITH_ARGS_PTR(type, &g_percetto_category_##category, track, time, name, extra)

/* Events with data, of which each takes one or more. */

#define TRACE_EVENT_BEGIN_DATA(category, name, ...)                                         \
	PERCETTO_DATA_(TRACETAP_TYPE_BEGIN, &g_percetto_category_##category, NULL, 0, name, \
		       __VA_ARGS__)
#define TRACE_EVENT_BEGIN_ON_TRACK_DATA(category, track, time, name, ...)    \
	PERCETTO_DATA_(TRACETAP_TYPE_BEGIN, &g_percetto_category_##category, \
		       &g_percetto_track_##track, time, name, __VA_ARGS__)
#define TRACE_DATA(category, name, ...)                                                       \
	PERCETTO_DATA_(TRACETAP_TYPE_INSTANT, &g_percetto_category_##category, NULL, 0, name, \
		       __VA_ARGS__)
/* An instant that is named after its one datum. */
#define TRACE_DATUM(category, datum) TRACE_DATA(category, NULL, datum)

#define PERCETTO_BOOL(key, value) tracetap_bool(key, !!(value))
#define PERCETTO_UINT(key, value) tracetap_uint(key, (uint64_t)(value))
#define PERCETTO_INT(key, value) tracetap_int(key, (int64_t)(value))
#define PERCETTO_DOUBLE(key, value) tracetap_double(key, (double)(value))
#define PERCETTO_STRING(key, value) tracetap_string(key, value)
#define PERCETTO_POINTER(key, value) \
	tracetap_option_(TRACETAP_OPTION_POINTER, 0, key, (uintptr_t)(value))

/* The same, with the expression's text as the key. */
#define PERCETTO_B(value) PERCETTO_BOOL(#value, value)
#define PERCETTO_UI(value) PERCETTO_UINT(#value, value)
#define PERCETTO_I(value) PERCETTO_INT(#value, value)
#define PERCETTO_F(value) PERCETTO_DOUBLE(#value, value)
#define PERCETTO_S(value) PERCETTO_STRING(#value, value)
#define PERCETTO_P(value) PERCETTO_POINTER(#value, value)

#ifdef NPERCETTO

#define PERCETTO_CATEGORY_DECLARE(list)
#define PERCETTO_CATEGORY_DEFINE(list)
#define PERCETTO_CATEGORY_IS_ENABLED(category) 0
#define PERCETTO_TRACK_DECLARE(track)
#define PERCETTO_TRACK_DEFINE(track, type)
#define PERCETTO_INIT(clock) 0
#define PERCETTO_INIT_WITH_ARGS(clock, args) ((void)(args), 0)
#define PERCETTO_REGISTER_TRACK(track) 0
#define TRACE_EVENT(category, name) ((void)0)
#define TRACE_EVENT_DATA(category, name, ...) ((void)0)
#define TRACE_ANY_WITH_ARGS_PTR(type, category, track, time, name, extra) ((void)0)
#define PERCETTO_DATA_(...) ((void)0)

#else

/* `list(C, G)` holds C(name, description[, tag...]) and G(name, member, member...). */
#define PERCETTO_CATEGORY_DECLARE(list) list(PERCETTO_EXTERN_, PERCETTO_EXTERN_)
#define PERCETTO_CATEGORY_DEFINE(list)                                                             \
	list(PERCETTO_EXTERN_, PERCETTO_EXTERN_)                                                   \
		list(PERCETTO_SINGLE_,                                                             \
		     PERCETTO_GROUP_) static struct percetto_category *g_percetto_categories[] = { \
			list(PERCETTO_ITEM_, PERCETTO_ITEM_)                                       \
		};                                                                                 \
	__attribute__((destructor(101))) static void percetto_unload_(void)                        \
	{                                                                                          \
		percetto_unregister_(PERCETTO_COUNT_, g_percetto_categories);                      \
	}
#define PERCETTO_CATEGORY_IS_ENABLED(category) \
	TRACETAP_ENABLED(g_percetto_category_##category.base_)

#define PERCETTO_TRACK_DECLARE(track) extern struct percetto_track g_percetto_track_##track
#define PERCETTO_TRACK_DEFINE(track, type) \
	struct percetto_track g_percetto_track_##track = { #track, type }

/* In the file that defines the categories, which are off until then. These all give 0. */
#define PERCETTO_INIT(clock) percetto_init(PERCETTO_COUNT_, g_percetto_categories, clock)
#define PERCETTO_INIT_WITH_ARGS(clock, args) \
	percetto_init_with_args(PERCETTO_COUNT_, g_percetto_categories, clock, args)
#define PERCETTO_REGISTER_TRACK(track) percetto_register_track(&g_percetto_track_##track)

/* Slices that end with the enclosing block. */
#define TRACE_EVENT(category, name) TRACETAP_SLICE(g_percetto_category_##category.base_, name)
#define TRACE_EVENT_DATA(category, name, ...) \
	TRACETAP_SLICE(g_percetto_category_##category.base_, name, __VA_ARGS__)

#define TRACE_ANY_WITH_ARGS_PTR(type, category, track, time, name, extra)            \
	do {                                                                         \
		if (TRACETAP_ENABLED((category)->base_))                             \
			percetto_any_(type, category, track, (uint64_t)(time), name, \
				      (int64_t)(extra));                             \
	} while (0)

#define PERCETTO_DATA_(type, category, track, time, name, ...)                            \
	do {                                                                              \
		if (TRACETAP_ENABLED((category)->base_))                                  \
			percetto_write_(type, category, track, (uint64_t)(time), name, 0, \
					TRACETAP_LIST_(__VA_ARGS__, tracetap_done_()));   \
	} while (0)

#define PERCETTO_COUNT_ (sizeof(g_percetto_categories) / sizeof(g_percetto_categories[0]))
#define PERCETTO_EXTERN_(name, ...) extern struct percetto_category g_percetto_category_##name;
#define PERCETTO_ITEM_(name, ...) &g_percetto_category_##name,
#define PERCETTO_SINGLE_(name, ...)                                                          \
	struct percetto_category g_percetto_category_##name = {                              \
		{ #name, PERCETTO_TEXTS_(__VA_ARGS__, "", "", "", "", ""), 0, 0, NULL, NULL, \
		  NULL },                                                                    \
		0                                                                            \
	};
#define PERCETTO_TEXTS_(description, a, b, c, d, ...) description, a "," b "," c "," d

/* In the trace, a group has its members' names with commas between. */
#define PERCETTO_GROUP_(name, ...)                                                                 \
	static const struct tracetap_category *const percetto_members_##name[] = { PERCETTO_EACH_( \
		PERCETTO_MEMBER_, PERCETTO_MEMBER_, __VA_ARGS__) NULL };                           \
	struct percetto_category g_percetto_category_##name = {                                    \
		{ PERCETTO_EACH_(PERCETTO_NAME_, PERCETTO_NEXT_NAME_, __VA_ARGS__), NULL, NULL, 0, \
		  0, NULL, percetto_members_##name, NULL },                                        \
		0                                                                                  \
	};
#define PERCETTO_MEMBER_(name) &g_percetto_category_##name.base_,
#define PERCETTO_NAME_(name) #name
#define PERCETTO_NEXT_NAME_(name) "," #name
#define PERCETTO_FIFTH_(a, b, c, d, fifth, ...) fifth
#define PERCETTO_EACH_(first, next, ...)                                          \
	PERCETTO_FIFTH_(__VA_ARGS__, PERCETTO_4_, PERCETTO_3_, PERCETTO_2_, 0, 0) \
	(first, next, __VA_ARGS__)
#define PERCETTO_2_(first, next, a, b) first(a) next(b)
#define PERCETTO_3_(first, next, a, b, c) first(a) next(b) next(c)
#define PERCETTO_4_(first, next, a, b, c, d) first(a) next(b) next(c) next(d)

/* Linux's numbers, since strict C has no names for them. */
TRACETAP_INLINE_ int percetto_clock_id_(enum percetto_clock clock)
{
	static const int ids[] = { 7, 0, 5, 1, 6, 4, 7 };

	return ids[(unsigned)clock <= PERCETTO_CLOCK_BOOTTIME ? clock : PERCETTO_CLOCK_DONT_CARE];
}

TRACETAP_INLINE_ int percetto_init(size_t count, struct percetto_category **categories,
				   enum percetto_clock clock)
{
	for (size_t i = 0; i < count; i++) {
		categories[i]->clock_id_ = percetto_clock_id_(clock);
		tracetap_category_register(&categories[i]->base_);
	}
	tracetap_init();
	return 0;
}

TRACETAP_INLINE_ int percetto_init_with_args(size_t count, struct percetto_category **categories,
					     enum percetto_clock clock,
					     const struct percetto_init_args *args)
{
	(void)args;
	return percetto_init(count, categories, clock);
}

/* A track is declared by the first event on it. */
TRACETAP_INLINE_ int percetto_register_track(struct percetto_track *track)
{
	(void)track;
	return 0;
}

TRACETAP_INLINE_ void percetto_unregister_(size_t count, struct percetto_category **categories)
{
	for (size_t i = 0; i < count; i++)
		tracetap_category_unregister(&categories[i]->base_);
}

/* `data` may be NULL. The address tells apart tracks of one name. */
static __attribute__((noinline, unused)) void
percetto_write_(int type, const struct percetto_category *category, const struct percetto_track *on,
		uint64_t time, const char *name, int64_t extra, const struct tracetap_option *data)
{
	const struct tracetap_track track = tracetap_track_(on ? on->name : NULL, (uintptr_t)on);
	bool is_counter = type == PERCETTO_EVENT_COUNTER;
	struct tracetap_option options[20];
	size_t count = 0;

	for (; data && data[count].kind != TRACETAP_OPTION_DONE && count < 16; count++)
		options[count] = data[count];
	if (!name && count)
		name = options[0].key;
	if (extra && !is_counter)
		options[count++] = tracetap_global_flow((uint64_t)extra);
	if (on && !is_counter)
		options[count++] = tracetap_on(&track);
	if (time)
		options[count++] = tracetap_at(category->clock_id_, time);
	options[count] = tracetap_done_();
	if (is_counter)
		tracetap_counter(&category->base_, &track, extra, options);
	else
		tracetap_event(&category->base_, (enum tracetap_type)(type & 3), name, options);
}

TRACETAP_INLINE_ void percetto_any_(int type, const struct percetto_category *category,
				    const struct percetto_track *track, uint64_t time,
				    const char *name, int64_t extra)
{
	if (track || time || extra || type == PERCETTO_EVENT_COUNTER)
		percetto_write_(type, category, track, time, name, extra, NULL);
	else
		tracetap_event(&category->base_, (enum tracetap_type)(type & 3), name, NULL);
}

#endif /* NPERCETTO */

#endif
