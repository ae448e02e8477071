/*
 * Android's ATRACE macros, recorded as track events. Define ATRACE_TAG before including this, or
 * nothing is recorded. Names may be built at run time. Defining NPERCETTO compiles the macros out.
 */
#ifndef TRACETAP_ATRACE_H
#define TRACETAP_ATRACE_H

#include "event_type.h"
#include "track_event.h"

/* Each tag, and the category that switches it on. */
#define ATRACE_TAG_NEVER 0
#define ATRACE_TAG_ALWAYS (1 << 0)	     /* always */
#define ATRACE_TAG_GRAPHICS (1 << 1)	     /* gfx */
#define ATRACE_TAG_INPUT (1 << 2)	     /* input */
#define ATRACE_TAG_VIEW (1 << 3)	     /* view */
#define ATRACE_TAG_WEBVIEW (1 << 4)	     /* webview */
#define ATRACE_TAG_WINDOW_MANAGER (1 << 5)   /* wm */
#define ATRACE_TAG_ACTIVITY_MANAGER (1 << 6) /* am */
#define ATRACE_TAG_SYNC_MANAGER (1 << 7)     /* sm */
#define ATRACE_TAG_AUDIO (1 << 8)	     /* audio */
#define ATRACE_TAG_VIDEO (1 << 9)	     /* video */
#define ATRACE_TAG_CAMERA (1 << 10)	     /* camera */
#define ATRACE_TAG_HAL (1 << 11)	     /* hal */
#define ATRACE_TAG_APP (1 << 12)	     /* app */
#define ATRACE_TAG_RESOURCES (1 << 13)	     /* res */
#define ATRACE_TAG_DALVIK (1 << 14)	     /* dalvik */
#define ATRACE_TAG_RS (1 << 15)		     /* rs */
#define ATRACE_TAG_BIONIC (1 << 16)	     /* bionic */
#define ATRACE_TAG_POWER (1 << 17)	     /* power */
#define ATRACE_TAG_PACKAGE_MANAGER (1 << 18) /* pm */
#define ATRACE_TAG_SYSTEM_SERVER (1 << 19)   /* ss */
#define ATRACE_TAG_DATABASE (1 << 20)	     /* database */
#define ATRACE_TAG_NETWORK (1 << 21)	     /* network */
#define ATRACE_TAG_ADB (1 << 22)	     /* adb */
#define ATRACE_TAG_VIBRATOR (1 << 23)	     /* vibrator */
#define ATRACE_TAG_AIDL (1 << 24)	     /* aidl */
#define ATRACE_TAG_NNAPI (1 << 25)	     /* nnapi */
#define ATRACE_TAG_RRO (1 << 26)	     /* rro */
#define ATRACE_TAG_SYSPROP (1 << 27)	     /* sysprop */
#define ATRACE_TAG_THERMAL (1 << 27)	     /* thermal; Android gave the bit a new use */
#define ATRACE_TAG_LAST ATRACE_TAG_SYSPROP
#define ATRACE_TAG_VALID_MASK (2 * ATRACE_TAG_LAST - 1)
#define ATRACE_TAG_NOT_READY (1ULL << 63)

#ifndef ATRACE_TAG
#define ATRACE_TAG ATRACE_TAG_NEVER
#elif ATRACE_TAG > ATRACE_TAG_VALID_MASK
#error "ATRACE_TAG is not made of the ATRACE_TAG_ values in <tracetap/atrace.h>"
#endif

#define ATRACE_BEGIN(name) TRACETAP_ATRACE_('B', name, 0)
#define ATRACE_END() TRACETAP_ATRACE_('E', NULL, 0)
#define ATRACE_INSTANT(name) TRACETAP_ATRACE_('I', name, 0)
/* The name and the cookie pair these two, which may be on different threads. */
#define ATRACE_ASYNC_BEGIN(name, cookie) TRACETAP_ATRACE_('S', name, cookie)
#define ATRACE_ASYNC_END(name, cookie) TRACETAP_ATRACE_('F', name, cookie)
#define ATRACE_COUNTER(name, value) TRACETAP_ATRACE_('C', name, value)
#define ATRACE_INT(name, value) ATRACE_COUNTER(name, value)
#define ATRACE_INT64(name, value) ATRACE_COUNTER(name, value)
/* These are on a track of the process that is called `track`. The cookie pairs the first two. */
#define ATRACE_ASYNC_FOR_TRACK_BEGIN(track, name, cookie) \
	TRACETAP_IF_TAG_(atrace_async_for_track_begin(ATRACE_TAG, track, name, (int32_t)(cookie)))
#define ATRACE_ASYNC_FOR_TRACK_END(track, cookie) \
	TRACETAP_IF_TAG_(atrace_async_for_track_end(ATRACE_TAG, track, (int32_t)(cookie)))
#define ATRACE_INSTANT_FOR_TRACK(track, name) \
	TRACETAP_IF_TAG_(atrace_instant_for_track(ATRACE_TAG, track, name))
/* `type` is a PERCETTO_EVENT_. `extra` is a counter's value, or else a flow's id unless it is 0. */
#define ATRACE_ANY(type, name, extra) \
	TRACETAP_IF_TAG_(tracetap_atrace_any_(ATRACE_TAG, type, name, (int64_t)(extra)))

#define ATRACE_INIT() tracetap_init()
#define ATRACE_ENABLED() tracetap_is_on_(&tracetap_atrace_tags, ATRACE_TAG)
#define ATRACE_GET_ENABLED_TAGS() atrace_get_enabled_tags()

#define TRACETAP_ATRACE_(phase, name, number) \
	TRACETAP_IF_TAG_(tracetap_atrace(ATRACE_TAG, phase, name, (int64_t)(number)))

#ifdef __cplusplus
extern "C" {
#endif

#ifdef NPERCETTO

#define TRACETAP_IF_TAG_(call) ((void)0)
#define tracetap_atrace(tags, phase, name, number) ((void)(tags), (void)(name), (void)(number))
#define tracetap_atrace_event(tags, type, name, options) \
	((void)(type), (void)(name), (void)(options))
#define tracetap_atrace_switch(is_on) ((void)(is_on))
#define TRACETAP_TAGS_() 0U

#else

#define TRACETAP_IF_TAG_(call) (ATRACE_ENABLED() ? (call) : (void)0)
#define TRACETAP_TAGS_() __atomic_load_n(&tracetap_atrace_tags, __ATOMIC_RELAXED)

/* The tags that are being recorded. */
TRACETAP_API_ extern uint32_t tracetap_atrace_tags;

/* `phase` is the letter that the event would have in trace_marker. */
TRACETAP_API_ void tracetap_atrace(uint32_t tags, char phase, const char *name, int64_t number);
/* As tracetap_event(), with tags for the category. */
TRACETAP_API_ void tracetap_atrace_event(uint32_t tags, enum tracetap_type type, const char *name,
					 const struct tracetap_option *options);
/* While it is off, no tag of this process is recorded. */
TRACETAP_API_ void tracetap_atrace_switch(bool is_on);

TRACETAP_INLINE_ void tracetap_atrace_end_(const uint32_t *begun)
{
	if (*begun)
		tracetap_atrace(*begun, 'E', NULL, 0);
}

#endif /* NPERCETTO */

/* Android's functions, which take the tag as an argument. */

TRACETAP_INLINE_ void atrace_init(void)
{
	tracetap_init();
}

TRACETAP_INLINE_ uint64_t atrace_is_tag_enabled(uint64_t tag)
{
	uint32_t bits = (uint32_t)(tag & ATRACE_TAG_VALID_MASK);

	return tracetap_is_on_(&tracetap_atrace_tags, bits) ? TRACETAP_TAGS_() & bits : 0;
}

TRACETAP_INLINE_ uint64_t atrace_get_enabled_tags(void)
{
	return atrace_is_tag_enabled(ATRACE_TAG_VALID_MASK);
}

TRACETAP_INLINE_ void tracetap_atrace_if_(uint64_t tag, char phase, const char *name,
					  int64_t number)
{
	(void)phase;
	if (atrace_is_tag_enabled(tag))
		tracetap_atrace((uint32_t)tag, phase, name, number);
}

TRACETAP_INLINE_ void tracetap_atrace_on_(uint64_t tag, enum tracetap_type type,
					  const char *track_name, const char *name, int32_t cookie)
{
	if (atrace_is_tag_enabled(tag)) {
		const struct tracetap_track track = tracetap_track_(track_name, (uint64_t)cookie);

		tracetap_atrace_event((uint32_t)tag, type, name,
				      TRACETAP_LIST_(tracetap_on(&track), tracetap_done_()));
	}
}

TRACETAP_INLINE_ void tracetap_atrace_any_(uint32_t tags, int type, const char *name, int64_t extra)
{
	if (type == PERCETTO_EVENT_COUNTER)
		tracetap_atrace(tags, 'C', name, extra);
	else
		tracetap_atrace_event(tags, (enum tracetap_type)(type & 3), name,
				      TRACETAP_LIST_(extra ? tracetap_global_flow((uint64_t)extra)
							   : tracetap_done_(),
						     tracetap_done_()));
}

TRACETAP_INLINE_ void atrace_begin(uint64_t tag, const char *name)
{
	tracetap_atrace_if_(tag, 'B', name, 0);
}

TRACETAP_INLINE_ void atrace_end(uint64_t tag)
{
	tracetap_atrace_if_(tag, 'E', NULL, 0);
}

TRACETAP_INLINE_ void atrace_instant(uint64_t tag, const char *name)
{
	tracetap_atrace_if_(tag, 'I', name, 0);
}

TRACETAP_INLINE_ void atrace_async_begin(uint64_t tag, const char *name, int32_t cookie)
{
	tracetap_atrace_if_(tag, 'S', name, cookie);
}

TRACETAP_INLINE_ void atrace_async_end(uint64_t tag, const char *name, int32_t cookie)
{
	tracetap_atrace_if_(tag, 'F', name, cookie);
}

TRACETAP_INLINE_ void atrace_int(uint64_t tag, const char *name, int32_t value)
{
	tracetap_atrace_if_(tag, 'C', name, value);
}

TRACETAP_INLINE_ void atrace_int64(uint64_t tag, const char *name, int64_t value)
{
	tracetap_atrace_if_(tag, 'C', name, value);
}

TRACETAP_INLINE_ void atrace_async_for_track_begin(uint64_t tag, const char *track,
						   const char *name, int32_t cookie)
{
	tracetap_atrace_on_(tag, TRACETAP_TYPE_BEGIN, track, name, cookie);
}

TRACETAP_INLINE_ void atrace_async_for_track_end(uint64_t tag, const char *track, int32_t cookie)
{
	tracetap_atrace_on_(tag, TRACETAP_TYPE_END, track, NULL, cookie);
}

TRACETAP_INLINE_ void atrace_instant_for_track(uint64_t tag, const char *track, const char *name)
{
	tracetap_atrace_on_(tag, TRACETAP_TYPE_INSTANT, track, name, 0);
}

#ifdef __cplusplus
}
#endif

#endif

/*
 * A slice until the end of the enclosing block; ATRACE_CALL's has the function's name. Android has
 * these two in <utils/Trace.h>, so <cutils/trace.h> leaves them out.
 */
#if !defined(ATRACE_NAME) && !defined(TRACETAP_NO_ATRACE_SCOPES_)
#define ATRACE_CALL() ATRACE_NAME(__func__)
#ifdef NPERCETTO
#define ATRACE_NAME(name) ((void)0)
#else
#define ATRACE_NAME(name)                                                                        \
	const uint32_t TRACETAP_UNIQUE_(__COUNTER__)                                             \
		__attribute__((cleanup(tracetap_atrace_end_), unused)) =                         \
			ATRACE_ENABLED()                                                         \
				? (tracetap_atrace(ATRACE_TAG, 'B', name, 0), 0U + (ATRACE_TAG)) \
				: 0U
#endif
#endif
