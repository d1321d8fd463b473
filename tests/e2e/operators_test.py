"""Operators against NumPy, or against formulas written here, on shapes and options that MindSpore's examples lack."""

import itertools
import math

import numpy as np
import pytest

f32 = np.float32
WAYS = [("interpreter", False), ("host", False), ("host", True), ("cuda-sim", True)]


@pytest.fixture(params=WAYS, ids=lambda way: way[0] + ("-dynamic" if way[1] else ""))
def run(fgc, request):
    """Gives the results of some calls, of which the k-th is named %k. A dynamic run hides each first extent."""
    engine, is_dynamic = request.param

    def type_of(array):
        extents = ["?" if is_dynamic and axis == 0 else str(extent) for axis, extent in enumerate(array.shape)]
        dtype = "bool" if array.dtype == bool else f"{array.dtype.kind}{8 * array.itemsize}"
        return f"{dtype}[{', '.join(extents)}]"

    def results(*calls, **inputs):
        parameters = ", ".join(f"%{name}: {type_of(array)}" for name, array in inputs.items())
        body = "".join(f"  %{k} = {call}\n" for k, call in enumerate(calls))
        all_of_them = ", ".join(f"%{k}" for k in range(len(calls)))
        text = f"func @main({parameters}) {{\n{body}  %all = MakeTuple({all_of_them})\n  return %all\n}}"
        return fgc.evaluate(text, inputs.values(), "--engine", engine)

    return results


def normal(*shape, dtype=f32):
    rng = np.random.default_rng(shape)
    values = rng.standard_normal(shape)
    return (values + 1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def assert_all_close(got, want, tolerance=2e-5):
    assert len(got) == len(want)
    for k, (ours, theirs) in enumerate(zip(got, map(np.asarray, want), strict=True)):
        assert ours.shape == theirs.shape, k
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max(), err_msg=f"result {k}")


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize("length", [1, 1000, 1031], ids=["one", "composite", "prime"])
def test_fourier_transforms_of_any_length(length, run):
    z, x = normal(length, 2, dtype="c8"), normal(length, 3)
    got = run("FFT(%z, none, 0)", "RFFT(%x, none, 0)", 'IRFFT(%z, 12, 0, "ortho")', z=z, x=x)
    assert [y.dtype for y in got] == ["c8", "c8", "f4"]
    assert_all_close(got, [np.fft.fft(z, axis=0), np.fft.rfft(x, axis=0), np.fft.irfft(z, 12, 0, "ortho")])


def test_a_cosine_transform_is_orthonormal_by_default(run):
    x = normal(3, 10)
    k, n = np.ogrid[:10, :10]
    basis = np.cos(np.pi * k * (2 * n + 1) / 20) * np.sqrt(np.where(k == 0, 1, 2) / 10)
    assert_all_close(run("DCT(%x, 2, none, -1)", "IDCT(%x, 2, none, -1)", x=x), [x @ basis.T, x @ basis])


def test_complex_arithmetic(run):
    a, b, x = normal(3, 4, dtype="c8"), normal(4, 4, dtype="c8"), normal(4)
    calls = ["Mul(%a, %x)", "Div(%a, %0)", "Exp(%a)", "MatMul(%a, %b)", "Conj(%a)", "Angle(%a)", "ReduceSum(%a, 0)"]
    want = [a * x, a / (a * x), np.exp(a), a @ b, a.conj(), np.angle(a), a.sum(0)]
    assert_all_close(run(*calls, a=a, b=b, x=x), want)


def test_systems_of_equations(run):
    a, b = normal(3, 6, 6, dtype="f8"), normal(3, 6, 2, dtype="f8")
    a[:, 0, 0] = 0  # So that it must pivot.
    gram = a @ a.swapaxes(1, 2) + np.eye(6)
    calls = ["MatrixInverse(%a)", "MatrixSolve(%a, %b)", "MatrixDeterminant(%a)", "Cholesky(%g)", "MatrixPower(%a, -3)"]
    linalg = np.linalg
    want = [linalg.inv(a), linalg.solve(a, b), linalg.det(a), linalg.cholesky(gram), linalg.matrix_power(a, -3)]
    assert_all_close(run(*calls, a=a, b=b, g=gram), want, 1e-11)


def test_factors_multiply_back_to_their_matrix(run):
    a = normal(2, 7, 4, dtype="f8")
    gram = a.swapaxes(1, 2) @ a
    q, r, s, u, v, values, vectors = run("Qr(%a)", "Svd(%a)", "Eigh(%g)", a=a, g=gram)
    got = [q @ r, np.tril(r, -1) + 1, s, (u * s[:, None]) @ v.swapaxes(1, 2), values, gram @ vectors]
    want = [a, np.ones_like(r), np.linalg.svd(a)[1], a, np.linalg.eigvalsh(gram), vectors * values[:, None]]
    assert_all_close(got, want, 1e-11)


def test_special_functions(run):
    x = np.float64([0.01, 0.5, 1, 2.5, 7, 30])
    got = run("Lgamma(%x)", "BesselI0(%x)", "Igamma(f64[](0.5), %x)", "Zeta(f64[](2), %x)", x=x)
    tail = 1 / (x + 1e5 - 0.5)
    zeta = (1 / (x[:, None] + np.arange(1e5)) ** 2).sum(1) + tail
    want = [[math.lgamma(v) for v in x], np.i0(x), [math.erf(v**0.5) for v in x], zeta]
    np.testing.assert_allclose(got, want, rtol=1e-10, atol=1e-14)


def test_statistics_and_segments(run):
    x, ids = normal(7, 5), np.int32([0, 0, 1, 3, 3, 3, 4])
    calls = ["Median(%x, 0)", "Quantile(%x, 0.3, 0)", "SegmentSum(%x, %ids)", "Cdist(%x, %x, 1.0)", "BincountExt(%ids)"]
    sums = [x[ids == k].sum(0) for k in range(5)]
    distances = np.abs(x[:, None] - x).sum(-1)
    want = [np.median(x, 0), np.argsort(x, 0)[3], np.quantile(x, 0.3, 0), sums, distances, np.bincount(ids)]
    assert_all_close(run(*calls, x=x, ids=ids), want)


def test_einsum(run):
    a, b = normal(3, 4, 4), normal(3, 4, 5)
    equations = ["bij,bjk->bki", "bii,bik->k", "...ij,...jk"]
    got = run("MakeTuple(%a, %b)", *(f'Einsum(%0, "{text}")' for text in equations), a=a, b=b)
    assert_all_close(got[2:], [np.einsum(text, a, b) for text in equations])


def test_suppression_keeps_a_box_whose_suppressor_was_itself_suppressed(run):
    boxes = f32([[4, 0, 14, 10, 0.7], [0, 0, 10, 10, 0.9], [2, 0, 12, 10, 0.8], [40, 40, 50, 50, 0.1]])
    ordered, _, kept = run("NMSWithMask(%x, 0.5)", x=boxes)
    np.testing.assert_array_equal(ordered, boxes[[1, 2, 0, 3]])
    assert kept.tolist() == [True, False, True, True]


def test_regions_of_a_plane_average_to_the_plane_at_each_cell_s_centre(run):
    rows, columns = np.mgrid[:12, :16]
    image = f32([[3 * rows + columns], [rows - 2 * columns]])
    (cells,) = run("ROIAlign(%x, %r, 2, 2, 0.5, 2, 0)", x=image, r=f32([[1, 4, 2, 20, 10], [0, 0, 0, 8, 16]]))
    want = [np.add.outer([2, 4], [-2 * 4, -2 * 8]), np.add.outer([3 * 2, 3 * 6], [1, 3])]
    assert_all_close([cells[:, 0]], [want])


def test_the_ctc_loss_sums_over_every_alignment(run):
    steps, classes = 5, 3
    scores = np.log(softmax(normal(steps, 2, classes)))
    texts, durations = [(1, 1), (2,)], [5, 3]

    def loss(row):
        paths = itertools.product(range(classes), repeat=durations[row])
        spelling = [p for p in paths if tuple(c for c, _ in itertools.groupby(p) if c != 0) == texts[row]]
        return -np.log(sum(np.exp(scores[range(len(path)), row, path].sum()) for path in spelling))

    inputs = {"x": scores, "t": np.int32([[1, 1], [2, 0]]), "d": np.int32(durations), "n": np.int32([2, 1])}
    assert_all_close(run("CTCLossV2(%x, %t, %d, %n)", **inputs)[:1], [[loss(0), loss(1)]])


def test_channels_last_gives_what_channels_first_gives(run):
    x = normal(2, 3, 9, 8)
    filters = "f32[4, 3, 2, 2](" + ", ".join(map(str, normal(48))) + ")"
    last = '{format = "NHWC", '
    window = 'kernel_size = (2, 2), strides = (2, 2), pad_mode = "same"}'
    calls = [f"TensorMove({filters})", "Transpose(%0, (0, 2, 3, 1))"]
    calls += ['Conv2D(%x, %0) {pad_mode = "same"}', "MaxPool(%x) {" + window, "AvgPool(%x) {" + window]
    calls += ["Conv2D(%y, %1) " + last + 'pad_mode = "same"}', "MaxPool(%y) " + last + window]
    calls += ["AvgPool(%y) " + last + window]
    got = run(*calls, x=x, y=x.transpose(0, 2, 3, 1).copy())
    assert_all_close(got[5:], [y.transpose(0, 2, 3, 1) for y in got[2:5]])


def test_an_lstm_of_two_layers_feeds_the_first_to_the_second(run):
    x, h, c = normal(5, 2, 3), normal(2, 2, 4), normal(2, 2, 4) / 2
    layers = [[normal(16, width), normal(16, 4) / 3, normal(16) * width] for width in (3, 4)]
    packed = np.concatenate([layer[part].ravel() for part in range(3) for layer in layers])
    y, last_h, last_c = x, [], []
    for (of_input, of_state, bias), state, cell in zip(layers, h, c, strict=True):
        outputs = []
        for step in y:
            i, f, g, o = np.split(step @ of_input.T + state @ of_state.T + bias, 4, -1)
            cell = sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
            state = sigmoid(o) * np.tanh(cell)
            outputs.append(state)
        y, last_h, last_c = np.stack(outputs), [*last_h, state], [*last_c, cell]
    weights = f"f32[{packed.size}, 1, 1]({', '.join(map(str, packed))})"
    got = run(f"LSTM(%x, %h, %c, {weights}, 3, 4, true, 2)", x=x, h=h, c=c)
    assert_all_close(got[:3], [y, last_h, last_c])


def test_paged_attention_reads_only_each_sequence_s_own_tokens(run):
    query, keys, values = normal(2, 4, 8), normal(6, 3, 2, 8), normal(6, 3, 2, 8) + 1
    pages, lengths = np.int32([[4, 1], [2, 0]]), np.int32([5, 2])
    values[0] = np.nan
    want = []
    for q, table, length in zip(query, pages, lengths, strict=True):
        k, v = (cache[table].reshape(-1, 2, 8)[:length].repeat(2, 1) for cache in (keys, values))
        want.append(np.einsum("ht,thw->hw", softmax(np.einsum("hw,thw->ht", q, k) * 0.3), v))
    call = "PagedAttention(%q, %k, %v, %p, %n) {head_num = 4, scale_value = 0.3, kv_head_num = 2}"
    assert_all_close(run(call, q=query, k=keys, v=values, p=pages, n=lengths), [want])


def test_the_gradient_of_flash_attention(run):
    q, k, v, dy = normal(4, 2, 2, 5, 4)
    mask = np.triu(np.ones((5, 5), bool), 1)
    weights = softmax(np.where(mask, -np.inf, q @ k.swapaxes(2, 3) * 0.5))
    by_weights = dy @ v.swapaxes(2, 3)
    by_scores = weights * (by_weights - (by_weights * weights).sum(-1, keepdims=True)) * 0.5
    options = '{head_num = 2, scale_value = 0.5, input_layout = "BNSD"}'
    got = run(f"FlashAttentionScoreGrad(%q, %k, %v, %dy, none, none, none, %m) {options}", q=q, k=k, v=v, dy=dy, m=mask)
    assert_all_close(got[:3], [by_scores @ k, by_scores.swapaxes(2, 3) @ q, weights.swapaxes(2, 3) @ dy])


def test_rotary_embedding_turns_pairs_of_features(run):
    x, angles = normal(2, 3, 5, 8), normal(5, 4)
    turned = (x[..., :4] + 1j * x[..., 4:]) * np.exp(1j * angles)
    cos, sin = (np.tile(f(angles), 2)[None, None] for f in (np.cos, np.sin))
    got = run("RotaryPositionEmbedding(%x, %c, %s)", "RotaryPositionEmbeddingGrad(%0, %c, %s)", x=x, c=cos, s=sin)
    assert_all_close(got[:2], [np.concatenate([turned.real, turned.imag], -1), x])


def test_each_token_goes_through_the_experts_that_it_chose(run):
    tokens, experts, shares = normal(5, 4), normal(4, 4, 6), softmax(normal(5, 2))
    choices = np.int32([[3, 0], [0, 1], [1, 3], [3, 1], [0, 3]])  # None chooses expert 2.
    calls = ["MoeTokenPermute(%x, %c)", "TupleGetItem(%0, 0)", "TupleGetItem(%0, 1)", "MakeTuple(%1)", "MakeTuple(%w)"]
    calls += ["GroupedMatmul(%3, %4, none, none, none, none, none, %ends, 3, 0)", "TupleGetItem(%5, 0)"]
    ends = np.bincount(choices.ravel()).cumsum()
    got = run(*calls, "MoeTokenUnpermute(%6, %2, %p)", x=tokens, c=choices, w=experts, ends=ends, p=shares)
    assert_all_close(got[-1:], [np.einsum("tc,ti,tcio->to", shares, tokens, experts[choices])])


def test_a_slice_of_a_list_whose_length_is_known_only_at_run_time(fgc):
    text = """func @main(%n: i64) {
        %all = make_range(%n) %some = SequenceSlice(%all, -2, 0, -2) %y = TupleToTensor(%some, i64) return %y }"""
    assert fgc.evaluate(text, [np.int64(9)])[0].tolist() == list(range(9))[-2:0:-2]


@pytest.mark.parametrize("packaged", [False, True], ids=["model", "package"])
def test_complex_arrays_and_lists_reach_the_user_as_they_are(packaged, fgc):
    text = "func @main(%z: c64[?], %n: i64) { %c = Conj(%z) %r = make_range(%n) %y = MakeTuple(%r, %c) return %y }"
    model, z = fgc.write("model.fg", text), normal(3, dtype="c8")
    np.savez(fgc.folder / "in.npz", z, np.int64(2))
    if packaged:
        fgc("compile", model, "-o", "package", "--loadable", "--cpu", "native")
    fgc("run", "package" if packaged else model, "in.npz", "-o", "out")
    assert [y.tolist() for y in np.load(fgc.folder / "out/out0.npz").values()] == [0, 1, z.conj().tolist()]


def test_eigenvalues_of_a_badly_scaled_matrix(run):
    roots = np.arange(100.0, 700, 100)
    companion = np.vstack([-np.poly(roots)[1:], np.eye(5, 6)])
    values, vectors = run("Eig(%a, true)", a=companion)
    assert_all_close([np.sort(values.real), companion @ vectors], [roots, vectors * values], 1e-9)


def test_the_incomplete_gamma_function_of_a_large_shape(run):
    a = np.float64([9e5, 1.1e6, 1e12])
    (share,) = run("Igamma(%a, %a)", a=a)
    np.testing.assert_allclose(share, 0.5 + 1 / (3 * np.sqrt(2 * np.pi * a)), atol=1e-7)


def test_causal_attention_ends_at_each_row_s_last_real_key(run):
    q, k = normal(1, 1, 2, 4), normal(1, 1, 8, 4)
    weights = softmax(np.where(np.triu(np.ones((2, 4)), 3), -np.inf, q @ k[:, :, :4].swapaxes(2, 3)))
    call = 'PromptFlashAttention(%q, %k, %k, %m, none, (4)) {input_layout = "BNSD", sparse_mode = 3}'
    assert_all_close(run(call, q=q, k=k, m=np.zeros((2, 2), bool)), [weights @ k[:, :, :4]])


def test_a_uniform_half_is_never_rounded_up_to_1(run):
    (drawn,) = run("UniformReal((50000), f16)")
    assert 0.999 < drawn.max() < 1


def test_a_normal_that_is_cut_off_far_out_lies_near_the_nearer_bound(run):
    call = "ParameterizedTruncatedNormal((2, 2000), f32[](0), f32[](1), %least, %most)"
    (drawn,) = run(call, least=f32([9, -20]), most=f32([1000, -10]))
    np.testing.assert_allclose(drawn.mean(1), [9 + 1 / 9, -10 - 1 / 10], atol=0.015)


@pytest.mark.parametrize("weights", ["0,0", "1,-1", "1,nan"])
def test_sampling_refuses_weights_that_are_no_distribution(weights, fgc):
    model = fgc.write("model.fg", "func @main(%x: f32[2]) { %y = Multinomial(%x, 3) return %y }")
    assert fgc.error("run", model, "--value", f"x={weights}", "--engine", "interpreter", status=1)["code"] == "E0103"
