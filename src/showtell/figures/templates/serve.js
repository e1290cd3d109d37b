// Names, captions and errors enter the page only as text.
const AT_ONCE = 6;  // a browser opens no more connections to one server
const MOST_TRIES = 30;
const COLUMNS = ["image", "caption", "log_prob", "confidence", "unfamiliar"];
const $ = (selector, within = document) => within.querySelector(selector);

let photos = [];  // each has its file and card, and later its row
let waiting = [];
let sending = 0;

function add(files) {
  const added = [...files].map(file => {
    const card = $("#card").content.firstElementChild.cloneNode(true);
    $(".name", card).textContent = file.name;
    return {file, card};
  });
  $("#cards").prepend(...added.map(photo => photo.card));  // the newest are in sight
  photos = [...added, ...photos];
  waiting.push(...added);
  sendMore();
}

// A request for each photo, so that one past a limit costs only itself. The server batches them.
function sendMore() {
  while (sending < AT_ONCE && waiting.length) {
    const photo = waiting.shift();
    sending += 1;
    ask(photo.file).then(row => {
      photo.row = {...row, image: photo.file.name};
      sending -= 1;
      fill(photo.card, photo.row);
      sendMore();
    });
  }
  showProgress();
}

async function ask(file) {
  if (file.size > MOST_BYTES) return {error: `Past the limit of ${MOST_BYTES / 2 ** 20} MB; scale it down.`};
  const token = new URLSearchParams(location.search).get("token");
  const headers = token ? {Authorization: `Bearer ${token}`} : {};
  const body = new FormData();
  body.append("image", file);
  try {
    for (let tries = 1; ; tries += 1) {
      const response = await fetch(`caption?top=${TOP}&attention=true`, {method: "POST", headers, body});
      const answer = await response.json();
      if (response.ok) return answer[0];
      if (response.status !== 503 || tries === MOST_TRIES) return answer;
      await new Promise(resume => setTimeout(resume, 1000));
    }
  } catch {
    return {error: "No answer came. Check that this is a file, and that the server still runs."};
  }
}

function make(tag, text) {
  const element = document.createElement(tag);
  element.textContent = text;
  return element;
}

function fill(card, row) {
  card.removeAttribute("aria-busy");
  if (row.error) {
    $(".frame", card).hidden = true;
    $(".caption", card).textContent = "No caption";
    Object.assign($(".error", card), {textContent: row.error, hidden: false});
    return;
  }
  Object.assign($(".photo", card), {src: row.photo, alt: row.image, hidden: false});
  writeWords($(".caption", card), row);
  $(".unfamiliar", card).hidden = !row.unfamiliar;
  if (row.confidence !== null) {
    $(".confidence", card).hidden = false;
    $(".confidence small", card).textContent = `Confidence ${Math.round(100 * row.confidence)}%`;
    $(".confidence progress", card).value = row.confidence;
  }
  for (const other of row.alternatives?.slice(1) ?? []) {
    $("details", card).hidden = false;
    $("ul", card).append(Object.assign(make("li", other.caption), {dir: "auto", lang: LANGUAGE}));
  }
  const button = $(".copy", card);
  button.hidden = false;
  button.setAttribute("aria-label", `Copy the caption of ${row.image}`);
  button.addEventListener("click", () => copy(row.caption, button));
}

function writeWords(caption, row) {
  caption.replaceChildren();
  caption.lang = LANGUAGE;
  for (const word of row.words) {
    const span = make("span", word.text);
    caption.append(word.space, span);
    if (!word.shade) continue;
    Object.assign(span, {className: "word", tabIndex: 0});
    span.dataset.shade = word.shade;
    showWhenPointedAt(span);
  }
  caption.append(row.caption.slice(caption.textContent.length));  // such as a full stop
}

async function copy(text, button) {
  let copied = true;
  try {
    await navigator.clipboard.writeText(text);
  } catch {  // there is none on a page that another machine serves without HTTPS
    getSelection().selectAllChildren($(".caption", button.closest(".example")));
    copied = document.execCommand("copy");
  }
  button.textContent = copied ? "Copied" : "Selected";
  $("#status").textContent = copied ? "The caption is copied." : "The caption is selected; copy it yourself.";
  setTimeout(() => { button.textContent = "Copy"; showProgress(); }, 1500);
}

const captioned = () => photos.map(photo => photo.row).filter(row => row && !row.error);

function showProgress() {
  const rows = captioned();
  const failed = photos.filter(photo => photo.row?.error).length;
  let text = `${rows.length} of ${photos.length} captioned${failed ? `, ${failed} failed` : ""}.`;
  if (rows.some(row => row.words.length)) text += " Point at a word, or tab to it, to see where the model looked.";
  if (rows.some(row => row.confidence === null)) text += " This model gives no confidence.";
  $("#status").textContent = photos.length ? text : "";
  $("#save").hidden = $("#clear").hidden = !photos.length;
  $("#save").disabled = !rows.length;
}

// As in the files of `showtell caption --out`.
function cell(value) {
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value !== "string") return value ?? "";
  const text = FORMULA_STARTS.includes(value[0]) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

function save() {
  const lines = [COLUMNS, ...captioned().map(row => COLUMNS.map(column => cell(row[column])))];
  const file = new Blob(["\ufeff", ...lines.map(line => `${line.join(",")}\r\n`)], {type: "text/csv"});
  const link = Object.assign(make("a", ""), {href: URL.createObjectURL(file), download: "captions.csv"});
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

function clear() {
  photos = [];
  waiting = [];
  $("#cards").replaceChildren();
  showProgress();
  $("#pick").focus();
}

$("#pick").addEventListener("click", () => $("#files").click());
$("#save").addEventListener("click", save);
$("#clear").addEventListener("click", clear);
$("#files").addEventListener("change", event => {
  add(event.target.files);
  event.target.value = "";  // so that the same file can be chosen again
});
addEventListener("paste", event => add(event.clipboardData.files));
addEventListener("dragover", event => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", event => {
  event.preventDefault();  // else the browser would leave the page, to show the photo
  document.body.classList.remove("dragging");
  add(event.dataTransfer.files);
});
