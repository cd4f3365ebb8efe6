// The results, and the cases that the view selects. A case is its position in `data.names`; small ones come first.

const SEQUENCES = "Sequences";
let data;

async function loadData() {
  const text = atob(document.getElementById("data").textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
  for (const state of data.states) state.rank = OUTCOMES.indexOf(state.outcome) * 2 + (state.max_diff ? 0 : 1);
  data.sections = [...data.confirmations, ...data.audits.flatMap((audit) => audit.sections)];
  data.findings = [...data.failures, ...data.failures_of.flat(), ...data.sections.flatMap((section) => section.findings)];
  data.findings.forEach((finding, position) => { finding.position = position; });
}

const layoutOf = (node) => data.layouts[node[0]];
const rowOf = (at) => (data.nodes[at].length > 1 ? SEQUENCES : layoutOf(data.nodes[at][0]).op);
const parametersOf = (node) => layoutOf(node).axes.map((axis, at) => [axis, shown(node[at + 1])]);

/** A sequence has no axes in common but its operators. */
function axesOf(at) {
  const nodes = data.nodes[at];
  return nodes.length > 1 ? ["first operator", "last operator", "length", "type"] : layoutOf(nodes[0]).axes;
}

function axisValue(at, axis) {
  const nodes = data.nodes[at];
  const first = layoutOf(nodes[0]);
  const values = nodes.length > 1 ? [0, first.op, layoutOf(nodes.at(-1)).op, nodes.length, first.type] : nodes[0];
  const position = axesOf(at).indexOf(axis);
  return shown(position < 0 ? null : values[position + 1]);
}

function chosenSetups({ setup }) {
  const chosen = (setup ?? "").split("-").map(parseFloat).filter((position) => data.setups[position]);
  return chosen.length ? chosen : data.setups.map((_, position) => position);
}

/** The case's worst result on these set-ups, of those that `accepts` takes. */
function worstState(at, setups, accepts = () => true) {
  let worst;
  for (const setup of setups) {
    const state = data.states[data.results[setup].deciding[at]];
    if (state && (!worst || state.rank < worst.rank) && accepts(state)) worst = state;
  }
  return worst;
}

const isWrong = (state) => STATUS_OF[state.outcome] === "wrong";
const OUTCOME_FILTERS = {
  wrong: ["Wrong in any way", isWrong],
  new: ["Wrong, and not known", (state) => isWrong(state) && !state.known_fault],
  exact: ["Exact passes", (state) => state.outcome === "pass" && !state.max_diff],
  inexact: ["Passes within the tolerance", (state) => state.outcome === "pass" && state.max_diff > 0],
  fitted: ["On fitted arithmetic", (state) => state.notes.some((note) => note.startsWith("fitted: "))],
  ...Object.fromEntries(OUTCOMES.map((outcome) => [outcome, [outcome, (state) => state.outcome === outcome]])),
};

/** Every word must occur: `axis=value` as a parameter of some operator, any other in the id or the reason. */
function searchFor(query) {
  const words = (query ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const hasParameter = (node, [axis, value]) => {
    const position = layoutOf(node).axes.indexOf(axis);
    return position < 0 ? undefined : shown(node[position + 1]).toLowerCase() === value;
  };
  const tests = words.map((word) => {
    const pair = word.split("=");
    return (at, state) => {
      const verdicts = pair.length === 2 ? data.nodes[at].map((node) => hasParameter(node, pair)) : [];
      if (verdicts.some((verdict) => verdict !== undefined)) return verdicts.includes(true);
      state.words ??= `${state.outcome} ${state.reason} ${state.known_fault ?? ""}`.toLowerCase();
      return state.words.includes(word) || data.names[at].toLowerCase().includes(word) ||
        data.nodes[at].some((node) => layoutOf(node).type === word || layoutOf(node).op.toLowerCase().includes(word));
    };
  });
  return (at, state) => tests.every((test) => test(at, state));
}

/** Each case that passes the view's filters, with its result. */
function selectedCases(settings) {
  const { op, holds, type, outcome, finding, x, y, cx, cy } = settings;
  const setups = chosenSetups(settings);
  const accepts = Object.hasOwn(OUTCOME_FILTERS, outcome) ? OUTCOME_FILTERS[outcome][1] : undefined;
  const found = searchFor(settings.q);
  const selected = [];
  for (const at of data.findings[parseInt(finding)]?.cases ?? data.names.keys()) {
    if ((op && rowOf(at) !== op) || (type && layoutOf(data.nodes[at][0]).type !== type)) continue;
    if (holds && !data.nodes[at].some((node) => layoutOf(node).op === holds)) continue;
    if ((cx && axisValue(at, x) !== cx) || (cy && axisValue(at, y) !== cy)) continue;
    const state = worstState(at, setups, accepts);
    if (state && found(at, state)) selected.push([at, state]);
  }
  return selected;
}
