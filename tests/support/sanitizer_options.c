/* With AddressSanitizer, this is linked into every program that can load elfutils. */

/*
 * The runtimes of GCC 12 and Clang 14 take thread-local data that lies 16 bytes into a page for
 * having a header, and the leak check then crashes. That data is the loader's and so counts as
 * reachable anyway. libelf and libdw have some, since they are loaded with dlopen.
 */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "intercept_tls_get_addr=0";
}
/* NOLINTEND(bugprone-reserved-identifier) */
