# shellcheck shell=bash
# Completes tracetap. The helpers whose names do not start with _tracetap are bash-completion's.

_tracetap_options() {
	case $1 in
	record) echo '-c --config --txt --txt-lossy -t --time -b --buffer -a --app --pid
		--probe --profile --stacks
		--only-command --cgroup --wait-for-producers --trigger-on -o --out --no-clobber -s --size
		--lazy --persistent --filter --exclude --function
		--compress --rotate-size --rotate-time --keep --sync --on-snapshot --cpus --priority
		--add-attribute --alert-id --config-id
		--config-uid --subscription-id --name -d --background -D --background-wait --notify-fd
		--report --explain --strict --no-guardrails --reset-guardrails -q --quiet -v --verbose --version
		--query --clone --clone-by-name --clone-for-bugreport --save-for-bugreport
		--save-all-for-bugreport --detach --attach --stop --is_detached' ;;
	check) echo '--txt --txt-lossy --strict' ;;
	encode) echo '--txt --txt-lossy' ;;
	report) echo '--json --html --machine --folded --pid --children --from --to --top --wide' ;;
	explain) echo '--json --html --machine --pid --children --from --to --top --wide --slice --tid' ;;
	dump) echo '--json --machine --pid --children --from --to --event --tid --comm' ;;
	recover | convert) echo '-o --out' ;;
	diff) echo '--json --html --machine --fail-over --by-time --from --to --top --wide' ;;
	open) echo '--from --to' ;;
	serve) echo '--group --set-socket-permissions --background --version' ;;
	list) echo '--json' ;;
	snapshot) echo '-o --out --no-clobber --name --pid' ;;
	flush | trigger | stop) echo '--name --pid' ;;
	esac
	echo '-h --help'
}

# Offers the lines of stdin that start with $cur. `compgen -W` would expand what is in them.
_tracetap_offer() {
	local name
	while IFS= read -r name; do
		printf -v name %q "$name"
		[[ $name != "$cur"* ]] || COMPREPLY+=("$name")
	done
}

# There are thousands of events, so a group is offered before its members.
_tracetap_events() {
	local shorten='s|/.*|/|'
	[[ $cur != */* ]] || shorten=
	_tracetap_offer < <("${words[0]/#\~/$HOME}" events 2>/dev/null | sed "$shorten" | uniq)
	[[ ${COMPREPLY[*]} != */ ]] || compopt -o nospace 2>/dev/null
}

_tracetap_recordings() {
	_tracetap_offer < <("${words[0]/#\~/$HOME}" list --json 2>/dev/null |
		sed -n 's/^ *"pid": \(.*\),$/\1/p; s/^ *"name": "\(..*\)",$/\1/p')
}

# Fails unless $prev takes a value.
_tracetap_value() {
	case $prev in
	-c | --config | -o | --out) _filedir ;;
	--priority) _tracetap_offer < <(printf '%s\n' nice: fifo: rr: batch idle) ;;
	--on-snapshot) _tracetap_offer < <(compgen -c -- "${COMP_WORDS[COMP_CWORD]}") ;;
	--compress) _tracetap_offer < <(printf '%s\n' zstd deflate none) ;;
	--group) _tracetap_offer < <(compgen -g) ;;
	--probe | --cgroup) _filedir ;;
	--folded) _tracetap_offer < <(printf '%s\n' cpu blocked) ;;
	--trigger-on | --filter | --exclude) _tracetap_events ;;
	--clone | --clone-by-name) _tracetap_recordings ;;
	--name | --pid)
		case $command$prev in
		record--pid) _pids ;;
		record* | report* | explain* | dump*) ;;
		*) _tracetap_recordings ;;
		esac
		;;
	-t | --time | -b | --buffer | -s | --size | -a | --app | --wait-for-producers | --rotate-* | \
		--persistent | --keep | --cpus | --add-attribute | --*-id | --config-uid | --notify-fd | --detach | --attach | \
		--is_detached | --from | --to | --top | --event | --tid | --comm | --machine | --fail-over | \
		--slice | --function | --set-socket-permissions) ;;
	*) return 1 ;;
	esac
	return 0
}

_tracetap() {
	# shellcheck disable=SC2034
	local cur prev words cword split command=record i
	local commands=(record check encode events report explain dump diff open list flush snapshot trigger stop recover convert serve)
	_init_completion -s || return

	[[ $cword == 1 || " ${commands[*]} " != *" ${words[1]} "* ]] || command=${words[1]}
	for ((i = 1; i < COMP_CWORD; i++)); do
		if [[ $command == record && ${COMP_WORDS[i]} == -- ]]; then
			_command_offset $((i + 1))
			return
		fi
	done
	_tracetap_value && return

	if [[ $cur == -* ]]; then
		mapfile -t COMPREPLY < <(compgen -W "$(_tracetap_options "$command")" -- "$cur")
		return
	fi
	((cword > 1)) || _tracetap_offer < <(printf '%s\n' "${commands[@]}")
	case $command in
	record)
		[[ $cword == 1 && -z $cur ]] && return
		_tracetap_offer <<<track_event
		_tracetap_events
		;;
	events) _tracetap_events ;;
	check | convert | encode | report | explain | dump | diff | open) _filedir ;;
	flush | snapshot | stop) _tracetap_recordings ;;
	trigger) [[ $prev == trigger ]] || _tracetap_recordings ;;
	esac
	return 0
}

complete -F _tracetap tracetap
