#include "collector/session/size_limit.h"

#define LAST_STRETCH (2 * MIB)

static uint64_t usual_tail_room(uint64_t limit_bytes)
{
	return MIN(MAX(limit_bytes / 16, LEAST_TAIL_ROOM), 256 * KIB);
}

struct size_limit size_limit_of(uint64_t bytes, bool rotates, bool compresses)
{
	return (struct size_limit){ bytes, rotates, compresses, usual_tail_room(bytes) };
}

/* What that many bytes of the piece's names take in its file. */
static double stored_size(const struct file_contents *contents, struct output_status status,
			  uint64_t names)
{
	if (status.backlog || !contents->name_bytes)
		return (double)names;
	return (double)names * (double)(status.bytes - status.data_bytes) /
	       (double)contents->name_bytes;
}

/* How much more of the piece is new than repeated. */
static double surplus_of(const struct file_contents *contents, struct output_status status)
{
	return (double)(status.bytes + status.backlog) -
	       2 * stored_size(contents, status, contents->repeated_bytes);
}

/* The next piece may repeat all names of this one, and the series must stay mostly new. */
static bool can_afford_cut(const struct size_limit *limit, const struct file_contents *contents,
			   struct output_status status)
{
	double surplus = surplus_of(contents, status);

	return surplus >= 0 &&
	       limit->surplus + surplus >= stored_size(contents, status, contents->name_bytes);
}

enum size_verdict size_limit_judge(const struct size_limit *limit,
				   const struct file_contents *contents,
				   struct output_status status, uint64_t size, uint64_t names_held)
{
	uint64_t tail_room = MIN(limit->tail_room + names_held, limit->bytes / 2);

	if (!limit->bytes || (limit->rotates && !contents->has_data))
		return SIZE_FITS;
	if (limit->rotates && contents->lacks_names && status.bytes >= contents->describe_at)
		return SIZE_AWAITS_NAMES;
	if (status.bytes + status.backlog + size + tail_room <= limit->bytes)
		return SIZE_FITS;
	if (status.backlog && limit->compresses)
		return SIZE_AWAITS_OUTPUT;
	return limit->rotates && !can_afford_cut(limit, contents, status) ? SIZE_FITS
									  : SIZE_IS_REACHED;
}

bool size_limit_is_near(const struct size_limit *limit, struct output_status status, uint64_t size)
{
	return limit->bytes && !limit->rotates &&
	       status.bytes + status.backlog + size + MIN(limit->bytes / 2, LAST_STRETCH) >
		       limit->bytes;
}

void size_limit_charge_names(struct size_limit *limit, struct file_contents *contents,
			     uint64_t size, uint64_t all_name_bytes)
{
	uint64_t new_bytes = MIN(size, all_name_bytes - MIN(all_name_bytes, limit->names_charged));

	limit->names_charged += new_bytes;
	contents->name_bytes += size;
	contents->repeated_bytes += size - new_bytes;
}

void size_limit_note_described(const struct size_limit *limit, struct file_contents *contents,
			       uint64_t file_bytes)
{
	contents->lacks_names = false;
	contents->describe_at = file_bytes + limit->bytes / 4;
}

void size_limit_note_closed(struct size_limit *limit, const struct file_contents *contents,
			    struct output_status status, uint64_t tail_size)
{
	limit->tail_room =
		MAX(usual_tail_room(limit->bytes), MIN(tail_size * 9 / 8, limit->bytes / 4));
	limit->surplus += MAX(surplus_of(contents, status), 0);
}
