#include "tests/support/test.h"

#include <errno.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/mount.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "tests/support/shell.h"

#define LONGEST_WAIT_MS 60000

void *test_keep(void *memory)
{
	/* Reachable from here, so the leak checker reports only the product's leaks. */
	static ARRAY(void *) kept;

	if (!memory || !ARRAY_PUSH(&kept, memory))
		abort();
	return memory;
}

char *test_format(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		abort();
	va_end(args);
	return test_keep(text);
}

char *test_read_file(const char *path, size_t *size)
{
	char *text = NULL;
	ssize_t length = file_read(AT_FDCWD, path, SIZE_MAX, &text);

	ck_assert_msg(length >= 0, "read %s: %s", path, strerror(-length));
	if (size)
		*size = length;
	return test_keep(text);
}

void test_write_bytes(const char *path, const void *data, size_t size)
{
	AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	int result = fd < 0 ? -errno : file_write_all(fd, data, size);

	ck_assert_msg(result == 0, "write %s: %s", path, strerror(-result));
}

void test_write_file(const char *path, const char *text)
{
	test_write_bytes(path, text, strlen(text));
}

const char *test_source_path(const char *relative)
{
	return test_format("%s/%s", getenv("TEST_CHECKOUT"), relative);
}

const char *test_shared_path(const char *relative)
{
	const char *path = test_source_path(test_format("../shared/%s", relative));

	if (access(path, F_OK) < 0)
		test_skip("../shared/%s is absent", relative);
	return path;
}

void test_need_program(const char *name)
{
	if (shell("command -v %s", name).status != 0)
		test_skip("%s is not on PATH", name);
}

void test_need_kernel(void)
{
	if (geteuid() != 0)
		test_skip("needs root");
	if (unshare(CLONE_NEWNS) < 0 || mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) < 0)
		test_skip("no mount namespace: %s", strerror(errno));
	if (access(TEST_TRACEFS "/trace", F_OK) < 0 &&
	    mount("tracefs", TEST_TRACEFS, "tracefs", 0, NULL) < 0)
		test_skip("no tracefs: %s", strerror(errno));
}

void test_need_guest(void)
{
	if (!getenv("TEST_IN_GUEST"))
		test_skip("runs under `make test-guest`");
	test_need_kernel();
}

uint64_t test_random(uint64_t *state)
{
	/* SplitMix64 */
	uint64_t value = *state += 0x9e3779b97f4a7c15;

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

void test_pause(int waited_ms, const char *condition, const char *file, int line)
{
	ck_assert_msg(waited_ms < LONGEST_WAIT_MS, "%s:%d: gave up waiting for %s", file, line,
		      condition);
	usleep(10 * 1000);
}

const char *test_getenv(const char *name)
{
	const char *value = getenv(name);

	ck_assert_msg(value, "%s is not set", name);
	return value;
}
