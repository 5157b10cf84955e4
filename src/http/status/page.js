// Names come from the file, so they are only ever set as text.

/**
 * @typedef {{state: string, stock: number, available: number, sold: number, held: number}} Units
 * @typedef {Units & {sale: string, items: Record<string, Units>, starts_at: ?string, ends_at: ?string,
 *   server_time: string, strategy: string, chain: string, is_outdated: boolean,
 *   outcomes: Record<string, number>}} Sale
 * @typedef {{ledger_up: boolean, redis_up: ?boolean, draining: boolean, sales: Sale[]}} Report
 * @typedef {{time: number, sold: number, stock: number, outcomes: Record<string, number>}} Sample
 * @typedef {{card: HTMLElement, samples: Sample[]}} Shown
 */

const POLL_MS = 1000;
const MOST_SAMPLES = 300;
const MOST_SALES = 60;
const STATES = ["open", "paused", "scheduled", "sold_out", "ended"];

/** @type {Map<string, Shown>} */
let shown = new Map();

/** @type {(selector: string, within?: ParentNode) => HTMLElement} */
const find = (selector, within = document) => /** @type {HTMLElement} */ (within.querySelector(selector));

/** @type {(value: number) => string} */
const number = (value) => Math.round(value).toLocaleString();

/** @type {(element: HTMLElement, texts: Record<string, string>) => HTMLElement} */
function fill(element, texts) {
  for (const [selector, text] of Object.entries(texts)) find(selector, element).textContent = text;
  return element;
}

/** @type {(template: string) => HTMLElement} */
function make(template) {
  const { content } = /** @type {HTMLTemplateElement} */ (find(template));
  return /** @type {HTMLElement} */ (find("*", content).cloneNode(true));
}

/** @type {(ms: number) => string} */
function span(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  const days = Math.floor(seconds / 86400);
  return (days ? `${days} d ` : "") + new Date(seconds * 1000).toISOString().slice(11, 19);
}

/** @type {(sale: Sale, now: number) => string} */
function countdown({ state, starts_at, ends_at }, now) {
  if (starts_at && Date.parse(starts_at) > now) return `starts in ${span(Date.parse(starts_at) - now)}`;
  return ends_at && state !== "ended" ? `ends in ${span(Date.parse(ends_at) - now)}` : "";
}

/** @type {(within: HTMLElement, units: Units) => HTMLElement} */
function drawBar(within, { stock, sold, held }) {
  const bar = find(".bar", within);
  const whole = Math.max(stock, sold, 1);
  find(".confirmed", bar).style.width = `${(100 * (sold - held)) / whole}%`;
  find(".held", bar).style.width = `${(100 * held) / whole}%`;
  bar.setAttribute("aria-label", `${sold} of ${stock} sold`);
  return within;
}

/** @type {(card: HTMLElement, samples: Sample[]) => void} */
function drawChart(card, samples) {
  const start = samples[0].time;
  const length = samples[samples.length - 1].time - start;
  const top = Math.max(1, ...samples.flatMap(({ sold, stock }) => [sold, stock]));
  /** @type {(series: "sold" | "stock") => string} */
  const line = (series) =>
    `M${samples.map((s) => [(600 * (s.time - start)) / (length || 1), 100 - (100 * s[series]) / top]).join("L")}`;
  find(".stock-line", card).setAttribute("d", line("stock"));
  find(".sold-line", card).setAttribute("d", line("sold"));
  find(".area", card).setAttribute("d", `${line("sold")}V100H0Z`);
  fill(card, { ".since": `${number(length / 1000)} s ago` });
}

/** @type {(card: HTMLElement, samples: Sample[]) => void} */
function drawOutcomes(card, samples) {
  const [latest, before = latest] = samples.slice(-2).reverse();
  const rows = Object.entries(latest.outcomes).map(([name, total]) => {
    const rate = ((total - (before.outcomes[name] ?? 0)) * 1000) / (latest.time - before.time || 1);
    return fill(make("#outcome"), { ".name": name, ".count": number(total), ".rate": `${number(Math.max(rate, 0))}/s` });
  });
  find(".outcomes", card).replaceChildren(...(rows.length ? rows : ["No purchases yet."]));
}

/** @type {(sale: Sale) => Shown} */
function drawSale(sale) {
  const { card, samples } = shown.get(sale.sale) ?? { card: make("#sale"), samples: [] };
  const now = Date.parse(sale.server_time);
  samples.push({ time: now, sold: sale.sold, stock: sale.stock, outcomes: sale.outcomes });
  if (samples.length > MOST_SAMPLES) samples.shift();
  fill(card, {
    h2: sale.sale,
    ".state": sale.state.replace("_", " "),
    ".countdown": countdown(sale, now),
    ".chain": `${sale.strategy}: ${sale.chain}`,
    ".sold": number(sale.sold),
    ".of": `of ${number(sale.stock)} sold · ${number(sale.available)} left · ${number(sale.held)} held`,
  });
  find(".state", card).dataset.state = sale.state;
  find(".outdated", card).hidden = !sale.is_outdated;
  drawBar(card, sale);
  const items = Object.entries(sale.items).map(([name, units]) =>
    drawBar(fill(make("#item"), { ".name": name, ".count": `${number(units.sold)} / ${number(units.stock)}` }), units),
  );
  find(".items", card).replaceChildren(...items);
  drawChart(card, samples);
  drawOutcomes(card, samples);
  return { card, samples };
}

/** @type {(report: ?Report) => void} */
function drawHealth(report) {
  const troubles = [
    !report && "This replica does not answer",
    report?.ledger_up === false && "The ledger does not answer",
    report?.redis_up === false && "Selling without Redis",
    report?.draining && "Stopping",
  ].filter(Boolean);
  find("#health").textContent = troubles.join(" · ") || (report?.redis_up ? "Ledger and Redis up" : "Ledger up");
  find("#health").classList.toggle("bad", troubles.length > 0);
  find("#sales").classList.toggle("stale", !report?.ledger_up);
}

/** @type {(report: Report) => void} */
function drawSales({ sales }) {
  const first = sales.toSorted((a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state)).slice(0, MOST_SALES);
  shown = new Map(first.map((sale) => [sale.sale, drawSale(sale)]));
  find("#sales").replaceChildren(...[...shown.values()].map(({ card }) => card));
  const more = sales.length - first.length;
  find("#note").textContent = !sales.length ? "The file has no sales." : more ? `${more} more sales are in status.json.` : "";
}

for (;;) {
  /** @type {?Report} */
  const report = await fetch("status.json", { signal: AbortSignal.timeout(5000) })
    .then((reply) => reply.json())
    .catch(() => null);
  drawHealth(report);
  if (report) drawSales(report);
  await new Promise((resume) => setTimeout(resume, POLL_MS));
}
