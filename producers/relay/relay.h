/*
 * The process that holds the producer socket for every recording. It speaks Perfetto's protocol to
 * the programs, empties their shared memory, and passes each recording what that asked for.
 */
#pragma once

/* The main() of RELAY_PROGRAM: see producers/channel.h. */
int relay_main(int argc, char **argv);
