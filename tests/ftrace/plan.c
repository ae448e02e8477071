#include "ftrace/config.h"

#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "base/cleanup.h"
#include "collector/config/load.h"
#include "kernel/tracefs/tracefs.h"
#include "tests/ftrace/fake_tracefs.h"
#include "tests/support/test.h"

struct planned {
	int code;
	const char *error, *notes, *text;
	bool has_shortfall;
	size_t option_count;
};

static struct source_options options;

/* `blocks` is the text of one ftrace_config, or of several with "---" between them. */
static struct planned plan_of(const char *blocks)
{
	struct tracefs_instance *top = fake_tracefs();
	struct notes notes = NOTES_INIT;
	struct source_entry entries[4] = { 0 };
	struct source_env env = { .notes = &notes, .options = &options, .entries = entries };
	struct planned planned = { .notes = "", .text = "" };
	struct error err = { 0 };
	struct ftrace_plan plan;
	const char *text = "";

	for (const char *end; blocks; blocks = end ? end + 3 : NULL) {
		end = strstr(blocks, "---");
		text = test_format("%s data_sources { config { ftrace_config { %.*s } } }", text,
				   end ? (int)(end - blocks) : (int)strlen(blocks), blocks);
	}
	TraceConfig *config = config_parse(span_of_text(text), CONFIG_TEXT, "test", &notes, &err);
	ck_assert_msg(config, "%s", err.text);
	env.trace_config = config;
	for (; env.entry_count < config->n_data_sources; env.entry_count++)
		entries[env.entry_count].config = config->data_sources[env.entry_count]->config;

	planned.code = -ftrace_plan_build(&plan, top, NULL, &env, &err);
	planned.error = test_format("%s", err.text);
	if (!planned.code) {
		char *explained;
		size_t size;
		FILE *out = open_memstream(&explained, &size);

		ftrace_plan_print(&plan, out);
		fclose(out);
		planned.text = test_keep(explained);
	}
	MAP_FOR_EACH(struct note, note, &notes.kept)
		planned.notes = test_format("%s%s\n", planned.notes, note_text(note));
	planned.has_shortfall = notes.has_shortfall;
	planned.option_count = map_count(&plan.options);
	ftrace_plan_release(&plan);
	config_free(config);
	notes_clear(&notes);
	return planned;
}

static int count_of(const char *text, const char *part)
{
	int count = 0;

	for (; (text = strstr(text, part)); text++)
		count++;
	return count;
}

TEST(every_way_to_name_an_event_finds_it)
{
	struct planned planned =
		plan_of("ftrace_events: ['irq/*', 'sched_switch', 'task:task_rename', "
			"'sched/*_wak*', 'print']");

	assert_contains(planned.text, "event irq/irq_handler_entry\n");
	assert_contains(planned.text, "event irq/untyped_irq\n");
	assert_contains(planned.text, "event sched/sched_switch\n");
	assert_contains(planned.text, "event task/task_rename\n");
	assert_contains(planned.text, "event sched/sched_waking\n");
	assert_contains(planned.text, "markers");
	ck_assert_int_eq(count_of(planned.text, "  event "), 5);
	ck_assert_str_eq(planned.notes, "");
}

TEST(records_that_cannot_be_enabled_are_no_events)
{
	ck_assert_int_eq(count_of(plan_of("ftrace_events: '*/*'").text, "  event "), 12);
}

TEST_LOOP(a_misspelling_gets_a_suggestion, 12)
{
	static const char *const cases[][2] = {
		{ "ftrace_events: 'sched/sched_swich'", "did you mean sched/sched_switch?" },
		{ "ftrace_events: 'task/sched_switch'", "did you mean sched/sched_switch?" },
		{ "ftrace_events: 'shced/*'", "did you mean sched/*?" },
		{ "ftrace_events: 'irq'", "did you mean irq/*?" },
		{ "ftrace_events: 'ftrace/pritn'", "did you mean ftrace/print?" },
		{ "ftrace_events: 'shced'", "did you mean the category sched?" },
		{ "ftrace_events: 'Sched'", "did you mean the category sched?" },
		{ "ftrace_events: 'raw_syscall'", "did you mean raw_syscalls/*?" },
		{ "ftrace_events: 'sched/sched_wakng'", "did you mean sched/sched_waking?" },
		{ "atrace_categories: 'signal'", "did you mean the event signal/*?" },
		{ "atrace_categories: 'shced'", "did you mean sched?" },
		{ "atrace_categories: 'sched_switch'",
		  "did you mean the event sched/sched_switch?" },
	};
	struct planned planned = plan_of(cases[_i][0]);

	ck_assert_int_eq(planned.code, ENODEV);
	ck_assert(planned.has_shortfall);
	assert_contains(planned.notes, cases[_i][1]);
}

TEST(a_name_that_is_only_alike_gets_no_suggestion)
{
	assert_lacks(plan_of("ftrace_events: ['sched/sched_sleeping', 'task_remove', 'sys_exec_x', "
			     "'iXY', 'rss_start_x']")
			     .notes,
		     "did you mean");
}

TEST(pagecache_takes_the_events_of_cached_reads)
{
	fake_tracefs_put("events/filemap/mm_filemap_get_pages/enable", "0\n");
	assert_contains(plan_of("atrace_categories: 'pagecache'").text, "mm_filemap_get_pages");
}

TEST(events_of_other_kernels_share_one_note)
{
	struct planned planned = plan_of("ftrace_events: ['sched/sched_wakeup', 'ion/ion_stat', "
					 "'sched/sched_switch']");

	ck_assert_int_eq(planned.code, 0);
	ck_assert_int_eq(count_of(planned.notes, "\n"), 1);
	assert_contains(planned.notes, "no event sched/sched_wakeup, ion/ion_stat;");
}

TEST(a_category_that_gives_something_is_no_shortfall)
{
	struct planned planned = plan_of("atrace_categories: ['irq', 'gfx']");

	assert_contains(planned.text, "event irq/irq_handler_entry\n");
	assert_lacks(planned.text, "untyped_irq");
	assert_contains(planned.text, "markers");
	ck_assert_int_eq(count_of(planned.notes, "\n"), 2);
	ck_assert(!planned.has_shortfall);
	ck_assert_int_eq(plan_of("atrace_categories: 'binder_driver'").code, ENODEV);
}

TEST(userspace_only_leaves_out_kernel_events)
{
	struct planned planned = plan_of("atrace_categories: 'sched' atrace_userspace_only: true");

	assert_lacks(planned.text, "event");
	assert_contains(planned.text, "markers");
}

TEST(generic_events_can_be_left_out)
{
	struct planned planned = plan_of("ftrace_events: 'irq/*' disable_generic_events: true");

	assert_contains(planned.text, "irq_handler_entry");
	assert_lacks(planned.text, "untyped_irq");
}

TEST(merged_blocks_record_each_event_once)
{
	struct planned planned = plan_of("ftrace_events: 'sched/*' buffer_size_kb: 64 --- "
					 "atrace_categories: 'sched' buffer_size_kb: 128");

	ck_assert_int_eq(count_of(planned.text, "sched/sched_switch"), 1);
	assert_contains(planned.text, "task/task_newtask");
	assert_contains(planned.text, "buffer of 128");
}

static bool gets_small_buffer(const char *blocks)
{
	return strstr(plan_of(blocks).text, "buffer of 1.38 MiB");
}

TEST(a_lower_bound_lets_the_buffer_be_larger)
{
	assert_contains(plan_of("ftrace_events: 'print' buffer_size_kb: 64").text, "of 64.0 KiB");
	assert_lacks(
		plan_of("ftrace_events: 'print' buffer_size_kb: 64 buffer_size_lower_bound: true")
			.text,
		"KiB");
}

TEST(only_scheduling_makes_do_with_a_new_instances_buffer)
{
	ck_assert_int_eq(gets_small_buffer("atrace_categories: 'sched'"),
			 tracefs_poll_is_reliable() && get_nprocs() <= 16);
	ck_assert(!gets_small_buffer("ftrace_events: ['sched/*', 'raw_syscalls/*']"));
	ck_assert(!gets_small_buffer("ftrace_events: 'sched/*' drain_buffer_percent: 90"));
	ck_assert(!gets_small_buffer("ftrace_events: 'sched/*' --- buffer_size_kb: 1500"));
}

TEST(buffers_are_held_to_a_share_of_the_memory)
{
	struct planned planned = plan_of("ftrace_events: 'print' buffer_size_kb: 4294967295");

	assert_contains(planned.notes, "over a quarter of this machine's memory");
}

TEST(syscall_filters_are_united)
{
	assert_contains(
		plan_of("syscall_events: ['sys_read', 'close'] --- syscall_events: 'write'").text,
		test_format("sys_exit if (id==%d||id==%d)||(id==%d)\n", SYS_read, SYS_close,
			    SYS_write));
	assert_contains(plan_of("syscall_events: 'read' --- ftrace_events: 'sys_exit'").text,
			"raw_syscalls/sys_exit\n");

	struct planned planned = plan_of("syscall_events: 'sys_nonesuch'");
	ck_assert_int_eq(planned.code, ENODEV);
	assert_contains(planned.notes, "sys_nonesuch");
}

TEST(events_that_only_name_processes_are_nothing_to_record)
{
	options.report_task_changes = true;
	ck_assert_int_eq(plan_of("ftrace_events: 'ion/ion_stat'").code, ENODEV);
	ck_assert_int_eq(plan_of("").code, ENODEV);

	const char *text = plan_of("ftrace_events: 'task/task_rename'").text;
	assert_contains(text, "task/task_rename\n");
	assert_contains(text, "task/task_newtask (added");
	assert_contains(text, "sched_process_exec (read to name processes, not written)");
	assert_contains(plan_of("ftrace_events: 'sched_process_exec'").text,
			"sched_process_exec\n");
}

static const char *const refused[] = {
	"instance_name: '..'",
	"instance_name: '../instances/theirs'",
	"tracefs_options { name: '../tracing_on' state: STATE_DISABLED }",
	"tracefs_options { name: 'event-fork' }",
	"kprobe_events { probe: 'vfs_read\\n-:other/probe' }",
	"kprobe_events { probe: 'vfs_read arg=$arg1' }",
	"kprobe_events { probe: '0xffffffff81000000' }",
	"enable_function_graph: true function_filters: 'schedule:traceoff'",
	"enable_function_graph: true function_graph_roots: 'a b'",
	"enable_function_graph: true function_filters: '!schedule'",
	"event_filters: 'sched_switch'",
	"event_filters: 'sched_switch:0'",
	"event_filters: '../x:a==1'",
	"event_filters: 'sched_switch:a==1\\nb'",
	"event_filters: 'print:buf==1'",
	"tracing_cpumask: '0'",
	"tracing_cpumask: '0-3'",
	"tracing_cpumask: 'f,'",
	"tracing_cpumask: '123456789'",
};

TEST_LOOP(a_name_cannot_escape_or_add_a_command, ARRAY_SIZE(refused))
{
	struct planned planned = plan_of(refused[_i]);

	ck_assert_msg(planned.code == EINVAL, "%s gives %d", refused[_i], planned.code);
}

static const char *const unusable[] = {
	"ftrace_events: '../events'",
	"ftrace_events: 'sched/../../tracing_on'",
	"ftrace_events: '/sched'",
	"ftrace_events: 'sched/ sched_switch'",
	"ftrace_events: 'events/'",
	"ftrace_events: ''",
	"atrace_apps: '--async_stop'",
	"atrace_apps: ''",
	"atrace_apps: ' '",
	"atrace_categories: ''",
};

TEST_LOOP(an_unusable_value_costs_only_itself, ARRAY_SIZE(unusable))
{
	struct planned planned = plan_of(test_format("%s ftrace_events: 'rss_stat'", unusable[_i]));

	ck_assert_int_eq(planned.code, 0);
	assert_contains(planned.notes, "left out");
	ck_assert_str_eq(planned.text, plan_of("ftrace_events: 'rss_stat'").text);
}

static const char *const as_typed[][2] = {
	{ "ftrace_events: ' sched/sched_switch\\r\\n'", "ftrace_events: 'sched_switch'" },
	{ "ftrace_events: 'events/sched/sched_switch'", "ftrace_events: 'sched_switch'" },
	{ "ftrace_events: '/sys/kernel/tracing/events/sched/sched_switch/enable'",
	  "ftrace_events: 'sched_switch'" },
	{ "ftrace_events: 'events/irq'", "ftrace_events: 'irq/*'" },
	{ "ftrace_events: 'irq/enable'", "ftrace_events: 'irq/*'" },
	{ "ftrace_events: 'irq/ '", "ftrace_events: 'irq/*'" },
	{ "ftrace_events: 'sched_switch, irq/*'", "ftrace_events: ['sched_switch', 'irq/*']" },
	{ "atrace_categories: 'sched '", "atrace_categories: 'sched'" },
	{ "atrace_apps: 'a, b '", "atrace_apps: ['a', 'b']" },
};

TEST_LOOP(a_value_with_a_plain_meaning_is_taken, ARRAY_SIZE(as_typed))
{
	struct planned typed = plan_of(as_typed[_i][0]);
	struct planned clean = plan_of(as_typed[_i][1]);

	ck_assert_int_eq(typed.code, 0);
	ck_assert_str_eq(typed.text, clean.text);
	ck_assert_str_eq(typed.notes, clean.notes);
}

TEST(filters_and_exclusions_hold_for_all_blocks)
{
	struct planned planned = plan_of(
		"exclude_events: ['sched_wak*', 'irq', 'print', 'sched_swich'] event_filters: "
		"'sys_enter:args > 1' "
		"--- ftrace_events: ['sched/*', 'irq/*', 'print'] syscall_events: 'sys_getppid'");

	assert_contains(planned.text, "sched/sched_switch\n");
	assert_contains(planned.text,
			test_format("sys_enter if (id==%d)&&(args > 1)\n", SYS_getppid));
	assert_lacks(planned.text, "sched_waking");
	assert_lacks(planned.text, "irq");
	assert_lacks(planned.text, "markers");
	assert_contains(planned.notes, "did you mean sched/sched_switch?");
	ck_assert(!planned.has_shortfall);
}

static const char *const reserved_options[] = { "block", "copy_trace_marker", "disable_on_free",
						"record-cmd", "record-tgid" };

TEST_LOOP(a_reserved_option_is_ignored_with_a_warning, ARRAY_SIZE(reserved_options))
{
	struct planned planned =
		plan_of(test_format("ftrace_events: 'sched_switch' "
				    "tracefs_options { name: 'event-fork' state: STATE_ENABLED } "
				    "tracefs_options { name: '%s' state: STATE_DISABLED }",
				    reserved_options[_i]));

	ck_assert_uint_eq(planned.option_count, 1);
	assert_contains(planned.notes, test_format("%s is ignored", reserved_options[_i]));
}

TEST(a_missing_instance_costs_only_its_block)
{
	struct planned planned = plan_of("instance_name: 'hyp' ftrace_events: 'irq/*' --- "
					 "instance_name: 'theirs' ftrace_events: 'sched_switch'");

	assert_contains(planned.notes, "no tracefs instance hyp");
	assert_contains(planned.text, "sched_switch in instance theirs\n");
	assert_lacks(planned.text, "irq");
}

TEST(each_idle_field_gets_one_warning)
{
	struct planned planned = plan_of(
		"ftrace_events: 'print' ksyms_mem_policy: KSYMS_RETAIN debug_ftrace_abi: true "
		"initialize_ksyms_synchronously_for_testing: true function_filters: 'a' "
		"atrace_categories_prefer_sdk: ['gfx', 'view'] --- debug_ftrace_abi: true");

	ck_assert_int_eq(count_of(planned.notes, "has no effect"), 5);
	ck_assert(!planned.has_shortfall);
}

TEST(a_trigger_adds_its_event_without_narrowing_the_recording)
{
	char *requests[] = { "signal_generate:sig == 9", "signal/signal_generate:sig == 6" };

	options.trigger_on = requests;
	options.trigger_on_count = 2;
	assert_contains(plan_of("").text, "signal_generate if (sig == 9)||(sig == 6)\n");
	assert_contains(plan_of("ftrace_events: 'signal/*'").text,
			"event signal/signal_generate\n");

	requests[1] = "signal/signal_generat";
	assert_contains(plan_of("").error, "did you mean signal/signal_generate?");
	requests[1] = "print:buf == x\ntraceoff";
	ck_assert_int_eq(plan_of("").code, EINVAL);
}

TEST_LOOP(a_marker_pattern_that_cannot_match_gets_a_warning, 7)
{
	static char *const requests[] = {
		"print:buf ~ '*a'",
		"print:buf ~ 'a*b*'",
		"print:buf~'*a*' && buf ~ \"a?\"",
		"print:buf ~ '*a*'",
		"print:buf ~ \"a*\" && buf ~ '*b*'",
		"print:buf == '*a'",
		"print:buf ~ '",
	};

	options.trigger_on = &requests[_i];
	options.trigger_on_count = 1;
	ck_assert_int_eq(count_of(plan_of("").notes, "may never fire"), _i < 3);
}

TEST(random_names_select_only_events_that_exist)
{
	static const char *const parts[] = {
		"sched", "/", "*", "..", ":", "_switch", "?", "[", " "
	};
	uint64_t seed = 1;

	for (int round = 0; round < 60; round++) {
		const char *name = "";

		for (uint64_t left = 1 + test_random(&seed) % 4; left; left--)
			name = test_format("%s%s", name,
					   parts[test_random(&seed) % ARRAY_SIZE(parts)]);
		const char *text = plan_of(test_format("ftrace_events: '%s'", name)).text;
		assert_lacks(text, "..");
		for (; (text = strstr(text, "  event ")); text++)
			ck_assert_str_eq(fake_tracefs_get(test_format("events/%.*s/enable",
								      (int)strcspn(text + 8, "\n"),
								      text + 8)),
					 "0\n");
	}
}
