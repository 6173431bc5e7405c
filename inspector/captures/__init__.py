"""Parsing of board captures (memory dumps, logs, arrays and images) into frames."""

from inspector.captures.debugger_commands import TOOLS, build_capture_command
from inspector.captures.options import CaptureOptions
from inspector.captures.reader import parse_captures, read_captures

__all__ = ["TOOLS", "CaptureOptions", "build_capture_command", "parse_captures", "read_captures"]
