// A flame graph with its root at the top. Frames are buttons, so the keyboard can walk them.
const FRAME_HEIGHT = 21;

// `frames` lists [name, depth, ns, ns in the good trace, is in the kernel], each before its callees.
function frameTree({names, frames}) {
	const path = [];
	for (const [name, depth, ns, before, isKernel] of frames) {
		const parent = path[depth - 1], sibling = parent?.children.at(-1);
		path[depth] = {
			name: names[name], depth, ns, before, isKernel, parent, children: [],
			start: sibling ? sibling.start + sibling.ns : parent?.start ?? 0,
		};
		parent?.children.push(path[depth]);
	}
	return path[0];
}

function frameColour(frame, isDifference, isBlocked) {
	if (isDifference) {
		const change = (frame.ns - frame.before) / Math.max(frame.ns, frame.before, 1);
		return `color-mix(in srgb, hsl(${change > 0 ? 2 : 212} 90% var(--flame-light)) ${Math.round(100 * Math.min(1.3 * Math.abs(change), 1))}%, var(--flame-flat))`;
	}
	const jitter = [...frame.name].reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) % 9973, 7) % 18;
	const hue = (isBlocked ? [205, 165] : [10, 36])[+frame.isKernel] + jitter;
	return frame.depth < 2 ? 'var(--flame-flat)' : `hsl(${hue} ${isBlocked ? 55 : 78}% var(--flame-light))`;
}

function flameGraph(graph, {isDifference, isBlocked}) {
	const root = frameTree(graph), hint = 'Choose a frame to zoom in. With the keyboard: arrows, Enter and Escape.';
	const area = element('div.flame', {role: 'group', 'aria-label': 'Flame graph', onkeydown: walk, onpointerleave() { readout.textContent = hint; }});
	const readout = element('p.readout', {'aria-live': 'polite'}, hint), matched = element('span.soft', {role: 'status'});
	const search = element('input', {type: 'search', placeholder: 'Search functions', 'aria-label': 'Search functions', oninput: () => show(top)});
	const reset = element('button', {onclick: () => show(root)}, 'Reset');
	const isFound = frame => search.value && frame.depth && frame.name.toLowerCase().includes(search.value.toLowerCase());
	const found = frame => isFound(frame) ? frame.ns : sum(frame.children.map(found));
	let top = root, buttons = new Map();

	function describe(frame) {
		const before = isDifference ? `; in the good trace ${duration(frame.before)}` : '';
		readout.textContent = `${frame.name}: ${duration(frame.ns)}, ${percent(frame.ns / root.ns)} of all${before}`;
	}
	function place(frame) {
		const isAbove = frame.depth < top.depth, share = isAbove ? 1 : frame.ns / top.ns;
		buttons.set(frame, element(`button${isAbove ? '.above' : ''}${isFound(frame) ? '.found' : ''}`, {
			frame, tabIndex: frame === top ? 0 : -1, title: frame.name, 'aria-label': frame.name,
			style: {
				top: `${frame.depth * FRAME_HEIGHT}px`, width: `${100 * share}%`, background: frameColour(frame, isDifference, isBlocked),
				left: `${isAbove ? 0 : 100 * (frame.start - top.start) / top.ns}%`,
			},
			onclick() { show(frame); buttons.get(frame).focus(); },
			onpointerenter: () => describe(frame), onfocus: () => describe(frame),
		}, share > 0.025 && frame.name));
		if (!isAbove)
			frame.children.filter(child => child.ns > top.ns / 300).forEach(place);
	}
	function show(frame) {
		top = frame;
		buttons = new Map();
		for (let above = top; above; above = above.parent)
			place(above);
		area.replaceChildren(...buttons.values());
		area.style.height = `${([...buttons.keys()].reduce((most, one) => Math.max(most, one.depth), 0) + 1) * FRAME_HEIGHT}px`;
		reset.disabled = top === root;
		matched.textContent = search.value ? `${percent(found(root) / root.ns)} matches` : '';
	}
	function walk(event) {
		const frame = event.target.frame, row = [...buttons.keys()].filter(one => one.depth === frame.depth);
		const widest = frame.children.filter(child => buttons.has(child)).sort((a, b) => b.ns - a.ns)[0];
		const moves = {ArrowUp: frame.parent, ArrowDown: widest, ArrowLeft: row[row.indexOf(frame) - 1], ArrowRight: row[row.indexOf(frame) + 1], Escape: root};
		if (!(event.key in moves))
			return;
		event.preventDefault();
		if (event.key === 'Escape')
			show(root);
		buttons.get(moves[event.key])?.focus();
	}
	show(root);
	const key = isDifference ? [['more than in the good trace', {ns: 1, before: 0}], ['less', {ns: 0, before: 1}]]
		: [['user space', {isKernel: false}], ['kernel', {isKernel: true}]];
	return [element('div.tools', null, search, reset, matched), area,
		legend(key.map(([name, frame]) => [name, frameColour({name: '', depth: 2, ...frame}, isDifference, isBlocked)])), readout];
}

function addFlameGraphs(isDifference) {
	if (data.cpu_stacks)
		addSection('CPU profile', `${duration(data.cpu_stacks.frames[0][2])} on a CPU`, flameGraph(data.cpu_stacks, {isDifference}));
	if (data.blocked_stacks)
		addSection('Blocked time', `${duration(data.blocked_stacks.frames[0][2])} off the CPU`, flameGraph(data.blocked_stacks, {isDifference, isBlocked: true}));
}
