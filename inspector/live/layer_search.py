"""Finds the faulty layer of a running board without fetching the correct layers."""

from collections.abc import Sequence
from dataclasses import replace

from inspector.captures.probe.binding import bind_probe_frame
from inspector.case.model_pairing import TensorMapping
from inspector.compare.checksums import (
    ChecksumResult,
    check_model,
    compare_checksums,
    to_array,
)
from inspector.compare.layers import compute_checksum
from inspector.core.errors import LinkError
from inspector.core.frame import Frame
from inspector.core.settings import Rounding
from inspector.core.tensor import Array, Tensor
from inspector.live.client import ProbeClient
from inspector.model.graph import Graph


def find_faulty_layer(
    graph: Graph,
    client: ProbeClient,
    rounding: Rounding,
    test_input: Array | None = None,
    known_inputs: Sequence[Array] = (),
    input_link: TensorMapping | None = None,
) -> ChecksumResult:
    """Search on `test_input`, or else on the board's input, fetched unless in `known_inputs`.

    `input_link` converts the model's input to the type and layout of the board's buffer.
    """
    check_model(graph, Frame())
    spec = graph.signature.inputs[0]
    model_link = TensorMapping(spec, spec, tuple(range(len(spec.shape))))
    link = input_link or model_link
    with client.pause_capture():
        if test_input is not None:
            client.write_input(link.to_deployed(test_input).tobytes())
        client.report_progress(0, 1, "Requesting the checksum of every layer")
        start_bytes = client.counters.bytes
        frame = bind_probe_frame(client.fetch_checksums(), graph.signature)
        if frame.model_crc == graph.crc32:
            link = model_link  # the board runs this model file, so its input is the model's
        received_bytes = client.counters.bytes - start_bytes
        check_model(graph, frame)
        if (crc := frame.checksums.get(spec.key)) is None:
            raise LinkError(
                "The board sends no checksum of its input; call probe_offer() for it first."
            )
        candidates = known_inputs if test_input is None else [test_input]
        values = next(
            (
                candidate
                for candidate in candidates
                if compute_checksum(link.to_deployed(candidate)) == crc
            ),
            None,
        )
        if values is None and test_input is not None:
            raise LinkError(
                "The board did not run on the test image; on PROBE_RERUN, copy the buffer given to "
                "probe_listen() into the input tensor, unchanged."
            )
        if values is None:
            client.report_progress(0, 1, "Fetching the board's input")
            content = client.fetch_bytes(spec.key, crc, 0, link.deployed.nbytes)
            fetched = Tensor(link.deployed, to_array(link.deployed, content))
            values = link.to_source(fetched).values
        start_bytes = client.counters.bytes
        result = compare_checksums(graph, frame, values, rounding, client.report_progress, client)
        return replace(result, received_bytes=received_bytes + client.counters.bytes - start_bytes)
