/* The programs that the one file is, by the name that it was called or its first word. */
#pragma once

/* Runs that program, or else tracetap's command. Returns the exit status. */
int program_dispatch(int argc, char **argv);
