// A device's tokens: making one, showing its secret that one time, and revoking.

import { get, pathSegment, send } from "../core/api.js";
import { button, field, fill, h, select } from "../core/dom.js";
import { actionForm, loadingPart } from "../core/loading.js";
import { momentText } from "../core/time-text.js";
import { copyButton, snippetTabs } from "./snippets.js";
import { createToken } from "./unshown.js";

const ROLES = { write: "Sends readings", read: "Views this device" };

export function newTokenPanel(deviceId, role, token) {
  const secret = h("code.secret", token);
  return h(
    "div.stack",
    h("p", h("strong", "Copy this token now."), " It is not shown again."),
    h("div.row.secret-row", secret, copyButton(secret, "Copy token")),
    role === "write" && snippetTabs(deviceId, token),
  );
}

export function tokensSection(deviceId, zone, dialogSignal) {
  const part = loadingPart(dialogSignal);
  const created = h("div.stack.optional");
  const secrets = new Map();
  const name = h("input", { maxlength: 200, placeholder: "Optional" });
  const role = select(Object.entries(ROLES), "write");

  async function load(signal) {
    const { tokens } = await get("tokens", { deviceId }, signal);
    fill(
      part.body,
      tokens.length ? h("ul.tokens", tokens.map(tokenItem)) : h("p.muted", "This device has no token of its own."),
    );
  }

  function tokenItem(token) {
    const actions = h("div.row");
    const revoke = async () => {
      await send("DELETE", `tokens/${pathSegment(token.id)}`);
      secrets.get(token.id)?.remove();
      await part.load(load);
      name.focus();
    };
    const offer = () => fill(actions, button("Revoke", confirm));
    function confirm() {
      const keep = button("Keep", () => offer().firstChild.focus());
      fill(actions, actionForm("form.row", revoke, h("button.danger", "Revoke for good"), keep));
      keep.focus();
    }
    const about = h(
      "div",
      h("strong", token.name ?? token.id),
      h("small", `${ROLES[token.role]} · made ${momentText(token.createdAt, zone)}`),
    );
    return h("li", about, offer());
  }

  async function create() {
    const request = { role: role.value, deviceId, name: name.value.trim() || undefined };
    const { id, token } = await createToken(request, dialogSignal);
    name.value = "";
    secrets.set(id, newTokenPanel(deviceId, request.role, token));
    created.prepend(secrets.get(id));
    await part.load(load);
    secrets.get(id).scrollIntoView({ block: "nearest" });
  }

  part.load(load);
  const form = actionForm(
    "form.inline",
    create,
    field("Token name", name),
    field("Rights", role),
    h("button", "Create token"),
  );
  return h("section.stack.divided", { "aria-label": "Tokens" }, h("h3", "Tokens"), part.element, form, created);
}
