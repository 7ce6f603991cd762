// Places and draws the children of open groups. Each group is laid out alone, and kept until its
// size changes.

const BOX_HEIGHT = 38;
const HEADING_HEIGHT = 24;
const LETTER_WIDTH = 7.3;
const MOST_LETTERS = 30;

function shorten(text) {
  return text.length > MOST_LETTERS ? `…${text.slice(1 - MOST_LETTERS)}` : text;
}

function captions(item) {
  if (item.children) return [shorten(item.label), `${formatNumber(item.count)} nodes`];
  return (item.port ? [item.name, item.op] : [item.op, item.label ?? ""]).map(shorten);
}

function measure(item) {
  const [title, note] = captions(item);
  const width = 20 + LETTER_WIDTH * Math.max(title.length, (note.length * 5) / 6);
  if (!item.open) return { width, height: BOX_HEIGHT };
  const inner = layOut(item).graph();
  return { width: Math.max(width, inner.width), height: inner.height + HEADING_HEIGHT };
}

function layOut(group) {
  if (group.layout) return group.layout;
  const layout = new dagre.graphlib.Graph();
  layout.setGraph({ nodesep: 18, ranksep: 26, edgesep: 8, marginx: 14, marginy: 10 });
  for (const child of group.children) layout.setNode(String(child.index), measure(child));
  for (const ends of group.links.values()) {
    for (const end of ends) {
      if (!layout.hasNode(end)) layout.setNode(end, { width: 8, height: 8, gate: true });
    }
    layout.setEdge(ends[0], ends[1], {});
  }
  dagre.layout(layout);
  return (group.layout = layout);
}

function setOpen(group, open) {
  group.open = open;
  for (let outer = group.parent; outer; outer = outer.parent) outer.layout = null;
}

/** Rounds the corners of a route. */
function edgePath(points) {
  const at = ({ x, y }) => `${x} ${y}`;
  let path = `M${at(points[0])}`;
  for (let i = 1; i < points.length - 1; i++) {
    const [bend, next] = [points[i], points[i + 1]];
    const middle = { x: (bend.x + next.x) / 2, y: (bend.y + next.y) / 2 };
    path += `Q${at(bend)} ${at(i === points.length - 2 ? next : middle)}`;
  }
  return points.length > 2 ? path : `${path}L${at(points[1])}`;
}

function drawItem(item, onClick) {
  const { x, y, width, height } = item.box;
  const [title, note] = captions(item);
  const kinds = { module: item.children, open: item.open, port: item.port, marked: item.marked };
  const classes = Object.keys(kinds).filter((kind) => kinds[kind]);
  const target = svg("rect", { x, y, width, height: item.open ? HEADING_HEIGHT : height, rx: 5 });
  item.element = svg("g", { class: ["item", ...classes].join(" ") }, target,
    svg("text", { x: x + width / 2, y: y + (note || item.open ? 16 : 23) }, title),
    svg("title", {}, item.children ? item.label : item.name));
  if (item.open) {
    target.classList.add("heading");
    item.element.prepend(svg("rect", { x, y, width, height, rx: 5, "pointer-events": "none" }));
  } else {
    item.element.append(svg("text", { class: "note", x: x + width / 2, y: y + 30 }, note));
  }
  item.element.addEventListener("click", () => onClick(item));
  return item.element;
}

/** Appends the group's content to `scene`, with its corner at `left` and `top`. */
function drawGroup(group, left, top, scene, onClick) {
  const layout = layOut(group);
  const moved = ({ x, y }) => ({ x: left + x, y: top + y });
  for (const edge of layout.edges()) {
    scene.append(svg("path", { class: "edge", d: edgePath(layout.edge(edge).points.map(moved)) }));
  }
  for (const name of layout.nodes()) {
    const { width, height, gate } = layout.node(name);
    const { x, y } = moved(layout.node(name));
    if (gate) {
      scene.append(svg("circle", { class: "gate", cx: x, cy: y, r: 4 }));
      continue;
    }
    const child = group.children[Number(name)];
    child.box = { x: x - width / 2, y: y - height / 2, width, height };
    scene.append(drawItem(child, onClick));
    if (child.open) {
      const innerLeft = x - layOut(child).graph().width / 2;
      drawGroup(child, innerLeft, child.box.y + HEADING_HEIGHT, scene, onClick);
    }
  }
}
