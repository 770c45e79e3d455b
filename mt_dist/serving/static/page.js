// The page's controls: languages and model, translation while typing, and file uploads.

import { AlignmentView, createElement } from "./alignment.js";
import { requestJson } from "./api.js";

const getElement = (id) => document.getElementById(id);
const [input, output, source, target, model, apiKey, fileInput] = [
  "input", "output", "source", "target", "model", "api-key", "file",
].map(getElement);
const view = new AlignmentView(output, getElement("source-mirror"), getElement("word-status"));

const [settings, languages, models] = await Promise.all(
  ["frontend/settings", "languages", "models"].map((path) => requestJson(path)),
).catch((error) => {
  showError(error);
  throw error;
});
const languageNames = new Map(languages.map(({ code, name }) => [code, name]));
languageNames.set("auto", "Detect language");

let debounceTimer;
let isRequestPending = false;

function showError(error) {
  getElement("error").textContent = error ? `Cannot translate: ${error.message}` : "";
}

/** Replaces the options of `select`, and keeps its value if that is still among them. */
function setOptions(select, values, getLabel = (value) => languageNames.get(value)) {
  const selectedValue = select.value;
  select.replaceChildren(...[...new Set(values)].map((x) => new Option(getLabel(x), x)));
  if (values.includes(selectedValue)) select.value = selectedValue;
}

function updateSelectors() {
  setOptions(source, [...models.map((x) => x.source), "auto"]);
  const sourceModels = models.filter((x) => ["auto", x.source].includes(source.value));
  setOptions(target, sourceModels.map((x) => x.target));
  const pairModels = sourceModels.filter((x) => x.target === target.value);
  // With detection, the empty name lets the server choose among the source languages.
  const hasSeveralSources = pairModels.some((x) => x.source !== pairModels[0].source);
  const names = [...(hasSeveralSources ? [""] : []), ...pairModels.map((x) => x.name)];
  if (hasSeveralSources && model.options[0]?.value !== "") model.value = "";
  setOptions(model, names, (name) => name || "Default");
  getElement("model-field").hidden = names.length < 2;
}

function getCommonFields() {
  return { source: source.value, target: target.value, model: model.value, api_key: apiKey.value };
}

function buildTextRequest() {
  const q = input.value.toWellFormed();
  return { ...getCommonFields(), q, details: settings.detailedResults };
}

function showResult({ translatedText = "", details, detectedLanguage, error }) {
  view.showTranslation(translatedText, details);
  output.lang = target.value;
  output.ariaBusy = "false";
  const messages = new Set(details?.flatMap((line) => line?.warnings.map((x) => x.message) ?? []));
  getElement("warnings").replaceChildren(...[...messages].map((x) => createElement("li", x)));
  getElement("detected").textContent = detectedLanguage
    ? `Detected: ${languageNames.get(detectedLanguage.language)}`
    : "";
  showError(error);
}

/** One request at a time. If the form changes meanwhile, the response is dropped for a new one. */
async function translateText() {
  if (isRequestPending) return;
  isRequestPending = true;
  const request = buildTextRequest();
  const result = request.q.trim()
    ? await requestJson("translate", request).catch((error) => ({ error }))
    : {};
  isRequestPending = false;
  if (JSON.stringify(request) === JSON.stringify(buildTextRequest())) showResult(result);
  else translateText();
}

function scheduleTranslation() {
  view.setSource(input.value);
  output.ariaBusy = "true";
  getElement("copy").textContent = "Copy";
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(translateText, input.value ? settings.frontendTimeout : 0);
}

async function copyTranslation() {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(output.textContent);
  } else {
    // Over plain HTTP, only localhost has the Clipboard API.
    getSelection().selectAllChildren(output);
    document.execCommand("copy");
  }
  getElement("copy").textContent = "Copied";
}

async function translateFile(file) {
  const item = createElement("li", `Translating ${file.name}…`);
  getElement("files").append(item);
  const form = new FormData();
  const fields = { ...getCommonFields(), encoding: getElement("encoding").value.trim(), file };
  for (const field of Object.entries(fields)) form.append(...field);
  try {
    const { translatedFileUrl } = await requestJson("translate_file", form);
    const segments = translatedFileUrl.split("/").slice(-3); // relative, as in api.js
    const name = decodeURIComponent(segments.at(-1));
    const link = createElement("a", `Download ${name}`);
    item.replaceChildren(Object.assign(link, { href: segments.join("/"), download: name }));
    link.click();
  } catch (error) {
    item.replaceChildren(createElement("span", `${file.name}: ${error.message}`, "error"));
    // Few files need this field, so it appears when the server asks for it.
    if (error.message.includes("encoding")) getElement("encoding-field").hidden = false;
  }
}

async function translateFiles(files) {
  getElement("drop-zone").scrollIntoView({ block: "nearest" });
  for (const file of files) await translateFile(file);
}

function handleDrag(event) {
  if (!event.dataTransfer.types.includes("Files")) return; // text can be dropped into the input
  event.preventDefault();
  getElement("drop-zone").classList.toggle("dragging", event.type === "dragover");
  if (event.type === "drop") translateFiles([...event.dataTransfer.files]);
}

for (const control of [source, target, model]) {
  control.addEventListener("change", () => {
    updateSelectors();
    scheduleTranslation();
  });
}
for (const control of [input, apiKey]) control.addEventListener("input", scheduleTranslation);
for (const type of ["dragover", "dragleave", "drop"]) document.addEventListener(type, handleDrag);
getElement("copy").addEventListener("click", copyTranslation);
getElement("clear").addEventListener("click", () => {
  input.value = "";
  input.focus();
  scheduleTranslation();
});
getElement("choose-file").addEventListener("click", () => fileInput.click());
fileInput.addEventListener("change", () => {
  translateFiles([...fileInput.files]);
  fileInput.value = ""; // so that choosing the same file again is a change
});

fileInput.accept = settings.supportedFilesFormat.join(",");
getElement("formats").textContent = settings.supportedFilesFormat.join(" ");
getElement("api-key-field").hidden = !settings.keyRequired;
getElement("hint").hidden = !settings.detailedResults;
updateSelectors();
scheduleTranslation(); // for text that was typed, or restored by the browser, during loading
