/* For code that includes Android's header of this name. Link with libtracetap. */
#ifndef TRACETAP_COMPAT_CUTILS_TRACE_H
#define TRACETAP_COMPAT_CUTILS_TRACE_H

/* Such code counts on getting these from here. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/types.h>
#include <unistd.h>
#if __has_include(<cutils/compiler.h>)
#include <cutils/compiler.h>
#endif

#define TRACETAP_NO_ATRACE_SCOPES_
#include "../../atrace.h"
#undef TRACETAP_NO_ATRACE_SCOPES_

TRACETAP_INLINE_ void atrace_setup(void)
{
	tracetap_init();
}

/* The tags follow the recordings by themselves, once the library has started. */
TRACETAP_INLINE_ void atrace_update_tags(void)
{
	tracetap_init();
}

/* Here `atrace_apps` may name any program, so there is nothing to allow. */
TRACETAP_INLINE_ void atrace_set_debuggable(bool debuggable)
{
	(void)debuggable;
}

TRACETAP_INLINE_ void atrace_set_tracing_enabled(bool enabled)
{
	tracetap_atrace_switch(enabled);
}

#endif
