// Charts on a canvas. Each can be read with the pointer, or with the arrow keys once it has the focus.
const themeColour = name => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

// `draw` gets a pen and the width. `describe` gets a place from 0 to 1 across the plot, and a height.
function chart({label, height, margin = () => 0, draw, describe, hint = '', onZoom, keyStep = 0.01}) {
	const canvas = element('canvas', {tabIndex: 0, role: 'img', 'aria-label': label, style: {height: `${height}px`}});
	const readout = element('p.readout', {'aria-live': 'polite'}, hint);
	let cursor = null, cursorY = null, dragStart = null;

	function paint() {
		const width = canvas.clientWidth, left = margin(width), pen = canvas.getContext('2d');
		if (!width)
			return;
		canvas.width = width * devicePixelRatio;
		canvas.height = height * devicePixelRatio;
		pen.scale(devicePixelRatio, devicePixelRatio);
		pen.translate(left, 0);
		pen.font = '12px system-ui, sans-serif';
		pen.textBaseline = 'middle';
		draw(pen, width - left, left);
		if (cursor === null)
			return;
		pen.fillStyle = themeColour('ink');
		pen.globalAlpha = dragStart === null ? 0.6 : 0.15;
		pen.fillRect(cursor * (width - left), 0, ((dragStart ?? cursor) - cursor) * (width - left) || 1, height - 18);
	}
	function point(place, y = null) {
		cursor = place === null ? null : clamp(place, 0, 0.99999);
		cursorY = y;
		readout.textContent = cursor === null ? hint : describe(cursor, cursorY);
		paint();
	}
	function follow(event) {
		const box = canvas.getBoundingClientRect(), left = margin(box.width);
		point((event.clientX - box.left - left) / (box.width - left), event.clientY - box.top);
	}
	function zoom(from, to) {
		onZoom(from, to);
		point(cursor, cursorY);
	}
	canvas.onpointermove = follow;
	canvas.onpointerdown = event => { follow(event); dragStart = onZoom ? cursor : null; };
	function endDrag() {
		const start = dragStart;
		dragStart = null;
		if (start !== null && Math.abs(start - cursor) > 0.02)
			zoom(Math.min(start, cursor), Math.max(start, cursor));
	}
	canvas.onpointerup = endDrag;
	canvas.onpointercancel = canvas.onblur = () => { dragStart = null; point(null); };
	canvas.onpointerleave = event => { endDrag(); if (event.pointerType !== 'touch') point(null); };
	canvas.onkeydown = event => {
		const at = cursor ?? 0.5, step = {ArrowLeft: -keyStep, ArrowRight: keyStep}[event.key];
		const factor = onZoom && {'+': 0.5, '=': 0.5, '-': 2, Escape: 1e9}[event.key];
		if ((!step && !factor) || event.ctrlKey || event.metaKey || event.altKey)
			return;
		event.preventDefault();
		if (factor)
			zoom(at - at * factor, at + (1 - at) * factor);
		else if (onZoom && cursor !== null && (at + step < 0 || at + step > 1))
			zoom(10 * step, 1 + 10 * step);
		else
			point(cursor === null ? keyStep / 2 : at + step);
	};
	new ResizeObserver(paint).observe(canvas);
	matchMedia('(prefers-color-scheme: dark)').addEventListener('change', paint);
	return {nodes: [canvas, readout], paint};
}

function drawText(pen, text, x, y, align = 'left', room = Infinity) {
	let shown = text.slice(0, 100);
	while (shown.length > 1 && pen.measureText(shown).width > room)
		shown = `${shown.slice(0, -2)}…`;
	pen.fillStyle = themeColour('soft');
	pen.textAlign = align;
	pen.fillText(shown, x, y);
}

function drawTimeAxis(pen, width, y, from, to) {
	const rough = Math.max((to - from) / Math.max(width / 90, 2), 1), power = 10 ** Math.floor(Math.log10(rough));
	const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough);
	const digits = clamp(9 - Math.floor(Math.log10(step)), 0, 9), first = Math.ceil(from / step);
	for (let tick = 0; tick < 50 && (first + tick) * step <= to; tick++) {
		const time = (first + tick) * step, x = (time - from) / (to - from) * width;
		drawText(pen, `${(time / 1e9).toFixed(digits)}s`, x, y + 11, x < 25 ? 'left' : x > width - 25 ? 'right' : 'center');
		pen.fillRect(Math.min(x, width - 1), y, 1, 4);
	}
}

// A chart over time that zooms. Its `draw` and `describe` get the period in view, and a time.
function timeChart({from, to, shortest, draw, describe, ...options}) {
	let view = [from, to];
	const reset = element('button', {disabled: true, onclick: () => onZoom(-1e9, 1e9)}, 'Reset');
	function onZoom(low, high) {
		const span = view[1] - view[0], size = clamp((high - low) * span, Math.min(shortest, to - from), to - from);
		const start = clamp(view[0] + (low + high) / 2 * span - size / 2, from, to - size);
		view = [start, start + size];
		reset.disabled = size === to - from;
		made.paint();
	}
	const made = chart({
		...options, onZoom, hint: 'Point to read, and drag to zoom. With the keyboard: arrows, + and −.',
		draw(pen, width, left) {
			draw(pen, width, left, time => (time - view[0]) / (view[1] - view[0]) * width, view);
			drawTimeAxis(pen, width, options.height - 18, ...view);
		},
		describe: (place, y) => describe(view[0] + place * (view[1] - view[0]), y),
	});
	made.nodes[1] = element('div.foot', null, made.nodes[1], element('div.tools', null,
		element('button', {onclick: () => onZoom(0.25, 0.75), 'aria-label': 'Zoom in'}, '+'),
		element('button', {onclick: () => onZoom(-0.5, 1.5), 'aria-label': 'Zoom out'}, '−'), reset));
	return made.nodes;
}

// `classes` have from_ns, to_ns and count. Heights are logarithmic, since the rare ones matter.
function histogram(title, detail, classes) {
	const height = 120, most = Math.max(...classes.map(one => one.count)), total = sum(classes.map(one => one.count));
	return element('div', null, element('h3', {title}, title), chart({
		label: `Histogram of ${title}: ${detail}`, height, hint: detail, keyStep: 1 / classes.length,
		draw(pen, width) {
			const step = width / classes.length, every = Math.ceil(58 / step);
			classes.forEach((one, index) => {
				const size = one.count && 2 + (height - 26) * Math.log1p(one.count) / Math.log1p(most);
				pen.fillStyle = themeColour('accent');
				pen.fillRect(index * step, height - 18 - size, step - 2, size);
				if (index % every === 0 && index * step < width - 44) {
					drawText(pen, duration(one.from_ns), index * step, height - 6);
					pen.fillRect(index * step, height - 18, 1, 4);
				}
			});
			pen.fillStyle = themeColour('line');
			pen.fillRect(0, height - 18, width, 1);
		},
		describe(place) {
			const one = classes[Math.floor(place * classes.length)];
			return `${duration(one.from_ns)} ${one.to_ns ? `to ${duration(one.to_ns)}` : 'or more'}: ${count(one.count)} (${percent(one.count / total)})`;
		},
	}).nodes);
}

// Each point is [step, lowest, highest, last], and holds until the next.
function counterChart(series) {
	const {from_ns: from, to_ns: to, steps} = series;
	const height = 120, points = series.points, title = `${series.name}${series.process ? ` in ${task(series.process)}` : ''}`;
	const low = Math.min(...points.map(point => point[1])), high = Math.max(...points.map(point => point[2]));
	const y = value => 7 + (height - 32) * (high - value) / (high - low || 1), unit = series.unit ? ` ${series.unit}` : '';
	return element('div', null, element('h3', {title}, title), chart({
		label: title, height, margin: () => 62, hint: `${real(low)} to ${real(high)}${unit}`,
		draw(pen, width) {
			for (const value of [low, high]) {
				drawText(pen, real(value), -6, y(value), 'right');
				pen.fillStyle = themeColour('line');
				pen.fillRect(0, y(value), width, 1);
			}
			points.forEach(([step, ...values], index) => {
				values.forEach(value => pen.lineTo(step / steps * width, y(value)));
				pen.lineTo((points[index + 1]?.[0] ?? steps) / steps * width, y(values[2]));
			});
			Object.assign(pen, {strokeStyle: themeColour('accent'), lineWidth: 1.5, lineJoin: 'round'}).stroke();
			drawTimeAxis(pen, width, height - 18, from, to);
		},
		describe(place) {
			const point = points.findLast(([step]) => step <= place * steps);
			return `${moment(from + place * (to - from))}: ${point ? count(point[3]) + unit : 'no value yet'}`;
		},
	}).nodes);
}
