// Keeps a summary, escaped by the server, outside the app. The print style sheet shows it in place of the page.
export default function ({ data, parentElement }) {
  document.getElementById("ov-print")?.remove();
  const sheet = Object.assign(document.createElement("div"), { id: "ov-print", innerHTML: data });
  document.body.append(sheet);
  const button = Object.assign(document.createElement("button"), {
    className: "ov-button",
    textContent: "Print summary",
    onclick: () => window.print(),
  });
  parentElement.querySelector("div").replaceChildren(button);
  return () => sheet.remove();
}
