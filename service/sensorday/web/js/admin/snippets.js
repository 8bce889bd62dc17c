// Ready-to-paste lines that send a first reading.

import { devicePath, serviceUrl } from "../core/api.js";
import { button, fill, h } from "../core/dom.js";

// The address is percent-encoded and a token is letters, digits, - and _, so neither can end a quoted string.
const SNIPPETS = {
  curl: (url, token) => `curl '${url}' \\
  -H 'Authorization: Bearer ${token}' \\
  -H 'Content-Type: application/json' \\
  -d '{"temperature": 21.5}'`,

  Python: (url, token) => `import json
from urllib.request import Request, urlopen

request = Request(
    "${url}",
    data=json.dumps({"temperature": 21.5}).encode(),
    headers={
        "Authorization": "Bearer ${token}",
        "Content-Type": "application/json",
    },
)
print(urlopen(request, timeout=10).read().decode())`,

  Arduino: (url, token) => `// For an ESP32. Call sendReading() once Wi-Fi is connected.
#include <HTTPClient.h>

int sendReading(float temperature) {
  HTTPClient http;
  http.begin("${url}");
  http.addHeader("Authorization", "Bearer ${token}");
  http.addHeader("Content-Type", "application/json");
  int status = http.POST("{\\"temperature\\": " + String(temperature, 2) + "}");
  http.end();
  return status;  // 201 when stored
}`,
};

export function snippetTabs(deviceId, token) {
  const url = `${serviceUrl.replaceAll("'", "%27")}v1/${devicePath(deviceId, "readings")}`;
  const code = h("pre", { tabindex: 0 });
  const tabs = Object.keys(SNIPPETS).map((language) => button(language, () => choose(language)));
  function choose(language) {
    for (const tab of tabs) tab.ariaPressed = String(tab.textContent === language);
    fill(code, SNIPPETS[language](url, token));
  }
  choose("curl");
  return h(
    "div.snippets",
    h(
      "div.row.spread",
      h("div.joined", { role: "group", "aria-label": "Language" }, tabs),
      copyButton(code, "Copy code"),
    ),
    code,
    localAddressNote(location.href),
  );
}

/** False for an address that other computers can reach. */
export function localAddressNote(url) {
  return (
    /^(localhost|127\.[\d.]+|\[::1\])$/.test(new URL(url).hostname) &&
    h(
      "small",
      "This address works only on this computer. For other devices, serve with ",
      h("code", "--host 0.0.0.0"),
      " and use the computer’s network address.",
    )
  );
}

export function copyButton(source, label) {
  const element = button(label, async () => {
    getSelection().selectAllChildren(source);
    // The clipboard API exists only over HTTPS and on localhost, and many of these services are on a plain LAN.
    const copied = await (navigator.clipboard?.writeText(source.textContent).then(
      () => true,
      () => false,
    ) ?? document.execCommand("copy"));
    fill(element, copied ? "Copied" : "Press Ctrl+C");
    setTimeout(() => fill(element, label), 2000);
  });
  return element;
}
