// The field device page. Every request is stored in a localStorage outbox first, then sent in order and retried
// indefinitely.

const SYNC_INTERVAL_MS = 3000;
const REQUEST_TIMEOUT_MS = 15000;
const MAX_DELIVERED_ENTRIES = 30;
const REASON_DESCRIPTIONS = {
  fenced: "you were not in charge there",
  hedged: "you were not sure",
  paused: "you are paused",
  low_trust: "this device is not trusted enough",
  unknown_predicate: "the policy does not know this kind of fact",
  not_permitted: "your role may not report this",
  invalid_value: "the value does not fit",
};
const STATUS_DESCRIPTIONS = {
  active: "Believed",
  superseded: "Kept, but a newer value stands",
  quarantined: "Held for a person",
  refused: "Refused",
  revoked: "Not believed, as your reports have been revoked",
};

const getElement = (id) => document.getElementById(id);
const createElement = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const loadJson = (key) => JSON.parse(localStorage.getItem(key));
const saveJson = (key, value) => localStorage.setItem(key, JSON.stringify(value));

// Remove the token from the URL, where it could be seen or shared.
if (location.hash.startsWith("#cordon_")) saveJson("token", location.hash.slice(1));
history.replaceState(null, "", location.pathname);
addEventListener("hashchange", () => location.reload());

const token = loadJson("token");
const form = getElement("report");
// Cached server state. `ahead` is the server's clock offset in ms, and `lost` lists this team's ended leases.
let serverState = loadJson(`known ${token}`) ?? { leases: [], lost: [], ahead: 0 };
let connectionStatus = "Connecting";
let isSyncing = false;

const getServerTime = () => Date.now() + serverState.ahead;
const formatTime = (time) => new Date(time).toLocaleTimeString("en-GB", { timeZone: serverState.me?.time_zone, timeStyle: "short" });
const getFormFields = () => [...form.querySelectorAll("input, select, textarea")];
const getValueProperty = (field) => (field.type === "checkbox" ? "checked" : "value");
const getAuthorId = () => `${serverState.me.tenant}/${serverState.me.name}`;

// The outbox. Each entry has its own storage key, so two tabs cannot overwrite each other's entries. Entries belong to
// the team rather than the token, so a new token for the same team sends the unsent entries of the old one.

const listOutboxKeys = () => Object.keys(localStorage).filter((key) => key.startsWith("letter ")).sort();
const listOutboxEntries = () => listOutboxKeys().map((key) => ({ ...loadJson(key), key })).filter((entry) => serverState.me && entry.author === getAuthorId());

function enqueueRequest(path, body, summary) {
  const sequenceNumber = Number(listOutboxKeys().at(-1)?.split(" ")[1] ?? 1e9) + 1;
  const timestamps = { made: getServerTime(), ahead: serverState.ahead, synced: serverState.at };
  saveJson(`letter ${sequenceNumber} ${Math.random()}`, { author: getAuthorId(), path, body, summary, ...timestamps });
  renderPage();
  syncWithServer();
}

// Set `observed_at`. If the device clock changed while offline, the entry has two candidate times. Use the earlier one
// that does not precede the last sync or another entry, because a check-in must never appear more recent than it is.
function addObservedAt(entry) {
  if (entry.body.observed_at || entry.path === "/leases/release") return entry;
  const earliest = Math.max(entry.synced ?? 0, ...listOutboxEntries().map(({ body }) => Date.parse(body.observed_at) || 0));
  const candidateTimes = [entry.made, entry.made + serverState.ahead - entry.ahead].filter((time) => time >= earliest && time <= getServerTime());
  const observed_at = new Date(candidateTimes.length ? Math.min(...candidateTimes) : earliest).toISOString();
  return { ...entry, body: { ...entry.body, observed_at } };
}

async function callApi(path, body) {
  const response = await fetch(`/api/v1${path}`, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: { Authorization: `Bearer ${token}` },
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
  });
  const responseBody = await response.json();
  // Only success or a permanent rejection of this request dequeues the entry. Other errors are retried.
  if (response.ok || (body && responseBody.code && [403, 409, 413, 422].includes(response.status))) return responseBody;
  throw responseBody;
}

// Have the server match the subject and split the values, as it does for the radio log. It also supplies the epoch of
// a lease that this device never saw, so that a former lead is fenced on a spare phone too. An entry that has
// `observed_at` may have been delivered, so it must not change.
async function parseReport(entry) {
  if (entry.path !== "/reports" || entry.body.observed_at) return entry;
  const { code, subject, claims, epoch, new_subject } = await callApi("/reports/parse", { subject: entry.body.subject, claims: entry.body.claims });
  if (code) return entry;
  return { ...entry, isNewSubject: new_subject, body: { ...entry.body, subject, claims, epoch: entry.body.epoch ?? epoch } };
}

async function syncWithServer() {
  if (isSyncing || !token) return;
  isSyncing = true;
  try {
    const me = await callApi("/me");
    serverState = { ...serverState, me, ahead: Date.parse(me.now) - Date.now() };
    for (let entry; (entry = listOutboxEntries().find(({ answer: responseBody }) => !responseBody)); ) {
      saveJson(entry.key, (entry = addObservedAt(await parseReport(entry))));
      saveJson(entry.key, { ...entry, answer: await callApi(entry.path, entry.body) });
      renderPage();
    }
    listOutboxEntries().slice(0, -MAX_DELIVERED_ENTRIES).forEach(({ key, answer: responseBody }) => responseBody && !responseBody.code && localStorage.removeItem(key));
    await fetchAssignment();
    connectionStatus = "Connected";
  } catch (error) {
    connectionStatus = error.status === 401 ? "Link withdrawn" : "No connection";
  } finally {
    isSyncing = false;
    renderPage();
  }
}

async function fetchAssignment() {
  const { items: leases } = await callApi(`/leases?holder=${encodeURIComponent(serverState.me.name)}`);
  for (const lease of leases) lease.beliefs = (await callApi(`/beliefs?subject=${encodeURIComponent(lease.subject)}`)).items;
  const isLeaseEnded = ({ subject }) => !leases.some((lease) => lease.subject === subject);
  const endedLeases = serverState.leases.filter(isLeaseEnded).map(({ subject, epoch, role }) => ({ subject, epoch, role, at: getServerTime() }));
  serverState = { ...serverState, leases, lost: [...endedLeases, ...serverState.lost.filter(isLeaseEnded)].slice(0, 5), at: getServerTime() };
  saveJson(`known ${token}`, serverState);
}

// Rendering

const describeRole = (role) => (role === "support" ? "in support at" : "in charge of");

function listWarnings() {
  if (!token) return ["Open the link or QR code that your coordinator gives you."];
  const { me, lost, leases } = serverState;
  const endedLeases = lost.filter(({ at }) => !leases.some(({ since }) => Date.parse(since) > at));
  const isDraftForFormerSubject = form.dataset.edited && leases.length && lost.some(({ subject }) => subject === form.subject.value) && !leases.some(({ subject }) => subject === form.subject.value);
  return [
    connectionStatus === "Link withdrawn" && "This link no longer works. Ask for a new one: what is queued is kept.",
    connectionStatus === "No connection" && (me ? `No connection since ${formatTime(serverState.at)}. Your assignment may have changed.` : "The first time needs a connection."),
    ...endedLeases.map(({ subject, role }) => `You are no longer ${describeRole(role)} ${subject}. Still report what you found there: a person will see it.`),
    ...new Set(listOutboxKeys().map(loadJson).filter((entry) => me && !entry.answer && entry.author !== getAuthorId()).map((entry) =>
      `This device holds unsent reports of ${entry.author}. Open that team's link to send them.`)),
    isDraftForFormerSubject && `The report that you are writing is about ${form.subject.value}, not ${leases[0].subject}. Change its subject if that is wrong.`,
    me?.paused && "You are paused. Stop work until your coordinator resumes you.",
    me?.roll_call && "Roll call: check in now.",
    !navigator.serviceWorker && "Keep this page open. Without HTTPS, it cannot be opened again while there is no connection.",
  ].filter(Boolean);
}

const getPredicateLabel = (name) => serverState.me.predicates.find((rule) => rule.name === name)?.label ?? name;
const formatValue = (value) => (typeof value === "string" ? value : JSON.stringify(value));

function renderLeaveControls({ subject, epoch }) {
  const onclick = () => enqueueRequest("/leases/release", { subject, epoch }, `Left ${subject}.`);
  return createElement("div", { className: "leave" }, createElement("p", { className: "notice" }, "The work here is finished. Keep checking in until you have left."),
    createElement("button", { onclick }, `We have left ${subject}`));
}

function renderAssignment({ subject, role, epoch, finished, beliefs }) {
  const beliefElements = beliefs.map(({ predicate, value, grave }) =>
    createElement("span", { className: grave ? "grave" : "" }, createElement("span", { className: "muted" }, `${getPredicateLabel(predicate)} `), formatValue(value)));
  return createElement("div", {}, createElement("span", { className: "caption" }, `You are ${describeRole(role)}`),
    createElement("p", { className: "value" }, subject), createElement("p", { className: "links" }, ...beliefElements),
    finished ? renderLeaveControls({ subject, epoch }) : "");
}

function renderClaimField({ name, label, type, choices, min, max }) {
  const options = type === "boolean" ? ["true", "false"] : choices;
  const input = options.length
    ? createElement("select", {}, ...["", ...options].map((option) => new Option(option)))
    : createElement("input", { type: ["integer", "number"].includes(type) ? "number" : "text", step: type === "integer" ? 1 : "any", autocomplete: "off" });
  Object.assign(input, { min: min ?? "", max: max ?? "" });
  Object.assign(input.dataset, { predicate: name, type });
  return createElement("label", {}, label[0].toUpperCase() + label.slice(1), input);
}

function describeDelivery({ answer: responseBody }) {
  if (!responseBody) return ["quarantined", "queued", "Kept on this device."];
  if (responseBody.code === "fenced") return ["active", "received", "You are no longer assigned there."];
  if (responseBody.code) return ["revoked", "not taken", responseBody.detail];
  return ["active", "received", `At ${formatTime(responseBody.at)}${responseBody.facts?.length ? ", with this result:" : "."}`];
}

// `fact` is the server's result for the claim, and is undefined until the report is received.
function renderClaim({ predicate, value, hedged }, fact) {
  const reason = fact?.reason ? `, as ${REASON_DESCRIPTIONS[fact.reason] ?? fact.reason.replaceAll("_", " ")}` : "";
  const outcome = fact ? `${STATUS_DESCRIPTIONS[fact.status] ?? fact.status}${reason}.` : hedged ? "Not sure." : "";
  return createElement("p", { className: "claim" }, `${getPredicateLabel(predicate)} ${formatValue(value)} `, createElement("small", { className: fact?.status ?? "" }, outcome));
}

function renderOutboxEntry(entry) {
  const [className, state, detail] = describeDelivery(entry);
  const { subject, claims = [], note, observed_at } = entry.body;
  const title = entry.path === "/reports" ? `${subject}${entry.isNewSubject ? ", which is a new name" : ""}.` : entry.summary;
  return createElement("li", {}, createElement("span", { className: `tag ${className}` }, state), ` ${formatTime(observed_at ?? entry.made)} ${title} `, createElement("small", {}, detail),
    ...claims.map((claim, index) => renderClaim(claim, entry.answer?.facts?.[index])), note ? createElement("blockquote", {}, note) : "");
}

// Render only if `data` has changed, so that screen readers do not repeat it and fields keep their input. Return
// whether it has.
function renderIfChanged(element, data, buildChildren) {
  const isChanged = element.renderedJson !== (element.renderedJson = JSON.stringify(data));
  if (isChanged) element.replaceChildren(...buildChildren(data));
  return isChanged;
}

function renderPage() {
  Object.assign(getElement("link"), { textContent: token ? connectionStatus : "Not joined", className: `tag align-end ${connectionStatus === "Connected" ? "active" : "quarantined"}` });
  renderIfChanged(getElement("warnings"), listWarnings(), (warnings) => warnings.map((warning) => createElement("p", { className: "notice" }, warning)));
  const { me, leases, lost } = serverState;
  if (!me) return;
  const entries = listOutboxEntries();
  getElement("assignment").hidden = form.hidden = false;
  getElement("outbox").hidden = !entries.length;
  getElement("team").textContent = `${me.name} · ${me.tenant}`;
  getElement("check-in").textContent = leases.some((lease) => !lease.acknowledged) ? "Acknowledge the assignment" : "Check in: all well";
  const queuedCount = entries.filter(({ answer: responseBody }) => !responseBody).length;
  getElement("counts").textContent = `${queuedCount} queued${entries.length < MAX_DELIVERED_ENTRIES ? "" : `. The latest ${entries.length} are shown: your coordinator has any earlier ones`}`;
  if (!form.dataset.edited) form.subject.value = form.subject.defaultValue = (leases[0] ?? lost[0])?.subject ?? "";
  renderIfChanged(getElement("where"), leases, () => (leases.length ? leases.map(renderAssignment) : [createElement("p", { className: "value unknown" }, "No assignment")]));
  const formRules = me.form.map((name) => me.predicates.find((rule) => rule.name === name && rule.writable)).filter(Boolean);
  if (renderIfChanged(getElement("claims"), formRules, (rules) => rules.map(renderClaimField))) restoreDraft();
  renderIfChanged(getElement("sent"), entries, () => entries.toReversed().map(renderOutboxEntry));
}

getElement("check-in").onclick = () => {
  for (const { subject, epoch } of serverState.leases.length ? serverState.leases : [{}]) enqueueRequest("/leases/check-in", { subject, epoch }, `Check-in${subject ? ` at ${subject}` : ""}.`);
};

// Once editing has started, the report keeps its subject even if the assignment changes.
form.oninput = () => {
  form.dataset.edited = "yes";
  saveJson(`draft ${token}`, Object.fromEntries(getFormFields().map((field) => [field.dataset.predicate ?? field.name, field[getValueProperty(field)]])));
};

function restoreDraft() {
  const draft = loadJson(`draft ${token}`);
  if (!draft) return;
  form.dataset.edited = "yes";
  getFormFields().forEach((field) => (field[getValueProperty(field)] = draft[field.dataset.predicate ?? field.name] ?? ""));
}

form.onsubmit = (event) => {
  event.preventDefault();
  const enteredSubject = form.subject.value.trim();
  const { subject, epoch } = [...serverState.leases, ...serverState.lost].find((lease) => lease.subject.toLowerCase() === enteredSubject.toLowerCase()) ?? { subject: enteredSubject };
  const claims = [...form.querySelectorAll("[data-predicate]")].filter((input) => input.value.trim()).map(({ dataset: { predicate, type }, value }) =>
    ({ predicate, value: type === "boolean" ? value === "true" : ["integer", "number"].includes(type) ? Number(value) : value.trim(), hedged: form.hedged.checked }));
  const note = form.note.value.trim() || undefined;
  if (!claims.length && !note) return form.note.focus();
  const id = crypto.getRandomValues(new Uint32Array(3)).join("-");
  enqueueRequest("/reports", { id, subject, epoch, claims, note });
  delete form.dataset.edited;
  localStorage.removeItem(`draft ${token}`);
  form.reset();
  renderPage();
};

navigator.serviceWorker?.register("worker.js");
navigator.storage?.persist?.();
addEventListener("online", syncWithServer);
setInterval(syncWithServer, SYNC_INTERVAL_MS);
renderPage();
syncWithServer();
