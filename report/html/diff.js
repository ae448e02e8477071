// The page of `diff --html`.
{
	const {good, bad, findings} = data, runs = [{side: 'Good', ...good}, {side: 'Bad', ...bad}];
	const amount = (value, finding) => finding.unit === 'ns' ? duration(value) : count(value);
	const signed = (value, text) => element(value > 0 ? 'span.worse' : 'span.better', null, text);
	const subject = finding => finding.program ? `${finding.name} in ${finding.program}` : finding.name;
	const what = finding => finding.kind === 'wait' ? 'wait' : `${finding.kind} ${finding.quantity}`;
	const change = value => value === Infinity ? 'new' : value >= 900 ? `${Math.round(value / 100 + 1)}×` : `${value > 0 ? '+' : '−'}${Math.round(Math.abs(value))}%`;
	const [first] = findings;

	addHeader(`${baseName(bad.path)} against ${baseName(good.path)}`, [data.method], runs.flatMap(run => run.problems.map(text => `${run.side}: ${text}`)));
	addSection('Changes', findings.length > 1 && 'largest effect first',
		element('p.lead', null, first ? `The largest change is in the ${what(first)} of ${subject(first)}: from ${amount(first.good, first)} to ${amount(first.bad, first)}.`
			: 'No change stands out from the noise.'),
		present([data.failed && notice('bad', `Failed: worse by more than ${data.fail_over}%.`), data.notes.map(text => notice('warn', text))]),
		first ? table(findings, [
			numberColumn('Effect', finding => finding.effect_ns || null, ns => signed(ns, `${ns > 0 ? '+' : '−'}${duration(Math.abs(ns))}`), true),
			textColumn('Name', subject), nameColumn('What', what), numberColumn('Good', 'good', amount), numberColumn('Bad', 'bad', amount),
			numberColumn('Change', finding => finding.change_percent ?? Infinity, value => signed(value, change(value))),
		], 20) : []);
	addFlameGraphs(true);
	addSection('Traces', '', table(runs, [nameColumn('Run', 'side'), textColumn('File', 'path'), numberColumn('Length', 'duration_ns', duration),
		nameColumn('Recorded', run => run.date && `${run.date.slice(0, 19).replace('T', ' ')} UTC`), textColumn('Command', 'command')]));
	addFooter();
}
