// The keys that move through an attempt's steps.
function walkSteps() {
  const current = () => document.activeElement.closest(".step") ?? find(".step:target");
  const move = (neighbour) => {
    const step = current() ? current()[neighbour] : find(".step");
    if (step) location.replace(`#${step.id}`);
  };
  const evidence = [...new Set(all(".evidence").map((link) => link.hash))];
  keys.l = () => move("nextElementSibling");
  keys.h = () => move("previousElementSibling");
  keys.j = () => scrollBy(0, 80);
  keys.k = () => scrollBy(0, -80);
  keys.e = () => evidence.length && location.replace(evidence[(evidence.indexOf(location.hash) + 1) % evidence.length]);
  keys.o = () => {
    const folds = current() ? all("details", current()) : [];
    const open = folds.some((fold) => !fold.open);
    for (const fold of folds) fold.open = open;
  };
}

if (find(".step")) walkSteps();
