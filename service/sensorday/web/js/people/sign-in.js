// The forms for those who are not signed in: signing in, asking for a reset link, and choosing a password.

import { send } from "../core/api.js";
import { button, field, fill, h } from "../core/dom.js";
import { actionForm, errorNote } from "../core/loading.js";
import { browserKey, signIn, tokenIn } from "../core/session.js";
import { emailInput, newPasswordField } from "./fields.js";

/** `notice` is an error, or a sentence of good news. The address stays as it is, so a link's view opens afterwards. */
export function signInForm(onSignedIn, notice) {
  const email = emailInput();
  const password = h("input", { type: "password", autocomplete: "current-password" });
  // As a second password field, it would make password managers take this for a change of password.
  const token = h("input.masked", { autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
  const reason = notice && (notice instanceof Error ? errorNote(notice) : h("p.note", { role: "status" }, notice));

  async function submit() {
    reason?.remove();
    onSignedIn(await signIn(tokenIn(token.value.trim()) || (await newSession(email.value, password.value))));
  }

  const show = (next) => fill(place, next).querySelector("input").focus();
  const forgot = button("Forgot your password?", () => show(resetForm(email.value, () => show(form))), {
    class: "as-link",
  });
  const form = actionForm(
    "form.card.stack.sign-in",
    submit,
    h("h1", "Sign in"),
    field("Email", email),
    field("Password", password, forgot),
    h("div.divided", field("Or a token or link", token, ["Such as the one that ", h("code", "sensorday serve"), " printed."])),
    h("button.primary", "Sign in"),
    reason,
  );
  const place = h("div", form);
  return place;
}

function resetForm(address, onBack) {
  const email = emailInput({ value: address, required: true });
  const sent = h("p.optional", { role: "status" });
  async function submit() {
    fill(sent);
    const { sendsMail } = await send("POST", "password-resets", { body: { email: email.value }, token: null });
    const promised = "If this is a user’s address, a link is on its way. If none comes, ask your admin to make you one.";
    fill(sent, sendsMail ? promised : "This service sends no mail. Ask your admin to make you a link.");
  }
  return actionForm(
    "form.card.stack.sign-in",
    submit,
    h("h1", "Reset your password"),
    field("Email", email),
    h("div.row", h("button.primary", "Send a link"), button("Back", onBack)),
    sent,
  );
}

/** For the code of an invitation or a reset. Opening the link uses nothing up. */
export async function choosePasswordForm(code, onSignedIn, onLeft) {
  const { email } = await send("POST", "password-links", { body: { code }, token: null });
  const password = newPasswordField();
  async function submit() {
    await send("POST", "password", { body: { code, password: password.read(), browser: browserKey() }, token: null });
    // The code is used up, so after a failure here the form would be of no use.
    await newSession(email, password.read())
      .then(signIn)
      .then(onSignedIn, () => onLeft("Your password is set. Sign in with it."));
  }
  return actionForm(
    "form.card.stack.sign-in",
    submit,
    h("h1", "Choose a password"),
    // A password manager saves the two together.
    field("Email", emailInput({ value: email, readonly: true })),
    password.element,
    h("div.row", h("button.primary", "Set password"), button("Go to sign-in", () => onLeft())),
  );
}

async function newSession(email, password) {
  if (!email || !password) throw new Error("Give your address and password, or paste a token.");
  return (await send("POST", "sessions", { body: { email, password, browser: browserKey() }, token: null })).token;
}
