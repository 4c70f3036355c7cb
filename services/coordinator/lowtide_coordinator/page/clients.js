// The table of clients. The coordinator searches and pages it, so its size here does not follow the fleet's.

import { ask } from "./api.js";
import { bar, byId, changed, element, pill } from "./elements.js";

const wanted = { state: "", offset: 0 };
let latest = 0;

function number(value, unit) {
  const cell = element("td", { className: "number" }, value?.toLocaleString("en"));
  if (unit) cell.dataset.unit = unit;
  return cell;
}

function row({ name, state, region, battery, samples, rounds, carbon, why }) {
  const charge = battery == null ? [] : [bar(battery), `${Math.round(100 * battery)}%`];
  const cells = [[name], [pill(state)], [region], charge].map((content) => element("td", {}, ...content));
  const numbers = [number(samples, "samples"), number(rounds, "rounds"), number(carbon)];
  return element("tr", {}, ...cells, ...numbers, element("td", {}, why));
}

function showFilters(counts, want) {
  const all = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const states = new Set(["", ...Object.keys(counts), wanted.state].sort());
  if (changed("states", [...states])) {
    const button = (state) => element("button", { value: state, onclick: () => want({ state, offset: 0 }) });
    byId("filters").replaceChildren(...[...states].map(button));
  }
  for (const button of byId("filters").children) {
    const count = button.value ? (counts[button.value] ?? 0) : all;
    button.textContent = `${button.value || "all"} ${count.toLocaleString("en")}`;
    button.ariaPressed = button.value === wanted.state;
  }
}

// `again` asks for all this once more, after the reader has changed what is wanted.
export async function showClients(run, again) {
  const query = Object.entries({ ...wanted, run, search: byId("search").value }).filter(([, value]) => value);
  const turn = ++latest;
  const { counts, total, offset, limit, rows } = await ask(`/clients?${new URLSearchParams(query)}`);
  if (turn !== latest) return;
  const want = (changes) => again(Object.assign(wanted, changes));
  showFilters(counts, want);
  if (changed("rows", rows)) byId("rows").replaceChildren(...rows.map(row));
  const none = wanted.state || byId("search").value ? "None matches." : "None yet. `lowtide token` invites agents.";
  byId("shown").textContent = total ? `${offset + 1} to ${offset + rows.length} of ${total.toLocaleString("en")}` : none;
  for (const [id, target] of [["earlier", offset - limit], ["later", offset + limit]]) {
    const disabled = target < 0 || target >= total;
    Object.assign(byId(id), { hidden: total <= limit, disabled, onclick: () => want({ offset: target }) });
  }
  byId("search").oninput = () => want({ offset: 0 });
}
