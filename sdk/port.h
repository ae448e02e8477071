/* Calling the methods of the recorder's ProducerPort. All of it needs the library's lock. */
#pragma once

#include "sdk/link.h"

/* A request's id is its method, which is all that telling the replies apart takes. */
enum sdk_method {
	METHOD_BIND = 1,
	METHOD_INITIALIZE,
	METHOD_GET_COMMANDS,
	METHOD_SYNC,
	/* The rest ask for no reply. */
	METHOD_REGISTER_SOURCE,
	METHOD_UPDATE_SOURCE,
	METHOD_REGISTER_WRITER,
	METHOD_UNREGISTER_WRITER,
	METHOD_COMMIT,
	METHOD_STARTED,
	METHOD_STOPPED,
	METHOD_TRIGGER,
	METHOD_END,
};

#define PORT_MAX_ARGUMENTS (LINK_MAX_BODY - 64)

void tracetap_port_bind(void);
/* Learns the methods' ids from a BindServiceReply. */
bool tracetap_port_accept(struct span reply);

/* Returns where to write the arguments. A call to a method that the recorder lacks is dropped. */
uint8_t *tracetap_port_begin(enum sdk_method method);
void tracetap_port_end(uint8_t *end);
