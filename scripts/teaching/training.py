"""Training on drawn scenes, then pruning in three rounds."""

import numpy as np
import torch
from PIL.Image import Resampling
from torch import Tensor
from torch.nn import functional

from scripts.teaching.layers import INPUT_SIZE, compute_anchors
from scripts.teaching.network import TeachingNetwork, Weights
from testkit.scenes.generator import CLASS_NAMES, generate_scene

BATCH_SIZE = 16
MAX_LABEL_COUNT = 14
PRUNING_FRACTIONS = (0.10, 0.05, 0.05)
# As in YOLOv8, several anchors are assigned to each object, so NMS has duplicates to suppress.
ANCHORS_PER_OBJECT = 9
ANCHORS = torch.from_numpy(compute_anchors())
_FILTERS = (Resampling.BILINEAR, Resampling.BILINEAR, Resampling.BOX, Resampling.NEAREST)


def draw_scenes(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the images of scenes 0 to count − 1, and rows of class (−1 for none) and corners."""
    images = np.empty((count, INPUT_SIZE, INPUT_SIZE, 3), np.uint8)
    labels = np.full((count, MAX_LABEL_COUNT, 5), -1, np.float32)
    for seed in range(count):
        scene = generate_scene(seed)
        images[seed] = scene.render(3 * INPUT_SIZE, 1).resize(
            (INPUT_SIZE, INPUT_SIZE), _FILTERS[seed % 4]
        )
        for row, (index, box) in enumerate(scene.compute_labels()):
            labels[seed, row] = index, *box
    return images, labels


def train(images: np.ndarray, labels: np.ndarray, step_count: int) -> Weights:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    scenes = torch.from_numpy(images), torch.from_numpy(labels)
    network = TeachingNetwork()
    _fit(network, *scenes, step_count * 6 // 10, 5e-3)
    for fraction, tenths in zip(PRUNING_FRACTIONS, (1, 1, 2), strict=True):
        network.prune(fraction)
        _fit(network, *scenes, step_count * tenths // 10, 2e-3)
    return network.fold_batch_norm()


def _fit(
    network: TeachingNetwork, images: Tensor, labels: Tensor, step_count: int, learning_rate: float
) -> None:
    network.train().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(
        network.parameters(), learning_rate, weight_decay=0.03, fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, learning_rate, step_count, pct_start=0.1
    )
    losses = []
    for step in range(1, step_count + 1):
        indices = torch.randint(len(images), (BATCH_SIZE,))
        pixels, truth = _apply_augmentation(images[indices], labels[indices])
        loss = _compute_loss(*network(pixels), truth)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if step % 200 == 0 or step == step_count:
            size = sum(values.numel() for values in network.parameters())
            print(
                f"{size:,} weights, step {step}/{step_count}: loss {np.mean(losses[-100:]):.3f}",
                flush=True,
            )


def _apply_augmentation(images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Flip horizontally with probability 0.5, and jitter the exposure and white balance."""
    if torch.rand(()) < 0.5:
        images = images.flip(2)
        labels[..., [1, 3]] = 1 - labels[..., [3, 1]]
    gain = (0.85 + 0.25 * torch.rand(BATCH_SIZE, 1, 1, 1)) * (
        0.97 + 0.06 * torch.rand(BATCH_SIZE, 1, 1, 3)
    )
    gain = (gain / 255).expand(BATCH_SIZE, 1, INPUT_SIZE, 3).contiguous()
    return (images.float() * gain).clamp_(0, 1).permute(0, 3, 1, 2), labels


def _assign_anchors(labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return each anchor's label, and its rank among that label's anchors, nearest first."""
    low, high = labels[:, :, None, 1:3], labels[:, :, None, 3:5]
    size = (high - low).abs().clamp(min=0.01)
    offset = ((ANCHORS[:, :2] - (low + high) / 2) / size).abs()
    # The cost is lowest on the grid where the object is about three cells wide.
    scale_cost = (size.prod(3).sqrt() / (3 * ANCHORS[:, 2])).log2().abs()
    cost = offset.norm(dim=3) + 0.3 * scale_cost
    cost[(offset.amax(3) >= 0.5) | (labels[:, :, :1] < 0)] = torch.inf
    min_cost, label_index = cost.min(1, keepdim=True)
    rank = cost.where(cost == min_cost, torch.inf).argsort(2).argsort(2).gather(1, label_index)
    rank[min_cost.isinf()] = len(ANCHORS)
    return labels.gather(1, label_index.mT.expand(-1, -1, 5)), rank[:, 0]


def _compute_loss(corners: Tensor, logits: Tensor, labels: Tensor) -> Tensor:
    """Return IoU loss plus score loss. Score targets follow the IoU, so the best box is first."""
    truth, rank = _assign_anchors(labels)
    # Lower-ranked anchors sometimes exceed the threshold too, so their boxes are also trained.
    is_positive = rank < 2 * ANCHORS_PER_OBJECT
    predicted, expected, rank = corners[is_positive], truth[is_positive][:, 1:], rank[is_positive]
    intersection = (
        predicted[:, 2:].minimum(expected[:, 2:]) - predicted[:, :2].maximum(expected[:, :2])
    ).prod(1)
    areas = sum((box[:, 2:] - box[:, :2]).prod(1) for box in (predicted, expected))
    iou = intersection / (areas - intersection)
    quality = iou.detach().sqrt() * (1 - 0.02 * rank) * (rank < ANCHORS_PER_OBJECT)
    targets = torch.zeros_like(logits)
    targets[is_positive] = (
        functional.one_hot(truth[is_positive][:, 0].long(), len(CLASS_NAMES)) * quality[:, None]
    )
    scores = functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum")
    return (scores + 2 * (1 - iou).sum()) / max(len(iou), 1)
