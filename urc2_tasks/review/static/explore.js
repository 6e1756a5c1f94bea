// The explorer: selecting examples, and a change that is previewed, made, and can be taken back.
import { call, checkedMembers, drafts, find, reload, warn } from "./common.js";

const boxes = [...document.querySelectorAll("input[name=example]")];
const [form, set] = [find("#act"), find("#set")];
let previewed = null;

function showPreview(change, text) {
  previewed = change;
  find("#preview").hidden = !text;
  find("#preview p").textContent = text;
  find("#apply").hidden = !change;
  if (change) find("#apply").focus();
}

function chosen() {
  const { scope, action, label, note } = Object.fromEntries(new FormData(form));
  const examples = boxes.filter((box) => box.checked).map((box) => Number(box.value));
  if (scope === "selected" && !examples.length) throw new Error("Select some examples, or choose all that match.");
  const which = scope === "all" ? { wanted: JSON.parse(find("#examples").dataset.wanted) } : { examples };
  return { ...which, action, note, label: set && action === "relabel" ? checkedMembers(form) || set.dataset.none : label };
}

const guarded = (work) => async (event) => {
  event.preventDefault();
  warn("");
  try {
    await work();
  } catch (error) {
    warn(error.message);
  }
};

async function preview() {
  const change = chosen();
  const { text, seen } = await call("changes/preview", change);
  showPreview(seen && { ...change, seen }, text);
}

async function apply() {
  const change = previewed;
  showPreview(null, "");
  const { text, event } = await call("changes", change);
  if (event) drafts.set("last change", { text: text.split("\n")[0].replace(/:$/, "."), event });
  reload(event ? "Done." : text, "good");
}

async function takeBack(event) {
  await call("changes/undo", { event });
  drafts.remove("last change");
  reload("Undone.", "good");
}

if (form) {
  form.addEventListener("submit", guarded(preview));
  find("#apply").addEventListener("click", guarded(apply));
  find("#dismiss").addEventListener("click", () => showPreview(null, ""));
  find("#every").addEventListener("change", ({ target }) => boxes.forEach((box) => (box.checked = target.checked)));
  find("#examples").addEventListener("input", () => {
    showPreview(null, "");
    const action = form.elements.action.value;
    find("#to").hidden = !(set ? ["add", "remove"] : ["relabel"]).includes(action);
    if (set) set.hidden = action !== "relabel";
  });
}
const last = drafts.get("last change");
if (last && find("#done")) {
  find("#done").hidden = false;
  find("#done span").textContent = `Your last change: ${last.text}`;
  find("#take-back").addEventListener("click", guarded(() => takeBack(last.event)));
}
