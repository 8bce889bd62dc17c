// Fields that find a device or a group by its name.

import { devicePath, get } from "./api.js";
import { button, fill, h, icon, refill } from "./dom.js";
import { getGroups, naturalOrder } from "./groups.js";
import { sentence } from "./loading.js";

const MOST_LISTED = 30;
const MOST_COMPARED = 300;
const LONGEST_SEARCH = 200;
const TYPING_PAUSE_MS = 150;
// Listing the groups counts the whole fleet, which is too much for each key that is typed.
const GROUPS_KEPT_MS = 5000;

let lists = 0;

/**
 * A field for one device. `await read()` gives its id, or null if the field is empty, and throws unless the text is
 * the id or the whole name of one device. With `mayBeUnknown`, any other text is taken as an id too.
 * `onPick(id)` is called when a match is chosen from the list, and `show(id)` sets the field.
 */
export function devicePicker(label, options) {
  return picker(label, deviceSource(), options);
}

/**
 * As `devicePicker`. A name that differs only in case from a group's gives that group. With `mayBeNew`, any other
 * name is taken too, and the field says that it makes a new group.
 */
export function groupPicker(label, { mayBeNew, ...options } = {}) {
  if (!mayBeNew) return picker(label, groupSource(), options);
  const source = groupSource();
  // The field's own group can be given another spelling.
  const find = async (text) => (await source.find(text)).filter(({ value }) => value !== options.value);
  const newText = (text) => `“${text}” is a new group.`;
  return picker(label, { ...source, find, newText }, { ...options, maxlength: 200, mayBeUnknown: true });
}

/** A field for several devices. `await read()` gives their ids, in the order in which they were chosen. */
export function devicesPicker(label, options) {
  return multiPicker(label, deviceSource(), options);
}

export function groupsPicker(label, options) {
  return multiPicker(label, groupSource(), options);
}

/** `search(text)` gives the matches as `{value, name}`, and `find(text)` those that the text names exactly. */
function deviceSource() {
  const choice = ({ deviceId, name }) => ({ value: deviceId, name });
  const search = async (text, limit = MOST_LISTED) =>
    (await get("devices", { q: text.slice(0, LONGEST_SEARCH), sort: "name", limit })).devices.map(choice);

  async function find(text) {
    // Text that is no id may get any refusal, since it may not be a valid one or may lie outside the token's reach.
    const noSuchId = (error) => (error.isTemporary ? Promise.reject(error) : null);
    const device = !/\/|^\.\.?$/.test(text) && (await get(devicePath(text)).catch(noSuchId));
    if (device) return [choice(device)];
    return (await search(text, MOST_COMPARED)).filter(({ value, name }) => isSameText(name ?? value, text));
  }

  // The id serves where the name cannot be had.
  const nameOf = (deviceId) =>
    get(`devices/${encodeURIComponent(deviceId)}`).then(
      ({ name }) => name,
      () => null,
    );
  return { noun: "device", placeholder: "Name or id", search, find, nameOf };
}

function groupSource() {
  let listed;

  async function all() {
    if (!listed || Date.now() - listed.at > GROUPS_KEPT_MS) listed = { ...(await getGroups()), at: Date.now() };
    return listed.groups.map(({ group }) => ({ value: group }));
  }

  async function find(text) {
    const alike = (await all()).filter(({ value }) => isSameText(value, text));
    return alike.some(({ value }) => value === text) ? [{ value: text }] : alike;
  }

  return { noun: "group", placeholder: "Part of its name", search: async (text) => matching(await all(), text), find };
}

/** The choices that hold every word of the text, in any case and with or without accents. */
export function matching(choices, text) {
  const plain = (words) => words.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  const words = plain(text).split(/\s+/);
  return choices
    .filter(({ value, name }) => words.every((word) => plain(name ?? value).includes(word)))
    .sort((a, b) => naturalOrder(a.name ?? a.value, b.name ?? b.value));
}

function isSameText(a, b) {
  const plain = (text) => text.normalize("NFKC").toLowerCase().replace(/\s+/g, " ");
  return plain(a) === plain(b);
}

/** The one choice that `text` names, or nothing. */
async function identify(source, text) {
  const found = await source.find(text);
  if (found.length > 1) throw new Error(`“${text}” names several ${source.noun}s. Choose one from the list.`);
  return found[0];
}

function unknown({ noun }, text) {
  return new Error(`There is no ${noun} “${text}”. Type a part of its name, and choose it from the list.`);
}

export function picker(label, source, { value, mayBeUnknown, onPick, ...options } = {}) {
  const box = searchField(label, source, options, (choice) => {
    show(choice.value, choice.name ?? null);
    box.input.dispatchEvent(new Event("input", { bubbles: true }));
    onPick?.(choice.value);
  });
  let shown;

  function show(next, name) {
    box.input.value = shown = next ?? "";
    box.say(name);
    if (next && name === undefined) source.nameOf?.(next).then((found) => box.input.value === next && box.say(found));
  }

  async function read() {
    const text = box.input.value.trim();
    if (!text) return null;
    // What was saved stays good, also where it names a device that has since been deleted.
    if (box.input.value === shown) return shown;
    const found = await identify(source, text);
    if (!found && !mayBeUnknown) throw unknown(source, text);
    return found?.value ?? text;
  }

  show(value);
  return { element: box.element, input: box.input, read, show };
}

function multiPicker(label, source, { values = [], ...options } = {}) {
  const chosen = new Map(values.map((value) => [value, null]));
  const chips = h("div.row.optional");
  const box = searchField(label, source, options, (choice) => add([choice]));

  function add(choices) {
    for (const { value, name } of choices) chosen.set(value, name);
    box.input.value = "";
    box.say();
    changed();
  }

  function changed() {
    draw();
    chips.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function draw() {
    const chip = ([value, name]) => {
      const remove = () => {
        chosen.delete(value);
        changed();
        box.input.focus();
      };
      const attributes = { class: "chip", title: value, "data-key": value, "aria-label": `Remove ${name ?? value}` };
      return button([h("bdi", name ?? value), icon("close")], remove, attributes);
    };
    refill(chips, [...chosen].map(chip));
  }

  /** The text as one name if it is one, and otherwise as a list with commas. */
  async function typedChoices() {
    const text = box.input.value.trim();
    const whole = text && (await identify(source, text));
    if (whole) return [whole];
    const choices = [];
    for (const part of text.split(/[,;]/).map((one) => one.trim())) {
      const found = part && (await identify(source, part));
      if (part && !found) throw unknown(source, part);
      if (found) choices.push(found);
    }
    return choices;
  }

  async function read() {
    return [...new Set([...chosen.keys(), ...(await typedChoices()).map(({ value }) => value)])];
  }

  box.input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.defaultPrevented || !box.input.value.trim()) return;
    event.preventDefault();
    typedChoices().then(add, (error) => box.say(error.message));
  });
  async function addNames() {
    const some = values.slice(0, MOST_LISTED);
    const names = await Promise.all(some.map(source.nameOf));
    some.forEach((value, place) => chosen.has(value) && chosen.set(value, names[place]));
    draw();
  }

  draw();
  if (source.nameOf && values.length) addNames();
  box.element.append(chips);
  return { element: box.element, input: box.input, read };
}

/** An input with a list of matches below it. `say(text)` puts a remark in the place of the hint. */
function searchField(label, source, { hint, ...attributes }, onChoose) {
  const list = h("div.matches", { id: `matches-${++lists}`, role: "listbox", "aria-label": "Matches", tabindex: -1 });
  const remark = h("small.optional", { "aria-live": "polite" });
  const say = (text) => fill(remark, text ?? hint);
  const input = h("input", {
    role: "combobox",
    "aria-autocomplete": "list",
    "aria-controls": list.id,
    placeholder: source.placeholder,
    autocapitalize: "off",
    autocomplete: "off",
    spellcheck: "false",
    ...attributes,
    oninput: (event) => event.isTrusted && search(input.value.trim(), TYPING_PAUSE_MS),
    onclick: () => list.hidden && search("", 0),
    onblur: () => offer([]),
    onkeydown: onKey,
  });
  let choices;
  let active;
  let timer;

  function search(text, pause) {
    clearTimeout(timer);
    highlight(-1);
    const mine = (timer = setTimeout(async () => {
      try {
        const found = await source.search(text);
        if (timer !== mine) return;
        const isSettled = found.length === 1 && found[0].value === text;
        const isNew = text && !found.some(({ value }) => isSameText(value, text));
        const note = isNew ? (source.newText?.(text) ?? (found.length ? null : `No ${source.noun} matches.`)) : null;
        offer(isSettled ? [] : found.slice(0, MOST_LISTED), note);
        if (pause) say(isSettled ? found[0].name : note);
      } catch (error) {
        if (timer === mine) say(sentence(error.message));
      }
    }, pause));
  }

  function offer(found, note) {
    clearTimeout(timer);
    [choices, timer] = [found, null];
    const option = (choice, place) =>
      h(
        "div",
        { id: `${list.id}-${place}`, role: "option", onclick: () => choose(choice) },
        h("bdi", choice.name ?? choice.value),
        choice.name && h("small", choice.value),
      );
    const notes = [choices.length === MOST_LISTED && "Type more to find others.", note];
    fill(
      list,
      choices.map(option),
      notes.map((text) => text && choices.length > 0 && h("small", text)),
    );
    list.hidden = !choices.length;
    input.ariaExpanded = String(!list.hidden);
    highlight(-1);
    if (!list.hidden) list.scrollIntoView({ block: "nearest" });
  }

  function highlight(place) {
    active = place;
    const options = [...list.querySelectorAll("[role=option]")];
    options.forEach((option, at) => (option.ariaSelected = String(at === place)));
    input.setAttribute("aria-activedescendant", options[place]?.id ?? "");
    options[place]?.scrollIntoView({ block: "nearest" });
  }

  function choose(choice) {
    offer([]);
    onChoose(choice);
  }

  function onKey(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && list.hidden) search("", 0);
    else if (step) highlight(Math.min(Math.max(active + step, 0), choices.length - 1));
    else if (event.key === "Enter" && active >= 0) choose(choices[active]);
    else if (event.key === "Escape" && !list.hidden) offer([]);
    else return event.key === "Enter" && offer([]);
    event.preventDefault();
  }

  // The input keeps the focus, or the list would close before the click arrives.
  list.addEventListener("mousedown", (event) => event.preventDefault());
  offer([]);
  say();
  return { element: h("div.field.picker", h("div", h("label", h("span", label), input), list), remark), input, say };
}
