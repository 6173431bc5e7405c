"""The audio entry in the table of front ends."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from inspector.core.errors import InspectorError
from inspector.core.frame import AudioClip
from inspector.diagnose.front_end import FrontEnd

if TYPE_CHECKING:
    from inspector.captures import CaptureOptions
    from inspector.captures.dumps import Dump
    from inspector.core.frame import Frame, Source
    from inspector.core.pipeline import Pipeline
    from inspector.core.profile import Profile
    from inspector.core.signature import Signature
    from inspector.core.tensor import Array, Tensor, TensorSpec
    from inspector.diagnose.context import CheckResults, DiagnosisContext
    from inspector.model import Graph

_AUDIO_HEADER = re.compile(
    rb"(?:RIF[FX]|RF64)....WAVE|FORM....AIF[FC]|fLaC[\0\x80]|OggS\0|ID3[\2-\4]\0", re.S
)


class AudioFrontEnd(FrontEnd):
    source_noun = "clip"
    has_image_input = False
    file_suffixes = (".wav",)

    def is_source_file(self, content: bytes) -> bool:
        return _AUDIO_HEADER.match(content) is not None

    def read_source(self, content: bytes, name: str) -> Source:
        from inspector.audio.reader import read_clip

        return read_clip(content, name)

    def configure_capture(self, options: CaptureOptions, profile: Profile) -> CaptureOptions:
        if isinstance(sample_rate := profile.settings.get("audio.sample_rate"), int):
            return replace(options, pcm_rate=options.pcm_rate or sample_rate)
        return options

    def read_dump(self, dump: Dump, signature: Signature, options: CaptureOptions) -> Frame | None:
        from inspector.audio.reader import is_pcm, read_pcm_dump

        if not is_pcm(dump, signature, bool(options.pcm_format)):
            return None
        return read_pcm_dump(dump, options)

    def applies_to(self, source: Source | None, pipeline: Pipeline) -> bool:
        return isinstance(source, AudioClip) or pipeline.has_audio

    def compute_input(self, source: Source, spec: TensorSpec, pipeline: Pipeline) -> Array:
        from inspector.audio.features import preprocess_clip

        if not isinstance(source, AudioClip):
            raise InspectorError(
                f"{source.name} is not audio, but the profile has an [audio] table; supply an "
                "audio clip."
            )
        if not pipeline.has_audio:
            raise InspectorError(
                f"{source.name} is an audio clip, and a model file does not specify its feature "
                "settings; add a profile with an [audio] table."
            )
        return preprocess_clip(source, spec, pipeline.audio)

    def list_simulation_notes(self, model: Graph, frame: Frame, pipeline: Pipeline) -> list[str]:
        from inspector.audio.analysis import list_partial_clip_notes

        return (
            list_partial_clip_notes(model, frame, pipeline)
            if isinstance(frame.source, AudioClip)
            else []
        )

    def check_input(self, context: DiagnosisContext, tensor: Tensor) -> CheckResults:
        from inspector.audio.faults import CAUSES, check_features
        from inspector.diagnose.result import Remark, Stage, StageResult, ViewTarget

        clip, pipeline = context.frame.source, context.pipeline
        if not (isinstance(clip, AudioClip) and context.thorough):
            return
        check = check_features(clip, tensor, pipeline.audio, context.progress)
        if check.causes == [CAUSES["start"]] and pipeline.get_origin("audio.start") == "default":
            detail = "The board's features match another part of the clip"
            yield StageResult.create_passed(Stage.INPUT, detail)
            yield Remark(
                f"The board processed {check.faults[0].change.actual}, which is not a fault"
            )
        elif check.causes:
            finding = check.causes[0].create_finding(check.message, True, ViewTarget("audio"))
            yield replace(finding, fix=check.fix)
