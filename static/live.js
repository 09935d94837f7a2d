// Live page updates. The WebSocket signals only that the state changed. The page then refetches itself and morphs the
// DOM, skipping any form that is in use.

const HEARTBEAT_INTERVAL_MS = 2000;
const CONNECTION_TIMEOUT_MS = 7000;
const MAX_PAGE_AGE_MS = 20000;

const getPageElement = () => document.getElementById("page");
const getCurrentAddress = () => location.pathname + location.search;

// The server queues live updates behind each other. A refresh that a person waits for skips that queue, and replaces
// an update that is in flight.
let isPersonWaiting = false;
let isUpdateInFlight = false;

const requestLiveUpdate = () => htmx.trigger(getPageElement(), "refresh");

function refreshPage() {
  isPersonWaiting = true;
  requestLiveUpdate();
  if (isUpdateInFlight) htmx.trigger(getPageElement(), "htmx:abort");
}

// Optional callbacks that a page's own script may set.
const liveHooks = { presence: null, onReaders: null, isPreserved: null };

let socket;
let lastMessageAt = Date.now();
let lastFetchAt = Date.now();
let lastVerifiedAt = Date.now();
let isAccessDenied = false;

// Connection status

function setConnectionWarning(text) {
  const banner = document.getElementById("connection");
  const since = new Date(lastVerifiedAt).toLocaleTimeString("en-GB", { timeZone: getPageElement().dataset.timeZone, timeZoneName: "short" });
  banner.textContent = text && `${text} This page is not live: it shows things as they were at ${since}.`;
  banner.hidden = !text;
  document.body.classList.toggle("offline", Boolean(text));
}

function showOfflineWarning() {
  if (!isAccessDenied) setConnectionWarning("Connection lost. Trying again.");
}

function markPageCurrent() {
  lastVerifiedAt = Date.now();
  isAccessDenied = false;
  if (socket.readyState !== WebSocket.CLOSED) setConnectionWarning("");
}

function connectSocket() {
  socket = new WebSocket(location.origin.replace("http", "ws") + document.body.dataset.socket);
  lastMessageAt = Date.now();
  socket.onmessage = ({ data }) => {
    lastMessageAt = Date.now();
    const message = JSON.parse(data);
    if (message.readers) liveHooks.onReaders?.(message.readers);
    if (message.unavailable) setConnectionWarning("The server cannot reach its database.");
    else if (message.state !== getPageElement().dataset.state || lastMessageAt - lastFetchAt > MAX_PAGE_AGE_MS) requestLiveUpdate();
    else markPageCurrent();
  };
  socket.onclose = () => {
    showOfflineWarning();
    // A rejected WebSocket exposes no reason, so fetch the page to get an HTTP status.
    requestLiveUpdate();
  };
}

function refreshTenantCounts() {
  if (document.getElementById("tenants").open) htmx.trigger("#tenant-list", "refresh-counts");
}

function sendHeartbeat() {
  if (socket.readyState === WebSocket.CLOSED) return connectSocket();
  if (Date.now() - lastMessageAt > CONNECTION_TIMEOUT_MS && !document.hidden) {
    showOfflineWarning();
    socket.onclose = null;
    socket.close();
    return connectSocket();
  }
  refreshTenantCounts();
  if (socket.readyState === WebSocket.OPEN) socket.send(liveHooks.presence ? `reading ${liveHooks.presence()}` : "?");
}

// A form in use is not morphed. It keeps the version that the user read, so a decision on an item that has since
// changed is rejected with an explanation instead of being applied or lost.

function isFormInUse(form) {
  const isEdited = [...form.querySelectorAll("input:not([type=hidden]), select, textarea")].some((field) =>
    field.matches("select") ? field.length && field.selectedIndex !== Math.max([...field.options].findIndex((option) => option.defaultSelected), 0)
      : field.matches("[type=checkbox]") ? field.checked !== field.defaultChecked : field.value !== field.defaultValue);
  return form.matches(".has-error") || (!form.matches(".released") && (isEdited || form.matches(":hover, :focus-within")));
}

const findActionForms = (node) => (node.matches?.("form.action") ? [node] : [...(node.querySelectorAll?.("form.action") ?? [])]);

Object.assign(Idiomorph.defaults.callbacks, {
  beforeNodeMorphed: (node) =>
    !(node.matches?.("[data-preserve], #slider:active") || liveHooks.isPreserved?.(node) || (node.matches?.("form.action") && isFormInUse(node))),
  beforeNodeRemoved: (node) => {
    const formsInUse = findActionForms(node).filter(isFormInUse);
    formsInUse.forEach((form) => form.classList.add("outdated"));
    return !formsInUse.length;
  },
  beforeAttributeUpdated: (name, node) => !(name === "open" && node.matches("details")) && !(name === "value" && node.matches("#slider:focus") && location.search),
});

function showToast(message) {
  const toastElement = document.getElementById("toast");
  toastElement.textContent = message;
  toastElement.hidden = false;
  clearTimeout(toastElement.timer);
  toastElement.timer = setTimeout(() => (toastElement.hidden = true), 6000);
}

const addCaptureListener = (eventName, listener) => document.addEventListener(eventName, listener, true);

addCaptureListener("htmx:configRequest", ({ detail }) => {
  // Signing in again, in any tab, replaces the token, so read it from its cookie for each request.
  detail.headers["X-CSRFToken"] = document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1] ?? "";
  if (detail.elt.id !== "page") return;
  detail.path = getCurrentAddress();
  [isUpdateInFlight, isPersonWaiting] = [!isPersonWaiting, false];
  if (isUpdateInFlight) detail.headers["X-Live-Update"] = "1";
});

// Discard the response for an address that the page has since left. A request for the new one is already queued.
addCaptureListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.elt.id === "page" && detail.requestConfig.path !== getCurrentAddress()) detail.shouldSwap = false;
});

// If another person has signed in, in any tab, they must not inherit what this page's user typed.
const pageUser = getPageElement().dataset.user;
addCaptureListener("htmx:afterSwap", () => getPageElement().dataset.user !== pageUser && location.reload());

addCaptureListener("toggle", ({ target }) => target.id === "tenants" && refreshTenantCounts());

addCaptureListener("htmx:afterRequest", ({ detail: { elt, successful, xhr } }) => {
  if (elt.id !== "page") {
    const hasErrorText = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
    if (!successful && !elt.matches("[data-preserve]:not(form)")) showToast(hasErrorText ? xhr.responseText : "That could not be confirmed. What you typed is kept: try again.");
    return;
  }
  const wasReplaced = isUpdateInFlight && isPersonWaiting && !successful;
  isUpdateInFlight = false;
  if (wasReplaced) return;
  // After a failure, the next WebSocket message triggers another fetch.
  lastFetchAt = successful ? Date.now() : 0;
  if (successful) {
    markPageCurrent();
  } else if (xhr.status === 401 || xhr.status === 404) {
    isAccessDenied = true;
    setConnectionWarning(xhr.status === 401 ? "You are signed out. Sign in in another tab to keep what you typed." : "You no longer have access.");
  } else {
    showOfflineWarning();
  }
});

addCaptureListener("saved", ({ target, detail }) => {
  if (detail.message) showToast(detail.message);
  if (target.matches("[data-reset-on-save]")) target.reset();
  if (!target.querySelector("input:not([type=hidden])")?.value) target.classList.add("released");
  document.getElementById("ask-preview")?.reset();
  setTimeout(refreshPage);
});

addCaptureListener("click", ({ target }) => {
  document.querySelectorAll("details.menu[open]").forEach((menu) => (menu.open = menu.contains(target)));
  if (!target.matches("[data-dismiss]")) return;
  target.closest("form").remove();
  refreshPage();
});

addCaptureListener("input", ({ target }) => target.form?.classList.remove("released"));

// Apply the deferred update as soon as the pointer leaves an outdated form.
addCaptureListener("pointerleave", ({ target }) => target.matches?.("form.action.outdated") && refreshPage());

connectSocket();
setInterval(sendHeartbeat, HEARTBEAT_INTERVAL_MS);
