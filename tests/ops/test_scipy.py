"""SciPy's functions, each compiled once and compared with SciPy on other sizes."""

import numpy as np
import pytest
from ops.numpy_rows import FLOATS, SIZES, Row, table
from scipy import integrate, linalg, ndimage, signal, special, stats
from scipy.spatial import distance, distance_matrix

pytestmark = pytest.mark.filterwarnings("ignore")
FULL, F8, IMAGES = SIZES[:4], ("f8",), ("f4", "u1")
MANY = SIZES[:3]
LONG = [{"n": 40, "m": 2, "k": 3}, {"n": 23, "m": 3, "k": 5}, {"n": 4, "m": 1, "k": 1}]
SOS, BA = signal.butter(3, 0.3, output="sos"), signal.butter(2, 0.2)
FROZEN = stats.norm(1, 2)


def each(names, *args, of=special, **kwargs):
    return [getattr(of, name)(*args, **kwargs) for name in names.split()]


def spd(n, **_):
    a = np.random.randn(n, n)
    return a @ a.T + np.eye(n) + np.triu(np.ones((n, n)), 1) * 1e-3


def wide(n, **_):
    return np.concatenate([np.random.randn(60 * n) * 12, [0.0, 1.0, 2.0, -1.0, np.nan, 1e-9]])


def flat_image(n, m, **_):
    return np.full((n, m), 255 - n, np.uint8)


test_special = table(
    Row(lambda x: each("beta betaln", np.arange(-4.0, 5)[:, None], np.append(x, np.arange(-4, 5))), "f8 n"),
    Row(lambda x: special.betaln(x * x * 1e12, x * x), "f8 n"),
    Row(lambda x: each("expit log_expit erf erfc erfcx ndtr log_ndtr expm1 log1p cbrt", x), "x! n m", dtypes=FLOATS),
    Row(lambda x: each("gamma gammaln loggamma digamma exprel exp2 exp10 entr", x), "x! n m", dtypes=FLOATS),
    Row(lambda x: each("logit erfinv erfcinv ndtri", x / 2), "x! n m", dtypes=F8),
    Row(lambda x: each("i0 i1 i0e i1e j0 j1 y0 y1 k0 k1 k0e k1e gamma gammaln psi", x), wide, dtypes=F8, sizes=MANY),
    Row(lambda x, y: each("xlogy xlog1py rel_entr kl_div huber boxcox", x, y), "x? n m", "x m", dtypes=FLOATS),
    Row(lambda x, y: each("beta betaln", x, y), "x n m", "x m", dtypes=F8),
    Row(lambda a, x: each("gammainc gammaincc", a[:, None] * 9, x * 9), "x! n", "x! m", dtypes=F8),
    Row(
        lambda x: (special.expit(x), special.factorial(x), special.comb(x + 9, 3), special.xlogy(2, x)),
        "i8 n",
        sizes=FULL,
    ),
    Row(lambda x: (special.polygamma(1, abs(x)), special.multigammaln(x + 9, 3), special.softplus(x)), "f8 n"),
    Row(lambda x: special.expit(x, out=x), "f4 n m"),
    Row(lambda x: each("softmax log_softmax logsumexp", x, axis=1), "x! n m", dtypes=FLOATS),
    Row(lambda x: each("softmax log_softmax logsumexp", x), "x n m", dtypes=("f4", "i8"), sizes=FULL),
    Row(lambda x, b: special.logsumexp(x, 0, b, keepdims=True, return_sign=True), "f4 n m", "f8 m", sizes=FULL),
)

test_linalg = table(
    Row(lambda a, b: (linalg.solve(a, b), linalg.inv(a), linalg.det(a)), "x n n", "x n", dtypes=FLOATS, rtol=1e-2),
    Row(lambda a, b: [linalg.solve(a, b, assume_a=s) for s in ("pos", "sym", "lower triangular")], spd, "f8 n m"),
    Row(lambda a: (linalg.expm(a), linalg.norm(a), signal.lfilter([1, 2j], [2, 1], a)), "c16 n n", sizes=FULL),
    Row(lambda a, b: linalg.solve(a, b, transposed=True), "f8 k n n", "f8 n m", sizes=MANY),
    Row(lambda a: (linalg.cholesky(a), linalg.cholesky(a, lower=True), linalg.cho_factor(a)), spd),
    Row(lambda a, b: [linalg.cho_solve(linalg.cho_factor(a, side), b) for side in (True, False)], spd, "f8 n m"),
    Row(lambda a, b: (linalg.solve_triangular(a, b), linalg.solve_triangular(a, b, "T", True, True)), spd, "f4 n"),
    Row(
        lambda a: (linalg.lu(a), linalg.lu_factor(a), linalg.qr(a), linalg.qr(a, mode="economic")), "f8 n m", sizes=FULL
    ),
    Row(lambda a, b: [linalg.lu_solve(linalg.lu_factor(a), b, t) for t in (0, 1)], "f8 n n", "f8 n m", sizes=FULL),
    Row(lambda a: (linalg.pinv(a), linalg.svdvals(a), abs(linalg.svd(a, False)[0])), "f8 n m", sizes=FULL),
    Row(lambda a, b: (linalg.eigvalsh(a), abs(linalg.eigh(a, b)[1]), linalg.pinvh(b)), "f8 n n", spd, sizes=FULL),
    Row(lambda a, b: linalg.lstsq(a, b)[0], "f8 n m", "f8 n", sizes=FULL),
    Row(lambda a, b: linalg.lstsq(a, b), "f8 n m", "f8 n k", sizes=FULL),
    Row(lambda a: (linalg.expm(a), linalg.expm(a * 1e-3), linalg.expm(a - a.mT)), "x k n n", dtypes=F8, sizes=FULL),
    Row(lambda a: (linalg.norm(a), linalg.norm(a[0]), linalg.norm(a, 1, 0)), "f4? n m", sizes=SIZES[3:4]),
    Row(lambda a, b: (linalg.block_diag(a, b, a), linalg.circulant(b)), "f4 n m", "f8 k", sizes=FULL),
    Row(lambda c, r: each("toeplitz hankel", c, r, of=linalg) + [linalg.toeplitz(c)], "f4 n", "f4 m", sizes=FULL),
)

test_signal = table(
    Row(lambda x: signal.fftconvolve(x[:1], x[:, :2], "valid"), "f8 n m", sizes=FULL),
    Row(lambda x, w: signal.fftconvolve(x, w), "f8? n", "f8 k", sizes=MANY),
    Row(lambda x: signal.lfilter([0.5, 0.5], [2.0, -0.3, 0.1], x, axis=0), "x n m", dtypes=("f4", "i4"), sizes=FULL),
    Row(lambda b, x: (signal.lfilter(b, 1, x), signal.lfilter(b, b[:1], x)), "f4 k", "f4 m n", sizes=FULL),
    Row(lambda x, z: signal.lfilter(*BA, x, zi=z), "f8 m n", "f8 m 2", sizes=FULL),
    Row(lambda x, z: (signal.sosfilt(SOS, x), signal.sosfilt(SOS, x, 0, z)), "f4 n m", "f8 2 2 m", sizes=FULL),
    Row(lambda x: (signal.filtfilt(*BA, x, axis=0), signal.sosfiltfilt(SOS, x, 0, "even")), "f8 n m", sizes=LONG),
    Row(lambda b: signal.lfilter_zi(b, [2.0, 0.5]), "f8 n", sizes=MANY),
    *(
        Row(
            lambda a, b, mode=mode: each("convolve correlate fftconvolve", a, b, mode, of=signal),
            "f8 n",
            "f4 m",
            sizes=FULL,
        )
        for mode in ("full", "same", "valid")
    ),
    *(
        Row(lambda a, b, how=how: each("convolve2d correlate2d", a, b, *how, of=signal), "i4 n m", "i4 k 2", sizes=MANY)
        for how in [("full", "wrap"), ("same", "symm"), ("same", "fill", 2), ("valid",)]
    ),
    Row(lambda x: (signal.medfilt(x), signal.medfilt(x[0], 5), signal.detrend(x, 0)), "f4 n m", sizes=FULL),
    Row(
        lambda x: (signal.savgol_filter(x, 7, 2, axis=0), signal.savgol_filter(x, 6, 3, 1, axis=0)),
        "f8 n m",
        sizes=LONG,
    ),
    Row(lambda n: each("hann hamming blackman nuttall blackmanharris boxcar", n, of=signal.windows), "n"),
    Row(lambda x: x * signal.get_window("hann", len(x)) + signal.get_window(("kaiser", 4), 3).sum(), "f4 n"),
    Row(lambda n: each("flattop bartlett triang cosine tukey", n, sym=False, of=signal.windows), "n"),
    Row(lambda n: each("gaussian kaiser tukey", n, 0.7, of=signal.windows) + [signal.windows.triang(n)], "n"),
)

SIGNALS = [
    {"n": 40, "m": 2, "k": 20},
    {"n": 33, "m": 3, "k": 50},
    {"n": 28, "m": 1, "k": 7},
    {"n": 30, "m": 1, "k": 36},
]

test_spectra = table(
    Row(lambda x: signal.stft(x, 8, nperseg=8, axis=0), "x n m", dtypes=("f4", "c16", "i2"), sizes=SIGNALS),
    Row(
        lambda x: signal.stft(x, 2, np.hanning(7), 7, 2, 9, "linear", boundary="odd", scaling="psd"),
        "f8 n",
        sizes=SIGNALS,
    ),
    Row(lambda x: signal.istft(signal.stft(x, nperseg=8, noverlap=5)[2] ** 2, noverlap=5), "f4 m n", sizes=SIGNALS),
    Row(lambda z: signal.istft(z[:4], 3, "hamming", 7, boundary=False, scaling="psd"), "c16 n m", sizes=SIGNALS),
    Row(lambda x: [signal.spectrogram(x, nperseg=9, mode=how) for how in ("psd", "complex")], "f4 m n", sizes=SIGNALS),
    Row(
        lambda x: signal.welch(x, 5, nperseg=8, scaling="spectrum", axis=0), "x n m", dtypes=("f4", "c8"), sizes=SIGNALS
    ),
    Row(lambda x: (signal.periodogram(x, 4), signal.hilbert(x, 8)), "f8 m n", sizes=SIGNALS),
    Row(lambda x, k: signal.resample(x, k), "f4 n m", "k", sizes=SIGNALS),
    Row(
        lambda x: [signal.resample_poly(x, *by) for by in ((3, 2), (2, 6))], "x n m", dtypes=("f4", "i8"), sizes=SIGNALS
    ),
    Row(lambda x: (signal.decimate(x, 3), signal.decimate(x, 2, ftype="fir")), "f8 m n", sizes=SIGNALS),
    Row(lambda y, x: each("trapezoid cumulative_trapezoid", y, x, axis=0, of=integrate), "f4 n m", "f8 n", sizes=FULL),
    Row(lambda y: integrate.cumulative_trapezoid(y, dx=0.5, initial=0), "i4 n m", sizes=FULL),
)

test_ndimage = table(
    *(
        Row(
            lambda x, w, m=m: each("correlate1d convolve1d", x, w, 0, of=ndimage, mode=m, cval=2),
            "f4 n m",
            "f8 k",
            sizes=FULL,
        )
        for m in ("reflect", "mirror", "nearest", "wrap", "constant")
    ),
    Row(
        lambda x, w: each("correlate convolve", x, w, of=ndimage, mode="nearest"),
        "x n m",
        "i4 k 2",
        dtypes=IMAGES,
        sizes=FULL,
    ),
    Row(lambda x: (ndimage.gaussian_filter(x, 1.5), ndimage.gaussian_filter(x, (0, 1), 1)), "x n m", dtypes=IMAGES),
    Row(lambda x: (ndimage.gaussian_filter(x, 0.8), ndimage.uniform_filter(x)), flat_image),
    Row(lambda x, k: ndimage.uniform_filter(x, (k, 2), mode="wrap"), "x? n m", "k", dtypes=IMAGES),
    Row(
        lambda x: each("sobel prewitt laplace", x, of=ndimage) + [ndimage.gaussian_laplace(x, 1)],
        "x n m",
        dtypes=IMAGES,
    ),
    Row(
        lambda x, k: each("maximum_filter minimum_filter median_filter", x, k, of=ndimage),
        "x n m",
        "k",
        dtypes=IMAGES,
        sizes=FULL,
    ),
    Row(lambda x: each("maximum_filter median_filter", x, footprint=np.tri(2, 3), origin=(0, 1), of=ndimage), "f4 n m"),
    Row(lambda x: each("maximum_filter1d minimum_filter1d", x, 4, 0, origin=1, of=ndimage), "f4 n m"),
    Row(lambda x: each("binary_dilation binary_erosion binary_opening binary_closing", x > -2, of=ndimage), "f4 n m"),
    Row(lambda x: ndimage.binary_dilation(x > 2, np.tri(2), 2), "f4 n m"),
    Row(lambda x: each("grey_dilation grey_opening", x, (2, 3), of=ndimage), "x n m", dtypes=IMAGES, sizes=FULL),
    Row(lambda x: each("grey_erosion grey_closing", x, footprint=np.tri(2, 3), of=ndimage), "f4 n m", sizes=FULL),
    Row(lambda x: ndimage.gaussian_gradient_magnitude(x, 1.2), "f4 n m"),
)

METRICS = "braycurtis canberra chebyshev cityblock correlation cosine euclidean hamming minkowski sqeuclidean"

test_distances = table(
    Row(lambda a, b: [distance.cdist(a, b, name) for name in METRICS.split()], "f4 n k", "f4 m k", sizes=MANY),
    Row(lambda a, b: (distance.cdist(a, b), distance_matrix(a, b, 1)), "f8 n 3", "f8 m 3"),
    Row(lambda a, b: distance.cdist(a, b, lambda u, v: (u * v).max()), "f8 n 2", "f8 m 2"),
    Row(lambda a: [distance.pdist(a, name) for name in ("seuclidean", "mahalanobis")], "f8 n 2", sizes=LONG),
    Row(lambda a: distance.squareform(distance.squareform(distance.pdist(a > 0, "jaccard"))), "f8 n m", sizes=FULL),
    Row(lambda u, v: each(METRICS, u, v, of=distance), "x n", "x n", dtypes=FLOATS, sizes=MANY),
)

test_stats = table(
    Row(
        lambda a: each("zscore skew kurtosis sem", a, of=stats) + [stats.gmean(abs(a))],
        "x n m",
        dtypes=FLOATS,
        sizes=MANY,
    ),
    Row(lambda p, q: (stats.entropy(abs(p)), stats.entropy(abs(p), abs(q), 2, 1)), "f4 n m", "f4 m", sizes=FULL),
    Row(lambda a: [stats.rankdata(a, how, axis=0) for how in ("min", "max", "dense", "ordinal")], "i4 n m", sizes=FULL),
    Row(lambda a: (stats.rankdata(a), stats.rankdata(a.round(), axis=1)), "f8? n m", sizes=FULL),
    Row(lambda x, s: each("pdf logpdf cdf logcdf sf logsf ppf isf", x, 1, scale=s, of=stats.norm), "f4 n m", "f8 m"),
    Row(lambda x, s: (stats.norm(s, 2).pdf(x), FROZEN.cdf(x), x * stats.t.ppf(0.9, 3)), "f8 n", "float"),
    Row(lambda x, m, c: stats.multivariate_normal.logpdf(x, m, c), "f8 m n", "f8 n", spd, sizes=MANY),
    Row(lambda x, m: stats.multivariate_normal(m, 2.0).pdf(x), "f8 3", "f8 3"),
)
