// The page of `report --html` and `explain --html`.
const KINDS = {
	running: ['running', '#2e8b57'], cpu_wait: ['waiting for a CPU', '#c77700'], throttled: ['throttled', '#9c5a2c'],
	interrupt: ['interrupts', '#7d8a1c'], lock: ['lock', '#d6404a'], pipe: ['pipe', '#128f96'],
	network: ['network', '#3373dc'], child: ['child process', '#6f7fb5'], timer: ['timer', '#8a63d2'],
	disk: ['disk', '#c9479a'], page_fault: ['page fault', '#d9622b'], memory: ['memory', '#8f3f6f'],
	other: ['other', '#5d7685'], unknown: ['unknown', '#868d99'],
};
const PROGRAM_COLOURS = ['#3f7fe0', '#e8912d', '#36a269', '#d9535f', '#9570dc', '#23a8b4', '#d866ae', '#a3a52e'];
const OTHER_COLOUR = '#8d96a5';
const kindName = kind => KINDS[kind]?.[0] ?? kind;
const kindColour = kind => KINDS[kind]?.[1] ?? OTHER_COLOUR;
const kindColumn = nameColumn('Cause', 'kind', kind => element('span', null, swatch(kindColour(kind)), kindName(kind)));
const {summary, explanation, timeline} = data;

function timeSplit(kinds, total) {
	return element('div.split', {role: 'img', 'aria-label': 'Time by cause'},
		Object.entries(kinds).sort((a, b) => b[1] - a[1]).map(([kind, ns]) => {
			const label = `${kindName(kind)} ${percent(ns / total)}`;
			return element('span', {title: label, style: {flex: `${ns / total} 0 0`, background: kindColour(kind)}}, ns / total > 0.12 && label);
		}));
}

function criticalPath(subject) {
	const pieces = subject.critical_path, MOST_ROWS = 14, ROW = 22, totals = new Map();
	// A thread has one row, under the name that it ends up with.
	const names = new Map(pieces.map(piece => [piece.thread?.tid, task(piece.thread)])), nameOf = piece => names.get(piece.thread?.tid);
	for (const piece of pieces)
		totals.set(nameOf(piece), (totals.get(nameOf(piece)) ?? 0) + piece.ns);
	const kept = new Set([...totals].sort((a, b) => b[1] - a[1]).slice(0, MOST_ROWS).map(([name]) => name));
	const rows = [...totals.keys()].filter(name => kept.has(name));
	const rowOf = piece => kept.has(nameOf(piece)) ? rows.indexOf(nameOf(piece)) : rows.length;
	const labels = totals.size > rows.length ? [...rows, `${count(totals.size - rows.length)} others`] : rows;
	const [canvas, foot] = timeChart({
		label: 'Critical path', height: labels.length * ROW + 22, margin: width => Math.min(150, width * 0.3),
		from: subject.start_ns, to: subject.start_ns + subject.duration_ns, shortest: 1000,
		draw(pen, width, left, x) {
			labels.forEach((label, row) => {
				drawText(pen, label, -8, row * ROW + 9, 'right', left - 10);
				pen.fillStyle = themeColour('track');
				pen.fillRect(0, row * ROW, width, ROW - 4);
			});
			for (const piece of pieces) {
				const start = Math.max(x(piece.start_ns), 0), end = x(piece.start_ns + piece.ns);
				pen.fillStyle = kindColour(piece.kind);
				if (end > 0)
					pen.fillRect(start, rowOf(piece) * ROW, Math.max(end - start, pieces.length < 100 ? 1 : 0), ROW - 4);
			}
		},
		describe(time) {
			const piece = pieces.findLast(one => one.start_ns <= time) ?? pieces[0];
			return `${moment(piece.start_ns)}: ${task(piece.thread)}, ${piece.folded ? 'mostly ' : ''}${kindName(piece.kind)} for ${duration(piece.ns)}`;
		},
	});
	return [heading('h3', 'Critical path', 'the threads that it really waited for'),
		totals.size > 1 && timeSplit(subject.critical_path_kinds, subject.duration_ns), canvas,
		legend([...new Set(pieces.map(piece => piece.kind))].map(kind => [kindName(kind), kindColour(kind)])), foot];
}

function culprit(row) {
	if (!row.by)
		return row.parts.some(part => part.by) ? 'several' : '';
	return row.threads > 1 ? `${task(row.by)} and ${count(row.threads - 1)} more` : task(row.by);
}

function subjectView(subject) {
	const median = subject.median, share = ns => ns / (subject.duration_ns || 1);
	return [
		element('p.lead', null, `${subject.sentence}.`), timeSplit(subject.kinds, subject.duration_ns),
		...table(subject.time, [
			kindColumn, numberColumn('Time', 'ns', duration), numberColumn('Share', row => share(row.ns), percent),
			nameColumn('By', culprit), textColumn('Where', row => present([row.path ?? row.function ?? row.reason, row.code && `in ${row.code.function}`]).join(' ')),
			numberColumn('Times', 'count', count),
		], 6),
		...subject.critical_path.length && subject.duration_ns ? criticalPath(subject) : [],
		subject.steps.length > 1 && element('details', {open: subject.type === 'command'},
			element('summary', null, `The ${count(subject.step_count)} threads on the path`),
			table([...subject.steps].sort((a, b) => b.ns - a.ns), [
				numberColumn('On the path', 'ns', duration, true), numberColumn('From', 'start_ns', moment),
				nameColumn('Thread', row => task(row.thread)), textColumn('Command', row => row.cmdline ?? row.name),
			], 5)),
		median && element('details', null,
			element('summary', null, `Against the median of ${count(median.count)}, which took ${duration(median.duration_ns)}`),
			table(subject.differences, [kindColumn, numberColumn('This one', 'ns', duration),
				numberColumn('Median', 'median_ns', duration), numberColumn('More', 'more_ns', duration, true)])),
		subject.open && element('p.soft', null, 'To see it in Perfetto: ', element('code', null, subject.open)),
	];
}

function addExplanation() {
	const subjects = explanation.subjects;
	if (!subjects.length)
		document.querySelector('header').append(element('p.soft', null, explanation.advice));
	else
		addSection('Explanation', '', ...chooser(subjects.map(one => `${baseName(one.name)} · ${duration(one.duration_ns)}`), index => subjectView(subjects[index])),
			explanation.advice.map(text => notice('warn', text)));
}

function addTimeline() {
	const {from_ns: from, to_ns: to, programs, cpus, steps} = timeline, stepNs = (to - from) / steps;
	const STACK = 110, row = clamp(Math.floor(320 / cpus.length), 3, 20), top = STACK + 14;
	const colour = index => index === programs.length - 1 ? OTHER_COLOUR : PROGRAM_COLOURS[index];
	const busyAt = step => sum(programs.map(program => program.cpus[step])) / 100;
	const most = Math.ceil(Math.max(0.01, ...programs[0].cpus.map((_, step) => busyAt(step))) - 0.02) || 1;
	const entries = programs.map((program, index) => [program.name, colour(index)]).filter((_, index) => programs[index].cpus.some(Boolean));

	// A column of pixels shows the mean of its steps, in the colour of the busiest.
	function drawColumn(pen, x, width, first, end) {
		const mean = values => sum(values.slice(first, end).map(value => Math.max(value, 0))) / (end - first) / 100;
		let y = STACK;
		programs.forEach((program, index) => {
			const size = mean(program.cpus) / most * STACK;
			pen.fillStyle = colour(index);
			pen.fillRect(x, y -= size, width, size);
		});
		cpus.forEach((cpu, index) => {
			const loads = cpu.load.slice(first, end), peak = Math.max(...loads), size = mean(cpu.load) * (row - 2);
			if (peak < 0) {
				pen.clearRect(x, top + index * row, width, row);
			} else {
				pen.fillStyle = colour(cpu.program[first + loads.indexOf(peak)]);
				pen.fillRect(x, top + index * row + row - 2 - size, width, size);
			}
		});
	}
	const nodes = timeChart({
		label: 'CPU use over time, by program and by CPU', height: top + cpus.length * row + 20, margin: () => 54, from, to, shortest: 20 * stepNs,
		draw(pen, width, left, x, view) {
			const first = Math.floor((view[0] - from) / stepNs), end = Math.min(Math.ceil((view[1] - from) / stepNs), steps);
			const group = Math.ceil((end - first) / (width / 4)), edge = step => clamp(Math.round(x(from + step * stepNs)), 0, width);
			drawText(pen, `${most} CPU${most > 1 ? 's' : ''}`, -6, 7, 'right');
			drawText(pen, '0', -6, STACK - 6, 'right');
			cpus.forEach((cpu, index) => index % Math.ceil(14 / row) || drawText(pen, `CPU ${cpu.cpu}`, -6, top + (index + 0.5) * row, 'right'));
			pen.fillStyle = themeColour('track');
			pen.fillRect(0, 0, width, STACK);
			cpus.forEach((_, index) => pen.fillRect(0, top + index * row, width, row - 2));
			for (let step = first; step < end; step += group)
				drawColumn(pen, edge(step), edge(step + group) - edge(step), step, Math.min(step + group, end));
			pen.fillStyle = themeColour('bad');
			timeline.losses.filter(time => x(time) >= 0).forEach(time => pen.fillRect(x(time), 0, 2, top + cpus.length * row));
		},
		describe(time, y) {
			const step = clamp(Math.floor((time - from) / stepNs), 0, steps - 1), cpu = y !== null && cpus[Math.floor((y - top) / row)];
			if (cpu)
				return `${moment(time)}: CPU ${cpu.cpu} ${cpu.load[step] < 0 ? 'is not known' : cpu.load[step] ? `${cpu.load[step]}% busy, mostly with ${programs[cpu.program[step]].name}` : 'is idle'}`;
			return [`${moment(time)}: ${busyAt(step).toFixed(1)} CPUs busy`, ...programs.filter(program => program.cpus[step])
				.map(program => `${program.name} ${(program.cpus[step] / 100).toFixed(2)}`)].join(' · ');
		},
	});
	addSection('CPU timeline', `in steps of ${duration(stepNs)}; blank where the trace cannot tell`, nodes[0],
		legend(timeline.losses.length ? [...entries, ['events lost (a line)', 'var(--bad)']] : entries), nodes[1]);
}

function addLatency() {
	const wakeups = summary.wakeups, spread = one => `${count(one.count)} · p50 ${duration(one.p50_ns)} · p99 ${duration(one.p99_ns)} · max ${duration(one.max_ns)}`;
	const charts = present([wakeups.count && histogram('Wake-up to running', spread(wakeups), wakeups.histogram),
		data.histograms.map(one => histogram(one.name, spread(one), one.histogram))]);
	const worst = (title, rows) => rows?.length ? [heading('h3', title), ...table(rows, [
		numberColumn('Waited', 'latency_ns', duration, true), numberColumn('At', 'time_ns', moment), numberColumn('CPU', 'cpu'),
		nameColumn('Thread', one => task(one.thread)), nameColumn('Woken by', one => task(one.waker)), nameColumn('CPU held by', one => task(one.held_by)),
	], 5)] : [];
	if (charts.length)
		addSection('Latency', 'counts on a logarithmic scale', element('div.grid', null, charts),
			worst('Longest waits for a CPU after a wake-up', wakeups.worst), worst('Longest waits after preemption', summary.preemptions?.worst));
}

const timeColumn = (title, key, hasBar) => numberColumn(title, row => row[key] || null, duration, hasBar);
const usageColumns = [timeColumn('CPU', 'cpu_ns', true), timeColumn('Run queue', 'wait_ns'), timeColumn('D state', 'uninterruptible_ns')];
const spreadColumns = [numberColumn('Count', 'count', count), timeColumn('Total', 'total_ns', true), timeColumn('p50', 'p50_ns'),
	timeColumn('p99', 'p99_ns'), timeColumn('Max', 'max_ns'), numberColumn('Max at', 'max_at_ns', moment), nameColumn('Max in', row => task(row.max_in))];
const TABLES = [
	['slices', 'Slices', [textColumn('Name', 'name'), ...spreadColumns]],
	['processes', 'Processes', [nameColumn('Process', task), ...usageColumns, timeColumn('Lived', 'lived_ns'), textColumn('Command', 'cmdline')]],
	['commands', 'Short-lived', [textColumn('Program', 'name'), numberColumn('Runs', 'count', count), ...usageColumns, timeColumn('Longest', 'longest_ns')]],
	['groups', 'Services', [textColumn('Name', 'name'), nameColumn('Type', 'type'), ...usageColumns, timeColumn('Throttled', 'throttled_ns')]],
	['files', 'Files', [textColumn('Path', row => row.path ?? `inode ${row.inode} on ${row.device}`), numberColumn('Events', 'events', count, true),
		numberColumn('Reads', 'reads', count), numberColumn('Writes', 'writes', count), numberColumn('Syncs', row => row.sync?.count, count),
		numberColumn('Longest sync', row => row.sync?.max_ns, duration), nameColumn('Mostly by', row => task(row.processes[0]))]],
	['syscalls', 'System calls', [textColumn('Call', 'name'), ...spreadColumns, numberColumn('Errors', 'errors', count)]],
	['events', 'Events', [textColumn('Event', 'name'), numberColumn('Count', 'count', count), numberColumn('Size', 'bytes', bytes, true)]],
];

function addCounters() {
	if (summary.counters.length)
		addSection('Counters', '', element('div.grid', null, data.counters.filter(series => series.points.length).map(counterChart)),
			table(summary.counters, [textColumn('Name', 'name'), nameColumn('Process', row => task(row.process)), nameColumn('Unit', 'unit'),
				numberColumn('Samples', 'count', count), ...['Min', 'Mean', 'Max', 'Last'].map(title => numberColumn(title, title.toLowerCase(), real))], 5));
}

{
	const {trace, focus} = summary, notes = [...summary.warnings, ...summary.remarks];
	addHeader(data.title, [
		duration(trace.duration_ns), `${count(trace.events)} events`, trace.date && `${trace.date.slice(0, 19).replace('T', ' ')} UTC`,
		trace.system && `${trace.system} ${trace.release} ${trace.machine}`,
		focus.to_ns - focus.from_ns < trace.duration_ns && `showing ${moment(focus.from_ns)} to ${moment(focus.to_ns)}`,
		focus.pids.length && `only pid ${focus.pids.join(', ')}${focus.children ? ' and descendants' : ''}`,
		trace.triggers.slice(0, 3).map(trigger => `trigger ${trigger.name} at ${moment(trigger.time_ns)}`),
	], summary.problems);
	if (notes.length)
		document.querySelector('header').append(element('details', null,
			element('summary', null, `${notes.length} note${notes.length > 1 ? 's' : ''} on this trace`), notes.map(text => notice('warn', text))));
	addExplanation();
	if (timeline.cpus.length)
		addTimeline();
	addLatency();
	addFlameGraphs(false);
	addCounters();
	for (const [key, title, columns] of TABLES)
		if (summary[key]?.length)
			addSection(title, '', table(summary[key], columns));
	addFooter();
}
