// Signs in, then shows the page that the address names.

import { undoUnshown } from "./admin/unshown.js";
import { currentParams, go, onAddress } from "./core/address.js";
import { closeDialogs } from "./core/dialog.js";
import { button, fill, h } from "./core/dom.js";
import { loadingPart } from "./core/loading.js";
import { keepsDigits } from "./core/numbers.js";
import {
  endSession,
  forgetToken,
  hasOwnToken,
  onSignOut,
  refusal,
  rememberedToken,
  signIn,
  signOutEverywhere,
  takeFromLink,
} from "./core/session.js";
import { pageOf } from "./pages.js";
import { choosePasswordForm, signInForm } from "./people/sign-in.js";

const main = document.querySelector("main");
const account = document.querySelector("#account");

let service = null;
let shown = null;

function start(token) {
  if (!token) return askForToken();
  whileLoading(async () => {
    try {
      enter(await signIn(token));
    } catch (error) {
      if (error.status !== 401 && error.status !== 403) throw error;
      forgetToken(token);
      askForToken(error);
    }
  });
}

/** A link that is no longer good leads to the sign-in form, which says so. */
function choosePassword(code) {
  whileLoading(async () => {
    try {
      showForm(await choosePasswordForm(code, enter, askForToken));
    } catch (error) {
      if (error.status !== 400) throw error;
      askForToken(error);
    }
  });
}

function whileLoading(work) {
  leavePage();
  service = null;
  shown = { left: new AbortController() };
  const part = loadingPart(shown.left.signal);
  fill(account);
  fill(main, part.element);
  part.load(work);
}

function askForToken(notice) {
  showForm(signInForm(enter, notice));
}

function showForm(form) {
  leavePage();
  service = null;
  document.title = `${form.querySelector("h1").textContent} · Sensorday`;
  fill(account);
  fill(main, form).querySelector("input:read-write").focus();
}

/** Acts on a token or an invitation in the address, and tells whether there was one. */
function followLink() {
  const [token, code] = [takeFromLink("token"), takeFromLink("invitation")];
  if (token) start(token);
  else if (code) choosePassword(code);
  return Boolean(token || code);
}

/** The address goes too: it may name a group or a device that the next person must not learn of. */
function showSignedOut() {
  askForToken();
  go("./", { replace: true });
}

function signOut() {
  signOutEverywhere();
  showSignedOut();
}

function returnToRememberedToken() {
  endSession();
  forgetToken();
  showSignedOut();
  start(rememberedToken());
}

function enter(signedIn) {
  service = signedIn;
  const ownToken = "This tab uses another token than your other tabs. Go back to the one that this browser remembers.";
  fill(
    account,
    service.role === "read" && h("span.tag", "Read only"),
    hasOwnToken() && button("Switch back", returnToRememberedToken, { class: "quiet", title: ownToken }),
    service.user && h("a", { href: "?account", title: service.user.name }, "Account"),
    !(service.user && service.groups) && h("a", { href: "docs" }, "API"),
    button("Sign out", signOut, { class: "quiet" }),
  );
  if (service.role === "admin") undoUnshown();
  showAddress();
}

function leavePage() {
  shown?.left.abort();
  shown = null;
  closeDialogs();
}

function showAddress() {
  if (followLink() || !service) return;
  const params = currentParams();
  const { key, open } = pageOf(params);
  if (shown?.key !== key) {
    leavePage();
    const left = new AbortController();
    const page = open(service, left.signal);
    shown = { key, left, page };
    const oldBrowser =
      "This browser rounds numbers past 15 digits. Update it, or download the CSV, to see every digit.";
    fill(main, !keepsDigits && h("p.note", oldBrowser), page.element);
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  shown.page.show(params);
}

onAddress(showAddress);
onSignOut(showSignedOut);
addEventListener("tokenrefused", ({ detail }) => {
  forgetToken();
  askForToken(refusal(detail, "Your token was revoked. Sign in with another."));
});
if (!followLink()) start(rememberedToken());
