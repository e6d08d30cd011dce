// Talking to the server, whose token is new each time that it starts.

import { newUid } from "./dom.js";

export const campaign = document.documentElement.dataset.campaign;
let token = document.documentElement.dataset.token;

// A reload keeps the tab's name, and so its rows. A copy of the tab gets another.
export const tab = sessionStorage.getItem("tab") ?? newUid();
sessionStorage.removeItem("tab");
addEventListener("pagehide", () => {
  sessionStorage.setItem("tab", tab);
  send("leave", {}, { keepalive: true }).catch(() => {});
});

// Opening the new address after a restart brings the older tabs back too.
const tabs = new BroadcastChannel(campaign);
tabs.postMessage(token);
tabs.onmessage = ({ data }) => {
  token = data;
  history.replaceState(null, "", `/?token=${token}${location.hash}`);
};

/** Why a request failed. Its `status` is 0 if the server cannot be reached. */
export class ServerError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function send(path, body, options) {
  let response;
  try {
    response = await fetch(`/${token}/${path}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ tab, ...body }),
      ...options,
    });
  } catch {
    throw new ServerError("The server cannot be reached. Run the same command again.", 0);
  }
  if (response.ok) return response;
  if (response.status === 403) {
    throw new ServerError("The server was restarted. Open the new address that it printed.", 403);
  }
  const reply = await response.json().catch(() => ({ error: response.statusText }));
  throw new ServerError(reply.error, response.status);
}

/** The response, which is asked for again while the model works. Null if no longer wanted. */
export async function request(path, body = {}, isWanted = () => true) {
  const uid = newUid();
  for (;;) {
    const response = await send(path, { uid, ...body });
    if (!isWanted()) return null;
    if (response.status !== 202) return response;
  }
}

export async function ask(path, body, isWanted = () => true) {
  const reply = await (await request(path, body, isWanted))?.json();
  return isWanted() ? reply : null;
}

export function imageAddress(row, column, size) {
  return `/${token}/image?${new URLSearchParams({ row: row.key, column, size })}`;
}
