/* One client of the ConsumerPort service, and the one recording that it may own. */
#pragma once

#include <sys/types.h>

#include "base/loop.h"
#include "protos/config.pb-c.h"

struct consumer;

/* Takes the fd. `veto`, which may be NULL, can refuse a config that has passed every check. */
struct consumer *consumer_new(struct loop *loop, int fd, uid_t uid,
			      bool (*veto)(const TraceConfig *config), struct error *err);
/* To be called after each turn of the loop. False: the client and its recording are both gone. */
bool consumer_work(struct consumer *consumer);
/* Ends the recording, and leaves the client a while to read it. */
void consumer_shut_down(struct consumer *consumer);
void consumer_free(struct consumer *consumer);
