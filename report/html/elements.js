// Elements, units and tables. Text from a trace only ever becomes a text node or a title.
'use strict';
const data = JSON.parse(document.getElementById('data').textContent);

function element(selector, properties, ...children) {
	const [tag, ...classes] = selector.split('.');
	const node = document.createElement(tag);
	if (classes.length)
		node.className = classes.join(' ');
	for (const [key, value] of Object.entries(properties ?? {})) {
		if (key === 'style')
			Object.entries(value).forEach(rule => node.style.setProperty(...rule));
		else if (key.startsWith('aria-') || key === 'role')
			node.setAttribute(key, value);
		else
			node[key] = value;
	}
	node.append(...present(children));
	return node;
}

const present = children => children.flat().filter(child => child || child === '');
const sum = numbers => numbers.reduce((total, number) => total + number, 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const count = value => value.toLocaleString('en-US');
const moment = ns => `${(ns / 1e9).toFixed(4)}s`;
const percent = share => `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;
const baseName = name => /^[./]/.test(name) ? name.slice(name.lastIndexOf('/') + 1) : name;
const task = who => who ? `${baseName(who.name ?? '')} ${who.tid ?? who.pid}`.trim() : '';

function scaled(value, units) {
	const [size, unit] = units.findLast(([size]) => Math.abs(value) >= size * 0.9995) ?? units[0];
	const number = value / size;
	return `${Math.abs(number) >= 1000 ? count(Math.round(number)) : +number.toPrecision(3)}${unit}`;
}

const duration = ns => ns ? scaled(ns, [[1, ' ns'], [1e3, ' µs'], [1e6, ' ms'], [1e9, ' s']]) : '0';
const bytes = size => scaled(size, [[1, ' B'], [2 ** 10, ' KiB'], [2 ** 20, ' MiB'], [2 ** 30, ' GiB']]);
const real = value => scaled(value, [[1, ''], [1e6, 'M'], [1e9, 'G'], [1e12, 'T'], [1e15, 'P']]);

const heading = (tag, title, detail) => element(tag, null, title, detail ? element('small', null, ` ${detail}`) : null);
const notice = (kind, text) => element(`p.notice.${kind}`, null, text);
const swatch = colour => element('span.swatch', {style: {background: colour}});
const legend = entries => element('div.legend', null, entries.map(([name, colour]) => element('span', null, swatch(colour), name)));

function addSection(title, detail, ...children) {
	const id = title.toLowerCase().replaceAll(' ', '-');
	document.querySelector('nav div').append(element('a', {href: `#${id}`}, title));
	document.querySelector('main').append(element('section', {id}, heading('h2', title, detail), ...children));
}

// Buttons that choose which of several views is shown.
function chooser(labels, view) {
	const place = element('div');
	const buttons = labels.map((label, index) => element('button', {onclick: () => choose(index)}, label));
	function choose(chosen) {
		buttons.forEach((button, index) => button.setAttribute('aria-pressed', index === chosen));
		place.replaceChildren(...present([view(chosen)]));
	}
	choose(0);
	return [labels.length > 1 && element('div.tools', null, buttons), place];
}

// A column has a title, and a value for each row that it sorts by and, unless it has `show`, shows.
const getter = key => typeof key === 'string' ? row => row[key] : key;
const numberColumn = (title, key, show, hasBar) => ({title, value: getter(key), show, hasBar, kind: 'number'});
const nameColumn = (title, key, show) => ({title, value: getter(key), show, kind: 'short'});
const textColumn = (title, key) => ({title, value: getter(key), kind: 'long', show: text => element('span', null, text)});

function table(rows, allColumns, limit = 10) {
	const isEmpty = value => value === null || value === undefined || value === '';
	const columns = allColumns.filter(column => rows.some(row => !isEmpty(column.value(row))));
	const largest = columns.map(column => column.hasBar && Math.max(1, ...rows.map(row => Math.abs(column.value(row)))));
	const body = element('tbody');
	const more = element('button.more', {onclick() { limit = rows.length; fill(); }}, `Show all ${count(rows.length)} rows`);
	const heads = columns.map((column, index) => element(`th.${column.kind}`, {scope: 'col'},
		element('button', {onclick: () => sort(column, heads[index])}, column.title)));

	function cell(row, column, index) {
		const value = column.value(row);
		const style = column.hasBar ? {'--share': `${100 * Math.abs(value) / largest[index]}%`} : {};
		return element(`td.${column.kind}${column.hasBar ? '.bar' : ''}`, {style},
			isEmpty(value) ? '' : (column.show ?? String)(value, row));
	}
	function fill() {
		body.replaceChildren(...rows.slice(0, limit).map(row =>
			element('tr', null, columns.map((column, index) => cell(row, column, index)))));
		more.hidden = rows.length <= limit;
	}
	function sort(column, head) {
		const last = head.getAttribute('aria-sort');
		const sign = (last ? last === 'ascending' : column.kind === 'number') ? -1 : 1;
		heads.forEach(other => other.removeAttribute('aria-sort'));
		head.setAttribute('aria-sort', sign > 0 ? 'ascending' : 'descending');
		rows = [...rows].sort((first, second) => {
			const [a, b] = [column.value(first), column.value(second)];
			return isEmpty(a) - isEmpty(b) || sign * (typeof a === 'string' ? a.localeCompare(b) : a - b);
		});
		fill();
	}
	fill();
	return [element('div.scroller', null, element('table', null, element('thead', null, element('tr', null, heads)), body)), more];
}

function addHeader(title, facts, problems) {
	document.title = title;
	document.querySelector('header').append(element('h1', null, title), element('p.soft', null,
		element(`span.badge.${problems.length ? 'bad' : 'good'}`, null, problems.length ? 'Data is missing' : 'No losses'),
		present(facts).join(' · ')), ...problems.map(text => notice('bad', text)));
}

function addFooter() {
	document.querySelector('footer').append(...present([
		data.left_out.length && element('p', {id: 'left-out'}, `Left out to keep this page small: ${data.left_out.join('; ')}.`),
		element('p', null, `This page holds command lines, paths and other names from the traced machine. It loads nothing from anywhere. Made by tracetap ${data.version}.`),
	]));
}
