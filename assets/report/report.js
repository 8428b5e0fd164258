for (const source of document.querySelectorAll(".plot > script")) {
  const figure = JSON.parse(source.textContent);
  Plotly.newPlot(source.parentElement.appendChild(document.createElement("div")), figure);
}

let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  for (const table of folded) table.open = true;
});
addEventListener("afterprint", () => {
  for (const table of folded) table.open = false;
});
