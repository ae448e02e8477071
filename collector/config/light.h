/* The config that the light form of the command line stands for. */
#pragma once

#include <stdio.h>

#include "collector/config/load.h"

struct light_request {
	char *const *words; /* events, atrace categories and "track_event" */
	size_t word_count;
	char *const *apps;
	size_t app_count;
};

/* It has one 32 MiB ring and no duration. Release it with config_free. */
TraceConfig *light_config(const struct light_request *request, struct error *err);
/* Replaces *config by one that also has this text, whose settings win. */
int config_amend(TraceConfig **config, const char *text, struct error *err);
/* Writes `field: "text"` in the text format, whatever the text holds. */
void config_print_string(FILE *out, const char *field, struct span text);
