#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "collector/commands/programs.h"

/* Else a file that we open could take the number of stderr, and get our messages. */
static void fill_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/",
			     O_RDONLY); /* on which reads and writes fail, as they would have */
}

int main(int argc, char **argv)
{
	static char line[BUFSIZ];

	fill_standard_descriptors();
	/* A message reaches a shared log in one write. */
	setvbuf(stderr, line, _IOLBF, sizeof(line));
	return program_dispatch(argc, argv);
}
