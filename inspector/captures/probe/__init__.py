"""The probe protocol: its lines, its stream and its frames."""
