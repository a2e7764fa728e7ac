"""`images.model_input` as an ONNX graph that gives the same pixels, bit for bit.

ONNX's own Resize computes in floating point, and Pillow in whole numbers. Where a value falls on
a half they round it differently, by one grey level, which moves the probabilities.
"""

import onnx

from frugalfed.data.images import THUMBNAIL_SIDE

ONE = 2**22  # Pillow's weights are whole multiples of 1 / ONE
LUMA = (19595, 38470, 7471)  # of red, green and blue in Pillow's grey, which add up to 2**16


def resizing_graph(size: int, channels: int) -> onnx.GraphProto:
    """From `image`, uint8 [N, H, W, 3], to float [N, channels, size, size]."""
    cap = THUMBNAIL_SIDE if size <= THUMBNAIL_SIDE else 2**31
    # To a thumbnail, and then to the model's size. Pillow goes across and then down.
    passes = [(3, "fit_width"), (2, "fit_height"), (3, "fit_size"), (2, "fit_size")]
    resizes = "".join(
        _resize(f"fit_{step}", f"fit_{step + 1}", axis, length)
        for step, (axis, length) in enumerate(passes)
    )
    return onnx.parser.parse_graph(f"""
    fit (uint8[N,H,W,3] image) => (float[N,{channels},{size},{size}] fit_out) {{
        fit_cap = Constant<value=int64[1] {{{cap}}}>()
        fit_size = Constant<value=int64[1] {{{size}}}>()
        fit_axis1 = Constant<value=int64[1] {{1}}>()
        fit_axis2 = Constant<value=int64[1] {{2}}>()
        fit_zero = Constant<value=double {{0}}>()
        fit_half = Constant<value=double {{0.5}}>()
        fit_one = Constant<value=double {{1}}>()
        fit_two = Constant<value=double {{2}}>()
        fit_unit = Constant<value=double {{{ONE}}}>()
        fit_whole_unit = Constant<value=int32 {{{ONE}}}>()
        fit_half_unit = Constant<value=int32 {{{ONE // 2}}}>()
        fit_rows = Shape<start=1, end=2>(image)
        fit_columns = Shape<start=2, end=3>(image)
        fit_height = Min(fit_rows, fit_cap)
        fit_width = Min(fit_columns, fit_cap)
        fit_0 = Transpose<perm=[0,3,1,2]>(image)
        {resizes}
        {_GREY if channels == 1 else "fit_out = Cast<to=1>(fit_4)"}
    }}""")


def _resize(source: str, result: str, axis: int, length: str) -> str:
    """One bilinear pass. Each of `length` new pixels is a weighted sum of a few taps.

    A `~` starts a name of this pass's own. Casts are to uint8 (2), int32 (6), int64 (7) and
    double (11).
    """
    # The weights are [new pixels, taps]. Going down, the columns come after those two axes.
    weights = "Identity(~whole_units)" if axis == 3 else "Unsqueeze(~whole_units, fit_axis2)"
    return f"""
        ~shape = Shape<start={axis}, end={axis + 1}>({source})
        ~old1 = Cast<to=11>(~shape)
        ~old = Squeeze(~old1)
        ~new1 = Cast<to=11>({length})
        ~new = Squeeze(~new1)
        ~scale = Div(~old, ~new)
        ~reach = Max(~scale, fit_one)

        ~places = Range(fit_zero, ~new, fit_one)
        ~column = Unsqueeze(~places, fit_axis1)
        ~middles = Add(~column, fit_half)
        ~centres = Mul(~middles, ~scale)
        ~edges = Sub(~centres, ~reach)
        ~rounded_edges = Add(~edges, fit_half)
        ~floors = Floor(~rounded_edges)
        ~firsts = Max(~floors, fit_zero)
        ~span = Mul(~reach, fit_two)
        ~count = Add(~span, fit_one)
        ~steps = Range(fit_zero, ~count, fit_one)
        ~taps = Add(~firsts, ~steps)

        ~from_centre = Sub(~taps, ~centres)
        ~signed = Add(~from_centre, fit_half)
        ~apart = Abs(~signed)
        ~relative = Div(~apart, ~reach)
        ~tent = Sub(fit_one, ~relative)
        ~positive = Max(~tent, fit_zero)
        ~inside = Less(~taps, ~old)
        ~counted = Cast<to=11>(~inside)
        ~raw = Mul(~positive, ~counted)
        ~total = ReduceSum(~raw, fit_axis1)
        ~shares = Div(~raw, ~total)
        ~units = Mul(~shares, fit_unit)
        ~rounded_units = Add(~units, fit_half)
        ~whole_units = Cast<to=6>(~rounded_units)
        ~weights = {weights}

        ~within = Mul(~taps, ~counted)
        ~positions = Cast<to=7>(~within)
        ~bytes = Gather<axis={axis}>({source}, ~positions)
        ~values = Cast<to=6>(~bytes)
        ~weighted = Mul(~values, ~weights)
        ~tap_axis = Constant<value=int64[1] {{{axis + 1}}}>()
        ~sums = ReduceSum<keepdims=0>(~weighted, ~tap_axis)
        ~rounded_sums = Add(~sums, fit_half_unit)
        ~levels = Div(~rounded_sums, fit_whole_unit)
        {result} = Cast<to=2>(~levels)
    """.replace("~", f"{result}_")


_GREY = f"""
    fit_luma = Constant<value=int32[1,3,1,1] {{{", ".join(map(str, LUMA))}}}>()
    fit_luma_half = Constant<value=int32 {{{2**15}}}>()
    fit_luma_unit = Constant<value=int32 {{{2**16}}}>()
    fit_colours = Cast<to=6>(fit_4)
    fit_weighted = Mul(fit_colours, fit_luma)
    fit_sums = ReduceSum(fit_weighted, fit_axis1)
    fit_rounded = Add(fit_sums, fit_luma_half)
    fit_grey = Div(fit_rounded, fit_luma_unit)
    fit_out = Cast<to=1>(fit_grey)
"""
