"use strict";
// The view lives in the address, and elements are made from text alone.

const SYMBOLS = { supported: "✓", partial: "◐", cpu: "○", refused: "⊘", wrong: "✕", unverified: "?" };
const STATUS_OF = {
  mismatch: "wrong", fault: "wrong", crash: "wrong", error: "unverified", disputed: "unverified",
  unchecked: "unverified", refused: "refused", fallback: "cpu", pass: "supported",
};
const OUTCOMES = Object.keys(STATUS_OF); // The worst first.

const view = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function address(settings) {
  const set = Object.entries(settings).filter(([, value]) => value !== undefined && value !== "");
  return `#${new URLSearchParams(set)}`;
}

/** This view with some settings changed, from its first page. */
const changed = (settings) => address({ ...view(), page: "", case: "", ...settings });

/** Another view of the same set-ups. */
const elsewhere = (settings) => address({ setup: view().setup, ...settings });

function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const number = (value) => value.toLocaleString("en-US");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const shown = (value) => (typeof value === "string" ? value : value == null ? "none" : JSON.stringify(value));
const quiet = (...text) => el("p", { class: "quiet" }, text);
const card = (...children) => el("div", { class: "card" }, children);

function table(headings, rows) {
  return el("table", { class: "plain" },
    el("thead", {}, el("tr", {}, headings.map((heading) => el("th", {}, heading)))),
    el("tbody", {}, rows.map((row) => el("tr", {}, row.map((cell) => el("td", {}, cell))))));
}

function select(name, label, choices, current = view()[name] ?? "", alsoSet = {}) {
  const onchange = (event) => { location.hash = changed({ ...alsoSet, [name]: event.target.value }); };
  return el("select", { name, "aria-label": label, onchange },
    choices.map(([value, text]) => el("option", { value, selected: String(value) === current }, text)));
}

function heatCell(status, text, share, attributes) {
  const style = `--share: ${Math.round(100 * share)}%`;
  return el("a", { class: `cell ${status}`, style, ...attributes }, `${SYMBOLS[status]} ${text}`);
}

function outcomeBadge(state) {
  const status = STATUS_OF[state.outcome];
  const inexact = state.outcome === "pass" && state.max_diff;
  const text = [state.known_fault && "known", state.flaky && "flaky", state.outcome, inexact && "≈"];
  return el("span", { class: `badge ${status}` }, [SYMBOLS[status], ...text].filter(Boolean).join(" "));
}

function commandBox(command) {
  const code = el("code", {}, command);
  const copy = () => {
    getSelection().selectAllChildren(code);
    navigator.clipboard?.writeText(command);
  };
  return el("div", { class: "command" }, code, el("button", { type: "button", onclick: copy }, "Copy"));
}

const tile = (figure, caption, href, alarming) =>
  el("a", { class: alarming ? "tile alarming" : "tile", href }, el("b", {}, figure), caption);
