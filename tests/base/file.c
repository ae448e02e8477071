#include "base/file.h"

#include <stdlib.h>

#include "tests/support/test.h"

TEST(an_empty_tmpdir_is_not_the_root_directory)
{
	setenv("TMPDIR", "/var/tmp", 1);
	ck_assert_str_eq(file_temporary_directory(), "/var/tmp");
	setenv("TMPDIR", "", 1);
	ck_assert_str_eq(file_temporary_directory(), "/tmp");
	unsetenv("TMPDIR");
	ck_assert_str_eq(file_temporary_directory(), "/tmp");
}
