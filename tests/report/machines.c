/* Archives and traces that hold several machines. */
#include "tests/report/fixture.h"

static void write_machine(const char *path, const char *slice)
{
	write_trace(
		"packet { ftrace_events { cpu: 0 event { timestamp: 5 pid: 7 print { buf: 'I|7|",
		slice, "' } } } }");
	shell_ok("mv t.pftrace %s", path);
}

static const char *const packers[] = { "tar cf", "tar czf", "tar --format=pax -cf" };

TEST_LOOP(an_archive_is_read_one_machine_at_a_time, ARRAY_SIZE(packers))
{
	const char *folder = test_format("in/%0120d", 1);

	shell_ok("mkdir -p %s; echo notes >in/README", folder);
	write_machine("in/a.pftrace", "first");
	write_machine("in/b.pftrace", "second");
	write_machine(test_format("%s/node.3.pftrace", folder), "third");
	test_write_file("in/m.json", "{\"perfetto_manifest\": {\"files\": [{\"path\": "
				     "\"b.pftrace\", \"machine\": {\"name\": \"db\"}}]}}");
	shell_ok("%s t.pftrace -C in README a.pftrace ./b.pftrace %s m.json", packers[_i],
		 folder + strlen("in/"));
	assert_json(report_json(""), "slices", "[{'name': 'first'}]");
	assert_contains(report_text("--wide"),
			"this is the machine a; --machine chooses among a, db, node.3");
	assert_json(report_json("--machine db"), "slices", "[{'name': 'second'}]");
	assert_contains(dump_text("--machine node.3"), "third");
	assert_contains(shell("tracetap explain --machine b t.pftrace").err,
			"no machine 'b', only a, db, node.3");
	assert_contains(shell("cat t.pftrace | tracetap report").err, "only from a file");
}

TEST(a_merged_trace_is_chosen_from_by_id_or_name)
{
	write_trace(ON_CPU(0, MARKER(5, 7, "I|7|host")),
		    PACKET("machine_id: 9 ftrace_events { cpu: 0 " MARKER(6, 7, "I|7|guest") " }"),
		    PACKET("machine_id: 9 system_info { machine_name: 'vm' }"));
	assert_contains(report_text("--wide"), "--machine chooses among 0, 9 (vm)");
	assert_json(report_json("--machine 0"), "",
		    "{'slices': [{'name': 'host'}], 'trust': {'complete': true}}");
	assert_json(report_json("--machine 9"), "slices", "[{'name': 'guest'}]");
	assert_json(report_json("--machine vm"), "slices", "[{'name': 'guest'}]");
	assert_contains(shell("tracetap report --machine db t.pftrace").err,
			"no machine 'db', only 0, 9 (vm)");
}
