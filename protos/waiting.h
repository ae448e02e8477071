/*
 * How a recorder that starts finds the programs that wait for one. Each of them holds a datagram
 * socket with an abstract name, which the recorder sees in /proc/net/unix and sends a byte to.
 * The name says which producer socket the program waits for. Needs only libc.
 */
#pragma once

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "protos/shared_memory.h"

#define WAITING_PREFIX "@tracetap-waiting-"

/*
 * Either is enough for a match. The directory may not exist yet, and a container may have it under
 * another path.
 */
struct waiting_keys {
	uint64_t path, directory;
};

/* FNV-1a. */
static inline uint64_t waiting_hash(uint64_t hash, const char *text)
{
	for (hash ^= UINT64_C(0xcbf29ce484222325); *text; text++)
		hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
	return hash;
}

static inline struct waiting_keys waiting_keys_of(const char *path)
{
	/* Making or removing /run/perfetto moves the standard socket, so those two are one. */
	uint64_t by_path = waiting_hash(
		0, strcmp(path, PRODUCER_SOCKET_IN_TMP) == 0 ? PRODUCER_SOCKET_IN_RUN : path);
	const char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;
	char directory[sizeof(((struct sockaddr_un *)0)->sun_path) + 2];
	struct stat status;

	snprintf(directory, sizeof(directory), "%.*s.", (int)(name - path), path);
	if (path[0] == '@' || stat(directory, &status) < 0)
		return (struct waiting_keys){ by_path, by_path };

	uint64_t by_directory =
		waiting_hash((uint64_t)status.st_dev << 44 ^ (uint64_t)status.st_ino << 8, name);
	return (struct waiting_keys){ path[0] == '/' ? by_path : by_directory, by_directory };
}

/* `unique` tells the programs apart. */
static inline socklen_t waiting_address(struct sockaddr_un *address, struct waiting_keys keys,
					uint64_t unique)
{
	char name[sizeof(address->sun_path)];

	snprintf(name, sizeof(name), WAITING_PREFIX "%" PRIx64 "-%" PRIx64 "-%" PRIx64, keys.path,
		 keys.directory, unique);
	return producer_socket_address(address, name);
}

/* `name` begins with WAITING_PREFIX. */
static inline bool waiting_name_matches(const char *name, struct waiting_keys keys)
{
	char *rest;

	return strtoull(name + strlen(WAITING_PREFIX), &rest, 16) == keys.path ||
	       (*rest == '-' && strtoull(rest + 1, NULL, 16) == keys.directory);
}
