#include "collector/output/trace_sink.h"

#include <poll.h>
#include <sys/uio.h>

#include "base/cleanup.h"
#include "base/units.h"
#include "collector/output/daily_quota.h"
#include "protos/wire.h"

/* A stream charges the budget ahead in this many steps, so that kill -9 never writes for free. */
#define BUDGET_STEPS 32
#define MOST_JOINED_ITEMS 8

static size_t whole_packets(struct span packets, size_t limit)
{
	struct span rest = span_of(packets.data, MIN(packets.size, limit));
	struct wire_field packet;

	while (wire_take_field(&rest, &packet))
		;
	return rest.data - packets.data;
}

/* Goes on after `done` bytes, and returns the new count. If that is short, errno says why. */
static size_t write_out(struct trace_sink *sink, struct span bytes, size_t done)
{
	struct pollfd writable = { .fd = sink->target.fd, .events = POLLOUT };

	while (done < bytes.size) {
		if (sink->is_abandoned) {
			errno = ECANCELED;
			break;
		}
		ssize_t wrote = write(sink->target.fd, bytes.data + done, bytes.size - done);
		if (wrote >= 0)
			done += wrote;
		else if (errno == EAGAIN) /* an inherited stdout may be non-blocking */
			poll(&writable, 1, -1);
		else if (errno != EINTR)
			break;
	}
	sink->bytes += done;
	sink->credit -= MIN(sink->credit, done);
	if (done == bytes.size)
		write_behind_follow(&sink->write_behind, sink->target.fd, sink->bytes);
	return done;
}

static int write_packets(struct trace_sink *sink, struct span packets, size_t done,
			 struct error *err)
{
	done = write_out(sink, packets, done);
	if (done == packets.size)
		return 0;
	error_set(err, errno, "write %s", sink->target.path);

	size_t torn = done - whole_packets(packets, done);
	off_t end = lseek(sink->target.fd, 0, SEEK_CUR);
	if (end >= 0 && ftruncate(sink->target.fd, end - torn) == 0)
		sink->bytes -= torn;
	return -err->code;
}

static int copy_prefix(struct trace_sink *sink, struct error *err)
{
	uint8_t chunk[64 * KIB];

	for (uint64_t at = 0; at < sink->options.prefix_size;) {
		size_t wanted = MIN(sizeof(chunk), sink->options.prefix_size - at);
		ssize_t got = pread(sink->options.prefix_fd, chunk, wanted, at);

		if (got <= 0)
			return error_set(err, got ? errno : ENODATA, "read the streamed file");
		if (write_out(sink, span_of(chunk, got), 0) < (size_t)got)
			return error_set(err, errno, "write %s", sink->target.path);
		at += got;
	}
	sink->events = sink->options.prefix_events;
	return 0;
}

static int charge(struct trace_sink *sink, uint64_t amount, uint64_t limit, struct error *err)
{
	int result = daily_quota_charge(DAILY_QUOTA_BYTES, amount, limit, NULL, err);

	if (result == 0)
		sink->credit += amount;
	if (result == -EDQUOT)
		error_wrap(err, "max_upload_per_day_bytes (%s)", units_size(limit).text);
	return result;
}

static int open_target(struct trace_sink *sink, struct error *err)
{
	if (sink->options.target)
		return target_open(&sink->target, err);

	int size = series_open(sink->options.series, sink->series_ordinal,
			       sink->options.is_snapshot, &sink->target, err);
	sink->bytes = MAX(size, 0);
	return MIN(size, 0);
}

int trace_sink_open(struct trace_sink *sink, struct error *err)
{
	const struct output_options *options = &sink->options;

	if (options->compression.codec != CODEC_NONE) {
		sink->compressor = compressor_new(options->compression, err);
		if (!sink->compressor)
			return -err->code;
	}
	if (options->daily_budget && options->known_size &&
	    charge(sink, options->known_size, options->daily_budget, err) < 0)
		return -err->code;
	if (open_target(sink, err) < 0 ||
	    (options->publish_at_once && target_publish(&sink->target, err) < 0))
		return -err->code;
	if (options->is_durable)
		target_sync_name(&sink->target);
	return copy_prefix(sink, err);
}

/* Sets is_over_budget when data can no longer be paid for. A file's frame always is. */
static int pay_for(struct trace_sink *sink, size_t size, bool is_data, struct error *err)
{
	uint64_t budget = sink->options.daily_budget;

	if (!budget || sink->credit >= size)
		return 0;

	uint64_t amount = MAX(size - sink->credit, is_data ? budget / BUDGET_STEPS : 0);
	int result = charge(sink, amount, is_data ? budget : DAILY_QUOTA_NO_LIMIT, err);
	sink->is_over_budget |= result == -EDQUOT;
	return result == -EDQUOT ? 0 : result;
}

static int write_item(struct trace_sink *sink, const struct sink_item *item, size_t done,
		      struct error *err)
{
	struct span packets = span_of(item->slice.block->data, item->slice.size);
	bool is_data = item->is_data;
	uint64_t limit = sink->options.size_limit;

	if (sink->was_cut)
		return 0;
	if (sink->compressor)
		packets = compressor_run(sink->compressor, packets);
	if (limit && sink->bytes + packets.size > limit) {
		packets.size = whole_packets(packets, limit - MIN(limit, sink->bytes));
		sink->was_cut = true;
	}
	if (!(is_data && sink->is_over_budget) && pay_for(sink, packets.size, is_data, err) < 0)
		return -err->code;
	if (is_data && sink->is_over_budget)
		return 0;
	if (write_packets(sink, packets, done, err) < 0)
		return -err->code;
	sink->data_bytes += is_data ? packets.size : 0;
	sink->events += item->slice.events;
	return 0;
}

static int sync_file(struct trace_sink *sink, struct error *err)
{
	/* A pipe or a socket gives EINVAL. */
	if (sink->bytes > sink->synced_bytes && fdatasync(sink->target.fd) < 0 && errno != EINVAL)
		return error_set(err, errno, "write %s", sink->target.path);
	sink->synced_bytes = sink->bytes;
	return 0;
}

/* The page cache takes one long write for less, but a slow pipe or snapshot would look stalled. */
static bool can_join_items(const struct trace_sink *sink)
{
	return !sink->target.is_direct && !sink->options.is_snapshot && !sink->compressor &&
	       !sink->options.size_limit && !sink->options.daily_budget;
}

int trace_sink_take(struct trace_sink *sink, const struct sink_item *items, size_t count,
		    struct error *err)
{
	struct iovec vectors[MOST_JOINED_ITEMS];
	size_t most = can_join_items(sink) ? MIN(count, MOST_JOINED_ITEMS) : 1;
	int joined = 0;

	if (!items->slice.block)
		return sync_file(sink, err) ?: 1;
	if (target_check_size(&sink->target, sink->bytes, err) < 0)
		return -err->code;
	for (const struct sink_item *item = items; item < items + most && item->slice.block; item++)
		vectors[joined++] = (struct iovec){ item->slice.block->data, item->slice.size };

	/* What this leaves is written item by item, which meets any failure again. */
	ssize_t wrote = joined > 1 ? writev(sink->target.fd, vectors, joined) : 0;
	size_t ahead = (size_t)MAX(wrote, 0);
	for (int i = 0; i < joined; i++) {
		size_t done = MIN(ahead, items[i].slice.size);

		if (write_item(sink, &items[i], done, err) < 0)
			return -err->code;
		ahead -= done;
	}
	return joined;
}

int trace_sink_close(struct trace_sink *sink, bool failed, struct error *err)
{
	struct error ignored;

	write_behind_end(&sink->write_behind);
	if (!sink->is_discarded)
		failed = failed || target_check_size(&sink->target, sink->bytes, err) < 0 ||
			 (sink->options.is_durable && sync_file(sink, err) < 0) ||
			 target_complete(&sink->target, err) < 0;
	bool is_kept = target_close(&sink->target, !sink->is_discarded);
	if (sink->options.prefix_size)
		close(sink->options.prefix_fd);
	compressor_free(TAKE(sink->compressor));
	if (sink->credit)
		daily_quota_charge(DAILY_QUOTA_BYTES, -(int64_t)sink->credit, DAILY_QUOTA_NO_LIMIT,
				   NULL, &ignored);
	if (!failed && !sink->options.target)
		series_prune(sink->options.series);
	if (failed && sink->bytes && is_kept)
		error_say(err, err->code, "%s; %s is kept in %s", err->text,
			  units_size(sink->bytes).text, sink->target.path);
	return failed ? -err->code : 0;
}
