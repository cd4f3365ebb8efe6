// Lists of cases, and all that is known of one.

const PAGE_SIZE = 50;

function caseList(cases, settings) {
  const worstFirst = OUTCOMES.flatMap((outcome) => cases.filter(([, state]) => state.outcome === outcome));
  const pages = Math.ceil(cases.length / PAGE_SIZE);
  const page = Math.min(Math.max(parseInt(settings.page) || 1, 1), pages);
  const row = ([at, state]) => [
    outcomeBadge(state),
    el("a", { class: "mono", href: address({ ...settings, case: data.names[at] }) }, data.names[at]),
    state.reason,
  ];
  const finding = data.findings[parseInt(settings.finding)];
  const chip = (text, removed) => el("a", { class: "chip", href: changed(removed), title: "Remove" }, `${text} ×`);
  const turn = (text, to) => to >= 1 && to <= pages && el("a", { href: changed({ page: to }) }, text);
  return el("section", { id: "cases" },
    el("div", { class: "controls" },
      el("b", {}, counted(cases.length, "case")),
      settings.view === "cases" && settings.op && chip(settings.op, { op: "" }),
      settings.holds && chip(`with ${settings.holds}`, { holds: "" }),
      finding && chip(finding.title, { finding: "" }),
      settings.cx && chip(`${settings.x} = ${settings.cx}`, { cx: "" }),
      settings.cy && chip(`${settings.y} = ${settings.cy}`, { cy: "" }),
      el("span", { class: "quiet" }, "each with its worst result; the worst, then the smallest, first")),
    cases.length > 0 &&
      card(table(["Outcome", "Case", "Reason"], worstFirst.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE).map(row))),
    pages > 1 && el("nav", { class: "controls", "aria-label": "Pages" },
      turn("Previous", page - 1), `Page ${number(page)} of ${number(pages)}`, turn("Next", page + 1)));
}

function caseDetails(at) {
  const results = data.setups.flatMap((setup, position) => {
    const { deciding, others } = data.results[position];
    const states = [deciding[at], ...others.filter(([other]) => other === at).map(([, state]) => state)];
    return states.filter((state) => state >= 0).map((state) => ({ setup, state: data.states[state] }));
  });
  results.sort((a, b) => a.state.rank - b.state.rank);
  const alike = Map.groupBy(results, ({ state }) => JSON.stringify({ ...state, arguments: "", words: "" }));
  const causes = data.failures.filter((finding) => finding.cases.includes(at));
  return [
    el("form", { method: "dialog" }, el("button", { class: "close" }, "Close")),
    el("h2", {}, data.nodes[at].slice(0, 8).map((node) => layoutOf(node).op).join(" → ")),
    el("p", { class: "mono" }, data.names[at]),
    causes.map((finding) => el("p", {}, "Likely cause: ", findingLink(finding, finding.title))),
    [...alike.values()].map((same) => resultCard(at, same)),
    el("h3", {}, "Parameters"),
    data.nodes[at].map((node) => card(
      el("b", {}, layoutOf(node).op),
      el("div", { class: "parameters" }, parametersOf(node).map(([axis, value]) =>
        el("div", {}, el("span", { class: "quiet" }, `${axis} `), value))))),
  ];
}

function resultCard(at, same) {
  const { state } = same[0];
  const differences = state.differences.map(([output, position, expected, actual]) =>
    [output, `[${position.join(", ")}]`, expected, actual].map(String));
  const claim = ([name, claimed, broken]) =>
    quiet(claimed ? `Claimed by ${name}.` : `Not claimed by ${name}: ${broken.join("; ")}`);
  return el("div", { class: isWrong(state) ? "card alarming" : "card" },
    el("p", {}, outcomeBadge(state), " ", el("b", {}, same.map(({ setup }) => setup.title).join("; "))),
    quiet(`${state.confirms ? "Run again on" : "Target"} ${state.board ?? state.target}: ${data.targets[state.target]}.`,
      state.placement && ` Placement: ${state.placement}.`),
    state.reason && el("blockquote", {}, state.reason),
    state.outcome !== "fallback" && state.cpu_operators.map(([op, reason]) => quiet(`${op} on the CPU: ${reason}`)),
    state.known_fault && quiet(`Known fault: ${state.known_fault}`),
    state.notes.map((note) => quiet(note)),
    state.claims.map(claim),
    differences.length > 0 && table(["Output", "First differences at", "Expected", "Actual"], differences),
    commandBox(state.command ?? `opconform replay ${shellWord(data.names[at])} ${state.arguments}`.trim()));
}

const shellWord = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`);
