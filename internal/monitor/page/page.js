// Fetches the page again, and carries over only what has changed, so that scroll, selection, focus and open details stay.

const refreshMs = 2000;
const patienceMs = 5000;

const lost = document.getElementById("lost");
const fresh = document.getElementById("fresh");
let lastAnswer = fresh.textContent;
let heldText = false; // some selected text was left as it was in this refresh

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

// Moving a node drops the selection and the focus inside it.
const isInUse = (node) => isSelected(node) || node.contains(document.activeElement);

function update(node, wanted) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data === wanted.data) return;
    if (isSelected(node)) heldText = true;
    else node.data = wanted.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    const setByReader = name === "open" || name === "data-outcome";
    if (!setByReader && !wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  updateChildren(node, wanted);
}

// Children are matched by data-key or id or, if they have neither, by their order among those of their kind.
function keyedChildren(parent) {
  const counts = new Map();
  return new Map(Array.from(parent.childNodes, (child) => {
    const kind = `${child.nodeName} ${child.dataset?.key ?? child.id}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    return [`${counts.get(kind)} ${kind}`, child];
  }));
}

function updateChildren(parent, wantedParent) {
  const present = keyedChildren(parent);
  const wanted = keyedChildren(wantedParent);
  for (const [key, child] of present) {
    if (!wanted.has(key)) child.remove();
  }
  let place = parent.firstChild;
  for (const [key, wantedChild] of wanted) {
    const child = present.get(key) ?? wantedChild;
    if (child !== wantedChild) update(child, wantedChild);
    // A child in use stays put: those in its way are brought behind it when their turn comes.
    if (child === place || (child.parentNode === parent && isAhead(place, child) && isInUse(child))) place = child.nextSibling;
    else parent.insertBefore(child, place);
  }
}

const isAhead = (place, child) => place !== null && Boolean(place.compareDocumentPosition(child) & Node.DOCUMENT_POSITION_FOLLOWING);

async function fetchPage() {
  const response = await fetch(location.pathname, { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(patienceMs) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok || !page.getElementById("verdict")) throw new Error("this is not the status page");
  return page;
}

function show(page) {
  heldText = false;
  update(document.querySelector("main"), page.querySelector("main"));
  document.title = page.title;
  lastAnswer = page.getElementById("fresh").textContent;
  fresh.textContent = heldText ? `${lastAnswer}; selected text is held still` : lastAnswer;
  lost.textContent = "";
}

function showLost() {
  if (lost.textContent) return;
  lost.textContent = `This page has lost the proxy, and keeps trying. Is binlogmend serve running? What you see is ${lastAnswer.replace("As", "as")}.`;
  document.title = "Lost the proxy · binlogmend";
}

async function refresh() {
  await fetchPage().then(show, showLost).finally(() => setTimeout(refresh, refreshMs));
}

// Over plain HTTP, only a page on localhost has navigator.clipboard.
async function copy(button) {
  const code = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.dataset.outcome = "Copied";
  } catch {
    getSelection().selectAllChildren(code);
    button.dataset.outcome = document.execCommand("copy") ? "Copied" : "Selected";
  }
  setTimeout(() => delete button.dataset.outcome, refreshMs);
}

document.addEventListener("click", (event) => {
  if (event.target.matches("button.copy")) copy(event.target);
});
setTimeout(refresh, refreshMs);
