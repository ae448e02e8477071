/* Fields and enum values that Perfetto once had. Old configs still name them. */
#pragma once

#include "base/notes.h"
#include "base/span.h"

/* `scope` is the full name of a message or an enum. True, after a warning, if it is retired. */
bool retired_name(const char *scope, const char *name, const char *origin, struct notes *notes);
bool retired_number(const char *scope, uint32_t number, const char *origin, struct notes *notes);

/* The present name of a field that was renamed, after a warning; else `name`. */
const char *retired_rename(const char *scope, const char *name, const char *origin,
			   struct notes *notes);
/* Today's name of a data source that was renamed, or NULL. No longer than the old one. */
const char *retired_source(const char *name, struct notes *notes);
