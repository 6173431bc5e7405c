"""A generated street: a LiDAR's sweep of it, and a ring of cameras."""

import numpy as np

from inspector.core.tensor import Array

_GROUND_Z_M, _MAX_RANGE_M = -1.8, 70.0


def generate_street_sweep(point_count: int, rng: np.random.Generator) -> Array:
    """Cast rays against a road, two walls and cars. Return [point_count, 4]: x, y, z and time."""
    beam, sweep_fraction = np.arange(point_count) % 32, np.arange(point_count) / point_count
    elevation = np.radians(np.linspace(-24, 3, 32))[beam] + rng.normal(0, 0.002, point_count)
    azimuth = 2 * np.pi * sweep_fraction
    cos_elevation = np.cos(elevation)
    rays = np.stack(
        [cos_elevation * np.cos(azimuth), cos_elevation * np.sin(azimuth), np.sin(elevation)]
    )
    distance = np.where(rays[2] < 0, np.minimum(_GROUND_Z_M / rays[2], _MAX_RANGE_M), _MAX_RANGE_M)
    boxes: list[tuple[tuple[float, ...], tuple[float, ...]]] = [
        ((-60, 19, _GROUND_Z_M), (12, 20, 5)),
        ((-25, -16, _GROUND_Z_M), (60, -15, 2)),
    ]
    for x in range(-30, 40, 9):
        y = rng.choice([-8.0, -4.5, 4.0, 7.5])
        boxes.append(((x, y, _GROUND_Z_M), (x + rng.uniform(3.8, 5), y + 1.9, -0.2)))
    with np.errstate(divide="ignore"):
        for box in boxes:
            faces = np.array(box, float)[:, :, None] / rays
            near, far = faces.min(0).max(0), faces.max(0).min(0)
            distance = np.where((near > 0) & (near < far), np.minimum(distance, near), distance)
    positions = rays * (distance + rng.normal(0, 0.02, point_count))
    return np.ascontiguousarray(np.vstack([positions, 0.05 * sweep_fraction]).T, np.float32)


def generate_camera_ring(camera_count: int, image_size: tuple[int, int]) -> dict[str, Array]:
    """Return the plan's four matrices, for 1600 × 900 cameras resized to `image_size`."""
    camera2lidar, intrinsics, augmentation = np.tile(np.eye(4), (3, camera_count, 1, 1))
    for camera, matrix in enumerate(camera2lidar):
        heading = 2 * np.pi * camera / camera_count + 0.02
        x, y = np.cos(heading), np.sin(heading)
        matrix[:3] = [[y, 0, x, 0.6 * x], [-x, 0, y, 0.6 * y], [0, -1, 0, -0.3]]
    intrinsics[:, :2, :3] = [[1260, 0, 808], [0, 1260, 470]]
    zoom = 1.09 * image_size[0] / 1600
    augmentation[:, 0, 0] = augmentation[:, 1, 1] = zoom
    augmentation[:, :2, 3] = (image_size[0] - 1600 * zoom) / 2, image_size[1] - 900 * zoom
    matrices = {
        "camera2lidar": camera2lidar,
        "intrinsics": intrinsics,
        "image_augmentation": augmentation,
        "lidar_augmentation": np.eye(4),
    }
    return {name: values.astype(np.float32) for name, values in matrices.items()}
