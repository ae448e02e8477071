/*
 * numbered_events KIND COUNT [STEP...], as a recording's command: makes COUNT events that are
 * numbered from 1. KIND is kernel, marker or sdk. The steps are:
 *   names     between the events, runs programs with long command lines
 *   snapshot  halfway, has the recording take a snapshot
 *   stall     stops the recording for the third quarter
 *   slow      takes about half a second in all
 */
#include <tracetap/track_event.h>

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

#define ROUNDS 20
#define NAME_SIZE 30000

TRACETAP_CATEGORY(numbers, "numbers");

static bool has_step(char **steps, const char *step)
{
	while (*steps && strcmp(*steps, step) != 0)
		steps++;
	return *steps;
}

/* The recording's own, where markers are copied to it, so that no other recording sees them. */
static int open_marker_file(void)
{
	char path[256] = "/sys/kernel/tracing/trace_marker";
	char pattern[128];
	char option[4];
	glob_t found = { 0 };

	snprintf(pattern, sizeof(pattern),
		 "/sys/kernel/tracing/instances/tracetap-%d-*/options/copy_trace_marker",
		 getppid());
	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *name = found.gl_pathv[i];

		if (file_read_into(AT_FDCWD, name, option, sizeof(option)) > 0 && *option == '1')
			snprintf(path, sizeof(path), "%.*s/trace_marker",
				 (int)(strstr(name, "/options") - name), name);
	}
	globfree(&found);
	return open(path, O_WRONLY | O_CLOEXEC);
}

static void emit(char kind, int marker_fd, unsigned number)
{
	char text[16];

	snprintf(text, sizeof(text), "#%u#", number);
	if (kind == 'k')
		prctl(PR_SET_NAME, text);
	else if (kind == 'm')
		dprintf(marker_fd, "I|%d|mark%s\n", getpid(), text);
	else
		TRACETAP_INSTANT(numbers, "event", tracetap_int("serial", number));
}

static void run_wordy_program(unsigned seed)
{
	static char word[NAME_SIZE + 1];
	pid_t pid;

	for (size_t i = 0; i < NAME_SIZE; i++)
		word[i] = (char)('a' + rand_r(&seed) % 26);
	if (posix_spawnp(&pid, "sh", NULL, NULL,
			 (char *[]){ "sh", "-c", "read -r _ </proc/self/stat", word, NULL },
			 environ) == 0)
		waitpid(pid, NULL, 0);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;

	char kind = *argv[1];
	unsigned count = atoi(argv[2]);
	unsigned number = 0;
	int marker_fd = kind == 'm' ? open_marker_file() : -1;
	pid_t recorder = getppid();

	if (kind == 's')
		tracetap_init();
	while (kind == 's' && !TRACETAP_ENABLED(numbers))
		usleep(1000);
	for (unsigned round = 1; round <= ROUNDS; round++) {
		while (number < count * round / ROUNDS)
			emit(kind, marker_fd, ++number);
		if (has_step(argv, "names"))
			run_wordy_program(round);
		if (has_step(argv, "slow"))
			usleep(25000);
		if (round == ROUNDS / 2 && has_step(argv, "snapshot"))
			kill(recorder, SIGUSR1);
		if (has_step(argv, "stall") && (round == ROUNDS / 2 || round == ROUNDS * 3 / 4))
			kill(recorder, round == ROUNDS / 2 ? SIGSTOP : SIGCONT);
	}
	return 0;
}
