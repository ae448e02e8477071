/* What a trace says about this process. */
#pragma once

#include <stdint.h>

#define PROCESS_DESCRIPTOR_ROOM 2560

/* Under the library's lock, while nothing is being recorded. */
void tracetap_process_identify(void);

extern __attribute__((visibility("hidden"))) uint64_t tracetap_process_uuid;

int32_t tracetap_process_pid(void);
/* Writes the fields of a ProcessDescriptor. */
uint8_t *tracetap_process_put(uint8_t *out);
