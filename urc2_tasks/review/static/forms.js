// Sends a lead's forms as JSON.
import { call, find, warn } from "./common.js";

find("[autofocus]")?.focus();
for (const form of document.querySelectorAll("form[data-post]")) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const fields = [...form.elements].filter((field) => field.name);
    const values = fields.map((field) => [field.name, field.type === "checkbox" ? field.checked : field.value]);
    event.submitter.disabled = true;
    try {
      await call(form.dataset.post, Object.fromEntries(values));
      sessionStorage.saved = location.pathname;
      location.reload();
    } catch (error) {
      warn(error.message);
      event.submitter.disabled = false;
    }
  });
}
if (sessionStorage.saved === location.pathname) {
  delete sessionStorage.saved;
  warn("Saved.", "good");
  setTimeout(() => find("#alert.good") && warn(""), 2500);
}
