// What a metric's values mean, and so how they are averaged and added up.

import { changed } from "../core/changes.js";
import { field, h, select } from "../core/dom.js";
import { KINDS, inheritedText } from "../core/setting-text.js";
import { parseDuration, readDuration } from "./schedule-fields.js";

/**
 * They start as `typed`, and `patch()` gives what differs from `own`. It throws for text that is no duration.
 * Call `update()` when the metric's `unit()` changes.
 */
export function kindFields(own, typed, unit, onchange) {
  const kind = select([["", ""], ...Object.entries(KINDS)], typed.kind ?? "", { onchange: update });
  const per = h("input", { value: typed.per, autocapitalize: "off", oninput: update });
  const totalUnit = h("input", { value: typed.totalUnit, maxlength: 64 });
  const perField = field("Per", per, "1h for watts, 1s for light.");
  const totalField = field("Unit of its total", totalUnit, "Such as Wh.");
  let inherited = {};
  let ofLastUnit = rateOfUnit(typed.unit);

  /** What the unit says of a rate, unless the group or another `per` says otherwise. */
  function implied() {
    const found = kind.value === "rate" && !inherited.per && rateOfUnit(unit());
    return found && (!per.value.trim() || parseDuration(per.value) === found.per) ? found : {};
  }

  /** What went with the old unit goes with the new one, or the total of kilowatts would still be called Wh. */
  function followUnit() {
    const [was, is] = [ofLastUnit, rateOfUnit(unit())];
    if (!is) return;
    if (per.value === was?.per && totalUnit.value === was.totalUnit) [per.value, totalUnit.value] = [is.per, is.totalUnit];
    ofLastUnit = is;
  }

  function update() {
    followUnit();
    const hint = (name) => (inherited[name] ? inheritedText(inherited[name], "group") : (implied()[name] ?? ""));
    [per.placeholder, totalUnit.placeholder] = [hint("per"), hint("totalUnit")];
    perField.hidden = inEffect().kind !== "rate";
    totalField.hidden = !["counter", "amount", "rate"].includes(inEffect().kind);
  }

  function inEffect() {
    return {
      kind: kind.value || inherited.kind,
      per: parseDuration(per.value) ?? inherited.per ?? implied().per,
      totalUnit: totalUnit.value.trim() || inherited.totalUnit || implied().totalUnit,
    };
  }

  function showInherited(settings) {
    inherited = settings;
    kind.options[0].text = settings.kind ? inheritedText(KINDS[settings.kind], "group") : "By its values";
    update();
  }

  /** What is hidden does not apply to the kind, and is removed. */
  function patch() {
    const needed = kind.value === "rate" ? inEffect().per : null; // The service wants a rate's `per` beside its kind.
    const total = totalUnit.value.trim() || (!inherited.totalUnit && implied().totalUnit) || null;
    const settings = {
      kind: kind.value || null,
      per: perField.hidden ? null : (readDuration(per.value) ?? needed ?? null),
      totalUnit: totalField.hidden && kind.value !== (own.kind ?? "") ? null : total,
    };
    return changed(settings, own);
  }

  const element = h("div.kind-fields", { onchange }, field("Kind", kind), perField, totalField);
  return { element, patch, showInherited, inEffect, update };
}

/** Watts add up to watt-hours, and litres a minute to litres. Null for a unit that names no time. */
function rateOfUnit(unit) {
  if (/^[mkM]?W$/.test(unit)) return { per: "1h", totalUnit: `${unit}h` };
  const [, totalUnit, time] = /^(.+)\/(s|min|h|d)$/.exec(unit) ?? [];
  return time ? { per: `1${time[0]}`, totalUnit } : null;
}
