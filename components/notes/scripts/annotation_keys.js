// Turns keys, clicks and selections into edits of a session. Sessions outlive the page, with what they have not sent.
const POLL_MS = 10000;
const RESTING_HINT = "Press the key of each finding in the note, then Enter. The others are saved as not documented.";
const sessions = new Map();

class Editor {
  constructor(root, session) {
    Object.assign(this, { root, session, view: new View(root), selected: null, unsure: false, hint: "" });
    this.valueKeys = new Map([...root.querySelectorAll("[data-key]")].map((button) => [button.dataset.key, button]));
    this.commands = {
      enter: () => this.finish(),
      k: () => this.skip(),
      arrowleft: () => session.step(-1),
      backspace: () => session.step(-1),
      arrowright: () => session.step(1),
      u: () => this.undo(),
      g: () => this.toggleGuide(),
      m: () => this.ask("comment"),
      "/": () => this.ask("find"),
      "?": () => this.doubt(),
      escape: () => this.letGo(),
      arrowdown: () => this.view.part("text").scrollBy(0, 120),
      arrowup: () => this.view.part("text").scrollBy(0, -120),
      pagedown: () => this.view.part("guide").scrollBy(0, 240),
      pageup: () => this.view.part("guide").scrollBy(0, -240),
      ...Object.fromEntries(TAKING_KEYS.map((key, index) => [key, () => this.take(null, index)])),
    };
    session.outbox.root = root;
    this.listening = new AbortController();
    // Streamlit may call a component's clean-up while it is still shown, so the editor sees for itself when it is gone.
    const whileShown = (handle) => (event) => (root.isConnected ? handle(event) : this.close());
    const on = (target, type, handle, capture = false) =>
      target.addEventListener(type, whileShown(handle), { signal: this.listening.signal, capture });
    // Captured, or Streamlit would take R and C for its own shortcuts.
    on(window, "keydown", (event) => this.onKey(event), true);
    on(window, "focus", () => session.sync(true));
    on(window, "beforeunload", (event) => session.changed && event.preventDefault());
    on(window, "pagehide", () => session.keep());
    on(window, "pointerup", () => this.onSelection(true));
    on(root, "click", (event) => this.onClick(event));
    on(root, "mousedown", (event) => event.target.closest("button") && event.preventDefault());
    on(this.view.part("find"), "input", () => this.find(0));
    on(this.view.part("comment"), "input", () => this.typeComment());
    this.timer = setInterval(whileShown(() => this.tick()), 500);
  }

  close() {
    this.listening.abort();
    clearInterval(this.timer);
    // The courier takes over, unless the same editor has been drawn again.
    if (this.session.outbox.root !== this.root) return;
    this.session.keep();
    this.session.outbox.root = null;
  }

  tick() {
    const { session } = this;
    session.retry();
    this.dismissOutage();
    if (session.note === null && !document.hidden && Date.now() - session.asked.at > POLL_MS) session.sync(true);
    this.view.drawProgress(session);
  }

  // Streamlit's dialog about a lost connection would take the keys. The editor says so itself, and works on.
  dismissOutage() {
    const dialog = [...document.querySelectorAll("[role=dialog]")].find((found) => found.textContent.includes("Connection error"));
    dialog?.querySelector("[aria-label=Close]")?.click();
    return Boolean(dialog);
  }

  draw() {
    const { session, view } = this;
    const [open] = session.sheet ? view.inOrder(session.draft.open) : [];
    const deciding = open && `Decide ${view.title(open).toLowerCase()}: take an answer with its key, or give your own.`;
    if (session.sheet) session.outbox.seal(session.draft.comment);
    view.draw(session, { selected: this.selected, hint: this.hint || deciding || RESTING_HINT });
    this.root.classList.toggle("an-unsure", this.unsure);
  }

  act(action) {
    const { session } = this;
    const [note, saves] = [session.note, session.outbox.saves.size];
    this.hint = "";
    action();
    if (session.note !== note) Object.assign(this, { selected: null, unsure: false });
    this.draw();
    if (session.outbox.saves.size !== saves || (session.note !== note && session.asked.answered)) session.sync();
  }

  onKey(event) {
    const key = event.key?.toLowerCase();
    const elsewhere = event.target.closest?.("input:not([type=radio], [type=checkbox]), textarea, [role=dialog], [role=listbox]");
    const interrupted = this.dismissOutage();
    if (event.isComposing || (elsewhere && !this.root.contains(elsewhere) && !interrupted)) return;
    // While a comment is open, its letters must not be taken for labels, wherever the focus has strayed.
    const field = this.root.querySelector(".an-field:not([hidden]) input");
    if (field) return this.onFieldKey(event, field, key);
    const typesCharacter = event.getModifierState("AltGraph");
    const undoing = (event.ctrlKey || event.metaKey) && key === "z";
    if ((event.ctrlKey || event.metaKey || event.altKey) && !undoing && !typesCharacter) return;
    // Someone who has tabbed to a control means Enter and the arrows for it.
    if (key?.length > 1 && !interrupted && event.target.closest?.("a, button, summary, input")) return;
    const button = !undoing && this.valueKeys.get(key);
    const command = button ? () => this.press(button) : this.commands[undoing ? "u" : key];
    if (!command) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.repeat && !key.startsWith("arrow")) return;
    this.root.focus({ preventScroll: true });
    this.act(command);
  }

  onFieldKey(event, field, key) {
    field.focus();
    const finding = field === this.view.part("find");
    const cycling = finding && { arrowdown: 1, arrowup: -1 }[key];
    if (!cycling && key !== "enter" && key !== "escape") return;
    event.preventDefault();
    if (cycling) return this.find(this.match + cycling);
    const span = key === "enter" && this.selected;
    this.act(() => (finding ? this.select(span) : this.endComment(key === "enter")));
    this.root.focus({ preventScroll: true });
    field.parentElement.hidden = true;
  }

  onClick(event) {
    const button = event.target.closest("button");
    if (!button) return;
    const { command, take } = button.dataset;
    if (event.detail) this.root.focus({ preventScroll: true });
    for (const name of ["find", "comment"]) this.view.part(name).parentElement.hidden = true;
    this.onSelection(false);
    this.act(command ? this.commands[command] : take ? () => this.take(...take.split(" ")) : () => this.press(button));
  }

  onSelection(ended) {
    const selection = getSelection();
    const text = this.view.part("text");
    if (selection.isCollapsed || !this.session.sheet || !text.contains(selection.anchorNode)) return;
    const range = selection.getRangeAt(0);
    const offset = (node, at) => {
      const before = new Range();
      before.selectNodeContents(text);
      const side = before.comparePoint(node, at);
      if (!side) before.setEnd(node, at);
      return side < 0 ? 0 : before.toString().length;
    };
    const [start, end] = [offset(range.startContainer, range.startOffset), offset(range.endContainer, range.endOffset)];
    const span = spanOf(this.session.sheet.text, start, end);
    selection.removeAllRanges();
    if (ended) this.act(() => this.select(span));
    else this.selected = span;
  }

  select(span) {
    const { active } = this.session.draft;
    this.selected = span && !active ? span : null;
    if (this.selected) this.hint = "Now press the key of the finding that these words support.";
    if (!span || !active) return;
    this.session.edit((draft) => {
      attach(draft, active, span);
      draft.active = null;
    });
    this.hint = `Attached to ${this.view.title(active).toLowerCase()}.`;
  }

  find(match) {
    const matches = matchesOf(this.session.sheet.text, this.view.part("find").value);
    this.match = matches.length ? (match + matches.length) % matches.length : 0;
    this.selected = matches[this.match] ?? null;
    this.hint = matches.length ? `Match ${this.match + 1} of ${matches.length}. ↓ for the next, Enter to take it.` : "No match.";
    this.draw();
  }

  ask(name) {
    if (!this.session.sheet) return;
    const field = this.view.part(name);
    field.value = name === "comment" ? this.session.draft.comment : "";
    field.parentElement.hidden = false;
    this.typed = false;
    field.focus();
    this.hint = name === "comment" ? "Enter keeps the flag, and an empty comment removes it." : "Type the first letters.";
  }

  // The draft follows each letter, so that a comment is never left behind. All the letters are one step to undo.
  typeComment() {
    const { session } = this;
    const comment = this.view.part("comment").value.trim().toWellFormed();
    if (comment === session.draft.comment && session.draft.flagged === Boolean(comment)) return;
    session.edit((draft) => Object.assign(draft, { comment, flagged: Boolean(comment) }));
    if (this.typed) session.undoable.pop();
    this.typed = true;
    this.draw();
  }

  endComment(keep) {
    if (keep) this.typeComment();
    else if (this.typed) this.session.undo();
    if (this.session.draft.comment) this.hint = "Flagged. The flag is saved with the note: Enter if it is labelled, K to skip it.";
  }

  doubt() {
    this.unsure = !this.unsure;
    if (this.unsure) this.hint = "Cannot tell: now press any key of that finding.";
  }

  letGo() {
    Object.assign(this, { selected: null, unsure: false });
    if (this.session.sheet && this.session.draft.active) this.session.draft.active = null;
  }

  press(button) {
    const { session, view, selected, rules } = this;
    if (!session.sheet) return;
    const name = button.closest("[data-finding]").dataset.finding;
    const value = this.unsure ? CANNOT_TELL : button.dataset.value;
    const removing = session.draft.labels[name] === value && !selected && !isRequired(session.draft, name, rules);
    const cleared = session.edit((draft) => {
      const others = setLabel(draft, name, removing ? null : value, rules);
      if (selected) attach(draft, name, selected);
      draft.active = removing || selected ? null : name;
      settle(draft, session.sheet, rules);
      return others;
    });
    Object.assign(this, { selected: null, unsure: false });
    const replaced = cleared.map((other) => view.title(other).toLowerCase()).join(", ");
    if (replaced) this.hint = `That cannot go with what you had for ${replaced}, so it replaces it. U undoes this.`;
    else if (!removing && !session.draft.open.length) this.hint = `${view.say(name, value)}: ${button.title}`;
  }

  take(name, index) {
    const { session, view } = this;
    if (!session.sheet?.others) return;
    const finding = name ?? view.inOrder(session.draft.open)[0];
    const theirs = annotations(session.sheet)[index];
    if (!finding || !theirs) return;
    session.edit((draft) => {
      setLabel(draft, finding, theirs.labels[finding] ?? null, this.rules);
      for (const span of theirs.spans[finding] ?? []) attach(draft, finding, span);
      settle(draft, session.sheet, this.rules);
    });
  }

  finish() {
    const { session, view } = this;
    if (session.note === null) return session.advance();
    if (!session.sheet) return;
    const { open, labels } = session.draft;
    if (open.length) {
      this.hint = `Not saved: ${counted(open.length, "finding")} still to decide.`;
      return;
    }
    const told = view.inOrder(Object.keys(labels)).filter((name) => !isRequired(session.draft, name, this.rules));
    const said = told.map((name) => (labels[name] === CANNOT_TELL ? `${view.title(name)}?` : view.say(name, labels[name])));
    if (!session.sheet.others) this.hint = `Last note: ${said.join(" · ") || "nothing documented"}. U takes it back.`;
    session.save("labelled");
    session.advance();
  }

  skip() {
    const { session } = this;
    if (!session.sheet) return;
    session.saveAsItStands();
    session.advance();
  }

  undo() {
    const step = this.session.undo();
    this.hint = !step ? "There is nothing to undo." : step.replaced ? "The last save is taken back." : "Undone.";
  }

  toggleGuide() {
    const guide = this.view.part("guide");
    guide.hidden = !guide.hidden;
    if (!guide.hidden) this.hint = "Page Down and Page Up scroll the guide, and ↓ and ↑ the note.";
    this.root.querySelector("[data-command=g]").ariaExpanded = !guide.hidden;
  }
}

export default function ({ data, parentElement, setStateValue }) {
  const root = parentElement.querySelector(".an-editor");
  if (!sessions.has(data.token)) sessions.set(data.token, new Session(data.token));
  const session = sessions.get(data.token);
  const arriving = root.editor?.session !== session || session.split !== data.split || session.outbox.root !== root;
  if (arriving) {
    if (session.split !== data.split) session.keep();
    root.editor?.close();
    root.editor = new Editor(root, session);
  }
  const { editor } = root;
  editor.rules = data.rules;
  Object.assign(session, { guide: data.guide, send: (request) => setStateValue("request", request) });
  session.receive(data);
  editor.draw();
  if (arriving) root.focus({ preventScroll: true });
}
