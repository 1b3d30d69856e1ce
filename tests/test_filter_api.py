"""`clconv.convolve`, `correlate` and `gaussian`, beside SciPy."""

import numpy as np
import pytest
from filtering import CUBE, as_type, axes_and_origins, filtering, padded_sum
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from support import error

import clconv
from clconv import reference
from clconv.problem import Taps
from clconv.problem.filter import MODES

RANDOM = np.random.default_rng(0)


@st.composite
def cases(draw):
    """An array, the extents of a kernel, and the keywords that SciPy and clconv share."""
    shape = draw(st.lists(st.integers(1, 9), min_size=1, max_size=5))
    axes = sorted(draw(st.sets(st.sampled_from(range(len(shape))), min_size=1, max_size=3)))
    extents = [draw(st.integers(1, 7)) for _ in axes]
    keywords = {"axes": axes, "mode": draw(st.sampled_from(MODES)), "cval": draw(st.sampled_from([0, -2.5]))}
    dtype = draw(st.sampled_from(["f4", ">f4", "u2", ">i4", "i1", "u8", "?", "f8"]))
    array = (np.random.default_rng(0).random(shape) * 100).astype(dtype)
    return np.asarray(array, order=draw(st.sampled_from("CF"))), extents, keywords


@settings(max_examples=40)
@given(cases(), st.sampled_from(["convolve", "correlate"]), st.data())
def test_any_kernel_gives_what_scipy_gives(case, name, data):
    array, extents, keywords = case
    keywords["origin"] = [data.draw(st.integers(-(n // 2), (n - 1) // 2)) for n in extents]
    kernel = np.random.default_rng(1).integers(-3, 4, extents)
    result = getattr(clconv, name)(array, kernel, **keywords)
    truth = getattr(ndimage, name)(array.astype("f8"), kernel, **keywords)
    assert result.dtype == ("f8" if array.dtype == "f8" else "f4")
    np.testing.assert_allclose(result, truth, atol=1e-11 if array.dtype == "f8" else 2e-3)


@settings(max_examples=30)
@given(axes_and_origins(), st.sampled_from(["convolve", "correlate"]))
def test_origins_go_with_axes_in_any_order_as_they_do_in_scipy(keywords, name):
    kernel = np.arange(4 ** len(keywords["axes"])).reshape([4] * len(keywords["axes"])) % 7
    truth = getattr(ndimage, name)(CUBE, kernel, **keywords)
    np.testing.assert_array_equal(getattr(clconv, name)(CUBE, kernel, **keywords), truth)


@settings(max_examples=10)
@given(cases())
def test_any_gaussian_gives_what_scipy_gives(case):
    array, extents, keywords = case
    sigmas, keywords["axes"] = [(n - 1) / 4 for n in extents], keywords["axes"][::-1]
    truth = ndimage.gaussian_filter(array.astype("f8"), sigmas, **keywords)
    assert error(clconv.gaussian(array, sigmas, **keywords), truth) < 3e-6


@pytest.mark.parametrize("name", ["convolve", "correlate", "gaussian"])
def test_algo_chooses_the_algorithm(launched, name):
    kernel = 0.25 if name == "gaussian" else np.ones((3, 3, 3))
    for algo, last in {"direct": "filter", "fft": "mend"}.items():
        getattr(clconv, name)(CUBE, kernel, algo=algo)
        assert launched[-1] == last


def test_a_gaussian_takes_more_than_three_axes():
    array = RANDOM.random((4, 5, 6, 7), "f4")
    assert error(clconv.gaussian(array, 0.8), ndimage.gaussian_filter(array.astype("f8"), 0.8)) < 3e-6


@pytest.mark.parametrize(
    ("array", "kernel", "mode", "answer"),
    [
        (np.array([100, 100, 90, 80, 80], "u2"), [1, 0, -1], "reflect", [0, -10, -20, -10, 0]),
        ([1, 2, 4], [1] * 9, "wrap", [21, 21, 21]),
        ([1, 2, 4], [1] * 9, "reflect", [24, 21, 18]),
        ([1, 2], [1] * 17, "reflect", [25, 26]),
        ([[1, 2, 4]], [[1], [2], [4]], "mirror", [[7, 14, 28]]),
        ([1, np.nan, 4], [1, 0, 1], "constant", [np.nan, 5, np.nan]),
    ],
)
def test_the_known_answers_come_out(array, kernel, mode, answer):
    np.testing.assert_array_equal(clconv.convolve(array, kernel, mode=mode), answer)


@pytest.mark.parametrize("name", ["convolve", "correlate"])
@pytest.mark.parametrize("origin", [-2, -1, 0, 1])
def test_an_even_kernel_takes_every_origin(name, origin):
    array, kernel = np.arange(9.0) ** 2, [1, 10, 100, 1000]
    truth = getattr(ndimage, name)(array, kernel, origin=origin)
    np.testing.assert_array_equal(getattr(clconv, name)(array, kernel, origin=origin), truth)


def test_a_huge_pixel_touches_only_the_windows_that_hold_it():
    array = RANDOM.uniform(0.9, 1.1, (60, 70)).astype("f4")
    calm = clconv.gaussian(array, 2)
    array[30, 30] = 1e9
    changed = np.argwhere(clconv.gaussian(array, 2) != calm)
    assert (changed.min(), changed.max()) == (30 - 8, 30 + 8)


@pytest.mark.filterwarnings("ignore:.*were clipped")
@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64"])
def test_an_integer_type_rounds_to_even_and_clips_and_has_zero_for_nan(dtype):
    array = np.array([0.5, 1.5, -2.6, 1e5, np.nan, -1e5, *range(20)], "f4")
    np.testing.assert_array_equal(
        clconv.convolve(array, [1], dtype=dtype), as_type(array, dtype), strict=True
    )


def test_large_integers_stay_exact_in_double_precision():
    assert clconv.convolve([2**40 + 1, 0], [1], dtype=int, precision="fp64").tolist() == [2**40 + 1, 0]


def test_an_empty_array_gives_an_empty_one():
    assert clconv.gaussian(np.zeros((3, 0), "u1"), 1).shape == (3, 0)


def test_a_read_only_view_at_an_odd_address_is_filtered():
    array = np.frombuffer(bytes(1) + np.arange(40, dtype="f4").tobytes(), "f4", offset=1)
    np.testing.assert_array_equal(clconv.convolve(array, [2]), 2 * np.arange(40))


def test_a_device_array_stays_on_its_queue(context):
    from pyopencl import array as arrays

    frame = RANDOM.integers(0, 1000, (20, 30)).astype("u2")
    result = clconv.convolve(arrays.to_device(context.queue, frame), np.ones((3, 3)))
    assert result.queue == context.queue
    np.testing.assert_array_equal(result.get(), ndimage.convolve(frame.astype("f4"), np.ones((3, 3))))


@pytest.mark.parametrize(
    ("call", "phrase"),
    [
        (lambda: clconv.convolve([1j], [1]), "real and imaginary"),
        (lambda: clconv.convolve(3, [1]), "single number"),
        (lambda: clconv.convolve([1], []), "is empty"),
        (lambda: clconv.convolve([1], [1e300]), "too large for float32"),
        (lambda: clconv.convolve([1], [1], cval="x"), "`cval` takes real numbers"),
        (lambda: clconv.convolve([1], [1], dtype=complex), "`dtype` takes"),
        (lambda: clconv.gaussian([1], 1, algo="separable"), 'Use algo="direct"'),
        (lambda: clconv.gaussian([1], None), "`sigma` takes real numbers"),
    ],
)
def test_bad_arguments_are_refused(call, phrase):
    with pytest.raises(clconv.Error, match=phrase):
        call()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("separable", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_the_check_passes_the_right_answer_and_fails_one_wrong_output(mode, separable, dtype):
    problem = filtering((5, 2, 6), (4, 1, 9), (1, 0, -3), mode=mode, separable=separable, dtype=dtype)
    array, lines = RANDOM.standard_normal((5, 2, 6)), (RANDOM.standard_normal(4), RANDOM.standard_normal(9))
    taps = Taps(lines if separable else (np.outer(*lines),), outside=7)
    truth = padded_sum(array, taps.whole[:, None], [axis[4:] for axis in problem.axes], mode, 7)
    result, expected = as_type(truth, dtype), reference.Filtered(problem, array, taps)

    assert expected.judge(result, problem.error_bound).fault is None
    result[2, 1, 3] += 2
    assert "differs" in expected.judge(result, problem.error_bound).fault
