// The server runs this afresh each time it checks the data. If it stops, as when a tablet loses its network, the page
// would go on giving the age that it last heard. The clock is read, since timers stop while a device sleeps.
let watched = null;
let due = 0;

const check = () => document.body.classList.toggle("ov-is-cut-off", Boolean(watched?.isConnected) && Date.now() > due);
// One timer serves every run, because Streamlit does not clean up between runs.
setInterval(check, 1000);

export default function ({ data, parentElement }) {
  watched = parentElement;
  due = Date.now() + 1000 * data.seconds;
  check();
}
