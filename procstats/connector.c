#include "procstats/connector.h"

#include <arpa/inet.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"

/* A ceiling, which the kernel doubles; an event is charged a little under 1 KiB. */
#define QUEUE_SIZE (2 * MIB)
#define EVENT_OFFSET (NLMSG_HDRLEN + sizeof(struct cn_msg))
#define MESSAGE_SIZE (EVENT_OFFSET + sizeof(struct proc_event))

/* Filters in the kernel, so that other events wake nobody. Acknowledgements, kind 0, pass. */
static int attach_filter(int fd, uint32_t kinds)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 EVENT_OFFSET + offsetof(struct proc_event, what)),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, htonl(~kinds), 1, 0),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	struct sock_fprog program = { ARRAY_SIZE(steps), steps };

	return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program));
}

static ssize_t send_request(int fd, enum proc_cn_mcast_op request)
{
	uint8_t message[EVENT_OFFSET + sizeof(request)];
	struct nlmsghdr outer = { .nlmsg_len = sizeof(message), .nlmsg_type = NLMSG_DONE };
	struct cn_msg inner = { .id = { CN_IDX_PROC, CN_VAL_PROC }, .len = sizeof(request) };

	memcpy(message, &outer, sizeof(outer));
	memcpy(message + NLMSG_HDRLEN, &inner, sizeof(inner));
	memcpy(message + EVENT_OFFSET, &request, sizeof(request));
	return send(fd, message, sizeof(message), 0);
}

/* The kernel answers before send returns, or, from a namespace or without support, never. */
static int take_acknowledgement(int fd)
{
	uint8_t message[MESSAGE_SIZE];
	struct proc_event event;

	while (recv(fd, message, sizeof(message), 0) == (ssize_t)sizeof(message)) {
		memcpy(&event, message + EVENT_OFFSET, sizeof(event));
		if (event.what == PROC_EVENT_NONE)
			return (int)event.event_data.ack.err;
	}
	return ENOTSUP;
}

int connector_open(enum connector_events events, struct error *err)
{
	AUTO_FD int fd =
		socket(PF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_CONNECTOR);
	struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = CN_IDX_PROC };
	uint32_t kinds = PROC_EVENT_EXEC;
	int size = QUEUE_SIZE;

	if (events == CONNECTOR_LIFECYCLE)
		kinds |= PROC_EVENT_FORK | PROC_EVENT_COMM | (uint32_t)PROC_EVENT_EXIT;
	if (fd < 0 || attach_filter(fd, kinds) < 0 ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    send_request(fd, PROC_CN_MCAST_LISTEN) < 0)
		return error_set(err, errno, "open the process connector");
	if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size)) < 0)
		setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size));

	int code = take_acknowledgement(fd);
	return code ? error_set(err, code, "listen to the process connector") : fd_take(&fd);
}

void connector_close(int fd)
{
	if (fd < 0)
		return;
	/* Before Linux 6.6, the kernel goes on making events for a listener that only closed. */
	send_request(fd, PROC_CN_MCAST_IGNORE);
	close(fd);
}

/* Events carry CLOCK_MONOTONIC. Being preempted between the reads only makes this too small. */
static uint64_t time_suspended_ns(void)
{
	int64_t best = 0;

	for (int attempt = 0; attempt < 2; attempt++) {
		uint64_t boot_ns = clock_boot_ns();
		int64_t difference = (int64_t)(boot_ns - clock_ns(CLOCK_MONOTONIC));

		best = MAX(best, difference);
	}
	return (uint64_t)best;
}

static bool translate(const struct proc_event *event, struct fact *fact)
{
	const __typeof__(event->event_data) *data = &event->event_data;

	/* All but a fork start with the same two fields. */
	*fact = (struct fact){
		.time_ns = event->timestamp_ns,
		.reporter = REPORTER_CONNECTOR,
		.tid = data->exec.process_pid,
		.tgid = data->exec.process_tgid,
	};
	switch ((uint32_t)event->what) {
	case PROC_EVENT_FORK:
		fact->kind = FACT_BORN;
		fact->tid = data->fork.child_pid;
		fact->tgid = data->fork.child_tgid;
		fact->ppid = data->fork.parent_tgid;
		return true;
	case PROC_EVENT_COMM:
		fact->kind = FACT_RENAMED;
		fact_set_comm(fact, data->comm.comm);
		return true;
	case PROC_EVENT_EXEC:
		fact->kind = FACT_EXECUTED;
		return true;
	case (uint32_t)PROC_EVENT_EXIT:
		fact->kind = FACT_EXITED;
		return true;
	default:
		return false;
	}
}

size_t connector_receive(int fd, struct fact facts[CONNECTOR_BATCH], bool *has_overflowed)
{
	uint8_t messages[CONNECTOR_BATCH][MESSAGE_SIZE];
	struct sockaddr_nl senders[CONNECTOR_BATCH];
	struct iovec vectors[CONNECTOR_BATCH];
	struct mmsghdr headers[CONNECTOR_BATCH];
	size_t count = 0;
	int received;

	for (size_t i = 0; i < CONNECTOR_BATCH; i++) {
		vectors[i] = (struct iovec){ messages[i], MESSAGE_SIZE };
		headers[i].msg_hdr = (struct msghdr){ .msg_name = &senders[i],
						      .msg_namelen = sizeof(senders[i]),
						      .msg_iov = &vectors[i],
						      .msg_iovlen = 1 };
	}
	while ((received = recvmmsg(fd, headers, CONNECTOR_BATCH, 0, NULL)) < 0 && errno == ENOBUFS)
		*has_overflowed = true;

	uint64_t offset_ns = received > 0 ? time_suspended_ns() : 0;
	for (int i = 0; i < received; i++) {
		struct proc_event event;

		if (senders[i].nl_pid != 0 || headers[i].msg_len < MESSAGE_SIZE)
			continue;
		memcpy(&event, messages[i] + EVENT_OFFSET, sizeof(event));
		event.timestamp_ns += offset_ns;
		count += translate(&event, &facts[count]);
	}
	return count;
}
