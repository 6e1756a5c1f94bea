// The pages from which a dataset is run: they follow its state, take files, and check settings as they are typed.
import { at, call, find, identity, showTimes, warn, warnWhileAway } from "./common.js";
import "./forms.js";

const [LOOK_EVERY, CHECK_AFTER] = [2000, 300];
const fetched = (url) => fetch(url).then((answer) => (answer.ok ? answer : null), () => null);

// It keeps the scroll position and the focus, which a reload would lose.
async function refresh(live) {
  const html = await (await fetched(location.href))?.text();
  const fresh = html && new DOMParser().parseFromString(html, "text/html").querySelector("#live");
  if (!fresh) return;
  if (find("nav")?.children.length !== fresh.ownerDocument.querySelector("nav")?.children.length) return location.reload();
  const focused = live.contains(document.activeElement) && document.activeElement.href;
  showTimes(fresh);
  live.replaceWith(fresh);
  [...fresh.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
}

async function follow() {
  const live = find("#live");
  if (!document.hidden) {
    const answer = await fetch(live.dataset.ask).catch(() => null);
    warnWhileAway(!answer || answer.status >= 500);
    if (answer && !answer.ok && answer.status < 500) return warn((await answer.json()).detail);
    if (answer?.ok && (await answer.json()) !== live.dataset.pulse) await refresh(live);
  }
  setTimeout(follow, LOOK_EVERY);
}

async function upload(form) {
  const [[file], button, { most, replaces }] = [form.querySelector("input").files, form.querySelector("button"), form.dataset];
  if (file.size > most * 1e6) return warn(`The browser takes at most ${most} MB. Split the file, or drop it in the inbox.`);
  button.disabled = true;
  warn("Uploading and checking the file…", "news");
  const headers = { "Content-Type": "application/octet-stream", "X-Desk-Identity": identity };
  try {
    const answer = await fetch(`${at}/files?${new URLSearchParams({ name: file.name, replaces })}`, { method: "POST", headers, body: file });
    const said = await answer.json();
    const choices = new URLSearchParams(replaces ? new FormData(find("#choices")) : {});
    if (answer.ok) return location.assign(`${at}/files/${said}?${choices}`);
    warn(said.detail);
  } catch {
    warn("The file did not arrive. Try again.");
  }
  button.disabled = false;
}

function checkAsTyped(form) {
  let [timer, latest] = [0, 0];
  async function check() {
    const asked = ++latest;
    const faults = await call("configure/check", Object.fromEntries(new FormData(form)));
    if (asked !== latest) return;
    for (const place of form.querySelectorAll(".fault")) {
      const name = place.id.replace("fault-", "");
      place.textContent = faults[name] ?? "";
      form.elements[name]?.setAttribute("aria-invalid", name in faults);
    }
  }
  const soon = () => {
    clearTimeout(timer);
    timer = setTimeout(() => check().catch((error) => warn(error.message)), CHECK_AFTER);
  };
  for (const event of ["input", "reset"]) form.addEventListener(event, soon);
  soon();
}

// A preview holds only for the choices that it was made with.
function watchChoices(form) {
  const showFields = () => {
    for (const field of form.querySelectorAll("[data-for]")) {
      field.closest("label").hidden = field.disabled = !field.dataset.for.split(" ").includes(form.elements.action.value);
    }
  };
  showFields();
  form.addEventListener("input", () => {
    showFields();
    form.querySelector("button").classList.add("primary");
    find("#outcome")?.classList.add("stale");
    find("#outcome form")?.remove();
  });
}

// Airflow's frame opens no tab, so there a link to Airflow is followed by the page around it.
addEventListener("click", (event) => {
  const link = window.frameElement && event.target.closest("a[target]");
  if (!link) return;
  event.preventDefault();
  Object.assign(parent.document.createElement("a"), { href: link.href }).click();
});
if (find("#live")) setTimeout(follow, LOOK_EVERY);
if (find("#settings")) checkAsTyped(find("#settings"));
if (find("#choices")) watchChoices(find("#choices"));
find("[data-upload]")?.addEventListener("submit", (event) => {
  event.preventDefault();
  upload(event.target);
});
