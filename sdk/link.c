#include "sdk/link.h"

#include <errno.h>

#include "base/cleanup.h"
#include "base/socket.h"
#include "sdk/memory.h"

/* A recorder that leaves this much unread has stopped for good. */
#define MAX_BACKLOG (2 * IPC_FRAME_LIMIT)

/* Both are mapped on connecting, so that sending never allocates. */
#define BUFFERS_SIZE (IPC_FRAME_LIMIT + MAX_BACKLOG + IPC_FRAME_LIMIT)

static uint8_t *input, *output;
static size_t input_start, input_end, output_size;
static int socket_fd = -1;
static int received_fd = -1;

bool tracetap_link_open(int fd)
{
	socket_fd = fd;
	input = tracetap_memory_map(-1, BUFFERS_SIZE, 0);
	output = input ? input + IPC_FRAME_LIMIT : NULL;
	return input;
}

void tracetap_link_disown(void)
{
	socket_fd = -1;
}

void tracetap_link_close(void)
{
	tracetap_memory_unmap(TAKE(input), BUFFERS_SIZE);
	fd_cleanup(&socket_fd);
	fd_cleanup(&received_fd);
	input_start = input_end = output_size = 0;
}

/* The library's thread then reads the end of the stream, and does the rest. */
static void give_up(void)
{
	shutdown(socket_fd, SHUT_RDWR);
	output_size = 0;
}

uint8_t *tracetap_link_begin(void)
{
	if (output_size > MAX_BACKLOG)
		tracetap_link_send();
	if (output_size > MAX_BACKLOG)
		give_up();
	return output + output_size + IPC_FRAME_HEADER_SIZE;
}

void tracetap_link_end(const uint8_t *end)
{
	uint32_t size = (uint32_t)(end - (output + output_size)) - IPC_FRAME_HEADER_SIZE;

	memcpy(output + output_size, &size, sizeof(size));
	output_size = (size_t)(end - output);
}

void tracetap_link_send(void)
{
	if (output_size == 0)
		return;

	ssize_t sent = send(socket_fd, output, output_size, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sent >= 0) {
		output_size -= (size_t)sent;
		memmove(output, output + sent, output_size);
	} else if (errno != EAGAIN && errno != EINTR) {
		give_up();
	}
}

size_t tracetap_link_backlog(void)
{
	return output_size;
}

bool tracetap_link_receive(void)
{
	input_end -= input_start;
	memmove(input, input + input_start, input_end);
	input_start = 0;
	if (input_end == IPC_FRAME_LIMIT)
		return false; /* a frame over the limit */

	ssize_t size = socket_receive(socket_fd, input + input_end, IPC_FRAME_LIMIT - input_end,
				      MSG_DONTWAIT, &received_fd);
	if (size <= 0)
		return size < 0 && (errno == EAGAIN || errno == EINTR);
	input_end += (size_t)size;
	return true;
}

bool tracetap_link_take_frame(struct span *frame)
{
	size_t available = input_end - input_start;
	uint32_t size;

	if (available < sizeof(size))
		return false;
	memcpy(&size, input + input_start, sizeof(size));
	if (available - sizeof(size) < size)
		return false;
	*frame = span_of(input + input_start + sizeof(size), size);
	input_start += sizeof(size) + size;
	return true;
}

int tracetap_link_received_fd(void)
{
	return received_fd;
}

void tracetap_link_drop_fd(void)
{
	fd_cleanup(&received_fd);
}
