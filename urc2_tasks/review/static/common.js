// Talking to the server, and what every page shows alike.

export const find = (selector) => document.querySelector(selector);
export const moment = (text) => new Date(text).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const showTimes = (place) => place.querySelectorAll("time").forEach((time) => (time.textContent = moment(time.dateTime)));
export const { at, identity } = document.body.dataset;

export function warn(text, tone = "") {
  find("#alert").textContent = text;
  find("#alert").className = tone;
  find("#alert").hidden = !text;
}

// What was typed and is not stored yet. It stays in this tab, under the login that typed it.
export const drafts = {
  get: (name) => JSON.parse(sessionStorage.getItem(`urc2 ${identity} ${name}`)),
  set: (name, value) => sessionStorage.setItem(`urc2 ${identity} ${name}`, JSON.stringify(value)),
  remove: (name) => sessionStorage.removeItem(`urc2 ${identity} ${name}`),
};

export function reload(text, tone = "", page = "") {
  drafts.set("news", [text, tone]);
  if (page) location.assign(`${at}/${page}`);
  else location.reload();
}

function showNews() {
  const news = drafts.get("news");
  if (!news) return;
  drafts.remove("news");
  warn(...news);
  setTimeout(() => find("#alert.good") && warn(""), 2500);
}

// By its words. dir="auto" goes by the first letter, which in Arabic or Hebrew is often that of a Latin name.
const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;
export function orient(element) {
  const words = element.textContent.split(/\s+/).filter((word) => /\p{L}/u.test(word));
  element.dir = words.filter((word) => RIGHT_TO_LEFT.test(word)).length > 0.4 * words.length ? "rtl" : "ltr";
}

const SPEAKER = /(?<=^\s*|\n\n)((?:system|developer|user|human|assistant|tool|function): )/i;
const LONG = 500;
const piece = (tag, className, ...children) => {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
};

// A text that begins with a role is a chat, and each of its turns is set apart.
export function showText(place, text) {
  const [before, ...rest] = text.split(SPEAKER);
  const turns = rest.flatMap((role, n) => (n % 2 ? [] : piece("span", "turn", piece("b", "role", role), piece("span", "said", rest[n + 1].trimEnd()))));
  place.replaceChildren(...(turns.length && !before.trim() ? turns : [text]));
  place.classList.toggle("long", text.length > LONG);
  [place, ...place.querySelectorAll(".said")].forEach(orient);
}

export const checkedMembers = (form) => [...form.querySelectorAll(".members :checked")].map((box) => box.value).join("|");

export class Refused extends Error {
  constructor(status, why) {
    super(why);
    this.status = status;
  }
}

const AWAY = "The server is not answering. Keep this page open: it will go on trying.";
export function warnWhileAway(away) {
  if (away) warn(AWAY);
  else if (find("#alert").textContent === AWAY) warn("");
}

// Every request is safe to send twice, so one that gets no answer is repeated until it does.
export async function call(path, body, whileAway = warnWhileAway) {
  const options = {
    ...(body && { method: "POST", body: JSON.stringify(body) }),
    headers: { "Content-Type": "application/json", "X-Desk-Identity": identity },
    keepalive: path === "leave",
  };
  for (let tries = 0; ; tries++) {
    const response = await fetch(`${at}/${path}`, options).catch(() => null);
    const answer = response && response.status < 500 ? await response.json().catch(() => undefined) : undefined;
    whileAway(answer === undefined);
    if (answer !== undefined) {
      if (response.ok) return answer;
      if (response.status === 412) find("main").hidden = true;
      throw new Refused(response.status, answer.detail);
    }
    await new Promise((resume) => setTimeout(resume, Math.min(500 * 2 ** tries, 5000)));
  }
}

// By the second click, or the repeat of a held key, the button may stand for another example or person.
function ignoreRepeat(event) {
  const repeats = event.type === "click" ? event.detail > 1 : event.repeat && event.key === "Enter";
  if (!repeats || !event.target.closest("button, input")) return;
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("click", ignoreRepeat, true);
addEventListener("keydown", ignoreRepeat, true);
showTimes(document);
for (const place of document.querySelectorAll(".text")) showText(place, place.textContent);
document.querySelectorAll(":is(p, q)[dir]").forEach(orient);
showNews();
window.focus();
