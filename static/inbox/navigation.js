// Selecting items without a page load, and keyboard shortcuts. The address alone determines what the server renders.

const TEXT_FIELDS = "input:not(.checkbox), textarea, select";

const getInbox = () => document.getElementById("inbox");
const getDetailPane = () => document.getElementById("detail");
const listRows = () => [...document.querySelectorAll("#rows .row")];
const getSelectedRow = () => document.querySelector("#rows [aria-current]")?.parentElement;
const getSearchInput = () => document.querySelector("#filter [name=q]");

// While a selection loads, the pane still shows the previous item, so it is inert and shortcuts wait in a queue.
let isNavigating = false;
let isFiltering = false;
let queuedShortcuts = [];

function loadCurrentAddress() {
  isNavigating = getDetailPane().inert = true;
  getSearchInput().value = new URLSearchParams(location.search).get("q") ?? "";
  refreshPage();
}

function navigateTo(address, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  loadCurrentAddress();
}

// Put the selected item in the address, so that a new item at the top of the list does not replace it.
function pinAddress() {
  const pane = getDetailPane();
  if (pane.checkVisibility() || !pane.dataset.item) history.replaceState(null, "", getInbox().dataset.address);
}

function focusSelection() {
  const link = getSelectedRow()?.querySelector("a");
  (link?.checkVisibility() ? link : getDetailPane()).focus({ preventScroll: true });
  link?.scrollIntoView({ block: "nearest" });
}

let displayedItem = getDetailPane().dataset.item;
let hadFocus = false;

addCaptureListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.elt.id === "page") hadFocus = getInbox().contains(document.activeElement);
});

addCaptureListener("htmx:afterSwap", ({ target }) => {
  if (target.id !== "page") return;
  const [wasNavigating, pane] = [isNavigating, getDetailPane()];
  isNavigating = pane.inert = false;
  pinAddress();
  if (pane.dataset.item !== displayedItem) pane.scrollTop = 0;
  if (wasNavigating && getInbox().matches(".item-screen") && !getSelectedRow()?.checkVisibility()) scrollTo(0, 0);
  displayedItem = pane.dataset.item;
  const isTyping = document.activeElement.matches("#filter *, #bulk *") && !(isFiltering && listRows().length);
  isFiltering = false;
  if (wasNavigating ? !isTyping : hadFocus && document.activeElement === document.body) focusSelection();
  getInbox().dispatchEvent(new CustomEvent("inbox-updated", { detail: { wasNavigating } }));
  while (queuedShortcuts.length && !isNavigating && !document.activeElement.matches(TEXT_FIELDS)) queuedShortcuts.shift()();
  if (!isNavigating) queuedShortcuts = [];
});

addCaptureListener("htmx:afterRequest", ({ detail }) => {
  if (detail.elt.id === "page" && !detail.successful && !isPersonWaiting) queuedShortcuts = [];
});

addCaptureListener("click", (event) => {
  const link = event.target.closest("a[data-navigate]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  navigateTo(link.href);
});

document.getElementById("filter").addEventListener("submit", (event) => {
  event.preventDefault();
  const show = new URLSearchParams(location.search).get("show") ?? "all";
  navigateTo(`${getInbox().dataset.path}?${new URLSearchParams({ show, q: getSearchInput().value })}`);
  isFiltering = true;
});

// After a decision, the server selects the same card if it still needs one, and otherwise the next.
const selectNextItem = () => navigateTo(getInbox().dataset.nextAddress, { replace: true });

addCaptureListener("saved", ({ target }) => target.closest("[data-card]") && selectNextItem());
addEventListener("popstate", loadCurrentAddress);

// Shortcuts never submit a decision. That requires Enter on the focused button.

function moveSelection(offset) {
  const rows = listRows();
  const index = rows.indexOf(getSelectedRow());
  const row = index < 0 ? rows[0] : rows[index + offset];
  const address = row?.querySelector("a").href ?? document.getElementById(offset > 0 ? "next-page" : "previous-page")?.href;
  if (address) navigateTo(address, { replace: true });
}

let shortcutTarget;

function focusInPane(selector) {
  shortcutTarget = [...getDetailPane().querySelectorAll(selector)].find((element) => element.checkVisibility());
  shortcutTarget?.focus();
}

const SHORTCUTS = {
  j: () => moveSelection(1),
  k: () => moveSelection(-1),
  e: () => focusInPane("[name=reason], [name=outcome], [name=note]"),
  a: () => focusInPane("[value=approve], [value=acknowledge]"),
  r: () => focusInPane("[value=reject], [value=resolve], [value=seen]"),
  x: () => getSelectedRow()?.querySelector(".checkbox")?.click(),
  b: () => document.querySelector("#bulk [name=reason]")?.focus(),
  "/": () => getSearchInput().focus(),
};

addCaptureListener("keydown", (event) => {
  if (event.key === "Escape") return focusSelection();
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches(TEXT_FIELDS)) return;
  // Prose that is typed outside a field must not decide anything, so any character, even a space, leaves the button.
  if (event.key.length === 1 && event.target === shortcutTarget && event.target.matches("button")) {
    event.preventDefault();
    focusSelection();
  }
  const shortcut = SHORTCUTS[event.key];
  if (!shortcut) return;
  event.preventDefault();
  if (!isNavigating) shortcut();
  else if (!event.repeat) queuedShortcuts.push(shortcut);
});

pinAddress();
