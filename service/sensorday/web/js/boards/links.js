// A board's public links: making one, showing it that one time, and revoking.

import { copyButton, localAddressNote } from "../admin/snippets.js";
import { openAction } from "../alerts/actions.js";
import { get, nullIfMissing, send } from "../core/api.js";
import { newKey } from "../core/changes.js";
import { openDialog } from "../core/dialog.js";
import { button, field, fill, h } from "../core/dom.js";
import { actionForm, loadingPart } from "../core/loading.js";
import { agoText } from "../time/time-text.js";
import { boardPath } from "./editing.js";

const MODULE_PX = 5;

export function openLinks(board) {
  const dialog = openDialog(`Public links to ${board.name}`, "editor");
  const part = loadingPart(dialog.signal);
  const path = `${boardPath(board.id)}/links`;
  const made = h("div.stack.optional");
  const name = h("input", { maxlength: 200, placeholder: "The screen in the canteen" });
  const reload = () => part.load(load);
  let key = newKey();
  let shownId = null;

  async function load(signal) {
    const { links } = await get(path, {}, signal);
    if (links.every(({ id }) => id !== shownId)) fill(made);
    fill(part.body, links.length ? h("ul.tokens", links.map(linkItem)) : h("p.muted", "This board has no public link."));
  }

  function linkItem({ id, name: given, createdAt }) {
    const run = () => send("DELETE", `${path}/${id}`).catch(nullIfMissing);
    const action = { title: `Revoke ${given ?? id}`, verb: "Revoke for good", isDestructive: true, run };
    const revoke = () => openAction(action, reload, h("p", "Screens that use it stop showing the board."));
    return h("li", h("div.token-title", h("strong", given ?? id), h("small", `Made ${agoText(createdAt)}`)), button("Revoke", revoke));
  }

  async function make() {
    const { id, url, qr } = await send("POST", path, { body: { name: name.value.trim() || null }, key });
    [key, shownId, name.value] = [newKey(), id, ""];
    const link = h("code.hand-over", url);
    const once = h("p", h("strong", "Copy this link now."), " It is not shown again.");
    fill(made, once, h("div.row", link, copyButton(link, "Copy link")), localAddressNote(url), qrCode(qr));
    await reload();
  }

  const about = h("p", "Whoever has a link sees this board and nothing else, without signing in. A website can frame it.");
  const form = actionForm("form.stack", make, field("Where it is shown (optional)", name), h("div.row", h("button.primary", "Make a link")));
  fill(dialog.body, h("div.stack", about, form, made, h("div.divided", part.element)));
  reload();
}

/** A canvas, which a browser offers to save as a picture. */
function qrCode(rows) {
  const side = rows.length * MODULE_PX;
  const canvas = h("canvas.qr", { width: side, height: side, role: "img", "aria-label": "The link as a QR code" });
  const context = canvas.getContext("2d");
  for (const [y, row] of rows.entries()) {
    for (const [x, module] of [...row].entries()) {
      context.fillStyle = module === "1" ? "#000" : "#fff";
      context.fillRect(x * MODULE_PX, y * MODULE_PX, MODULE_PX, MODULE_PX);
    }
  }
  return canvas;
}
