// Added to a page by html_chromium.c. The page's title becomes the first check that fails.
const MARKUP = '<' + '/script><img src=x><' + '!--';
const one = selector => document.querySelector(selector);
const all = selector => [...document.querySelectorAll(selector)];
const press = (node, key) => node.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}));
const frameCalled = name => all('.flame button').find(button => button.title === name);

function expect(what, got, wanted) {
	if (wanted instanceof RegExp ? !wanted.test(got) : got !== wanted)
		throw new Error(`${what}: got ${got}, wanted ${wanted}`);
}

function commonChecks() {
	expect('the loss', one('header').textContent, /Data is missing.*CPU 0 lost events/);
	expect('the warning', one('footer').textContent, /command lines, paths/);
	expect('elements made of names', all('img').length, 0);
	expect('a name as text', frameCalled(MARKUP).textContent, MARKUP);
	expect('loads', performance.getEntriesByType('resource').length, 0);
	expect('scrolling sideways', document.documentElement.scrollWidth > innerWidth, false);
}

function reportChecks() {
	expect('the sections', all('nav a').map(link => link.textContent).join(), /^Explanation,CPU timeline,Latency,CPU profile,Counters,Slices/);
	expect('the lead', one('main .lead').textContent.startsWith(`${MARKUP} took 5.00 us`), true);
	all('#explanation [aria-pressed]')[1].click();
	expect('another subject', one('main .lead').textContent, /^short took/);

	const firstSlice = () => one('#slices tbody td').textContent, total = all('#slices th button')[2];
	total.click();
	expect('largest first', firstSlice(), MARKUP);
	total.click();
	expect('smallest first', `${firstSlice()} ${total.parentNode.ariaSort}`, 'short ascending');

	const timeline = one('#cpu-timeline canvas'), reset = all('#cpu-timeline button').at(-1);
	press(timeline, 'ArrowRight');
	expect('the timeline', one('#cpu-timeline .readout').textContent, /1.0 CPUs busy · server 1.00/);
	expect('paint', timeline.getContext('2d').getImageData(timeline.width / 2, 50, 1, 1).data[3], 255);
	press(timeline, '+');
	expect('zoomed in', reset.disabled, false);
	press(timeline, 'Escape');
	expect('zoomed out', reset.disabled, true);

	const search = one('#cpu-profile input');
	search.value = 'PARS';
	search.dispatchEvent(new Event('input'));
	expect('the search', `${one('.found').title} ${one('#cpu-profile [role=status]').textContent}`, 'parse 75% matches');
	expect('a width', frameCalled('parse').style.width, '75%');
	frameCalled('main').focus();
	press(document.activeElement, 'ArrowDown');
	document.activeElement.click();
	expect('the zoom', `${frameCalled('parse').style.width} ${frameCalled(MARKUP)}`, '100% undefined');
	press(document.activeElement, 'Escape');
	expect('the reset', frameCalled('parse').style.width, '75%');
}

function diffChecks() {
	expect('the lead', one('main .lead').textContent, /^No change/);
	expect('more is red', frameCalled('parse').getAttribute('style'), /hsl\(2 /);
	expect('less is blue', frameCalled(MARKUP).getAttribute('style'), /hsl\(212 /);
	frameCalled('parse').dispatchEvent(new Event('pointerenter'));
	expect('both times', one('#cpu-profile .readout').textContent, /3 ms.*in the good trace 1 ms/);
}

function check(checks) {
	try {
		commonChecks();
		checks();
		document.title = 'all hold';
	} catch (error) {
		document.title = error.message;
	}
}
