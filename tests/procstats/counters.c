#include <unistd.h>

#include "procstats/proc.h"
#include "tests/procstats/fake.h"
#include "tests/support/test.h"

#define MEMORY "VmSize:\t 5000 kB\nVmLck:\t 1 kB\nVmHWM:\t 900 kB\nRssAnon:\t 300 kB\nVmRSS:\t "
#define STAT "20 (a) b (c) S 1 0 0 0 0 0 0 0 0 0 14 15 0 0 20 0 1 0 22 0 0\n"

static struct fake fake;

static void set_up(void)
{
	fake_init(&fake, MIB);
	fake.rig.trace_config.n_data_sources = 0;
	fake.config.proc_stats_poll_ms = 100;
	fake_process(2, 0, "kthreadd", "", "Kthread:\t1\n");
	fake_process(20, 0, "a) b (c", "hog", MEMORY "800 kB\n");
	fake_file(20, "oom_score_adj", "-500\n");
	fake_file(20, "stat", STAT);
	fake_file(20, "smaps_rollup",
		  "00400000-7fff ---p [rollup]\nRss: 70 kB\nPss: 60 kB\n"
		  "Pss_Dirty: 1 kB\nPss_Anon: 50 kB\nSwapPss: 4 kB\n");
	fake_file(20, "dmabuf_rss", "8192\n");
}

/* Lets some time pass. Returns that sample of pid 20 on the sequence, or NULL. */
static const ProcessStats__Process *sample_at(size_t index, uint32_t sequence)
{
	rig_run_for(&fake.rig, 10);
	struct trace_file *trace = rig_trace(&fake.rig, NULL);
	TRACE_FOR_EACH(packet, trace) {
		const ProcessStats *stats = packet->process_stats;

		for (size_t i = 0; stats && i < stats->n_processes; i++) {
			ck_assert_int_eq(stats->processes[i]->pid, 20);
			if ((!sequence || packet->trusted_packet_sequence_id == sequence) &&
			    !index--)
				return stats->processes[i];
		}
	}
	return NULL;
}

TEST(a_poll_has_every_counter_and_names_the_process)
{
	uint64_t tick_ns = 1000000000 / sysconf(_SC_CLK_TCK);

	set_up();
	test_write_file("proc/self/smaps_rollup", "");
	test_write_file("proc/self/dmabuf_rss", "");
	fake.config.scan_smaps_rollup = fake.config.record_process_dmabuf_rss = true;
	fake.config.record_process_runtime = fake.config.record_process_age = true;
	fake_start(&fake);
	test_wait_until(sample_at(1, 0));

	const ProcessStats__Process *sample = sample_at(1, 0);
	ck_assert(sample->vm_size_kb == 5000 && sample->vm_rss_kb == 800);
	ck_assert(sample->vm_locked_kb == 1 && sample->vm_hwm_kb == 900);
	ck_assert(sample->rss_anon_kb == 300 && !sample->has_rss_file_kb);
	ck_assert(sample->oom_score_adj == -500 && sample->dmabuf_rss_kb == 8);
	ck_assert(sample->smr_rss_kb == 70 && sample->smr_pss_kb == 60);
	ck_assert(sample->smr_pss_anon_kb == 50 && sample->smr_swap_pss_kb == 4);
	ck_assert_uint_eq(sample->runtime_user_mode, 14 * tick_ns);
	ck_assert_uint_eq(sample->runtime_kernel_mode, 15 * tick_ns);
	ck_assert_str_eq(fake_entries(&fake), "P 20<0 hog\nT 20 in 20\n");
	ck_assert_uint_eq(
		trace_find_process(rig_trace(&fake.rig, NULL), 20)->process_start_from_boot,
		22 * tick_ns);
	ck_assert_str_eq(rig_notes(&fake.rig), "");
	rig_finish(&fake.rig);
}

TEST(the_cache_holds_back_what_has_not_changed)
{
	set_up();
	fake.config.proc_stats_cache_ttl_ms = 3600000;
	fake_start(&fake);
	test_wait_until(sample_at(0, 0));
	fake_process(20, 0, "next", "next|program", MEMORY "850 kB\n");
	test_wait_until(sample_at(1, 0));
	ck_assert(sample_at(1, 0)->vm_rss_kb == 850 && !sample_at(1, 0)->has_vm_size_kb);
	assert_contains(fake_entries(&fake), "P 20<0 next|program\n");
	fake.rig.type->clear_state(fake.rig.source);
	test_wait_until(sample_at(2, 0));
	ck_assert_uint_eq(sample_at(2, 0)->vm_size_kb, 5000);
	rig_finish(&fake.rig);
}

TEST(each_block_gets_its_own_counters_and_names_come_once)
{
	ProcessStatsConfig config = PROCESS_STATS_CONFIG__INIT;
	DataSourceConfig source = DATA_SOURCE_CONFIG__INIT;

	set_up();
	config.proc_stats_poll_ms = 1;
	config.record_process_runtime = config.record_process_dmabuf_rss = true;
	source.process_stats_config = &config;

	struct source_entry entries[] = { fake.rig.entry, { .config = &source } };
	fake.rig.env.entries = entries;
	fake.rig.env.entry_count = 2;
	fake_start(&fake);
	/* Sequence 1 is the recording's, and 2 has the names. */
	test_wait_until(sample_at(0, 3) && sample_at(0, 4));
	ck_assert(!sample_at(0, 3)->has_runtime_user_mode &&
		  sample_at(0, 4)->has_runtime_user_mode);
	ck_assert_str_eq(fake_entries(&fake), "P 20<0 hog\nT 20 in 20\n");
	assert_contains(rig_notes(&fake.rig), "raised to its minimum, 100");
	assert_contains(rig_notes(&fake.rig), "no /proc/self/dmabuf_rss");
	rig_finish(&fake.rig);
}

TEST(cut_files_are_parsed_safely)
{
	const char *texts[] = { STAT, "Name:\ta\\\nTgid:\t5\nPPid:\t1\nNSpid:\t5\t\t2\nUid:\t0\n" };
	size_t accepted = 0;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		for (int size = 0; size <= (int)strlen(texts[i]); size++) {
			const char *text = test_format("%.*s", size, texts[i]);
			struct fact fact = { 0 };
			struct proc_times times;
			char name[4];

			accepted += proc_parse_stat(text, &times);
			accepted += proc_parse_status(text, &fact, name, sizeof(name));
			ck_assert(fact.tgid == 0 || fact.tgid == 5);
			fact_release(&fact);
		}
	}
	ck_assert_uint_gt(accepted, 0);
}
