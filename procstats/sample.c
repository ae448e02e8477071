#include "procstats/sample.h"

#include "procstats/proc.h"

#define FIELD(name) FIELD_ProcessStats_Process_##name

enum {
	OOM_SCORE,
	USER_TIME,
	KERNEL_TIME,
	DMABUF,
	FIRST_KEYED
};

const struct counter counters[COUNTER_COUNT] = {
	[OOM_SCORE] = { FIELD(oom_score_adj), COUNTERS_MEMORY },
	[USER_TIME] = { FIELD(runtime_user_mode), COUNTERS_RUNTIME },
	[KERNEL_TIME] = { FIELD(runtime_kernel_mode), COUNTERS_RUNTIME },
	[DMABUF] = { FIELD(dmabuf_rss_kb), COUNTERS_DMABUF },
	{ FIELD(vm_size_kb), COUNTERS_MEMORY, "\nVmSize:" },
	{ FIELD(vm_locked_kb), COUNTERS_MEMORY, "\nVmLck:" },
	{ FIELD(vm_hwm_kb), COUNTERS_MEMORY, "\nVmHWM:" },
	{ FIELD(vm_rss_kb), COUNTERS_MEMORY, "\nVmRSS:" },
	{ FIELD(rss_anon_kb), COUNTERS_MEMORY, "\nRssAnon:" },
	{ FIELD(rss_file_kb), COUNTERS_MEMORY, "\nRssFile:" },
	{ FIELD(rss_shmem_kb), COUNTERS_MEMORY, "\nRssShmem:" },
	{ FIELD(vm_swap_kb), COUNTERS_MEMORY, "\nVmSwap:" },
	{ FIELD(smr_rss_kb), COUNTERS_SMAPS, "\nRss:" },
	{ FIELD(smr_pss_kb), COUNTERS_SMAPS, "\nPss:" },
	{ FIELD(smr_pss_anon_kb), COUNTERS_SMAPS, "\nPss_Anon:" },
	{ FIELD(smr_pss_file_kb), COUNTERS_SMAPS, "\nPss_File:" },
	{ FIELD(smr_pss_shmem_kb), COUNTERS_SMAPS, "\nPss_Shmem:" },
	{ FIELD(smr_swap_pss_kb), COUNTERS_SMAPS, "\nSwapPss:" },
};

static void set(struct sample *sample, unsigned counter, int64_t value)
{
	sample->values[counter] = value;
	sample->present |= 1U << counter;
}

static void set_keyed(struct sample *sample, enum counter_group group, const char *text)
{
	for (unsigned i = FIRST_KEYED; i < COUNTER_COUNT; i++) {
		const char *value =
			counters[i].group == group ? proc_find_value(text, counters[i].key) : NULL;

		if (value)
			set(sample, i, strtoll(value, NULL, 10));
	}
}

bool sample_read(int proc_root, unsigned groups, struct sample *sample)
{
	char text[PROC_TEXT_SIZE];
	struct proc_times times;

#define READ(name) proc_read_file(proc_root, sample->pid, name, text, sizeof(text))
	if (groups & COUNTERS_RUNTIME && READ("stat") && proc_parse_stat(text, &times)) {
		set(sample, USER_TIME, (int64_t)times.user_ns);
		set(sample, KERNEL_TIME, (int64_t)times.kernel_ns);
	}
	if (!(groups & COUNTERS_MEMORY) || !READ("status") || !proc_find_value(text, "\nVmSize:"))
		return false;
	proc_parse_name(text, sample->comm, sizeof(sample->comm));
	set_keyed(sample, COUNTERS_MEMORY, text);
	if (READ("oom_score_adj"))
		set(sample, OOM_SCORE, strtoll(text, NULL, 10));
	if (groups & COUNTERS_SMAPS && READ("smaps_rollup"))
		set_keyed(sample, COUNTERS_SMAPS, text);
	if (groups & COUNTERS_DMABUF && READ("dmabuf_rss"))
		set(sample, DMABUF, strtoll(text, NULL, 10) / 1024);
#undef READ
	return true;
}
