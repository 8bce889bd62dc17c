// Builds elements. Strings only ever become text nodes or attribute values, never markup.

import { patchChildren, setHandlers } from "./patch.js";

/** `h("a.quiet", {href, onclick}, "text")`. Attributes are optional; null, undefined and false are left out. */
export function h(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  const handlers = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) handlers[name.slice(2)] = value;
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  setHandlers(element, handlers);
  return fill(element, ...rest);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isPresent));
  return element;
}

/**
 * Like `fill`, for whatever is drawn again on a refresh: the elements on the page stay, and take on the new text,
 * attributes and handlers. So focus, selection and typing survive, and the new elements may never reach the page.
 *
 * - A handler finds its element by `event.currentTarget`, not by a variable.
 * - Give the rows of a list a `data-key`, so that each is matched with its own successor.
 * - A form with a `data-key` stays exactly as it is until that key changes. One without is replaced.
 * - An element that is kept in a variable and filled later belongs in a `fill`.
 */
export function refill(element, ...children) {
  const nodes = children
    .flat(Infinity)
    .filter(isPresent)
    .map((child) => (child instanceof Node ? child : new Text(child)));
  keepingFocus(element, () => patchChildren(element, nodes));
}

/** If `update` removes the control that has the keyboard, its successor gets it, or else the section around it. */
export function keepingFocus(element, update) {
  const focused = document.activeElement;
  const wasInside = element.contains(focused);
  update();
  if (!wasInside || focused === document.activeElement || focusKey(focused.dataset.key, element)) return;
  element.closest("[tabindex]")?.focus({ preventScroll: true });
}

/** A control that is drawn anew keeps its `data-key`. Gives the control, if there is one. */
export function focusKey(key, within = document) {
  const control = key && within.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (control) control.focus({ preventScroll: true });
  return control;
}

function isPresent(value) {
  return value !== null && value !== undefined && value !== false;
}

const ICONS = {
  left: "M15 5l-7 7 7 7",
  right: "M9 5l7 7-7 7",
  close: "M6 6l12 12M18 6L6 18",
  plus: "M12 5v14M5 12h14",
  calendar: "M4 6h16v14H4zM4 10h16M8 3v4M16 3v4",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  upload: "M12 15V4M7 8l5-5 5 5M5 20h14",
  settings: "M4 7h9M17 7h3M4 17h3M11 17h9M15 4v6M9 14v6",
  globe: "M12 3a9 9 0 100 18 9 9 0 000-18M3 12h18M12 3c-5 5-5 13 0 18M12 3c5 5 5 13 0 18",
  camera: "M3 8h4l2-3h6l2 3h4v11H3zM12 10a3 3 0 100 6 3 3 0 000-6",
  warning: "M12 4l9 16H3zM12 10v4M12 17v.1",
  bell: "M4 17h16l-2-3v-4a6 6 0 00-12 0v4zM10 20.5h4",
  bellOff: "M4 17h16l-2-3v-4a6 6 0 00-12 0v4zM10 20.5h4M3 3l18 18",
  zoomIn: "M11 4a7 7 0 100 14 7 7 0 000-14M16 16l5 5M8 11h6M11 8v6",
  zoomOut: "M11 4a7 7 0 100 14 7 7 0 000-14M16 16l5 5M8 11h6",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.classList.add("icon");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

export function button(label, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}

export function iconButton(name, label, onclick) {
  return button(icon(name), onclick, { class: "square", "aria-label": label, title: label, "data-key": label });
}

export function field(label, control, hint) {
  return h("div.field", h("label", h("span", label), control), hint && h("small", hint));
}

export function select(choices, value, attributes = {}) {
  return h(
    "select",
    attributes,
    choices.map(([key, label]) => h("option", { value: key, selected: key === value }, label)),
  );
}

/** Saves what the page has fetched as a file. A plain link cannot carry the token. */
export function saveFile(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  // The browser reads the blob some time after the click.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
