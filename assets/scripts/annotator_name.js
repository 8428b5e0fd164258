// Asks for a name where there is no sign-in. The tab keeps it, not the URL, so a shared link never passes it on.
const KEPT = "offvent-annotator";

export default function ({ data, parentElement, setStateValue }) {
  const root = parentElement.querySelector("div");
  if (root.shown === data.html) return;
  root.innerHTML = root.shown = data.html;
  const choose = (name) => {
    sessionStorage.setItem(KEPT, name);
    setStateValue("name", name);
  };
  const form = root.querySelector("form");
  if (!form) return root.querySelector("button").addEventListener("click", () => choose(""));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    choose(form.elements.annotator.value.trim().toWellFormed());
  });
  if (sessionStorage.getItem(KEPT)) choose(sessionStorage.getItem(KEPT));
  else form.elements.annotator.focus();
}
