"""Problems as a user would state them for `MDP.from_rules`. Each returns the model."""

from typing import Any

import numpy as np
from scipy import stats

import valiter


def censored(law: Any, top: int) -> Any:
    """The chances of 0 to `top`, where `top` stands for that or more."""
    return np.diff(law.cdf(np.arange(-1, top)), append=1.0)


def autoregression(points: int, persistence: float, deviation: float) -> tuple[Any, Any]:
    """Tauchen's chain over three standard deviations: its points and its matrix."""
    reach = 3 * deviation / np.sqrt(1 - persistence**2)
    grid, half = np.linspace(-reach, reach, points), reach / (points - 1)
    below = stats.norm.cdf(grid[:-1] + half, persistence * grid[:, None], deviation)
    return grid, np.diff(below, prepend=0, append=1)


def after_sales(shelves: Any, demand: Any) -> list[Any]:
    """What each shelf holds after `demand` has emptied them in turn."""
    left = []
    for units in shelves:
        left.append(np.maximum(units - demand, 0))
        demand = np.maximum(demand - units, 0)
    return left


def rounded_gamma() -> Any:
    return np.diff(stats.gamma(4).cdf(np.arange(100) + 0.5), prepend=0, append=1)


def de_moor(life: int, lead: int, fifo: bool) -> valiter.MDP:
    """One perishable product (De Moor, Gijsbrechts and Boute, 2022). Fresh stock comes first."""

    def step(pipeline, stock, order, draw, demand):  # type: ignore[no-untyped-def]
        wanted = draw(demand)
        left = after_sales(stock[::-1], wanted)[::-1] if fifo else after_sales(stock, wanted)
        moved = [order, *pipeline, *left[:-1]]
        short = np.maximum(wanted - stock.sum(), 0)
        return {
            "pipeline": moved[: lead - 1],
            "stock": moved[lead - 1 :],
            "cost": 3 * order + 5 * short + 7 * left[-1] + sum(left[:-1]),
        }

    return valiter.MDP.from_rules(
        step,
        states={"pipeline": [range(11)] * (lead - 1), "stock": [range(11)] * life},
        actions={"order": range(11)},
        parameters={"demand": rounded_gamma()},
        start={"pipeline": [0] * (lead - 1), "stock": [0] * life},
        gamma=0.99,
    )


def hendrix(life: int, means: tuple[int, int], most: tuple[int, int]) -> valiter.MDP:
    """Two perishable products (Hendrix and others, 2019). Half of those who find no B take A."""

    def step(a, b, order_a, order_b, draw, for_a, for_b, switchers):  # type: ignore[no-untyped-def]
        wanted_b = draw(for_b)
        wanted_a = draw(switchers[np.maximum(wanted_b - b.sum(), 0)]) + draw(for_a)
        sold = np.minimum(wanted_a, a.sum()) + np.minimum(wanted_b, b.sum())
        return {
            "a": [order_a, *after_sales(a[::-1], wanted_a)[:0:-1]],
            "b": [order_b, *after_sales(b[::-1], wanted_b)[:0:-1]],
            "reward": sold - (order_a + order_b) / 2,
        }

    units, counts = [range(top + 1) for top in most], np.arange(41)
    return valiter.MDP.from_rules(
        step,
        states={"a": [units[0]] * life, "b": [units[1]] * life},
        actions={"order_a": units[0], "order_b": units[1]},
        parameters={
            "for_a": censored(stats.poisson(means[0]), 40),
            "for_b": censored(stats.poisson(means[1]), 40),
            "switchers": stats.binom.pmf(counts, counts[:, None], 0.5),
        },
        start={"a": [0] * life, "b": [0] * life},
    )


def lost_sales_limits(lead: int, penalty: float, demand: Any) -> tuple[int, int]:
    """The largest order and the largest stock, with all on order, that can be optimal (Zipkin)."""
    total, quantiles = demand, []
    for _ in range(lead + 1):
        quantiles.append(int(np.argmax(total.cumsum() >= penalty / (penalty + 1))))
        total = np.convolve(total, demand)
    return quantiles[0], quantiles[-1]


def lost_sales(lead: int, penalty: float = 4, law: Any = None) -> valiter.MDP:
    """Orders take `lead` periods, and unmet demand is lost (Zipkin, 2008)."""
    demand = censored(law or stats.poisson(5), 200)
    largest, ceiling = lost_sales_limits(lead, penalty, demand)

    def step(stock, pipeline, order, draw, demand, penalty):  # type: ignore[no-untyped-def]
        surplus = stock - draw(demand)
        arriving, *waiting = *pipeline, order
        return {
            "stock": np.minimum(np.maximum(surplus, 0) + arriving, ceiling),
            "pipeline": waiting,
            "cost": np.maximum(surplus, 0) + penalty * np.maximum(-surplus, 0),
            "allowed": order <= np.maximum(ceiling - stock - pipeline.sum(), 0),
        }

    return valiter.MDP.from_rules(
        step,
        states={"stock": range(ceiling + 1), "pipeline": [range(largest + 1)] * (lead - 1)},
        actions={"order": range(largest + 1)},
        parameters={"demand": demand, "penalty": penalty},
        start={"stock": 0, "pipeline": [0] * (lead - 1)},
    )


def savings(levels: int = 150, incomes: int = 100) -> valiter.MDP:
    """Optimal savings with a persistent income (Sargent and Stachurski)."""
    logs, moves = autoregression(incomes, 0.9, 0.1)

    def step(wealth, income, saved, draw, wage, moves):  # type: ignore[no-untyped-def]
        eaten = 1.01 * wealth + wage[income] - saved
        next_income = draw(moves[income])
        return {"wealth": saved, "income": next_income, "reward": -1 / eaten, "allowed": eaten > 0}

    grid = np.linspace(0.01, 5, levels)
    return valiter.MDP.from_rules(
        step,
        states={"wealth": grid, "income": range(incomes)},
        actions={"saved": grid},
        parameters={"wage": np.exp(logs), "moves": moves},
        start={"wealth": 0.01, "income": 0},
        gamma=0.98,
    )


def hourly_prices() -> Any:
    hours = np.arange(8760)
    return 50 + 20 * np.sin(hours * np.pi / 12) + np.random.default_rng(0).normal(0, 15, 8760)


def battery(levels: int = 700, rate: int = 10) -> valiter.MDP:
    """Buying and selling power over a year of known prices, with a tenth lost on the way out."""

    def step(charge, flow, stage, prices):  # type: ignore[no-untyped-def]
        return {
            "charge": charge + flow,
            "reward": prices[stage] * np.where(flow < 0, -0.9 * flow, -flow),
            "allowed": (charge + flow >= 0) & (charge + flow < levels),
        }

    return valiter.MDP.from_rules(
        step,
        states={"charge": range(levels)},
        actions={"flow": range(-rate, rate + 1)},
        parameters={"prices": hourly_prices()},
        start={"charge": 0},
    )


def scrambled(size: int = 200_003) -> valiter.MDP:
    """No structure to find: every state, action and draw leads somewhere of its own."""

    def step(place, move, draw):  # type: ignore[no-untyped-def]
        luck = draw(np.arange(1, 9) / 36)
        return {
            "place": (place * (place + 31 * move + 7 * luck + 1) + 977 * luck + move) % size,
            "reward": (place * (move + 3)) % 101 / 101,
        }

    states, actions = {"place": range(size)}, {"move": range(8)}
    return valiter.MDP.from_rules(step, states, actions, start={"place": 0}, gamma=0.95)


def machines(count: int = 8, levels: int = 5) -> valiter.MDP:
    """Machines that wear independently, and one crew that can renew one of them each day."""

    def step(wear, renewed, draw, risk):  # type: ignore[no-untyped-def]
        kept = [np.where(renewed == at + 1, 0, own) for at, own in enumerate(wear)]
        worn = [own + draw([1 - risk[at], risk[at]]) for at, own in enumerate(kept)]
        losses = sum(own**2 for own in wear)
        return {
            "wear": [np.minimum(own, levels - 1) for own in worn],
            "cost": losses + 9 * (renewed > 0),
        }

    return valiter.MDP.from_rules(
        step,
        states={"wear": [range(levels)] * count},
        actions={"renewed": range(count + 1)},
        parameters={"risk": np.linspace(0.1, 0.3, count)},
        start={"wear": [0] * count},
        gamma=0.95,
    )


def tandem(stations: int = 4, room: int = 20) -> valiter.MDP:
    """Queues in a line, and one extra server to send to any of them."""

    def step(queues, helped, draw):  # type: ignore[no-untyped-def]
        arriving, lengths = draw([0.6, 0.4]), []
        for at, waiting in enumerate(queues):
            rate = np.where(helped == at, 0.8, 0.35)
            served = np.minimum(waiting, draw([1 - rate, rate]))
            lengths.append(np.minimum(waiting - served + arriving, room - 1))
            arriving = served
        return {"queues": lengths, "cost": queues @ np.linspace(1, 2, stations)}

    states, actions = {"queues": [range(room)] * stations}, {"helped": range(stations)}
    return valiter.MDP.from_rules(
        step, states, actions, start={"queues": [0] * stations}, gamma=0.99
    )


def reservoir(levels: int = 400, flows: int = 30) -> valiter.MDP:
    """Releasing water for power, week by week, when inflows persist and follow the seasons."""
    logs, moves = autoregression(flows, 0.8, 0.3)
    seasons = 1 + 0.6 * np.sin(np.arange(52) * np.pi / 26)

    def step(week, flow, level, release, draw, moves, inflow):  # type: ignore[no-untyped-def]
        later = draw(moves[flow])
        stored = level - release + inflow[week, later]
        return {
            "week": (week + 1) % 52,
            "flow": later,
            "level": np.minimum(stored, levels - 1),
            "reward": np.sqrt(release) * (1 + level / levels) - np.maximum(stored - levels, 0) / 9,
            "allowed": release <= level,
        }

    return valiter.MDP.from_rules(
        step,
        states={"week": range(52), "flow": range(flows), "level": range(levels)},
        actions={"release": range(30)},
        parameters={"moves": moves, "inflow": np.rint(8 * np.outer(seasons, np.exp(logs)))},
        start={"week": 0, "flow": flows // 2, "level": levels // 2},
        gamma=0.995,
    )


def life_cycle(points: int = 300, incomes: int = 15) -> valiter.MDP:
    """Saving over sixty years, with a risky return, a hump in earnings and a chance of death."""
    logs, moves = autoregression(incomes, 0.95, 0.12)
    ages, grid = np.arange(60), 40 * np.linspace(0, 1, points) ** 2

    def step(wealth, income, share, stage, draw, wage, moves, earnings, death):  # type: ignore[no-untyped-def]
        cash = wealth + earnings[stage] * wage[income]
        rate = np.choose(draw([0.25, 0.5, 0.25]), [0.9, 1.04, 1.18])
        return {
            "wealth": np.minimum(share * cash * rate, 40),
            "income": draw(moves[income]),
            "reward": np.log((1 - share) * cash) + 3,
            "terminated": draw([1 - death[stage], death[stage]]),
        }

    return valiter.MDP.from_rules(
        step,
        states={"wealth": grid, "income": range(incomes)},
        actions={"share": np.linspace(0, 0.98, 50)},
        parameters={
            "wage": np.exp(logs),
            "moves": moves,
            "earnings": np.where(ages < 42, 1 + ages * (55 - ages) / 900, 0.6),
            "death": 0.0005 * np.exp(ages / 11),
        },
        start={"wealth": 0, "income": incomes // 2},
        gamma=0.97,
    )


def dual_sourcing(lead: int = 6) -> valiter.MDP:
    """A cheap slow supplier and a dear fast one, with unmet demand backlogged."""

    def step(stock, pipeline, slow, fast, draw):  # type: ignore[no-untyped-def]
        net = stock + pipeline[0] + fast - draw(stats.randint(0, 5))
        return {
            "stock": np.clip(net, -15, 24),
            "pipeline": [*pipeline[1:], slow],
            "cost": 10 * fast + 5 * np.maximum(net, 0) + 95 * np.maximum(-net, 0),
        }

    return valiter.MDP.from_rules(
        step,
        states={"stock": range(-15, 25), "pipeline": [range(5)] * lead},
        actions={"slow": range(5), "fast": range(9)},
        start={"stock": 0, "pipeline": [0] * lead},
    )


def airline(seats: int = 30) -> valiter.MDP:
    """Selling seats on three legs at one of five fares, to travellers who grow keener."""

    def step(free, fare, stage, draw, routes):  # type: ignore[no-untyped-def]
        legs, price = routes[draw([0.2, 0.2, 0.2, 0.15, 0.15, 0.1])], 80 + 40 * fare
        chance = np.exp(-price / (120 + stage)) * np.all(free >= legs)
        sold = draw([1 - chance, chance])
        return {"free": free - sold * legs, "reward": sold * price * legs.sum() ** 0.8}

    routes = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1], [1, 1, 1]]
    states, start = {"free": [range(seats + 1)] * 3}, {"free": [seats] * 3}
    return valiter.MDP.from_rules(step, states, {"fare": range(5)}, {"routes": routes}, start=start)


def fishery(points: int = 2000, prices: int = 25) -> valiter.MDP:
    """Harvesting a stock that regrows by chance, at a persistent price."""
    logs, moves = autoregression(prices, 0.85, 0.1)

    def step(fish, market, share, draw, price, moves):  # type: ignore[no-untyped-def]
        left = (1 - share) * fish
        growth = draw({0.2: 0.25, 0.5: 0.5, 0.8: 0.25}) * left * (1 - left / 100)
        return {
            "fish": np.minimum(left + growth, 100),
            "market": draw(moves[market]),
            "reward": price[market] * share * fish - 20 * share**2,
        }

    return valiter.MDP.from_rules(
        step,
        states={"fish": np.linspace(0, 100, points), "market": range(prices)},
        actions={"share": np.linspace(0, 0.9, 46)},
        parameters={"price": np.exp(logs), "moves": moves},
        start={"fish": 100, "market": prices // 2},
        gamma=0.96,
    )


def pendulum() -> valiter.MDP:
    """Gymnasium's Pendulum-v1, with the angle kept from -pi to pi. Its episodes take 200 steps."""

    def step(angle, speed, torque):  # type: ignore[no-untyped-def]
        later = np.clip(speed + 0.05 * (15 * np.sin(angle) + 3 * torque), -8, 8)
        return {
            "angle": (angle + 0.05 * later + np.pi) % (2 * np.pi) - np.pi,
            "speed": later,
            "reward": -(angle**2 + 0.1 * speed**2 + 0.001 * torque**2),
        }

    def start(draw):  # type: ignore[no-untyped-def]
        return {
            "angle": draw(stats.uniform(-np.pi, 2 * np.pi)),
            "speed": draw(stats.uniform(-1, 2)),
        }

    states = {"angle": valiter.Real(-np.pi, np.pi), "speed": valiter.Real(-8, 8)}
    return valiter.MDP.from_rules(step, states, {"torque": valiter.Real(-2, 2)}, start=start)
