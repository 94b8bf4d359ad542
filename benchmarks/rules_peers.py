"""What an expert would write for each problem of `rules_problems` alone, in NumPy and numba.

Each finds the post-decision states by hand, stops within `TOL` of the truth by the span of the
residual, and returns the value of the start, or the gain.
"""

from typing import Any

import numba
import numpy as np
from rules_problems import autoregression, censored, hourly_prices, lost_sales_limits, rounded_gamma
from scipy import sparse, stats

import valiter

TOL = 1e-4


def shelf_contents(life: int, most: int) -> Any:
    """A row for each stock, with the freshest shelf first."""
    return np.stack(np.unravel_index(np.arange((most + 1) ** life), (most + 1,) * life), 1)


@numba.njit
def sell(contents: Any, base: int, fifo: bool, demand: Any, sells_out: bool) -> Any:
    """Compressed rows from each stock to what is left for tomorrow; what that holds and what
    expires, in the mean. Unless it `sells_out`, the days on which nothing is left are left out."""
    count, life = contents.shape
    starts, used = np.zeros(count + 1, np.int64), 0
    columns, chances = np.empty(contents.sum() + count, np.int32), np.zeros(contents.sum() + count)
    held, expired, tail = np.zeros(count), np.zeros(count), demand[::-1].cumsum()[::-1]
    for row in range(count):
        left, total = contents[row].copy(), contents[row].sum()
        for sold in range(total + sells_out):
            chance, column = demand[sold] if sold < total else tail[sold], 0
            for shelf in range(life - 1):
                column = column * base + left[shelf]
            held[row] += chance * (total - sold - left[-1])
            expired[row] += chance * left[-1]
            if used == starts[row] or columns[used - 1] != column:
                columns[used], used = column, used + 1
            chances[used - 1] += chance
            for turn in range(life):
                shelf = life - 1 - turn if fifo else turn
                if left[shelf]:
                    left[shelf] -= 1
                    break
        starts[row + 1] = used
    return (chances[:used], columns[:used], starts), held, expired


@numba.njit(fastmath=True)
def add_best(rows: Any, ahead: Any, extra: Any, out: Any) -> None:
    """Adds to each entry of `out` the best action's `extra` plus its row times `ahead`."""
    chances, columns, starts = rows
    q = np.empty(ahead.shape[1])
    for row in range(len(out)):
        own = extra[row % len(extra)]
        for action in range(len(q)):
            q[action] = own[action]
        for entry in range(starts[row], starts[row + 1]):
            chance, later = chances[entry], ahead[columns[entry]]
            for action in range(len(q)):
                q[action] += chance * later[action]
        best = q[0]
        for action in range(len(q)):
            best = max(best, q[action])
        out[row] += best


def extrapolated(value: float, change: Any, gamma: float) -> float | None:
    low, high, reach = change.min(), change.max(), gamma / (1 - gamma)
    return value + reach * (low + high) / 2 if reach * (high - low) < 2 * TOL else None


def de_moor(life: int, lead: int, fifo: bool) -> float:
    demand, contents, gamma = rounded_gamma(), shelf_contents(life, 10), 0.99
    rows, held, expired = sell(contents, 11, fifo, demand, True)
    short = np.maximum(np.arange(101) - np.arange(10 * life + 1)[:, None], 0) @ demand
    reward, ordering = (
        -(held + 7 * expired + 5 * short[contents.sum(1)]),
        -3.0 * np.arange(11)[None],
    )
    values = np.zeros((11 ** (lead - 1), len(contents)))
    while True:
        ahead = np.moveaxis(gamma * values.reshape(11, len(values), -1), 0, 2).copy()
        new = np.tile(reward, (len(values), 1))
        for pipeline in range(len(values)):
            add_best(rows, ahead[pipeline], ordering, new[pipeline])
        if (answer := extrapolated(new[0, 0], new - values, gamma)) is not None:
            return -answer
        values = new


def hendrix(life: int, means: tuple[int, int], most: tuple[int, int]) -> float:
    units = np.arange(128)
    for_a, for_b = (stats.poisson.pmf(units, mean) for mean in means)
    a, b = (shelf_contents(life, top) for top in most)
    kept_a, kept_b = len(a) // (most[0] + 1), len(b) // (most[1] + 1)
    switchers, stock_b = stats.binom.pmf(units, units[:, None], 0.5), b.sum(1)
    rows_a = sell(a, most[0] + 1, True, for_a, True)[0]
    rows_b = sparse.csr_array(sell(b, most[1] + 1, True, for_b, False)[0], (len(b), kept_b))
    sales = np.minimum(units, units[:, None])
    cases = []
    for total in range(stock_b.max() + 1):
        # Not a whole distribution: only the days on which B sells out.
        crowd = np.convolve(for_a, for_b[total:] @ switchers[: 128 - total])[:128]
        moves = sparse.csr_array(sell(a, most[0] + 1, True, crowd, True)[0], (len(a), kept_a))
        revenue = (sales @ (crowd + for_b[:total].sum() * for_a))[a.sum(1)] + sales[total] @ for_b
        members = np.flatnonzero(stock_b == total)
        cases.append((members, rows_b[members], moves, revenue))
    ordering = -np.add.outer(np.arange(most[0] + 1), np.arange(most[1] + 1)).ravel() / 2
    values = np.zeros((len(b), len(a)))
    while True:
        by_order = values.reshape(most[1] + 1, kept_b, most[0] + 1, kept_a)
        ahead = np.einsum("jlik->lkij", by_order).reshape(kept_b, -1).copy()
        new = np.empty_like(values)
        for members, own_rows, moves, revenue in cases:
            sold_out = moves @ ahead[0].reshape(kept_a, -1) + ordering
            new[members] = revenue
            for member, later in zip(members, own_rows @ ahead, strict=True):
                add_best(rows_a, later.reshape(kept_a, -1), sold_out, new[member])
        change = new - values
        if change.max() - change.min() < 2 * TOL:
            return float(change.max() + change.min()) / 2
        values = new - new[0, 0]


@numba.njit(fastmath=True)
def least_allowed(expected: Any, room: Any, out: Any) -> None:
    for state in range(len(out)):
        least = expected[state, 0]
        for order in range(1, min(room[state] + 1, expected.shape[1])):
            least = min(least, expected[state, order])
        out[state] = least


def lost_sales(lead: int, penalty: float = 4) -> float:
    demand = censored(stats.poisson(5), 200)
    largest, ceiling = lost_sales_limits(lead, penalty, demand)
    surplus = np.arange(ceiling + 1)[:, None] - np.arange(201)
    cost = np.where(surplus > 0, surplus, -penalty * surplus) @ demand
    moves = np.zeros((ceiling + 1, largest + 1, ceiling + 1))
    for stock, arriving in np.ndindex(moves.shape[:2]):
        lands = np.clip(surplus[stock] + arriving, arriving, ceiling)
        np.add.at(moves[stock, arriving], lands, demand)
    room = ceiling - np.arange(ceiling + 1)[:, None] - shelf_contents(lead - 1, largest).sum(1)
    matters, values = room >= 0, np.zeros(room.shape)
    while True:
        new = np.empty_like(values)
        for stock in range(ceiling + 1):
            least_allowed((moves[stock] @ values).reshape(-1, largest + 1), room[stock], new[stock])
        change = new + cost[:, None] - values
        low, high = change[matters].min(), change[matters].max()
        if high - low < 2 * TOL:
            return float(low + high) / 2
        values += 0.9 * (change - change[0, 0])


@numba.njit
def monotone_choices(cash: Any, grid: Any, ahead: Any, saved: Any, utility: Any) -> None:
    """Halves each range of wealth in turn, taking it that the richer save no less."""
    spans = np.empty((64, 4), np.int64)
    for income in range(len(cash)):
        spans[0, 0], spans[0, 1], spans[0, 2], spans[0, 3] = 0, len(grid), 0, len(grid) - 1
        count = 1
        while count:
            count -= 1
            first, end, least, most = (
                spans[count, 0],
                spans[count, 1],
                spans[count, 2],
                spans[count, 3],
            )
            wealth, best, choice = (first + end) // 2, -np.inf, least
            for option in range(least, most + 1):
                eaten = cash[income, wealth] - grid[option]
                if eaten > 0 and ahead[income, option] - 1 / eaten > best:
                    best, choice = ahead[income, option] - 1 / eaten, option
            saved[income, wealth] = income * len(grid) + choice
            utility[income, wealth] = -1 / (cash[income, wealth] - grid[choice])
            for span in ((first, wealth, least, choice), (wealth + 1, end, choice, most)):
                if span[0] < span[1]:
                    spans[count, 0], spans[count, 1], spans[count, 2], spans[count, 3] = span
                    count += 1


def savings(levels: int = 150, incomes: int = 100) -> float:
    (logs, moves), grid, gamma = (
        autoregression(incomes, 0.9, 0.1),
        np.linspace(0.01, 5, levels),
        0.98,
    )
    cash, discounted = np.exp(logs)[:, None] + 1.01 * grid, gamma * moves
    values, utility, saved = np.zeros(cash.shape), np.zeros(cash.shape), np.zeros(cash.shape, int)
    while True:
        ahead = discounted @ values
        monotone_choices(cash, grid, ahead, saved, utility)
        new = utility + ahead.take(saved)
        if (answer := extrapolated(new[0, 0], new - values, gamma)) is not None:
            return answer
        values = new
        for _ in range(30):
            values = utility + (discounted @ values).take(saved)


def battery(levels: int = 700, rate: int = 10) -> float:
    """A NumPy loop that keeps the values and the policy of every hour."""
    flows, prices = np.arange(-rate, rate + 1), hourly_prices()
    sales = np.where(flows < 0, -0.9 * flows, -flows)
    values, policy = np.zeros((8761, levels)), np.zeros((8760, levels), int)
    padded, charges = np.full(levels + 2 * rate, -np.inf), np.arange(levels)
    ahead = np.lib.stride_tricks.sliding_window_view(padded, len(flows))
    for hour in reversed(range(8760)):
        padded[rate:-rate] = values[hour + 1]
        q = ahead + prices[hour] * sales
        policy[hour] = q.argmax(1)
        values[hour] = q[charges, policy[hour]]
    return float(values[0, 0])


@numba.njit
def scrambled_rows(size: int) -> Any:
    columns, chances = np.empty(size * 64, np.int32), np.empty(size * 64)
    rewards = np.empty(size * 8)
    for place in range(size):
        for move in range(8):
            pair = 8 * place + move
            rewards[pair] = (place * (move + 3)) % 101 / 101
            for luck in range(8):
                mixed = place * (place + 31 * move + 7 * luck + 1) + 977 * luck + move
                columns[8 * pair + luck], chances[8 * pair + luck] = mixed % size, (luck + 1) / 36
    return chances, columns, rewards


def scrambled(size: int = 200_003) -> float:
    """Builds the matrix in numba, for valiter's own `from_pairs`."""
    (chances, columns, rewards), pairs = scrambled_rows(size), np.arange(8 * size)
    starts = np.arange(0, 64 * size + 1, 8, dtype=np.int32)
    matrix = sparse.csr_array((chances, columns, starts), (8 * size, size))
    model = valiter.MDP.from_pairs(matrix, rewards, pairs // 8, pairs % 8)
    return float(valiter.solve(model, 0.95, tol=TOL).values[0])


def compile_all() -> None:
    de_moor(2, 1, True), hendrix(2, (1, 1), (2, 2)), lost_sales(2), savings(5, 3), scrambled(11)
