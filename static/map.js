// Renders the tenant's basemap and subject markers, without a tile server.

const MAX_LABELS = 120;
const MIN_STREET_LABEL_ZOOM = 17;

const getMapConfig = () => document.getElementById("map-sources").dataset;
const map = L.map("map", { preferCanvas: true, maxZoom: 20, zoomSnap: 0.25 }).setView([0, 0], 1);
const [markers, labels] = [L.featureGroup().addTo(map), L.layerGroup().addTo(map)];
let [subjectLocations, basemapLayer, renderedJson, hasFittedBounds] = [[], null, "", false];

map.attributionControl.setPrefix(getMapConfig().osm ? "© OpenStreetMap contributors, ODbL" : "");
L.control.scale({ imperial: false }).addTo(map);

// Leaflet interprets a string as HTML, so wrap `text` in an element.
const createTextElement = (text) => Object.assign(document.createElement("span"), { textContent: text });
const formatLabel = ([subject, , , , holder, welfare]) =>
  [subject, holder, { amber: "▲ overdue", red: "■ silent" }[welfare]].filter(Boolean).join(" ");

function openSubject([name]) {
  const query = new URLSearchParams({ name });
  if (getMapConfig().past) location = `${getMapConfig().past}&${query}`;
  else htmx.ajax("GET", `${getMapConfig().panel}?${query}`, { target: "#side" });
}

function renderMarkers() {
  const createMarkerStyle = (strokeColor, fillColor, radius) => ({ color: resolveColor(strokeColor), fillColor: resolveColor(fillColor), fillOpacity: 1, radius, weight: 2 });
  const unassignedStyle = subjectLocations.length > 500 ? { ...createMarkerStyle("muted", "surface", 2.5), weight: 1 } : createMarkerStyle("text", "surface", 5);
  const markerStyles = { grave: createMarkerStyle("red", "red", 9), held: createMarkerStyle("accent", "accent", 7), free: unassignedStyle, finished: createMarkerStyle("muted", "muted", 2.5) };
  const welfareStyles = { amber: { color: resolveColor("amber"), weight: 4 }, red: { color: resolveColor("red"), weight: 4 } };
  markers.clearLayers();
  for (const subjectLocation of subjectLocations) {
    L.circleMarker([subjectLocation[1], subjectLocation[2]], { ...markerStyles[subjectLocation[3]], ...welfareStyles[subjectLocation[5]] }).bindTooltip(() => createTextElement(formatLabel(subjectLocation))).on("click", () => openSubject(subjectLocation)).addTo(markers);
  }
  renderLabels();
}

// Add labels in priority order, skipping any that would overlap an earlier one.
function renderLabels() {
  const [viewBounds, labelBounds] = [map.getBounds(), []];
  const addLabel = (position, text, options) => {
    const { x, y } = map.latLngToContainerPoint(position);
    const box = L.bounds([x, y - 10], [x + 20 + text.length * 7, y + 10]);
    if (labelBounds.length >= MAX_LABELS || !viewBounds.contains(position) || labelBounds.some((bounds) => bounds.intersects(box))) return;
    labelBounds.push(box);
    labels.addLayer(L.tooltip(position, { permanent: true, direction: "right", ...options }).setContent(createTextElement(text)));
  };
  labels.clearLayers();
  const visibleLocations = subjectLocations.filter(([, lat, lon]) => viewBounds.contains([lat, lon])).reverse();
  for (const subjectLocation of visibleLocations) {
    if (visibleLocations.length <= MAX_LABELS || subjectLocation[4] || subjectLocation[3] === "grave") addLabel(L.latLng(subjectLocation[1], subjectLocation[2]), formatLabel(subjectLocation), { offset: [3, 0] });
  }
  if (map.getZoom() < MIN_STREET_LABEL_ZOOM) return;
  const streetsByName = new Map(basemapLayer?.getLayers().filter((way) => way.feature.properties.name && way.getBounds && viewBounds.contains(way.getBounds().getCenter())).map((way) => [way.feature.properties.name, way]));
  streetsByName.forEach((way, name) => addLabel(way.getBounds().getCenter(), String(name), { opacity: 0.7, className: "street" }));
}

// One request is in flight at a time, and the updates that arrive meanwhile cause one more. Only another address, from
// the time slider, replaces it.
let currentRequest;

async function fetchSubjectLocations() {
  const address = getMapConfig().places;
  const isUpdate = currentRequest?.address === address;
  if (isUpdate && currentRequest.isInFlight) return void (currentRequest.isOutdated = true);
  currentRequest?.controller.abort();
  const request = (currentRequest = { address, isInFlight: true, controller: new AbortController() });
  const text = await fetch(address, { signal: request.controller.signal, headers: isUpdate ? { "X-Live-Update": "1" } : {} })
    .then((response) => response.ok && !response.redirected && response.text())
    .catch(() => null);
  if (request !== currentRequest) return;
  request.isInFlight = false;
  if (request.isOutdated) fetchSubjectLocations();
  if (text !== renderedJson) showSubjectLocations(text);
}

function showSubjectLocations(text) {
  if (!text) {
    [subjectLocations, renderedJson] = [[], ""];
    document.getElementById("placed").textContent = "The subjects could not be fetched, so none is shown.";
    return renderMarkers();
  }
  const payload = JSON.parse((renderedJson = text));
  subjectLocations = payload.places;
  document.getElementById("placed").textContent = `${subjectLocations.length.toLocaleString()} of ${payload.subjects.toLocaleString()} subjects have a place.`;
  if (!hasFittedBounds && subjectLocations.length) hasFittedBounds = map.fitBounds(subjectLocations.map(([, lat, lon]) => [lat, lon]), { padding: [20, 20], maxZoom: 18, animate: false });
  renderMarkers();
}

function createBasemapStyle() {
  const [roadStyle, buildingStyle] = [{ color: resolveColor("edge"), weight: 2.5 }, { stroke: false, fillColor: resolveColor("line"), fillOpacity: 1 }];
  return ({ geometry }) => (geometry.type.includes("Polygon") ? buildingStyle : roadStyle);
}

async function fetchBasemap() {
  map.createPane("streets").style.zIndex = 300;
  basemapLayer = L.geoJSON(await (await fetch(getMapConfig().streets)).json(), { style: createBasemapStyle(), interactive: false, pane: "streets" }).addTo(map);
  if (!hasFittedBounds) map.fitBounds(basemapLayer.getBounds(), { animate: false });
}

map.on("moveend", renderLabels);
document.addEventListener("htmx:afterRequest", ({ detail }) => detail.elt.id === "page" && fetchSubjectLocations());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => (basemapLayer?.setStyle(createBasemapStyle()), renderMarkers()));

fetchSubjectLocations();
if (getMapConfig().streets) fetchBasemap();
