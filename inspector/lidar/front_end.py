"""The LiDAR entry in the table of front ends."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from inspector.core.errors import InspectorError
from inspector.core.frame import PointCloud
from inspector.diagnose.front_end import FrontEnd

if TYPE_CHECKING:
    from inspector.core.frame import Frame, Source
    from inspector.core.pipeline import Pipeline
    from inspector.core.profile import Profile
    from inspector.core.signature import Signature
    from inspector.core.tensor import Array, TensorSpec
    from inspector.diagnose.context import CheckResults, DiagnosisContext
    from inspector.model import Graph

_PCD_HEADER = re.compile(rb"(?:#[^\n]{0,200}\n){0,9}VERSION [\d.]+\s+FIELDS ")


class LidarFrontEnd(FrontEnd):
    source_noun = "sweep"
    has_image_input = False
    no_outputs_message = "LiDAR stages give no boxes; see the LiDAR tab, or run `inspector lidar`."

    def is_source_file(self, content: bytes) -> bool:
        return _PCD_HEADER.match(content) is not None

    def is_source_capture(self, name: str, content: bytes, signature: Signature) -> bool:
        from inspector.lidar.frames import is_sweep

        return is_sweep(name, content, signature)

    def read_source(self, content: bytes, name: str) -> Source:
        from inspector.lidar.reader import read_point_cloud

        return read_point_cloud(content, name)

    def build_graph(self, profile: Profile, name: str) -> Graph | None:
        if "lidar" not in profile.tables:
            return None
        from inspector.lidar.graph import build_stage_graph

        return build_stage_graph(profile.tables["lidar"], name)

    def complete_frame(self, frame: Frame, graph: Graph) -> Frame:
        from inspector.lidar.frames import add_stage_inputs

        return add_stage_inputs(frame, graph)

    def applies_to(self, source: Source | None, pipeline: Pipeline) -> bool:
        return isinstance(source, PointCloud)

    def compute_input(self, source: Source, spec: TensorSpec, pipeline: Pipeline) -> Array:
        raise InspectorError(f"{source.name} is a LiDAR sweep; add a profile with a [lidar] table.")

    def check_graph(self, context: DiagnosisContext) -> CheckResults:
        from inspector.lidar.faults import check_stages

        return check_stages(context)
