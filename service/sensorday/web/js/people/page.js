// The users whom the signed-in manager or admin may look after.

import { openAction } from "../alerts/actions.js";
import { getAll } from "../alerts/requests.js";
import { change } from "../core/address.js";
import { nullIfMissing, send } from "../core/api.js";
import { sendChange } from "../core/changes.js";
import { openDialog } from "../core/dialog.js";
import { button, field, fill, h, icon, refill } from "../core/dom.js";
import { actionForm, emptyState, loadingPart } from "../core/loading.js";
import { counted } from "../core/numbers.js";
import { subpageHead } from "../fleet/links.js";
import { openUserEditor, rightsText, showInvitation, userPath } from "./user-editor.js";

const MOST_SHOWN = 100;

export function peoplePage(service, pageSignal) {
  const part = loadingPart(pageSignal);
  const reload = () => part.load(load);
  const search = h("input", {
    type: "search",
    placeholder: "Part of a name, an address or a group",
    oninput: () => change({ people: search.value || "all" }, { replace: true }),
  });
  let users;

  async function load(signal) {
    users = (await getAll("users", {}, signal)).sort((a, b) => a.name.localeCompare(b.name));
    draw();
  }

  function draw() {
    const text = search.value.trim().toLowerCase();
    const found = users.filter(({ name, email, groups }) =>
      [name, email, ...(groups ?? [])].some((one) => one.toLowerCase().includes(text)),
    );
    const none = text
      ? emptyState("Nobody matches")
      : emptyState("Nobody yet", h("p", "Invite someone, and they can sign in with a password of their own."));
    refill(
      part.body,
      found.length > MOST_SHOWN &&
        h("p.note", `These are ${MOST_SHOWN} of ${counted(found.length, "user")}. Search to find others.`),
      h("div.card", { tabindex: -1 }, found.length ? h("ul.tokens", found.slice(0, MOST_SHOWN).map(userItem)) : none),
    );
  }

  function userItem(user) {
    const { id, name, email, hasPassword } = user;
    const action = (label, open) =>
      button(label, open, { "aria-label": `${label}: ${name}`, "data-key": `${label} ${id}` });
    const tag = id === service.user?.id ? "You" : !hasPassword && "Invited";
    return h(
      "li",
      { "data-key": id },
      h(
        "div.token-title",
        h("strong", h("bdi", name)),
        tag && [" ", h("span.tag", tag)],
        h("small", `${email} · ${rightsText(user)}`),
      ),
      h(
        "div.row",
        (!hasPassword || service.role === "admin") && action("New link", () => openNewLink(user)),
        action("Edit", () => openUserEditor(user, service, reload)),
        action("Remove", () => openRemove(user, reload)),
      ),
    );
  }

  function show(params) {
    document.title = "People · Sensorday";
    const text = params.get("people");
    if (document.activeElement !== search) search.value = text === "all" ? "" : text;
    if (users) draw();
    else reload();
  }

  const invite = button([icon("plus"), "Invite"], () => openUserEditor({}, service, reload), { class: "primary" });
  return { show, element: h("div.stack", subpageHead("People", invite), field("Find a person", search), part.element) };
}

function openNewLink(user) {
  const dialog = openDialog(`A new link for ${user.name}`, "editor");
  const make = async () => showInvitation(dialog, user, await send("POST", `${userPath(user)}/invitation`));
  const effect = user.hasPassword
    ? "It lets them choose a new password. The old one works until they do."
    : "It takes the place of their invitation.";
  const buttons = h("div.row", h("button.primary", "Make link"), button("Cancel", dialog.close));
  fill(dialog.body, actionForm("form.stack", make, h("p", effect), buttons));
}

function openRemove(user, onChanged) {
  const run = (signal) => sendChange("DELETE", userPath(user), { signal }).catch(nullIfMissing);
  openAction(
    { title: `Remove ${user.name}`, verb: "Remove for good", isDestructive: true, run },
    onChanged,
    h("p", "They are signed out, and get no more mail. Their name stays on what they did."),
  );
}
