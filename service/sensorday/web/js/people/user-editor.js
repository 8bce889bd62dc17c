// Inviting a user or changing one, and handing over their link.

import { copyButton } from "../admin/snippets.js";
import { ROLES } from "../access/token-form.js";
import { pathSegment, send } from "../core/api.js";
import { changed, newKey, saveChanges } from "../core/changes.js";
import { openDialog } from "../core/dialog.js";
import { button, field, fill, h, select } from "../core/dom.js";
import { actionForm } from "../core/loading.js";
import { groupsPicker } from "../core/pickers.js";
import { emailInput } from "./fields.js";

export function userPath({ id }) {
  return `users/${pathSegment(id)}`;
}

export function rightsText({ role, groups }) {
  return `${ROLES[role]} · for ${groups?.join(", ") ?? "the whole fleet"}`;
}

/** `answer` is the one that made the link. */
export function showInvitation(dialog, { email }, { invitation, mailed }) {
  const link = h("code.hand-over", invitation);
  const copy = copyButton(link, "Copy link");
  fill(
    dialog.body,
    h(
      "div.stack",
      h("p", mailed ? `A link is being mailed to ${email} too.` : `Give this link to ${email}. It is not mailed.`),
      h("div.row", link, copy),
      h("p.muted", "Whoever opens it chooses the password. It works once, within three days, and is not shown again."),
      h("div", button("Done", dialog.close)),
    ),
  );
  copy.focus();
}

/** A `user` without an id is invited. */
export function openUserEditor(user, service, onSaved) {
  const dialog = openDialog(user.id ? "Edit person" : "Invite a person", "editor");
  const isAdmin = service.role === "admin";
  const name = h("input", { value: user.name, required: true, pattern: ".*\\S.*", maxlength: 200 });
  const email = emailInput({ value: user.email, required: true, autocomplete: "off", disabled: !!user.id && !isAdmin });
  const roles = Object.entries(ROLES).filter(([role]) => role !== "write" && (isAdmin || role !== "admin"));
  const role = select(roles, user.role ?? "operator", { onchange: update });
  const only = service.groups?.length === 1 ? service.groups : [];
  const groups = groupsPicker("For the groups", { values: user.groups ?? only });
  const wholeFleet = h("input", { type: "checkbox", checked: user.groups === null, onchange: update });
  const wholeFleetLabel = h("label.check", wholeFleet, "For the whole fleet");
  const key = newKey();

  function update() {
    wholeFleetLabel.hidden = !isAdmin || role.value === "admin" || role.value === "manager";
    groups.element.hidden = role.value === "admin" || (!wholeFleetLabel.hidden && wholeFleet.checked);
  }

  async function save() {
    const chosen = groups.element.hidden ? null : await groups.read();
    if (chosen?.length === 0) throw new Error("Choose the groups that this person may see.");
    const body = { name: name.value.trim(), email: email.value, role: role.value, groups: chosen };
    if (user.id) {
      await saveChanges(userPath(user), user, { body: changed(body, user), signal: dialog.signal });
      dialog.close();
    } else {
      const added = await send("POST", "users", { body, key });
      showInvitation(dialog, added, added);
    }
    onSaved();
  }

  update();
  fill(
    dialog.body,
    actionForm(
      "form.stack",
      save,
      field("Name", name),
      field("Email", email),
      field("Rights", role),
      h("div", wholeFleetLabel, groups.element),
      h("div.row.divided", h("button.primary", user.id ? "Save" : "Invite"), button("Cancel", dialog.close)),
    ),
  );
  name.focus();
}
