"""Numerical methods, graphs and dynamic programming, as people write them in NumPy."""

import itertools
import math
from collections import deque

import numpy as np
from oracle import assert_agrees, floats, ints


def normal(*shape):
    return np.random.randn(*shape)


def graph(n):
    return np.random.rand(n, n) * (np.random.rand(n, n) < 0.4)


def definite(n):
    root = normal(n, n)
    return root @ root.T + n * np.eye(n)


def test_dynamic_time_warping():
    def dtw(s, t):
        n, m = len(s), len(t)
        D = np.full((n + 1, m + 1), np.inf)
        D[0, 0] = 0
        for i, j in itertools.product(range(1, n + 1), range(1, m + 1)):
            D[i, j] = np.linalg.norm(s[i - 1] - t[j - 1]) + np.min([D[i - 1, j], D[i, j - 1], D[i - 1, j - 1]])
        i, j = n, m
        path = [(i - 1, j - 1)]
        while (i, j) != (1, 1):
            move = np.argmin((D[i - 1, j - 1], D[i - 1, j], D[i, j - 1]))
            if move == 0:
                i, j = i - 1, j - 1
            elif move == 1:
                i -= 1
            else:
                j -= 1
            path.append((i - 1, j - 1))
        return D[n, m], np.array(path[::-1])

    assert_agrees(dtw, (floats(4, 2), floats(5, 2)), (floats(12, 3), floats(7, 3)), (floats(1, 1), floats(1, 1)))


def test_page_rank():
    def pagerank(A, d, tol):
        n = A.shape[0]
        out = A.sum(axis=1, keepdims=True)
        M = np.divide(A, out, out=np.full_like(A, 1 / n), where=out != 0)
        rank, last = np.repeat(1 / n, n), np.zeros(n)
        while np.linalg.norm(rank - last, 1) > tol:
            last, rank = rank, d * M.T.dot(rank) + (1 - d) / n
        return rank

    assert_agrees(pagerank, (graph(4), 0.85, 1e-6), (graph(20), 0.5, 1e-9))


def test_shortest_paths():
    def paths(W, source):
        n = len(W)
        dist, previous, seen = np.full(n, np.inf), -np.ones(n, dtype=int), np.zeros(n, dtype=bool)
        dist[source] = 0
        for _ in range(n):
            u = np.argmin(np.where(seen, np.inf, dist))
            if seen[u] or np.isinf(dist[u]):
                break
            seen[u] = True
            for v in np.nonzero(W[u])[0]:
                if not seen[v] and dist[u] + W[u][v] < dist[v]:
                    dist[v], previous[v] = dist[u] + W[u][v], u
        every = np.where(W > 0, W, float("inf"))
        np.fill_diagonal(every, 0)
        for k in range(n):
            np.minimum(every, every[:, k, None] + every[None, k, :], out=every)
        return dist, previous, every

    assert_agrees(paths, (graph(5), 0), (graph(14), 3), (graph(1), 0))


def test_flood_fill():
    def components(grid):
        h, w = grid.shape
        labels, count = np.zeros((h, w), np.int32), 0
        for start in np.ndindex(h, w):
            if not grid[start] or labels[start]:
                continue
            count += 1
            labels[start] = count
            queue = deque([start])
            while queue:
                y, x = queue.popleft()
                for dy, dx in ((0, 1), (1, 0), (0, -1), (-1, 0)):
                    ny, nx = y + dy, x + dx
                    if 0 <= ny < h and 0 <= nx < w and grid[ny, nx] and labels[ny, nx] == 0:
                        labels[ny, nx] = count
                        queue.append((ny, nx))
        return labels, count

    assert_agrees(components, (normal(3, 4) > 0,), (normal(9, 7) > 0,), (normal(0, 2) > 0,))


def test_minimum_spanning_tree():
    def kruskal(points):
        d = np.sqrt(((points[:, None] - points) ** 2).sum(-1))
        rows, cols = np.triu_indices(len(points), k=1)
        parent = np.arange(len(points))

        def find(i):
            while parent[i] != i:
                parent[i] = parent[parent[i]]
                i = parent[i]
            return i

        edges, total = [], 0
        for e in d[rows, cols].argsort():
            a, b = find(rows[e]), find(cols[e])
            if a != b:
                parent[a] = b
                edges.append((rows[e], cols[e]))
                total += d[rows[e], cols[e]]
        return edges, total

    assert_agrees(kruskal, (normal(4, 2),), (normal(11, 3),), (normal(1, 2),))


def test_runge_kutta():
    def lorenz(t, state, sigma=10.0):
        x, y, z = state
        return np.array([sigma * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z + math.sin(t)])

    def integrate(y0, end, h):
        ts = np.arange(0, end, h)
        ys = np.empty((ts.size,) + y0.shape)
        ys[0] = y0
        for i, t in enumerate(ts[:-1]):
            k1 = lorenz(t, ys[i])
            k2 = lorenz(t + h / 2, ys[i] + h / 2 * k1)
            k3 = lorenz(t + h / 2, ys[i] + h / 2 * k2)
            k4 = lorenz(t + h, ys[i] + h * k3)
            ys[i + 1] = ys[i] + h * (k1 + 2 * k2 + 2 * k3 + k4) / 6
        return ys

    assert_agrees(integrate, (normal(3), 0.1, 0.02), (normal(3), 1.0, 0.01), rtol=1e-8)


def test_conjugate_gradients():
    def cg(A, b, x=None, tol=1e-10):
        x = np.zeros_like(b) if x is None else x
        r = b - A @ x
        p, rs = r.copy(), r @ r
        for i in range(len(b)):
            Ap = A @ p
            alpha = rs / np.dot(p, Ap)
            x += alpha * p
            r -= alpha * Ap
            new = np.inner(r, r)
            if np.sqrt(new) < tol:
                return x, True
            p, rs = r + new / rs * p, new
        return x, False

    assert_agrees(cg, (definite(3), normal(3)), (definite(6), normal(6)))


def test_gaussian_elimination():
    def solve(A, b):
        n = len(b)
        M = np.hstack([A, b.reshape(-1, 1)]).astype(float)
        for k in range(n):
            p = k + np.argmax(np.abs(M[k:, k]))
            if M[p, k] == 0:
                raise ValueError("singular")
            if p != k:
                M[[k, p]] = M[[p, k]]
            for row in M[k + 1 :]:
                row -= row[k] / M[k, k] * M[k]
        x = np.zeros(n)
        for i in range(n - 1, -1, -1):
            x[i] = (M[i, -1] - M[i, i + 1 : n] @ x[i + 1 :]) / M[i, i]
        return x

    assert_agrees(solve, (floats(3, 3), floats(3)), (floats(8, 8), floats(8)), failing=[(0 * floats(2, 2), floats(2))])


def test_heat_and_life():
    def simulate(u, steps):
        board = (u > 0).astype(np.uint8)
        u, new = u.copy(), u.copy()
        for _ in range(steps):
            new[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
            new[0, :] = new[-1, :] = 0
            new[:, 0] = new[:, 1]
            u, new = new, u
            near = sum(np.roll(np.roll(board, i, 0), j, 1) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
            board = ((near == 3) | (board & (near == 2))).astype(np.uint8)
        return u, board

    assert_agrees(simulate, (floats(4, 5), 2), (floats(12, 9), 7), (floats(2, 2), 0))


def test_gravity():
    def step(pos, vel, mass, steps):
        for _ in range(steps):
            diff = pos[np.newaxis] - pos[:, np.newaxis]
            r3 = (np.sum(diff**2, axis=-1) + 0.01) ** -1.5
            r3[np.eye(len(pos), dtype=bool)] = 0.0
            vel += 0.01 * np.einsum("ijk,ij,j->ik", diff, r3, mass)
            pos += 0.01 * vel
        return pos, np.cross(pos, vel).sum(0)

    assert_agrees(
        step, (normal(4, 3), normal(4, 3), normal(4) ** 2, 2), (normal(9, 3), normal(9, 3), normal(9) ** 2, 12)
    )


def test_mandelbrot_and_primes():
    def count(n, limit):
        cy, cx = np.mgrid[-1:1:6j, -2:1:9j]
        x, y, escaped = np.zeros_like(cx), np.zeros_like(cy), np.zeros(cx.shape, int)
        for i in range(limit):
            live = x * x + y * y <= 4
            x[live], y[live] = x[live] ** 2 - y[live] ** 2 + cx[live], 2 * x[live] * y[live] + cy[live]
            escaped += live
        sieve = np.ones(n + 1, dtype=bool)
        sieve[:2] = False
        for p in range(2, int(n**0.5) + 1):
            if sieve[p]:
                sieve[p * p :: p] = False
        return escaped, np.flatnonzero(sieve)

    assert_agrees(count, (10, 3), (200, 15), (1, 0))


def test_knapsack():
    def knapsack(weights, values, capacity):
        table = np.zeros((len(weights) + 1, capacity + 1), dtype=values.dtype)
        for i, (w, v) in enumerate(zip(weights, values), 1):
            table[i] = table[i - 1]
            if w <= capacity:
                table[i, w:] = np.maximum(table[i - 1, w:], table[i - 1, : capacity + 1 - w] + v)
        chosen, room = [], capacity
        for i in range(len(weights), 0, -1):
            if table[i, room] != table[i - 1, room]:
                chosen.append(i - 1)
                room -= weights[i - 1]
        return table[-1][-1], sorted(chosen)

    assert_agrees(knapsack, *((ints(n, low=1, dtype=np.int32), ints(n), c) for n, c in [(4, 9), (12, 25), (3, 0)]))


def test_newton_with_a_numerical_jacobian():
    def residual(x):
        return x**3 + np.roll(x, 1) * 0.1 + x - 1

    def newton(x):
        for _ in range(20):
            J = np.zeros((x.size, x.size))
            for i in range(x.size):
                bumped = np.copy(x)
                bumped.flat[i] += 1e-6
                J[:, i] = (residual(bumped) - residual(x)) / 1e-6
            step, t = np.linalg.lstsq(J, -residual(x), rcond=None)[0], 1
            while np.linalg.norm(residual(x + t * step)) > np.linalg.norm(residual(x)) and t > 1e-3:
                t *= 0.5
            x = x + t * step
            if np.max(np.abs(step)) < 1e-9:
                break
        return x

    assert_agrees(newton, (normal(2),), (normal(5),))


def test_gram_schmidt_and_power_iteration():
    def basis(A, steps):
        found = []
        for v in A.T:
            w = v - sum(np.dot(v, b) * b for b in found)
            if (np.abs(w) > 1e-10).any():
                found.append(w / np.linalg.norm(w))
        v = np.ones(A.shape[1])
        for _ in range(steps):
            v = np.cov(A, rowvar=False) @ v
            v /= np.sqrt(v @ v)
        return np.array(found).T, v

    assert_agrees(basis, (normal(4, 3), 3), (normal(5, 7), 10))


def test_convex_hull():
    def hull(points):
        points = points[np.lexsort((points[:, 1], points[:, 0]))]

        def half(points):
            chain = []
            for p in points:
                while len(chain) >= 2 and np.linalg.det(np.array([chain[-1] - chain[-2], p - chain[-2]])) <= 0:
                    chain.pop()
                chain.append(p)
            return chain[:-1]

        x, y = np.vstack(half(points) + half(points[::-1])).T
        return x, y, 0.5 * abs(np.dot(x, np.roll(y, 1)) - np.dot(y, np.roll(x, 1)))

    assert_agrees(hull, (normal(5, 2),), (normal(30, 2),))


def test_sorting_in_place():
    def insertion_sort(a):
        a = np.array(a)
        for i in range(1, len(a)):
            j = i
            while j > 0 and a[j - 1] > a[j]:
                a[j - 1], a[j] = a[j], a[j - 1]
                j -= 1
        starts = np.r_[0, np.flatnonzero(a[1:] != a[:-1]) + 1]
        return a[starts], np.diff(np.append(starts, len(a))), [run.sum() for run in np.split(a, starts[1:])]

    assert_agrees(insertion_sort, ([3, 1, 2, 1],), (ints(25).tolist(),), ([4],))


def test_rigid_motions():
    def rotation(axis, angle):
        x, y, z = axis / np.linalg.norm(axis)
        K = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
        return np.eye(3) + np.sin(angle) * K + (1 - np.cos(angle)) * K @ K

    def chain(axes, angles, points):
        T = np.identity(4)
        for axis, angle in zip(axes, np.deg2rad(angles)):
            T = T @ np.block([[rotation(axis, angle), np.array([[1.0], [0], [0]])], [np.zeros((1, 3)), 1]])
        moved = (T @ np.c_[points, np.ones(len(points))].T).T
        return moved[:, :3] / moved[:, [3]], np.degrees(np.arctan2(T[1, 0], T[0, 0]))

    assert_agrees(chain, (normal(2, 3), normal(2) * 90, normal(4, 3)), (normal(6, 3), normal(6) * 90, normal(1, 3)))


def test_growing_an_array():
    def distinct(points, radius):
        kept = np.empty((0, points.shape[1]))
        sizes = np.array([])
        while len(points) > 0:
            close = np.linalg.norm(points - points[0], axis=1) < radius
            kept = np.vstack((kept, points[close].mean(axis=0)))
            sizes = np.append(sizes, np.count_nonzero(close))
            points = np.delete(points, np.where(close), axis=0)
        return kept, sizes

    assert_agrees(distinct, (normal(6, 2), 1.0), (normal(40, 2), 0.7), (normal(0, 2), 1.0))
