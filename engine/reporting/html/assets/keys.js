// The keyboard, and the links that name ops.

function listenToKeys(page) {
  const views = [page.timeline, page.graph].filter(Boolean);
  let last = page.timeline;

  /** Returns whether the key means something here. Zoom goes to the chart with the focus, or else the one most in sight. */
  function obey({ key, shiftKey, target }) {
    const focused = views.find((view) => view.plot === target), inPanel = byId("panel").contains(target);
    const view = focused?.inSight > 0 ? focused : views.reduce((a, b) => (b.inSight > a.inSight ? b : a));
    const cause = page.selected?.run?.causeOf(page.selected.task);
    if (key === "+" || key === "=") view.zoom(0.5, view === page.timeline ? page.selectedTime : undefined);
    else if (key === "-" || key === "_") view.zoom(2);
    else if (key === "0") view.show(view.chart.whole);
    else if (key === "/") byId("search").focus();
    else if (key === "w" && cause?.by >= 0) page.follow({ run: page.selected.run, task: cause.by }, inPanel);
    else if (key === "Escape" && inPanel) last.plot.focus({ preventScroll: last.inSight > 0 });
    else if (key === "Escape" && page.selected) page.select(null);
    else if (key === "Enter" && focused && page.selected) page.focusPanel();
    else if (!focused || !key.startsWith("Arrow")) return false;
    else if (!shiftKey) page.select(focused.chart.neighbour(focused, key) ?? page.selected, `${target.id} keys`);
    else if (key === "ArrowLeft" || key === "ArrowRight") focused.pan((key === "ArrowLeft" ? -0.25 : 0.25) * focused.span);
    last = focused ?? last;
    return true;
  }

  addEventListener("keydown", (event) => {
    const typing = event.target.matches("input[type=search], select");
    if (!typing && !event.ctrlKey && !event.metaKey && !event.altKey && obey(event)) event.preventDefault();
  });
  byId("search").onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing) page.step(event.shiftKey ? -1 : 1);
  };
  addEventListener("click", (event) => {
    const link = event.target.closest("a[data-task]");
    if (!link) return;
    event.preventDefault();
    page.follow({ run: page.runs[link.dataset.run], task: +link.dataset.task }, true);
  });
}
