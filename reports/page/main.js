// Draws the view that the address names.

const VIEWS = {
  matrix: matrixView,
  operator: operatorView,
  failures: failuresView,
  claims: claimsView,
  confirmation: confirmationView,
  cases: (settings) => caseList(selectedCases(settings), settings),
  about: aboutView,
};
const byId = (id) => document.getElementById(id);
let drawn = {};

function drawTabs(current) {
  const tabs = [
    ["matrix", "Matrix"],
    ["failures", `Failures (${data.failures.length})`],
    data.audits.length && ["claims", "Claims"],
    data.confirmations.length && ["confirmation", "Confirmation"],
    ["cases", "Cases"],
    ["about", "About"],
  ];
  byId("tabs").replaceChildren(...tabs.filter(Boolean).map(([name, text]) =>
    el("a", { href: elsewhere({ view: name }), "aria-current": name === current && "page" }, text)));
}

/** The search box stays in place, so that typing goes on while the view changes. */
function drawFilters(settings) {
  const form = byId("filters");
  const search = form.firstChild;
  if (document.activeElement !== search) search.value = settings.q ?? "";
  const setups = new Map([
    ["", "All set-ups"],
    ...data.columns.map((column) => [column.setups.join("-"), column.title]),
    ...data.setups.map((setup, position) => [String(position), setup.title]),
  ]);
  const outcomes = Object.entries(OUTCOME_FILTERS).filter(([, [, accepts]]) => data.states.some(accepts));
  while (search.nextSibling) search.nextSibling.remove();
  if (data.setups.length > 1) form.append(select("setup", "Set-up", [...setups]));
  form.append(
    select("type", "Type", [["", "All types"], ...data.types.map((type) => [type, type])]),
    select("outcome", "Outcome", [["", "All outcomes"], ...outcomes.map(([name, [text]]) => [name, text])]));
}

function draw() {
  const { case: name, ...settings } = view();
  const current = Object.hasOwn(VIEWS, settings.view) ? settings.view : "matrix";
  if (address(settings) !== drawn.address) {
    const focused = document.activeElement.name;
    drawTabs(current === "operator" ? "matrix" : current);
    drawFilters(settings);
    document.querySelector("main").replaceChildren(el("div", {}, VIEWS[current](settings)));
    document.getElementsByName(focused)[0]?.focus();
    if (current !== drawn.view || settings.op !== drawn.op) scrollTo(0, 0);
    else if (settings.page !== drawn.page) byId("cases")?.scrollIntoView();
    drawn = { ...settings, view: current, address: address(settings) };
  }
  const at = name ? data.names.indexOf(name) : -1;
  const dialog = byId("case");
  if (at < 0) return dialog.close();
  dialog.replaceChildren(el("div", {}, caseDetails(at)));
  if (!dialog.open) dialog.showModal();
}

async function start() {
  await loadData();
  const targets = Object.entries(data.targets).map(([name, meaning]) => `${name}: ${meaning}`);
  byId("scope").textContent = [`${counted(data.names.length, "case")} (${data.scope})`, ...targets].join(" · ");

  let pause;
  const oninput = (event) => {
    clearTimeout(pause);
    pause = setTimeout(() => location.replace(changed({ q: event.target.value })), 150);
  };
  const placeholder = "Search operators, cases and reasons, such as: conv stride_w=4";
  byId("filters").append(el("input", { type: "search", name: "q", "aria-label": "Search", placeholder, oninput }));
  byId("filters").onsubmit = (event) => event.preventDefault();

  const dialog = byId("case");
  dialog.onclose = () => { if (view().case && !dialog.open) location.hash = address({ ...view(), case: "" }); };
  dialog.onclick = (event) => { if (event.target === dialog && event.offsetX < 0) dialog.close(); };
  addEventListener("hashchange", draw);
  draw();
}

start();
