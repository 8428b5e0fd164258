// Draws a session into the page's template. Notes, names and comments only ever become text nodes.
const TAKING_KEYS = ["i", "o", "p"];

function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

class View {
  constructor(root) {
    this.root = root;
    this.rows = new Map([...root.querySelectorAll("[data-finding]")].map((row) => [row.dataset.finding, row]));
  }

  part(name) {
    return this.root.querySelector(`.an-${name}`);
  }

  write(name, text) {
    if (this.part(name).textContent !== text) this.part(name).textContent = text;
  }

  title(name) {
    return this.rows.get(name).dataset.title;
  }

  say(name, value) {
    return this.rows.get(name).querySelector(`[data-value="${value}"]`)?.dataset.phrase ?? "Not documented";
  }

  inOrder(names) {
    return [...this.rows.keys()].filter((name) => names.includes(name));
  }

  drawProgress(session) {
    const queued = [...session.queue.values()].filter((row) => row.due);
    const count = (status) => queued.filter((row) => row.status === status).length;
    const skipped = count("skipped") ? `, ${count("skipped")} skipped` : "";
    const partial = count("partial") ? `, ${count("partial")} open for a new finding` : "";
    this.write("count", `${count("labelled").toLocaleString("en")} of ${queued.length.toLocaleString("en")} done${skipped}${partial}`);
    Object.assign(this.part("bar"), { max: queued.length || 1, value: count("labelled") });
    const report = Outbox.report();
    const editing = session.changed && { state: "editing", words: "This note is saved when you press Enter, or kept as it is if you move on" };
    const settled = editing || report || { state: "saved", words: "✓ All saved" };
    const { state, words } = report && report.state !== "foreign" ? report : settled;
    this.write("saving", words);
    this.part("saving").dataset.state = state;
  }

  draw(session, { selected, hint }) {
    const { sheet } = session;
    this.drawProgress(session);
    this.part("work").hidden = !sheet;
    this.part("rest").hidden = Boolean(sheet);
    this.root.dataset.note = sheet?.id ?? "";
    if (!sheet) return this.drawRest(session);
    const { draft } = session;
    const status = session.status(session.note);
    const done = sheet.others ? "adjudicated" : "labelled";
    const lacking = status === "partial" ? session.leftOpen(session.own(session.note)) : [];
    const partial = `Not yet ${done} for ${lacking.map((name) => this.title(name)).join(", ")}`;
    const said = { cleared: `Not yet ${done}`, partial, skipped: "Skipped", labelled: `You have ${done} it` }[status];
    const blind = sheet.split === "test" ? "Test note, labelled blind" : "Development note";
    this.part("tags").replaceChildren(
      element("b", {}, sheet.id),
      element("span", { class: "ov-chip" }, blind),
      element("span", { class: "ov-chip" }, status === "labelled" && session.changed ? "Changed: Enter saves it" : said),
      draft.prefill ? element("span", { class: "ov-chip ov-flag" }, `Filled in by ${draft.prefill.reader}: check it`) : "",
      draft.flagged ? element("span", { class: "ov-chip ov-flag" }, `⚑ ${draft.comment || "Flagged"}`) : "",
    );
    this.drawText(sheet, draft, selected);
    this.drawFindings(sheet, draft, status === "labelled" || status === "partial", lacking);
    this.drawOthers(sheet, draft);
    this.write("hint", hint);
  }

  drawRest(session) {
    const due = session.order.filter((note) => session.isDue(note)).length;
    const left = session.leftOver().length;
    let lines = ["You have labelled every note.", "← goes back through them. Final labels are scored on the Reader quality page."];
    if (session.note !== null) lines = ["Waiting for the next note…", "It comes as soon as the server answers."];
    else if (due) lines = [`${counted(due, "note")} to do.`, "Enter opens the next."];
    else if (session.role === "adjudicator") {
      lines = ["No disagreement or flag is waiting.", left ? `Enter reviews the other ${counted(left, "note")}.` : lines[1]];
    } else if (session.order.some((note) => session.status(note) === "partial")) {
      lines = [`${counted(left, "note")} still open, since the project has a new finding.`, "Enter opens the first."];
    } else if (left) lines = [`Only ${counted(left, "skipped note")} left.`, "Enter opens the first."];
    this.write("rest-title", lines[0]);
    this.write("rest-text", lines[1]);
  }

  drawText(sheet, draft, selected) {
    const spans = Object.entries(draft.spans).flatMap(([name, found]) => found.map((span) => [name, ...span]));
    for (const save of sheet.others ?? []) {
      for (const name of draft.open) spans.push(...(save.spans[name] ?? []).map((span) => [name, ...span]));
    }
    const drawn = JSON.stringify([sheet.id, spans, selected]);
    // Drawing again would end a selection that is being dragged.
    if (this.drawn === drawn) return;
    if (this.drawnNote !== sheet.id) this.part("text").scrollTop = 0;
    Object.assign(this, { drawn, drawnNote: sheet.id });
    const characters = [...sheet.text];
    const edges = [0, characters.length, ...spans.flatMap((span) => span.slice(1)), ...(selected ?? [])];
    const cuts = [...new Set(edges)].sort((a, b) => a - b);
    const pieces = cuts.slice(1).map((end, index) => {
      const start = cuts[index];
      const text = characters.slice(start, end).join("");
      const names = [...new Set(spans.filter((span) => span[1] <= start && end <= span[2]).map(([name]) => name))];
      if (selected && selected[0] <= start && end <= selected[1]) return element("mark", { class: "an-selected" }, text);
      if (!names.length) return text;
      const title = names.map((name) => this.title(name)).join(", ");
      return element("mark", { class: `ov-${this.rows.get(names[0]).dataset.category}`, title }, text);
    });
    this.part("text").replaceChildren(...pieces);
    this.part("selected")?.scrollIntoView({ block: "nearest" });
  }

  drawFindings(sheet, draft, isLabelled, lacking) {
    const characters = [...sheet.text];
    for (const [name, row] of this.rows) {
      const value = draft.labels[name];
      const open = draft.open.includes(name);
      for (const button of row.querySelectorAll("[data-value]")) button.ariaPressed = button.dataset.value === value;
      const quotes = (draft.spans[name] ?? []).map((span) => `“${characters.slice(...span).join("")}”`).join(" ");
      const absent = lacking.includes(name) ? "(not yet labelled)" : isLabelled ? "(not documented)" : "";
      const present = value === CANNOT_TELL ? "(cannot tell)" : quotes || (draft.implied.includes(name) ? "(set by another label)" : "");
      const state = row.querySelector(".an-state");
      state.textContent = open ? "to decide" : value ? present : absent;
      state.title = quotes;
      row.className = `an-row ${open ? "an-open" : value ? "an-set" : ""} ${draft.active === name ? "an-active" : ""}`;
    }
  }

  drawOthers(sheet, draft) {
    const others = sheet.others ?? [];
    const said = annotations(sheet);
    const [first] = this.inOrder(draft.open);
    const rows = this.inOrder(disputes(sheet)).map((name) => {
      const cells = said.map((save, index) => {
        const key = name === first && TAKING_KEYS[index] ? element("kbd", {}, TAKING_KEYS[index]) : "";
        const pressed = !draft.open.includes(name) && draft.labels[name] === save.labels[name];
        const attributes = { "data-take": `${name} ${index}`, "aria-pressed": pressed };
        return element("td", {}, element("button", attributes, key, this.say(name, save.labels[name])));
      });
      return element("tr", name === first ? { class: "an-open" } : {}, element("th", { scope: "row" }, this.title(name)), ...cells);
    });
    const heads = ["They differ on", ...said.map((save) => save.by)].map((name) => element("th", { scope: "col" }, name));
    const remarks = others.flatMap((save) => {
      const did = save.status === "skipped" ? "skipped it" : save.role === "adjudicator" ? "adjudicated it" : "";
      const words = [did, save.flagged ? `⚑ ${save.comment || "flagged it"}` : save.comment].filter(Boolean);
      return words.length ? [element("p", {}, element("b", {}, save.by), ` ${words.join(" · ")}`)] : [];
    });
    const names = said.map((save) => save.by).join(" and ");
    const alike = said.length > 1 ? `${names} agree.` : said.length ? `Only ${names} has labelled it.` : "Nobody has labelled it.";
    const table = element("table", { class: "ov-table" }, element("tr", {}, ...heads), ...rows);
    this.part("others").hidden = !sheet.others;
    this.part("others").replaceChildren(rows.length ? table : element("p", {}, alike), ...remarks);
  }
}
