"""For each operator, a function that adds it to a `RandomModel` with random shapes and options."""

import numpy as np

OPERATOR_BUILDERS = {}


def register_builder(*kinds):
    def register(function):
        OPERATOR_BUILDERS.update(dict.fromkeys(kinds, function))
        return function

    return register


def draw_fused_activation(m):
    return {
        "fused_activation_function": m.draw_choice("NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")
    }


def draw_sliding_window(m, dilates=True):
    """Return the input batch and size, a window, the output batch and size, and the options."""
    window, stride = m.draw_shape(2, 4), m.draw_shape(2, 3)
    dilation = m.draw_choice([1, 1], m.draw_shape(2, 3)) if dilates else [1, 1]
    dilated_size = (np.array(window) - 1) * dilation + 1
    padding = m.draw_choice("SAME", "VALID")
    size = np.array(m.draw_shape(2, m.draw_choice(4, 30))) + (dilated_size - 1) * (
        padding == "VALID"
    )
    result = -(-(size - (dilated_size - 1) * (padding == "VALID")) // stride)
    options = {
        "padding": padding,
        "stride_h": stride[0],
        "stride_w": stride[1],
        **draw_fused_activation(m),
    }
    if dilates:
        options |= {"dilation_h_factor": dilation[0], "dilation_w_factor": dilation[1]}
    batch = m.draw_choice(1, 1, 2)
    return [batch, *size], window, [batch, *result], options


@register_builder("CONV_2D")
def add_convolution(m, kind):
    image, window, result, options = draw_sliding_window(m)
    groups, depth, channels = m.draw_choice(1, 1, 2, 3), m.draw_integer(1, 9), m.draw_integer(1, 12)
    x = m.add_input([*image, depth * groups])
    *constants, quantization = m.add_weights(
        x, [channels * groups, *window, depth], 0, m.draw_choice(1, 1, 0), m.draw_choice("i8", "i4")
    )
    m.add_layer(kind, [x, *constants], [*result, channels * groups], quantization, **options)


@register_builder("DEPTHWISE_CONV_2D")
def add_depthwise(m, kind):
    image, window, result, options = draw_sliding_window(m)
    depth, multiplier = m.draw_integer(1, 12), m.draw_choice(1, 1, 2, 3)
    x = m.add_input([*image, depth])
    *constants, quantization = m.add_weights(
        x, [1, *window, depth * multiplier], 3, m.draw_choice(1, 1, 0)
    )
    m.add_layer(
        kind,
        [x, *constants],
        [*result, depth * multiplier],
        quantization,
        depth_multiplier=multiplier,
        **options,
    )


@register_builder("TRANSPOSE_CONV")
def add_transposed_convolution(m, kind):
    result, window, image, options = draw_sliding_window(m, dilates=False)
    depth, channels = m.draw_shape(2, 8)
    x = m.add_input([*image, depth])
    weights, bias, quantization = m.add_weights(x, [channels, *window, depth])
    inputs = [m.add_int32_constant([*result, channels]), weights, x, *m.draw_choice([], [bias])]
    m.add_layer(kind, inputs, [*result, channels], quantization, **options)


@register_builder("FULLY_CONNECTED")
def add_fully_connected(m, kind):
    rows = m.draw_shape(m.draw_integer(1, 2), 9)
    depth = m.draw_choice(3, 70, 2500)
    channels = m.draw_integer(1, 60)
    x, keep = m.add_input([*rows, depth]), m.draw_choice(False, True)
    weights, bias, quantization = m.add_weights(
        x, [channels, depth], 0, m.draw_choice(0, 1), m.draw_choice("i8", "i4")
    )
    if m.dtype != np.int16 and m.draw_choice(False, False, True):
        # Computed weights have a per-tensor scale and a zero point.
        weights, bias = m.add_input([channels, depth], m.draw_quantization(0.01)), -1
    shape = [*rows, channels] if keep else [np.prod(rows), channels]
    m.add_layer(
        kind,
        [x, weights, m.draw_choice(bias, bias, -1)],
        shape,
        quantization,
        keep_num_dims=keep,
        **draw_fused_activation(m),
    )


@register_builder("BATCH_MATMUL")
def add_matmul(m, kind):
    batch, (rows, depth, columns) = m.draw_shape(m.draw_integer(1, 2), 3), m.draw_shape(3, 20)
    adj_x, adj_y = m.draw_choice(False, True), m.draw_choice(False, True)
    a = m.add_input(batch + [rows, depth][:: -1 if adj_x else 1])
    b = m.add_input([m.draw_choice(1, n) for n in batch] + [depth, columns][:: -1 if adj_y else 1])
    m.add_layer(
        kind, [a, b], [*batch, rows, columns], m.draw_quantization(2), adj_x=adj_x, adj_y=adj_y
    )


@register_builder("MAX_POOL_2D", "AVERAGE_POOL_2D")
def add_pool(m, kind):
    image, (height, width), result, options = draw_sliding_window(m, dilates=False)
    x = m.add_input([*image, 3])
    m.add_layer(
        kind,
        [x],
        [*result, 3],
        m.get_quantization(x),
        filter_height=height,
        filter_width=width,
        **options,
    )


@register_builder("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "MINIMUM", "MAXIMUM", "PRELU")
def add_binary(m, kind):
    shape = m.draw_shape(4 if kind == "PRELU" else None, 12)
    other = m.draw_choice(
        shape, [m.draw_choice(1, n) for n in shape[m.draw_integer(0, len(shape) - 1) :]]
    )
    x = m.add_input(shape)
    shared_quantization = m.get_quantization(x) if kind in ("MINIMUM", "MAXIMUM") else None
    y = (
        m.add_random_constant(other, m.make_quantization(0.01, 0), np.int8)
        if kind == "PRELU" and m.dtype == np.int16
        else m.add_random_constant(other, m.draw_quantization(0.01))
        if kind == "PRELU"
        else m.draw_choice(m.add_input, m.add_random_constant)(other, shared_quantization)
    )
    inputs = [x, y] if kind == "PRELU" else m.draw_choice([x, y], [y, x])
    options = draw_fused_activation(m) if kind in ("ADD", "SUB", "MUL") else {}
    m.add_layer(kind, inputs, shape, shared_quantization or m.draw_quantization(0.1), **options)


@register_builder("LOGISTIC", "TANH", "HARD_SWISH", "LEAKY_RELU", "ELU", "EXP")
@register_builder("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")
def add_unary(m, kind):
    scale = m.draw_choice(0.005, 0.03, 0.2)
    x = m.add_input([4, 500], m.draw_quantization(scale))
    quantization = {
        "LOGISTIC": m.make_quantization(1 / 256, -128),
        "TANH": m.make_quantization(1 / 128, 0),
    }
    if m.dtype == np.int16:
        quantization = dict.fromkeys(quantization, m.make_quantization(2**-15, 0))
    options = {"alpha": m.draw_choice(0.1, 0.01, 0.25, 1.5)} if kind == "LEAKY_RELU" else {}
    m.add_layer(
        kind, [x], [4, 500], quantization.get(kind) or m.draw_quantization(scale), **options
    )


@register_builder("SOFTMAX")
def add_softmax(m, kind):
    shape = [*m.draw_shape(m.draw_integer(1, 3)), m.draw_choice(1, 2, 16, 200)]
    x = m.add_input(shape, m.draw_quantization(m.draw_choice(0.01, 0.1, 0.5)))
    beta = m.draw_choice(1.0, 1.0, 0.4)
    if m.dtype == np.int8 and m.draw_choice(0, 0, 1):
        m.add_layer(kind, [x], shape, m.make_quantization(2**-16, -32768), np.int16, beta=beta)
    elif m.dtype == np.int16:
        m.add_layer(kind, [x], shape, m.make_quantization(2**-15, 0), beta=beta)
    else:
        m.add_layer(kind, [x], shape, m.make_quantization(1 / 256, -128), beta=beta)


@register_builder("QUANTIZE")
def add_quantize(m, kind):
    source, result = m.draw_choice(
        *[("float32", "int8"), ("uint8", "int8"), ("int8", "uint8"), ("int8", "int8")],
        *[("int16", "int8"), ("int8", "int16"), ("int8", "int32")],
    )
    quantization = {
        "int8": m.draw_quantization,
        "uint8": lambda: m.make_quantization(m.draw_scale(), m.draw_integer(0, 255)),
    }
    first, second = (
        quantization.get(t, lambda: m.make_quantization(m.draw_scale(0.001), 0))()
        for t in (source, result)
    )
    m.add_layer(kind, [m.add_input([3, 400], first, source)], [3, 400], second, result)


@register_builder("DEQUANTIZE")
def add_dequantize(m, kind):
    m.add_layer(kind, [m.add_input([3, 400])], [3, 400], None, np.float32)


@register_builder("CAST")
def add_cast(m, kind):
    m.add_layer(kind, [m.add_input([3, 40])], [3, 40], None, m.draw_choice(np.float32, np.int32))


@register_builder("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
def add_reduction(m, kind):
    shape, keep = m.draw_shape(m.draw_choice(2, 3, 4, 4), 9), m.draw_choice(False, True)
    axes = m.rng.choice(len(shape), m.draw_integer(1, 2), replace=False).tolist()
    axes = m.draw_choice(axes, [axis - len(shape) for axis in axes], [1, 2][: len(shape) - 1])
    x, result = m.add_input(shape), np.zeros(shape).sum(tuple(axes), keepdims=keep).shape
    quantization = (
        m.get_quantization(x)
        if "REDUCE" in kind
        else m.draw_choice(m.get_quantization(x), m.draw_quantization())
    )
    m.add_layer(kind, [x, m.add_int32_constant(axes)], result, quantization, keep_dims=keep)


@register_builder("ARG_MAX", "ARG_MIN")
def add_arg_min_or_max(m, kind):
    shape = m.draw_shape(m.draw_integer(2, 4), 14)
    axis = m.draw_integer(-len(shape), len(shape) - 1)
    inputs = [m.add_input(shape), m.add_int32_constant([axis])]
    m.add_layer(kind, inputs, np.delete(shape, axis), None, np.int32, output_type="INT32")


@register_builder("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def add_resize(m, kind):
    shape = m.draw_shape(4, 9)
    size = m.draw_choice(m.draw_shape(2, 20), [2 * shape[1], 2 * shape[2]])
    corners, centres = m.draw_choice((False, False), (True, False), (False, True))
    x, options = m.add_input(shape), {"align_corners": corners, "half_pixel_centers": centres}
    m.add_layer(
        kind,
        [x, m.add_int32_constant(size)],
        [shape[0], *size, shape[3]],
        m.get_quantization(x),
        **options,
    )


def add_movement(m, kind, shape, constants, result, **options):
    x = m.add_input(shape)
    m.add_layer(
        kind, [x, *map(m.add_int32_constant, constants)], result, m.get_quantization(x), **options
    )


@register_builder("RESHAPE")
def add_reshape(m, kind):
    shape = m.draw_shape()
    add_movement(m, kind, shape, [[-1, *shape[-2::-1]]], shape[::-1])


@register_builder("SQUEEZE")
def add_squeeze(m, kind):
    rows, columns = m.draw_shape(2)
    add_movement(m, kind, [1, rows, 1, columns], [], [1, rows, columns], squeeze_dims=(2,))


@register_builder("EXPAND_DIMS")
def add_expand_dims(m, kind):
    shape, axis = m.draw_shape(3), m.draw_integer(-4, 3)
    add_movement(m, kind, shape, [[axis]], np.expand_dims(np.zeros(shape), axis).shape)


@register_builder("SHAPE")
def add_shape(m, kind):
    shape = m.draw_shape()
    m.add_layer(kind, [m.add_input(shape)], [len(shape)], None, np.int32, out_type="INT32")


@register_builder("TRANSPOSE")
def add_transpose(m, kind):
    shape = m.draw_shape(m.draw_integer(2, 5))
    order = m.rng.permutation(len(shape))
    add_movement(m, kind, shape, [order], np.array(shape)[order])


@register_builder("REVERSE_V2")
def add_reverse(m, kind):
    shape = m.draw_shape()
    add_movement(m, kind, shape, [[m.draw_integer(0, len(shape) - 1)]], shape)


@register_builder("BROADCAST_TO")
def add_broadcast(m, kind):
    result = m.draw_shape()
    add_movement(m, kind, [m.draw_choice(1, n) for n in result], [result], result)


@register_builder("TILE")
def add_tile(m, kind):
    shape = m.draw_shape()
    repeats = m.draw_shape(len(shape), 3)
    add_movement(m, kind, shape, [repeats], np.multiply(shape, repeats))


@register_builder("PAD", "PADV2", "MIRROR_PAD")
def add_pad(m, kind):
    shape = np.array(m.draw_shape()) + 2
    pairs, x = m.rng.integers(0, 3, (len(shape), 2)), m.add_input(shape)
    fill = [m.add_random_constant([1], m.get_quantization(x))] if kind == "PADV2" else []
    options = {"mode": m.draw_choice("REFLECT", "SYMMETRIC")} if kind == "MIRROR_PAD" else {}
    m.add_layer(
        kind,
        [x, m.add_int32_constant(pairs), *fill],
        shape + pairs.sum(1),
        m.get_quantization(x),
        **options,
    )


@register_builder("CONCATENATION", "PACK")
def add_concatenation_or_pack(m, kind):
    shape, quantization, count = m.draw_shape(3), m.draw_quantization(), m.draw_integer(2, 4)
    axis = m.draw_integer(-3, 2)
    if kind == "PACK":
        parts, options = [np.zeros(shape)] * count, {"values_count": count}
    else:
        parts, options = [np.zeros(shape).repeat(n, axis) for n in m.draw_shape(count, 3)], {}
    result = (np.stack if kind == "PACK" else np.concatenate)(parts, axis).shape
    m.add_layer(
        kind,
        [m.add_input(p.shape, quantization) for p in parts],
        result,
        quantization,
        axis=axis,
        **options,
    )


@register_builder("SPLIT", "SPLIT_V", "UNPACK")
def add_split(m, kind):
    shape, axis, count = m.draw_shape(3), m.draw_integer(-3, 2), m.draw_integer(1, 4)
    sizes = {
        "SPLIT": [m.draw_integer(1, 3)] * count,
        "SPLIT_V": m.draw_shape(count),
        "UNPACK": [1] * count,
    }
    shape[axis] = sum(sizes[kind])
    x = m.add_input(shape)
    if kind == "UNPACK":
        inputs, options = [x], {"num": count, "axis": axis}
        shapes = [np.delete(shape, axis)] * count
    else:
        inputs, options = [m.add_int32_constant(axis), x], {"num_splits": count}
        shapes = [np.zeros(shape).take(range(size), axis).shape for size in sizes[kind]]
    if kind == "SPLIT_V":
        inputs = [x, m.add_int32_constant(sizes[kind]), inputs[0]]
    m.add_operator(
        kind, inputs, [m.add_tensor(s, m.dtype, m.get_quantization(x)) for s in shapes], **options
    )


@register_builder("SLICE")
def add_slice(m, kind):
    shape = m.draw_shape()
    begin = [m.draw_integer(0, n - 1) for n in shape]
    remaining = np.subtract(shape, begin)
    sizes = [m.draw_choice(-1, m.draw_integer(1, n)) for n in remaining]
    add_movement(m, kind, shape, [begin, sizes], np.where(np.less(sizes, 0), remaining, sizes))


@register_builder("STRIDED_SLICE")
def add_strided_slice(m, kind):
    shape, bounds, result = m.draw_shape(max_size=9), [], []
    masks = dict.fromkeys(("begin_mask", "end_mask", "shrink_axis_mask"), 0)
    for axis, size in enumerate(shape):
        low, high = sorted((m.draw_integer(0, size - 1), m.draw_integer(0, size - 1)))
        step, mask = m.draw_choice(1, 1, 2, -1, -2), m.draw_choice(None, None, *masks)
        step = 1 if mask == "shrink_axis_mask" else step
        start, stop = (low, high + 1) if step > 0 else (high, low - 1 - size)
        bounds.append((m.draw_choice(start, start - size), stop, step))
        if mask:
            masks[mask] |= 1 << axis
        limits = (None if mask == "begin_mask" else start, None if mask == "end_mask" else stop)
        if mask != "shrink_axis_mask":
            result.append(len(range(size)[slice(*limits, step)]))
    add_movement(m, kind, shape, np.transpose(bounds), result, **masks)


@register_builder("GATHER")
def add_gather(m, kind):
    shape, axis = m.draw_shape(3), m.draw_integer(0, 2)
    batch, extra = m.draw_integer(0, axis), m.draw_shape(m.draw_integer(1, 2))
    indices = m.rng.integers(0, shape[axis], shape[:batch] + extra)
    result = shape[:axis] + extra + shape[axis + 1 :]
    add_movement(
        m, kind, shape, [indices], result, axis=m.draw_choice(axis, axis - 3), batch_dims=batch
    )


@register_builder("SPACE_TO_DEPTH", "DEPTH_TO_SPACE")
def add_space_depth_conversion(m, kind):
    shape, block = np.array(m.draw_shape(4, 4)), m.draw_integer(2, 3)
    wide, deep = shape * (1, block, block, 1), shape * (1, 1, 1, block * block)
    source, result = (wide, deep) if kind == "SPACE_TO_DEPTH" else (deep, wide)
    add_movement(m, kind, source, [], result, block_size=block)


@register_builder("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND")
def add_space_batch_conversion(m, kind):
    axes = m.draw_choice(1, 2, 2)
    block, cells = np.array(m.draw_shape(axes, 3)), np.array(m.draw_shape(axes, 4)) + 2
    margins = m.rng.integers(0, 2, (axes, 2))
    wide, deep = [2, *(cells * block - margins.sum(1)), 3], [2 * block.prod(), *cells, 3]
    source, result = (wide, deep) if kind == "SPACE_TO_BATCH_ND" else (deep, wide)
    add_movement(m, kind, source, [block, margins], result)
