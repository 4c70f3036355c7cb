// The headline figures and the charts, which are the report's own.

import { bar, byId, changed, element } from "./elements.js";

const OPTIONS = { responsive: true, displayModeBar: false };
const CHARTS_ABOVE_CLIENTS = 3;
const sections = new Map();
let plotly;

// It is most of the page's weight, so all else is shown first.
function loadPlotly() {
  const script = element("script", { src: "page/plotly.min.js" });
  script.onload = () => sections.forEach(draw);
  script.onerror = () => (plotly = script.remove());
  return document.head.appendChild(script);
}

function barOf(title, progress) {
  if (title === "Rounds") return bar(progress.round / progress.rounds);
  const { carbon_g, budget_g, planned_g } = progress;
  return title === "Carbon" && budget_g ? bar(carbon_g / budget_g, planned_g / budget_g) : null;
}

function showHeadlines(headlines, progress) {
  if (!changed("headlines", headlines)) return;
  const card = ([title, figure, origin]) =>
    element(
      "section",
      {},
      element("h2", {}, title),
      element("div", { className: "figure" }, figure),
      progress && barOf(title, progress),
      element("p", {}, origin),
    );
  byId("headlines").replaceChildren(...headlines.map(card));
}

// A chart is drawn only while it is on the screen or near it.
function draw(section) {
  const { chart, lastChild: plot } = section;
  plotly ??= loadPlotly();
  if (!window.Plotly || !section.near || !changed(section, chart)) return;
  if (!chart.data.length) Plotly.purge(plot);
  else Plotly.react(plot, structuredClone(chart.data), { ...structuredClone(chart.layout), uirevision: 1 }, OPTIONS);
}

const watcher = new IntersectionObserver(
  (entries) => entries.forEach(({ target, isIntersecting }) => draw(Object.assign(target, { near: isIntersecting }))),
  { rootMargin: "300px" },
);

function sectionOf({ title, wide }) {
  if (!sections.has(title)) {
    const parts = [element("h2", {}, title), element("p"), element("div")];
    sections.set(title, element("section", { className: wide ? "wide" : "" }, ...parts));
    watcher.observe(byId("charts").appendChild(sections.get(title)));
  }
  return sections.get(title);
}

export function showFigures({ headlines, charts }, progress) {
  showHeadlines(headlines, progress);
  for (const [title, section] of sections) section.hidden = !charts.some((chart) => chart.title === title);
  byId("clients").style.order = 2 * CHARTS_ABOVE_CLIENTS - 1;
  charts.forEach((chart, index) => {
    const section = Object.assign(sectionOf(chart), { chart });
    section.style.order = 2 * index;
    section.children[1].textContent = chart.caption;
    section.lastChild.style.height = `${chart.layout.height ?? 0}px`;
    draw(section);
  });
}
