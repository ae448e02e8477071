/* What a recording does with the messages on a producer's channel. */
#pragma once

#include "producers/producer.h"

/* Does one small step. After LINK_CLOSED, all its data has been taken: free the producer. */
enum link_progress messages_work(struct producer *producer);
