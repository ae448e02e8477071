/* Each takes its own arguments, with its name in argv[0], and returns the exit status. */
#pragma once

int command_record(int argc, char **argv);
int command_check(int argc, char **argv);
int command_encode(int argc, char **argv);
int command_convert(int argc, char **argv);
int command_recover(int argc, char **argv);
int command_events(int argc, char **argv);
int command_report(int argc, char **argv);
int command_explain(int argc, char **argv);
int command_dump(int argc, char **argv);
int command_diff(int argc, char **argv);
int command_open(int argc, char **argv);
int command_serve(int argc, char **argv);
/* list, flush, snapshot, trigger and stop */
int command_control(int argc, char **argv);

/* Runs the command that argv[1] names, or else records. */
int command_dispatch(int argc, char **argv);
/* The command that a misspelt word was meant to be, or NULL. */
const char *command_nearest(const char *word);
