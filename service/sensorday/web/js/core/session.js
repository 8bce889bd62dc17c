// Which token this tab uses. The browser remembers one for all tabs; another, such as that of a customer's link, is
// kept for its own tab only. Signing out ends both kinds in every tab.

import { ApiError, send, useToken } from "./api.js";
import { newKey } from "./changes.js";
import { browserStorage, tabStorage } from "./storage.js";

const ROLES = ["read", "operator", "manager", "admin"];

let current = null;

/** Whether the rights of `service`, or of a token or user, include those of the role. */
export function may({ role }, needed) {
  return ROLES.indexOf(role) >= ROLES.indexOf(needed);
}

/** As `may`, for this tab's token. */
export function mayNow(needed) {
  return current !== null && may(current, needed);
}

/** The groups that this tab's token is limited to, or null. */
export function ownGroups() {
  return current?.groups ?? null;
}

/** A random key that outlasts sign-outs. Once the service knows it, strangers' guesses do not slow this browser. */
export function browserKey() {
  const key = browserStorage.get("browser") ?? newKey();
  browserStorage.set("browser", key);
  return key;
}

/** Ends a user's session at the service too. If that fails, nobody has its token any more. */
export function endSession(token = current?.token) {
  if (token?.startsWith("ss_")) send("DELETE", "sessions/current", { token }).catch(() => {});
}

/** Changes with each sign-out, so that a tab which slept through one can still tell. */
function lastSignOut() {
  return browserStorage.get("signedOut") ?? "";
}

/** The token of a link that is pasted whole, or else the text itself. */
export function tokenIn(text) {
  const link = URL.canParse(text) && new URL(text);
  return (link && new URLSearchParams(link.hash.slice(1)).get("token")) || text;
}

/** In place of the API's own words for a 401, which are meant for programmers. */
export function refusal({ message }, otherwise) {
  const expired = "This link or token has expired. Ask whoever gave it to you for a new one.";
  if (message.startsWith("the session")) return new ApiError("Your session has ended. Sign in again.", 401);
  return new ApiError(message.startsWith("the token expired") ? expired : otherwise, 401);
}

/** A fragment never reaches a server. This also takes it out of the address bar and the Back list. */
export function takeFromLink(name) {
  const secret = new URLSearchParams(location.hash.slice(1)).get(name);
  if (secret !== null) history.replaceState(null, "", location.pathname + location.search);
  return secret;
}

export function rememberedToken() {
  if (tabStorage.get("signedOut") !== lastSignOut()) tabStorage.remove("token");
  return tabStorage.get("token") ?? browserStorage.get("token");
}

/** Whether this tab uses another token than the one that the browser remembers. */
export function hasOwnToken() {
  return ![null, current?.token].includes(browserStorage.get("token"));
}

/** What `/v1/service` says of the token. Only a token that can read is kept. */
export async function signIn(token) {
  const unknown = "This token is unknown or was revoked. Check that you copied all of it.";
  if (!/^[\x20-\x7e]+$/.test(token)) throw new ApiError(unknown, 401);
  useToken(null);
  const signedOut = lastSignOut();
  const service = await send("GET", "service", { token }).catch((error) => {
    throw error.status === 401 ? refusal(error, unknown) : error;
  });
  if (service.role === "write") {
    throw new ApiError("This token can only send readings. Sign in with a read or admin token.", 403);
  }
  const remembered = browserStorage.get("token");
  const isForTab = remembered !== null && remembered !== token && (await staysRemembered(remembered, service));
  if (signedOut !== lastSignOut()) throw new ApiError("You signed out in another tab. Sign in again.", 401);
  tabStorage.remove("token");
  tabStorage.set("signedOut", signedOut);
  (isForTab ? tabStorage : browserStorage).set("token", token);
  current = { token, signedOut, groups: service.groups, role: service.role };
  useToken(token);
  return service;
}

/** An admin's token gives way to an admin who signs in, or what they do from a mail's link would not bear their name. */
function staysRemembered(token, next) {
  return send("GET", "service", { token }).then(
    (old) => !(old.role === "admin" && !old.user && next.role === "admin" && next.user),
    (error) => error.status !== 401,
  );
}

/** Stops using this tab's token, and forgets `token` wherever it is kept. Any other stays. */
export function forgetToken(token = current?.token) {
  for (const storage of [tabStorage, browserStorage]) if (storage.get("token") === token) storage.remove("token");
  current = null;
  useToken(null);
}

export function signOutEverywhere() {
  const tokens = new Set([current?.token, browserStorage.get("token")]);
  forgetToken();
  tokens.forEach((token) => endSession(token));
  browserStorage.remove("token");
  browserStorage.set("signedOut", String(Math.random()));
}

/** Calls `listener` when another tab has signed out. */
export function onSignOut(listener) {
  const check = () => {
    if (!current || current.signedOut === lastSignOut()) return;
    tabStorage.remove("token");
    useToken(null);
    endSession();
    current = null;
    listener();
  };
  addEventListener("storage", check);
  // A page that comes back from the Back list has missed the event.
  addEventListener("pageshow", check);
}
