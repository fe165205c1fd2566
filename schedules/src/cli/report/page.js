// Draws the report from the JSON that sheet.rs and mod.rs write. Text from the input goes only into text nodes.

/** @typedef {{scope: number, located: number, wrong: number, better: number, worse: number}} Totals */
/** @typedef {{name: string, instructions: number, variables: number, totals: Totals}} Entry */
/** @typedef {{input: string, against: ?string, functions: Entry[]}} Index */
/** @typedef {[from: number, to: number, kind: number, text: number, culprit?: number]} Span */
/** @typedef {{name: string, origin: string, totals: Totals, periods: Span[], marks: Span[]}} Variable */
/** @typedef {{texts: string[], code: [block: number, line: number, text: number][], variables: Variable[]}} Sheet */

const ROW_HEIGHT = 22;
const FEWEST_IN_VIEW = 16;
/** Names and colours, by a period's kind. */
const KINDS = [
  ["register", "#2f7ed8"],
  ["stack slot", "#1fa187"],
  ["in memory", "#8bc34a"],
  ["constant", "#9c6ade"],
  ["computed", "#56c4e8"],
  ["entry value", "#e8c33b"],
  ["optimised out", "#9aa0a866"],
];
const MISSING = KINDS.length - 1;
/** The same, by a mark's kind. */
const MARKS = [
  ["other is wrong", "#e0191f"],
  ["other is better", "#d94fb8"],
  ["other is worse", "#f59331"],
];
const WRONG = 0;

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
function find(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page lacks #${id}`);
  return found;
}

/** @param {string} id */
const part = (id) => find(id, HTMLElement);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(string | Node)[]} children
 */
function make(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} colour */
function swatch(colour) {
  const made = make("i", "swatch");
  made.style.background = colour;
  return made;
}

/** @type {(value: number, low: number, high: number) => number} */
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
/** @param {number} number */
const count = (number) => number.toLocaleString("en");
/** @type {(number: number, noun: string) => string} */
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
/** Rounded down, so that 100% means all. @param {Totals} totals */
const share = ({ located, scope }) => (scope ? `${Math.floor((100 * located) / scope)}%` : "–");

/** A scrolling list that makes only the rows in view. */
class List {
  /**
   * @param {string} id
   * @param {(item: number) => Node[]} cells
   * @param {(item: number) => void} choose
   */
  constructor(id, cells, choose) {
    this.frame = part(id);
    this.rows = this.frame.appendChild(make("div", ""));
    this.cells = cells;
    this.choose = choose;
    /** @type {number[]} */
    this.items = [];
    this.chosen = -1;
    this.frame.addEventListener("scroll", () => this.draw());
    this.frame.addEventListener("keydown", (event) => {
      const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
      const item = step && this.items[this.items.indexOf(this.chosen) + step];
      if (item === undefined) return;
      event.preventDefault();
      choose(item);
    });
    new ResizeObserver(() => this.draw()).observe(this.frame);
  }

  /** @param {number[]} items */
  fill(items) {
    this.items = items;
    this.rows.style.height = `${items.length * ROW_HEIGHT}px`;
    this.frame.scrollTop = 0;
    this.draw();
  }

  /** Highlights an item, and brings it into view. @param {number} item */
  show(item) {
    this.chosen = item;
    const { frame } = this;
    const top = this.items.indexOf(item) * ROW_HEIGHT;
    if (top < frame.scrollTop || top + ROW_HEIGHT > frame.scrollTop + frame.clientHeight) {
      frame.scrollTop = top - frame.clientHeight / 2;
    }
    this.draw();
  }

  draw() {
    const first = Math.floor(this.frame.scrollTop / ROW_HEIGHT);
    const shown = this.items.slice(first, first + 2 + this.frame.clientHeight / ROW_HEIGHT);
    const rows = shown.map((item, offset) => {
      const row = make("div", "row", ...this.cells(item));
      row.style.top = `${(first + offset) * ROW_HEIGHT}px`;
      row.setAttribute("role", "option");
      row.ariaSelected = String(item === this.chosen);
      row.addEventListener("click", () => this.choose(item));
      return row;
    });
    this.rows.replaceChildren(...rows);
  }
}

/** @type {Index} */
const index = JSON.parse(part("index").textContent);
/** @type {Sheet} */
let sheet = { texts: [], code: [], variables: [] };
/** The chosen instruction. */
let cursor = 0;
/** The instructions that the timelines show. */
let view = { from: 0, length: 1 };

const functions = new List("functions", functionCells, openFunction);
const variables = new List("variables", variableCells, (variable) => select(variable, cursor));
const code = new List("code", instructionCells, (at) => select(variables.chosen, at));
const pan = find("pan", HTMLInputElement);

/** @type {[string, (totals: Totals) => number][]} */
const ORDERS = [
  ["In order", () => 0],
  ["Most missing", (totals) => totals.scope - totals.located],
  ["Other: most wrong", (totals) => totals.wrong],
  ["Other: most better", (totals) => totals.better],
  ["Other: most worse", (totals) => totals.worse],
];

/**
 * Connects a list to its filter and its choice of order, and returns what refills it.
 * @param {List} list
 * @param {string} prefix
 * @param {() => {name: string, totals: Totals}[]} subjects
 */
function arrange(list, prefix, subjects) {
  const filter = find(`${prefix}-filter`, HTMLInputElement);
  const order = find(`${prefix}-order`, HTMLSelectElement);
  order.append(...ORDERS.slice(0, index.against ? undefined : 2).map(([name]) => new Option(name)));
  const refill = () => {
    const [all, wanted, [, weight]] = [subjects(), filter.value.toLowerCase(), ORDERS[order.selectedIndex]];
    const items = [...all.keys()].filter((item) => all[item].name.toLowerCase().includes(wanted));
    list.fill(items.toSorted((a, b) => weight(all[b].totals) - weight(all[a].totals)));
  };
  filter.addEventListener("input", refill);
  order.addEventListener("change", refill);
  return refill;
}

const listFunctions = arrange(functions, "function", () => index.functions);
const listVariables = arrange(variables, "variable", () => sheet.variables);

/** The index of the first span that ends after an instruction. @type {(spans: Span[], at: number) => number} */
function firstAfter(spans, at) {
  let [low, high] = [0, spans.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (spans[middle][1] <= at) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @type {(spans: Span[] | undefined, at: number) => Span | undefined} */
function spanAt(spans = [], at) {
  const span = spans[firstAfter(spans, at)];
  return span && span[0] <= at ? span : undefined;
}

/** @type {(variable: Variable, at: number) => string} */
function statusAt(variable, at) {
  const period = spanAt(variable.periods, at);
  return period ? sheet.texts[period[3]] : "out of scope";
}

/** @param {Totals} totals */
function describe(totals) {
  const { located, scope, wrong, better, worse } = totals;
  const ours = `Coverage: ${share(totals)}, ${count(located)} of ${count(scope)} in scope.`;
  const theirs = ` The other is wrong at ${count(wrong)}, better at ${count(better)} and worse at ${count(worse)}.`;
  return index.against ? ours + theirs : ours;
}

/** @param {number} item */
function functionCells(item) {
  const { name, totals } = index.functions[item];
  const label = Object.assign(make("span", "name", name), { title: `${name}\n${describe(totals)}` });
  const meter = Object.assign(make("meter", ""), { value: totals.located / (totals.scope || 1) });
  const wrong = totals.wrong ? [make("span", "wrong", `✕ ${count(totals.wrong)}`)] : [];
  return [label, ...wrong, meter, make("span", "share", share(totals))];
}

/** @param {number} item */
function variableCells(item) {
  const variable = sheet.variables[item];
  const { name, origin, totals } = variable;
  const label = make("span", "name", `${name} `, make("small", "", origin));
  label.title = `${name} ${origin}\n${describe(totals)}`;
  const canvas = make("canvas", "");
  /** @param {MouseEvent} event */
  const under = (event) => {
    const fraction = clamp(event.offsetX / canvas.clientWidth, 0, 1);
    return Math.min(view.from + Math.floor(fraction * view.length), sheet.code.length - 1);
  };
  canvas.addEventListener("mousemove", (event) => (canvas.title = statusAt(variable, under(event))));
  canvas.addEventListener("click", (event) => {
    event.stopPropagation();
    select(item, under(event));
  });
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoom(event.deltaY < 0 ? 0.7 : 1.4, under(event));
  });
  // By then the canvas is in the page, and has a size.
  queueMicrotask(() => paint(canvas, variable));
  return [label, make("span", "share", share(totals)), canvas];
}

/** @type {(canvas: HTMLCanvasElement, variable: Variable) => void} */
function paint(canvas, variable) {
  const width = (canvas.width = Math.round(canvas.clientWidth * devicePixelRatio));
  canvas.height = 20;
  const context = canvas.getContext("2d");
  if (!context || !width) return;
  /** @param {number} at */
  const pixel = (at) => clamp(Math.round(((at - view.from) * width) / view.length), 0, width);
  /** @type {(spans: Span[], colours: string[][], top: number, height: number, least: number) => void} */
  const band = (spans, colours, top, height, least) => {
    for (let row = firstAfter(spans, view.from); spans[row]?.[0] < view.from + view.length; row++) {
      const [from, to, kind] = spans[row];
      const length = Math.max(pixel(to) - pixel(from), least);
      if (length === 0) continue;
      context.fillStyle = colours[kind][1];
      context.fillRect(Math.min(pixel(from), width - length), top, length, height);
    }
  };
  band(variable.periods, KINDS, 2, index.against ? 11 : 16, 0);
  // A difference shows however short it is, and nothing hides a wrong one.
  band(variable.marks, MARKS, 14, 5, 1);
  band(variable.marks.filter((mark) => mark[2] === WRONG), MARKS, 12, 8, 3);
  if (cursor >= view.from && cursor < view.from + view.length) {
    context.fillStyle = getComputedStyle(canvas).color;
    context.fillRect(Math.min(pixel(cursor + 0.5), width - 1), 0, 1, 20);
  }
}

/** @param {number} at */
function instructionCells(at) {
  const [block, line, text] = sheet.code[at].map((id) => sheet.texts[id]);
  const variable = sheet.variables[variables.chosen];
  const [period, mark] = [spanAt(variable?.periods, at), spanAt(variable?.marks, at)];
  const where = make("span", "where");
  if (period) where.append(swatch(KINDS[period[2]][1]));
  if (mark) where.append(swatch(MARKS[mark[2]][1]));
  if (variable) where.append(period?.[2] === MISSING ? KINDS[MISSING][0] : statusAt(variable, at));
  const instruction = Object.assign(make("span", "text", text), { title: text });
  return [make("span", "number", `${at}`), make("span", "block", block), make("span", "line", line), instruction, where];
}

/** @type {(from: number, length: number) => void} */
function setView(from, length) {
  const all = sheet.code.length;
  const shown = clamp(Math.round(length), Math.min(all, FEWEST_IN_VIEW), all);
  view = { from: clamp(Math.round(from), 0, all - shown), length: shown };
  Object.assign(pan, { max: all - shown, value: view.from, disabled: shown === all });
  part("window").textContent = shown ? `${count(view.from)} to ${count(view.from + shown - 1)}` : "";
  variables.draw();
}

/** Scales the view, keeping an instruction where it is. @type {(factor: number, around: number) => void} */
function zoom(factor, around) {
  const fixed = clamp(around, view.from, view.from + view.length - 1);
  const length = Math.max(Math.round(view.length * factor), FEWEST_IN_VIEW);
  setView(fixed - Math.floor(((fixed - view.from + 0.5) * length) / view.length), length);
}

/** @param {number} item */
function openFunction(item) {
  const entry = index.functions[item];
  sheet = JSON.parse(part(`sheet-${item}`).textContent);
  part("function-title").textContent = entry.name;
  const size = `${counted(entry.instructions, "instruction")}, ${counted(entry.variables, "variable")}.`;
  part("function-summary").textContent = `${size} ${describe(entry.totals)}`;
  functions.show(item);
  listVariables();
  code.fill([...sheet.code.keys()]);
  setView(0, sheet.code.length);
  const first = variables.items[0] ?? -1;
  select(first, sheet.variables[first]?.periods[0]?.[0] ?? 0);
}

/** Chooses a variable and an instruction. @type {(item: number, at: number) => void} */
function select(item, at) {
  cursor = clamp(at, 0, sheet.code.length - 1);
  if (cursor < view.from || cursor >= view.from + view.length) setView(cursor - view.length / 2, view.length);
  variables.show(item);
  code.show(cursor);
  const variable = sheet.variables[item];
  const [period, mark] = [spanAt(variable?.periods, cursor), spanAt(variable?.marks, cursor)];
  const about = variable ? [`${variable.name} at instruction ${cursor} `, make("small", "", variable.origin)] : [];
  part("variable-title").replaceChildren(...about);
  part("status").textContent = variable ? statusAt(variable, cursor) : "There is no variable to show.";
  part("verdict").textContent = mark ? `The other is ${sheet.texts[mark[3]]}` : "";
  part("verdict").className = mark?.[2] === WRONG ? "wrong" : "";
  part("blame").hidden = period?.[4] === undefined;
  history.replaceState(null, "", `#${functions.chosen}/${item}/${cursor}`);
}

/** Moves to the chosen variable's next or previous change. @param {1 | -1} direction */
function step(direction) {
  const { periods = [], marks = [] } = sheet.variables[variables.chosen] ?? {};
  const edges = [...periods, ...marks].flatMap(([from, to]) => [from, to]);
  const ahead = edges.filter((edge) => (edge - cursor) * direction > 0 && edge < sheet.code.length);
  const [nearest] = ahead.toSorted((a, b) => (a - b) * direction);
  select(variables.chosen, nearest ?? cursor);
}

/** Opens what the address names: a function, a variable and an instruction, by number. */
function follow() {
  const [item, variable, at] = location.hash.slice(1).split("/").map((word) => Number.parseInt(word));
  const fallback = Math.max(0, index.functions.findIndex((entry) => entry.variables > 0));
  openFunction(item in index.functions ? item : fallback);
  if (variable in sheet.variables) select(variable, at || 0);
}

part("zoom-in").addEventListener("click", () => zoom(0.25, cursor));
part("zoom-out").addEventListener("click", () => zoom(4, cursor));
part("previous").addEventListener("click", () => step(-1));
part("next").addEventListener("click", () => step(1));
part("blame").addEventListener("click", () => {
  select(variables.chosen, spanAt(sheet.variables[variables.chosen].periods, cursor)?.[4] ?? cursor);
});
pan.addEventListener("input", () => setView(pan.valueAsNumber, view.length));
for (const list of [variables, code]) {
  list.frame.addEventListener("keydown", (event) => {
    if (event.key === "ArrowLeft" || event.key === "ArrowRight") step(event.key === "ArrowLeft" ? -1 : 1);
  });
}

const overall = { scope: 0, located: 0, wrong: 0, better: 0, worse: 0 };
for (const key of /** @type {(keyof Totals)[]} */ (Object.keys(overall))) {
  overall[key] = index.functions.reduce((sum, entry) => sum + entry.totals[key], 0);
}
document.title = `Variable locations in ${index.input}${index.against ? `, against ${index.against}` : ""}`;
part("title").textContent = document.title;
part("summary").textContent = `${counted(index.functions.length, "function")}. ${describe(overall)}`;
const legend = index.against ? [...KINDS, ...MARKS] : KINDS;
part("legend").append(...legend.map(([name, colour]) => make("span", "", swatch(colour), name)));
listFunctions();
if (index.functions.length > 0) {
  addEventListener("hashchange", follow);
  follow();
}
