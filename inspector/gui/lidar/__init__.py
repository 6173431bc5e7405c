"""The LiDAR tab, which appears with a sweep or a [lidar] profile."""

from PySide6.QtWidgets import QWidget

from inspector.core.frame import PointCloud
from inspector.diagnose.result import Stage
from inspector.gui.window import Window

ORDER = 24


def install(window: Window) -> None:
    session = window.session

    def create_tab() -> QWidget:
        from inspector.gui.lidar.tab import LidarTab

        return LidarTab(session)

    def update_tab_visibility() -> None:
        analysis = session.analysis
        has_point_cloud = isinstance(analysis.frame.source, PointCloud)
        has_stages = analysis.case.inputs.stage_graph is not None
        if has_stages:
            window.set_primary_tab_visible("lidar", True)
        for tab_id in ("boxes", "output"):  # LiDAR stages produce neither
            window.set_tab_visible(tab_id, not has_stages)
        window.set_primary_tab_visible("lidar", has_point_cloud or has_stages)

    window.add_tool_view("lidar", "LiDAR", create_tab, icon="radar", stages=[Stage.INPUT])
    session.analysed.connect(update_tab_visibility)
