// Saves that the server has not yet confirmed. Each is also kept in the browser's storage, so that it outlasts the tab.
// A save holds labels and offsets but no text. Its comment could quote the note, so that is kept in memory alone.
const outboxes = new Map();

class Outbox {
  static of(desk) {
    if (!outboxes.has(desk)) outboxes.set(desk, new Outbox(desk));
    return outboxes.get(desk);
  }

  constructor(desk) {
    this.prefix = `offvent-unsent-${desk}-`;
    this.saves = new Map();
    this.waitingSince = Date.now();
    // Without storage, saves wait in memory and the warning on leaving the page is their only guard.
    this.tryStorage(() => {
      const kept = Object.keys(localStorage).filter((key) => key.startsWith(this.prefix));
      const saves = kept.map((key) => JSON.parse(localStorage.getItem(key))).sort((a, b) => a.at - b.at);
      for (const save of saves) this.saves.set(save.id, save);
    });
  }

  add(save) {
    if (!this.saves.size) this.waitingSince = Date.now();
    this.saves.set(save.id, save);
    // Another tab may send the kept copy first. As an earlier save of its own, it cannot displace the comment.
    const kept = save.comment ? { ...save, id: `${save.id}+`, at: save.at - 1, comment: "" } : save;
    this.tryStorage(() => localStorage.setItem(this.keyOf(save.id), JSON.stringify(kept)));
  }

  remove(id) {
    const save = this.saves.get(id);
    if (this.saves.delete(id)) this.waitingSince = Date.now();
    this.tryStorage(() => localStorage.removeItem(this.keyOf(id)));
    return save;
  }

  latest(note) {
    return [...this.saves.values()].findLast((save) => save.note === note);
  }

  keyOf(id) {
    return this.prefix + id.replace("+", "");
  }

  tryStorage(action) {
    try {
      action();
    } catch (error) {
      if (!(error instanceof DOMException)) throw error;
    }
  }
}

addEventListener("beforeunload", (event) => {
  if ([...outboxes.values()].some((outbox) => outbox.saves.size)) event.preventDefault();
});
