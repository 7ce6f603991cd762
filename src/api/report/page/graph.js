// The graph view: which groups are open, and what is chosen.

const READABLE_SCALE = 0.8;

class GraphView {
  selected = null;

  constructor(graph) {
    byId("graph").hidden = false;
    this.graph = graph;
    this.root = buildHierarchy(graph);
    this.camera = new Camera(byId("canvas"), byId("scene"));
    this.listen();
    const marked = graph.nodes[graph.marked];
    for (let item = marked; item; item = item.parent) item.marked = true;
    this.draw();
    this.camera.show(this.bounds(), READABLE_SCALE);
    if (marked) this.goTo(marked);
    else byId("details").append(html("h3", { class: "hint" }, "Click a node for its details."));
  }

  listen() {
    const actions = {
      "zoom-in": () => this.camera.zoom(1.4),
      "zoom-out": () => this.camera.zoom(1 / 1.4),
      fit: () => this.camera.show(this.bounds()),
      collapse: () => this.closeAll(),
    };
    for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);

    const search = byId("search");
    let [matches, next] = [[], 0];
    search.addEventListener("input", () => {
      [matches, next] = [findNodes(this.graph, search.value), 0];
      showMatches(matches, search.value, (node) => this.goTo(node));
    });
    search.addEventListener("keydown", ({ key }) => {
      if (key === "Enter" && matches.length) this.goTo(matches[next++ % matches.length]);
    });
  }

  bounds() {
    const { width, height } = layOut(this.root).graph();
    return { x: 0, y: 0, width, height };
  }

  draw() {
    const scene = document.createDocumentFragment();
    drawGroup(this.root, 0, 0, scene, (item) => this.click(item));
    byId("scene").replaceChildren(scene);
    this.selected?.element.classList.add("selected");
  }

  click(item) {
    if (this.camera.dragged) return;
    if (!item.children) {
      this.select(item);
      return;
    }
    // The heading stays under the pointer.
    const before = item.box;
    setOpen(item, !item.open);
    this.draw();
    const { x, y, scale } = this.camera;
    const right = before.x + before.width / 2 - (item.box.x + item.box.width / 2);
    this.camera.place(x + right * scale, y + (before.y - item.box.y) * scale);
  }

  closeAll() {
    const close = (group) => group.children.filter((child) => child.children).forEach((child) => {
      close(child);
      if (child.open) setOpen(child, false);
    });
    close(this.root);
    this.draw();
    this.camera.show(this.bounds(), READABLE_SCALE);
  }

  select(node) {
    this.selected?.element.classList.remove("selected");
    this.selected = node;
    node.element.classList.add("selected");
    showDetails(node, this.graph.values, (other) => this.goTo(other));
  }

  goTo(node) {
    for (let group = node.parent; group; group = group.parent) {
      if (!group.open) setOpen(group, true);
    }
    this.draw();
    this.select(node);
    this.camera.show(node.box);
  }
}
