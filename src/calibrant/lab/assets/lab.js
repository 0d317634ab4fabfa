// Keeps the controls, the address and the panels in step. The server works out every figure.
import { drawRest, refit, show } from "/draw.js";

const all = (selector) => [...document.querySelectorAll(selector)];
const form = document.querySelector("form");
const trouble = document.getElementById("trouble");
const defaults = new FormData(form);
let asking = false;

// The settings that differ from their defaults.
const query = () =>
  String(new URLSearchParams([...new FormData(form)].filter(([name, value]) => defaults.get(name) !== value)));

function setControls(search) {
  form.reset();
  for (const [name, value] of new URLSearchParams(search)) {
    const control = form.elements.namedItem(name);
    if (!control) continue;
    control.value = value;
    if (!control.value) control.value = defaults.get(name);
  }
}

function labelControls() {
  for (const slider of all("input[type=range]")) {
    const text = slider.valueAsNumber.toLocaleString("en", { style: slider.dataset.style });
    slider.previousElementSibling.textContent = text;
    slider.setAttribute("aria-valuetext", text);
  }
  const now = query();
  for (const move of all("#moves button")) move.setAttribute("aria-current", move.dataset.query === now);
  for (const lesson of all(".lesson")) lesson.hidden = lesson.dataset.query !== now;
}

async function ask(path) {
  const reply = await fetch(path).catch(() => {
    throw new Error("The lab has stopped, so these figures are out of date. Start it again with: calibrant lab");
  });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

function complain(error) {
  trouble.textContent = error.message;
  trouble.hidden = false;
}

// One request is out at a time. If a control has moved meanwhile, its reply is dropped.
async function update() {
  labelControls();
  if (asking) return;
  asking = true;
  delete document.body.dataset.drawn;
  let asked;
  while (asked !== query()) {
    asked = query();
    try {
      const places = await ask(`/panels?${asked}`);
      if (asked !== query()) continue;
      trouble.hidden = true;
      await show(places);
    } catch (error) {
      complain(error);
    }
  }
  asking = false;
  document.body.dataset.drawn = "in sight";
  await drawRest(() => asking);
  if (asking || asked !== query()) return;
  history.replaceState(null, "", asked ? `?${asked}` : location.pathname);
  document.body.dataset.drawn = "all";
}

function move(button) {
  setControls(button.dataset.query);
  update();
  const lesson = document.querySelector(".lesson:not([hidden])");
  lesson?.closest("section").scrollIntoView();
  lesson?.focus({ preventScroll: true });
}

async function showFamilies() {
  const places = await ask("/families");
  document.getElementById("experiments").hidden = false;
  await show(places);
  await drawRest();
  document.getElementById("training").hidden = true;
}

const narrow = matchMedia("(max-width: 860px)");
const foldControls = () => (document.getElementById("drawer").open = !narrow.matches);
narrow.addEventListener("change", foldControls);
foldControls();

form.addEventListener("input", update);
for (const button of all("button[data-query]")) button.addEventListener("click", () => move(button));
document.getElementById("families").addEventListener("toggle", ({ target }) => {
  if (target.open) showFamilies().catch(complain);
});
let resizing;
addEventListener("resize", () => {
  clearTimeout(resizing);
  resizing = setTimeout(refit, 100);
});
setControls(location.search);
update();
