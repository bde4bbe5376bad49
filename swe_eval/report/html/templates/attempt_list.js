// The search box and the list of attempts, on a run's first page.
function listAttempts(rows, filterNames) {
  const PAGE = 200;
  const form = find("#filters");
  const questions = all("#rows .asked button").map((button) => button.dataset.sort);
  let filters, chosen, order;
  for (const row of rows) {
    for (const key of questions) row[key] = row.answers[key]?.answer ?? "not asked";
  }
  // A behaviour that the attempt has, or a question to which its answer is yes.
  const shownBy = (row, key) => (row[key] === "yes" ? row.answers[key] : row.behaviours[key]);

  const fits = (row, key, value) => {
    if (key === "q") {
      const text = words([row.name, row.outcome, row.targeting, row.category, row.flag, row.diagnosis, row.second, ...row.notes].join(" ")).toLowerCase();
      return words(value).toLowerCase().split(" ").every((word) => text.includes(word));
    }
    if (key === "behaviour") return shownBy(row, value)?.steps !== undefined;
    if (key === "among") return row.among === value && !row.untold.includes(filters.get("behaviour"));
    if (["tag", "score", "unchecked"].includes(key)) return row[key].includes(value);
    if (key === "flag") return value === "any" ? row.flag.length > 0 : row.flag.includes(value);
    return row[key] === value;
  };
  const badge = (name) => element("span", { className: `badge ${name}` }, words(name));
  const cell = (className, ...children) => element("td", { className }, ...children);

  function behaviourLine(row, { text, steps, more }) {
    const links = steps.flatMap((step, position) =>
      [position ? ", " : " ", element("a", { href: `${row.page}#step-${step}` }, position ? String(step) : `step ${step}`)]);
    return element("p", { className: "behaviour" }, text, ...links, more ? ` and ${more} more` : "");
  }

  function answerCell(row, key) {
    const { text = "", steps = [] } = row.answers[key] ?? {};
    const answer = steps.length ? element("a", { href: `${row.page}#step-${steps[0]}` }, `${row[key]}, step ${steps[0]}`) : row[key];
    return element("td", { className: ["yes", "no"].includes(row[key]) ? "asked" : "quiet asked", title: text }, answer);
  }

  function tableRow(row) {
    const hasStep = row.step !== null;
    const diagnosis = element("a", { href: row.page + (hasStep ? `#step-${row.step}` : "") }, row.diagnosis);
    if (hasStep) diagnosis.append(" ", element("em", {}, `step ${row.step} →`));
    const verdict = ["ok", "not_audited"].includes(row.verdict) ? [] : [" ", badge(row.verdict)];
    const marks = [row.category, row.second && `blame_${row.blame}`, row.other_tests && "breaks_other_tests", ...row.flag];
    const remarks = [row.second, ...row.notes].filter(Boolean).map((text) => element("small", {}, text));
    const behaviour = filters.has("behaviour") && shownBy(row, filters.get("behaviour"));
    const findings = behaviour ? [behaviourLine(row, behaviour)] : [...marks.filter(Boolean).map(badge), diagnosis, ...remarks];
    return element("tr", {},
      cell("", element("a", { href: row.page }, row.name), ...verdict),
      cell("", badge(row.outcome)),
      cell(row.targeting === "premature" ? "odd tight" : "quiet tight", words(row.targeting)),
      cell("number", String(row.step_count)),
      cell("number", row.dollars),
      cell("findings", ...findings),
      ...questions.map((key) => answerCell(row, key)));
  }

  function showMore() {
    const body = find("#rows tbody");
    body.append(...chosen.slice(body.rows.length, body.rows.length + PAGE).map(tableRow));
    find("#more").hidden = body.rows.length >= chosen.length;
  }

  function show() {
    const wanted = [...filters];
    chosen = rows.filter((row) => wanted.every(([key, value]) => fits(row, key, value)));
    if (order) {
      const value = (row) => row[order.key] ?? -1;
      chosen.sort((a, b) => order.sign * ((value(a) > value(b)) - (value(a) < value(b))));
    }
    find("#count").textContent = `${chosen.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
    find("#chips").replaceChildren(...wanted.filter(([key]) => !form.elements[key]).map(([key, value]) =>
      element("button", { type: "button", title: "Remove this filter", onclick: () => change(key, "") },
        `${filterNames[`${key}=${value}`] ?? `${words(key)}: ${value}`} ×`)));
    find("#rows tbody").replaceChildren();
    showMore();
  }

  function change(key, value) {
    value ? filters.set(key, value) : filters.delete(key);
    history.replaceState(null, "", `#${filters.toString() || "attempts"}`);
    show();
  }

  function followAddress() {
    filters = new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");
    for (const field of all("input, select", form)) field.value = filters.get(field.name) ?? "";
    show();
    if (location.hash.includes("=") || location.hash === "#attempts") {
      find("#attempts").scrollIntoView();
      find("#attempts h2").focus({ preventScroll: true });
    }
  }

  form.oninput = ({ target }) => change(target.name, target.value);
  form.onsubmit = (event) => event.preventDefault();
  find("#more").onclick = showMore;
  for (const button of all("[data-sort]")) {
    button.onclick = () => {
      order = { key: button.dataset.sort, sign: order?.key === button.dataset.sort ? -order.sign : 1 };
      for (const header of all("#rows th")) header.removeAttribute("aria-sort");
      button.parentElement.setAttribute("aria-sort", order.sign > 0 ? "ascending" : "descending");
      show();
    };
  }
  // A bar that is clicked a second time leaves the address as it is.
  addEventListener("click", ({ target }) => target.closest("a")?.href === location.href && followAddress());
  addEventListener("hashchange", followAddress);
  keys["/"] = () => form.elements.q.focus();
  followAddress();
}

listAttempts(JSON.parse(find("#data").textContent), JSON.parse(find("#filter-names").textContent));
find("#search-steps").addEventListener("submit", (event) => {
  event.preventDefault();
  location.href = `${event.target.dataset.page}#${new URLSearchParams({ q: event.target.elements.q.value })}`;
});
