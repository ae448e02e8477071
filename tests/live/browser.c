#include "tests/live/browser.h"

#include <unistd.h>

#include "tests/support/test.h"

struct job browser_start(const char *page)
{
	test_write_file("page.html", page);
	return job_start(
		"env HOME=$PWD chromium --headless --disable-gpu --disable-quic "
		"--no-first-run --disable-background-networking --disable-component-update "
		"--disable-sync --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=profile "
		"--enable-features=EnablePerfettoSystemTracing %s file://$PWD/page.html",
		geteuid() == 0 ? "--no-sandbox" : "");
}
