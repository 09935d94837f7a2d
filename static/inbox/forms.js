// How the detail pane's forms behave during updates.

const PANE_FORM = "#detail form[data-draft]";

// A form in use keeps the version that the person read, so that a decision on an item that has since changed is
// refused with an explanation. After a response, the form takes the next version that the server renders.

const answeredForms = new Set();
const isVersionPinned = (form) => !answeredForms.has(form) && (drafts.has(form.id) || form.matches(":hover, :focus-within"));

liveHooks.isPreserved = (node) => (node.matches?.("[data-version]") ? isVersionPinned(node.form) : Boolean(node.form) && isFieldInDraft(node));

addCaptureListener("htmx:afterRequest", ({ detail: { elt } }) => {
  if (!elt.matches(`${PANE_FORM}, #bulk`)) return;
  answeredForms.add(elt);
  setTimeout(refreshPage);
});

// Acknowledging and snoozing do not use the typed outcome, so they keep it.
addCaptureListener("submit", ({ target: form, submitter }) => (form.keepsDraft = submitter?.matches("[value=acknowledge], [value=snooze]")));

addCaptureListener("saved", ({ target: form }) => form.matches(PANE_FORM) && !form.keepsDraft && form.reset());
addCaptureListener("reset", ({ target: form }) => form.querySelector(".edit-preview")?.replaceChildren());

addCaptureListener("click", ({ target }) => {
  if (!target.matches("[data-undo-edit]")) return;
  const { form } = target, reason = form.elements.reason.value;
  form.reset();
  form.elements.reason.value = reason;
  form.elements.reason.dispatchEvent(new Event("input", { bubbles: true }));
});

let displayedForms = [];
let focusedField;

addCaptureListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.elt.id !== "page") return;
  // An update could remove a form before its own response arrives. The page refreshes after that response.
  if (document.querySelector(`${PANE_FORM}.htmx-request, #bulk.htmx-request`)) detail.shouldSwap = false;
  displayedForms = [...document.querySelectorAll(PANE_FORM)];
  focusedField = document.activeElement.closest(`${PANE_FORM} :is(input, textarea, select)`);
});

// If an update removes a form, move its text and the focus to a notice. Further keystrokes must not act as shortcuts.
function showUnsentText(wasNavigating) {
  const notice = document.getElementById("unsent"), textarea = notice.querySelector("textarea");
  const isRemoved = (form) => !wasNavigating && !document.getElementById(form.id);
  const forms = displayedForms.filter((form) => isRemoved(form) && (drafts.has(form.id) || form.contains(focusedField)));
  if (wasNavigating) notice.hidden = true;
  if (!forms.length) return;
  const texts = forms.flatMap((form) => Object.values(drafts.get(form.id) ?? {}));
  textarea.value = [...(notice.hidden ? [] : [textarea.value]), ...texts].filter(Boolean).join("\n");
  forms.forEach((form) => setDraft(form.id, {}));
  notice.querySelector("a").href = forms[0].dataset.itemAddress;
  notice.hidden = false;
  if (forms.some((form) => form.contains(focusedField))) textarea.focus();
}

addCaptureListener("inbox-updated", ({ detail }) => {
  answeredForms.clear();
  showUnsentText(detail.wasNavigating);
  restoreDrafts();
});

// The list of teams loads separately, and must not change the choice or close under the pointer.

addCaptureListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.elt.matches("[data-refresh-options]")) detail.elt.dataset.choice = drafts.get(detail.elt.form.id)?.[detail.elt.name] ?? detail.elt.value;
});
addCaptureListener("htmx:afterSwap", ({ target: select }) => {
  if (select.matches("[data-refresh-options]")) select.selectedIndex = Math.max([...select.options].findIndex((option) => option.value === select.dataset.choice), 0);
});
setInterval(() => document.querySelectorAll("[data-refresh-options]:not(:focus)").forEach((select) => htmx.trigger(select, "refresh-options")), 5000);
