// Places a flow's tasks in columns, each task to the right of all that come before it.

export const WIDTH = 168;
export const HEIGHT = 58;
const GAP = { column: 44, row: 16, edge: 20 };
const WAYPOINT_HEIGHT = 4;
const MAX_WAYPOINTS = 5000;
const SWEEPS = 4;

/** Returns the size of the graph, the position of each task by name, and the path of each edge. */
export function layOut(tasks) {
  const nodes = new Map(tasks.map(({ name }) => [name, node(HEIGHT)]));
  const edges = tasks.flatMap(({ name, next }) =>
    [...new Set(next)].filter((to) => nodes.has(to)).map((to) => ({ from: name, to })),
  );
  assignColumns(nodes, edges);
  const columns = [];
  for (const vertex of nodes.values()) (columns[vertex.column] ??= []).push(vertex);
  routeEdges(nodes, edges, columns);
  reduceCrossings(columns.filter(Boolean));
  const height = position(columns);
  return {
    width: 2 * GAP.edge + columns.length * (WIDTH + GAP.column) - GAP.column,
    height,
    places: nodes,
    edges: edges.map(({ from, to, route }) => ({ from, to, path: pathThrough(route) })),
  };
}

const node = (height, column = 0) => ({ height, column, before: [], after: [] });

// Puts each task one column after its last predecessor. Only an invalid flow has a loop, and the tasks of a
// loop stay in whichever column they have reached.
function assignColumns(nodes, edges) {
  const [leaving, entering] = ["from", "to"].map((end) => Map.groupBy(edges, (edge) => edge[end]));
  const unplacedPredecessors = new Map([...entering].map(([name, list]) => [name, list.length]));
  const ready = [...nodes.keys()].filter((name) => !entering.has(name));
  for (const name of ready) {
    for (const { to } of leaving.get(name) ?? []) {
      nodes.get(to).column = Math.max(nodes.get(to).column, nodes.get(name).column + 1);
      if (unplacedPredecessors.set(to, unplacedPredecessors.get(to) - 1).get(to) === 0) ready.push(to);
    }
  }
}

// An edge that spans several columns gets a waypoint in each, so that it goes around the tasks there and not
// behind them.
function routeEdges(nodes, edges, columns) {
  let waypoints = 0;
  for (const edge of edges) {
    const [from, to] = [nodes.get(edge.from), nodes.get(edge.to)];
    edge.route = [from];
    for (let column = from.column + 1; column < to.column && waypoints++ < MAX_WAYPOINTS; column++) {
      edge.route.push(node(WAYPOINT_HEIGHT, column));
      columns[column].push(edge.route.at(-1));
    }
    edge.route.push(to);
    edge.route.slice(1).forEach((vertex, index) => {
      vertex.before.push(edge.route[index]);
      edge.route[index].after.push(vertex);
    });
  }
}

// Sorts each column by the mean row of its neighbours, sweeping back and forth. That removes most crossings.
function reduceCrossings(columns) {
  const number = (column) =>
    column.forEach((vertex, index) => (vertex.row = index - (column.length - 1) / 2));
  columns.forEach(number);
  for (let sweep = 0; sweep <= SWEEPS; sweep++) {
    const [side, order] = sweep % 2 ? ["after", columns.toReversed()] : ["before", columns];
    for (const column of order) {
      for (const vertex of column)
        vertex.meanRow = vertex[side].length
          ? vertex[side].reduce((sum, { row }) => sum + row, 0) / vertex[side].length
          : vertex.row;
      number(column.sort((left, right) => left.meanRow - right.meanRow));
    }
  }
}

function position(columns) {
  const heightOf = (column) => column.reduce((sum, { height }) => sum + height + GAP.row, -GAP.row);
  const tallest = Math.max(...columns.filter(Boolean).map(heightOf));
  columns.forEach((column, index) => {
    let y = GAP.edge + (tallest - heightOf(column)) / 2;
    for (const vertex of column) {
      Object.assign(vertex, { x: GAP.edge + index * (WIDTH + GAP.column), y });
      y += vertex.height + GAP.row;
    }
  });
  return tallest + 2 * GAP.edge;
}

function pathThrough(route) {
  const middle = ({ y, height }) => y + height / 2;
  const steps = route.slice(1).map((to, index) => {
    const bend = to.x - GAP.column / 2;
    const curve = `C${bend} ${middle(route[index])} ${bend} ${middle(to)} ${to.x - 6} ${middle(to)}`;
    return curve + (index < route.length - 2 ? `h${WIDTH + 6}` : "h4m-4 -3.5l4 3.5l-4 3.5");
  });
  return `M${route[0].x + WIDTH} ${middle(route[0])}${steps.join("")}`;
}
