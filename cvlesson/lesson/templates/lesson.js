// Shows and hides what Python has computed. Nothing of the lesson is worked out here.
"use strict";

const root = document.documentElement;
root.classList.add("scripted");

// Progress is kept in the browser, apart for each lesson. Where storage is refused, it lasts until a reload.
const key = `cvlesson ${document.querySelector("main").dataset.lesson}`;
const progress = {};
try {
  Object.assign(progress, JSON.parse(localStorage.getItem(key)));
} catch {}

function remember(name, value) {
  progress[name] = value;
  try {
    localStorage.setItem(key, JSON.stringify(progress));
  } catch {}
}

document.getElementById("start-again").addEventListener("click", () => {
  try {
    localStorage.removeItem(key);
  } catch {}
  location.reload();
});

const showAll = document.getElementById("show-all");
showAll.checked = Boolean(progress.showAll);
root.classList.toggle("asking", !showAll.checked);
showAll.addEventListener("change", () => {
  root.classList.toggle("asking", !showAll.checked);
  remember("showAll", showAll.checked);
});

function say(element, text, good) {
  element.textContent = text;
  element.classList.toggle("good", good);
  element.classList.toggle("bad", !good);
}

document.querySelectorAll(".prediction").forEach((prediction, number) => {
  const form = prediction.querySelector("form");
  const { choice } = form.elements;
  const name = `prediction-${number}`;

  function reveal() {
    const right = choice.value === prediction.dataset.answer;
    say(prediction.querySelector(".outcome b"), right ? "As you predicted." : "Not what you predicted.", right);
    prediction.classList.add("revealed");
    form.querySelector("fieldset").disabled = true;
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    remember(name, choice.value);
    reveal();
    prediction.querySelector(".result").focus({ preventScroll: true });
  });
  choice.value = progress[name] ?? "";
  if (choice.value) reveal();
});

for (const exercise of document.querySelectorAll(".exercise")) {
  const form = exercise.querySelector("form");
  const input = form.elements.given;
  const reply = form.querySelector("output");

  function check() {
    const typed = input.value.trim().replace(",", ".").replace("−", "-");
    const given = typed === "" ? NaN : Number(typed);
    const right = Math.abs(given - Number(exercise.dataset.answer)) <= Number(exercise.dataset.tolerance);
    const wrong = Number.isNaN(given) ? "Type a number." : "Not yet. Try again, or open the solution.";
    say(reply, right ? "Right." : wrong, right);
  }

  input.addEventListener("input", () => {
    reply.textContent = "";
    remember(input.id, { typed: input.value, checked: false });
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    remember(input.id, { typed: input.value, checked: true });
    check();
  });
  input.value = progress[input.id]?.typed ?? "";
  if (progress[input.id]?.checked) check();
}

const views = JSON.parse(document.getElementById("views").textContent);
const slider = document.getElementById("slider");
const controls = slider.querySelector("form");

// A square inside each pixel whose bit is set, so that the pixel's own grey shows round it.
function litPath(hex, side) {
  const bits = [...hex].flatMap((digit) => [...parseInt(digit, 16).toString(2).padStart(4, "0")]);
  const square = (place) => `M${(place % side) + 0.2} ${Math.floor(place / side) + 0.2}h.6v.6h-.6z`;
  return bits.map((bit, place) => (bit === "1" ? square(place) : "")).join("");
}

function place(rectangle, [y, x, height, width]) {
  for (const [name, value] of Object.entries({ x, y, width, height })) rectangle.setAttribute(name, value);
}

function draw() {
  const { representation, transform, threshold } = controls.elements;
  const view = views[representation.value][transform.value];
  const frame = view.frames[threshold.value];
  controls.querySelector("output").textContent = frame.threshold;
  threshold.setAttribute("aria-valuetext", frame.threshold);
  slider.querySelector(".score").textContent = `${frame.score} ${view.effect}`;
  slider.querySelectorAll(".panels figure").forEach((panel, row) => {
    const picture = panel.querySelector("svg");
    const [, , height, width] = frame.boxes[row];
    picture.setAttribute("aria-label", width ? `The box is ${width} wide and ${height} tall` : "Nothing is lit");
    picture.querySelector("image").setAttribute("href", view.images[row]);
    picture.querySelector(".lit").setAttribute("d", litPath(frame.lit[row], picture.viewBox.baseVal.width));
    place(picture.querySelector(".box"), frame.boxes[row]);
    place(picture.querySelector(".block"), view.blocks[row]);
    panel.querySelector(".label").textContent = view.labels[row];
    const right = Boolean(frame.right[row]);
    say(panel.querySelector(".says"), `says ${frame.says[row]}: ${right ? "right" : "wrong"}`, right);
  });
}

controls.addEventListener("input", ({ target }) => {
  // One place on the slider is a good threshold for raw and a bad one for norm, so keeping it would mislead.
  if (target.name === "representation") controls.elements.threshold.value = views[target.value].none.start;
  draw();
});
controls.addEventListener("submit", (event) => event.preventDefault());
draw();
