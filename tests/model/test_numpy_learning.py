"""Machine learning and signal processing, as people write them in NumPy."""

import numpy as np
from oracle import assert_agrees, floats, ints


def normal(*shape):
    return np.random.randn(*shape)


def test_k_means():
    def kmeans(X, k, max_iter):
        centers = X[:k].copy()
        labels = np.zeros(len(X), dtype=int)
        for it in range(max_iter):
            dist = np.linalg.norm(X[:, np.newaxis] - centers, axis=2)
            labels = dist.argmin(axis=1)
            new = np.array([X[labels == j].mean(axis=0) if np.any(labels == j) else centers[j] for j in range(k)])
            if np.allclose(new, centers):
                break
            centers = new
        return centers, labels

    assert_agrees(kmeans, (normal(20, 2), 3, 10), (normal(50, 4), 5, 30), (normal(4, 1), 1, 0))


def test_softmax_regression():
    def train(X, y, classes, epochs, lr):
        n, d = X.shape
        W, b = np.zeros((d, classes)), np.zeros(classes)
        losses = []
        for _ in range(epochs):
            z = X.dot(W) + b
            z -= np.max(z, axis=1, keepdims=True)
            p = np.exp(z)
            p /= p.sum(axis=1)[:, None]
            losses.append(-np.mean(np.log(p[np.arange(n), y])))
            p[range(n), y] -= 1
            W -= lr * (X.T @ p / n + 1e-3 * W)
            b -= lr * p.mean(0)
        return W, b, losses

    assert_agrees(train, (floats(8, 3), ints(8, high=3), 3, 4, 0.5), (floats(30, 5), ints(30, high=4), 4, 20, 0.1))


def test_network_trained_with_adam():
    class Adam:
        def __init__(self, params, lr=0.01):
            self.lr, self.t = lr, 0
            self.m = {k: np.zeros_like(v) for k, v in params.items()}
            self.v = {k: np.zeros_like(v) for k, v in params.items()}

        def step(self, params, grads):
            self.t += 1
            for k in params:
                self.m[k] = 0.9 * self.m[k] + 0.1 * grads[k]
                self.v[k] = 0.999 * self.v[k] + 0.001 * grads[k] ** 2
                params[k] -= self.lr * self.m[k] / (1 - 0.9**self.t) / (np.sqrt(self.v[k] / (1 - 0.999**self.t)) + 1e-8)

    def fit(x, y, w1, w2, batch):
        params = {"w1": w1.copy(), "w2": w2.copy()}
        optimiser = Adam(params)
        for start in range(0, len(x), batch):
            xb, yb = x[start : start + batch], y[start : start + batch]
            h = np.maximum(0, xb @ params["w1"])
            error = h @ params["w2"] - yb
            dh = np.outer(error, params["w2"])
            dh[h <= 0] = 0
            optimiser.step(params, {"w1": xb.T @ dh, "w2": h.T @ error})
        return params

    assert_agrees(
        fit, *((normal(n, d), normal(n), normal(d, h), normal(h), 4) for n, d, h in [(9, 3, 5), (30, 2, 8), (0, 1, 2)])
    )


def test_im2col_convolution_and_its_adjoint():
    def conv(x, w, stride, pad):
        N, C, H, W = x.shape
        F, _, kh, kw = w.shape
        oh, ow = (H + 2 * pad - kh) // stride + 1, (W + 2 * pad - kw) // stride + 1
        img = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], "constant")
        col = np.zeros((N, C, kh, kw, oh, ow), dtype=x.dtype)
        back = np.zeros_like(img)
        for i in range(kh):
            for j in range(kw):
                col[:, :, i, j, :, :] = img[:, :, i : i + stride * oh : stride, j : j + stride * ow : stride]
                back[:, :, i : i + stride * oh : stride, j : j + stride * ow : stride] += col[:, :, i, j]
        out = col.transpose(0, 4, 5, 1, 2, 3).reshape(N * oh * ow, -1) @ w.reshape(F, -1).T
        return out.reshape(N, oh, ow, -1).transpose(0, 3, 1, 2), back

    assert_agrees(conv, (floats(2, 3, 6, 6), floats(4, 3, 3, 3), 1, 1), (floats(1, 2, 9, 7), floats(3, 2, 2, 4), 2, 0))


def test_gaussian_mixture():
    def em(X, means, steps):
        n, d = X.shape
        k = len(means)
        covs, weights = np.stack([np.eye(d)] * k), np.ones(k) / k
        for _ in range(steps):
            logp = np.empty((n, k))
            for j, (mu, cov) in enumerate(zip(means, covs)):
                diff = X - mu
                _, logdet = np.linalg.slogdet(cov)
                logp[:, j] = np.log(weights[j]) - 0.5 * (
                    np.einsum("ni,ij,nj->n", diff, np.linalg.inv(cov), diff) + logdet
                )
            resp = np.exp(logp - np.logaddexp.reduce(logp, axis=1, keepdims=True))
            total = resp.sum(axis=0)
            weights, means = total / n, resp.T @ X / total[:, None]
            for j in range(k):
                diff = X - means[j]
                covs[j] = (resp[:, j, None] * diff).T @ diff / total[j] + 0.01 * np.eye(d)
        return weights, means, covs

    assert_agrees(em, (normal(20, 2), normal(2, 2), 3), (normal(40, 3), normal(4, 3), 5))


def test_nearest_neighbours_and_confusion():
    def knn(train, labels, test, truth, k):
        d2 = (test**2).sum(1)[:, None] - 2 * test @ train.T + (train**2).sum(1)
        votes = labels[np.argsort(d2, axis=1)[:, :k]]
        guess = np.apply_along_axis(lambda v: np.bincount(v).argmax(), 1, votes)
        n = max(labels.max(), truth.max()) + 1
        confusion = np.zeros((n, n), dtype=np.int32)
        np.add.at(confusion, (truth, guess), 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            recall = np.nan_to_num(np.diag(confusion) / confusion.sum(axis=1))
        return confusion, recall, float((guess == truth).mean())

    assert_agrees(
        knn,
        *((normal(n, 3), ints(n, high=c), normal(m, 3), ints(m, high=c), 3) for n, m, c in [(9, 4, 2), (40, 15, 5)]),
    )


def test_decision_stump():
    def entropy(y):
        _, counts = np.unique(y, return_counts=True)
        p = counts / counts.sum()
        return -np.sum(p * np.log2(p))

    def best_split(X, y):
        best_gain, best = 0.0, (-1, 0.0)
        for f in range(X.shape[1]):
            for t in np.unique(X[:, f]):
                left = X[:, f] <= t
                if left.all():
                    continue
                gain = entropy(y) - left.mean() * entropy(y[left]) - (~left).mean() * entropy(y[~left])
                if gain > best_gain + 1e-9:
                    best_gain, best = gain, (f, t)
        return best, best_gain

    assert_agrees(
        best_split, (normal(8, 2), ints(8, high=2)), (normal(25, 4), ints(25, high=3)), (normal(1, 1), ints(1))
    )


def test_attention_with_positions():
    def attend(x, wq, wk, heads):
        T, D = x.shape
        angles = np.arange(T)[:, None] / np.power(10000, 2 * (np.arange(D) // 2) / np.float32(D))
        angles[:, 0::2] = np.sin(angles[:, 0::2])
        angles[:, 1::2] = np.cos(angles[:, 1::2])
        x = x + angles.astype(np.float32)
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        mask = (1 - np.tri(T, dtype=x.dtype)) * -1e10
        outs = []
        for q, k, v in zip(*(np.split(m, heads, axis=-1) for m in (x @ wq, x @ wk, x))):
            s = q @ k.T / np.sqrt(q.shape[-1]) + mask
            e = np.exp(s - s.max(-1, keepdims=True))
            outs.append(e / e.sum(-1, keepdims=True) @ v)
        return np.hstack(outs)

    assert_agrees(
        attend, (floats(3, 4), floats(4, 4), floats(4, 4), 2), (floats(7, 12), floats(12, 12), floats(12, 12), 3)
    )


def test_crf_forward_backward():
    def logsumexp(a, axis=None):
        top = np.max(a, axis=axis, keepdims=True)
        return np.squeeze(top, axis) + np.log(np.sum(np.exp(a - top), axis=axis))

    def marginals(unary, pair):
        T, K = unary.shape
        alpha, beta = np.full((T, K), -np.inf), np.zeros((T, K))
        alpha[0] = unary[0]
        for t in range(1, T):
            alpha[t] = logsumexp(alpha[t - 1][:, None] + pair, axis=0) + unary[t]
        for t in reversed(range(T - 1)):
            beta[t] = logsumexp(pair + unary[t + 1] + beta[t + 1], axis=1)
        return np.exp(alpha + beta - logsumexp(alpha[-1]))

    assert_agrees(marginals, (floats(4, 3), floats(3, 3)), (floats(1, 2), floats(2, 2)), (floats(20, 6), floats(6, 6)))


def test_ctc_loss_and_greedy_decoding():
    def ctc(logp, labels):
        ext = np.zeros(2 * len(labels) + 1, dtype=np.int64)
        ext[1::2] = labels
        alpha = np.full((len(logp), len(ext)), -np.inf)
        alpha[0, :2] = logp[0, ext[:2]]
        for t in range(1, len(logp)):
            for s in range(len(ext)):
                terms = [alpha[t - 1, s]]
                if s > 0:
                    terms.append(alpha[t - 1, s - 1])
                if s > 1 and ext[s] != 0 and ext[s] != ext[s - 2]:
                    terms.append(alpha[t - 1, s - 2])
                alpha[t, s] = np.logaddexp.reduce(terms) + logp[t, ext[s]]
        path = logp.argmax(-1)
        collapsed = path[np.insert(np.diff(path) != 0, 0, True)]
        return -np.logaddexp.reduce(alpha[-1, -2:]), collapsed[collapsed != 0].tolist()

    assert_agrees(ctc, *((normal(t, 5), ints(n, low=1, high=5)) for t, n in [(6, 2), (15, 5), (1, 0)]))


def test_roc_curve_and_average_precision():
    def metrics(scores, truth):
        order = np.argsort(scores)[::-1]
        hits = truth[order].astype(bool)
        tp, fp = np.cumsum(hits), np.cumsum(~hits)
        recall = np.r_[0.0, tp / max(tp[-1], 1)]
        precision = np.maximum.accumulate((tp / (tp + fp))[::-1])[::-1]
        eleven = sum(precision[recall[1:] >= r].max() if (recall[1:] >= r).any() else 0 for r in np.linspace(0, 1, 11))
        return np.trapezoid(recall, np.r_[0, fp / max(fp[-1], 1)]), np.sum(np.diff(recall) * precision), eleven / 11

    assert_agrees(metrics, *((floats(n), ints(n, high=2)) for n in (8, 50, 1)))


def test_spectrogram():
    def features(signal, size, hop):
        signal = np.append(signal[0], signal[1:] - 0.97 * signal[:-1])
        count = 1 + int(np.ceil((len(signal) - size) / hop))
        padded = np.concatenate((signal, np.zeros((count - 1) * hop + size - len(signal))))
        index = np.tile(np.arange(size), (count, 1)) + np.tile(np.arange(0, count * hop, hop), (size, 1)).T
        frames = padded[index.astype(np.int32, copy=False)]
        frames *= np.hamming(size)
        phase = 2 * np.pi * np.outer(np.arange(size), np.arange(size // 2 + 1)) / size
        power = np.square(frames @ np.cos(phase)) + np.square(frames @ np.sin(phase))
        return 10 * np.log10(np.where(power == 0, np.finfo(float).eps, power))

    assert_agrees(features, (floats(40), 8, 4), (floats(103), 16, 5))


def test_bilinear_resize_and_equalisation():
    def prepare(image, height, width):
        hist, _ = np.histogram(image.flatten(), 256, [0, 256])
        cdf = hist.cumsum()
        table = np.round((cdf - cdf.min()) * 255 / (cdf.max() - cdf.min())).astype("uint8")
        image = table[image]
        ys, xs = np.meshgrid(
            np.linspace(0, image.shape[0] - 1, height), np.linspace(0, image.shape[1] - 1, width), indexing="ij"
        )
        y0, x0 = np.floor(ys).astype(int), np.floor(xs).astype(int)
        y1, x1 = np.clip(y0 + 1, 0, image.shape[0] - 1), np.clip(x0 + 1, 0, image.shape[1] - 1)
        wy, wx = (ys - y0)[..., None], (xs - x0)[..., None]
        return (image[y0, x0] * (1 - wx) + image[y0, x1] * wx) * (1 - wy) + (
            image[y1, x0] * (1 - wx) + image[y1, x1] * wx
        ) * wy

    assert_agrees(prepare, *((ints(h, w, 3, high=256, dtype=np.uint8), w + 2, h) for h, w in [(4, 5), (11, 7)]))


def test_gaussian_process():
    def predict(X, y, Xs, scale):
        def kernel(a, b):
            return np.exp(-0.5 * np.subtract.outer(a, b) ** 2 / scale**2)

        K = kernel(X, X)
        K[np.diag_indices_from(K)] += 0.1
        L = np.linalg.cholesky(K)
        alpha = np.linalg.solve(L.T, np.linalg.solve(L, y))
        v = np.linalg.solve(L, kernel(X, Xs))
        return kernel(Xs, X) @ alpha, 1 - np.sum(v**2, axis=0), -0.5 * y @ alpha - np.log(np.diagonal(L)).sum()

    assert_agrees(predict, (normal(5), normal(5), normal(3), 1.0), (normal(20), normal(20), normal(9), 0.4), rtol=1e-8)


def test_nucleus_sampling():
    def sample(logits, history, p, draw):
        logits = logits.astype(np.float64)
        for token in history:
            logits[token] = logits[token] / 1.3 if logits[token] > 0 else logits[token] * 1.3
        probs = np.exp(logits) / np.exp(logits).sum()
        order = np.argsort(-probs)
        cutoff = int(np.searchsorted(np.cumsum(probs[order]), p)) + 1
        probs[order[cutoff:]] = 0
        return np.argmax(np.cumsum(probs / probs.sum()) > draw).item(), probs

    assert_agrees(sample, (floats(10), [1, 2], 0.8, 0.3), (floats(50), [4, 4, 9, 0], 0.5, 0.9))


def test_recursive_filter_and_peaks():
    def peaks(x, b, a, window):
        y, z = np.zeros_like(x), np.zeros(len(b))
        for n, sample in enumerate(x):
            y[n] = b[0] * sample + z[0]
            z[:-1] = z[1:] + b[1:] * sample - a[1:] * y[n]
        smooth = np.convolve(y, np.ones(window) / window, mode="same")
        q1, q3 = np.percentile(smooth, [25, 75])
        found = np.where((smooth[1:-1] > smooth[:-2]) & (smooth[1:-1] > smooth[2:]))[0] + 1
        return [i for i in found if smooth[i] > q1 + 0.5 * (q3 - q1)], np.median(np.abs(y - np.median(y)))

    assert_agrees(peaks, (normal(20), normal(3), normal(3) / 4, 3), (normal(70), normal(5), normal(5) / 6, 4))


def test_value_iteration_and_advantages():
    def plan(P, R, rewards, dones, gamma):
        P = np.abs(P) / np.abs(P).sum(-1, keepdims=True)
        V = np.zeros(P.shape[0])
        while True:
            Q = R + gamma * np.tensordot(P, V, axes=1)
            delta, V = np.abs(Q.max(1) - V).max(), Q.max(1)
            if delta < 1e-6:
                break
        returns, running = [], 0
        for r, done in zip(rewards[::-1], dones[::-1]):
            running = r + gamma * running * (not done)
            returns.insert(0, running)
        returns = np.array(returns)
        return np.eye(R.shape[1])[Q.argmax(1)], (returns - returns.mean()) / (returns.std() + 1e-8)

    assert_agrees(
        plan, *((normal(s, a, s), normal(s, a), normal(t), normal(t) > 1, 0.8) for s, a, t in [(3, 2, 5), (8, 4, 20)])
    )
