// The form that asks for a token.

import { field, h } from "./core/dom.js";
import { actionForm, errorNote } from "./core/loading.js";
import { signIn, tokenIn } from "./core/session.js";

export function signInForm(onSignedIn, error) {
  const token = h("input", { type: "password", required: true, autocomplete: "off" });
  const reason = error && errorNote(error);
  const submit = async () => {
    reason?.remove();
    onSignedIn(await signIn(tokenIn(token.value.trim())));
  };
  return actionForm(
    "form.card.stack.sign-in",
    submit,
    h("h1", "Sign in"),
    h("p.muted", "Open the link that ", h("code", "sensorday serve"), " printed, or paste a link or a token that you were given."),
    field("Token or link", token),
    h("button.primary", "Sign in"),
    reason,
  );
}
