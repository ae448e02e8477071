/* C++ and Rust names as programmers write them, without their parameters. */
#pragma once

#include "perf/symbols/symbol_table.h"

/* Changes the name in place. One that is not mangled, or not in a way that is understood, stays. */
void demangle(char name[SYMBOL_MOST_NAME]);
