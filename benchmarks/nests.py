"""The classic loop nests of dense algebra, stencils and dynamic programming, as a NumPy user writes them."""

import numpy as np


def gemm_by_rows(alpha, beta, c, a, b):
    for i in range(c.shape[0]):
        c[i, :] *= beta
        for k in range(a.shape[1]):
            c[i, :] += alpha * a[i, k] * b[k, :]
    return c


def product_by_elements(a, b):
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


def rank_k_update(alpha, beta, c, a):
    for i in range(a.shape[0]):
        c[i, : i + 1] *= beta
        for k in range(a.shape[1]):
            c[i, : i + 1] += alpha * a[i, k] * a[: i + 1, k]
    return c


def rank_2k_update(alpha, beta, c, a, b):
    for i in range(a.shape[0]):
        c[i, : i + 1] *= beta
        for k in range(a.shape[1]):
            c[i, : i + 1] += a[: i + 1, k] * alpha * b[i, k] + b[: i + 1, k] * alpha * a[i, k]
    return c


def triangular_product(alpha, a, b):
    for i in range(b.shape[0]):
        for j in range(b.shape[1]):
            b[i, j] += np.dot(a[i + 1 :, i], b[i + 1 :, j])
    return b * alpha


def symmetric_product(alpha, beta, c, a, b):
    above = np.empty(c.shape[1])
    c *= beta
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            c[:i, j] += alpha * b[i, j] * a[i, :i]
            above[j] = b[:i, j] @ a[i, :i]
        c[i, :] += alpha * b[i, :] * a[i, i] + alpha * above
    return c


def normal_equations(a, x):
    y = np.zeros(a.shape[1])
    for i in range(a.shape[0]):
        y += (a[i] @ x) * a[i]
    return y


def correlation(data):
    n, m = data.shape
    data = (data - data.mean(axis=0)) / (np.sqrt(n) * data.std(axis=0))
    result = np.eye(m)
    for i in range(m - 1):
        result[i + 1 :, i] = result[i, i + 1 :] = data[:, i] @ data[:, i + 1 :]
    return result


def lu_by_rows(a):
    n = len(a)
    for k in range(n - 1):
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]
    return a


def cholesky(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] -= np.dot(a[i, :j], a[j, :j])
            a[i, j] /= a[j, j]
        a[i, i] = np.sqrt(a[i, i] - np.dot(a[i, :i], a[i, :i]))
    return a


def gram_schmidt(a):
    q, r = np.zeros_like(a), np.zeros((a.shape[1], a.shape[1]))
    for k in range(a.shape[1]):
        r[k, k] = np.sqrt(np.dot(a[:, k], a[:, k]))
        q[:, k] = a[:, k] / r[k, k]
        for j in range(k + 1, a.shape[1]):
            r[k, j] = np.dot(q[:, k], a[:, j])
            a[:, j] -= q[:, k] * r[k, j]
    return q, r


def durbin(r):
    y = np.empty_like(r)
    y[0] = alpha = -r[0]
    beta = 1.0
    for k in range(1, len(r)):
        beta *= 1.0 - alpha * alpha
        alpha = -(r[k] + np.dot(np.flip(r[:k]), y[:k])) / beta
        y[:k] += alpha * np.flip(y[:k])
        y[k] = alpha
    return y


def back_substitution(upper, b):
    x = np.zeros_like(b)
    for i in range(len(b) - 1, -1, -1):
        x[i] = (b[i] - upper[i, i + 1 :] @ x[i + 1 :]) / upper[i, i]
    return x


def tridiagonal(lower, diagonal, upper, b):
    n = len(b)
    for i in range(1, n):
        factor = lower[i] / diagonal[i - 1]
        diagonal[i] -= factor * upper[i - 1]
        b[i] -= factor * b[i - 1]
    b[n - 1] /= diagonal[n - 1]
    for i in range(n - 2, -1, -1):
        b[i] = (b[i] - upper[i] * b[i + 1]) / diagonal[i]
    return b


def jacobi_1d(steps, a, b):
    for _ in range(steps):
        b[1:-1] = (a[:-2] + a[1:-1] + a[2:]) / 3
        a[1:-1] = (b[:-2] + b[1:-1] + b[2:]) / 3
    return a


def jacobi_2d(steps, a, b):
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] = 0.2 * (b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])
    return a


def laplace_by_elements(steps, u):
    for _ in range(steps):
        old = u.copy()
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                u[i, j] = 0.25 * (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1])
    return u


def heat_3d(steps, u):
    for _ in range(steps):
        middle = u[1:-1, 1:-1, 1:-1]
        u[1:-1, 1:-1, 1:-1] = middle + 0.125 * (
            (u[2:, 1:-1, 1:-1] - 2 * middle + u[:-2, 1:-1, 1:-1])
            + (u[1:-1, 2:, 1:-1] - 2 * middle + u[1:-1, :-2, 1:-1])
            + (u[1:-1, 1:-1, 2:] - 2 * middle + u[1:-1, 1:-1, :-2])
        )
    return u


def seidel(steps, a):
    for _ in range(steps):
        for i in range(1, len(a) - 1):
            a[i, 1:-1] += a[i - 1, 1:-1] + a[i + 1, 1:-1] + a[i, 2:]
            for j in range(1, a.shape[1] - 1):
                a[i, j] += a[i, j - 1]
                a[i, j] /= 5
    return a


def fdtd(ex, ey, hz, source):
    for t in range(len(source)):
        ey[0, :] = source[t]
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return hz


def alternating_directions(steps, u):
    n = len(u)
    p, q = np.zeros_like(u), np.zeros_like(u)
    for _ in range(2 * steps):
        q[1:-1, 0] = 1.0
        for j in range(1, n - 1):
            pivot = 3.0 - p[1:-1, j - 1]
            p[1:-1, j] = 1.0 / pivot
            q[1:-1, j] = (u[j, :-2] - u[j, 1:-1] + u[j, 2:] + q[1:-1, j - 1]) / pivot
        for j in range(n - 2, 0, -1):
            u[1:-1, j] = p[1:-1, j] * u[1:-1, j + 1] + q[1:-1, j]
    return u


def floyd_warshall(distance):
    for k in range(len(distance)):
        distance[:] = np.minimum(distance, distance[:, k, None] + distance[k])
    return distance


def floyd_warshall_by_elements(distance):
    n = len(distance)
    for k in range(n):
        for i in range(n):
            for j in range(n):
                if distance[i, k] + distance[k, j] < distance[i, j]:
                    distance[i, j] = distance[i, k] + distance[k, j]
    return distance


def nussinov(bases):
    n = len(bases)
    table = np.zeros((n, n), np.int64)
    for i in range(n - 2, -1, -1):
        for j in range(i + 1, n):
            best = table[i + 1, j - 1] + (1 if bases[i] + bases[j] == 3 else 0)
            for k in range(i, j):
                best = max(best, table[i, k] + table[k + 1, j])
            table[i, j] = best
    return table


def common_subsequence(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    for i in range(len(a)):
        for j in range(len(b)):
            if a[i] == b[j]:
                table[i + 1, j + 1] = table[i, j] + 1
            else:
                table[i + 1, j + 1] = max(table[i, j + 1], table[i + 1, j])
    return table[-1, -1]


def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1)
    for i in range(len(weights)):
        for room in range(capacity, weights[i] - 1, -1):
            best[room] = max(best[room], best[room - weights[i]] + values[i])
    return best[capacity]


def n_body(steps, position, velocity, mass):
    for _ in range(steps):
        for i in range(len(mass)):
            offset = position - position[i]
            weight = mass * ((offset**2).sum(axis=1) + 0.01) ** -1.5
            velocity[i] += 0.01 * (weight @ offset)
        position += 0.01 * velocity
    return position


def mandelbrot(xs, ys, limit):
    c = xs + ys[:, None] * 1j
    z, counts = np.zeros_like(c), np.zeros(c.shape, np.int64)
    for step in range(limit):
        inside = np.abs(z) < 2
        counts[inside] = step
        z[inside] = z[inside] ** 2 + c[inside]
    return counts


def convolution(image, kernel):
    height, width = kernel.shape
    result = np.empty((image.shape[0] - height + 1, image.shape[1] - width + 1))
    for i in range(result.shape[0]):
        for j in range(result.shape[1]):
            result[i, j] = np.sum(image[i : i + height, j : j + width] * kernel)
    return result


def conjugate_gradients(a, b, steps):
    x, residual, direction = np.zeros_like(b), b.copy(), b.copy()
    for _ in range(steps):
        image, norm = a @ direction, residual @ residual
        length = norm / (direction @ image)
        x += length * direction
        residual -= length * image
        direction = residual + (residual @ residual) / norm * direction
    return x


def lu_by_outer_products(a):
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


def substitution_by_columns(lower, x):
    for j in range(len(x)):
        x[j] /= lower[j, j]
        x[j + 1 :] -= lower[j + 1 :, j] * x[j]
    return x


def gauss_jordan(a):
    n = len(a)
    both = np.hstack([a, np.eye(n)])
    for k in range(n):
        both[k] /= both[k, k]
        for i in range(n):
            if i != k:
                both[i] -= both[i, k] * both[k]
    return both[:, n:]


def binomial_tree(values):
    for i in range(len(values) - 1, 0, -1):
        values[:i] = 0.999 * (0.5 * values[1 : i + 1] + 0.5 * values[:i])
    return values[0]


def local_alignment(a, b):
    score, best = np.zeros((len(a) + 1, len(b) + 1), np.int64), 0
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            match = score[i - 1, j - 1] + (2 if a[i - 1] == b[j - 1] else -1)
            score[i, j] = max(0, match, score[i - 1, j] - 1, score[i, j - 1] - 1)
            if score[i, j] > best:
                best = score[i, j]
    return best


def increasing_subsequence(x):
    lengths = np.ones(len(x), np.int64)
    for i in range(len(x)):
        for j in range(i):
            if x[j] < x[i] and lengths[j] + 1 > lengths[i]:
                lengths[i] = lengths[j] + 1
    return lengths.max()


def matrix_chain(sizes):
    n = len(sizes) - 1
    cost, cut = np.zeros((n, n)), np.zeros((n, n), np.int64)
    for length in range(1, n):
        for i in range(n - length):
            j = i + length
            cost[i, j] = np.inf
            for k in range(i, j):
                total = cost[i, k] + cost[k + 1, j] + sizes[i] * sizes[k + 1] * sizes[j + 1]
                if total < cost[i, j]:
                    cost[i, j], cut[i, j] = total, k
    return cost, cut


def ways_to_pay(coins, amount):
    ways = np.zeros(amount + 1, np.int64)
    ways[0] = 1
    for coin in coins:
        for value in range(coin, amount + 1):
            ways[value] += ways[value - coin]
    return ways[amount]


def edit_distance_by_rows(a, b):
    previous = np.arange(len(b) + 1)
    for i in range(len(a)):
        row = np.full(len(b) + 1, i + 1)
        for j in range(len(b)):
            row[j + 1] = min(previous[j + 1] + 1, row[j] + 1, previous[j] + (a[i] != b[j]))
        previous = row
    return previous[-1]


def dijkstra(weights):
    n = len(weights)
    distance, done = np.full(n, np.inf), np.zeros(n, bool)
    distance[0] = 0
    for _ in range(n):
        nearest, least = -1, np.inf
        for v in range(n):
            if not done[v] and distance[v] < least:
                nearest, least = v, distance[v]
        done[nearest] = True
        for v in range(n):
            if not done[v] and distance[nearest] + weights[nearest, v] < distance[v]:
                distance[v] = distance[nearest] + weights[nearest, v]
    return distance


def tridiagonal_rows(right):
    x, n = np.zeros_like(right), right.shape[1]
    for row in range(len(right)):
        upper, d = np.full(n, 0.25), right[row] / 4
        for i in range(1, n):
            upper[i] = 1 / (4 - upper[i - 1])
            d[i] = (right[row, i] - d[i - 1]) * upper[i]
        x[row, -1] = d[-1]
        for i in range(n - 2, -1, -1):
            x[row, i] = d[i] - upper[i] * x[row, i + 1]
    return x


def elimination_with_pivots(a):
    n = len(a)
    for k in range(n):
        pivot = k
        for i in range(k + 1, n):
            if abs(a[i, k]) > abs(a[pivot, k]):
                pivot = i
        a[[k, pivot]] = a[[pivot, k]]
        for i in range(k + 1, n):
            factor = a[i, k] / a[k, k]
            for j in range(k, n):
                a[i, j] -= factor * a[k, j]
    return a


def warping_in_lists(a, b):
    cost = [[float("inf")] * (len(b) + 1) for _ in range(len(a) + 1)]
    cost[0][0] = 0.0
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost[i][j] = abs(a[i - 1] - b[j - 1]) + min(cost[i - 1][j], cost[i][j - 1], cost[i - 1][j - 1])
    return cost[-1][-1]


def waiting_times(service, gaps):
    waits = np.zeros(len(service))
    for i in range(1, len(service)):
        waits[i] = max(0.0, waits[i - 1] + service[i - 1] - gaps[i])
    return waits


def autocorrelation(x):
    return np.array([x[: len(x) - lag] @ x[lag:] for lag in range(len(x) // 2)])
