#include "report/open/server.h"

#include <ctype.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/span.h"

/* Browsers open connections that they never use, so one at a time would not do. */
#define MOST_CLIENTS 16
#define PATIENCE_S 60

static const char relay_page[] =
#include "report/open/relay.html.inc"
	;

struct http_client {
	size_t size;
	char request[8 * KIB];
};

static int listen_on(uint16_t *port)
{
	struct sockaddr_in address = { AF_INET, htons(*port), { htonl(INADDR_LOOPBACK) } };
	socklen_t size = sizeof(address);
	AUTO_FD int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, MOST_CLIENTS) < 0 ||
	    getsockname(fd, (struct sockaddr *)&address, &size) < 0)
		return -errno;
	*port = ntohs(address.sin_port);
	return fd_take(&fd);
}

int trace_server_start(struct trace_server *server, int trace_fd, const char *name,
		       struct error *err)
{
	uint64_t secret[2];
	struct stat status;

	*server = (struct trace_server){ -1, trace_fd, 0, UI_PORT };
	if (fstat(trace_fd, &status) < 0 || getentropy(secret, sizeof(secret)) < 0)
		return error_set(err, errno, "prepare to serve the trace");
	server->trace_size = (uint64_t)status.st_size;

	int start = snprintf(server->path, sizeof(server->path), "/%016" PRIx64 "%016" PRIx64 "/",
			     secret[0], secret[1]);
	for (size_t i = 0; name[i] && i < 100; i++)
		server->path[(size_t)start + i] =
			isalnum((unsigned char)name[i]) || strchr(".-", name[i]) ? name[i] : '_';
	server->listener = listen_on(&server->port);
	if (server->listener == -EADDRINUSE) {
		server->port = 0;
		server->listener = listen_on(&server->port);
	}
	return server->listener < 0 ? error_set(err, -server->listener, "listen on 127.0.0.1") : 0;
}

void trace_server_stop(struct trace_server *server)
{
	fd_cleanup(&server->listener);
}

static bool send_all(int fd, struct span bytes)
{
	while (bytes.size) {
		ssize_t sent = send(fd, bytes.data, bytes.size, MSG_NOSIGNAL);

		if (sent < 0 && errno != EINTR)
			return false;
		if (sent > 0)
			bytes = span_of(bytes.data + sent, bytes.size - (size_t)sent);
	}
	return true;
}

static bool send_head(int fd, const char *status, const char *type, uint64_t size)
{
	char head[512];

	snprintf(head, sizeof(head),
		 "HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %" PRIu64 "\r\n"
		 "Access-Control-Allow-Origin: " UI_ORIGIN "\r\n"
		 "Access-Control-Allow-Private-Network: true\r\n"
		 "Cache-Control: no-store\r\nReferrer-Policy: no-referrer\r\nConnection: "
		 "close\r\n\r\n",
		 status, type, size);
	return send_all(fd, span_of_text(head));
}

/* 1 if the client took it all, 0 if it gave up, or else an error. */
static int send_trace(const struct trace_server *server, int fd, struct error *err)
{
	uint8_t bytes[64 * KIB];

	for (uint64_t at = 0; at < server->trace_size;) {
		ssize_t got = pread(server->trace_fd, bytes,
				    MIN(sizeof(bytes), server->trace_size - at), (off_t)at);

		if (got <= 0)
			return got ? error_set(err, errno, "read the trace")
				   : error_say(err, EIO,
					       "the trace shrank while it was being served");
		if (!send_all(fd, span_of(bytes, (size_t)got)))
			return 0;
		at += (uint64_t)got;
	}
	/* A client that closes with bytes unread resets the connection. */
	shutdown(fd, SHUT_WR);
	return recv(fd, bytes, sizeof(bytes), 0) >= 0 || errno == EAGAIN;
}

static bool asks_for(const struct trace_server *server, const char *target, const char *suffix)
{
	size_t size = strlen(server->path);
	unsigned difference = strcspn(target, " ?") != size + strlen(suffix);

	if (difference)
		return false;
	/* The time that this takes must not tell how much of the secret is right. */
	for (size_t i = 0; i < size; i++)
		difference |= (unsigned)(target[i] ^ server->path[i]);
	return !difference && strncmp(target + size, suffix, strlen(suffix)) == 0;
}

/* Returns as send_trace does. */
static int answer(const struct trace_server *server, int fd, const char *request, struct error *err)
{
	const char *target = strchr(request, ' ') ? strchr(request, ' ') + 1 : "";
	bool is_get = span_starts_with(span_of_text(request), "GET ");
	bool is_head = span_starts_with(span_of_text(request), "HEAD ");
	struct timeval patience = { PATIENCE_S };

	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	if (is_get && asks_for(server, target, "/relay")) {
		if (send_head(fd, "200 OK", "text/html; charset=utf-8", strlen(relay_page)))
			send_all(fd, span_of_text(relay_page));
	} else if (!asks_for(server, target, "")) {
		send_head(fd, "404 Not Found", "text/plain", 0);
	} else if (!is_get && !is_head) {
		send_head(fd,
			  span_starts_with(span_of_text(request), "OPTIONS ")
				  ? "200 OK"
				  : "405 Method Not Allowed",
			  "text/plain", 0);
	} else if (send_head(fd, "200 OK", "application/octet-stream", server->trace_size) &&
		   is_get) {
		return send_trace(server, fd, err);
	}
	return 0;
}

/* Closes the connection unless its request is still on the way. */
static int serve_client(const struct trace_server *server, int *fd, struct http_client *client,
			struct error *err)
{
	ssize_t got = recv(*fd, client->request + client->size,
			   sizeof(client->request) - 1 - client->size, MSG_DONTWAIT);
	int result = 0;

	if (got > 0) {
		client->size += (size_t)got;
		client->request[client->size] = '\0';
		if (!strstr(client->request, "\r\n\r\n") &&
		    client->size < sizeof(client->request) - 1)
			return 0;
		result = answer(server, *fd, client->request, err);
	}
	fd_cleanup(fd);
	return result;
}

/* A free place, or else each of the others in turn. */
static size_t place_for_client(const struct pollfd *fds, size_t last)
{
	for (size_t i = 1; i <= MOST_CLIENTS; i++)
		if (fds[(last + i) % MOST_CLIENTS].fd < 0)
			return (last + i) % MOST_CLIENTS;
	return (last + 1) % MOST_CLIENTS;
}

int trace_server_run(const struct trace_server *server, struct error *err)
{
	AUTO_FREE struct http_client *clients = calloc(MOST_CLIENTS, sizeof(*clients));
	struct pollfd fds[MOST_CLIENTS + 1];
	size_t place = 0;
	int result = 0;

	if (!clients)
		return error_no_memory(err);
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		fds[i] = (struct pollfd){ i < MOST_CLIENTS ? -1 : server->listener, POLLIN };
	while (!result) {
		if (poll(fds, ARRAY_SIZE(fds), -1) < 0) {
			result = errno == EINTR ? 0 : error_set(err, errno, "wait for the browser");
			continue;
		}
		for (size_t i = 0; i < MOST_CLIENTS && !result; i++)
			if (fds[i].revents)
				result = serve_client(server, &fds[i].fd, &clients[i], err);
		if (!fds[MOST_CLIENTS].revents)
			continue;
		place = place_for_client(fds, place);
		fd_cleanup(&fds[place].fd);
		fds[place].fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
		clients[place].size = 0;
	}
	for (size_t i = 0; i < MOST_CLIENTS; i++)
		fd_cleanup(&fds[i].fd);
	return MIN(result, 0);
}
