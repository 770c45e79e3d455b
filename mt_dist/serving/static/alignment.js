// Shows a translation word by word, and highlights the source of the active word.
// All text enters the DOM as text nodes.

const DOUBTFUL_CONFIDENCE = 0.3;

export function createElement(tagName, text, className = "") {
  return Object.assign(document.createElement(tagName), { textContent: text, className });
}

/** Converts the server's code point ranges in `line` to the UTF-16 ranges of JavaScript. */
function createRangeConverter(line, baseOffset = 0) {
  const offsets = [baseOffset];
  for (const character of line) offsets.push(offsets.at(-1) + character.length);
  return (range) => range.map((index) => offsets[index]);
}

export class AlignmentView {
  #output;
  #mirror;
  #status;
  #source = "";
  #words = []; // { element, confidence, sourceRange }
  #activeIndex = -1;

  constructor(output, mirror, status) {
    this.#output = output;
    this.#mirror = mirror;
    this.#status = status;
    output.addEventListener("pointerover", ({ target }) => {
      this.#activateWord(this.#words.findIndex((word) => word.element === target));
    });
    output.addEventListener("pointerleave", ({ pointerType }) => {
      if (pointerType !== "touch") this.#activateWord(-1); // a tap ends with this event
    });
    output.addEventListener("blur", () => this.#activateWord(-1));
    output.addEventListener("keydown", (event) => this.#handleKey(event));
  }

  /** Call when the source changes. The words of the old translation are no longer aligned. */
  setSource(source) {
    this.#source = source;
    this.#activateWord(-1);
    this.#words = [];
  }

  /** `details` has an item for each line of the source, which is null if the line was copied. */
  showTranslation(text, details) {
    this.setSource(this.#source);
    const sourceLines = this.#source.split("\n");
    const fragment = new DocumentFragment();
    let lineOffset = 0;
    text.split("\n").forEach((line, index) => {
      if (index > 0) fragment.append("\n");
      if (details?.[index]) {
        const convertRange = createRangeConverter(sourceLines[index], lineOffset);
        this.#appendWords(fragment, details[index], convertRange);
      } else {
        fragment.append(line);
      }
      lineOffset += sourceLines[index].length + 1;
    });
    this.#output.replaceChildren(fragment);
  }

  #appendWords(parent, { text, alignment, word_confidences }, convertSourceRange) {
    const convertTargetRange = createRangeConverter(text);
    const sourceRanges = new Map(alignment.map((link) => [link.target[0], link.source]));
    let offset = 0;
    for (const { target, confidence } of word_confidences) {
      const [start, end] = convertTargetRange(target);
      const className = confidence < DOUBTFUL_CONFIDENCE ? "word doubtful" : "word";
      const element = createElement("span", text.slice(start, end), className);
      const sourceRange = sourceRanges.get(target[0]);
      this.#words.push({
        element,
        confidence,
        sourceRange: sourceRange && convertSourceRange(sourceRange),
      });
      parent.append(text.slice(offset, start), element);
      offset = end;
    }
    parent.append(text.slice(offset));
  }

  #activateWord(index) {
    this.#words[this.#activeIndex]?.element.classList.remove("active");
    this.#activeIndex = index;
    const word = this.#words[index];
    const [start, end] = word?.sourceRange ?? [0, 0];
    const sourceWord = this.#source.slice(start, end);
    const mark = sourceWord && createElement("mark", sourceWord);
    this.#mirror.replaceChildren(this.#source.slice(0, start), mark, this.#source.slice(end));
    this.#status.textContent = "";
    if (word) {
      word.element.classList.add("active");
      const prefix = sourceWord && `${sourceWord} → `;
      const percentage = Math.round(100 * word.confidence);
      this.#status.textContent = `${prefix}${word.element.textContent} · ${percentage}% confidence`;
    }
  }

  #handleKey(event) {
    const lastIndex = this.#words.length - 1;
    const index = {
      ArrowRight: Math.min(this.#activeIndex + 1, lastIndex),
      ArrowLeft: Math.max(this.#activeIndex - 1, 0),
      Home: 0,
      End: lastIndex,
      Escape: -1,
    }[event.key];
    if (index === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    this.#activateWord(index);
    this.#words[index]?.element.scrollIntoView({ block: "nearest" });
  }
}
