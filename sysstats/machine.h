/* What the machine is made of, as fields of a TracePacket. These return how many they found. */
#pragma once

#include "protos/builder.h"

/* `root` holds proc/ and sys/. */
size_t machine_describe_cpus(int root, struct builder *packet);
size_t machine_describe_interrupts(int root, struct builder *packet);
