/* For code that includes Percetto's header of this name. Link with libtracetap. */
#ifndef TRACETAP_COMPAT_PERCETTO_ATRACE_H
#define TRACETAP_COMPAT_PERCETTO_ATRACE_H

#include "percetto.h"

#define TRACETAP_NO_ATRACE_SCOPES_
#include "../atrace.h"
#undef TRACETAP_NO_ATRACE_SCOPES_

#endif
