"""Times `MDP.from_rules`, from the step function to an answer within 1e-4, beside an expert's code
for each problem alone.

    benchmarks/run rules            the usual cases
    benchmarks/run rules --large    the largest, which have no peer
    benchmarks/run rules savings    those whose name holds a word
"""

import resource
import sys
import time
from typing import Any

import rules_peers
import rules_problems
from apart import CORES, apart, serve

import valiter

AVERAGE = {"criterion": "average"}
# Each with its arguments and the question. valiter was tuned on these ...
TUNED: list[tuple[str, tuple[Any, ...], dict[str, Any]]] = [
    ("de_moor", (2, 2, True), {}),
    ("de_moor", (3, 2, False), {}),
    ("de_moor", (4, 2, True), {}),
    ("de_moor", (4, 2, False), {}),
    ("de_moor", (5, 2, True), {}),
    ("de_moor", (5, 2, False), {}),
    ("hendrix", (2, (7, 3), (14, 6)), AVERAGE),
    ("hendrix", (3, (7, 3), (20, 4)), AVERAGE),
    ("lost_sales", (5,), AVERAGE),
    ("lost_sales", (6,), AVERAGE),
    ("savings", (), {}),
    ("battery", (), {"horizon": 8760}),
    ("scrambled", (), {}),
    ("machines", (), {}),
    ("tandem", (), {}),
    ("life_cycle", (), {"horizon": 60}),
]
# ... and not on these.
UNSEEN: list[tuple[str, tuple[Any, ...], dict[str, Any]]] = [
    ("reservoir", (), {}),
    ("dual_sourcing", (), AVERAGE),
    ("airline", (), {"horizon": 200}),
    ("fishery", (), {}),
]
LARGE = [
    ("hendrix", (3, (5, 5), (15, 15)), AVERAGE),
    ("lost_sales", (7,), AVERAGE),
    ("lost_sales", (8,), AVERAGE),
]


def timed(work: Any) -> tuple[float, Any]:
    """The best of up to five runs in two seconds, and the result."""
    seconds: list[float] = []
    while len(seconds) < 5 and sum(seconds) < 2:
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return min(seconds), result


def ours(name: str, arguments: list[Any], question: dict[str, Any]) -> list[float]:
    def work() -> tuple[int, int, float]:
        model = getattr(rules_problems, name)(*arguments)
        best = valiter.solve(model, tol=rules_peers.TOL, **question)
        return model.n_states, best.sweeps, best.start_value

    seconds, found = timed(work)
    return [seconds, *found, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6]


def expert(name: str, arguments: list[Any]) -> tuple[float, float]:
    rules_peers.compile_all()
    return timed(lambda: getattr(rules_peers, name)(*arguments))


def main() -> None:
    serve({"ours": ours, "expert": expert})
    is_large, words = "--large" in sys.argv, [it for it in sys.argv[1:] if it != "--large"]
    for title, cases in (
        {"Large": LARGE}.items() if is_large else {"Tuned on": TUNED, "Unseen": UNSEEN}.items()
    ):
        print(
            f"\n| {title} | States | Answer | Sweeps | Peak GB | valiter, s | Expert, s | Ratio |"
        )
        print("|---|---|---|---|---|---|---|---|")
        for name, arguments, question in cases:
            call = f"{name}({', '.join(map(str, arguments))})"
            if words and not any(word in call for word in words):
                continue
            seconds, states, sweeps, answer, peak = apart(
                len(CORES), "ours", name, arguments, question
            )
            rival = " | "
            if hasattr(rules_peers, name) and not is_large:
                theirs, their_answer = apart(len(CORES), "expert", name, arguments)
                assert abs(answer - their_answer) <= 2 * rules_peers.TOL, (answer, their_answer)
                rival = f"{theirs:.3g} | {theirs / seconds:.1f}x"
            figures = f"{states:,} | {answer:.4f} | {sweeps} | {peak:.2f} | {seconds:.3g}"
            print(f"| `{call}` | {figures} | {rival} |", flush=True)


if __name__ == "__main__":
    main()
