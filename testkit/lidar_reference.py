"""The four LiDAR stages as plain loops over float32 scalars, sharing no code with the product."""

import math
import struct

import numpy as np

F32 = np.float32


def round_to_bfloat16(value):
    if math.isnan(value):
        bits = 0x7FC0
    else:
        bits, remainder = divmod(struct.unpack("<I", struct.pack("<f", value))[0], 1 << 16)
        bits += remainder > 0x8000 or (remainder == 0x8000 and bits & 1)
    return struct.unpack("<f", struct.pack("<I", bits << 16))[0]


def encode_value(value, settings):
    if settings.get("dtype") == "bfloat16":
        return round_to_bfloat16(value)
    steps = float(F32(value) * F32(settings["multiplier"]))
    if math.isnan(steps):
        return settings["zero_point"]
    return max(-128, min(127, round(max(-1e3, min(1e3, steps))) + settings["zero_point"]))


def create_zero_tensor(shape, settings):
    if settings.get("dtype") == "bfloat16":
        return np.zeros(shape, F32)
    return np.full(shape, settings["zero_point"], np.int8)


def compute_grid_size(settings):
    return [
        round((settings["high"][i] - settings["low"][i]) / settings["cell"][i]) for i in range(3)
    ]


def voxelize(points, count, settings):
    """Return the pillars, their coordinates and count, and the points dropped by each capacity."""
    low = [*map(F32, settings["low"])]
    size = [*map(F32, settings["cell"])]
    cells = compute_grid_size(settings)
    max_pillars, slots = settings["max_pillars"], settings["points_per_pillar"]
    members, no_pillar, no_slot = {}, 0, 0
    for point in points[: max(count, 0)]:
        steps = [(point[i] - low[i]) / size[i] for i in range(3)]
        if not all(0 <= steps[i] < cells[i] for i in range(3)):
            continue
        cell = tuple(math.floor(step) for step in steps)
        if cell not in members and len(members) == max_pillars:
            no_pillar += 1
        elif len(members.setdefault(cell, [])) == slots:
            no_slot += 1
        else:
            members[cell].append(point)
    pillars = create_zero_tensor((1, max_pillars, slots, 10), settings)
    coordinates = np.zeros((max_pillars, 2), np.int32)
    for index, (cell, kept) in enumerate(members.items()):
        coordinates[index] = cell[1], cell[0]
        sums = [F32(0)] * 3
        for point in kept:
            sums = [sums[i] + point[i] for i in range(3)]
        mean = [total / F32(len(kept)) for total in sums]
        centre = [(F32(cell[i]) + F32(0.5)) * size[i] + low[i] for i in range(3)]
        for slot, point in enumerate(kept):
            values = [
                *point,
                *(point[i] - origin[i] for origin in (mean, centre) for i in range(3)),
            ]
            pillars[0, index, slot] = [encode_value(value, settings) for value in values]
    return pillars, coordinates, np.array([len(members)], np.int32), (no_pillar, no_slot)


def scatter(features, coordinates, count, size, settings):
    canvas = create_zero_tensor((1, *size, features.shape[1]), settings)
    for index, (row, column) in enumerate(coordinates[: max(count, 0)].tolist()):
        if 0 <= row < size[0] and 0 <= column < size[1]:
            for channel in range(features.shape[1]):
                canvas[0, row, column, channel] = features[index, channel]
    return canvas


def rotate(matrix, vector):
    return [
        matrix[i][0] * vector[0] + matrix[i][1] * vector[1] + matrix[i][2] * vector[2]
        for i in range(3)
    ]


def build_plan(
    camera2lidar, intrinsics, image_augmentation, lidar_augmentation, xs, ys, ds, settings
):
    """Return the words of the plan in format 1, without padding."""
    cells, dx = compute_grid_size(settings), [*map(F32, settings["cell"])]
    bx = [F32(settings["low"][i] + settings["cell"][i] / 2) for i in range(3)]
    runs, index = [[] for _ in range(math.prod(cells))], 0
    for to_lidar, camera_matrix, augmented in zip(
        camera2lidar, intrinsics, image_augmentation, strict=True
    ):
        undo, unproject = (
            np.linalg.inv(m[:3, :3].astype(float)).astype(F32) for m in (augmented, camera_matrix)
        )
        combined = list(zip(*(rotate(to_lidar, column) for column in unproject.T), strict=True))
        for d in ds:
            for v in ys:
                for u in xs:
                    x, y, z = rotate(undo, [p - augmented[i][3] for i, p in enumerate((u, v, d))])
                    g = rotate(combined, (x * z, y * z, z))
                    g = rotate(lidar_augmentation, [g[i] + to_lidar[i][3] for i in range(3)])
                    g = [g[i] + lidar_augmentation[i][3] for i in range(3)]
                    position = [(g[i] - (bx[i] - dx[i] / F32(2))) / dx[i] for i in range(3)]
                    if all(-1 < position[i] < cells[i] for i in range(3)):
                        x, y, z = map(int, position)
                        cell = (x * cells[1] + y) * cells[2] + z
                        runs[cell].append(index)
                    index += 1
    return encode_plan((len(camera2lidar), len(ds), len(ys), len(xs), *cells), runs)


def encode_plan(sizes, runs):
    starts = [0]
    for run in runs:
        starts.append(starts[-1] + len(run))
    header = [0x4C505642, 1, *sizes, starts[-1], max(map(len, runs)), 0, 0, 0, 0, 0]
    return np.array([*header, *starts, *(point for run in runs for point in run)], np.uint32)


def pool(depth, context, words, settings):
    words = words.tolist()
    _, depths, rows, columns, x_count, y_count, z_count = words[2:9]
    cells, channels = x_count * y_count * z_count, context.shape[3]
    starts, points = words[16 : 17 + cells], words[17 + cells :]
    is_bfloat16 = settings.get("dtype") == "bfloat16"
    result = create_zero_tensor((1, z_count * channels, x_count, y_count), settings)
    for cell in range(cells):
        if starts[cell] == starts[cell + 1]:
            continue
        x, y, z = cell // z_count // y_count, cell // z_count % y_count, cell % z_count
        sums = [F32(0) if is_bfloat16 else 0] * channels
        for point in points[starts[cell] : starts[cell + 1]]:
            n, d = divmod(point // (rows * columns), depths)
            h, w = divmod(point % (rows * columns), columns)
            weight, vector = depth[n, d, h, w], context[n, h, w]
            if not is_bfloat16:
                weight = int(weight) - settings["depth_zero_point"]
                vector = [code - settings["context_zero_point"] for code in vector.tolist()]
            for channel in range(channels):
                sums[channel] += weight * vector[channel]
        for channel in range(channels):
            result[0, z * channels + channel, x, y] = encode_value(sums[channel], settings)
    return result
