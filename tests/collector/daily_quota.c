/* The guardrails' state file. */
#include "collector/output/daily_quota.h"

#include <libdeflate.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/support/shell.h"
#include "tests/support/test.h"

#define STATE_FILE ".state/guardrails"
#define DAY_S 86400LL

static void charge(const char *account, int64_t amount)
{
	struct error err;

	assert_ok(daily_quota_charge(account, amount, DAILY_QUOTA_NO_LIMIT, NULL, &err), err);
}

static struct daily_quota_balance balance_of(const char *account)
{
	struct daily_quota_balance balance;
	struct error err;

	assert_ok(daily_quota_charge(account, 0, DAILY_QUOTA_NO_LIMIT, &balance, &err), err);
	return balance;
}

static const char *line(unsigned amount, const char *boot_id, long long uptime_s, long long unix_s)
{
	const char *text = test_format("%08x %u %s %lld %lld", libdeflate_crc32(0, "bytes", 5),
				       amount, boot_id, uptime_s, unix_s);

	return test_format("%s %08x\n", text, libdeflate_crc32(0, text, strlen(text)));
}

static void write_state(const char *lines)
{
	shell_ok("mkdir -p -m 700 .state");
	test_write_file(STATE_FILE, test_format("tracetap-guardrails 1\n%s", lines));
}

TEST(accounts_add_up_apart_and_refuse_at_their_limit)
{
	struct error err;

	charge("bytes", 70);
	charge("trigger a", 1);
	charge("bytes", -20);
	assert_ok(daily_quota_charge("bytes", 60, 100, NULL, &err), err);
	ck_assert_int_eq(daily_quota_charge("bytes", 1, 100, NULL, &err), -EDQUOT);
	ck_assert_uint_eq(balance_of("bytes").used, 110);
	ck_assert_uint_eq(balance_of("trigger a").used, 1);
	assert_ok(daily_quota_reset(&err), err);
	ck_assert_uint_eq(balance_of("bytes").used, 0);
}

TEST(a_file_of_format_1_is_read)
{
	/* Dated 2100, so that it never expires. */
	write_state(
		"b19943ce 12345 0b7a1c52-93de-4f60-8a11-5c2e9d7f3b04 500 4102444800 b2c4ba27\n");
	if (clock_boot_ns() / NS_PER_S >= DAY_S)
		test_skip("this boot is older than any charge of another can be");
	ck_assert_uint_eq(balance_of("bytes").used, 12345);
}

TEST(concurrent_runs_lose_no_charge_and_pass_no_limit)
{
	for (int run = 0; run < 4; run++) {
		struct error err;

		if (fork() != 0)
			continue;
		for (int i = 0; i < 10; i++) {
			daily_quota_charge("bytes", 1, DAILY_QUOTA_NO_LIMIT, NULL, &err);
			daily_quota_charge("trigger", 1, 25, NULL, &err);
		}
		_exit(0);
	}
	while (wait(NULL) > 0)
		continue;
	ck_assert_uint_eq(balance_of("bytes").used, 40);
	ck_assert_uint_eq(balance_of("trigger").used, 25);
}

static const char *this_boot(void)
{
	return test_format("%.36s", test_read_file("/proc/sys/kernel/random/boot_id", NULL));
}

TEST(a_tear_at_any_byte_costs_only_the_torn_line)
{
	const char *lines[] = { line(1, this_boot(), clock_boot_ns() / NS_PER_S, 1),
				line(20, this_boot(), clock_boot_ns() / NS_PER_S, 2) };
	size_t size = strlen(lines[1]) - 1;

	for (size_t kept = 1; kept < size; kept++) {
		write_state(test_format("%s%.*s", lines[0], (int)kept, lines[1]));
		/* Some file systems fill the rest with zeros. */
		ck_assert_int_eq(
			truncate(STATE_FILE, kept % 2 ? 4096 : 22 + strlen(lines[0]) + kept), 0);
		struct daily_quota_balance balance = balance_of("bytes");
		ck_assert_uint_eq(balance.used, 1);
		ck_assert_uint_eq(balance.damaged_lines, 1);
		ck_assert_uint_eq(balance_of("bytes").damaged_lines, 0);
	}
}

TEST(a_clock_change_neither_frees_nor_prolongs_a_charge_of_this_boot)
{
	long long now = clock_ns(CLOCK_REALTIME) / NS_PER_S;
	long long uptime = clock_boot_ns() / NS_PER_S;

	write_state(test_format("%s%s", line(1, this_boot(), uptime, now - 30 * DAY_S),
				line(20, this_boot(), uptime, now + 30 * DAY_S)));
	ck_assert_uint_eq(balance_of("bytes").used, 21);
}

TEST(a_charge_of_an_earlier_boot_expires_by_the_date)
{
	long long now = clock_ns(CLOCK_REALTIME) / NS_PER_S;
	bool is_boot_recent = clock_boot_ns() / NS_PER_S < DAY_S;

	write_state(test_format("%s%s", line(1, "other", 5, now - DAY_S - 60),
				line(20, "other", 5, now - DAY_S + 600)));
	ck_assert_uint_eq(balance_of("bytes").used, is_boot_recent ? 20 : 0);
}

TEST(a_newer_format_is_refused_and_left_alone)
{
	struct error err;

	write_state("");
	test_write_file(STATE_FILE, "tracetap-guardrails 2\nnew things\n");
	ck_assert_int_eq(daily_quota_charge("bytes", 1, 10, NULL, &err), -EPROTO);
	assert_contains(err.text, "newer tracetap");
	assert_contains(test_read_file(STATE_FILE, NULL), "new things");
}

TEST(a_planted_link_or_an_open_directory_is_refused)
{
	struct error err;

	write_state("");
	shell_ok("echo mine >other && ln -s ../other " STATE_FILE ".new");
	ck_assert_int_lt(daily_quota_charge("bytes", 1, 10, NULL, &err), 0);
	ck_assert_str_eq(test_read_file("other", NULL), "mine\n");
	shell_ok("rm " STATE_FILE ".new && chmod 777 .state");
	ck_assert_int_eq(daily_quota_charge("bytes", 1, 10, NULL, &err), -EPERM);
}
