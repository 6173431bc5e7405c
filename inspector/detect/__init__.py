"""Decoding of output tensors into boxes (head, threshold, NMS), with a status for every anchor."""

from inspector.detect.decoding import decode
from inspector.detect.detections import Box, CandidateStatus, Detections
from inspector.detect.heads import CLASSIFIER, HEAD_KINDS, resolve_head_kind

__all__ = [
    "CLASSIFIER",
    "HEAD_KINDS",
    "Box",
    "CandidateStatus",
    "Detections",
    "decode",
    "resolve_head_kind",
]
