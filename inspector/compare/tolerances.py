"""Every threshold at which a comparison or a diagnosis changes its answer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GapTolerance:
    """The error allowed across uncaptured layers: `margin` × the worst trial + `slack_lsb`.

    A trial moves the (down, up) `trial_fractions` of each layer's values by 1 LSB. `slack_lsb` is
    for the overall RMS, the worst channel, position and value, and the worst channel bias.
    """

    trial_fractions: tuple[tuple[float, float], ...]
    margin: float
    slack_lsb: tuple[float, float, float, float, float]


@dataclass(frozen=True)
class Tolerances:
    """Each field states its unit. docs/diagnosis.md gives the calibration method."""

    min_support_bits: float = 4.0
    """By how much a cause must beat the best explanation without it, to be named alone."""

    input_max_shift_px: float = 1.5
    """How far a resize filter's phase can move an edge of the image, in input pixels."""
    input_mismatch_levels: float = 3.0
    """The mean error of an input's 8 × 8 block means that JPEG and RGB565 leave, of 255 levels."""
    input_visible_levels: float = 1.0
    """Up to that mean error of the block means, only an exact replay names an input fault."""
    input_noise_levels: float = 5.0
    """The mean error of an input's pixels that is allowed besides that of its fine detail."""
    input_outlier_levels: float = 20.0
    """The error above which a block, or a constant run of values, does not show the image."""
    input_min_similarity: float = 0.45
    """The correlation of edges from which an input shows the image's scene."""
    input_max_roughness: float = 1.5
    """Above this ratio of step energy to variance (4 for noise), an input is no image."""
    input_smoothing_ratio: float = 3.0
    """How many times smoother undoing a fault must make an input, to name it with no image."""

    score_slack: float = 0.002
    """How far a score may be from an anchor's, beyond the resolution at which it is printed."""
    threshold_slack: float = 0.02
    """How far a board's arithmetic can move its score threshold."""
    iou_slack: float = 0.02
    """The same for its IoU threshold."""
    max_common_threshold: float = 0.5
    """A board with an unknown score threshold may omit boxes up to this score."""
    max_usual_threshold: float = 0.75
    """It is faulty if it reports no box although its output holds a higher score."""
    duplicate_iou: float = 0.85
    """The IoU above which no NMS keeps two boxes of one class."""
    min_varied_score: float = 0.1
    """The score threshold at which the boxes of benign runs are collected."""
    same_object_iou: float = 0.5
    """The IoU above which the boxes of two benign runs are one object."""
    missing_box_iou: float = 0.2
    """A reference box is missing if no box of the board overlaps it by this IoU."""
    box_spread_margin: float = 1.5
    """How far a healthy box may be from the nearest benign run's, in standard deviations."""
    box_size_slack: float = 0.02
    """Added to that for a corner, as a fraction of the box's size."""
    varied_score_slack: float = 0.04
    """Added to that for a score."""
    min_fault_deviation: float = 1.5
    """The multiple of that tolerance by which boxes alone must differ, for a fault to be named."""
    min_gross_deviation: float = 3.0
    """The multiple from which confident boxes show a fault even if no cause fits."""
    box_evidence_bits: float = 4.0
    """The information in the position of one box, and again in its score."""

    min_variance: float = 0.25
    """Added to each value's variance in a noise ensemble, in LSB²."""
    z_score_sum_slack: float = 4.0
    """Added to the worst benign sum of z-scores, so that a few values cannot show an excess."""
    perturbed_fractions: tuple[float, ...] = (0.0, 0.04, 0.15, 0.33)
    """The fractions of each layer's values that the runs of an ensemble move by 1 LSB."""
    typical_gap: GapTolerance = GapTolerance(((0.02, 0.02),) * 3, 1.0, (0.15, 0.4, 0.5, 2.0, 0.3))
    """Ordinary rounding noise, for ranking the segments of a network that is known to be faulty."""
    worst_case_gap: GapTolerance = GapTolerance(
        ((0.33, 0.33), (0.5, 0.0), (0.0, 0.5), *((0.33, 0.33),) * 3), 2.0, (1.0, 3.0, 8.0, 8.0, 3.0)
    )
    """The most that a healthy runtime adds, including the bias of one that truncates."""

    max_healthy_excess: float = 1.2
    """Up to this multiple of the worst benign run, an output is healthy."""
    min_faulty_excess: float = 1.6
    """From this multiple it is faulty. The limit doubles for a sparse output or a JPEG preview."""
    min_decisive_error: float = 64.0
    """The error in LSB that a sparse output needs in one value, to show a fault."""
    min_varied_value_count: int = 48
    """A tensor with fewer values outside its background is sparse, and can match by chance."""
    min_level_count: int = 8
    """An output with fewer distinct values is what any fault that blanks the input gives."""
    min_cosine_gain: float = 0.1
    """By how much a hypothesis must improve the cosine with the board's z-scores."""
    min_cosine_range: tuple[float, float] = (0.45, 0.75)
    """The cosine that names a cause: the first times the excess, and at most the second."""
    min_variant_cosine: float = 0.9
    """The cosine at which an inexact resize filter or rounding mode is offered as a setting."""
    max_healthy_score_z: float = 4.0
    """The z-score of a detection's score. Twice this confirms a fault of a marginal excess."""
    min_score_change: float = 0.15
    """A detection whose score moves by this much has changed."""
    suspect_detection: tuple[float, float, float] = (0.35, 0.5, 3.0)
    """A score shift, and the excess or the z-score from which it prevents a healthy verdict."""
    layer_bias_boundary: tuple[float, float] = (0.55, 27.0)
    """(a, b): a layer is likelier than the input if bias / total excess > a × b^cosine."""

    max_capped_score: float = 0.55
    """An output whose highest quantized value gives no higher score is capped."""
    min_score_level_count: int = 12
    """With fewer quantized values between the scores 0 and 1, a shared scale is too coarse."""

    max_first_layer_excess: float = 2.0
    """The error of the first captured layer after an assumed image, over a benign run's."""
    max_passed_gap_length: int = 4
    """The most layers with weights that one captured tensor verifies by rounding noise alone."""
    max_passed_gap_ratio: float = 0.5
    """The error with which it does so, as a fraction of `worst_case_gap`."""
    max_layer_residual: float = 0.25
    """The fraction of a layer's mean error that a likely kernel fault may leave."""
    max_gap_residual: float = 0.1
    """The same across more uncaptured layers than are searched."""
    min_other_model_fraction: float = 0.8
    """The fraction of the layers with weights that are unexplained in another model."""


TOLERANCES = Tolerances()
