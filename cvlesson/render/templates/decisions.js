// What the reader has decided: kept in the browser, undone, and written as the table that cvlesson reads.

const data = JSON.parse(document.getElementById("review-data").textContent);
const COLUMNS = ["digest", "path", "label", "split", "group", "reviewed"];
const copies = Map.groupBy(Object.values(data.images), (image) => image.digest);

// An image is known by its content. Only identical copies need their paths too.
const nameOf = (image) => (copies.get(image.digest).length > 1 ? `${image.digest} ${image.path}` : image.digest);

const queues = data.queues.map(([kind, , items]) => ({
  kind,
  items: items.map((item) => {
    const [image, other] = [data.images[item.row], data.images[item.twin]];
    return { ...item, image, twinImage: other, key: other ? `${nameOf(image)} & ${nameOf(other)}` : nameOf(image) };
  }),
}));
const itemsByKey = new Map(queues.flatMap((queue) => queue.items.map((item) => [item.key, item])));

// A step is what one key press decided, as pairs of an item's key and a decision. Undo takes the last step back.
const progress = {
  name: `cvlesson review ${data.key}`,
  steps: [],
  decided: new Map(),
  isKept: true,

  load() {
    try {
      this.steps = JSON.parse(localStorage.getItem(this.name)) ?? [];
      this.replay();
    } catch {
      this.steps = [];
      this.save();
    }
  },

  save() {
    this.replay();
    try {
      localStorage.setItem(this.name, JSON.stringify(this.steps));
      this.isKept = true;
    } catch {
      this.isKept = false;
    }
  },

  // Steps from an earlier page of this data count only for the items that this one still asks about.
  replay() {
    this.decided.clear();
    for (const [key, decision] of this.steps.flat()) {
      this.decided.delete(key); // so that the map is in the order of the looks
      if (itemsByKey.has(key)) this.decided.set(key, decision);
    }
  },

  add(step) {
    this.steps.push(step);
    this.save();
  },

  undo() {
    const last = this.steps.findLastIndex((step) => step.some(([key]) => itemsByKey.has(key)));
    const step = last < 0 ? [] : this.steps.splice(last, 1)[0];
    this.save();
    return step.map(([key]) => itemsByKey.get(key)).filter(Boolean);
  },
};

// The cells that the decisions set, for each image. A drop outlasts any other decision.
function decidedCells() {
  const cells = new Map();
  for (const [key, { action, label }] of progress.decided) {
    const item = itemsByKey.get(key);
    const image = action === "drop-twin" ? item.twinImage : item.image;
    const own = cells.get(image) ?? { reviewed: "yes" };
    if (action === "label") own.label = label;
    if (action === "move") own.split ??= item.twinImage.split;
    if (action.startsWith("drop")) own.split = "unused";
    if (image.file) {
      own.label ??= image.label || item.suggested; // it joins a data set, where every row has a label and a split
      own.split ??= "train";
    }
    cells.set(image, own);
  }
  return cells;
}

const asDecided = (image) => ({ ...image, ...decidedCells().get(image) });

function tableRows() {
  const rows = data.earlier.map((row) => ({ ...row }));
  const earlier = new Map(rows.map((row) => [`${row.digest} ${row.path}`, row]));
  const cells = decidedCells();
  for (const image of Object.values(data.images)) {
    // An undecided copy gets a row too. Without one, it would share its twin's fate once the files are renamed.
    const isCopy = !image.file && copies.get(image.digest).some((copy) => cells.has(copy));
    if (!cells.has(image) && !isCopy) continue;
    const [digest, path] = [image.digest, image.file ?? image.path];
    const row = earlier.get(`${digest} ${path}`);
    if (row) Object.assign(row, cells.get(image));
    else rows.push({ digest, path, reviewed: "no", ...cells.get(image) });
  }
  // Renamed copies take their rows in order, so those are in the order of the data.
  const places = new Map(Object.values(data.images).map((image, place) => [`${image.digest} ${image.path}`, place]));
  const place = (row) => places.get(`${row.digest} ${row.path}`) ?? -1;
  return rows.sort((one, other) => place(one) - place(other));
}

// After an apostrophe, a spreadsheet runs no formula. cvlesson reads the cell without it.
function csvCell(text = "") {
  const inert = /^\s*[=+\-@]/.test(text) && !/^[+-]?\d+(\.\d+)?$/.test(text) ? `'${text}` : text;
  return /[",;\t\r\n|]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

function download() {
  const lines = [COLUMNS, ...tableRows().map((row) => COLUMNS.map((name) => row[name]))];
  const text = lines.map((cells) => `${cells.map((cell) => csvCell(cell)).join(",")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" })); // the mark tells Excel it is UTF-8
  make("a", { href, download: data.file }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

