// Builds the page's elements. Text only ever goes in as text.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child != null));
  return made;
}

export function pill(state, made = element("span", { className: "pill" })) {
  made.textContent = made.dataset.state = state;
  return made;
}

const percent = (share) => `${100 * Math.min(share, 1)}%`;

export function bar(share, mark) {
  const plan = mark == null ? null : element("i", { style: `left: ${percent(mark)}`, title: "At an even pace" });
  return element("div", { className: "bar" }, element("div", { style: `width: ${percent(share)}` }), plan);
}

const shown = new Map();

// Whether `value` differs from the last one under `key`. Redrawing would drop a selection, a hover or a click.
export function changed(key, value) {
  const text = JSON.stringify(value);
  return shown.get(key) !== text && Boolean(shown.set(key, text));
}
