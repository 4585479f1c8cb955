// Draws a chart for each score. Names reach the page only as textContent.
"use strict";
(() => {
  const WIDTH = 360, HEIGHT = 236, LEFT = 62, RIGHT = 12, TOP = 10, BOTTOM = 40;
  const PHASES = ["train", "val", "test"];

  function add(parent, tag, attributes = {}, text = "") {
    const drawn = tag === "svg" || parent instanceof SVGElement;
    const child = drawn ? document.createElementNS(SVG, tag) : document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
    child.textContent = text;
    return parent.appendChild(child);
  }
  const holder = document.createElement("div");
  holder.innerHTML = "<svg></svg>";
  const SVG = holder.firstChild.namespaceURI;

  const brief = (x) => (Math.abs(x) >= 1e4
    ? x.toLocaleString("en", {notation: "compact", maximumSignificantDigits: 4})
    : x !== 0 && Math.abs(x) < 1e-4 ? x.toExponential(1) : String(+x.toPrecision(5)));

  // Maps [low, high] to [from, to], with round ticks. A wide positive range is logarithmic.
  function axis(low, high, from, to, {mayBeLog = false, leastStep = 0} = {}) {
    if (low === high) [low, high] = [low - (Math.abs(low) / 10 || 1), high + (Math.abs(high) / 10 || 1)];
    const log = mayBeLog && low > 0 && high / low > 100;
    if (log) [low, high] = [Math.log10(low), Math.log10(high)];
    const unit = 10 ** Math.floor(Math.log10((high - low) / 5));
    const round = [1, 2, 5, 10].map((m) => m * unit).find((s) => (high - low) / s <= 5.5);
    const step = Math.max(round, log ? 1 : leastStep);
    const ticks = [];
    for (let i = Math.ceil(low / step); i * step <= high + step / 1e6; ++i) ticks.push(log ? 10 ** (i * step) : i * step);
    return {ticks, at: (x) => from + ((log ? Math.log10(x) : x) - low) / (high - low) * (to - from)};
  }

  function styleOf(series) {
    const phase = Math.max(PHASES.indexOf(series.phase), 0);
    return {
      stroke: `var(--c${(series.run ? series.index : phase) % 8})`, "stroke-width": 1.8, fill: "none",
      "stroke-linejoin": "round", "stroke-dasharray": series.run ? ["", "5 3", "1.5 2.5"][phase] : "",
    };
  }
  const nameOf = (series) => `${series.run} ${series.phase}`.trim();

  function addHover(box, svg, all, x) {
    const cursor = add(svg, "line", {class: "cursor", y1: TOP, y2: HEIGHT - BOTTOM, visibility: "hidden"});
    const tip = add(box, "div", {class: "tip", hidden: ""});
    svg.addEventListener("mousemove", (event) => {
      const bounds = svg.getBoundingClientRect();
      const at = (event.clientX - bounds.left) / bounds.width * WIDTH;
      const nearest = (points) => points.reduce((a, b) => (Math.abs(x.at(b[0]) - at) < Math.abs(x.at(a[0]) - at) ? b : a));
      const shown = all.map((series) => nearest(series.points));
      const step = nearest(shown)[0];
      const lines = shown.map(([own, value], i) => `${nameOf(all[i])}  ${value}${own === step ? "" : `  (step ${own.toLocaleString("en")})`}`);
      tip.textContent = [`step ${step.toLocaleString("en")}`, ...lines].join("\n");
      tip.style.cssText = at < WIDTH / 2 ? "right: 0" : `left: ${LEFT}px`;
      tip.hidden = false;
      for (const end of ["x1", "x2"]) cursor.setAttribute(end, x.at(step));
      cursor.setAttribute("visibility", "visible");
    });
    svg.addEventListener("mouseleave", () => {
      tip.hidden = true;
      cursor.setAttribute("visibility", "hidden");
    });
  }

  function addChart(parent, score, all) {
    const box = add(parent, "div", {class: "chart"});
    const title = score === "lr" ? "learning rate" : score;
    add(box, "h3", {}, title);
    const svg = add(box, "svg", {viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": score});
    const points = all.flatMap((series) => series.points);
    const extent = (i) => points.reduce(([a, b], p) => [Math.min(a, p[i]), Math.max(b, p[i])], [Infinity, -Infinity]);
    const [low, high] = extent(1);
    const x = axis(0, extent(0)[1] || 1, LEFT, WIDTH - RIGHT, {leastStep: 1});
    const y = axis(score === "lr" ? 0 : low, high, HEIGHT - BOTTOM - 4, TOP, {mayBeLog: true});
    for (const tick of y.ticks) {
      add(svg, "line", {class: "grid", x1: LEFT, x2: WIDTH - RIGHT, y1: y.at(tick), y2: y.at(tick)});
      add(svg, "text", {x: LEFT - 6, y: y.at(tick) + 4, "text-anchor": "end"}, brief(tick));
    }
    for (const tick of x.ticks) add(svg, "text", {x: x.at(tick), y: HEIGHT - 22, "text-anchor": "middle"}, brief(tick));
    add(svg, "text", {x: (LEFT + WIDTH - RIGHT) / 2, y: HEIGHT - 4, "text-anchor": "middle"}, "step");
    add(svg, "text", {transform: "rotate(-90)", x: -(TOP + HEIGHT - BOTTOM) / 2, y: 10, "text-anchor": "middle"}, title);
    for (const best of new Set(all.filter((series) => "best" in series).map((series) => x.at(series.best)))) {
      const right = best > WIDTH / 2;
      add(svg, "line", {class: "cursor", x1: best, x2: best, y1: TOP, y2: HEIGHT - BOTTOM});
      add(svg, "text", {x: best + (right ? -4 : 4), y: TOP + 10, "text-anchor": right ? "end" : "start"}, "best step");
    }
    const legend = add(box, "div", {class: "legend"});
    for (const series of all) {
      const style = styleOf(series);
      const places = series.points.map(([step, value]) => [x.at(step).toFixed(1), y.at(value).toFixed(1)]);
      add(svg, "polyline", {...style, points: places.join(" ")});
      if (places.length <= 3) for (const [cx, cy] of places) add(svg, "circle", {cx, cy, r: 3.5, fill: style.stroke});
      const entry = add(legend, "span");
      add(add(entry, "svg"), "line", {...style, x1: 0, x2: 20, y1: 4, y2: 4});
      entry.append(nameOf(series));
    }
    addHover(box, svg, all, x);
  }

  const data = document.getElementById("series");
  if (!data) return;
  const all = JSON.parse(data.textContent).sort((a, b) => a.index - b.index || PHASES.indexOf(a.phase) - PHASES.indexOf(b.phase));
  const rank = (score) => (score === "loss" ? 0 : score === "lr" ? 2 : score.includes(".") ? 3 : 1);
  for (const score of [...new Set(all.map((series) => series.score))].sort((a, b) => rank(a) - rank(b))) {
    addChart(document.getElementById("charts"), score, all.filter((series) => series.score === score));
  }
})();
