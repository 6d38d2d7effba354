// Keeps the feed's table current. Without this the page is the same, and only stands still.

const REST_MS = 1000;
const RETRY_MS = 5000;

const feed = /** @type {HTMLElement} */ (document.querySelector("#feed"));
const controls = /** @type {HTMLElement} */ (document.querySelector(".live"));
const [status, button] = controls.children;
let isPaused = false;

/** @param {string} state */
function say(state) {
  if (status.textContent !== state) status.textContent = state;
  controls.dataset.is = state;
}

/** A row must not move while someone is using it. */
function mustStandStill() {
  return isPaused || document.hidden || feed.querySelector("a:hover, :focus-visible") !== null;
}

async function refresh() {
  const query = new URLSearchParams(location.search);
  query.set("wait_after", feed.dataset.headSeq ?? "");
  const response = await fetch(`?${query}`);
  if (response.status === 401) location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.getElementById("feed");
  if (!fresh) throw new Error(`the feed answered ${response.status}`);
  if (mustStandStill() || fresh.dataset.headSeq === feed.dataset.headSeq) return;
  feed.dataset.headSeq = fresh.dataset.headSeq;
  feed.replaceChildren(...fresh.children);
}

button.addEventListener("click", () => {
  isPaused = !isPaused;
  button.textContent = isPaused ? "Resume" : "Pause";
  say(isPaused ? "Paused" : "Live");
});

async function follow() {
  try {
    if (!isPaused) say("Live");
    if (!mustStandStill()) await refresh();
    setTimeout(follow, REST_MS);
  } catch {
    if (!isPaused) say("Reconnecting");
    setTimeout(follow, RETRY_MS);
  }
}

controls.hidden = false;
follow();
