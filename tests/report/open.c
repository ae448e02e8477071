/* tracetap open, with this test in the browser's place. */
#include <netinet/in.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "report/open/server.h"
#include "report/open_command.h"
#include "tests/report/fixture.h"

struct served {
	struct job job;
	const char *link, *path;
	int port;
};

static struct served serve(const char *environment, const char *arguments)
{
	write_trace(ON_CPU(0, MARKER(5000, 7, "I|7|tick"), MARKER(9000, 7, "I|7|tock")));
	shell_ok("rm -f link; mkfifo link");

	struct served served = { job_start("env -u DISPLAY -u WAYLAND_DISPLAY -u SSH_CONNECTION -u "
					   "SSH_TTY -u SUDO_UID %s tracetap open %s >link",
					   environment, arguments) };
	served.link = shell_ok("head -n 1 link");

	char *path;
	assert_contains(served.link, "http://127.0.0.1:");
	served.port =
		(int)strtol(strstr(served.link, "127.0.0.1:") + strlen("127.0.0.1:"), &path, 10);
	path = test_format("%.*s", (int)strcspn(path, "?&\n"), path);
	*strchrnul(strchr(path + 1, '/') + 1, '/') = '\0';
	served.path = path;
	return served;
}

static int connect_to(const struct served *served)
{
	struct sockaddr_in address = { AF_INET,
				       htons((uint16_t)served->port),
				       { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	ck_assert_int_eq(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	return fd;
}

/* The head of the response. Its body goes to the file "body". */
static const char *ask(const struct served *served, const char *method, const char *path)
{
	AUTO_FD int fd = connect_to(served);
	static char response[16 * KIB];
	size_t size = 0;

	dprintf(fd, "%s %s HTTP/1.1\r\n", method, path);
	dprintf(fd, "Host: 127.0.0.1\r\n\r\n");
	for (ssize_t got; (got = read(fd, response + size, sizeof(response) - 1 - size)) > 0;)
		size += (size_t)got;
	response[size] = '\0';

	const char *body = strstr(response, "\r\n\r\n") + 4;
	AUTO_FILE FILE *file = fopen("body", "w");
	fwrite(body, 1, size - (size_t)(body - response), file);
	return test_format("%.*s", (int)(body - response), response);
}

static const char *fetch(struct served *served)
{
	assert_contains(ask(served, "GET", served->path),
			"Access-Control-Allow-Origin: https://ui.perfetto.dev\r\n");
	shell_ok("cmp body t.pftrace");

	struct outcome outcome = job_wait(&served->job);
	ck_assert_int_eq(outcome.status, 0);
	return outcome.err;
}

TEST(only_a_fetch_of_the_secret_name_ends_it)
{
	struct served served = serve("", "t.pftrace");
	AUTO_FD int idle = connect_to(&served);
	char *wrong = test_format("%s", served.path);

	wrong[1] ^= 1;
	ck_assert_uint_eq(strlen(served.path), strlen("//t.pftrace") + 32);
	assert_contains(ask(&served, "POST", "/status"), "HTTP/1.1 404");
	assert_contains(ask(&served, "GET", "/t.pftrace"), "HTTP/1.1 404");
	assert_contains(ask(&served, "GET", wrong), "HTTP/1.1 404");
	assert_contains(ask(&served, "OPTIONS", served.path), "Allow-Private-Network: true");
	assert_contains(ask(&served, "HEAD", served.path), "HTTP/1.1 200");
	assert_lacks(fetch(&served), "ssh");
}

TEST(the_view_is_in_the_traces_own_time)
{
	struct served served = serve("", "--from 1us --to -1us - <t.pftrace");

	assert_contains(served.link, "visStart=6000&visEnd=8000\n");
	fetch(&served);
}

TEST(a_second_one_finds_a_port_of_its_own)
{
	struct served first = serve("", "t.pftrace");
	struct served second = serve("", "t.pftrace");
	struct served *other = first.port == UI_PORT ? &second : &first;

	ck_assert_int_ne(first.port, second.port);
	ck_assert_str_ne(first.path, second.path);
	assert_contains(first.link, first.port == UI_PORT ? UI_ORIGIN "/#!/?url=" : "/relay");
	assert_contains(ask(other, "GET", test_format("%s/relay?visStart=1", other->path)),
			"text/html");
	assert_contains(fetch(other), "port 9001 is in use");
	fetch(other == &first ? &second : &first);
}

TEST(over_ssh_it_names_the_port_and_starts_no_browser)
{
	struct served served = serve("SSH_CONNECTION=x DISPLAY=:0", "t.pftrace");

	assert_contains(fetch(&served),
			test_format("-L %d:127.0.0.1:%d ", served.port, served.port));
}

TEST(a_desktop_gets_the_link)
{
	test_write_file("xdg-open", "#!/bin/sh\necho \"$1\" >opened\n");
	shell_ok("chmod +x xdg-open; mkfifo opened");

	struct served served = serve("WAYLAND_DISPLAY=w PATH=.:$PATH", "t.pftrace");
	ck_assert_str_eq(shell_ok("cat opened"), served.link);
	fetch(&served);
}

TEST(what_cannot_open_is_refused_at_once)
{
	write_trace(ON_CPU(0, MARKER(5000, 7, "I|7|tick")));
	assert_contains(shell("tracetap open --from 1s t.pftrace").err, "leave nothing of it");
	assert_contains(shell("true | tracetap open -").err, "stdin is empty");
	assert_contains(shell("printf '\\027\\010Dtracing6' | tracetap open -").err, "convert");
}

TEST(the_suggested_command_survives_a_shell)
{
	AUTO_FREE char *text = open_command_text("-a 'b' $c", 1500, 2000000999);

	ck_assert_str_eq(shell_ok("printf '%%s|' %s", text),
			 "tracetap|open|--from|0.000001s|--to|2.000001s|./-a 'b' $c|");
	ck_assert_ptr_null(open_command_text("-", 0, 1));
}
