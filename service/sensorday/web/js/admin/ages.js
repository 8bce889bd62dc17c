// An age to keep for deletes data for good, and "6m" is easily meant as months, so it is spelt out and has to be ticked.

import { get, nullIfMissing } from "../core/api.js";
import { h, refill } from "../core/dom.js";
import { groupPath } from "../core/groups.js";
import { lengthText } from "../core/setting-text.js";

/** A required checkbox for `keep`, such as `{pictures: "30d"}`, or false if that deletes nothing. */
export function consentBox(keep) {
  const ages = Object.entries(keep).filter(([, age]) => age && age !== "forever");
  const words = ages.map(([kind, age]) => `${kind} older than ${lengthText(age)}`).join(" and ");
  const box = h("input", { type: "checkbox", required: true });
  return words !== "" && h("label.check", { "data-key": words }, box, `Delete ${words}, now and from now on`);
}

/**
 * For a form that moves devices to the group in `groupInput`. `check()` throws until that group's ages are ticked,
 * except those that `ownKeep` overrides.
 */
export function groupConsent(groupInput) {
  const element = h("div.optional");
  groupInput.addEventListener("input", () => refill(element));

  async function check(ownKeep = {}) {
    const name = groupInput.value.trim();
    const group = name && (await get(groupPath(name)).catch(nullIfMissing));
    const inherited = Object.entries(group?.keep ?? {}).filter(([kind]) => !ownKeep[kind]);
    refill(element, consentBox(Object.fromEntries(inherited)));
    if (element.querySelector("input:not(:checked)")) {
      throw new Error(`The group “${name}” deletes old data. Tick the box to agree, or choose another group.`);
    }
  }

  return { element, check };
}
