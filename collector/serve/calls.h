/* The methods of Perfetto's ConsumerPort, and the replies that come after a call has returned. */
#pragma once

#include "producers/ipc.h"

struct consumer;

/* Its owner is a struct consumer. */
extern const struct ipc_service consumer_port;

/* A `request` of 0 gets no reply. */
void calls_reply_with_message(struct consumer *consumer, uint64_t request, uint32_t field,
			      struct span message);
void calls_reply_disabled(struct consumer *consumer, uint64_t request, const struct error *failure);
/* Only if the client observes that type. */
void calls_send_event(struct consumer *consumer, uint32_t type, struct span fields);
