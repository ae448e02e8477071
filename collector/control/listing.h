/* The output of `tracetap list`. */
#pragma once

#include <stdio.h>

#include "collector/control/client.h"

void listing_print_table(const struct recordings *recordings, FILE *out);
int listing_print_json(const struct recordings *recordings, FILE *out, struct error *err);
