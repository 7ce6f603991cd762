// Nodes in a tree of modules. No group has many children, so opening one is quick in any model.

const MOST_CHILDREN = 40;

function newGroup(label, children = []) {
  return { label, children, links: new Map(), open: false };
}

function groupByModule(nodes) {
  const root = newGroup("");
  for (const node of nodes) {
    let group = root;
    for (const name of node.module) {
      group.named ??= new Map();
      if (!group.named.has(name)) {
        group.named.set(name, newGroup(name));
        group.children.push(group.named.get(name));
      }
      group = group.named.get(name);
    }
    group.children.push(node);
  }
  return root;
}

/** A module with one child says nothing, so the child takes its place. */
function withoutWrappers(item) {
  if (!item.children) return item;
  item.children = item.children.map(withoutWrappers);
  if (item.children.length !== 1) return item;
  const [only] = item.children;
  only.label = only.label ? `${item.label}.${only.label}` : item.label;
  return only;
}

/** Packs consecutive children into groups of their own. */
function inRuns(children, first = 1) {
  if (children.length <= MOST_CHILDREN) return children;
  let length = MOST_CHILDREN / 2;
  while (children.length > length * MOST_CHILDREN) length *= 5;
  const runs = [];
  for (let start = 0; start < children.length; start += length) {
    const run = children.slice(start, start + length);
    const label = `${first + start} to ${first + start + run.length - 1}`;
    runs.push(run.length === 1 ? run[0] : newGroup(label, inRuns(run, first + start)));
  }
  return runs;
}

function settle(item, parent, index) {
  Object.assign(item, { parent, index, depth: parent ? parent.depth + 1 : 0, count: 1 });
  if (!item.children) return;
  item.children = inRuns(item.children);
  item.children.forEach((child, place) => settle(child, item, place));
  item.count = item.children.reduce((sum, child) => sum + child.count, 0);
}

/** Each group on the way gets its part of the edge, through its gates "in" and "out". */
function link(from, to) {
  const add = (group, a, b) => group.links.set(`${a} ${b}`, [String(a), String(b)]);
  while (from.parent !== to.parent) {
    if (from.depth > to.depth) {
      add(from.parent, from.index, "out");
      from = from.parent;
    } else {
      add(to.parent, "in", to.index);
      to = to.parent;
    }
  }
  if (from !== to) add(from.parent, from.index, to.index);
}

/** Also gives each value its `producer` and `readers`. */
function buildHierarchy({ nodes, values }) {
  const root = groupByModule(nodes.filter((node) => !node.port));
  const ports = (kind) => inRuns(nodes.filter((node) => node.port && node.op === kind));
  let body = root.children.map(withoutWrappers);
  if (body.length === 1 && body[0].children) body = body[0].children;
  root.children = [...ports("input"), ...inRuns(body), ...ports("output")];
  root.open = true;
  settle(root, null, 0);

  for (const value of values) value.readers = [];
  for (const node of nodes) {
    for (const output of node.outputs) values[output].producer = node;
  }
  for (const node of nodes) {
    for (const input of node.inputs) {
      values[input].readers.push(node);
      if (values[input].producer) link(values[input].producer, node);
    }
  }
  return root;
}
