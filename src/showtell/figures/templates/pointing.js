function show(card, word) {
  const shade = card.querySelector(".shade");
  if (shade) shade.hidden = !word?.dataset.shade;
  if (word?.dataset.shade && shade.src !== word.dataset.shade) shade.src = word.dataset.shade;
  for (const other of card.querySelectorAll(".word")) other.classList.toggle("on", other === word);
  card.querySelectorAll(".gates label").forEach((label, level) => {
    const gate = word?.dataset.gates.split(" ")[level];
    label.querySelector("progress").value = gate ?? 0;
    label.querySelector("output").textContent = gate ? `: ${gate}` : "";
  });
}
// Not `:focus`, which matches nothing while another window or a browser's panel is in front.
function chosenWord(card) {
  return [...card.querySelectorAll(".word")].find(word => word === document.activeElement);
}
function showWhenPointedAt(word) {
  const card = word.closest(".example");
  // Not mouseenter, which a resting mouse gets too when the keyboard scrolls the page.
  for (const type of ["mousemove", "focus"]) word.addEventListener(type, () => show(card, word));
  for (const type of ["mouseleave", "blur"]) word.addEventListener(type, () => show(card, chosenWord(card)));
}
