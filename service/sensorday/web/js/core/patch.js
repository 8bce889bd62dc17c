// Makes elements on the page look like newly built ones without replacing them, which keeps focus and selected text.

const handlers = new WeakMap();

function callHandler(event) {
  handlers.get(event.currentTarget)[event.type]?.(event);
}

/** `byType` maps event types to functions. It replaces the handlers that were set this way before. */
export function setHandlers(element, byType) {
  handlers.set(element, byType);
  for (const type of Object.keys(byType)) element.addEventListener(type, callHandler);
}

/** Each node of `wanted` patches the first unused child of its kind, or is inserted if there is none. */
export function patchChildren(parent, wanted) {
  const kept = new Set(wanted);
  const unused = new Map();
  for (const child of [...parent.childNodes].reverse()) {
    if (kept.has(child)) continue;
    const kind = kindOf(child);
    if (!unused.has(kind)) unused.set(kind, []);
    unused.get(kind).push(child);
  }
  const children = wanted.map((node) => {
    const old = node.parentNode !== parent && unused.get(kindOf(node))?.pop();
    return old ? patchNode(old, node) : node;
  });
  for (const child of [...unused.values()].flat()) child.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

/** A form without a key is of a kind of its own, and so is always replaced. */
function kindOf(node) {
  const key = node.dataset?.key;
  if (key !== undefined) return `${node.nodeName}#${key}`;
  return node.nodeName === "FORM" ? node : `${node.nodeName}.${node.classList?.[0]}`;
}

function patchNode(old, node) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
  } else if (old.nodeName !== "FORM") {
    const presetValue = (control) => control.getAttribute("value") ?? control.querySelector("[selected]")?.value;
    const isReset = old.matches("input, select") && presetValue(old) !== presetValue(node);
    const { value } = node;
    patchAttributes(old, node);
    setHandlers(old, handlers.get(node) ?? {});
    patchChildren(old, [...node.childNodes]);
    if (isReset) old.value = value;
  }
  return old;
}

function patchAttributes(old, node) {
  for (const name of old.getAttributeNames()) {
    // The user opens a <details>, so a refresh must not close it.
    if (!node.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The Content Security Policy forbids setting `style` as an attribute.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
}
