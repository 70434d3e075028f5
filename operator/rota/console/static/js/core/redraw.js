// Schedules redraws. However many are requested, the page is drawn once, at the next animation frame.

let draw = () => {};
let scheduled = false;

export function setDrawFunction(drawing) {
  draw = drawing;
}

export function redraw() {
  if (scheduled) return;
  scheduled = true;
  requestAnimationFrame(() => {
    scheduled = false;
    draw();
  });
}
