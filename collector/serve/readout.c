#include "collector/serve/readout.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "producers/ipc.h"

#define REPLY_SIZE (IPC_FRAME_LIMIT - KIB)
#define SLICE_ROOM 16 /* for a slice's fields, apart from its data */

void readout_begin(struct readout *readout, uint64_t request, int fd)
{
	*readout = (struct readout){ .is_under_way = true, .request = request, .fd = fd };
}

void readout_release(struct readout *readout)
{
	if (readout->is_under_way)
		fd_cleanup(&readout->fd);
	readout->is_under_way = false;
}

/* In a file each packet has a tag and a length, which the client puts back. */
static bool take_header(struct span *rest, uint64_t *size)
{
	struct span after = *rest;
	uint64_t tag;

	if (!wire_take_varint(&after, &tag) || !wire_take_varint(&after, size))
		return false;
	*rest = after;
	return true;
}

static uint8_t *put_slice(uint8_t *out, struct span data, bool is_last)
{
	uint8_t *slice = wire_begin(out, FIELD_ReadBuffersResponse_slices, 3);

	out = wire_put_bytes(slice, FIELD_ReadBuffersResponse_Slice_data, data.data, data.size);
	out = wire_put_number(out, FIELD_ReadBuffersResponse_Slice_last_slice_for_packet, is_last);
	wire_end(slice, out, 3);
	return out;
}

void readout_step(struct readout *readout, struct ipc_link *link)
{
	static uint8_t input[REPLY_SIZE], reply[REPLY_SIZE];
	ssize_t size =
		readout->fd < 0 ? 0 : pread(readout->fd, input, sizeof(input), readout->offset);
	struct span rest = span_of(input, MAX(size, 0));
	uint8_t *out = reply;

	while (rest.size && out + SLICE_ROOM < reply + sizeof(reply) &&
	       (readout->packet_left || take_header(&rest, &readout->packet_left))) {
		size_t part = MIN(MIN(readout->packet_left, rest.size),
				  (size_t)(reply + sizeof(reply) - out - SLICE_ROOM));

		readout->packet_left -= part;
		if (part)
			out = put_slice(out, span_of(rest.data, part), !readout->packet_left);
		rest = span_of(rest.data + part, rest.size - part);
	}
	readout->offset += rest.data - input;
	ipc_reply(link, readout->request, rest.data > input, (struct span){ 0 },
		  span_of(reply, out - reply));
	if (rest.data > input)
		fallocate(readout->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
			  readout->offset);
	else
		readout_release(readout);
}
