// What every page has: a button to copy each command, and pictures that enlarge.
"use strict";

// Text that is passed as a child stays text.
function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-") || name === "role") element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...children.filter(Boolean));
  return element;
}

for (const code of document.querySelectorAll("pre")) {
  const button = make("button", { type: "button", className: "copy", "aria-live": "polite" }, "Copy");
  const holder = make("div", { className: "copyable" });
  code.replaceWith(holder);
  holder.append(code, button);
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code); // a frame may have no clipboard
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}

function picture(src, alt) {
  const TINY = 96; // pixels a side, up to which smoothing would hide what there is to see
  const onload = ({ target }) => target.classList.toggle("pixels", Math.max(target.naturalWidth, target.naturalHeight) <= TINY);
  return make("img", { src, alt, onload });
}

function enlarge(pictures) {
  const dialog = make(
    "dialog",
    { className: "enlarged", "aria-label": "Enlarged image", onclick: () => dialog.close(), onclose: () => dialog.remove() },
    make("div", {}, ...pictures.map(({ src, alt }) => picture(src, alt))),
    make("p", {}, pictures.map(({ alt }) => alt).join(" and ")),
    make("button", { type: "button", className: "copy" }, "Close"),
  );
  dialog.addEventListener("keydown", (event) => {
    event.stopPropagation();
    if (event.key.toLowerCase() === "e") dialog.close();
  });
  document.body.append(dialog);
  dialog.showModal();
}

for (const image of document.querySelectorAll(".mistakes img")) {
  Object.assign(image, { tabIndex: 0, role: "button", onclick: () => enlarge([image]) });
  image.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    enlarge([image]);
  });
}

