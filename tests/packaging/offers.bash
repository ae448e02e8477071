# shellcheck shell=bash
# bash offers.bash LINE: prints what Tab offers at the end of that command line, one to a line.
# shellcheck source=/dev/null
source /usr/share/bash-completion/bash_completion
source "$(dirname "$0")/../../packaging/completion.bash"

read -r -a COMP_WORDS <<<"$1"
[[ $1 != *' ' ]] || COMP_WORDS+=('')
COMP_LINE=$1 COMP_POINT=${#1} COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_tracetap 2>/dev/null
printf '%s\n' "${COMPREPLY[@]}"
