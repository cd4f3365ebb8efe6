// The heat map of operators and types.

function matrixView(settings) {
  const setups = chosenSetups(settings);
  const columns = (settings.setup ? data.columns : data.pools)
    .map((column) => ({ ...column, setups: column.setups.filter((setup) => setups.includes(setup)) }))
    .filter((column) => column.setups.length)
    .map((column) => matrixColumn(column, settings))
    .filter((column) => column.types.length);
  const narrowed = settings.q || settings.outcome;
  const matching = narrowed ? selectedCases(settings) : [];
  const matchingRows = new Set(matching.map(([at]) => rowOf(at)));
  const rows = data.rows.filter((row) =>
    (!narrowed || matchingRows.has(row)) && columns.some((column) => column.types.some((t) => column.cell(row, t))));

  const heading = (column) => el("th", { colspan: column.types.length, scope: "colgroup", class: "apart" },
    column.parts.map(([builds, place]) => el("div", {}, el("b", {}, builds), el("div", {}, place))));
  const across = (make) => columns.map((column) => column.types.map((type, at) => make(column, type, !at && "apart")));
  const heat = el("table", { class: "heat", id: "matrix" },
    el("thead", {},
      el("tr", {}, el("td", {}), columns.map(heading)),
      el("tr", {}, el("td", {}), across((_, type, apart) => el("th", { scope: "col", class: apart }, type)))),
    el("tbody", {}, rows.map((row) => el("tr", {},
      el("th", { scope: "row" }, el("a", { href: elsewhere({ view: "operator", op: row }) }, row)),
      across((column, type, apart) => el("td", { class: apart }, matrixCell(column, column.cell(row, type))))))));

  return [
    narrowed
      ? el("p", {}, el("a", { href: changed({ view: "cases" }) }, counted(matching.length, "case")), " match.")
      : totals(setups),
    legend(),
    columns.map((column) => column.note && quiet(column.note)),
    rows.length ? card(heat) : quiet("No operator matches."),
  ];
}

function matrixColumn(column, settings) {
  const cells = column.cells ?? data.setups[column.setups[0]].cells;
  const byKey = new Map(cells.map((cell) => [`${cell.operator} ${cell.type}`, cell]));
  const types = data.types.filter((type) => cells.some((cell) => cell.type === type));
  return {
    ...column,
    types: types.filter((type) => !settings.type || type === settings.type),
    cell: (row, type) => byKey.get(`${row} ${type}`),
  };
}

function matrixCell(column, cell) {
  if (!cell) return el("span", { title: "not tested" }, "·");
  const counts = OUTCOMES.filter((outcome) => cell[outcome]).map((outcome) => `${number(cell[outcome])} ${outcome}`);
  const setup = data.pools.length > 1 || view().setup ? column.setups.join("-") : "";
  const share = cell.status === "wrong" ? cell.mismatch + cell.crash + cell.fault : cell.pass;
  return heatCell(cell.status, cell.text.replace(" of ", "/"), share / cell.cases, {
    href: address({ view: "operator", op: cell.operator, type: cell.type, setup }),
    title: `${cell.operator}, ${cell.type}: ${counts.join(", ")}`,
  });
}

function totals(setups) {
  const cells = setups.flatMap((setup) => data.setups[setup].cells);
  const sum = (...names) => names.reduce((all, name) => cells.reduce((n, cell) => n + cell[name], all), 0);
  const [inexact, wrong] = [sum("pass_within_tolerance"), sum("mismatch", "crash", "fault")];
  const tiles = [
    [sum("pass") - inexact, "exact passes", "exact"],
    [inexact, "passes within the tolerance", "inexact"],
    [sum("fallback"), "right, but on the CPU", "fallback"],
    [sum("refused"), "refused", "refused"],
    [sum("unchecked"), "not judged", "unchecked"],
    [sum("disputed"), "disputed by the references", "disputed"],
    [sum("error"), "bench errors", "error"],
  ].filter(([count], position) => count || !position);
  const faults = `wrong or crashing${sum("known") ? `, ${number(sum("known"))} of them known` : ""}`;
  return el("div", { class: "tiles" },
    tiles.map(([count, caption, outcome]) => tile(number(count), caption, elsewhere({ view: "cases", outcome }))),
    tile(number(wrong), faults, elsewhere({ view: "failures" }), wrong));
}

function legend() {
  const cells = data.setups.flatMap((setup) => setup.cells);
  const entries = Object.entries(data.meanings).filter(([status]) => cells.some((cell) => cell.status === status));
  return el("ul", { class: "legend" },
    entries.map(([status, meaning]) =>
      el("li", {}, el("span", { class: `badge ${status}` }, SYMBOLS[status]), ` ${meaning}`)),
    Object.entries(data.marks).map(([mark, meaning]) => el("li", {}, `${mark} ${meaning}`)),
    el("li", {}, "· not tested"));
}
