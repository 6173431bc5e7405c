"""The files of a case, and the models, profile and frames that are parsed from them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Literal

from inspector.captures import CaptureOptions, parse_captures
from inspector.captures.binding.channel_order import restore_channel_order
from inspector.captures.runtime_errors import RuntimeErrorLine, find_runtime_error
from inspector.captures.text.segmentation import Segmentation
from inspector.case.arena_dumps import ArenaDumpReader, select_interpreted_model
from inspector.case.board_input import (
    BoardInput,
    BoardInputSettings,
    convert_to_model_input,
    create_input_mapping,
)
from inspector.case.box_logs import read_case_frames
from inspector.case.capture_order import measure_mismatch, select_by_mismatch, sort_numbered_files
from inspector.case.front_ends import FRONT_ENDS, select_front_end
from inspector.case.input_file import FileKind, InputFile
from inspector.case.model_pairing import ModelPairing, TensorMapping, pair_models
from inspector.case.profile_conflicts import (
    ProfileConflict,
    describe_conflicts,
    find_conflicts,
    remove_conflicting_keys,
)
from inspector.case.tensor_location import get_dump_address
from inspector.case.traced_boxes import TracedFrame, apply_traced_boxes, parse_traced_frames
from inspector.core.errors import InspectorError
from inspector.core.formatting import format_count, format_names
from inspector.core.frame import Frame, Source, SourceImage
from inspector.core.notes import Note, NoteKind
from inspector.core.pipeline import Pipeline
from inspector.core.profile import ConflictSettings, Output, Profile
from inspector.core.signature import Signature
from inspector.core.tables import read_table
from inspector.diagnose.front_end import FrontEnd
from inspector.model import Graph
from inspector.model.st_edge_ai import Deployment
from inspector.preprocess.image import get_image_shape

if TYPE_CHECKING:
    from inspector.target.elf.file import Elf

ModelRole = Literal["trained", "deployed", "float"]
_MAX_FORMAT_FRAMES = 20


def get_model_role(graph: Graph) -> ModelRole:
    """Return "deployed" if `graph` was compiled for an NPU, and "float" if it is unquantized."""
    if graph.is_compiled:
        return "deployed"
    return "trained" if any(spec.quantization for spec in graph.signature.layers) else "float"


@dataclass(frozen=True, eq=False)
class CaseInputs:
    """The files of a case. Each property is computed on first use, and may raise `InspectorError`.

    `outputs` overrides the profile's [[outputs]], and `tables` the keys of its feature tables, such
    as [capture]. `external_frames`, such as a live board's, replace the frames of the captures, and
    may grow. `rejection_message` says why a model among the last added files was rejected.
    """

    files: tuple[InputFile, ...] = ()
    outputs: tuple[Output, ...] = ()
    tables: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    external_frames: Sequence[Frame] | None = None
    rejection_message: str = ""

    def __repr__(self) -> str:
        return f"<CaseInputs files={format_names(file.name for file in self.files)}>"

    def get_files(self, kind: FileKind) -> list[InputFile]:
        return [file for file in self.files if file.kind == kind]

    def with_files(self, files: Iterable[InputFile]) -> "CaseInputs":
        """Add `files`. New images replace the old images, and a model the one of its role."""
        files, rejection_message = _reject_unpaired_models(self.get_files("model"), files)
        kept_files = [
            old for old in self.files if not any(_is_replacement(new, old) for new in files)
        ]
        # Of several profiles, or models of one role, the last one is used.
        single_kinds = ("model", "deployment", "profile", "labels", "elf")
        new_files = [
            file
            for next_index, file in enumerate(files, 1)
            if file.kind not in single_kinds
            or not any(_is_replacement(new, file) for new in files[next_index:])
        ]
        kinds = {file.kind for file in files}
        replaced_tables = {
            table_name
            for file in new_files
            if file.kind == "profile"
            for table_name in file.profile.tables
        }
        if any(old.kind in ("model", "profile") and old not in kept_files for old in self.files):
            # conflicts.prefer applied to the previous model and profile.
            replaced_tables.add("conflicts")
        tables = {
            table_name: table
            for table_name, table in self.tables.items()
            if table_name not in replaced_tables
        }
        return CaseInputs(
            sort_numbered_files((*kept_files, *new_files)),
            () if kinds & {"model", "profile"} else self.outputs,
            tables,
            None if "capture" in kinds else self.external_frames,
            rejection_message,
        )

    def with_table_values(self, table_name: str, **values: Any) -> "CaseInputs":
        """Return a copy with `values` set in the profile's feature table `table_name`."""
        table = {**self.tables.get(table_name, {}), **values}
        return replace(self, tables={**self.tables, table_name: table})

    def with_traced_file(self, file: InputFile | None) -> "CaseInputs":
        """Return a copy with `file` as the traced boxes. Parsed captures are reused."""
        files = tuple(other for other in self.files if other.kind != "traced")
        inputs = replace(self, files=(*files, file) if file else files)
        if "captured_frames" in vars(self):
            vars(inputs)["captured_frames"] = self.captured_frames
        return inputs

    @cached_property
    def traced_frames(self) -> tuple[TracedFrame, ...]:
        return next((parse_traced_frames(file.content) for file in self.get_files("traced")), ())

    def remove_file(self, file: InputFile) -> "CaseInputs":
        return replace(self, files=tuple(other for other in self.files if other is not file))

    @cached_property
    def _front_end_graph(self) -> tuple[FrontEnd, Graph] | None:
        return next((file.front_end_graph for file in self.get_files("profile")), None)

    @property
    def stage_graph(self) -> Graph | None:
        """The graph that the profile describes, which overrides any model."""
        return self._front_end_graph[1] if self._front_end_graph else None

    def select_front_end(self, frame: Frame, pipeline: Pipeline) -> FrontEnd:
        if self._front_end_graph:
            return self._front_end_graph[0]
        return select_front_end(frame.source, pipeline)

    @cached_property
    def models(self) -> Mapping[ModelRole, Graph]:
        if self.stage_graph:
            return {"trained": self.stage_graph}
        return {get_model_role(file.graph): file.graph for file in self.get_files("model")}

    @property
    def model(self) -> Graph | None:
        """The model to compute the reference with."""
        models = self.models
        return models.get("trained") or models.get("deployed") or models.get("float")

    @property
    def deployment(self) -> Deployment | None:
        return next((file.deployment for file in self.get_files("deployment")), None)

    @cached_property
    def pairing(self) -> ModelPairing | None:
        """The pairing of the trained and the deployed model, if the case has both."""
        source, deployed = self.models.get("trained"), self.models.get("deployed")
        deployed = deployed or (self.deployment.graph if self.deployment else None)
        return pair_models(source, deployed) if source and deployed else None

    @property
    def model_advice(self) -> str:
        """A message on a problem with the models and its remedy, or ""."""
        if self.rejection_message or self.pairing:
            return self.rejection_message or (self.pairing.warning if self.pairing else "")
        if self.stage_graph and self.get_files("model"):
            profile_name = self.stage_graph.name
            return f"The profile's stages override the model; remove {profile_name} to use it."
        return self._unsimulated_model_message

    @cached_property
    def _unsimulated_model_message(self) -> str:
        if "deployed" not in self.models:
            return ""
        from inspector.sim import why_not_simulated

        return why_not_simulated(self.models["deployed"]) or ""

    def require_model(self) -> Graph:
        if self.model is None:
            raise InspectorError("This needs the model; add its .tflite or .onnx file (--model).")
        return self.model

    @property
    def elf(self) -> "Elf | None":
        return next((file.elf for file in self.get_files("elf")), None)

    @cached_property
    def profile(self) -> Profile:
        """The declared profile, without its conflicting keys if the model is preferred."""
        if self.conflict_settings.prefer == "model":
            return remove_conflicting_keys(self._declared_profile, self.conflicts)
        return self._declared_profile

    @property
    def conflict_settings(self) -> ConflictSettings:
        return self._declared_profile.get_table("conflicts", ConflictSettings)

    @cached_property
    def conflicts(self) -> tuple[ProfileConflict, ...]:
        """The conflicts between the declared profile and the model, whichever is preferred."""
        if self.stage_graph or self.model_signature is None:
            return ()
        profile = self._declared_profile
        if self.get_files("labels"):
            profile = replace(profile, labels=())  # a labels file is an explicit override
        return find_conflicts(profile, self.model_signature, self.model)

    @cached_property
    def _declared_profile(self) -> Profile:
        """The profile file, overridden by the labels file, `outputs` and `tables`."""
        profile = next((file.profile for file in self.get_files("profile")), Profile())
        tables = {
            table_name: {**profile.tables.get(table_name, {}), **self.tables.get(table_name, {})}
            for table_name in {**profile.tables, **self.tables}
        }
        return replace(
            profile,
            labels=next((file.labels for file in self.get_files("labels")), profile.labels),
            outputs=self.outputs or profile.outputs,
            tables=tables,
        )

    @cached_property
    def model_signature(self) -> Signature | None:
        """The signature of the model, which is also stored in a case saved without models."""
        if self.model:
            return self.model.signature
        if self.deployment:
            return self.deployment.graph.signature
        return next(
            (Signature.from_json(file.content) for file in self.get_files("signature")), None
        )

    @cached_property
    def signature(self) -> Signature:
        declared = tuple(output.to_spec(i) for i, output in enumerate(self.profile.outputs))
        if self.model_signature:
            return self.model_signature.with_output_layouts(declared)
        return Signature((), declared)

    @property
    def board_input(self) -> BoardInput:
        return self.profile.get_table("board_input", BoardInputSettings).to_board_input()

    @cached_property
    def board_input_mapping(self) -> TensorMapping | None:
        """The mapping from the model's input to the board's; None without [board_input] keys."""
        if self.board_input == BoardInput() or self.model is None or self.stage_graph:
            return None
        return create_input_mapping(self.model, self.board_input)

    @cached_property
    def board_signature(self) -> Signature:
        """The tensors as the board stores them. It runs the deployed model if there is one."""
        signature = self.pairing.signature if self.pairing else self.signature
        if mapping := self.board_input_mapping:
            return replace(signature, inputs=(mapping.deployed,), model_inputs=(mapping.source,))
        return signature

    def bind_frame(self, frame: Frame) -> Frame:
        """Bind the tensors of a frame from the probe library to `signature`."""
        from inspector.captures.probe.binding import bind_probe_frame

        return self._convert_for_comparison(bind_probe_frame(frame, self.board_signature))

    def _convert_to_model_format(self, frame: Frame) -> Frame:
        if advice := self.model_advice:
            frame = replace(frame, notes=(*frame.notes, Note(NoteKind.ADVICE, advice)))
        if self.conflicts and self.conflict_settings.prefer == "profile":
            note = f"The profile overrides the model: {describe_conflicts(self.conflicts)}."
            frame = replace(frame, notes=(*frame.notes, Note(NoteKind.ADVICE, note)))
        if (mapping := self.board_input_mapping) is None:
            return self._convert_tensors(frame)
        key = mapping.source.key
        tensors, checksums = dict(frame.tensors), dict(frame.checksums)
        tensor = tensors.pop(key, None)
        converted = {key: convert_to_model_input(tensor, mapping)} if tensor else {}
        same_format = mapping.deployed.describe() == mapping.source.describe()
        if not same_format and frame.model_crc != self.require_model().crc32:
            checksums.pop(key, None)  # it covers the board's bytes, which are not the model's
        frame = self._convert_tensors(replace(frame, tensors=tensors, checksums=checksums))
        return replace(frame, tensors={**converted, **frame.tensors})

    def _convert_tensors(self, frame: Frame) -> Frame:
        if self.pairing:
            return self.pairing.to_source(frame)
        return restore_channel_order(frame, self.model) if self.model else frame

    @cached_property
    def capture_options(self) -> CaptureOptions:
        options = read_table(CaptureOptions, "capture", self.profile.tables.get("capture", {}))
        for front_end in FRONT_ENDS:
            options = front_end.configure_capture(options, self.profile)
        if options.symbol is None or options.address is not None:
            return options
        if self.elf is None:
            raise InspectorError(f"Finding {options.symbol} needs the firmware's ELF; add it.")
        return replace(options, address=get_dump_address(self.elf, options.symbol))

    @cached_property
    def captured_frames(self) -> Sequence[Frame]:
        if self.external_frames is not None:
            return self.external_frames
        source_files = set(self._source_files)
        named_contents = [
            (file.name, file.content)
            for file in self.get_files("capture")
            if file not in source_files
        ]
        if not named_contents:
            return ()
        reader = ArenaDumpReader(select_interpreted_model(self.models.values()), self.pairing)
        return read_case_frames(
            self,
            named_contents,
            lambda files, options: parse_captures(
                files, self.board_signature, options, reader.read_dump
            ),
        )

    @property
    def inferred_capture_keys(self) -> dict[str, str]:
        """The [capture] keys of an inferred box format; empty if none was inferred."""
        with suppress(InspectorError):
            frames = self.captured_frames
            # A live board's format may have been refined since its first frames.
            for index in range(len(frames) - 1, max(len(frames) - _MAX_FORMAT_FRAMES, 0) - 1, -1):
                if (boxes := frames[index].boxes) and boxes.inferred_box_line:
                    space: dict[str, str] = {"box_space": boxes.space} if boxes.space else {}
                    return {"box_line": boxes.inferred_box_line, **space}
        return {}

    def select_segmentation(self, candidates: Sequence[Segmentation]) -> Segmentation:
        """Return the segmentation of a log in which the boxes agree with the tensors."""
        return select_by_mismatch(
            candidates, lambda frame: measure_mismatch(self, self._convert_for_comparison(frame))
        )

    @cached_property
    def runtime_error(self) -> RuntimeErrorLine | None:
        """The error that an inference runtime wrote to one of the captured logs."""
        errors = (find_runtime_error(file.name, file.content) for file in self.get_files("capture"))
        return next(filter(None, errors), None)

    def _convert_for_comparison(self, frame: Frame) -> Frame:
        return self._scale_box_fractions(self._convert_to_model_format(frame))

    @cached_property
    def _only_image(self) -> SourceImage | None:
        sources = self.get_files("source")
        return Frame(source=sources[0].read_source()).image if len(sources) == 1 else None

    def _scale_box_fractions(self, frame: Frame) -> Frame:
        """Return `frame` with its boxes in pixels, if the log printed fractions."""
        boxes = frame.boxes
        if boxes is None or not boxes.is_normalized:
            return frame
        if boxes.space == "image" and (image := frame.image or self._only_image):
            return replace(frame, boxes=boxes.scale_fractions(image.size))
        shape = next(map(get_image_shape, self.signature.inputs), None)
        size = (shape[1], shape[0]) if shape else Pipeline().edit(self.profile.settings).input.size
        if size is None:
            loss = "The boxes are fractions of an unknown size; add the model, or set input.size."
            return replace(frame, boxes=None, losses=(*frame.losses, loss))
        return replace(frame, boxes=replace(boxes.scale_fractions(size), space="input"))

    def complete_frame(self, frame: Frame, index: int, frame_count: int) -> Frame:
        """Return a parsed frame in the model's format, with the image file that belongs to it."""
        sources = self.get_files("source")
        by_stem = {PurePath(file.name).stem: file for file in sources}
        file = _find_source_file(frame, index, frame_count, sources, by_stem)
        if file and not (frame.source and not (frame.image and frame.image.lossy)):
            frame = replace(frame, source=file.read_source())
        return self._convert_to_model_format(frame)

    @property
    def frame_count(self) -> int:
        return len(self.captured_frames) or (
            len(self._source_files) if self.external_frames is None else 0
        )

    def check_frame_index(self, frame_index: int) -> None:
        if not 0 <= frame_index < self.frame_count:
            raise InspectorError(
                f"frame_index={frame_index} is out of range: the case has "
                f"{format_count(self.frame_count, 'frame')}, counted from 0."
            )

    @cached_property
    def get_frame(self) -> Callable[[int], Frame]:
        """A function from an index to the frame with its source. Recent frames are cached."""
        captured, sources = self.captured_frames, self._source_files
        by_stem = {PurePath(file.name).stem: file for file in sources}
        read_source: Callable[[InputFile], Source] = lru_cache(maxsize=2)(self._read_source)

        def load_frame(index: int) -> Frame:
            if not captured:
                return Frame(sources[index].name, read_source(sources[index]))
            if self.external_frames is None:
                frame = self._convert_to_model_format(captured[index])
            else:
                frame = self.bind_frame(captured[index])
            if frame.source and not (frame.image and frame.image.lossy):
                return frame
            file = _find_source_file(frame, index, len(captured), sources, by_stem)
            return replace(frame, source=read_source(file)) if file else frame

        def load_image_frame(index: int) -> Frame:
            frame = self._scale_box_fractions(load_frame(index))
            return apply_traced_boxes(self.traced_frames, frame, index)

        if self._front_end_graph is None:
            return lru_cache(maxsize=8)(load_image_frame)
        front_end, graph = self._front_end_graph
        return lru_cache(maxsize=2)(
            lambda index: front_end.complete_frame(load_frame(index), graph)
        )

    def _read_source(self, file: InputFile) -> Source:
        if self._front_end_graph and file.kind == "capture":
            return self._front_end_graph[0].read_source(file.content, file.name)
        return file.read_source()

    @cached_property
    def _source_files(self) -> list[InputFile]:
        if self._front_end_graph is None:
            return self.get_files("source")
        is_source = self._front_end_graph[0].is_source_capture
        raw_files = [
            file
            for file in self.get_files("capture")
            if is_source(file.name, file.content, self.signature)
        ]
        return raw_files + self.get_files("source")


def _find_source_file(
    frame: Frame,
    index: int,
    frame_count: int,
    sources: Sequence[InputFile],
    by_stem: Mapping[str, InputFile],
) -> InputFile | None:
    """Return the source of `frame`: the only one, the one with its stem, or the one at `index`."""
    if len(sources) == 1:
        return sources[0]
    same_stem_file = by_stem.get(PurePath(frame.name).stem)
    return same_stem_file or (sources[index] if len(sources) == frame_count else None)


def _reject_unpaired_models(
    models: Iterable[InputFile], files: Iterable[InputFile]
) -> tuple[list[InputFile], str]:
    """Return `files` without any model that fails to pair with an earlier one, and the reason."""
    graphs = {get_model_role(file.graph): file.graph for file in models}
    accepted_files, rejection_message = [], ""
    files = list(files)
    roles = {file: get_model_role(file.graph) for file in files if file.kind == "model"}
    if {"trained", "deployed"} <= set(roles.values()):
        graphs = {}  # both are being replaced
    for file in files:
        new_graphs = {**graphs, roles[file]: file.graph} if file in roles else graphs
        if new_graphs is not graphs and {"trained", "deployed"} <= new_graphs.keys():
            try:
                pair_models(new_graphs["trained"], new_graphs["deployed"])
            except InspectorError as error:
                # Replacing the trained model with another network is valid, and ends the pairing.
                if roles[file] != "trained" or "trained" not in graphs:
                    rejection_message = (
                        f"{error}. {file.name} was left out; add the right file, or remove the "
                        "other model first."
                    )
                    continue
                del new_graphs["deployed"]
        graphs = new_graphs
        accepted_files.append(file)
    return accepted_files, rejection_message


def _is_replacement(new: InputFile, old: InputFile) -> bool:
    if new.kind != old.kind:
        return False
    if new.kind == "capture":
        return (new.name, new.path) == (old.name, old.path)
    if new.kind != "model":
        return True
    has_same_role = get_model_role(new.graph) == get_model_role(old.graph)
    return has_same_role or _get_io_dimensions(new.graph) != _get_io_dimensions(old.graph)


def _get_io_dimensions(graph: Graph) -> list[list[list[int]]]:
    """Return the sorted input and output dimensions, which all builds of one network share."""
    io_specs = graph.signature.inputs, graph.signature.outputs
    return [sorted(sorted(n for n in spec.shape if n != 1) for spec in specs) for specs in io_specs]
