// A lead's pages. Their forms are sent as JSON, and keep what is typed until it is saved.
import { call, checkedMembers, drafts, find, reload, warn } from "./common.js";
import { showResult, whileAway } from "./status.js";

const [STATUS_POLL, PUBLISHED_POLL] = [3000, 120_000];
const property = (field) => (field.type === "checkbox" ? "checked" : "value");
const valueOf = (field) => field[property(field)];

function keepDrafts(form, fields) {
  const typed = fields.filter((field) => field.type !== "hidden");
  const saved = new Map(typed.map((field) => [field, valueOf(field)]));
  const nameOf = (field) => `${form.dataset.post ?? form.action} ${field.name}`;
  const note = form.querySelector(".unsaved");

  function store() {
    const changed = typed.filter((field) => valueOf(field) !== saved.get(field));
    for (const field of typed) drafts.remove(nameOf(field));
    for (const field of changed) drafts.set(nameOf(field), valueOf(field));
    if (note) note.hidden = !changed.length;
  }

  for (const field of typed) field[property(field)] = drafts.get(nameOf(field)) ?? valueOf(field);
  store();
  form.addEventListener("input", store);
  form.addEventListener("reset", () => setTimeout(store));
  // What was typed while the form was on its way remains a draft.
  return (sent) => {
    for (const field of typed) saved.set(field, sent[field.name]);
    store();
  };
}

// In a ruling on a multi-label example, an empty answer stands for the classes that are ticked.
function withSet(form, values) {
  if (!form.querySelector(".members")) return values;
  const { revision, comment, answer } = values;
  return { revision, comment, answer: answer || checkedMembers(form) };
}

async function send(form, fields, markSaved) {
  const values = Object.fromEntries(fields.map((field) => [field.name, valueOf(field)]));
  const button = form.querySelector("button");
  button.disabled = true;
  try {
    await call(form.dataset.post, withSet(form, values));
    markSaved(values);
    reload(form.dataset.done, "good", form.dataset.then);
  } catch (error) {
    warn(error.message);
    button.disabled = false;
  }
}

async function followRun(heading) {
  const progress = await call("progress", undefined, whileAway);
  const { title, detail } = progress.status;
  if (title !== heading.textContent || detail !== heading.dataset.detail) return location.reload();
  showResult(progress);
  setTimeout(() => follow(heading), progress.status.report ? PUBLISHED_POLL : STATUS_POLL);
}

const follow = (heading) => followRun(heading).catch((error) => warn(error.message));

find("[autofocus]")?.focus();
for (const form of document.querySelectorAll("form:not([data-fresh])")) {
  const fields = [...form.elements].filter((field) => field.name);
  const markSaved = keepDrafts(form, fields);
  if (!form.dataset.post) continue;
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    send(form, fields, markSaved);
  });
}
if (find("#status")) follow(find("#status"));
