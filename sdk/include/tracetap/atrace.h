/*
 * Android's ATRACE macros, recorded as track events. Define ATRACE_TAG before including this, or
 * nothing is recorded. Names may be built at run time. Defining NPERCETTO compiles the macros out.
 */
#ifndef TRACETAP_ATRACE_H
#define TRACETAP_ATRACE_H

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
/* ATRACE_NAME is a slice until the end of the enclosing block; this one has the function's name. */
#define ATRACE_CALL() ATRACE_NAME(__func__)

#ifdef NPERCETTO

#define ATRACE_INIT() ((void)0)
#define ATRACE_ENABLED() false
#define ATRACE_NAME(name) ((void)0)
#define TRACETAP_ATRACE_(phase, name, number) ((void)0)

#else

#ifdef __cplusplus
extern "C" {
#endif

/* The tags that are being recorded. */
TRACETAP_API_ extern uint32_t tracetap_atrace_tags;

/* `phase` is the letter that the event would have in trace_marker. */
TRACETAP_API_ void tracetap_atrace(uint32_t tags, char phase, const char *name, int64_t number);

TRACETAP_INLINE_ void tracetap_atrace_end_(const uint32_t *begun)
{
	if (*begun)
		tracetap_atrace(*begun, 'E', NULL, 0);
}

#ifdef __cplusplus
}
#endif

#define ATRACE_INIT() tracetap_init()
#define ATRACE_ENABLED() tracetap_is_on_(&tracetap_atrace_tags, ATRACE_TAG)

#define ATRACE_NAME(name)                                                                        \
	const uint32_t TRACETAP_UNIQUE_(__COUNTER__)                                             \
		__attribute__((cleanup(tracetap_atrace_end_), unused)) =                         \
			ATRACE_ENABLED()                                                         \
				? (tracetap_atrace(ATRACE_TAG, 'B', name, 0), 0U + (ATRACE_TAG)) \
				: 0U

#define TRACETAP_ATRACE_(phase, name, number)                                        \
	do {                                                                         \
		if (ATRACE_ENABLED())                                                \
			tracetap_atrace(ATRACE_TAG, phase, name, (int64_t)(number)); \
	} while (0)

#endif /* NPERCETTO */

#endif
