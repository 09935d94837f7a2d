// Renders the graph elements embedded in the page, and updates them when live.js refreshes the page.

const FACT_LAYOUT = { width: 200, height: 26, column: 240, row: 33 };
const MAX_COLUMN_LENGTH = 14;
const SUBJECT_GAP = 50;

const canvas = document.getElementById("canvas");
const panel = document.getElementById("panel");
const getGraphData = () => document.getElementById("elements").dataset;

const getVerticalOffset = (edge) => edge.target().position("y") - edge.source().position("y");

function buildStylesheet() {
  const createRule = (selector, style) => ({ selector, style });
  const createStatusRule = (statuses, lineColor, fillColor, overrides) =>
    createRule(statuses.map((status) => `node[status="${status}"]`).join(), {
      "border-color": resolveColor(lineColor), "background-color": resolveColor(fillColor), ...overrides,
    });
  const createEdgeRule = (kind, lineColor, overrides) =>
    createRule(`edge[kind="${kind}"]`, {
      "line-color": resolveColor(lineColor), "target-arrow-color": resolveColor(lineColor), "target-arrow-shape": "triangle", ...overrides,
    });
  return [
    createRule("node", {
      label: (node) => (node.data("truncated") ? "+ " : "") + node.data("label"),
      shape: "round-rectangle", width: FACT_LAYOUT.width, height: FACT_LAYOUT.height,
      color: resolveColor("text"), "background-color": resolveColor("surface"), "border-width": 1.5, "border-color": resolveColor("edge"),
      "font-family": getComputedStyle(canvas).fontFamily, "font-size": 12.5,
      "text-valign": "center", "text-wrap": "ellipsis", "text-max-width": FACT_LAYOUT.width - 14,
    }),
    createRule('node[kind="agent"], node[kind="feed"]', { width: 130, "text-max-width": 112, "font-weight": 600 }),
    createRule('node[kind="agent"]', { "border-color": resolveColor("accent"), "background-color": resolveColor("accent-wash") }),
    createRule('node[kind="feed"]', { shape: "tag", "border-color": resolveColor("muted") }),
    createRule('node[kind="subject"]', { "background-color": resolveColor("sunken"), "border-color": resolveColor("line"), "font-weight": 600 }),
    createRule("node:parent", { "text-valign": "top", "text-margin-y": -3, padding: 8 }),
    createStatusRule(["active"], "green", "green-wash"),
    createStatusRule(["stale"], "amber", "green-wash", { "border-style": "double", "border-width": 4 }),
    createStatusRule(["superseded"], "edge", "surface", { color: resolveColor("muted") }),
    createStatusRule(["quarantined"], "amber", "amber-wash", { "border-style": "dashed" }),
    createStatusRule(["retracted", "rejected", "refused"], "muted", "sunken", { color: resolveColor("muted"), "border-style": "dotted" }),
    createStatusRule(["revoked"], "red", "red-wash", { color: resolveColor("red"), "border-style": "dotted" }),
    createRule("edge", { width: 1.5, "curve-style": "bezier", "arrow-scale": 0.9 }),
    createEdgeRule("origin", "muted", { width: 1, opacity: 0.16, "target-arrow-shape": "none" }),
    createEdgeRule("supports", "accent"),
    createEdgeRule("link", "text"),
    createEdgeRule("contradicts", "amber", { "line-style": "dashed" }),
    // Curve the edges within one column, because a straight edge would cross the facts in between.
    createRule("edge.beside", { "curve-style": "unbundled-bezier", "control-point-distances": (edge) => -24 * Math.sign(getVerticalOffset(edge)), "edge-distances": "endpoints", "source-endpoint": "50% 0", "target-endpoint": "50% 0" }),
    createRule("edge.rightwards", { "source-endpoint": "50% 0", "target-endpoint": "-50% 0" }),
    createRule("edge.highlighted", { width: 2, opacity: 1 }),
    createRule("node.highlighted", { "underlay-color": resolveColor("accent"), "underlay-opacity": 0.3, "underlay-padding": 4 }),
    createRule("node.highlighted.blast", { "underlay-color": resolveColor("red") }),
    createRule("node.dim", { opacity: 0.35 }),
    createRule("edge.dim", { opacity: 0.06 }),
  ];
}

const cy = cytoscape({ container: canvas, style: buildStylesheet(), maxZoom: 1.3, minZoom: 0.2, autoungrabify: true, autounselectify: true });

// Layout: sources on the left, and one box per subject, in which each fact is to the right of the facts that it cites.

function splitIntoColumns(facts) {
  const depthById = new Map();
  const levels = [];
  for (const fact of facts) {
    const cited = fact.incomers('edge[kind="supports"]').sources().intersection(facts);
    depthById.set(fact.id(), Math.max(0, ...cited.map((citedFact) => depthById.get(citedFact.id()) + 1)));
    (levels[depthById.get(fact.id())] ??= []).push(fact);
  }
  // Stack a chain of more than three levels vertically, because it would be too wide to read.
  const columns = levels.length > 3 ? [levels.flat()] : levels;
  return columns.flatMap((column) =>
    Array.from({ length: Math.ceil(column.length / MAX_COLUMN_LENGTH) }, (_, index) => column.slice(index * MAX_COLUMN_LENGTH, (index + 1) * MAX_COLUMN_LENGTH)));
}

function layOutGraph() {
  const sortByOrder = (nodes) => nodes.sort((a, b) => a.data("order") - b.data("order"));
  const boxes = sortByOrder(cy.nodes('[kind="subject"]')).map((box) => (box.isParent() ? splitIntoColumns(sortByOrder(box.children())) : [[box]]));
  const getBoxHeight = (columns) => Math.max(...columns.map((column) => column.length)) * FACT_LAYOUT.row + SUBJECT_GAP;
  const area = boxes.reduce((sum, columns) => sum + getBoxHeight(columns) * columns.length * FACT_LAYOUT.column, 0);
  const maxHeight = Math.sqrt((area * canvas.clientHeight) / canvas.clientWidth) * 1.25;
  let [x, y, width, bottom] = [0, 0, 0, 0];
  for (const columns of boxes) {
    if (y && y + getBoxHeight(columns) > maxHeight) [x, y, width] = [x + width, 0, 0];
    columns.forEach((column, columnIndex) => column.forEach((node, rowIndex) => node.position({ x: x + columnIndex * FACT_LAYOUT.column, y: y + rowIndex * FACT_LAYOUT.row })));
    [y, width] = [y + getBoxHeight(columns), Math.max(width, columns.length * FACT_LAYOUT.column)];
    bottom = Math.max(bottom, y - SUBJECT_GAP - FACT_LAYOUT.row);
  }
  const origins = [...sortByOrder(cy.nodes('[kind="feed"]')), ...sortByOrder(cy.nodes('[kind="agent"]'))];
  const rowSpacing = Math.max(FACT_LAYOUT.row, bottom / origins.length);
  origins.forEach((node, index) => node.position({ x: -FACT_LAYOUT.column - 20, y: (bottom - rowSpacing * (origins.length - 1)) / 2 + index * rowSpacing }));
  cy.edges().forEach((edge) => {
    const horizontalOffset = edge.target().position("x") - edge.source().position("x");
    edge.toggleClass("rightwards", horizontalOffset > 10).toggleClass("beside", Math.abs(horizontalOffset) <= 10);
  });
  if (!hasUserMovedViewport) cy.fit(undefined, 16);
}

let renderedJson, selectedNode, loadedPanelUrl, hasUserMovedViewport;

function renderGraph() {
  if (renderedJson === getGraphData().json) return;
  renderedJson = getGraphData().json;
  const elements = JSON.parse(renderedJson);
  const expectedIds = new Set(elements.map(({ id }) => id));
  cy.batch(() => {
    cy.elements().filter((element) => !expectedIds.has(element.id())).remove();
    elements.forEach((data, order) => {
      const existingElement = cy.getElementById(data.id);
      existingElement.nonempty() ? existingElement.data({ ...data, order }) : cy.add({ data: { ...data, order } });
    });
  });
  layOutGraph();
  // A node that a rewind has removed and added again is a new element.
  if (selectedNode?.removed() && cy.getElementById(selectedNode.id()).nonempty()) selectedNode = cy.getElementById(selectedNode.id());
  updateHighlight();
}

// Highlighting of a fact's provenance or a revocation's blast radius

function findReachable(start, getNeighbors) {
  let nodes = start;
  for (let size = 0; size < nodes.length; ) [size, nodes] = [nodes.length, nodes.union(getNeighbors(nodes))];
  return nodes;
}

function getProvenanceNodes(node) {
  if (node.data("kind") !== "fact") return node.closedNeighborhood();
  const ancestors = findReachable(node, (nodes) => nodes.incomers('edge[kind="supports"], edge[kind="origin"]').sources());
  const descendants = findReachable(node, (nodes) => nodes.outgoers('edge[kind="supports"]').targets());
  return ancestors.union(descendants).union(node.connectedEdges('[kind="contradicts"]').connectedNodes()).nodes();
}

function updateHighlight() {
  cy.elements().removeClass("highlighted dim blast");
  if (!selectedNode?.inside()) return;
  const blastRadiusIds = panel.querySelector("[data-highlighted-ids]")?.dataset.highlightedIds.split(" ");
  const nodes = blastRadiusIds ? cy.nodes().filter((node) => blastRadiusIds.includes(node.id())).union(selectedNode).addClass("blast") : getProvenanceNodes(selectedNode).nodes();
  const highlighted = nodes.union(nodes.edgesWith(nodes)).addClass("highlighted");
  cy.elements().difference(highlighted).difference(":parent").addClass("dim");
}

// Morph the panel, which keeps a preview or a form in use. Those do not carry over to another node or another time.
function loadDetailPanel() {
  const url = new URL(selectedNode.data("panel"), location);
  for (const [name, value] of new URLSearchParams(getGraphData().timeQuery)) url.searchParams.set(name, value);
  if (url.href !== loadedPanelUrl) panel.replaceChildren();
  loadedPanelUrl = url.href;
  htmx.ajax("GET", url.href, { source: panel, target: panel, swap: "morph:innerHTML" });
}

function selectNode(node) {
  selectedNode = node;
  loadDetailPanel();
  updateHighlight();
}

cy.on("tap", "node", ({ target }) => (target.data("focus") ? location.assign(target.data("focus")) : selectNode(target)));
cy.on("tap", ({ target }) => target === cy && cy.elements().removeClass("highlighted dim blast"));
cy.on("dragpan scrollzoom pinchzoom", () => (hasUserMovedViewport = true));
cy.on("resize", layOutGraph);
cy.on("mouseover mouseout", "node", ({ type, target }) => {
  canvas.title = type === "mouseover" ? target.data("label") : "";
  canvas.style.cursor = type === "mouseover" ? "pointer" : "";
});

panel.addEventListener("htmx:configRequest", ({ detail }) => {
  if (detail.target.id === "preview") detail.parameters.drawn = cy.nodes('[kind="fact"]').map((node) => node.id()).join(" ");
});
panel.addEventListener("htmx:afterSettle", ({ target }) => {
  updateHighlight();
  if (target.id === "preview") target.scrollIntoView({ block: "nearest" });
});
addPageRefreshListener(() => {
  renderGraph();
  if (selectedNode) loadDetailPanel();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => cy.style(buildStylesheet()));

renderGraph();
if (cy.getElementById(getGraphData().selected).nonempty()) selectNode(cy.getElementById(getGraphData().selected));
