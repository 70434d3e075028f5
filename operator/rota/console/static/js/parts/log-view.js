// Streams one attempt's log into an element. It only appends, because redrawing thousands of lines would be
// slow.

import { getLines } from "../core/api.js";
import { redraw } from "../core/redraw.js";

export const MAX_LINES = 5000;
const MAX_LINE_LENGTH = 10000;
const RETRY_MILLISECONDS = 3000;
const TERMINAL_CODES = /\x1b\[[0-9;?]*[A-Za-z]/g;
const LEVELS = [
  ["bad", /\b(ERROR|FATAL|CRITICAL|Traceback|panic)\b/],
  ["warn", /\bWARN(ING)?\b/],
];

export class LogView {
  constructor(element, query) {
    Object.assign(this, { element, query, lines: [], arrived: [], filter: "", following: true, matches: 0 });
    element.onscroll = () => this.noteScroll();
    this.watch = setInterval(() => this.updateConnection(), 1000);
    this.updateConnection();
  }

  // Opens or closes the stream as needed. A browser allows only six connections to a server, so a hidden tab
  // closes its own.
  updateConnection() {
    if (!this.element.isConnected) this.close();
    else if (document.hidden) this.request?.abort();
    else if (!this.request && !this.ended && Date.now() >= (this.retryAt ?? 0)) this.read();
  }

  close() {
    clearInterval(this.watch);
    this.request?.abort();
  }

  async read() {
    const { signal } = (this.request = new AbortController());
    let first = true;
    try {
      for await (const chunk of getLines("log", { ...this.query, follow: true, tail: MAX_LINES }, signal)) {
        if (chunk.error) throw new Error(chunk.error);
        if (first) this.clear();
        first = false;
        if (chunk.end) this.ended = true;
        else this.addChunk(chunk);
      }
    } catch (error) {
      if (!signal.aborted)
        Object.assign(this, { error: error.message, retryAt: Date.now() + RETRY_MILLISECONDS });
    }
    this.request = null;
    redraw();
  }

  clear() {
    Object.assign(this, { lines: [], arrived: [], error: null, container: null, matches: 0 });
    this.element.replaceChildren();
  }

  addChunk({ container, text, truncated, brokeOff }) {
    if (!this.arrived.length) requestAnimationFrame(() => this.show());
    const lines = text
      .replace(/\r?\n$/, "")
      .split(/\r?\n/)
      .map((line) => ({ line, container }));
    this.arrived = text ? this.arrived.concat(lines).slice(-MAX_LINES) : this.arrived;
    this.truncated ||= truncated;
    this.brokeOff ||= brokeOff;
  }

  show() {
    const added = this.arrived.splice(0).map(({ line, container }) => this.lineElement(line, container));
    this.element.append(...added);
    this.lines.push(...added);
    for (const old of this.lines.splice(0, this.lines.length - MAX_LINES)) old.remove();
    this.afterChange();
  }

  lineElement(line, container) {
    // As in a terminal, a carriage return starts the line again.
    const text = line.replace(TERMINAL_CODES, "").split("\r").findLast(Boolean) ?? "";
    const element = document.createElement("div");
    element.textContent = text.length > MAX_LINE_LENGTH ? `${text.slice(0, MAX_LINE_LENGTH)}…` : text;
    element.className = LEVELS.find(([, words]) => words.test(text))?.[0] ?? "";
    element.dataset.container = container;
    element.hidden = !this.matchesFilter(element);
    this.container ??= container;
    if (container !== this.container) this.element.dataset.several = "";
    return element;
  }

  matchesFilter(element) {
    return !this.filter || element.textContent.toLowerCase().includes(this.filter.toLowerCase());
  }

  setFilter(text) {
    this.filter = text;
    for (const element of this.lines) element.hidden = !this.matchesFilter(element);
    this.afterChange();
  }

  afterChange() {
    this.matches = this.lines.filter((element) => !element.hidden).length;
    if (this.following) this.element.scrollTop = this.element.scrollHeight;
    this.top = this.element.scrollTop;
    redraw();
  }

  toggleFollowing() {
    this.following = !this.following;
    this.afterChange();
  }

  // Scrolling up stops following the log, and scrolling to the end resumes it.
  noteScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.element;
    if (scrollTop === this.top) return;
    this.top = scrollTop;
    this.following = scrollHeight - scrollTop - clientHeight < 4;
    redraw();
  }
}
