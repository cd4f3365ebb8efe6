// One operator: its limits, its faults, and a grid over any two of its axes.

const MOST_GRID_VALUES = 40;

function operatorView(settings) {
  const { op } = settings;
  if (!data.rows.includes(op)) return quiet("No such operator was tested.");
  const faults = data.failures_of[data.rows.indexOf(op)];
  const inGrid = selectedCases({ ...settings, cx: "", cy: "" });
  const inCell = settings.cx || settings.cy;
  return [
    el("h2", {}, op, " ", op !== SEQUENCES && data.rows.includes(SEQUENCES) &&
      el("small", {}, el("a", { href: elsewhere({ view: "cases", op: SEQUENCES, holds: op }) }, "in sequences"))),
    quiet(data.row_meanings[data.rows.indexOf(op)]),
    limitCards(op, chosenSetups(settings)),
    grid(inGrid, settings),
    !inCell && faults.map((finding) => findingCard(finding, !finding.known)),
    caseList(inCell ? selectedCases(settings) : inGrid, settings),
  ];
}

function limitCards(op, setups) {
  const tested = setups.map((setup) => data.setups[setup]).filter((setup) => Object.hasOwn(setup.operators, op));
  const alike = Map.groupBy(tested, (setup) => JSON.stringify(setup.operators[op]));
  return [...alike.values()].map((same) => {
    const { summary, limits, remarks, tested: ranges } = same[0].operators[op];
    const headings = [same[0].uses_npu ? "On the NPU" : "Accepted", "Turned down", "The compiler's reason"];
    const row = (limit) => [
      el("b", {}, limit.within),
      [`${limit.beyond} `,
        el("a", { href: address({ ...view(), case: limit.example }) }, `(${counted(limit.cases, "case")})`)],
      limit.reasons.map((reason) => el("div", { class: "reason", title: reason }, reason)),
    ];
    return card(
      quiet(same.map((setup) => setup.title).join("; ")),
      el("p", {}, summary),
      limits.length > 0 && table(headings, limits.map(row)),
      remarks.map((remark) => quiet(remark)),
      ranges.length > 0 && el("details", {}, el("summary", {}, "What was tested"), quiet(ranges.join("; "))));
  });
}

/** For each value of the axis, how many of the cases have each status. */
function statusesBy(cases, keyOf) {
  const tallies = new Map();
  for (const [at, state] of cases) {
    const key = keyOf(at);
    const tally = tallies.get(key) ?? tallies.set(key, {}).get(key);
    tally[STATUS_OF[state.outcome]] = (tally[STATUS_OF[state.outcome]] ?? 0) + 1;
  }
  return tallies;
}

const total = (tally) => Object.values(tally).reduce((sum, count) => sum + count, 0);

/** The axis that, together with `other`, best sorts the cases by status. */
function mostTelling(cases, axes, other) {
  const sample = cases.filter((_, at) => at % Math.ceil(cases.length / 3000) === 0);
  const disorder = (axis) => {
    const tallies = [...statusesBy(sample, (at) => `${axisValue(at, axis)}\n${axisValue(at, other)}`).values()];
    const entropy = (tally) => Object.values(tally).reduce((sum, n) => sum - n * Math.log(n / total(tally)), 0);
    return tallies.reduce((sum, tally) => sum + entropy(tally) + 1.5, 0);
  };
  const scored = axes.filter((axis) => axis !== other).map((axis) => [disorder(axis), axis]);
  return scored.sort((a, b) => a[0] - b[0])[0]?.[1] ?? other;
}

function grid(cases, settings) {
  const natural = new Intl.Collator("en", { numeric: true }).compare;
  const valuesOf = (axis) =>
    [...new Set(cases.map(([at]) => axisValue(at, axis)))].sort((a, b) => a - b || natural(a, b));
  const axes = [...new Set([...new Set(cases.map(([at]) => axesOf(at)))].flat())];
  const varied = axes.filter((axis) => cases.some(([at]) => axisValue(at, axis) !== axisValue(cases[0][0], axis)));
  if (!varied.length) return null;
  const x = axes.includes(settings.x) ? settings.x : mostTelling(cases, varied, settings.y);
  const y = axes.includes(settings.y) ? settings.y : mostTelling(cases, varied, x);
  const [columns, rows] = [valuesOf(x), valuesOf(y)];
  const tallies = statusesBy(cases, (at) => `${axisValue(at, x)}\n${axisValue(at, y)}`);
  const cell = (cx, cy) => {
    const tally = tallies.get(`${cx}\n${cy}`);
    if (!tally) return el("span", { title: "not tested" }, "·");
    const [all, passed] = [total(tally), tally.supported ?? 0];
    const [status, text] = tally.wrong ? ["wrong", `${tally.wrong} of ${all}`]
      : passed === all ? ["supported", all]
      : passed ? ["partial", `${passed}/${all}`]
      : [tally.unverified ? "unverified" : tally.cpu ? "cpu" : "refused", all];
    const current = cx === settings.cx && cy === settings.cy && "true";
    return heatCell(status, text, (tally.wrong ?? passed) / all, { href: changed({ x, y, cx, cy }), "aria-current": current });
  };
  const choices = axes.filter((axis) => varied.includes(axis) || axis === x || axis === y).map((a) => [a, a]);
  const across = columns.slice(0, MOST_GRID_VALUES);
  return [
    el("div", { class: "controls" }, el("b", {}, "Cases by"),
      select("y", "Axis of the rows", choices, y, { x, cx: "", cy: "" }), "down, and",
      select("x", "Axis of the columns", choices, x, { y, cx: "", cy: "" }), "across"),
    card(el("table", { class: "heat", id: "grid" },
      el("thead", {}, el("tr", {}, el("td", {}), across.map((cx) => el("th", { scope: "col" }, cx)))),
      el("tbody", {}, rows.map((cy) =>
        el("tr", {}, el("th", { scope: "row" }, cy), across.map((cx) => el("td", {}, cell(cx, cy))))))),
      columns.length > across.length && quiet(`${x} has ${columns.length} values. Put it down the side to see all.`)),
  ];
}
