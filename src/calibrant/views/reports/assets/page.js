// Draws the charts and opens the evidence. Every figure was worked out before the page was written.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const config = JSON.parse(document.getElementById("chart-theme").textContent);
const charts = new Map(all(".chart").map((box) => [box, { source: box.textContent }]));
const sections = all("details");

// Charts

function draw(box) {
  const chart = charts.get(box);
  const spec = JSON.parse(chart.source);
  const width = box.clientWidth || chart.width || spec.width;
  if (width === chart.width) return chart.drawn;
  chart.width = width;
  Object.assign(spec, { width, padding: 2, autosize: { type: "fit-x", contains: "padding" } });
  if (spec.usermeta?.aspect) spec.height = Math.round(width * spec.usermeta.aspect);
  // With `ast`, Vega interprets expressions, so the page's security policy need not allow eval.
  const options = { config, renderer: "svg", actions: false, ast: true };
  chart.drawn = Promise.resolve(chart.drawn).then(async (previous) => {
    const stage = document.createElement("div");
    const embedded = await vegaEmbed(stage, spec, options);
    stage.style.display = "block";
    box.replaceChildren(stage);
    previous?.finalize();
    return embedded;
  });
  return chart.drawn;
}

const shownCharts = () => [...charts.keys()].filter((box) => !box.closest("[hidden]"));
const drawOpen = () => shownCharts().filter((box) => !box.closest("details:not([open])")).forEach(draw);

// Closed sections are drawn too, one chart at a time, so that printing finds them ready.
async function drawEverything() {
  for (const box of shownCharts()) {
    await draw(box);
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.drawn = "all";
}

// Evidence

function reveal(hash) {
  const section = sections.find(({ id }) => `#${id}` === hash);
  if (!section) return;
  section.open = true;
  section.scrollIntoView();
  section.querySelector("summary").focus({ preventScroll: true });
}

function offerOpenAll(button) {
  const allOpen = () => sections.every((section) => section.open);
  button.hidden = false;
  button.addEventListener("click", () => {
    const open = !allOpen();
    for (const section of sections) section.open = open;
  });
  for (const section of sections) {
    section.addEventListener("toggle", () => (button.textContent = allOpen() ? "Close all" : "Open all"));
  }
}

// A form shows the one of its neighbours whose data-choice lists the values picked.
function offerChoices(form) {
  form.hidden = false;
  form.addEventListener("change", () => {
    const picked = [...new FormData(form).values()].join(" ");
    for (const view of form.parentElement.querySelectorAll("[data-choice]")) {
      view.hidden = view.dataset.choice !== picked;
    }
    drawOpen();
  });
}

// A slider shows, for its position, the texts that data-stops lists.
function offerSlider(slider) {
  const stops = JSON.parse(slider.dataset.stops);
  const input = slider.querySelector("input");
  const show = () => {
    const texts = stops[input.value];
    slider.querySelectorAll("dd b").forEach((figure, place) => (figure.textContent = texts[place]));
    input.setAttribute("aria-valuetext", texts[0]);
  };
  input.hidden = false;
  input.addEventListener("input", show);
  show();
}

let closedBeforePrint = [];
addEventListener("beforeprint", () => {
  closedBeforePrint = sections.filter((section) => !section.open);
  for (const section of sections) section.open = true;
  shownCharts().filter((box) => !charts.get(box).drawn).forEach(draw);
});
addEventListener("afterprint", () => {
  for (const section of closedBeforePrint) section.open = false;
});

for (const section of sections) {
  section.open = false;
  section.addEventListener("toggle", drawOpen);
}
for (const link of all("a[href^='#']")) link.addEventListener("click", () => reveal(link.hash));
all("#open-all").forEach(offerOpenAll);
all("form.controls").forEach(offerChoices);
all(".slider").forEach(offerSlider);
addEventListener("hashchange", () => reveal(location.hash));
let resizing;
addEventListener("resize", () => {
  clearTimeout(resizing);
  resizing = setTimeout(drawOpen, 100);
});
reveal(location.hash);
drawEverything();
