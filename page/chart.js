// Charts over time, drawn by Chart.js. The library is fetched when the first chart is shown.

import { h } from "./dom.js";
import { compact, localTime } from "./format.js";
import { DAY_MS } from "./time.js";

const LEAST_MARGIN_DB = 0.25; // Above and below a line, so that noise does not look like a trend.

/** @type {Promise<unknown> | undefined} */
let library;
/** What each canvas shows, so that a redraw of the page leaves an unchanged chart alone. @type {WeakMap<HTMLElement, string>} */
const drawn = new WeakMap();

/** @type {(name: string) => string} */
const colourOf = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** @type {(series: Series, isSmall: boolean) => object} */
function datasetOf({ label, points, style, colour }, isSmall) {
  const common = { label, data: points, borderColor: colourOf(colour), backgroundColor: colourOf(colour), clip: 8 };
  if (style === "bars") return { ...common, type: "bar", barThickness: isSmall ? 4 : 8 };
  const pointRadius = style === "dashes" || points.length > 30 ? 0 : isSmall ? 1.5 : 2.5;
  return { ...common, type: "line", borderWidth: 1.5, borderDash: style === "dashes" ? [5, 4] : [], pointRadius };
}

/** @type {(plot: Plot) => object} */
function configurationOf({ series, from, to, unit, isSmall = false }) {
  const hasBars = series.some(({ style }) => style === "bars");
  const axis = { display: !isSmall, grid: { color: colourOf("line") } };
  const ticks = { color: colourOf("muted"), maxTicksLimit: 5, maxRotation: 0 };
  const title = (/** @type {string} */ text) => ({ display: true, text, color: colourOf("muted") });
  const timeTick = (/** @type {number} */ time) =>
    to - from > 3 * DAY_MS ? localTime(time).slice(5, 10) : localTime(time).slice(11, 16);
  return {
    data: { datasets: series.map((each) => datasetOf(each, isSmall)) },
    options: {
      animation: false,
      maintainAspectRatio: false,
      layout: { padding: 3 },
      interaction: { mode: "nearest", intersect: false },
      scales: {
        x: {
          ...axis,
          type: "linear",
          title: title(to - from > 3 * DAY_MS ? "Day" : "Time"),
          min: from,
          max: to,
          offset: false,
          grid: { display: false },
          ticks: { ...ticks, callback: timeTick },
        },
        y: {
          ...axis,
          title: title(unit),
          beginAtZero: hasBars,
          grace: hasBars ? "10%" : LEAST_MARGIN_DB,
          ticks: hasBars ? { ...ticks, precision: 0, callback: compact } : ticks,
        },
      },
      plugins: {
        legend: {
          display: series.length > 1 && !isSmall,
          position: "bottom",
          labels: { color: colourOf("muted"), boxHeight: 1 },
        },
        tooltip: {
          enabled: !isSmall,
          callbacks: { title: (/** @type {{raw: Point}[]} */ [{ raw }]) => localTime(raw.x) },
        },
      },
    },
  };
}

/** @type {(canvas: HTMLElement, plot: Plot) => Promise<void>} */
async function draw(canvas, plot) {
  const content = JSON.stringify([plot, document.documentElement.dataset.theme]);
  if (drawn.get(canvas) === content) return;
  drawn.set(canvas, content);
  await (library ??= import(new URL("chart.min.js", import.meta.url).href));
  Chart.getChart(canvas)?.destroy();
  if (drawn.has(canvas)) new Chart(canvas, configurationOf(plot));
}

/** @type {(plot: Plot) => VNode} */
export function chart(plot) {
  const update = (/** @type {VNode} */ { dom }) => void draw(dom, plot);
  const onremove = (/** @type {VNode} */ { dom }) => {
    drawn.delete(dom);
    library?.then(() => Chart.getChart(dom)?.destroy());
  };
  const canvas = h("canvas", {
    role: "img",
    "aria-label": plot.description,
    oncreate: update,
    onupdate: update,
    onremove,
  });
  return h("div", { class: plot.isSmall ? "chart small" : "chart" }, canvas);
}
