/*
 * No thread is cancelled and nothing throws, so the stack is never unwound. Only memory checkers
 * ask libc to free its state, and that code keeps much else alive.
 */
SECTIONS {
	/DISCARD/ : {
		EXCLUDE_FILE(*crt*.o) *(.eh_frame .gcc_except_table*)
		*(__libc_subfreeres)
	}
} INSERT BEFORE .text;
