#include "collector/output/series.h"

#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "protos/wire.h"

#define TIME_LETTERS "YymdjHMSFTs"
#define MARK_KEY "tracetap.series"
/* Where snapshots and final traces have the same kind of name. */
#define SNAPSHOT_MARK "/snapshot"
#define MARK_ROOM (2 * NAME_MAX + 128)
#define MOST_NAME_TRIES 10000

struct member {
	uint64_t number;
	bool is_snapshot, is_partial;
	char name[NAME_MAX + 1];
};

typedef ARRAY(struct member) member_list;

static bool is_time_pattern(const char *at)
{
	return at[0] == '%' && at[1] && strchr(TIME_LETTERS, at[1]);
}

bool series_is_timed(const char *path)
{
	for (const char *at = file_name_of(path); *at; at++)
		if (is_time_pattern(at))
			return true;
	return false;
}

/* Any other % stands for itself, so that an ordinary name with one keeps working. */
static void expand_times(const char *pattern, char *name, size_t size)
{
	time_t now = time(NULL);
	struct tm local;
	size_t used = 0;

	localtime_r(&now, &local);
	for (const char *at = pattern; *at && used + 1 < size; at++) {
		if (!is_time_pattern(at)) {
			name[used++] = *at;
			continue;
		}
		const char format[] = { '%', *++at, '\0' };
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
		used += strftime(name + used, size - used, format, &local);
#pragma GCC diagnostic pop
	}
	name[used] = '\0';
}

static void make_path(const struct series *series, const uint64_t *number, char *path)
{
	const char *pattern = file_name_of(series->pattern);
	char *out = mempcpy(path, series->pattern, pattern - series->pattern);
	size_t room = PATH_MAX - (out - path);
	char name[NAME_MAX + 1];

	expand_times(pattern, name, sizeof(name));
	const char *extension = strrchr(name + 1, '.') ?: strchr(name, '\0');
	if (!number)
		snprintf(out, room, "%s", name);
	else if (series->numbering == SERIES_AT_END)
		snprintf(out, room, "%s.%" PRIu64, name, *number);
	else
		snprintf(out, room, "%.*s.%06" PRIu64 "%s", (int)(extension - name), name, *number,
			 extension);
}

/* The mark is a trace attribute with the value "PATTERN/NAME/NUMBER", and SNAPSHOT_MARK. */
static int write_mark(const struct series *series, uint64_t number, bool is_snapshot,
		      const struct target *target)
{
	char value[2 * NAME_MAX + 48];
	uint8_t mark[MARK_ROOM];

	snprintf(value, sizeof(value), "%.255s/%.255s/%" PRIu64 "%s", file_name_of(series->pattern),
		 file_name_of(target->path), number, is_snapshot ? SNAPSHOT_MARK : "");
	uint8_t *packet = wire_begin(mark, FIELD_Trace_packet, 2);
	uint8_t *list = wire_begin(packet, FIELD_TracePacket_trace_attributes, 2);
	uint8_t *entry = wire_begin(list, FIELD_TraceAttributes_attribute, 2);
	uint8_t *end = wire_put_bytes(entry, FIELD_TraceAttributes_Attribute_key, MARK_KEY,
				      strlen(MARK_KEY));
	end = wire_put_bytes(end, FIELD_TraceAttributes_Attribute_string_value, value,
			     strlen(value));
	wire_end(entry, end, 2);
	wire_end(list, end, 2);
	end = wire_put_number(end, FIELD_TracePacket_trusted_packet_sequence_id, 1);
	wire_end(packet, end, 2);
	return file_write_all(target->fd, mark, end - mark) ?: end - mark;
}

static bool read_mark(int fd, char *value, size_t size)
{
	uint8_t head[MARK_ROOM];
	ssize_t got = read(fd, head, sizeof(head));
	struct span rest = span_of(head, MAX(got, 0));
	struct wire_field packet;

	if (!wire_take_field(&rest, &packet))
		return false;
	struct span list = wire_find(packet.bytes, FIELD_TracePacket_trace_attributes).bytes;
	struct span entry = wire_find(list, FIELD_TraceAttributes_attribute).bytes;
	struct span text = wire_find(entry, FIELD_TraceAttributes_Attribute_string_value).bytes;
	if (!span_is(wire_find(entry, FIELD_TraceAttributes_Attribute_key).bytes, MARK_KEY) ||
	    !text.size)
		return false;
	snprintf(value, size, "%.*s", (int)text.size, text.data);
	return true;
}

static bool is_regular_file(int dir_fd, const char *name)
{
	struct stat status;

	return fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode);
}

static bool read_member(const struct series *series, int dir_fd, struct member *member)
{
	const char *pattern = file_name_of(series->pattern);
	char value[MARK_ROOM];
	char *rest = value;

	if (strncmp(member->name, pattern, strcspn(pattern, "%.")) != 0 ||
	    !is_regular_file(dir_fd, member->name))
		return false;
	AUTO_FD int fd =
		openat(dir_fd, member->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	/* A writer holds the lock. What a killed one left counts as a member. */
	if (fd < 0 || (flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK) ||
	    !read_mark(fd, value, sizeof(value)))
		return false;

	const char *marked_pattern = strsep(&rest, "/");
	const char *marked_name = strsep(&rest, "/");
	if (!rest || strcmp(marked_pattern, pattern) != 0 ||
	    !span_starts_with(span_of_text(member->name), marked_name))
		return false;
	const char *suffix = member->name + strlen(marked_name);
	member->number = strtoull(rest, &rest, 10);
	member->is_snapshot = strcmp(rest, SNAPSHOT_MARK) == 0;
	member->is_partial = *suffix;
	return !*suffix || strcmp(suffix, TARGET_PARTIAL_SUFFIX) == 0;
}

static int newest_first(const void *a, const void *b)
{
	uint64_t left = ((const struct member *)a)->number;
	uint64_t right = ((const struct member *)b)->number;

	return (left < right) - (left > right);
}

static DIR *list_members(const struct series *series, member_list *members)
{
	AUTO_FREE char *path =
		strndup(series->pattern, file_name_of(series->pattern) - series->pattern);
	DIR *dir = path ? opendir(path) : NULL;

	for (struct dirent *entry; dir && (entry = readdir(dir));) {
		struct member member;

		snprintf(member.name, sizeof(member.name), "%s", entry->d_name);
		/* A member left out for want of memory is merely kept longer. */
		if (read_member(series, dirfd(dir), &member) && !ARRAY_PUSH(members, member))
			break;
	}
	if (members->count)
		qsort(members->items, members->count, sizeof(struct member), newest_first);
	return dir;
}

void series_init(struct series *series, const char *pattern, enum series_numbering numbering,
		 unsigned keep)
{
	*series = (struct series){ .numbering = numbering,
				   .keep = keep,
				   .lock = PTHREAD_MUTEX_INITIALIZER };
	snprintf(series->pattern, sizeof(series->pattern), "%s", pattern);
}

/* Not before it is needed: most recordings never add to their series. */
static uint64_t first_number(struct series *series)
{
	pthread_mutex_lock(&series->lock);
	if (!series->has_looked_back) {
		member_list members = { 0 };
		AUTO_DIR DIR *dir = list_members(series, &members);

		series->first_number = members.count ? members.items[0].number + 1 : 0;
		series->has_looked_back = true;
		free(members.items);
	}
	pthread_mutex_unlock(&series->lock);
	return series->first_number;
}

static int create_unless_taken(struct target *target)
{
	struct stat status;

	snprintf(target->temporary, sizeof(target->temporary), "%.*s" TARGET_PARTIAL_SUFFIX,
		 (int)(PATH_MAX - sizeof(TARGET_PARTIAL_SUFFIX)), target->path);
	target->fd = open(target->temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (target->fd < 0) {
		*target->temporary = '\0';
		return -errno;
	}
	/* In this order, a name that another piece is taking right now is seen in either form. */
	if (lstat(target->path, &status) == 0) {
		target_close(target, false);
		return -EEXIST;
	}
	flock(target->fd, LOCK_EX);
	return 0;
}

int series_open(struct series *series, uint64_t ordinal, bool is_snapshot, struct target *target,
		struct error *err)
{
	uint64_t number = first_number(series) + ordinal;
	int result = -EEXIST;

	*target = TARGET_INIT;
	target->no_clobber = true;
	target_make_directories(series->pattern);
	if (series_is_timed(series->pattern)) {
		make_path(series, NULL, target->path);
		result = create_unless_taken(target);
	}
	for (int tries = 0; result == -EEXIST && tries < MOST_NAME_TRIES; tries++) {
		make_path(series, &(uint64_t){ number + series->names_skipped }, target->path);
		result = create_unless_taken(target);
		series->names_skipped += result == -EEXIST;
	}
	if (result == 0)
		result = write_mark(series, number,
				    is_snapshot && series->numbering != SERIES_AT_END, target);
	return result < 0 ? error_set(err, -result, "create %s", target->path) : result;
}

void series_prune(const struct series *series)
{
	member_list members = { 0 };
	unsigned newer[2][2] = { 0 }; /* by is_snapshot and is_partial */

	if (!series->keep)
		return;
	AUTO_DIR DIR *dir = list_members(series, &members);
	for (size_t i = 0; dir && i < members.count; i++) {
		const struct member *member = &members.items[i];
		unsigned *newer_of_its_kind = newer[member->is_snapshot];

		if (newer_of_its_kind[false] >= series->keep ||
		    newer_of_its_kind[member->is_partial]++ >= series->keep)
			unlinkat(dirfd(dir), member->name, 0);
	}
	free(members.items);
}
