// Talking to the server, and what every page shows alike.

export const find = (selector) => document.querySelector(selector);
export const moment = (text) => new Date(text).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export function warn(text, tone = "") {
  find("#alert").textContent = text;
  find("#alert").className = tone;
  find("#alert").hidden = !text;
}

export class Refused extends Error {
  constructor(status, why) {
    super(why);
    this.status = status;
  }
}

// Every request is safe to send twice, so one that gets no answer is repeated until it does.
export async function call(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  for (let tries = 0; ; tries++) {
    const options = { ...(body && post), keepalive: path === "leave" };
    const response = await fetch(`${document.body.dataset.at}/${path}`, options).catch(() => null);
    const answer = response && response.status < 500 ? await response.json().catch(() => undefined) : undefined;
    if (answer !== undefined) {
      if (tries) warn("");
      if (response.ok) return answer;
      throw new Refused(response.status, answer.detail);
    }
    warn("The server is not answering. Keep this page open: it will go on trying.");
    await new Promise((resume) => setTimeout(resume, Math.min(500 * 2 ** tries, 5000)));
  }
}

for (const time of document.querySelectorAll("time")) time.textContent = moment(time.dateTime);
window.focus();
