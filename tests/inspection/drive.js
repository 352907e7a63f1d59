// Works each animation on the page as a reader would, and leaves what it saw in the page for the test to read.
function look(page) {
  const words = element => [...element.querySelectorAll("text")].map(text => text.textContent.trim()).filter(Boolean);
  const nodes = [...page.querySelectorAll(".node")];
  return {
    count: page.getElementById("count").textContent,
    heading: page.getElementById("heading").textContent,
    shares: [...page.querySelectorAll("#shares tr")].map(row => [...row.cells].map(cell => cell.textContent).join(" ")),
    cards: nodes.map(words),
    lit: [...page.querySelectorAll(".turn")].map(words),
    places: nodes.map(node => node.firstElementChild.getAttribute("points")),
    elements: page.querySelectorAll("*:not(#panel *), #panel img, #panel i").length,
  };
}

addEventListener("load", () => {
  const pages = [...document.querySelectorAll("iframe")].map(frame => frame.contentDocument);
  const seen = pages.map(page => {
    const press = key => page.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true, cancelable: true}));
    const slider = page.getElementById("slider"), steps = Number(slider.max);
    const walk = act => [look(page), ...Array.from({length: steps}, () => (act(), look(page)))];
    const found = {
      next: walk(() => page.getElementById("next").click()),
      left: walk(() => press("ArrowLeft")),
      right: walk(() => press("ArrowRight")),
      back: walk(() => page.getElementById("back").click()),
    };
    press("ArrowLeft");
    found.before = look(page);
    slider.value = steps;
    slider.dispatchEvent(new Event("input"));
    press("ArrowRight");
    return {...found, slid: look(page)};
  });
  document.body.textContent = `seen ${encodeURIComponent(JSON.stringify(seen))} done`;
});
