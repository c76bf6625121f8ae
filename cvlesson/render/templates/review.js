// The review: one item at a time or a sheet of many, decided by key or by tap.

const LOOKS = 20; // over which the rate of faults is told
const SHEET = 18; // items in a grid: as many as a laptop shows at once
const NUMBERED = 9; // classes, up to which each has a key
const MATCHES = { exact: "Identical copies", named: "Of the same source", likely: "Near-duplicates" };
const NO_VALUE = /^(#N\/?[ABDV]|#[^\s#]{2,}[!?]|<NA>|\\N|N\/A|n\/a|NaN|nan|NULL|null)$/; // an empty cell, in a table

const byId = (id) => document.getElementById(id);
const section = byId("review");
const typical = new Map(data.typical);
const percent = (share) => `${Math.min(99, Math.round(100 * share))}%`;
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const decisionOf = (item) => progress.decided.get(item.key);
const isOpen = (item) => !decisionOf(item);
const proposal = (item) => (item.suggested !== item.image.label && item.suggested) || "";

for (const image of section.querySelectorAll("#listed img")) data.pictures[image.dataset.row] = image.src;
byId("listed").remove();
byId("desk").hidden = false;
progress.load();

for (const each of queues) {
  const groups = each.kind === "sure" ? [...Map.groupBy(each.items, (item) => item.suggested)] : [["", each.items]];
  each.sheets = groups.sort(([one], [other]) => one.localeCompare(other)).flatMap(([name, items]) =>
    Array.from({ length: Math.ceil(items.length / SHEET) }, (_, number) => {
      const [start, end] = [number * SHEET, Math.min(items.length, (number + 1) * SHEET)];
      return { title: `${name && `${name}: `}${start + 1} to ${end} of ${items.length}`, items: items.slice(start, end) };
    }));
  each.items = each.sheets.flatMap((sheet) => sheet.items);
  each.isGrid = each.kind === "sure";
  each.place = each.items.some(isOpen) ? each.items.findIndex(isOpen) : each.items.length;
}

let queue = queues.find((each) => each.items.some(isOpen)) ?? queues[0];
let commands = new Map(); // what each key does just now
let downloaded = JSON.stringify([]);
const selected = new Set();

const current = () => queue.items[queue.place]; // none at the end of the queue
const sheet = () => queue.sheets.find(({ items }) => items.includes(current()));
const targets = () => (queue.isGrid ? queue.items.filter((item) => selected.has(item)) : [current()]);
const isLabelling = () => queue.kind === "sure" || queue.kind === "unsure";
const picturesOf = (item) => [item.twin, item.row].filter((row) => row !== undefined)
  .map((row) => ({ src: data.pictures[row], alt: data.images[row].path }));

function classNames() {
  const given = Object.values(data.images).map((image) => image.label);
  const decided = [...progress.decided.values()].map(({ label }) => label);
  return [...new Set([...typical.keys(), ...given, ...decided].filter(Boolean))];
}

function inWords(item, { action, label }) {
  if (action === "label") return `${item.image.label ? "relabelled" : "labelled"} ${label}`;
  if (action === "move") return `moved to ${item.twinImage.split}`;
  if (item.twinImage) return { keep: "both kept", drop: "second dropped", "drop-twin": "first dropped" }[action];
  return action === "keep" ? `kept as ${item.image.label}` : "dropped";
}

function isFault(item, { action, label }) {
  return isLabelling() ? action === "drop" || (label ?? item.image.label) !== item.suggested : action !== "keep";
}

// Deciding

const withLabel = (label, item) => (!label || label === item.image.label ? { action: "keep" } : { action: "label", label });

function decide(decisionFor) {
  const items = targets();
  if (!items.length) return tell("Select some images first.");
  const step = items.map((item) => [item.key, decisionFor(item)]);
  progress.add(step);
  const words = new Set(items.map((item, number) => inWords(item, step[number][1])));
  const what = items.length > 1 ? counted(items.length, items[0].twinImage ? "pair" : "image") : items[0].image.path;
  selected.clear();
  const next = [...(queue.isGrid ? sheet().items : []), ...queue.items.slice(queue.place), ...queue.items].find(isOpen);
  go(next ? queue.items.indexOf(next) : queue.items.length);
  tell(`${what}: ${words.size > 1 ? "decided" : [...words][0]}.`);
}

function undo() {
  const items = progress.undo();
  if (!items.length) return tell("There is nothing to undo.");
  queue = queues.find((each) => each.items.includes(items[0]));
  selected.clear();
  if (items.length > 1) queue.isGrid = true;
  if (queue.isGrid) for (const item of items) selected.add(item);
  go(queue.items.indexOf(items[0]));
  tell(`Undone: ${items.length > 1 ? counted(items.length, "decision") : items[0].image.path}.`);
}

function go(place) {
  queue.place = Math.max(0, Math.min(queue.items.length, place));
  for (const item of selected) if (!sheet()?.items.includes(item)) selected.delete(item); // none is decided unseen
  render();
}

function openQueue(kind) {
  queue = queues.find((each) => each.kind === kind);
  go(queue.place);
}

function toggle(item, reachesBack) {
  const place = queue.items.indexOf(item);
  const ends = reachesBack ? [queue.place, place].sort((one, other) => one - other) : [place, place];
  const isWanted = !selected.has(item);
  for (const each of queue.items.slice(ends[0], ends[1] + 1)) selected[isWanted ? "add" : "delete"](each);
  go(place);
}

function selectAll() {
  const open = sheet().items.some(isOpen) ? sheet().items.filter(isOpen) : sheet().items;
  if (open.every((item) => selected.has(item))) selected.clear();
  else for (const item of open) selected.add(item);
  render();
}

function chooseClass() {
  if (!targets().length) return tell("Select some images first.");
  byId("class-name").value = "";
  listClasses();
  byId("classes").showModal();
}

// Enter takes the first: the class of that very name, else one that has it in its name, else a new one.
function listClasses() {
  const typed = byId("class-name").value.trim().normalize();
  const folded = (name) => name.normalize().toLowerCase();
  const rank = (name) => (folded(name) === folded(typed) ? -1 : folded(name).indexOf(folded(typed)));
  const names = classNames().filter((name) => folded(name).includes(folded(typed))).sort((one, other) => rank(one) - rank(other));
  const choices = names.map((name) => [name, name]);
  if (typed && !names.some((name) => rank(name) < 0)) choices.push([typed, `New class: ${typed}`]);
  byId("choices").replaceChildren(...choices.map(([name, text]) => {
    const onclick = (event) => {
      event.preventDefault();
      byId("classes").close();
      decide((item) => withLabel(name, item));
    };
    const disabled = NO_VALUE.test(name);
    return make("button", { onclick, disabled }, disabled ? `${name} means no label in a table` : text);
  }));
}

function save() {
  download();
  downloaded = JSON.stringify([...progress.decided]);
  render();
  tell(`Downloaded ${data.file}. Next, run the command below.`);
  byId("finish").scrollIntoView({ block: "nearest" });
}

// Drawing

function tell(text) {
  byId("said").textContent = text;
}

function button(key, text, onclick, className = "") {
  commands.set(key.toLowerCase(), onclick);
  const sign = { ArrowLeft: "←", ArrowRight: "→" }[key] ?? key;
  const properties = { type: "button", id: `key-${key}`, className, onclick, "aria-keyshortcuts": key };
  return make("button", properties, make("span", {}, text), make("kbd", { "aria-hidden": true }, sign));
}

// It keeps its place where it has no use, so that the others keep theirs.
function buttonIf(hasUse, key, ...rest) {
  const made = button(key, ...rest);
  if (!hasUse) commands.delete(key.toLowerCase());
  return Object.assign(made, { disabled: !hasUse });
}

function framed(shown, group = [shown]) {
  const properties = { type: "button", className: "frame", "aria-label": `Enlarge ${shown.alt}`, onclick: () => enlarge(group) };
  return make("button", properties, picture(shown.src, shown.alt));
}

function examples(role, name) {
  const shown = (typical.get(name) ?? []).filter((row) => row !== current().row)
    .map((row) => framed({ src: data.pictures[row], alt: `${isLabelling() ? "Surely" : "A typical"} ${name}` }));
  const caption = shown.length ? (isLabelling() ? "the surest of these images" : "typical images") : "";
  return name && make("div", { className: "examples" },
    make("h4", {}, make("span", {}, role), make("b", {}, name), make("small", {}, caption)), make("div", {}, ...shown));
}

function question(item) {
  if (item.twinImage) return MATCHES[item.reason] + (asDecided(item.image).label === asDecided(item.twinImage).label ? "" : ", with different labels");
  if (isLabelling()) return item.reason ? "Unlike the training images: it may be of no class" : `${percent(item.confidence)} sure of ${item.suggested}`;
  const words = { mislabelled: "The label may be wrong", unclear: "The classifier is unsure of the label" };
  return `${words[item.reason] ?? `Flagged as ${item.reason}`} (${percent(item.confidence)} chance of a fault)`;
}

function badge(item) {
  const decision = decisionOf(item);
  return decision && make("span", { className: `badge ${decision.action}` }, inWords(item, decision));
}

function oneItem(item) {
  const shown = picturesOf(item);
  const heading = make("h3", {}, make("small", {}, `${queue.place + 1} of ${queue.items.length}`), question(item), badge(item));
  if (item.twinImage) {
    const place = ({ label, split }) => `${label}, ${split === "unused" ? "dropped" : `in ${split}`}`;
    const figures = [item.twinImage, item.image].map((image, side) => make("figure", {}, framed(shown[side], shown),
      make("figcaption", {}, make("b", {}, `${side ? "Second" : "First"}: ${place(asDecided(image))}`), make("div", {}, image.path))));
    return [heading, make("div", { className: "item pair" }, ...figures)];
  }
  const roles = [["Labelled", item.image.label], ["Suggested", proposal(item)], ["Runner-up", !item.image.label && item.other]];
  return [heading, make("div", { className: "item" },
    make("figure", {}, framed(shown[0]), make("figcaption", {}, item.image.path)),
    make("div", { className: "beside" }, ...roles.map((role) => examples(...role))))];
}

function tile(item) {
  const note = item.twinImage ? MATCHES[item.reason] : item.reason && item.reason !== "mislabelled" ? item.reason : percent(item.confidence);
  const labels = item.twinImage ? [item.twinImage.split, item.image.split].join(" and ") : [item.image.label, proposal(item)].filter(Boolean).join(" → ");
  const properties = {
    type: "button", className: isOpen(item) ? "cell" : "cell decided", id: item === current() ? "cursor" : "", title: item.image.path,
    tabIndex: item === current() ? 0 : -1, "aria-pressed": selected.has(item), onclick: (event) => toggle(item, event.shiftKey),
  };
  return make("button", properties, make("span", { className: "frame" }, ...picturesOf(item).map(({ src, alt }) => picture(src, alt))),
    badge(item) ?? make("span", {}, labels, make("small", {}, note)));
}

function manyItems() {
  const options = queue.sheets.map((each) => make("option", { selected: each === sheet() }, each.title + (each.items.some(isOpen) ? "" : " ✓")));
  const onchange = ({ target }) => go(queue.items.indexOf(queue.sheets[target.selectedIndex].items[0]));
  const head = make("div", { className: "bar" }, make("select", { id: "sheets", "aria-label": "Images shown", onchange }, ...options),
    button("A", "Select all", selectAll), button("E", "Enlarge", () => enlarge(picturesOf(current()))),
    make("span", {}, selected.size > 0 && `${selected.size} selected`));
  return [head, make("div", { className: `cells ${queue.kind}` }, ...sheet().items.map(tile))];
}

function theEnd() {
  const left = queue.items.filter(isOpen).length;
  const next = queues.find((each) => each !== queue && each.items.some(isOpen));
  return [make("div", { className: "end" },
    make("h3", {}, left ? `That was the last. You skipped ${left}.` : `All ${queue.items.length} are decided.`),
    left > 0 && button("O", "Go to the skipped", () => go(queue.items.findIndex(isOpen))),
    next && button("N", "Next queue", () => openQueue(next.kind), "main"), button("S", `Download ${data.file}`, save, next ? "" : "main"))];
}

function actions(item) {
  const always = (action) => () => decide(() => ({ action }));
  const items = queue.isGrid ? sheet().items : [item];
  if (item.twinImage) {
    const isApart = (each) => each.image.split !== each.twinImage.split;
    const move = () => decide((each) => ({ action: isApart(each) ? "move" : "keep" }));
    return [button("K", "Keep both", always("keep"), "keep"), button("D", "Drop the second", always("drop"), "drop"),
      buttonIf(items.some(isApart), "M", `Move it to ${queue.isGrid ? "the first's split" : item.twinImage.split}`, move, "label"),
      button("F", "Drop the first", always("drop-twin"), "drop")];
  }
  const named = (name) => (queue.isGrid ? "" : ` ${name}`);
  const isLabelled = items.some((each) => each.image.label);
  const keep = () => decide((each) => withLabel(each.image.label || each.suggested, each));
  const names = classNames();
  const numbered = (names.length > NUMBERED ? [] : names).map((name, number) =>
    button(`${number + 1}`, name, () => decide((each) => withLabel(name, each))));
  const relabel = () => decide((each) => withLabel(proposal(each), each));
  return [button("K", isLabelled ? `Keep${named(item.image.label)}` : `Confirm${named(item.suggested)}`, keep, "keep"),
    isLabelled && buttonIf(items.some(proposal), "R", `Relabel as ${(!queue.isGrid && proposal(item)) || "suggested"}`, relabel, "label"),
    button("C", "Other class", chooseClass), button("D", "Drop", always("drop"), "drop"),
    numbered.length > 0 && make("div", { className: "numbered", role: "group", "aria-label": "Give it a class" }, ...numbered)];
}

function faultRate() {
  const keys = new Set(queue.items.map((item) => item.key));
  const looks = [...progress.decided].filter(([key]) => keys.has(key)).slice(-LOOKS).map(([key, decision]) => isFault(itemsByKey.get(key), decision));
  const faults = looks.filter(Boolean).length;
  if (queue.kind === "pairs" || !looks.length) return [];
  const marks = Array.from({ length: LOOKS }, (_, number) => make("i", { className: { true: "fault", false: "fine" }[looks[number]] ?? "" }));
  const advice = queue.kind === "suspects" && looks.length === LOOKS && faults <= 1 ? " Few are left, so this is a fair place to stop." : "";
  return [make("span", { className: "marks", "aria-hidden": true }, ...marks),
    `${faults} of the last ${counted(looks.length, "look")} found ${isLabelling() ? "the suggestion wrong" : "a fault"}.${advice}`];
}

function tally() {
  const cells = [...decidedCells().values()];
  const dropped = cells.filter(({ split }) => split === "unused").length;
  const labelled = cells.filter(({ label, split }) => label && split !== "unused").length;
  const isSaved = downloaded === JSON.stringify([...progress.decided]);
  return `${counted(progress.decided.size, "decision")}: ${labelled} ${isLabelling() ? "labelled" : "relabelled"}, ${dropped} dropped.`
    + (data.earlier.length ? ` The file keeps its ${counted(data.earlier.length, "earlier row")}.` : "") + (isSaved ? "" : " Not downloaded yet.");
}

// Everything is drawn anew, and the focus goes back to what had it.
function render() {
  const [focused, item] = [document.activeElement, current()];
  const hadFocus = section.contains(focused);
  commands = new Map([["s", save], ["e", () => item && enlarge(picturesOf(item))]]);
  for (const tab of section.querySelectorAll("[data-queue]")) {
    const { items } = queues.find((each) => each.kind === tab.dataset.queue);
    tab.ariaPressed = tab.dataset.queue === queue.kind;
    tab.lastElementChild.textContent = `${items.filter(decisionOf).length}/${items.length}`;
  }
  for (const guide of section.querySelectorAll(".guide")) guide.hidden = guide.dataset.kind !== queue.kind;
  const switchView = () => {
    queue.isGrid = !queue.isGrid;
    selected.clear();
    go(Math.min(queue.place, queue.items.length - 1));
  };
  byId("tools").replaceChildren(button("ArrowLeft", "Back", () => go(queue.place - 1)), button("ArrowRight", "Skip", () => go(queue.place + 1)),
    button("U", "Undo", undo), button("G", queue.isGrid ? "One by one" : "Grid", switchView));
  byId("stage").replaceChildren(...(!item ? theEnd() : queue.isGrid ? manyItems() : oneItem(item)));
  byId("actions").replaceChildren(...(item ? actions(item).filter(Boolean) : []));
  byId("yield").replaceChildren(...faultRate());
  byId("tally").textContent = tally();
  byId("download").disabled = !progress.decided.size && !data.earlier.length;
  byId("storage").hidden = progress.isKept;
  if (hadFocus && !focused.isConnected) (byId(focused.id) ?? byId("cursor") ?? section).focus({ preventScroll: true });
}

// Keys work while the review has the focus, or nothing has and the review is in the middle of the window.
document.addEventListener("keydown", (event) => {
  const { top, bottom } = section.getBoundingClientRect();
  const isInView = top < innerHeight / 2 && bottom > innerHeight / 2;
  const isOurs = section.contains(event.target) ? top < innerHeight && bottom > 0 : event.target === document.body && isInView;
  const isUndo = (event.ctrlKey || event.metaKey) && event.key === "z";
  if (!isOurs || event.target.closest("dialog, select") || event.altKey || ((event.ctrlKey || event.metaKey) && !isUndo)) return;
  const isLatin = /^[a-z]/i.test(event.key); // on other layouts, a key counts by its place
  const key = isUndo ? "u" : ((!isLatin && /^(?:Key|Digit)(.)$/.exec(event.code)?.[1]) || event.key).toLowerCase();
  const cells = section.querySelector(".cells");
  const across = cells && getComputedStyle(cells).gridTemplateColumns.split(" ").length;
  const stride = cells && { arrowleft: -1, arrowright: 1, arrowup: -across, arrowdown: across }[key];
  if (stride) go(Math.min(queue.place + stride, queue.items.length - 1));
  else if (cells && key === " " && !event.target.closest("button")) toggle(current());
  else if (!commands.has(key)) return;
  else if (!event.repeat || key.startsWith("arrow")) commands.get(key)(); // a held key decides once
  event.preventDefault();
  if (key !== "s" && !document.querySelector("dialog[open]")) byId("cursor")?.focus();
});

for (const link of document.querySelectorAll("[data-queue]")) link.addEventListener("click", () => openQueue(link.dataset.queue));
byId("download").addEventListener("click", save);
byId("class-name").addEventListener("input", listClasses);
byId("cancel").addEventListener("click", () => byId("classes").close());
addEventListener("storage", () => { // the same data is open in another tab
  progress.load();
  render();
});
addEventListener("beforeunload", (event) => {
  if (!progress.isKept && downloaded !== JSON.stringify([...progress.decided])) event.preventDefault();
});
render();
