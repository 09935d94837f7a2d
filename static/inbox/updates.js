// What a live update does to the inbox: scroll anchoring, notices of closed and urgent rows, and presence.

const MAX_KNOWN_ENTRIES = 200;

const getRowScroller = () => (getComputedStyle(document.getElementById("rows")).overflowY === "auto" ? document.getElementById("rows") : document.scrollingElement);
const getListTop = () => Math.max(document.getElementById("rows").getBoundingClientRect().top, getRowScroller().id ? -Infinity : 0);
const urgentAboveButton = document.getElementById("above");

let previousState;

addCaptureListener("htmx:configRequest", ({ detail }) => {
  if (detail.elt.id !== "page") return;
  const entryIds = new Set([...listRows().map((row) => row.dataset.entry), ...ticks.keys()]);
  detail.headers["X-Inbox-Entries"] = [...entryIds].slice(0, MAX_KNOWN_ENTRIES).join(" ");
});

addCaptureListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.elt.id !== "page") return;
  const rows = listRows();
  const isScrolled = rows[0]?.getBoundingClientRect().top < getListTop();
  previousState = {
    titles: new Map(rows.map((row) => [row.dataset.entry, row.querySelector(".row-title").textContent])),
    urgentIds: new Set(rows.filter((row) => row.matches(".urgent")).map((row) => row.id)),
    anchors: isScrolled ? rows.map((row) => [row, row.getBoundingClientRect().top]).filter(([, top]) => top >= getListTop()) : [],
  };
});

// In a scrolled list, the first visible row keeps its screen position.
function restoreScrollPosition() {
  const [row, top] = previousState.anchors.find(([row]) => row.isConnected) ?? [];
  if (row) getRowScroller().scrollTop += row.getBoundingClientRect().top - top;
}

function announceChangedRows() {
  const isAboveView = (row) => row.getBoundingClientRect().bottom <= getListTop();
  const newUrgentRows = listRows().filter((row) => row.matches(".urgent") && !previousState.urgentIds.has(row.id));
  if (newUrgentRows.some((row) => row.checkVisibility() && isAboveView(row))) urgentAboveButton.hidden = false;
  else if (newUrgentRows.length && !newUrgentRows[0].checkVisibility()) return showToast(newUrgentRows[0].querySelector(".row-title").textContent);
  const titles = getInbox().dataset.closed.split(" ").map((entryId) => previousState.titles.get(entryId)).filter(Boolean);
  if (titles.length && document.getElementById("toast").hidden) showToast(`No longer waiting: ${titles[0]}${titles.length > 1 ? `, and ${titles.length - 1} more` : ""}.`);
}

addCaptureListener("inbox-updated", ({ detail }) => {
  if (!detail.wasNavigating) {
    restoreScrollPosition();
    announceChangedRows();
  }
  if (detail.wasNavigating) guardClicks();
  renderViewers();
});

addCaptureListener("scroll", () => getRowScroller().scrollTop || (urgentAboveButton.hidden = true));
urgentAboveButton.addEventListener("click", () => (getRowScroller().scrollTop = 0));

// Presence: other people who have a card open

let viewersByCard = {};

function renderViewers() {
  for (const label of document.querySelectorAll(".viewers")) {
    const names = viewersByCard[label.closest(".row")?.dataset.entry ?? label.closest("[data-card]")?.dataset.card] ?? [];
    label.textContent = names.length ? `${names.join(", ")} ${names.length > 1 ? "have" : "has"} this open` : "";
  }
}

liveHooks.presence = () => (document.hidden || !getDetailPane().checkVisibility() ? "" : getDetailPane().querySelector("[data-card]")?.dataset.card ?? "");
liveHooks.onReaders = (latestViewers) => {
  viewersByCard = latestViewers;
  renderViewers();
};
