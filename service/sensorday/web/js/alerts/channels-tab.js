// The channels: where messages go, whether they arrive, and a test of each.

import { nullIfMissing, pathSegment, send } from "../core/api.js";
import { button, h, icon, refill } from "../core/dom.js";
import { emptyState, errorNote, keepFresh, loadingPart } from "../core/loading.js";
import { agoText } from "../core/time-text.js";
import { openAction } from "./actions.js";
import { openChannelEditor } from "./channel-editor.js";
import { getAll } from "./requests.js";

const REFRESH_MS = 30_000;
// The service waits up to 30 s for a channel.
const TEST_TIMEOUT_MS = 60_000;

export function channelsTab(service, pageSignal) {
  const part = loadingPart(pageSignal);
  const reload = () => part.load(load);
  /** By channel id: `{isRunning}`, then `{error}`, which is null if the message was taken. */
  const tests = new Map();
  let channels;

  async function load(signal) {
    channels = await getAll("channels", {}, signal);
    draw();
  }

  function draw() {
    const none = emptyState(
      "No channels yet",
      h("p", "A channel is where alerts are told: e-mail, a phone, a chat or a webhook."),
    );
    refill(
      part.body,
      h("div.card.flush", { tabindex: -1 }, channels.length ? h("ul.alerts", channels.map(channelItem)) : none),
    );
  }

  async function test(id) {
    if (tests.get(id)?.isRunning) return;
    tests.set(id, { isRunning: true });
    draw();
    const options = { timeout: TEST_TIMEOUT_MS, signal: pageSignal };
    const error = await send("POST", `channels/${pathSegment(id)}/test`, options).then(
      (answer) => (answer.delivered ? null : `The test message was not delivered: ${answer.error}`),
      (failure) => `The test gave no result. ${failure.message}`,
    );
    tests.set(id, { error });
    draw();
    part.refresh(load);
  }

  function channelItem(channel) {
    const { id, name, url, failing, failingSince, lastError, lastDeliveredAt } = channel;
    const action = (label, run, attributes) =>
      button(label, run, { "aria-label": `${label} ${name}`, "data-key": `${label} ${id}`, ...attributes });
    const edited = () => {
      tests.delete(id);
      reload();
    };
    return h(
      failing ? "li.channel.is-urgent" : "li.channel",
      { "data-key": id },
      h(
        "div.about",
        h("div.row", h("strong", name), failing && h("span.count.is-alarm", "Failing"), h("code.muted", url)),
        failing && h("p", `It began to fail ${agoText(failingSince)}: ${lastError}`),
        h("small", lastDeliveredAt ? `Last delivered ${agoText(lastDeliveredAt)}` : "Nothing delivered yet"),
        testResult(tests.get(id)),
      ),
      h(
        "div.row.actions",
        action("Test", () => test(id), { "aria-busy": tests.get(id)?.isRunning && "true" }),
        action("Edit", () => openChannelEditor(channel, edited)),
        action("Delete", () => openDeleteChannel(channel, reload)),
      ),
    );
  }

  keepFresh(() => part.refresh(load), REFRESH_MS, pageSignal);
  const action = button([icon("plus"), "New channel"], () => openChannelEditor({}, reload), { class: "primary" });
  return { show: reload, action, element: part.element };
}

function testResult(test) {
  if (test?.error) return errorNote({ message: test.error });
  const text = test?.isRunning
    ? "Sending a test message, which may take 30 seconds…"
    : "The channel took the test message. Check that it arrived.";
  return test && h("p.test-result", { role: "status" }, text);
}

function openDeleteChannel({ id, name }, onChanged) {
  const run = () => send("DELETE", `channels/${pathSegment(id)}`).catch(nullIfMissing);
  openAction(
    { title: `Delete the channel “${name}”`, verb: "Delete channel", isDestructive: true, run },
    onChanged,
    h("p", "Messages that still wait for it are dropped."),
  );
}
