/* Tells the programs that wait for a recorder that there is one: see protos/waiting.h. */
#pragma once

/*
 * Root also reaches those in other network namespaces, by entering each for a moment. A program
 * that is not reached finds the socket by itself within seconds.
 */
void waiting_programs_call(const char *socket_name);
