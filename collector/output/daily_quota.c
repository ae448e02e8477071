#include "collector/output/daily_quota.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <string.h>
#include <sys/file.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/libc.h"
#include "base/private_dir.h"

#define FILE_NAME "guardrails"
#define NEW_FILE_NAME "guardrails.new"
#define HEADER "tracetap-guardrails"
#define FORMAT_VERSION 1
#define LARGEST_FILE (4 * MIB)
#define WINDOW_S 86400
/* Charges this close share a line, which keeps the file small. */
#define BUCKET_S 600

struct moment {
	char boot_id[40];
	uint64_t uptime_s, unix_s;
};

struct charge {
	uint32_t account;
	uint64_t amount;
	struct moment when;
};

struct quota_file {
	int dir_fd; /* locked */
	struct moment now;
	ARRAY(struct charge) charges;
	unsigned damaged_lines;
};

static void quota_file_cleanup(struct quota_file *file)
{
	fd_cleanup(&file->dir_fd);
	free(file->charges.items);
}

static uint32_t checksum(const char *text, size_t size)
{
	return libdeflate_crc32(0, text, size);
}

static struct moment moment_now(void)
{
	struct moment now = {
		.uptime_s = clock_boot_ns() / NS_PER_S,
		.unix_s = clock_ns(CLOCK_REALTIME) / NS_PER_S,
	};

	if (file_read_into(AT_FDCWD, "/proc/sys/kernel/random/boot_id", now.boot_id, 37) <= 0)
		strcpy(now.boot_id, "unknown"); /* NOLINT(clang-analyzer-security.*): it fits */
	return now;
}

static bool is_this_boot(const struct moment *then, const struct moment *now)
{
	return strcmp(then->boot_id, now->boot_id) == 0 && then->uptime_s <= now->uptime_s;
}

/* Uptime is immune to clock changes. Across a reboot, it is still a lower bound. */
static uint64_t age_s(const struct moment *then, const struct moment *now)
{
	if (is_this_boot(then, now))
		return now->uptime_s - then->uptime_s;
	return MAX(now->uptime_s, now->unix_s > then->unix_s ? now->unix_s - then->unix_s : 0);
}

static bool parse_charge(const char *line, struct charge *charge)
{
	uint32_t sum;
	int summed = 0;

	return sscanf(line, "%" SCNx32 " %" SCNu64 " %39s %" SCNu64 " %" SCNu64 "%n %" SCNx32,
		      &charge->account, &charge->amount, charge->when.boot_id,
		      &charge->when.uptime_s, &charge->when.unix_s, &summed, &sum) == 6 &&
	       sum == checksum(line, summed);
}

static int parse_line(struct quota_file *file, const char *line, struct error *err)
{
	struct charge charge;
	unsigned version;

	if (sscanf(line, HEADER " %u", &version) == 1) {
		if (version > FORMAT_VERSION)
			return error_say(err, EPROTO,
					 "%s/" FILE_NAME " was written by a newer tracetap; "
					 "--reset-guardrails discards it",
					 private_dir_path(PRIVATE_DIR_STATE));
	} else if (!parse_charge(line, &charge)) {
		file->damaged_lines++;
	} else if (age_s(&charge.when, &file->now) < WINDOW_S &&
		   !ARRAY_PUSH(&file->charges, charge)) {
		return error_no_memory(err);
	}
	return 0;
}

static int lock(struct quota_file *file, struct error *err)
{
	file->dir_fd = private_dir_open(PRIVATE_DIR_STATE, err);
	if (file->dir_fd < 0)
		return -err->code;
	if (TEMP_FAILURE_RETRY(flock(file->dir_fd, LOCK_EX)) < 0)
		return error_set(err, errno, "lock %s", private_dir_path(PRIVATE_DIR_STATE));
	return 0;
}

static int load(struct quota_file *file, struct error *err)
{
	AUTO_FREE char *text = NULL;
	ssize_t size = file_read(file->dir_fd, FILE_NAME, LARGEST_FILE, &text);

	file->now = moment_now();
	if (size == -ENOENT)
		return 0;
	if (size < 0)
		return error_set(err, -size, "read %s/" FILE_NAME,
				 private_dir_path(PRIVATE_DIR_STATE));
	/* A torn write can leave NULs, and whole lines after them. */
	for (ssize_t i = 0; i < size; i++)
		if (text[i] == '\0')
			text[i] = '\n';
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
		if (*line && parse_line(file, line, err) < 0)
			return -err->code;
	return 0;
}

static int write_lines(const struct quota_file *file, int fd)
{
	if (dprintf(fd, HEADER " %d\n", FORMAT_VERSION) < 0)
		return -1;
	for (size_t i = 0; i < file->charges.count; i++) {
		const struct charge *charge = &file->charges.items[i];
		char line[128];
		int size = snprintf(line, sizeof(line),
				    "%08" PRIx32 " %" PRIu64 " %s %" PRIu64 " %" PRIu64,
				    charge->account, charge->amount, charge->when.boot_id,
				    charge->when.uptime_s, charge->when.unix_s);

		if (dprintf(fd, "%s %08" PRIx32 "\n", line, checksum(line, size)) < 0)
			return -1;
	}
	return fdatasync(fd);
}

static int save(const struct quota_file *file, struct error *err)
{
	AUTO_FD int fd = openat(file->dir_fd, NEW_FILE_NAME,
				O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (fd < 0 || write_lines(file, fd) < 0 ||
	    renameat(file->dir_fd, NEW_FILE_NAME, file->dir_fd, FILE_NAME) < 0)
		return error_set(err, errno, "write %s/" FILE_NAME,
				 private_dir_path(PRIVATE_DIR_STATE));
	return 0;
}

static void give_back(struct quota_file *file, uint32_t account, uint64_t amount)
{
	for (size_t i = file->charges.count; i-- > 0;) {
		struct charge *charge = &file->charges.items[i];
		uint64_t part = charge->account == account ? MIN(amount, charge->amount) : 0;

		charge->amount -= part;
		amount -= part;
	}
}

static bool add(struct quota_file *file, uint32_t account, uint64_t amount)
{
	for (size_t i = 0; i < file->charges.count; i++) {
		struct charge *charge = &file->charges.items[i];

		if (charge->account == account && is_this_boot(&charge->when, &file->now) &&
		    charge->when.uptime_s / BUCKET_S == file->now.uptime_s / BUCKET_S) {
			charge->amount += amount;
			charge->when = file->now;
			return true;
		}
	}
	return ARRAY_PUSH(&file->charges, (struct charge){ account, amount, file->now });
}

int daily_quota_charge(const char *account, int64_t amount, uint64_t limit,
		       struct daily_quota_balance *balance, struct error *err)
{
	AUTO(quota_file_cleanup) struct quota_file file = { .dir_fd = -1 };
	uint32_t key = checksum(account, strlen(account));
	uint64_t used = 0;

	if (lock(&file, err) < 0 || load(&file, err) < 0)
		return -err->code;
	for (size_t i = 0; i < file.charges.count; i++)
		if (file.charges.items[i].account == key)
			used += file.charges.items[i].amount;
	if (balance)
		*balance = (struct daily_quota_balance){ used, file.damaged_lines };
	if (used >= limit)
		return error_say(err, EDQUOT, "the budget for 24 hours is used up");
	if (amount < 0)
		give_back(&file, key, -amount);
	else if (amount > 0 && !add(&file, key, amount))
		return error_no_memory(err);
	return save(&file, err);
}

int daily_quota_reset(struct error *err)
{
	AUTO(quota_file_cleanup) struct quota_file file = { .dir_fd = -1 };

	return lock(&file, err) ?: save(&file, err);
}
