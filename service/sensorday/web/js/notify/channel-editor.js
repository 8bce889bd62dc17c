// Making a channel, or changing its name or URL.

import { copyButton } from "../admin/snippets.js";
import { pathSegment, send } from "../core/api.js";
import { changed, newId, saveChanges } from "../core/changes.js";
import { openDialog } from "../core/dialog.js";
import { button, field, fill, h } from "../core/dom.js";
import { actionForm } from "../core/loading.js";

const EXAMPLES = {
  ntfy: "ntfy://TOPIC",
  Slack: "slack://TOKEN_A/TOKEN_B/TOKEN_C",
  Telegram: "tgram://BOT_TOKEN/CHAT_ID",
  "Signed webhook": "https://example.com/alerts",
};

/** A `channel` without an id is a new one. */
export function openChannelEditor(channel, onSaved) {
  const { id } = channel;
  const dialog = openDialog(id ? "Edit channel" : "New channel", "editor");
  const name = h("input", { value: channel.name, required: true, placeholder: "Night duty" });
  const url = h("input", {
    required: !id,
    placeholder: id && `Unchanged: ${channel.url}`,
    inputmode: "url",
    autocapitalize: "off",
    autocomplete: "off",
    spellcheck: "false",
  });
  const idIfNew = newId("ch");

  async function save() {
    const body = changed({ name: name.value.trim(), url: url.value.trim() || null }, { name: channel.name });
    const { secret } = await (id
      ? saveChanges(`channels/${pathSegment(id)}`, channel, { body, signal: dialog.signal })
      : send("PUT", `channels/${idIfNew}`, { body }));
    onSaved();
    if (!secret) return dialog.close();
    fill(dialog.body, secretPanel(secret, dialog.close)).querySelector("button").focus();
  }

  const examples = Object.entries(EXAMPLES).map(([kind, example]) =>
    h("div", h("dt", kind), h("dd", h("code", example))),
  );
  const form = actionForm(
    "form.stack",
    save,
    field("Name", name),
    field("URL", url, "It is a secret, and is not shown again. Most other Apprise URLs work too."),
    h("dl.examples", examples),
    h("div.row", h("button.primary", "Save channel"), button("Cancel", dialog.close)),
  );
  fill(dialog.body, form);
  name.focus();
}

function secretPanel(secret, close) {
  const code = h("code.secret", secret);
  return [
    h("p", h("strong", "Copy this secret now"), " if your receiver checks signatures. It is not shown again."),
    h("div.row", code, copyButton(code, "Copy secret")),
    h("div", button("Done", close, { class: "primary" })),
  ];
}
