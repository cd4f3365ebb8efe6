// Failure groups, the claims audit, confirmations, and what was run.

const findingLink = (finding, text) => el("a", { href: address({ view: "cases", finding: finding.position }) }, text);

function findingCard(finding, alarming) {
  return el("div", { class: alarming ? "card finding alarming" : "card finding" },
    finding.label && [el("span", { class: "badge wrong" }, `${SYMBOLS.wrong} ${finding.label}`), " "],
    el("b", {}, finding.title),
    quiet(finding.details.join("; "), " · ", findingLink(finding, "all cases"), " · ",
      el("a", { href: address({ ...view(), case: finding.smallest }) }, "the smallest")),
    finding.quote && el("blockquote", {}, finding.quote),
    commandBox(finding.replay));
}

/** The findings that have a case which passes the view's filters. */
function findingFilter(settings) {
  if (!["q", "type", "outcome", "setup"].some((name) => settings[name])) return () => true;
  const selected = new Set(selectedCases(settings).map(([at]) => at));
  const words = (finding) => `${finding.title} ${finding.quote}`.toLowerCase();
  return (finding) =>
    (settings.q && words(finding).includes(settings.q.toLowerCase())) || finding.cases.some((at) => selected.has(at));
}

function failuresView(settings) {
  const findings = data.failures.filter(findingFilter(settings));
  const part = (title, known) => {
    const own = findings.filter((finding) => finding.known === known);
    return own.length > 0 && [
      el("h2", {}, title, " ", el("small", {}, `${counted(own.length, "group")}, by likely cause`)),
      own.map((finding) => findingCard(finding, !known)),
    ];
  };
  return [
    !findings.length && quiet(data.failures.length ? "No failure matches." : "No result is wrong."),
    part("New failures", false),
    part("Known failures", true),
    data.stale_known_faults.length > 0 &&
      [el("h2", {}, "Known faults that no longer match"), el("p", {}, data.stale_known_faults.join(", "))],
  ];
}

function claimsView(settings) {
  const accepts = findingFilter(settings);
  return data.audits.map(({ title, sections }) => {
    const chosen = sections[parseInt(settings.section)] ?? sections.find((section) => section.findings.length) ?? sections[0];
    return [
      el("h2", {}, title),
      el("div", { class: "tiles" }, sections.map((section, position) =>
        tile(section.summary, section.title, changed({ section: position }), section.alarming))),
      el("h3", { class: chosen.alarming && "alarming" }, chosen.title),
      chosen.findings.filter(accepts).map((finding) => findingCard(finding, chosen.alarming)),
    ];
  });
}

function confirmationView(settings) {
  const accepts = findingFilter(settings);
  return data.confirmations.map((section) => [
    el("h2", {}, section.title),
    el("p", {}, section.summary),
    section.findings.filter(accepts).map((finding) => findingCard(finding, true)),
  ]);
}

function aboutView() {
  const setups = data.setups.map((setup) => [setup.title, setup.target_meaning, setup.reference, setup.tolerance]);
  return [
    el("h2", {}, "What was measured"),
    el("p", {}, "A case passes when it runs wholly where the compiler aims and its output equals that of the ",
      "reference kernels. Limits are inferred from single-operator cases. Nothing is claimed beyond what was tested."),
    card(table(["Set-up", "Target", "Reference", "Outputs"], setups)),
    card(table(["Tool", "Version"], data.versions.map(({ name, version }) => [name, version]))),
  ];
}
