/* Warns of settings that are known but do nothing here. Sources do so for their own blocks. */
#pragma once

#include "collector/config/plan.h"

void ignored_fields_note(const struct plan *plan, struct notes *notes);
