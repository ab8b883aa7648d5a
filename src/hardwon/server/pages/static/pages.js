// Every page works without this file. It adds shortcuts, live events, and protection for unsaved edits.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// The cookie counts only with a key in the address. This port's storage has it for typed addresses.
try {
  const { sessionKey, retry } = document.body.dataset;
  if (sessionKey) localStorage.setItem("key", sessionKey);
  const [address, key] = [new URL(location), localStorage.getItem("key")];
  const hasKey = key === address.searchParams.get("key");
  if (retry && key && (!hasKey || retry === "cross-site")) {
    address.searchParams.set("key", key);
    if (hasKey) address.hash = ""; // Or the browser would only scroll.
    document.body.hidden = true;
    location.replace(address);
  }
  // Another tab may have signed in again since this page came.
  addEventListener("submit", ({ target: form }) => {
    const [to, newest] = [new URL(form.action), localStorage.getItem("key")];
    if (!newest || !to.searchParams.has("key")) return;
    to.searchParams.set("key", newest);
    form.action = to;
  });
} catch {} // Storage is switched off.

// A screen reader announces a status when it changes, and not when it comes with the page.
for (const toast of all(".toast")) {
  const said = toast.querySelector("[role=status]");
  setTimeout(() => said.replaceChildren(said.textContent), 200);
  toast.querySelector(":scope > button").addEventListener("click", () => toast.remove());
}

// A diagram that is wider than the screen has its first step in the middle.
for (const canvas of all(".canvas")) canvas.scrollLeft = (canvas.scrollWidth - canvas.clientWidth) / 2;

// Two presses this close together count as one. A page's clock starts when the form before it was sent.
const DOUBLE_PRESS_MS = 500;
let decidedAt = document.querySelector(".answered") ? 0 : -Infinity;
const isEcho = (event) => event.timeStamp - decidedAt < DOUBLE_PRESS_MS;

let sending = null;
addEventListener("submit", (event) => {
  if (event.target.method === "post") {
    if (decidedAt > 0 && isEcho(event)) return event.preventDefault();
    decidedAt = event.timeStamp;
  }
  sending = event.target;
});
addEventListener("beforeunload", (event) => {
  const edited = (area) => area.value !== area.defaultValue && area.closest("details")?.open !== false;
  if (all("textarea").some((area) => area.form !== sending && edited(area))) event.preventDefault();
  sending = null;
});

addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest(".actions button")) return event.preventDefault();
  const form = event.target.closest(".actions > details > summary")?.nextElementSibling;
  if (form) setTimeout(() => form.querySelector("textarea, input[type=text]")?.focus());
});

addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (key === "Escape") {
    const open = target.closest(".actions > details[open]");
    if (!open) return document.querySelector(".toast")?.remove();
    open.open = false;
    open.querySelector("summary").focus();
  } else if (key === "Enter" && (event.ctrlKey || event.metaKey) && target.matches("textarea")) {
    target.form?.querySelector("button").click();
  } else if (!(event.ctrlKey || event.metaKey || event.altKey || target.matches("input, textarea, select"))) {
    reviewKey(event);
  }
});

// Letters act only on the card that has the focus and is in view. A key held down decides once.
function reviewKey(event) {
  const cards = all(".held");
  const card = event.target.closest(".held");
  const key = event.key.toLowerCase();
  if (key === "u") {
    if (!event.repeat && !isEcho(event)) document.querySelector(".toast [data-key]")?.click();
  } else if (key === "j" || key === "k") {
    const next = card ? cards[cards.indexOf(card) + (key === "j" ? 1 : -1)] : cards[0];
    next?.focus({ preventScroll: true });
    next?.scrollIntoView();
  } else if (card && !event.repeat && !card.querySelector(".actions > details[open]")) {
    const control = all("[data-key]", card).find((each) => each.dataset.key === key);
    if (!control) return;
    event.preventDefault();
    if (control.matches("button") && isEcho(event)) return;
    const { top, bottom } = card.getBoundingClientRect();
    if (bottom > 120 && top < innerHeight - 120) control.click();
    else card.scrollIntoView();
  }
}

const problem = document.querySelector("[role=alert]");
const first = location.hash ? all(".held").find((card) => `#${card.id}` === location.hash) : all(".held")[0];
(problem ?? first)?.focus({ preventScroll: true });

for (const log of all("[data-events]")) {
  const source = new EventSource(log.dataset.events);
  const offline = document.getElementById("offline");
  // The server closes after each answer, which is an error too. Two in a row mean that it is gone.
  let answered = false;
  const shown = {};
  source.addEventListener("open", () => (offline.hidden = answered = true));
  source.addEventListener("error", async () => {
    offline.hidden = answered;
    answered = false;
    if (source.readyState !== EventSource.CLOSED) return;
    const answer = await fetch(location.href, { method: "HEAD" }).catch(() => null);
    if (answer?.status === 401) location.reload(); // Signed out, so the page goes too.
  });
  source.addEventListener("rows", (event) => {
    const following = log.getBoundingClientRect().bottom <= innerHeight + 40 && scrollY > 0;
    log.insertAdjacentHTML("beforeend", event.data); // The server has escaped it.
    if (following) log.lastElementChild.scrollIntoView({ block: "nearest" });
  });
  source.addEventListener("state", (event) => {
    const fresh = new DOMParser().parseFromString(event.data, "text/html");
    for (const part of all("[data-live]", fresh)) {
      if (shown[part.id] === part.innerHTML) continue;
      shown[part.id] = part.innerHTML;
      document.getElementById(part.id).replaceChildren(...part.childNodes);
    }
  });
  source.addEventListener("end", () => source.close());
  addEventListener("pageshow", (event) => event.persisted && location.reload());
}
