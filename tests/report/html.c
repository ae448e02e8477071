/* The web page as text. html_chromium.c has it in a browser. */
#include "base/cleanup.h"
#include "tests/report/fixture.h"

static json_t *page_data(const char *command)
{
	static json_t *last;

	shell_ok("tracetap %s --html t.pftrace >page.html", command);
	json_decref(last);
	return last = json_loads(strstr(test_read_file("page.html", NULL), "id=\"data\">") +
					 strlen("id=\"data\">"),
				 JSON_DISABLE_EOF_CHECK, NULL);
}

TEST(the_timeline_has_each_programs_turns)
{
	write_trace(PROCESS(7, 1, "'/bin/a'"), PROCESS(8, 1, "'b'"),
		    ON_CPU(0, SWITCH(10, 0, 0, 7), SWITCH(13, 7, 1, 8), SWITCH(14, 8, 1, 0),
			   SWITCH(15, 0, 0, 8), SWITCH(16, 9, 1, 0)));

	json_t *data = page_data("report");
	assert_json(data, "timeline/cpus",
		    "[{'load': [100, 100, 100, 100, 0, -1], 'program': [0, 0, 0, 1, 0, 0]}]");
	assert_json(
		data, "timeline/programs",
		"[{'name': 'a'}, {'name': 'b', 'cpus': [0, 0, 0, 100, 0, 0]}, {'name': 'others'}]");
	assert_json(page_data("explain --pid 7"), "explanation/subjects", "[{'tid': 7}]");
	ck_assert_int_eq(shell("tracetap explain --html --slice none t.pftrace").status, 1);
	assert_contains(shell("tracetap report --html --json t.pftrace").err, "choose one");
}

TEST(a_page_stays_small_and_says_what_it_left_out)
{
	AUTO_FREE char *text = NULL;
	char name[1000] = "";
	size_t size;
	FILE *out = open_memstream(&text, &size);

	memset(name, '<', sizeof(name) - 1);
	for (int i = 1; i <= 250; i++)
		fprintf(out,
			PACKET("ftrace_events { cpu: 0 event { timestamp: %d pid: %d print { buf: "
			       "'I|%d|%d%s' } } }")
				PACKET("process_tree { processes { pid: %d cmdline: '%s' } }"),
			i, i, i, i, name, i, name);
	fclose(out);
	write_trace(text);

	json_t *data = page_data("report");
	const char *page = test_read_file("page.html", &size);
	ck_assert_uint_le(size, 2 * MIB);
	assert_lacks(page, "<<");
	assert_json(data, "left_out/0", "'150 of 250 names of slices'");
}
