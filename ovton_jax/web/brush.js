// Records strokes in props.value.strokes. Each is a list of [x, y] points, as fractions of the image's sides.
let stroke = null;

function addPoint(event) {
    const canvas = element.querySelector("svg"), box = canvas.getBoundingClientRect();
    const point = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
    stroke.points.push(point.map((value) => Number(value.toFixed(4))));
    stroke.line.setAttribute("points", formatPoints([stroke.points[0], ...stroke.points]));
}

function formatPoints(points) {
    return points.map(([x, y]) => `${x * props.value.aspect},${y}`).join(" ");
}

element.addEventListener("pointerdown", (event) => {
    const canvas = event.target.closest("svg");
    if (!canvas) return;
    canvas.setPointerCapture(event.pointerId);
    stroke = { points: [], line: canvas.appendChild(document.createElementNS(canvas.namespaceURI, "polyline")) };
    addPoint(event);
});
element.addEventListener("pointermove", (event) => stroke && addPoint(event));
for (const name of ["pointerup", "pointercancel"]) {
    element.addEventListener(name, () => {
        if (!stroke) return;
        stroke.line.remove();
        props.value = { ...props.value, strokes: [...props.value.strokes, stroke.points] };
        stroke = null;
    });
}
element.addEventListener("click", (event) => {
    const action = event.target.dataset.action;
    if (action) props.value = { ...props.value, strokes: action === "undo" ? props.value.strokes.slice(0, -1) : [] };
});
