// Draws an attempt's steps and the columns of its timeline, from what step_data.py put in the page.

// How much of a long text is shown before it is unfolded.
const OPEN_LINES = 8;
const OPEN_CHARACTERS = 1000;
const MIN_FOLDED_LINES = 4;
const TOOLTIP_CHARACTERS = 80;

// An element of a class. Its text has its controls spelt out, and an empty child is left out.
const part = (tag, className, ...children) => element(tag, className ? { className } : {},
  ...children.filter(Boolean).map((child) => (typeof child === "string" ? visible(child) : child)));
const link = (href, text, className) => Object.assign(part("a", className, text), { href });
// Not `slice` alone, which could split a character in two.
const beginning = (text, length) => (text.length > length ? [...text.slice(0, 2 * length)].slice(0, length).join("") : text);

// Shows the beginning of a text, and the rest on a click.
function fold(given, className) {
  const whole = visible(given); // first, or a fold could part a \r from its \n
  let end = whole.length;
  while (whole[end - 1] === "\n") end--;
  const text = whole.slice(0, end).replace(/^\n+/, "");
  const lines = text.split("\n", OPEN_LINES + MIN_FOLDED_LINES);
  const isLong = lines.length === OPEN_LINES + MIN_FOLDED_LINES;
  const head = beginning(isLong ? lines.slice(0, OPEN_LINES).join("\n") : text, OPEN_CHARACTERS);
  const rest = text.slice(head.length).replace(/^\n/, "");
  return part("div", className,
    part("pre", "", head),
    rest && part("details", "", part("summary", "", pluralize(rest.split("\n").length, "more line")), part("pre", "", rest)));
}

function drawNote({ text, title, kind }) {
  if (!title) return fold(text, "aside");
  if (kind === "notice") return part("details", "thought quiet", part("summary", "", title), part("pre", "", text));
  return part("div", `aside ${kind}`, part("b", "", title), text && fold(text, "thought"));
}

function drawFinding({ kind, text }) {
  return part("p", "finding", kind && part("span", `badge ${kind}`, words(kind)), part("span", "", text));
}

function drawCall({ text, output, problem, starts }, anchorOf) {
  return [
    fold(text, "call"),
    starts && part("p", "starts", `This starts ${starts.name}: `, starts.step ? link(anchorOf(starts.step), starts.span) : starts.span, "."),
    output && fold(output, "output"),
    problem && part("p", "trouble", problem),
  ];
}

function drawStep(step, anchorOf, analystNotes) {
  const { number, activity, subAgent, compactedAfter, findings = [], before = [], after = [] } = step;
  const heading = part("h3", "",
    link(anchorOf(number), number ? `Step ${number}` : "The prompt"),
    subAgent && part("span", "badge", subAgent.name),
    number && part("span", "kind", part("i", `dot ${activity}`), activity),
    compactedAfter && link(anchorOf(compactedAfter), `compacted after step ${compactedAfter}`, "kind"),
    step.usage && part("small", "", step.usage));
  const article = part("article", subAgent ? `step delegated depth-${Math.min(subAgent.depth, 3)}` : "step",
    heading,
    ...findings.map(drawFinding),
    ...analystNotes,
    ...before.map(drawNote),
    step.thought && fold(step.thought, "thought"),
    ...step.calls.flatMap((call) => drawCall(call, anchorOf)),
    ...after.map(drawNote));
  return Object.assign(article, { id: anchorOf(number).slice(1), tabIndex: -1 });
}

function drawColumn(step, anchorOf, { top, diagnosis }) {
  const { number, activity, subAgent, context, after = [] } = step;
  const classes = [subAgent && "delegated", after.some(({ kind }) => kind === "compaction") && "compacts"];
  const column = part("a", classes.filter(Boolean).join(" "),
    element("i", { className: "context", style: `height: ${(5 * context / top).toFixed(2)}rem` }),
    part("i", activity),
    part("b", "", String(number) === diagnosis && part("span", "mark", "▲"), step.isContact && "◆"));
  const what = `${subAgent ? `${subAgent.name}, ` : ""}${activity}, ${thousands(context)} tokens`;
  const title = visible(`${number}. ${what}: ${beginning(step.title, TOOLTIP_CHARACTERS)}`);
  return Object.assign(column, { href: anchorOf(number), tabIndex: -1, title });
}

// The box holds the data, and a template for each of the analysts' notes.
function drawSteps(box) {
  const { side } = box.dataset;
  const anchorOf = (number) => `#${side}step-${number}`;
  const steps = JSON.parse(box.querySelector("script").textContent);
  const templates = all("template", box);
  const notesAt = (number) => templates.filter((each) => each.dataset.step === String(number)).map((each) => each.content);
  box.replaceChildren();
  for (const step of steps) box.append(drawStep(step, anchorOf, notesAt(step.number)));
  const timeline = find(`.timeline[data-side="${side}"]`);
  for (const step of steps.slice(1)) timeline.append(drawColumn(step, anchorOf, timeline.dataset));
}

for (const box of all("[data-fold]")) box.replaceWith(fold(box.textContent, box.className));
all(".steps[data-side]").forEach(drawSteps);
