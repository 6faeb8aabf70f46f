import { svg, count } from "./dom.js";

const boxWidth = 128, boxHeight = 44, gapX = 26, gapY = 12;

const fit = (text) => (text.length > 17 ? text.slice(0, 16) + "…" : text);

// drawPipeline lays the steps out from left to right, each a column after its last parent.
export function drawPipeline(nodes, operators) {
  const rowsUsed = [], places = [];
  for (const node of nodes) {
    const column = Math.max(-1, ...node.parents.map((p) => places[p].column)) + 1;
    const row = Math.max(rowsUsed[column] ?? 0, places[node.parents[0]]?.row ?? 0);
    rowsUsed[column] = row + 1;
    places.push({ column, row, x: 1 + column * (boxWidth + gapX), y: 1 + row * (boxHeight + gapY) });
  }
  const graph = svg("svg", {
    width: Math.max(0, ...places.map((p) => p.x + boxWidth + 1)),
    height: Math.max(0, ...places.map((p) => p.y + boxHeight + 1)),
    role: "img", "aria-label": "The pipeline",
  });
  nodes.forEach((node, i) => {
    const { x, y } = places[i], state = operators.find((op) => op.name === node.name);
    for (const parent of node.parents.map((p) => places[p])) {
      const from = parent.y + boxHeight / 2, to = y + boxHeight / 2, bend = x - gapX / 2;
      graph.prepend(svg("path", {
        class: "edge", d: `M${parent.x + boxWidth} ${from}H${x - gapX}C${bend} ${from} ${bend} ${to} ${x} ${to}m-5 -4l5 4l-5 4`,
      }));
    }
    graph.append(svg("g", { class: state ? "node stateful" : "node", transform: `translate(${x} ${y})` },
      svg("title", {}, `${node.name} (${node.kind})`),
      svg("rect", { width: boxWidth, height: boxHeight, rx: 6 }),
      svg("text", { class: "name", x: 9, y: 18 }, fit(node.name)),
      svg("text", { x: 9, y: 34 }, fit(state?.keys ? `${count(state.keys)} keys` : node.kind))));
  });
  return graph;
}
