// Ticked rows. A tick keeps the version and items that the row had when it was ticked, on any page of the list.

const bulkForm = document.getElementById("bulk");

// The version and the item ids, separated by spaces, by entry id.
const ticks = loadStoredMap("ticks");

const getEntryId = (element) => element.closest(".row").dataset.entry;
const listCheckboxes = () => [...document.querySelectorAll("#rows .checkbox")];

// A tick covers only the items that are on screen: those of the open card, or else those that the row states in full.
function getVisibleItemIds(checkbox) {
  const card = document.getElementById(`card-${getEntryId(checkbox)}`);
  return (card?.checkVisibility() ? card : checkbox).dataset.items;
}

const addTick = (checkbox) => ticks.set(getEntryId(checkbox), `${getInbox().dataset.pageVersion} ${getVisibleItemIds(checkbox)}`);

function renderTicks() {
  saveStoredMap("ticks", ticks);
  if (!bulkForm) return;
  for (const checkbox of listCheckboxes()) {
    checkbox.checked = ticks.has(getEntryId(checkbox));
    checkbox.disabled = !checkbox.checked && !getVisibleItemIds(checkbox);
  }
  const hiddenCount = ticks.size - listCheckboxes().filter((checkbox) => checkbox.checked).length;
  // If the ticked rows close while the reason is being typed, further keystrokes must still go to its field.
  bulkForm.hidden = !ticks.size && document.activeElement !== bulkForm.elements.reason;
  document.getElementById("selected-count").textContent = `${ticks.size} ticked${hiddenCount ? `, ${hiddenCount} of them not on this page` : ""}`;
}

function clearTicks() {
  ticks.clear();
  renderTicks();
}

addCaptureListener("change", ({ target: checkbox }) => {
  if (!checkbox.matches("#rows .checkbox")) return;
  if (checkbox.checked) addTick(checkbox);
  else ticks.delete(getEntryId(checkbox));
  renderTicks();
});

document.getElementById("select-all")?.addEventListener("click", () => {
  listCheckboxes().filter((checkbox) => !checkbox.checked && !checkbox.disabled).forEach(addTick);
  renderTicks();
});

bulkForm?.addEventListener("htmx:configRequest", ({ detail }) => ticks.forEach((value) => detail.formData.append("items", value)));
bulkForm?.addEventListener("reset", () => {
  focusSelection();
  clearTicks();
});
bulkForm?.addEventListener("saved", () => {
  if (ticks.has(getSelectedRow()?.dataset.entry) && getDetailPane().checkVisibility()) selectNextItem();
  bulkForm.reset();
});

addCaptureListener("inbox-updated", () => {
  getInbox().dataset.closed.split(" ").forEach((entryId) => ticks.delete(entryId));
  // A row that has become urgent can no longer be turned down with others.
  for (const row of document.querySelectorAll("#rows .row.urgent")) {
    if (ticks.delete(row.dataset.entry)) showToast(`No longer ticked: ${row.querySelector(".row-title").textContent}.`);
  }
  renderTicks();
});

renderTicks();
