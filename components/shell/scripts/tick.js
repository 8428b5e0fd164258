// Runs its fragment again every `data.seconds`, but never while the server is answering something else.
// A run carries the address as it was, so one that is sent between a click and its answer would undo the click.
const SHORTEST_WAIT_MS = 500;
// Many clicks ask nothing of the server, and are never answered.
const LONGEST_WAIT_MS = 5000;

const app = document.querySelector("[data-test-script-state]");
const isRunning = () => app.dataset.testScriptState !== "notRunning";
let actedAt = -Infinity;
let wait = 0;
let isTicking = false;

function noteAction() {
  actedAt = performance.now();
  wait = LONGEST_WAIT_MS;
}

// The answer to an earlier tick is not the answer to the action.
function noteAnswer() {
  if (isTicking) isTicking = isRunning();
  else wait = SHORTEST_WAIT_MS;
}

for (const type of ["pointerup", "click", "popstate"]) addEventListener(type, noteAction, true);
addEventListener("keydown", ({ key }) => /^(Enter|Tab|Arrow|Page|Home|End)/.test(key) && noteAction(), true);
new MutationObserver(noteAnswer).observe(app, { attributeFilter: ["data-test-script-state"] });

export default function ({ data, parentElement, setTriggerValue }) {
  let due;
  function tickAfter(ms) {
    // Streamlit may call this script again without cleaning up.
    clearTimeout(parentElement.timer);
    parentElement.timer = setTimeout(tick, ms);
  }
  function begin() {
    due = performance.now() + 1000 * data.seconds;
    tickAfter(1000 * data.seconds);
  }
  function tick() {
    // Someone who never stops clicking or scrolling must still get new data.
    const isLate = performance.now() > due + LONGEST_WAIT_MS;
    if (isRunning() || performance.now() < actedAt + (isLate ? SHORTEST_WAIT_MS : wait)) return tickAfter(250);
    begin();
    isTicking = true;
    setTriggerValue("tick", Date.now());
  }
  begin();
  return () => clearTimeout(parentElement.timer);
}
