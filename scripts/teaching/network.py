"""The network in PyTorch, and its pruning."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scripts.teaching.layers import LAYERS, STRIDES, LayerDefinition, compute_anchors

Weights = dict[str, tuple[np.ndarray, np.ndarray]]


def _build_block(layer: LayerDefinition, channels: int) -> nn.Module:
    if layer.kind == "head":
        head = nn.Conv2d(channels, layer.filters, 1)
        nn.init.constant_(head.bias, -2.0 if layer.name.startswith("distances") else -4.5)
        return head
    filters, groups = (layer.filters, 1) if layer.kind == "conv" else (channels, channels)
    padding = layer.kernel // 2
    return nn.Sequential(
        nn.Conv2d(
            channels, filters, layer.kernel, layer.stride, padding, groups=groups, bias=False
        ),
        nn.BatchNorm2d(filters),
        nn.ReLU(inplace=True),
    )


class TeachingNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleDict()
        self.centres = torch.from_numpy(compute_anchors()[:, :2])
        channels = {"image": 3}
        for layer in LAYERS:
            input_channels = [channels[source] for source in layer.sources]
            channels[layer.name] = layer.filters or (
                sum(input_channels) if layer.kind == "concat" else input_channels[0]
            )
            if layer.kind in ("conv", "depthwise", "head"):
                self.blocks[layer.name] = _build_block(layer, input_channels[0])

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return corners [batch, anchors, 4] and class logits [batch, anchors, classes]."""
        feature_maps = {"image": images}
        for layer in LAYERS:
            sources = [feature_maps[source] for source in layer.sources]
            match layer.kind:
                case "add":
                    feature_maps[layer.name] = sources[0] + sources[1]
                case "concat":
                    feature_maps[layer.name] = torch.cat(sources, 1)
                case "pool":
                    feature_maps[layer.name] = functional.max_pool2d(sources[0], 3, 1, 1)
                case "upsample":
                    feature_maps[layer.name] = functional.interpolate(sources[0], scale_factor=2)
                case _:
                    feature_maps[layer.name] = self.blocks[layer.name](sources[0])
        distances, logits = (
            torch.cat([feature_maps[f"{branch}{stride}"].flatten(2) for stride in STRIDES], 2).mT
            for branch in ("distances", "logits")
        )
        left_top, right_bottom = distances.sigmoid().chunk(2, 2)
        return torch.cat([self.centres - left_top, self.centres + right_bottom], 2), logits

    @torch.no_grad()
    def prune(self, fraction: float) -> None:
        """Remove the `fraction` of each convolution's filters that has the lowest L2 norm."""
        weights = self.fold_batch_norm()
        norms = {name: np.sqrt((w**2).sum((1, 2, 3))) for name, (w, _) in weights.items()}
        # Both inputs of an ADD must be pruned at the same filter indices.
        for layer in LAYERS:
            if layer.kind == "add":
                norms |= dict.fromkeys(layer.sources, sum(norms[name] for name in layer.sources))
        keep_masks = {"image": np.ones(3, bool)}
        for layer in LAYERS:
            input_masks = [keep_masks[source] for source in layer.sources]
            inputs = np.concatenate(input_masks) if layer.kind == "concat" else input_masks[0]
            outputs = inputs
            if layer.filters:
                outputs = np.ones(len(norms[layer.name]), bool)
            if layer.kind == "conv":
                outputs[norms[layer.name].argsort()[: round(fraction * len(outputs))]] = False
            keep_masks[layer.name] = outputs
            if layer.name in self.blocks:
                self._prune_block(layer, torch.from_numpy(inputs), torch.from_numpy(outputs))

    def _prune_block(self, layer: LayerDefinition, inputs: Tensor, outputs: Tensor) -> None:
        state = {}
        for name, values in self.blocks[layer.name].state_dict().items():
            values = values[outputs] if values.ndim else values
            mixes_channels = values.ndim == 4 and layer.kind != "depthwise"
            state[name] = values[:, inputs] if mixes_channels else values
        pruned = LayerDefinition(**vars(layer) | {"filters": int(outputs.sum())})
        self.blocks[layer.name] = _build_block(pruned, int(inputs.sum()))
        self.blocks[layer.name].load_state_dict(state)

    def fold_batch_norm(self) -> Weights:
        """Return each layer's [out, height, width, in] weights and bias, with batch norm folded."""
        self.eval()
        weights = {}
        for name, block in self.blocks.items():
            conv = block if isinstance(block, nn.Conv2d) else nn.utils.fuse_conv_bn_eval(*block[:2])
            weights[name] = (
                conv.weight.detach().permute(0, 2, 3, 1).numpy(),
                conv.bias.detach().numpy(),
            )
        return weights
