/* The ProducerPort service: what a producer's frames ask for. */
#pragma once

#include "producers/producer.h"

enum port_progress {
	PORT_IDLE,
	PORT_BUSY,
	PORT_CLOSED, /* all its data has been taken; free the producer */
};

/* Does one small step of what there is to do for the producer. */
enum port_progress port_work(struct producer *producer);
