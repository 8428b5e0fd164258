const plots = [...document.querySelectorAll(".plot > script")].map((source) =>
  Plotly.newPlot(source.parentElement.appendChild(document.createElement("div")), JSON.parse(source.textContent)),
);
// Plotly misplaces axis titles if it measures a page that is already shrunk.
Promise.all(plots).then(() => document.body.classList.add("drawn"));

let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  for (const table of folded) table.open = true;
});
addEventListener("afterprint", () => {
  for (const table of folded) table.open = false;
});
