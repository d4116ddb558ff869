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
  if (kind === "rings") return [{ ...shared, mode: "markers", marker: { color: colour, symbol: "circle-open", size: 9 } }];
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
    xaxis: axis(chart.x_label),
    yaxis: { ...axis(chart.y_label), ...(chart.log && { type: "log", dtick: 1 }) },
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
  hintAtScrolling();
  for (const place of all("[data-chart]").filter(isShown)) {
    // A pause between charts lets the reader scroll meanwhile.
    await new Promise((resume) => setTimeout(resume));
    if (!isShown(place)) continue;
    const first = !place.data;
    await draw(place, charts[place.dataset.chart]);
    if (!first) Plotly.Plots.resize(place);
    else place.on("plotly_click", ({ points: [{ customdata }] }) => customdata && open(...customdata));
  }
}

// The explorer

const bySeries = new Map(forecasts.cases.map(({ item }) => [item, []]));
for (const one of forecasts.cases) bySeries.get(one.item).push(one);
const chosenCases = () => bySeries.get($("explore-item").value);
const timeOf = (one, step) => forecasts.times[one.start + forecasts.stride * (step - 1)];
const levelName = (level, name) => level && `${Number((100 * level).toFixed(4))}% ${name}`;
const isHeld = (item, origin) => bySeries.get(item)?.some((one) => one.origin === origin);

function written(value, decimals) {
  const digits = Math.max(decimals, 0);
  return value?.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }) ?? "n/a";
}

function listWindows(origin) {
  const names = chosenCases().map((one) => one.origin);
  $("explore-origin").replaceChildren(...names.map((name) => new Option(name, name)));
  $("explore-origin").value = names.includes(origin) ? origin : names.at(-1);
}

function open(item, origin) {
  if (!isHeld(item, origin)) return;
  $("explore-item").value = item;
  listWindows(origin);
  showForecast();
  // With an entry in the history, Back returns to the breach. An old anchor would draw it elsewhere.
  history.replaceState(null, "", location.href.split("#")[0]);
  history.pushState(null, "", "#explore");
  $("explore").scrollIntoView();
  $("explore-origin").focus({ preventScroll: true });
}

// Each row has a place `x`, and the outcome and the forecast there.
function fanTraces(rows, names, text) {
  const column = (key, of = rows) => of.map((row) => row[key]), colour = "#0072B2";
  const tipOfRow = (row) => [row.time, ...Object.entries(names).map(([key, name]) => `${name} ${text(row[key])}`)].join("\n");
  const breaches = rows.filter((row) => row.var != null && row.outcome != null && row.outcome < row.var);
  const lines = [
    { kind: "band", name: names.low?.replace(", from", ""), y: column("low"), top: column("high"), colour },
    { kind: "line", name: "Median", y: column("median"), colour },
    { kind: "line", name: names.var, y: column("var"), colour: "#D55E00" },
  ].map((trace) => ({ ...trace, x: column("x"), tips: rows.map(tipOfRow) }));
  return [
    ...lines,
    { kind: "dots", name: "Outcome", x: column("x"), y: column("outcome"), colour: "#000000", tips: rows.map(tipOfRow) },
    { kind: "rings", name: "Breach", x: column("x", breaches), y: column("outcome", breaches), colour: "#D55E00", tips: breaches.map(tipOfRow) },
  ].filter((trace) => trace.y.some(Number.isFinite));
}

// A lone step gets some width, or its lines would not show.
function drawAlone(place, row, names, text, y_label) {
  const sides = [-1, 1].map((x) => ({ ...row, x, outcome: null }));
  const traces = fanTraces([sides[0], { ...row, x: 0 }, sides[1]], names, text);
  return draw(place, { traces, x_label: "", y_label }, { xaxis: { visible: false, fixedrange: true }, showlegend: place.id === "forecast" });
}

function showForecast() {
  const cases = chosenCases(), at = $("explore-origin").selectedIndex, one = cases[at], model = Number($("model").value);
  const { before, steps, unit } = forecasts, text = (value) => written(value, one.decimals);
  $("earlier").disabled = at === 0;
  $("later").disabled = at === cases.length - 1;

  const interval = levelName(forecasts.levels[model], "interval"), limit = levelName(forecasts.varLevels[model], "VaR");
  const names = {
    outcome: "Outcome", median: "Median", ...(interval && { low: `${interval}, from`, high: `${interval}, to` }), ...(limit && { var: limit }),
  };
  const [low, median, high, limits] = one.fans[model];
  const every = one.values.slice(before.length).map((outcome, place) => {
    const time = place < steps.length ? timeOf(one, steps[place]) : "The whole window";
    return { time, x: time, step: steps[place], outcome, low: low[place], median: median[place], high: high[place], var: limits[place] };
  });
  const rows = every.slice(0, steps.length), sum = every[steps.length];
  const past = { kind: "line", name: "Before", x: before.map((step) => timeOf(one, step)), y: one.values.slice(0, before.length), colour: "#777777" };
  const hasPast = past.y.some(Number.isFinite);
  $("forecast-sum").hidden = sum?.median == null;
  if (rows.length === 1 && !hasPast) drawAlone($("forecast"), rows[0], names, text, forecasts.quantity);
  else {
    const known = rows.length === 1 ? [{ ...rows[0], x: past.x.at(-1), outcome: null }] : [];
    const traces = [...(hasPast ? [past] : []), ...fanTraces([...known, ...rows], names, text)];
    draw($("forecast"), { traces, x_label: "", y_label: forecasts.quantity }, { hoverdistance: -1 });
  }
  if (sum?.median != null) drawAlone($("forecast-sum"), sum, names, text, forecasts.sum);

  const words = [];
  if (!median.some(Number.isFinite)) words.push(`${forecasts.models[model]} has no forecast here. A repair spends the first windows on learning, and a portfolio needs samples.`);
  else if (interval && rows.some((row) => row.median != null && (row.low ?? row.high) == null)) words.push("Where the interval is unbounded, it is not drawn.");
  if (sum?.median != null) {
    words.push(`The sum over the window ${sum.outcome == null ? "is missing" : `was ${text(sum.outcome)} ${unit}`}.`);
    if (sum.var != null) words.push(`Its ${limit} was ${text(sum.var)} ${unit}${sum.outcome != null && sum.outcome < sum.var ? ": a breach" : ""}.`);
  }
  $("forecast-words").textContent = words.join(" ");

  const table = $("forecast-table"), figures = Object.values(names).map((name) => (unit ? `${name} (${unit})` : name));
  const headings = ["Time", "Step", ...figures, "Series", "Model", "Window from"];
  table.querySelector("thead").replaceChildren(element("tr", {}, ...headings.map((name) => element("th", { scope: "col" }, name))));
  table.querySelector("tbody").replaceChildren(...every.map((row) => element("tr", {},
    element("td", {}, row.time),
    numberCell(row.step, String(row.step ?? "")),
    ...Object.keys(names).map((key) => numberCell(row[key], text(row[key]))),
    ...[one.item, forecasts.models[model], one.origin].map((name) => element("td", {}, name)),
  )));
  makeSortable(table);
}

// Tables

function numberCell(value, text) {
  const cell = element("td", {}, text);
  if (Number.isFinite(value)) cell.dataset.values = value;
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
    heading.replaceChildren(element("button", { type: "button", onclick }, ...heading.childNodes));
  });
}

// Cells without a number go last, whichever way the column is sorted.
const collator = new Intl.Collator("en", { numeric: true });
function order(first, second, sign) {
  const [a, b] = [first, second].map((cell) => parseFloat(cell.dataset.values));
  if (Number.isNaN(a) !== Number.isNaN(b)) return Number.isNaN(a) ? 1 : -1;
  return sign * (Number.isNaN(a) ? collator.compare(first.textContent, second.textContent) : a - b);
}

// As in the files beside the page, an apostrophe keeps a spreadsheet from running a name as a formula.
const quoted = (text = "") => `"${text.replace(/(^|[;\t\r\n])(?=[ "]*[=+\-@\t\r\n])/g, "$1'").replaceAll('"', '""')}"`;

// A column on the page becomes one for each of its numbers, one for its status and one for its notes.
function sheetColumns(heading, cells) {
  const values = cells.map((cell) => cell.dataset.values?.split(" ") ?? []);
  const ends = [[], [""], [", from", ", to"]][values.reduce((most, own) => Math.max(most, own.length), 0)];
  const columns = ends.map((end, place) => [quoted(heading + end), ...values.map((own) => own[place] ?? "")]);
  if (!ends.length) columns.push([heading, ...cells.map((cell) => cell.firstChild?.textContent.trim())].map(quoted));
  const statuses = cells.map((cell) => cell.querySelector(".badge")?.dataset.status);
  const notes = cells.map((cell) => cell.querySelector("small")?.textContent);
  for (const [name, texts] of Object.entries({ status: statuses, note: notes })) {
    if (texts.some(Boolean)) columns.push([`${heading}, ${name}`, ...texts].map(quoted));
  }
  return columns;
}

function save(table) {
  const rows = all("tbody tr", table);
  const columns = all("thead th", table).flatMap(({ textContent }, place) => sheetColumns(textContent, rows.map((row) => row.cells[place])));
  const lines = columns[0].map((_, row) => `${columns.map((column) => column[row]).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  const name = table.firstElementChild.textContent.toLowerCase().match(/[\p{L}\p{N}]+/gu).join("-");
  element("a", { href, download: `${name.slice(0, 80)}.csv` }).click();
  URL.revokeObjectURL(href);
}

function hintAtScrolling() {
  for (const box of all(".scroll").filter(isShown)) box.parentElement.classList.toggle("wide", box.scrollWidth > box.clientWidth + 1);
}

// Wiring

for (const table of all(".table")) {
  makeSortable(table);
  table.append(element("button", { type: "button", className: "save", onclick: () => save(table) }, "Save CSV"));
}
for (const cell of all("[data-case]")) {
  cell.replaceChildren(element("button", { type: "button", onclick: () => open(...JSON.parse(cell.dataset.case)) }, cell.textContent));
}
$("explore-item").append(...[...bySeries.keys()].sort(collator.compare).map((name) => new Option(name, name)));
$("model").onchange = $("explore-model").onchange = ({ target }) => showModel(Number(target.value));
$("explore-origin").onchange = showForecast;
$("explore-item").onchange = () => {
  listWindows($("explore-origin").value);
  showForecast();
};
for (const [id, move] of [["earlier", -1], ["later", 1]]) {
  $(id).onclick = () => {
    $("explore-origin").selectedIndex += move;
    showForecast();
  };
}
if (forecasts.leftOut) {
  $("left-out").textContent = `To stay small, the page leaves out ${forecasts.leftOut.toLocaleString("en")} forecasts of each model. `
    + "It keeps all that its tables list, then the deepest breaches, and then the latest windows. In Python, panel.plot() draws any other.";
}
// Charts are drawn for the screen's width. With a view box, the printer can scale them to the paper's.
addEventListener("beforeprint", () => {
  for (const svg of all(".live .main-svg")) svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
});
addEventListener("afterprint", () => all(".live .main-svg").forEach((svg) => svg.removeAttribute("viewBox")));
addEventListener("resize", hintAtScrolling);
addEventListener("toggle", hintAtScrolling, true);
listWindows();
document.body.classList.add("scripted");
await showModel(0);
document.body.classList.add("ready");
