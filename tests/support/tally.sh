# shellcheck shell=bash
# Counts the results of a shell script's checks, and reports them as run-tests does.

passed=0 failed=0 skipped=0 failures=()

skip() {
	echo "skip $1: $2"
	skipped=$((skipped + 1))
}

# check NAME COMMAND...: runs the command under `set -e`. It counts as one test, or as many as it
# reports in lines like the one that `finish` prints. Do not call this in a condition: that would
# turn `set -e` off.
check() {
	local name=$1 log status reports pass fail skip
	shift
	echo "== $name"
	log=$(mktemp)
	(
		set -e -o pipefail
		"$@"
	) 2>&1 | tee "$log"
	status=${PIPESTATUS[0]}
	read -r reports pass fail skip < <(awk '/^[0-9]+ passed, [0-9]+ failed, [0-9]+ skipped$/ {
		n++; p += $1; f += $3; s += $5 } END { print n + 0, p + 0, f + 0, s + 0 }' "$log")
	rm "$log"
	((status != 0 || reports > 0)) || pass=1
	((status == 0 || fail > 0)) || fail=1
	((fail == 0)) || failures+=("$name")
	passed=$((passed + pass)) failed=$((failed + fail)) skipped=$((skipped + skip))
}

# check_with 'PROGRAM...' NAME COMMAND...: a skip unless the programs are there.
check_with() {
	local program
	for program in $1; do
		if ! command -v "$program" >/dev/null; then
			skip "$2" "$program is not on PATH"
			return
		fi
	done
	check "${@:2}"
}

# check_as_root NAME COMMAND...
check_as_root() {
	if ((EUID == 0)); then check "$@"; else skip "$1" "needs root"; fi
}

finish() {
	((failed == 0)) || printf 'FAIL %s\n' "${failures[@]}"
	echo "$passed passed, $failed failed, $skipped skipped"
	((failed == 0))
}
