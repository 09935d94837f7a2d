// Small controls shared by several pages.

const CLICK_GUARD_MS = 400;

// An update can move another row's button under the pointer. Ignore the click that was aimed at the previous one.

let pointer, elementUnderPointer;

const getElementUnderPointer = () => pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest("#main [id]");

function guardClicks() {
  document.body.classList.add("click-guard");
  clearTimeout(guardClicks.timer);
  guardClicks.timer = setTimeout(() => document.body.classList.remove("click-guard"), CLICK_GUARD_MS);
}

["pointermove", "pointerdown"].forEach((eventName) => addCaptureListener(eventName, ({ clientX: x, clientY: y }) => (pointer = { x, y })));
addCaptureListener("htmx:beforeSwap", ({ detail }) => detail.elt.id === "page" && (elementUnderPointer = getElementUnderPointer()));
// This runs in the bubbling phase, after a page's own script has restored its scroll position.
document.addEventListener("htmx:afterSwap", ({ target }) => target.id === "page" && elementUnderPointer !== getElementUnderPointer() && guardClicks());

// The second half of a double click would repeat a write.
addCaptureListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("#main form[hx-post] button, #main button[hx-post]")) return;
  event.preventDefault();
  event.stopPropagation();
});

// Resolve the CSS variable `name` for the current color scheme. A canvas cannot evaluate `var()` or `light-dark()`.
function resolveColor(name) {
  document.head.style.color = `var(--${name})`;
  return getComputedStyle(document.head).color;
}

async function copyElementText(element) {
  // The Clipboard API is unavailable over plain HTTP, so the text is also selected.
  getSelection().selectAllChildren(element);
  await navigator.clipboard?.writeText(element.textContent);
  showToast(navigator.clipboard ? "Copied." : "Selected. Press Ctrl-C to copy it.");
}

const closeSidePanel = () => document.getElementById("side")?.replaceChildren();

addCaptureListener("click", ({ target }) => {
  if (target.matches("[data-copy]")) copyElementText(target.previousElementSibling);
  if (target.matches("[data-print]")) print();
  if (target.matches("[data-close]")) closeSidePanel();
});
addCaptureListener("keydown", ({ key }) => key === "Escape" && closeSidePanel());
addCaptureListener("htmx:afterSettle", ({ target }) => target.id === "side" && target.querySelector("select, button")?.focus());

addCaptureListener("saved", ({ target }) => {
  if (target.closest("#side")) closeSidePanel();
  target.querySelectorAll("[data-idempotency-key], [data-clear-on-save]").forEach((field) => (field.value = field.defaultValue = ""));
  // Values prefilled from the query string apply to one submission only.
  if (target.querySelector("[data-clear-on-save]")) history.replaceState(null, "", location.pathname);
  if (target.matches("[data-reset-on-save]")) target.querySelector("[autofocus]")?.focus();
});

// Generate an idempotency id that lasts until the form is saved, so that a retry after a lost response is not a
// duplicate.
addCaptureListener("input", ({ target }) => {
  const idField = target.form?.querySelector("[data-idempotency-key]");
  if (idField) idField.value ||= crypto.getRandomValues(new Uint32Array(2)).join("-");
});

// A redaction preview is valid only for the text that it searched for, so clear it on edit.
addCaptureListener("input", ({ target }) => target.matches("#redact [name=text]") && document.getElementById("redacted").replaceChildren());

// A GET form with `data-keep-query` adds its fields to the current query, which the slider may have changed since the
// form was rendered. Paging starts again.
addCaptureListener("formdata", ({ target: form, formData }) => {
  if (!form.matches("[data-keep-query]")) return;
  const replacedNames = [...formData.keys(), "cursor", ...(formData.get("known_at") ? ["at_seq"] : [])];
  for (const [name, value] of new URLSearchParams(location.search)) {
    if (!replacedNames.includes(name)) formData.set(name, value);
  }
});

// Call `listener` after each live update. A page's update skips preserved panels, so they reload themselves.
const addPageRefreshListener = (listener) =>
  document.addEventListener("htmx:afterRequest", ({ detail }) => detail.elt.id === "page" && detail.successful && listener());

addPageRefreshListener(() => document.querySelectorAll("[data-reload-with-page]").forEach((element) => htmx.trigger(element, "reload")));

// The slider only updates the URL. `refreshPage` then fetches the page for that URL.
addCaptureListener("input", ({ target: slider }) => {
  if (slider.id !== "slider") return;
  const url = new URL(location);
  ["at_seq", "known_at", "cursor"].forEach((name) => url.searchParams.delete(name));
  if (slider.value !== slider.max) url.searchParams.set("known_at", new Date(slider.valueAsNumber).toISOString());
  history.replaceState(null, "", url);
  refreshPage();
});
