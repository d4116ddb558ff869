// The page is whole without this script. It adds live charts, the explorer, sorting and saving.
const $ = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function unpacked(name) {
  const text = atob($(`packed-${name}`).textContent), bytes = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) bytes[place] = text.charCodeAt(place);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

document.head.append(element("script", { textContent: await unpacked("plotly").text() }));
const { charts, forecasts } = await unpacked("data").json();
const planes = new Uint8Array(await unpacked("numbers").arrayBuffer());

// Charts

// plotly.js reads tags and mathematics in the text that it draws.
const inert = (text) => text.replace(/[&<>$]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const tipOf = (text) => text.split("\n").map((line) => inert(shortened(line, 44))).join("<br>");
const rounded = (value) => value?.toLocaleString("en", { maximumSignificantDigits: 4 }) ?? "n/a";

function plotlyTraces({ kind, x, y, top, name, colour, tips, cases }) {
  const place = (at) => String(at).replace("T", " ").replace(/( 00:00)?:00$/, "");
  const hovertext = (tips ?? y.map((value, at) => `${name}\n${place(x[at])}: ${rounded(value)}`.trim())).map(tipOf);
  const legend = { name: inert(shortened(name ?? "", 24)), showlegend: Boolean(name) };
  const shared = { x, y, ...legend, hovertext, hoverinfo: "text", customdata: cases, marker: { color: colour, ...(kind === "dots" && x.length > 200 && { size: 4 }) } };
  if (kind === "band") {
    const edge = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip", showlegend: false };
    return [{ ...edge, y }, { ...edge, ...legend, y: top, fill: "tonexty", fillcolor: `${colour}38` }];
  }
  if (kind === "bars") {
    const width = y.map((_, at) => x[at + 1] - x[at]);
    return [{ ...shared, type: "bar", x: x.slice(0, -1), width, offset: 0, opacity: 0.7, zorder: -1 }];
  }
  return [{ ...shared, mode: kind === "dots" ? "markers" : "lines", line: { color: colour, width: 1.8 } }];
}

function draw(place, chart, layout = {}) {
  const axis = (text) => ({
    title: { text: inert(shortened(text, 50)), font: { size: 12 }, standoff: 6 },
    automargin: true, fixedrange: true, zeroline: false, gridcolor: "#eeeeee", exponentformat: "none",
  });
  const rule = { type: "line", xref: "paper", x0: 0, x1: 1, y0: chart.rule, y1: chart.rule };
  return Plotly.react(place, chart.traces.flatMap(plotlyTraces), {
    font: { size: 12, family: getComputedStyle(document.body).fontFamily, color: "#1b1f23" },
    margin: { l: 45, r: 12, t: 8, b: 38 },
    xaxis: axis(chart.across),
    yaxis: axis(chart.up),
    shapes: chart.rule == null ? [] : [{ ...rule, line: { color: "#555555", width: 1, dash: "dash" } }],
    showlegend: chart.traces.some((trace) => trace.name),
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    hoverlabel: { bgcolor: "#ffffff", font: { size: 12, color: "#1b1f23" }, align: "left" },
    dragmode: false,
    ...layout,
  }, { displayModeBar: false, responsive: true, showTips: false });
}

const isShown = (place) => !place.closest(".pane:not([open])");

async function showModel(number) {
  $("model").value = $("explore-model").value = number;
  for (const pane of all(".pane")) pane.open = pane.dataset.number === String(number);
  showForecast();
  for (const place of all("[data-chart]").filter(isShown)) {
    // A pause between charts lets the reader scroll meanwhile.
    await new Promise((resume) => setTimeout(resume));
    if (!isShown(place)) continue;
    const first = !place.data;
    await draw(place, charts[place.dataset.chart]);
    if (!first) Plotly.Plots.resize(place);
    else place.on("plotly_click", ({ points: [{ customdata }] }) => customdata && open(...customdata, number));
  }
}

// The explorer

const ABSENT = 2 ** 45 - 1, UNBOUNDED = 2 ** 45 - 2, BYTES = 6;
const timeOf = (one, step = 1) => forecasts.times[one.origin + forecasts.stride * (step - 1)];
const chosenSeries = () => forecasts.series[$("explore-item").value];

// explorer.py and scripts.py say how the numbers are laid out.
const wholes = new Float64Array(planes.length / BYTES);
for (let at = 0, last = 0; at < wholes.length; at++) {
  let change = 0;
  for (let byte = BYTES - 1; byte >= 0; byte--) change = 256 * change + planes[byte * wholes.length + at];
  wholes[at] = last += planes[at] & 1 ? (1 - change) / 2 : change / 2;
}

function numbers(start, length, decimals) {
  return Array.from(wholes.subarray(start, start + length), (whole) => {
    if (whole === ABSENT) return null;
    return Math.abs(whole) === UNBOUNDED ? whole * Infinity : whole / 10 ** decimals;
  });
}

function fanOf(one, model) {
  const { past, ahead } = forecasts, nth = one.models.indexOf(model), start = one.start + past + ahead * (1 + 5 * nth);
  return [0, 1, 2, 3, 4].map((row) => (nth < 0 ? Array(ahead).fill(null) : numbers(start + row * ahead, ahead, one.decimals)));
}

function written(value, decimals) {
  if (value == null) return "n/a";
  if (!Number.isFinite(value)) return "unbounded";
  const digits = Math.min(Math.max(decimals, 0), 20);
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

function listWindows(origin) {
  const names = chosenSeries().cases.map((one) => timeOf(one));
  $("explore-origin").replaceChildren(...names.map((name, place) => new Option(name, place)));
  $("explore-origin").value = names.includes(origin) ? names.indexOf(origin) : names.length - 1;
}

function find(item, origin, model) {
  const series = forecasts.series.findIndex(({ name }) => name === item);
  const kept = forecasts.series[series]?.cases.some((one) => timeOf(one) === origin && one.models.includes(model));
  return kept ? series : null;
}

function open(item, origin, model) {
  const series = find(item, origin, model);
  if (series === null) return;
  $("explore-item").value = series;
  listWindows(origin);
  showModel(model);
  $("explore").scrollIntoView();
  $("explore-origin").focus({ preventScroll: true });
}

function showForecast() {
  const { cases } = chosenSeries(), at = Number($("explore-origin").value), one = cases[at];
  const model = Number($("model").value), { past, unit } = forecasts, ahead = forecasts.steps.slice(past);
  $("earlier").disabled = at === 0;
  $("later").disabled = at === cases.length - 1;

  const values = numbers(one.start, past + forecasts.ahead, one.decimals + 1);
  const outcomes = values.slice(past), [low, innerLow, median, innerHigh, high] = fanOf(one, model);
  const level = forecasts.levels[model] && `${Number((100 * forecasts.levels[model]).toFixed(4))}% interval`;
  const text = (value) => written(value, one.decimals), exact = (value) => written(value, one.decimals + 1);
  const range = (step) => `${text(low[step])} to ${text(high[step])}`;

  const tips = ahead.map((step, place) => [
    `${timeOf(one, step)}, step ${step}`,
    `Outcome ${exact(outcomes[place])}`,
    `Median ${text(median[place])}`,
    ...(level ? [`${level} ${range(place)}`] : []),
  ].join("\n"));
  // A lone step gets some width, or its bands would not show.
  const wide = ahead.length > 1 ? ahead : [ahead[0] - 0.4, ahead[0] + 0.4];
  const along = (own) => (ahead.length > 1 ? own.slice(0, ahead.length) : [own[0], own[0]]);
  const before = forecasts.steps.slice(0, past), history = values.slice(0, past), colour = "#0072B2";
  const pastTips = before.map((step, place) => `${timeOf(one, step)}\n${exact(history[place])}`);
  const traces = [
    { kind: "line", name: "Before", x: before, y: history, colour: "#777777", tips: pastTips },
    { kind: "band", name: level, x: wide, y: along(low), top: along(high), colour },
    { kind: "band", name: "50% (darker)", x: wide, y: along(innerLow), top: along(innerHigh), colour },
    { kind: "line", name: "Median", x: wide, y: along(median), colour, tips: along(tips) },
    { kind: "dots", name: "Outcome", x: ahead, y: outcomes.slice(0, ahead.length), colour: "#000000", tips },
  ].filter((trace) => trace.y.some(Number.isFinite));
  draw($("forecast"), { traces, across: "Steps ahead", up: forecasts.quantity }, { hoverdistance: -1 });

  const words = [], sum = ahead.length;
  if (!one.models.includes(model)) words.push(`The page holds no forecast by ${forecasts.models[model]} for this window.`);
  if (!history.some(Number.isFinite)) words.push("No earlier values are shown for it.");
  if ([...low, ...high].some((value) => Math.abs(value) === Infinity)) words.push("Where the interval is unbounded, it is not drawn.");
  if (median[sum] != null) {
    const outcome = outcomes[sum] == null ? "is missing" : `was ${exact(outcomes[sum])} ${unit}`;
    words.push(`The sum over the window ${outcome}.`, level ? `Its ${level} was ${range(sum)} ${unit}.` : "");
  }
  $("forecast-words").textContent = words.join(" ");

  const ends = level ? [[`${level}, from`, low, text], [`${level}, to`, high, text]] : [];
  const columns = [["Outcome", outcomes, exact], ["Median", median, text], ...ends];
  const headings = ["Time", "Step", ...columns.map(([name]) => (unit ? `${name} (${unit})` : name))];
  const table = $("forecast-table");
  table.querySelector("thead").replaceChildren(element("tr", {}, ...headings.map((name) => element("th", { scope: "col" }, name))));
  table.querySelector("tbody").replaceChildren(...ahead.map((step, place) => element("tr", {},
    element("th", { scope: "row" }, element("span", {}, timeOf(one, step))),
    numberCell(step, String(step)),
    ...columns.map(([, own, write]) => numberCell(own[place], write(own[place]))),
  )));
  makeSortable(table);
}

// Tables

function numberCell(value, text) {
  const cell = element("td", {}, element("span", {}, text));
  if (Number.isFinite(value)) cell.dataset.value = value;
  return cell;
}

function makeSortable(table) {
  const headings = all("thead th", table), body = table.querySelector("tbody");
  headings.forEach((heading, column) => {
    const onclick = () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      for (const each of headings) each.ariaSort = null;
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      body.append(...[...body.rows].sort((first, second) => order(first.cells[column], second.cells[column], sign)));
    };
    heading.replaceChildren(element("button", { type: "button", onclick }, heading.textContent));
  });
}

// Cells without a number go last, whichever way the column is sorted.
function order(first, second, sign) {
  const [a, b] = [first, second].map((cell) => parseFloat(cell.dataset.value));
  if (Number.isNaN(a) !== Number.isNaN(b)) return Number.isNaN(a) ? 1 : -1;
  return sign * (Number.isNaN(a) ? first.textContent.localeCompare(second.textContent, "en", { numeric: true }) : a - b);
}

// As in the files beside the page, an apostrophe keeps a spreadsheet from running a name as a formula.
function sheetCell(cell) {
  if (cell.dataset.value && !cell.querySelector(".badge")) return cell.dataset.value;
  const parts = all(":scope > *", cell).map((part) => part.textContent);
  const text = parts.join(": ").replace(/(^|[;\t\r\n])(?=[ "]*[=+\-@\t\r\n])/g, "$1'");
  return `"${text.replaceAll('"', '""')}"`;
}

function save(table) {
  const lines = all("tr", table).map((row) => `${[...row.cells].map(sheetCell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  const name = table.firstElementChild.textContent.toLowerCase().match(/[\p{L}\p{N}]+/gu).join("-");
  element("a", { href, download: `${name.slice(0, 80)}.csv` }).click();
  URL.revokeObjectURL(href);
}

// Wiring

for (const table of all(".table")) {
  makeSortable(table);
  table.append(element("button", { type: "button", className: "save", onclick: () => save(table) }, "Save CSV"));
}
for (const name of all("[data-origin]")) {
  const place = [name.dataset.item, name.dataset.origin, forecasts.models.indexOf(name.dataset.model)];
  if (find(...place) !== null) name.replaceWith(element("button", { type: "button", onclick: () => open(...place) }, name.textContent));
}
$("explore-item").append(...forecasts.series.map(({ name }, place) => new Option(name, place)));
$("model").onchange = $("explore-model").onchange = ({ target }) => showModel(Number(target.value));
$("explore-origin").onchange = showForecast;
$("explore-item").onchange = () => {
  listWindows($("explore-origin").selectedOptions[0].text);
  showForecast();
};
for (const [id, move] of [["earlier", -1], ["later", 1]]) {
  $(id).onclick = () => {
    $("explore-origin").selectedIndex += move;
    showForecast();
  };
}
listWindows();
document.body.classList.add("scripted");
await showModel(0);
document.body.classList.add("ready");
