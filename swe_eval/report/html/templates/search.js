// The search page. It counts as report/search/search.py does, and a test holds the two together.
const ATTEMPTS_AT_A_TIME = 50; // that are drawn
const FIRST_HITS = 3; // that are drawn of each attempt, until more are asked for
const MOST_HITS = 500;
const LOADS_AT_ONCE = 32;
const MOST_KEPT = 100e6; // characters of pieces that are kept for the next search
const REDRAW_MILLISECONDS = 250;

const find = (selector) => document.querySelector(selector);
const form = find("#query");
const run = JSON.parse(find("#run").textContent);
const attempts = run.attempts.map(([task, number, outcome, hasTrajectory], position) =>
  ({ task, number, outcome, hasTrajectory, position }));
const SPEAKERS = [...form.elements.by].map((box) => box.value);
const WORKER = URL.createObjectURL(new Blob([`(${searchPieces})()`], { type: "text/javascript" }));

const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const nameOf = (attempt) => `${attempt.task} #${attempt.number}`;
const pathOf = (attempt, ending) => `${encodeURIComponent(attempt.task)}/${attempt.number}${ending}`;

let loaded = 0; // characters

// Each piece is a script that calls this.
window.addPiece = (packed) => { document.currentScript.packed = packed; };

// Gives an attempt's compressed text, or undefined if its file is missing or cut short.
function loadPiece(attempt) {
  return attempt.packed ?? new Promise((resolve) => {
    const script = element("script", { src: pathOf(attempt, ".search.js") });
    script.onload = script.onerror = () => {
      script.remove();
      if (script.packed && (loaded += script.packed.length) < MOST_KEPT) attempt.packed = script.packed;
      resolve(script.packed);
    };
    document.head.append(script);
  });
}

function readQuery() {
  const given = new URLSearchParams(location.hash.slice(1));
  const chosen = (name, known) => known.filter((each) => given.getAll(name).join().split(",").includes(each));
  // A part of an id stands for the glob that has it anywhere.
  const globs = (given.get("id") ?? "").split(/[\s,]+/).filter(Boolean)
    .map((id) => (/[*?]/.test(id) || attempts.some(({ task }) => task === id) ? id : `*${id}*`));
  return {
    q: given.get("q") ?? "",
    by: chosen("by", SPEAKERS),
    outcome: chosen("outcome", run.outcomes),
    id: given.get("id") ?? "",
    regex: chosen("regex", ["1"]),
    case: chosen("case", ["1"]),
    globs,
  };
}

function chooseAttempts({ outcome, globs }) {
  const sources = globs.map((glob) => glob.replace(/\W/gu, (sign) => ({ "*": ".*", "?": "." })[sign] ?? literal(sign)));
  const ids = new RegExp(`^(?:${sources.join("|") || ".*"})$`, "u");
  return attempts.filter((each) => ids.test(each.task) && (!outcome.length || outcome.includes(each.outcome)));
}

function commandFor(query) {
  const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;
  return [
    "swe-eval search RUN",
    !query.regex.length && "-F",
    !query.case.length && "--ignore-case",
    query.by.length && `--by ${query.by}`,
    query.outcome.length && `--outcome ${query.outcome}`,
    ...query.globs.map((glob) => `-i ${quoted(glob)}`),
    query.q.startsWith("-") && "--",
    quoted(query.q),
  ].filter(Boolean).join(" ");
}

class Search {
  constructor(query, regex) {
    this.query = query;
    this.job = { regex, isPlain: !query.regex.length, speakers: query.by.length ? query.by : SPEAKERS };
    this.results = chooseAttempts(query).map((attempt) => ({ attempt }));
    this.workers = Array.from({ length: Math.min(navigator.hardwareConcurrency || 2, 4) }, () => new Worker(WORKER));
    this.started = this.finished = this.passed = 0; // `passed` results are drawn, or have no hit
    this.room = ATTEMPTS_AT_A_TIME;
    this.isStopped = false;
  }

  async searchAttempt(attempt, most) {
    if (!attempt.hasTrajectory) return { lacks: "trajectory" };
    const worker = this.workers[attempt.position % this.workers.length];
    const packed = await loadPiece(attempt);
    if (packed === undefined) return { lacks: "piece" };
    const { port1, port2 } = new MessageChannel();
    worker.postMessage({ ...this.job, packed, most }, [port2]);
    const { data } = await new Promise((resolve) => { port1.onmessage = resolve; });
    port1.close();
    return data;
  }

  async go() {
    const work = async () => {
      while (this.started < this.results.length) {
        const result = this.results[this.started++];
        Object.assign(result, await this.searchAttempt(result.attempt, FIRST_HITS));
        if (this.isStopped) return;
        this.finished++;
      }
    };
    this.drawProgress();
    this.timer = setInterval(() => {
      this.drawProgress();
      this.drawHits();
    }, REDRAW_MILLISECONDS);
    await Promise.all(Array.from({ length: LOADS_AT_ONCE }, work));
    if (this.isStopped) return;
    clearInterval(this.timer);
    // Not before, since the counts of a part of the run would pass for those of the whole.
    find("#working").hidden = true;
    drawCounts(this.results, this.query);
    this.drawHits();
  }

  stop() {
    this.isStopped = true;
    clearInterval(this.timer);
    for (const worker of this.workers) worker.terminate();
  }

  drawProgress() {
    find("#working").hidden = false;
    find("#progress").textContent = `Searched ${thousands(this.finished)} of ${pluralize(this.results.length, "attempt")}`;
    Object.assign(find("progress"), { max: this.results.length || 1, value: this.finished });
  }

  // Draws in the run's order, as far as the results have come.
  drawHits() {
    for (; this.room && this.passed < this.results.length; this.passed++) {
      const result = this.results[this.passed];
      if (!result.counts && !result.lacks) break;
      if (!result.total) continue;
      find("#hits").append(this.drawAttempt(result));
      this.room--;
    }
    if (this.finished < this.results.length) return;
    const rest = this.results.slice(this.passed).filter((result) => result.total).length;
    Object.assign(find("#more"), { hidden: !rest, textContent: `Show more: ${pluralize(rest, "other attempt")} with a hit` });
  }

  drawAttempt({ attempt, hits, total }) {
    const page = pathOf(attempt, ".html");
    const card = element("section", { className: "card found" },
      element("h2", {},
        element("a", { href: page }, nameOf(attempt)),
        element("span", { className: `badge ${attempt.outcome}` }, attempt.outcome),
        element("small", {}, pluralize(total, "hit"))),
      ...hits.map(({ step, speaker, subAgent, parts }) => {
        const [before, match, after] = parts.map(visible);
        return element("a", { className: "hit", href: `${page}#step-${step}` },
          element("span", {}, `step ${step}`),
          element("span", { className: "quiet" }, `${speaker} `, subAgent ? element("small", {}, subAgent) : ""),
          element("code", {}, before, element("mark", {}, match), after));
      }));
    const onclick = async ({ target }) => {
      const all = await this.searchAttempt(attempt, MOST_HITS);
      if (all.lacks) target.replaceWith(element("p", { className: "warning" }, "Its text can no longer be loaded."));
      else card.replaceWith(this.drawAttempt({ attempt, ...all }));
    };
    if (hits.length < Math.min(total, MOST_HITS)) {
      card.append(element("button", { onclick }, total > MOST_HITS ? `Show the first ${MOST_HITS}` : `Show all ${total}`));
    } else if (hits.length < total) {
      card.append(element("p", { className: "quiet" }, `${thousands(total - hits.length)} more are counted, and not shown.`));
    }
    return card;
  }
}

function count(results) {
  const searched = results.filter((result) => !result.lacks);
  return {
    withHit: searched.filter((result) => result.total).length,
    searched: searched.length,
    notSearched: results.length - searched.length,
    hits: sum(searched, (result) => result.total),
  };
}

function drawCounts(results, query) {
  const total = count(results);
  const attemptsSearched = pluralize(total.searched, "attempt");
  find("#total").textContent = !results.length ? "No attempt fits these filters."
    : !total.searched ? "No attempt was searched."
    : !total.hits ? `No hit in ${attemptsSearched}.`
    : `${pluralize(total.hits, "hit")} in ${thousands(total.withHit)} of ${attemptsSearched}.`;

  const number = (text) => element("td", { className: "number" }, text);
  const rows = run.outcomes.flatMap((outcome) => {
    const { withHit, searched, notSearched, hits } = count(results.filter(({ attempt }) => attempt.outcome === outcome));
    if (!searched && !notSearched) return [];
    const share = searched ? `${(100 * withHit / searched).toFixed(1)}%` : "";
    const bar = element("i", { className: `fill ${outcome}`, style: `width: ${share || 0}` });
    return element("tr", {},
      element("td", {}, element("span", { className: `badge ${outcome}` }, outcome)),
      number(`${thousands(withHit)} of ${thousands(searched)}`),
      number(share),
      element("td", { className: "chart" }, element("span", { className: "interval" }, bar)),
      number(thousands(hits)),
      ...(total.notSearched ? [number(thousands(notSearched))] : []));
  });
  find("#counts tbody").replaceChildren(...rows);
  find("#counts table").hidden = !rows.length;
  find("#unsearched").hidden = !total.notSearched;

  const speakers = SPEAKERS.map((name) => [name, results.filter((result) => result.counts?.[name]).length])
    .filter(([, withHit]) => withHit).map(([name, withHit]) => `${name} ${thousands(withHit)}`);
  find("#speakers").textContent = speakers.length && query.by.length !== 1 ? `Attempts with a hit, by speaker: ${speakers.join(", ")}.` : "";
  find("#cautions").replaceChildren(...listCautions(results, query).map((text) => element("p", { className: "warning" }, text)));
  find("#command").textContent = visible(commandFor(query));
  find("#counts").hidden = false;
}

function listCautions(results, query) {
  const cautions = [];
  const reasons = {
    trajectory: (names) => `with no trajectory (${names}).`,
    piece: (names) => `whose text is missing from this folder, or damaged (${names}). Get the whole folder, or write the report again.`,
  };
  for (const [lacks, explain] of Object.entries(reasons)) {
    const names = results.filter((result) => result.lacks === lacks).map(({ attempt }) => nameOf(attempt));
    const listed = names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${thousands(names.length - 3)} more` : "");
    if (names.length) cautions.push(`Not searched: ${pluralize(names.length, "attempt")} ${explain(listed)}`);
  }
  const searched = results.filter((result) => result.counts);
  for (const speaker of query.by.filter((name) => run.oftenUnrecorded.includes(name))) {
    const lacking = searched.filter(({ counts }) => !(speaker in counts)).length;
    if (lacking) cautions.push(`The ${speaker} is not on record in ${thousands(lacking)} of ${pluralize(searched.length, "attempt")}.`);
  }
  if (!query.regex.length && /[|\\]|\.\*/.test(query.q) && !searched.some((result) => result.total)) {
    cautions.push("This was read as plain text. If it is a regular expression, tick that box.");
  }
  return cautions;
}

let search;

function showProblem(text) {
  find("#working").hidden = true;
  Object.assign(find("#problem"), { hidden: false, textContent: text });
}

function followAddress() {
  search?.stop();
  const query = readQuery();
  for (const field of form.querySelectorAll("input")) {
    if (field.type === "checkbox") field.checked = query[field.name].includes(field.value);
    else field.value = query[field.name];
  }
  for (const id of ["problem", "working", "counts", "more"]) find(`#${id}`).hidden = true;
  find("#hits").replaceChildren();
  find("#guide").hidden = Boolean(query.q);
  if (!query.q) return form.elements.q.focus();
  if (!("unicodeSets" in RegExp.prototype)) return showProblem("Searching needs a browser from late 2023 or after.");
  let regex;
  try {
    regex = compilePattern(query.q, query.regex.length > 0, query.case.length > 0);
  } catch (error) {
    const reason = error.message.split(": ").at(-1);
    return showProblem(`This page cannot read that regular expression: ${reason}. To look for it as plain text, untick “regular expression”.`);
  }
  search = new Search(query, regex);
  search.go();
}

function addressOfForm() {
  return `#${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`;
}

function submit() {
  if (addressOfForm() !== location.hash) history.pushState(null, "", addressOfForm());
  followAddress();
}

form.onsubmit = (event) => {
  event.preventDefault();
  submit();
};
form.onchange = ({ target }) => { if (target.type === "checkbox" && form.elements.q.value) submit(); };
find("#more").onclick = () => {
  search.room += ATTEMPTS_AT_A_TIME;
  search.drawHits();
};
find("#stop").onclick = () => {
  search.stop();
  for (const button of document.querySelectorAll(".found button")) button.remove();
  showProblem(`Stopped after ${thousands(search.finished)} of ${pluralize(search.results.length, "attempt")}, so there are no counts.`);
};
addEventListener("hashchange", followAddress);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input:not([type=checkbox])")) return;
  event.preventDefault();
  form.elements.q.select();
});
followAddress();
