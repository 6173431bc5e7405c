"""The LiDAR tab, which opens on the first faulty stage."""

from inspector.case.layer_comparison import compare_frame_layers
from inspector.compare.result import LayerStatus
from inspector.core.errors import InspectorError
from inspector.core.progress import Progress
from inspector.core.tensor import Array
from inspector.gui.keyed_job import KeyedJob
from inspector.gui.lidar.stage_maps import StageMaps
from inspector.gui.lidar.sweep import SweepView
from inspector.gui.session import WindowSession
from inspector.gui.table import LazyTable, LazyTableRow
from inspector.gui.widgets import (
    AnalysisView,
    Banner,
    create_column,
    create_panel,
    create_placeholder,
    create_row,
)
from inspector.lidar.analysis import STAGE_TITLES, LidarAnalysis, analyse_stages
from inspector.lidar.maps import build_status_map, build_top_view

_SEVERITIES = {"exact": "good", "faulty": "bad", "unchecked": "unsure"}
_TABLE_LINE_COUNT = 8
_JobResult = tuple[LidarAnalysis, tuple[Array, tuple[float, ...]] | None]


class LidarTab(AnalysisView):
    def __init__(self, session: WindowSession) -> None:
        super().__init__(session)
        self.stages: LidarAnalysis | None = None
        self._job = KeyedJob(session.jobs, "lidar", self._show_result, self._show_placeholder)
        self.sweep, self.banner = SweepView(), Banner()
        self.maps = StageMaps(self.sweep.map_panel)
        self.table = LazyTable({"Stage": "voxelize", "Status": "not dumped", "Output": ""})
        self.table.setAccessibleName("Stages")
        self.table.row_selected.connect(self.show_stage)
        self.placeholder_label = create_placeholder()
        tables = create_panel(create_row(self.sweep.counts_panel, self.table))
        tables.setFixedHeight(_TABLE_LINE_COUNT * self.table.verticalHeader().defaultSectionSize())
        body = create_column(tables, self.banner, self.maps)
        body.setStretch(2, 1)
        self._body = create_panel(body)
        self.setLayout(create_column(self._body, self.placeholder_label, margin=6))

    def refresh(self) -> None:
        analysis = self.session.analysis
        if not self._job.update_key((analysis.frame, analysis.case.inputs.stage_graph)):
            return
        self.session.jobs.discard("top view")
        if not analysis.frame.tensors and analysis.case.inputs.stage_graph:
            missing_files_message = "Add a sweep, and the board's dumps named after their tensors."
            unreadable = analysis.case.inputs.get_files("capture") and not self.session.frame_count
            self._show_placeholder(analysis.error_message if unreadable else missing_files_message)
            return
        self._show_placeholder("Computing the stages…")

        def compute_stages(progress: Progress) -> _JobResult:
            if analysis.case.inputs.stage_graph is None:
                raise InspectorError(
                    "The stage sizes are unknown; add a profile with a [lidar] table."
                )
            stages = analyse_stages(compare_frame_layers(analysis, progress), analysis.frame)
            if stages.sweep is None:
                return stages, None
            return stages, build_status_map(stages.sweep, stages.comparison)

        self._job.submit(compute_stages)

    def show_stage(self, index: int) -> None:
        if stages := self.stages:
            layer = stages.comparison.layers[index]
            self.table.set_selected_index(index)
            title = (
                ""
                if layer.status is LayerStatus.FAULTY
                else f"{STAGE_TITLES[layer.op].capitalize()}: "
            )
            self.banner.show_message(
                title + stages.describe_stage(layer), _SEVERITIES.get(layer.status, "plain")
            )
            self.session.jobs.submit(
                "top view", lambda _: build_top_view(stages.comparison, index), self.maps.show_view
            )

    def _show_placeholder(self, message: str) -> None:
        self.stages = None
        self.placeholder_label.setText(message)
        self._body.hide()
        self.placeholder_label.show()

    def _show_result(self, result: _JobResult) -> None:
        stages, status_map = result
        self.stages, comparison, selected_row = stages, stages.comparison, self.table.selected_index
        for widget in (self.sweep.map_panel, self.sweep.counts_panel):
            widget.setVisible(status_map is not None)
        if stages.sweep and status_map:
            self.sweep.show_sweep(stages.sweep, *status_map)
        rows = []
        for layer, operator in zip(comparison.layers, comparison.graph.operators, strict=True):
            spec = comparison.graph.tensors[operator.outputs[0]]
            status = "not dumped" if layer.status is LayerStatus.MISSING else layer.status
            cells = [STAGE_TITLES[layer.op], status, f"{spec.name} {spec.describe()}"]
            rows.append(LazyTableRow(cells, colour_role=_SEVERITIES.get(layer.status, "")))
        self.table.show_rows(len(rows), rows.__getitem__)
        self.placeholder_label.hide()
        self._body.show()
        first_faulty = comparison.first_faulty_layer
        self.show_stage(
            min(selected_row or 0, len(rows) - 1) if first_faulty is None else first_faulty
        )
