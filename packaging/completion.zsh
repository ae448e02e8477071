#compdef tracetap

_tracetap_events() {
	local -a names=(${(f)"$(_call_program events ${program} events 2>/dev/null)"} $extra_names)
	local expl
	_wanted events expl 'event or category' _multi_parts / names
}

_tracetap_recordings() {
	local -a names=(${(f)"$(_call_program recordings ${program} list --json 2>/dev/null |
		sed -n 's/^ *"pid": \(.*\),$/\1/p; s/^ *"name": "\(..*\)",$/\1/p')"})
	local expl
	_wanted recordings expl recording compadd -a names
}

_tracetap_record() {
	local -a extra_names=(track_event)
	local dashes=${words[(i)--]}

	if ((dashes < CURRENT)); then
		shift $dashes words
		((CURRENT -= dashes))
		_normal
		return
	fi
	_arguments -s $help $syntax \
		'(-c --config)'{-c+,--config=}'[record this TraceConfig]:config:_files' \
		'(-t --time)'{-t+,--time=}'[stop after this long; 0 records until stopped]:time (500ms, 10s, 5m):' \
		'(-b --buffer)'{-b+,--buffer=}'[size of the ring]:size (512kb, 32mb):' \
		'*'{-a+,--app=}'[switch on the ATRACE macros of a program]:program:' \
		'--profile=-[sample the call stacks on the CPUs]::samples a second (99):' \
		'*--probe=[make each call of a function a slice]:[path\:]function:_files' \
		'--stacks[take the call stack of each thread that blocks]' \
		'--lazy[leave events in the kernel until a snapshot or the stop]' \
		'--persistent=[also record into a buffer that survives a reset]:instance:' \
		'*--filter=[record an event only where an expression holds]:event:_tracetap_events' \
		'*--exclude=[leave out an event]:event:_tracetap_events' \
		'*--function=[record these kernel functions and what they call]:pattern:' \
		'*--pid=[only this process and its children]:pid:_pids' \
		'--cgroup=[only this cgroup and all that joins it]:cgroup:_directories -W /sys/fs/cgroup' \
		'--only-command[only the command and its children]' \
		'--wait-for-producers=[hold the start for programs to connect]:time:' \
		'*--trigger-on=[take a snapshot when a kernel event happens]:event:_tracetap_events' \
		$output \
		'(-s --size)'{-s+,--size=}'[stream to the file, and stop at this size]:size:' \
		'--compress=[compress the trace]:codec:(zstd deflate none)' \
		'--rotate-size=[start a new file at this size]:size:' \
		'--rotate-time=[start a new file after this long]:time:' \
		'--keep=[keep only the newest files of the series]:number:' \
		'--sync[stream, and have each write period reach the disk]' \
		'--on-snapshot=[run a program with the path of each snapshot]:program:_command_names -e' \
		'--cpus=[keep all threads on these CPUs]:list:' \
		'--priority=[the priority of all threads]:level:(nice\: fifo\: rr\: batch idle)' \
		'*--add-attribute=[label the trace]:key=value:' \
		{--alert-id=,--config-id=,--config-uid=,--subscription-id=}'[store an id of statsd]:number:' \
		'--name=[name the recording]:name:' \
		'(-d --background)'{-d,--background}'[print the pid and go to the background]' \
		'(-D --background-wait)'{-D,--background-wait}'[go to the background once events are live]' \
		'--notify-fd=[write a byte there once events are live]:descriptor:_file_descriptors' \
		'--explain[record what it takes to say why something was slow, and say it]' \
		'--report[print a report afterwards]' \
		'--strict[exit 3 if anything was absent or lost]' \
		'--no-guardrails[ignore the limits]' \
		'--reset-guardrails[forget past use]' \
		'(-q --quiet)'{-q,--quiet}'[print only warnings and errors]' \
		'(-v --verbose)'{-v,--verbose}'[also print each flush and trigger]' \
		'(- *)--version[print the version]' \
		'--query[list the recordings]' \
		{--clone=,--clone-by-name=}'[save a snapshot of a recording]:recording:_tracetap_recordings' \
		'--clone-for-bugreport[mark the snapshot as one for a bug report]' \
		'--save-for-bugreport[save the recording with the highest bugreport_score]' \
		'--save-all-for-bugreport[save each recording that has a bugreport_score]' \
		'--detach=[go to the background under a key]:key:' \
		'--attach=[wait for a detached recording]:key:' \
		'--stop[with --attach, finish the recording]' \
		'--is_detached=[exit 0 if a recording has this key]:key:' \
		'*:event:_tracetap_events'
}

_tracetap() {
	local program=$words[1] command=record
	local -a extra_names subcommands=(
		'record:record a trace'
		'check:say what a config would record here'
		'encode:turn a text config into a binary one'
		'events:list events and atrace categories'
		'report:summarise a trace'
		'explain:say why a slice, thread or command was slow'
		'dump:print the events of a trace'
		'convert:turn a trace.dat into a trace'
		'recover:write the last moments before a crash'
		'diff:say what changed between two traces'
		'open:open a trace in the Perfetto UI'
		'serve:record for the perfetto command and the UI'
		'list:list the running recordings'
		'flush:write out what a streaming recording holds'
		'snapshot:save the ring of a running recording'
		'trigger:fire a trigger'
		'stop:finish a recording'
	)
	local -a help=('(- *)'{-h,--help}'[show the help]')
	local -a syntax=(
		'(--txt-lossy)--txt[the config is text]'
		'(--txt)--txt-lossy[the config is text; drop unknown fields]'
	)
	local -a output=(
		'(-o --out)'{-o+,--out=}'[write the trace here]:trace:_files'
		'--no-clobber[refuse to replace a file]'
	)
	local -a which=({--name=,--pid=}'[which recording]:recording:_tracetap_recordings')
	local html='--html[print a web page]' machine='--machine=[which machine of several]:name:'
	local -a period=(
		'--from=[start at this time]:time (1.5s, -2s):'
		'--to=[end at this time]:time (1.5s, -2s):'
	)
	local -a reading=(
		'--json[print JSON]'
		'*--pid=[only these processes]:pids:'
		'--children[with --pid, their descendants too]'
		$period $machine
		':trace:_files'
	)

	if ((CURRENT == 2)) && [[ $PREFIX != -* ]]; then
		_describe command subcommands && return
	elif ((CURRENT > 2)) && [[ -n ${(M)subcommands:#${words[2]}:*} ]]; then
		command=$words[2]
		shift words
		((CURRENT--))
	fi
	case $command in
	record) _tracetap_record ;;
	check) _arguments $help $syntax '--strict[exit 3 if anything is absent]' ':config:_files' ;;
	encode) _arguments $help $syntax ':config:_files' ;;
	convert) _arguments $help '(-o --out)'{-o+,--out=}'[where the trace goes]:file:_files' ':trace.dat:_files' ;;
	recover) _arguments $help '(-o --out)'{-o+,--out=}'[where the trace goes]:file:_files' ;;
	events) _arguments $help ':pattern:_tracetap_events' ;;
	report)
		_arguments $help $html $reading '--top=[rows in each table; 0 shows all]:number:' \
			'--folded=[print call stacks for flame graph tools]:stacks:(cpu blocked)' \
			'--wide[do not cut names and paths to fit]'
		;;
	explain)
		_arguments $help $html $reading '--slice=[the slowest slices of this name]:name:' \
			'*--tid=[these threads]:tids:' '--top=[so many slices or threads]:number:' \
			'--wide[do not cut names and paths to fit]'
		;;
	dump)
		_arguments $help $reading '*--event=[only these events]:pattern:' \
			'*--tid=[only these threads]:tids:' '*--comm=[only threads of this name]:pattern:'
		;;
	diff)
		_arguments $help $html $machine $period '--json[print JSON]' \
			'--fail-over=[exit 4 if something got worse by more than this]:percent:' \
			'--by-time[compare all processes over equal times]' \
			'--top=[so many changes; 0 shows all]:number:' \
			'--wide[do not cut names and paths to fit]' ':good trace:_files' ':bad trace:_files'
		;;
	open) _arguments $help $period ':trace:_files' ;;
	serve)
		_arguments $help '--group=[let this group connect too]:group:_groups' \
			'--set-socket-permissions=[as traced has it]:group\:mode\:group\:mode:' \
			'--background[print the pid and go to the background]' '--version[print the version]'
		;;
	list) _arguments $help '--json[print JSON]' ;;
	snapshot) _arguments $help $which $output ':recording:_tracetap_recordings' ;;
	trigger) _arguments $help $which ':trigger:' ':recording:_tracetap_recordings' ;;
	flush | stop) _arguments $help $which ':recording:_tracetap_recordings' ;;
	esac
}

_tracetap "$@"
