/*
 * Slices, instants, counters and flows for tracetap and for Perfetto's traced.
 *
 *	TRACETAP_CATEGORY(net, "net", "Requests and replies");
 *
 *	TRACETAP_BEGIN(net, "send", tracetap_int("bytes", size));
 *	TRACETAP_END(net);
 *
 * A macro evaluates its arguments only while its category is being recorded, and keeps no pointer
 * that it is given. All of this may be used from any thread. Defining NPERCETTO compiles it out.
 * Names that end in an underscore serve the macros and are not for direct use.
 */
#ifndef TRACETAP_TRACK_EVENT_H
#define TRACETAP_TRACK_EVENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TRACETAP_API_ __attribute__((visibility("default")))
#define TRACETAP_INLINE_ static inline __attribute__((always_inline, unused))

/* Spares C++ a warning for each member that an initializer leaves out. */
#if defined(__cplusplus) && __cplusplus >= 201402L
#define TRACETAP_ZERO_ = {}
#else
#define TRACETAP_ZERO_
#endif

/* Categories */

struct tracetap_category {
	const char *name;
	const char *description; /* may be NULL */
	const char *tags;	 /* separated by commas; may be NULL */
	/* The rest is the library's, and starts as zero. */
	uint32_t state_;
	uint64_t key_;
	struct tracetap_category *next_;
	const struct tracetap_category *const *members_; /* of a group, up to a NULL */
	void *reserved_;
};

/*
 * TRACETAP_CATEGORY(variable, name[, description[, tags]]) defines a category, at file scope.
 * Other files reach it with `extern struct tracetap_category variable;`.
 */
#define TRACETAP_CATEGORY(variable, ...) TRACETAP_CATEGORY_(variable, __VA_ARGS__, NULL, NULL, NULL)

#define TRACETAP_ENABLED(category) tracetap_is_on_(&(category).state_, UINT32_MAX)

/* Tracks */

enum tracetap_scope {
	TRACETAP_SCOPE_PROCESS = 0,
	TRACETAP_SCOPE_THREAD = 1, /* the thread that writes the event */
	TRACETAP_SCOPE_GLOBAL = 2, /* shared by all processes */
};

enum tracetap_unit {
	TRACETAP_UNIT_NONE = 0,
	TRACETAP_UNIT_NANOSECONDS = 1,
	TRACETAP_UNIT_COUNT = 2,
	TRACETAP_UNIT_BYTES = 3,
	/* Perfetto's built-in counters, for tracks of TRACETAP_SCOPE_THREAD. */
	TRACETAP_UNIT_THREAD_TIME = 0x101,
	TRACETAP_UNIT_THREAD_INSTRUCTIONS = 0x102,
};

/*
 * A row of the timeline. It is a plain value that needs no setting up: equal members mean the
 * same track, wherever the struct lives. Members that are left out must be zero.
 */
struct tracetap_track {
	/* A track with no name, id or parent is the process's or the thread's own. */
	const char *name TRACETAP_ZERO_;
	uint64_t id TRACETAP_ZERO_; /* tells apart tracks of one name, whose slices may overlap */
	const struct tracetap_track *parent TRACETAP_ZERO_;
	enum tracetap_scope scope TRACETAP_ZERO_; /* where a track without a parent belongs */

	/* For counters. */
	enum tracetap_unit unit TRACETAP_ZERO_;
	const char *unit_name TRACETAP_ZERO_; /* instead of `unit` */
	int64_t multiplier TRACETAP_ZERO_;    /* units in a value of 1; 0 means 1 */
	int64_t total __attribute__((aligned(8))) TRACETAP_ZERO_; /* of TRACETAP_COUNTER_ADD */

	uint64_t reserved_[3] TRACETAP_ZERO_;
};

TRACETAP_INLINE_ struct tracetap_track tracetap_track_(const char *name, uint64_t id)
{
	struct tracetap_track track = { name ? name : "",   id,	  NULL, TRACETAP_SCOPE_PROCESS,
					TRACETAP_UNIT_NONE, NULL, 0,	0,
					{ 0, 0, 0 } };

	return track;
}

/* Events. Each takes any of the options below after the arguments shown. */

/* (category, name) */
#define TRACETAP_BEGIN(category, ...) \
	TRACETAP_NAMED_(TRACETAP_TYPE_BEGIN, category, __VA_ARGS__, tracetap_done_())
/* (category): ends the innermost slice of its track. */
#define TRACETAP_END(...) TRACETAP_END_(__VA_ARGS__, tracetap_done_())
/* (category, name): a slice on the thread's track, until the end of the enclosing block. */
#define TRACETAP_SLICE(category, ...) \
	TRACETAP_SLICE_(TRACETAP_UNIQUE_(__COUNTER__), category, __VA_ARGS__, tracetap_done_())
/* (category, name) */
#define TRACETAP_INSTANT(category, ...) \
	TRACETAP_NAMED_(TRACETAP_TYPE_INSTANT, category, __VA_ARGS__, tracetap_done_())
/* (category, &track, value) */
#define TRACETAP_COUNTER(category, track, ...) \
	TRACETAP_VALUE_(tracetap_counter, category, track, __VA_ARGS__, tracetap_done_())
#define TRACETAP_COUNTER_DOUBLE(category, track, ...) \
	TRACETAP_VALUE_(tracetap_counter_double, category, track, __VA_ARGS__, tracetap_done_())
/* (category, &track, increment): adds to track.total, which is what the counter shows. */
#define TRACETAP_COUNTER_ADD(category, track, ...) \
	TRACETAP_VALUE_(tracetap_counter_add, category, track, __VA_ARGS__, tracetap_done_())

/* Options */

enum tracetap_option_kind {
	TRACETAP_OPTION_DONE = 0, /* ends a list */
	TRACETAP_OPTION_TRACK = 1,
	TRACETAP_OPTION_TIME = 2,
	TRACETAP_OPTION_FLOW = 3,
	TRACETAP_OPTION_FLOW_END = 4,
	TRACETAP_OPTION_INT = 5,
	TRACETAP_OPTION_DOUBLE = 6,
	TRACETAP_OPTION_STRING = 7,
	TRACETAP_OPTION_BOOL = 8,
	TRACETAP_OPTION_UINT = 9,
	TRACETAP_OPTION_POINTER = 10,
};

struct tracetap_option {
	enum tracetap_option_kind kind;
	int detail; /* a time's clock, or a flow's scope */
	const char *key;
	union {
		uint64_t number;
		double real;
		const char *text;
		const struct tracetap_track *track;
	} value;
};

TRACETAP_INLINE_ struct tracetap_option tracetap_option_(enum tracetap_option_kind kind, int detail,
							 const char *key, uint64_t number)
{
	struct tracetap_option option = { kind, detail, key, { number } };

	return option;
}

/* Puts a slice or an instant on this track and not on the thread's. */
TRACETAP_INLINE_ struct tracetap_option tracetap_on(const struct tracetap_track *track)
{
	struct tracetap_option option = tracetap_option_(TRACETAP_OPTION_TRACK, 0, NULL, 0);

	option.value.track = track;
	return option;
}

/* The event's time by CLOCK_BOOTTIME, CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW or CLOCK_REALTIME. */
TRACETAP_INLINE_ struct tracetap_option tracetap_at(int clock_id, uint64_t nanoseconds)
{
	return tracetap_option_(TRACETAP_OPTION_TIME, clock_id, NULL, nanoseconds);
}

/* Arrows join the events of this process that give the same id. */
TRACETAP_INLINE_ struct tracetap_option tracetap_flow(uint64_t id)
{
	return tracetap_option_(TRACETAP_OPTION_FLOW, TRACETAP_SCOPE_PROCESS, NULL, id);
}

/* The last event of a flow. The id is then free for another. */
TRACETAP_INLINE_ struct tracetap_option tracetap_flow_end(uint64_t id)
{
	return tracetap_option_(TRACETAP_OPTION_FLOW_END, TRACETAP_SCOPE_PROCESS, NULL, id);
}

/* The same two with ids that all processes share. */
TRACETAP_INLINE_ struct tracetap_option tracetap_global_flow(uint64_t id)
{
	return tracetap_option_(TRACETAP_OPTION_FLOW, TRACETAP_SCOPE_GLOBAL, NULL, id);
}

TRACETAP_INLINE_ struct tracetap_option tracetap_global_flow_end(uint64_t id)
{
	return tracetap_option_(TRACETAP_OPTION_FLOW_END, TRACETAP_SCOPE_GLOBAL, NULL, id);
}

/* Arguments, shown with the event. */
TRACETAP_INLINE_ struct tracetap_option tracetap_int(const char *key, int64_t value)
{
	return tracetap_option_(TRACETAP_OPTION_INT, 0, key, (uint64_t)value);
}

TRACETAP_INLINE_ struct tracetap_option tracetap_uint(const char *key, uint64_t value)
{
	return tracetap_option_(TRACETAP_OPTION_UINT, 0, key, value);
}

TRACETAP_INLINE_ struct tracetap_option tracetap_bool(const char *key, bool value)
{
	return tracetap_option_(TRACETAP_OPTION_BOOL, 0, key, value);
}

TRACETAP_INLINE_ struct tracetap_option tracetap_pointer(const char *key, const void *value)
{
	return tracetap_option_(TRACETAP_OPTION_POINTER, 0, key, (uintptr_t)value);
}

TRACETAP_INLINE_ struct tracetap_option tracetap_double(const char *key, double value)
{
	struct tracetap_option option = tracetap_option_(TRACETAP_OPTION_DOUBLE, 0, key, 0);

	option.value.real = value;
	return option;
}

TRACETAP_INLINE_ struct tracetap_option tracetap_string(const char *key, const char *value)
{
	struct tracetap_option option = tracetap_option_(TRACETAP_OPTION_STRING, 0, key, 0);

	option.value.text = value;
	return option;
}

TRACETAP_INLINE_ struct tracetap_option tracetap_done_(void)
{
	return tracetap_option_(TRACETAP_OPTION_DONE, 0, NULL, 0);
}

/*
 * A list of options, as part of the expression that uses it. In C++ an option may point into a
 * temporary, which lives no longer than that.
 */
#if defined(__cplusplus) && __cplusplus >= 201103L
extern "C++" {
template <size_t count>
TRACETAP_INLINE_ const struct tracetap_option *
tracetap_list_(const struct tracetap_option (&options)[count])
{
	return options;
}
}
#define TRACETAP_LIST_(...) tracetap_list_({ __VA_ARGS__ })
#elif defined(__cplusplus)
extern "C++" {
/* The last of its items stays as the end of the list. */
struct tracetap_list_ {
	struct tracetap_option items[33];
	size_t count;

	tracetap_list_ &operator,(const struct tracetap_option &option)
	{
		if (count < 32)
			items[count++] = option;
		return *this;
	}
};
}
#define TRACETAP_LIST_(...) (&(tracetap_list_(), __VA_ARGS__).items[0])
#else
#define TRACETAP_LIST_(...) ((const struct tracetap_option[]){ __VA_ARGS__ })
#endif

/* Functions */

enum tracetap_type {
	TRACETAP_TYPE_BEGIN = 1,
	TRACETAP_TYPE_END = 2,
	TRACETAP_TYPE_INSTANT = 3,
};

/* Keeps the thread's events off the track that holds its kernel and trace_marker slices. */
#define TRACETAP_THREAD_UNMERGED 1U

#ifndef NPERCETTO

/*
 * Starts the library's thread and, if a recorder is running, waits a moment to learn what it
 * records. The first macro in a process, or after fork(), does this if nothing has.
 */
TRACETAP_API_ void tracetap_init(void);

/* Sends a trigger to the recorder. Returns 0, -ENOTCONN if none is running, -EINVAL or -EAGAIN. */
TRACETAP_API_ int tracetap_trigger(const char *name);

/* Adds a label to the process. Returns 0, -EINVAL, -EAGAIN, or -ENOSPC after the eighth. */
TRACETAP_API_ int tracetap_label_process(const char *label);

/* Names the calling thread; NULL means the kernel's name. Flags count before its first event. */
TRACETAP_API_ void tracetap_describe_thread(const char *name, unsigned flags);

/*
 * What the macros call; for bindings, and for categories made at run time. A category and its
 * strings must last until it is unregistered. `options` is NULL or ends in TRACETAP_OPTION_DONE.
 */
TRACETAP_API_ void tracetap_category_register(struct tracetap_category *category);
TRACETAP_API_ void tracetap_category_unregister(struct tracetap_category *category);
TRACETAP_API_ void tracetap_event(const struct tracetap_category *category, enum tracetap_type type,
				  const char *name, const struct tracetap_option *options);
TRACETAP_API_ void tracetap_counter(const struct tracetap_category *category,
				    const struct tracetap_track *track, int64_t value,
				    const struct tracetap_option *options);
TRACETAP_API_ void tracetap_counter_double(const struct tracetap_category *category,
					   const struct tracetap_track *track, double value,
					   const struct tracetap_option *options);
TRACETAP_API_ void tracetap_counter_add(const struct tracetap_category *category,
					struct tracetap_track *track, int64_t increment,
					const struct tracetap_option *options);

/* Until the library has started, every bit of a state is set, this one included. */
#define TRACETAP_NOT_STARTED_ 0x80000000U

TRACETAP_INLINE_ bool tracetap_is_on_(const uint32_t *state, uint32_t bits)
{
	uint32_t now = __atomic_load_n(state, __ATOMIC_RELAXED);

	if (__builtin_expect(!(now & bits), 1))
		return false;
	if (!(now & TRACETAP_NOT_STARTED_))
		return true;
	tracetap_init();
	return (__atomic_load_n(state, __ATOMIC_RELAXED) & bits) != 0;
}

TRACETAP_INLINE_ void tracetap_slice_end_(const struct tracetap_category *const *begun)
{
	if (*begun)
		tracetap_event(*begun, TRACETAP_TYPE_END, NULL, NULL);
}

/* Priority 101 puts these around the program's own constructors and destructors. */
#define TRACETAP_CATEGORY_(variable, name, description, tags, ...)                    \
	extern struct tracetap_category variable;                                     \
	__attribute__((constructor(101))) static void tracetap_load_##variable(void)  \
	{                                                                             \
		tracetap_category_register(&(variable));                              \
	}                                                                             \
	__attribute__((destructor(101))) static void tracetap_unload_##variable(void) \
	{                                                                             \
		tracetap_category_unregister(&(variable));                            \
	}                                                                             \
	struct tracetap_category variable = { name, description, tags, 0, 0, NULL, NULL, NULL }

#define TRACETAP_SLICE_(begun, category, name, ...)                                       \
	const struct tracetap_category *const begun                                       \
		__attribute__((cleanup(tracetap_slice_end_), unused)) =                   \
			TRACETAP_ENABLED(category)                                        \
				? (tracetap_event(&(category), TRACETAP_TYPE_BEGIN, name, \
						  TRACETAP_LIST_(__VA_ARGS__)),           \
				   &(category))                                           \
				: NULL

#define TRACETAP_VALUE_(function, category, first, second, ...)                            \
	do {                                                                               \
		if (TRACETAP_ENABLED(category))                                            \
			function(&(category), first, second, TRACETAP_LIST_(__VA_ARGS__)); \
	} while (0)

#else /* NPERCETTO */

TRACETAP_INLINE_ void tracetap_init(void)
{
}

TRACETAP_INLINE_ int tracetap_trigger(const char *name __attribute__((unused)))
{
	return 0;
}

TRACETAP_INLINE_ int tracetap_label_process(const char *label __attribute__((unused)))
{
	return 0;
}

TRACETAP_INLINE_ void tracetap_describe_thread(const char *name __attribute__((unused)),
					       unsigned flags __attribute__((unused)))
{
}

#define tracetap_is_on_(state, bits) false
#define TRACETAP_CATEGORY_(variable, ...) extern struct tracetap_category variable
#define TRACETAP_SLICE_(begun, category, name, ...) \
	TRACETAP_VALUE_(, category, 0, name, __VA_ARGS__)

/* Dead code, so that variables that only events use still count as used. */
#define TRACETAP_VALUE_(function, category, first, second, ...) \
	do {                                                    \
		if (0) {                                        \
			(void)(first);                          \
			(void)(second);                         \
			(void)TRACETAP_LIST_(__VA_ARGS__);      \
		}                                               \
	} while (0)

#endif /* NPERCETTO */

#define TRACETAP_NAMED_(type, category, name, ...) \
	TRACETAP_VALUE_(tracetap_event, category, type, name, __VA_ARGS__)
#define TRACETAP_END_(category, ...) TRACETAP_NAMED_(TRACETAP_TYPE_END, category, NULL, __VA_ARGS__)
#define TRACETAP_JOIN_(first, second) first##second
#define TRACETAP_UNIQUE_(number) TRACETAP_JOIN_(tracetap_scope_, number)

#ifdef __cplusplus
}
#endif

#endif
