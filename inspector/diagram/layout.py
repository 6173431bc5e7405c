"""A layered layout, from top to bottom, in time and memory near the number of edges.

Nodes lie on a grid of rows and columns. An edge that skips rows runs in a vertical lane between two
columns, so it crosses no node, and all such edges of one source share that lane.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from inspector.core.tensor import Array
from inspector.diagram.nodes import DiagramNode, NodeRole

NODE_WIDTH, NODE_HEIGHT = 176, 38
COLUMN_PITCH, ROW_PITCH = NODE_WIDTH + 40, NODE_HEIGHT + 26
_LANES_PER_GAP, _LANE_PITCH = 4, 8
_ARROW_LENGTH, _ARROW_HALF_WIDTH, _PORT_PITCH = 6, 3, 16
_MAX_LANE_SEARCH_COUNT = 256

_Segment = tuple[float, float, float, float]


@dataclass(frozen=True, eq=False)
class DiagramLayout:
    """`positions` [node, 2] are top-left corners, and `segments` [n, 4] lines of x0, y0, x1, y1.

    `segment_nodes` [n, 2] holds the source and target of each segment's edge. `bounds` is x, y,
    width and height. `order` lists the nodes in execution order.
    """

    nodes: tuple[DiagramNode, ...]
    consumers: tuple[tuple[int, ...], ...]
    order: tuple[int, ...]
    positions: Array
    segments: Array
    segment_nodes: Array
    bounds: tuple[float, float, float, float]

    def find_node_at(self, x: float, y: float) -> int | None:
        offsets = np.array([x, y]) - self.positions
        hits = np.flatnonzero(((offsets >= 0) & (offsets <= (NODE_WIDTH, NODE_HEIGHT))).all(axis=1))
        return int(hits[0]) if hits.size else None

    def find_neighbour(self, index: int, step_x: int, step_y: int) -> int | None:
        """Return the nearest producer or consumer for `step_y`, or node in the row for `step_x`."""
        offsets = self.positions - self.positions[index]
        if step_y:
            candidates = list(self.consumers[index] if step_y > 0 else self.nodes[index].sources)
        else:
            is_beside = (offsets[:, 1] == 0) & (offsets[:, 0] * step_x > 0)
            candidates = np.flatnonzero(is_beside).tolist()
        return min(candidates, key=lambda i: tuple(np.abs(offsets[i, ::-1])), default=None)


def compute_layout(nodes: tuple[DiagramNode, ...]) -> DiagramLayout:
    consumers: list[list[int]] = [[] for _ in nodes]
    for index, node in enumerate(nodes):
        for source in node.sources:
            consumers[source].append(index)
    order = sorted(range(len(nodes)), key=lambda index: nodes[index].role is not NodeRole.INPUT)
    rows = _assign_rows(nodes, consumers, order)
    columns = _assign_columns(nodes, consumers, order, rows)
    lanes = _assign_lanes(consumers, rows, columns)
    positions = np.array([columns, rows], float).T * (COLUMN_PITCH, ROW_PITCH)

    corners = positions.tolist()
    edges = [
        (segment, (source, target))
        for target in range(len(nodes))
        for source, segment in _iter_input_segments(target, nodes[target].sources, corners, lanes)
    ]
    segments = np.array([segment for segment, _ in edges], float).reshape(-1, 4)
    segment_nodes = np.array([pair for _, pair in edges], int).reshape(-1, 2)
    points = np.vstack(
        (positions, positions + np.array([NODE_WIDTH, NODE_HEIGHT]), segments[:, :2])
    )
    (left, top), (width, height) = points.min(axis=0).tolist(), np.ptp(points, axis=0).tolist()
    return DiagramLayout(
        nodes,
        tuple(map(tuple, consumers)),
        tuple(order),
        positions,
        segments,
        segment_nodes,
        (left, top, width, height),
    )


def _assign_rows(
    nodes: Sequence[DiagramNode], consumers: Sequence[Sequence[int]], order: Sequence[int]
) -> list[int]:
    """Use the longest path. A node that depends on no input goes just above its first consumer."""
    rows, depends_on_input = [0] * len(nodes), [node.role is NodeRole.INPUT for node in nodes]
    for index in order:
        for source in nodes[index].sources:
            rows[index] = max(rows[index], rows[source] + 1)
            depends_on_input[index] |= depends_on_input[source]
    for index in reversed(order):
        if consumers[index] and not depends_on_input[index]:
            rows[index] = min(rows[consumer] for consumer in consumers[index]) - 1
    return rows


def _assign_columns(
    nodes: Sequence[DiagramNode],
    consumers: Sequence[Sequence[int]],
    order: Sequence[int],
    rows: Sequence[int],
) -> list[int]:
    """Put each node below its nearest source. The longest remaining path has priority."""
    path_lengths, columns = [0] * len(nodes), [0] * len(nodes)
    for index in reversed(order):
        path_lengths[index] = 1 + max((path_lengths[i] for i in consumers[index]), default=0)
    indices_by_row = defaultdict(list)
    for index in sorted(
        order, key=lambda i: (bool(rows[i] and not nodes[i].sources), -path_lengths[i])
    ):
        indices_by_row[rows[index]].append(index)
    for row in sorted(indices_by_row):
        used_columns: set[int] = set()
        searches: dict[int, Iterator[int]] = {}
        for index in indices_by_row[row]:
            sources = (columns[i] for i in nodes[index].sources if rows[i] == row - 1)
            preferred = min(sources, key=abs, default=0)
            search = searches.setdefault(preferred, _iter_outwards(preferred))
            columns[index] = next(column for column in search if column not in used_columns)
            used_columns.add(columns[index])
    return columns


def _assign_lanes(
    consumers: Sequence[Sequence[int]], rows: Sequence[int], columns: Sequence[int]
) -> dict[int, float]:
    """Return the x of the lane of each node that has a consumer beyond the next row."""
    last_rows: dict[int, int] = {}
    lanes = {}
    for index in sorted(range(len(rows)), key=rows.__getitem__):
        last_row = max((rows[consumer] for consumer in consumers[index]), default=0)
        if last_row <= rows[index] + 1:
            continue
        # Lane 0 is the first to the right of column 0. Too many parallel edges share a lane.
        preferred = columns[index] * _LANES_PER_GAP - 1
        nearest = zip(_iter_outwards(preferred, -1), range(_MAX_LANE_SEARCH_COUNT), strict=False)
        free_lanes = (lane for lane, _ in nearest if last_rows.get(lane, -1) <= rows[index])
        lane = next(free_lanes, preferred)
        last_rows[lane] = max(last_row, last_rows.get(lane, 0))
        gap, slot = divmod(lane, _LANES_PER_GAP)
        lanes[index] = float(gap * COLUMN_PITCH + NODE_WIDTH + (slot + 1) * _LANE_PITCH)
    return lanes


def _iter_outwards(centre: int, direction: int = 1) -> Iterator[int]:
    yield centre
    for distance in count(1):
        yield from (centre + direction * distance, centre - direction * distance)


def _iter_input_segments(
    target: int, sources: Sequence[int], corners: Sequence[Sequence[float]], lanes: dict[int, float]
) -> Iterator[tuple[int, _Segment]]:
    """Yield the source and the line of each segment of the edges that end at `target`."""
    target_x, target_y = corners[target]
    gap, paths = ROW_PITCH - NODE_HEIGHT, {}
    for source in sources:
        x, y = corners[source]
        paths[source] = [(x + NODE_WIDTH / 2, y + NODE_HEIGHT)]
        if target_y > y + ROW_PITCH:
            paths[source] += [
                (lanes[source], y + ROW_PITCH - 6),
                (lanes[source], target_y - gap + 4),
            ]
    port_pitch = min(_PORT_PITCH, NODE_WIDTH / max(len(sources), 1))
    for port, source in enumerate(sorted(paths, key=lambda source: paths[source][-1][0])):
        x = target_x + NODE_WIDTH / 2 + (port - (len(sources) - 1) / 2) * port_pitch
        base_y = target_y - _ARROW_LENGTH
        points = [*paths[source], (x, base_y - 3), (x, target_y)]
        for index in range(len(points) - 1):
            yield source, (*points[index], *points[index + 1])
        for side in (-_ARROW_HALF_WIDTH, _ARROW_HALF_WIDTH):
            yield source, (x + side, base_y, x, target_y)
