"""The fastest peers for exact answers. Each builds its model and returns the solving call."""

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

TOL = 1e-6


def discrete_dp(model, gamma):
    from quantecon.markov import DiscreteDP

    is_full = model.P.nnz > model.P.shape[0] * model.size / 2
    P = model.P.toarray() if is_full else model.P
    return DiscreteDP(model.r, P, gamma, model.states, model.actions)


def quantecon(model, gamma, method, sweeps=20):
    problem = discrete_dp(model, gamma)
    # Its values are within epsilon / 2 of the optimum.
    return lambda: problem.solve(method, epsilon=2 * TOL, max_iter=10**7, k=sweeps).v


def quantecon_horizon(model, horizon):
    from quantecon.markov import backward_induction

    problem = discrete_dp(model, 1.0)
    return lambda: backward_induction(problem, horizon)[0][0]


def storm_model(P, rewards, starts, goal):
    from stormpy import datastructures, models

    entries = P.tocoo()
    builder = datastructures.SparseMatrixBuilder[float](*P.shape, P.nnz, True, True, P.shape[1])
    columns = (entries.row, entries.col, entries.data, starts)
    builder.add_next_values(*(column.tolist() for column in columns))
    labels = models.StateLabeling(P.shape[1])
    for label, state in [("init", 0), ("goal", goal)]:
        labels.add_label(label)
        labels.add_label_to_state(label, state)
    earnings = {"r": models.SparseRewardModel[float](None, rewards.tolist())}
    parts = models.SparseModelComponents[float](builder.build(), labels, earnings)
    return models.SparseMdp[float](parts)


def storm_check(problem, formula, method=None):
    """Storm's sound methods, at an absolute precision."""
    import stormpy
    from stormpy import environments

    settings = environments.sound()
    for solver in (settings.solver().min_max(), settings.solver().native()):
        solver.precision = stormpy.Rational(TOL)
        solver.relative_termination_criterion = False
    if method:
        settings.solver().min_max().method = environments.MinMaxMethod[method]
    question = stormpy.parse_properties(formula)[0]
    return lambda: stormpy.model_checking(problem, question, environment=settings)


def storm(model, gamma, method=None):
    """Without a method, Storm's discounted operator. With one, the same question as a total reward
    that ends with probability 1 - gamma at each step. It needs rewards of one sign."""
    shift = min(model.r.min(), 0)
    P, rewards, starts = model.P, model.r - shift, model.starts
    formula = f"Rmax=? [Cdiscount={gamma}]"
    if method:
        leak = sparse.csr_matrix(np.full((len(rewards), 1), 1 - gamma))
        P = sparse.bmat([[gamma * P, leak], [None, sparse.eye(1)]], format="csr")
        rewards, starts = np.append(rewards, 0), np.append(starts, len(rewards))
        formula = 'Rmax=? [F "goal"]'
    check = storm_check(storm_model(P, rewards, starts, P.shape[1] - 1), formula, method)
    return lambda: Later(check(), lambda values: values[: model.size] + shift / (1 - gamma))


class Later:
    """Storm's answer, turned into an array only after the clock has stopped."""

    def __init__(self, answer, adjust=lambda values: values):
        self.answer, self.adjust = answer, adjust

    def __array__(self, dtype=None, copy=None):
        return self.adjust(np.array(self.answer.get_finite_value_vector()))


def mdpsolver_average(model, method):
    import mdpsolver

    def grouped(flat, cuts):
        return [flat[start:end] for start, end in zip(cuts, cuts[1:], strict=False)]

    rows, states = model.P.indptr.tolist(), [*model.starts.tolist(), len(model.r)]
    problem = mdpsolver.model()
    problem.mdp(
        rewards=grouped(model.r.tolist(), states),
        tranMatProbs=grouped(grouped(model.P.data.tolist(), rows), states),
        tranMatColumns=grouped(grouped(model.P.indices.tolist(), rows), states),
    )

    def gain():
        # It returns a potential and no gain, so the gain is read from the first state's backup.
        problem.solve(method, TOL, criterion="average")
        values, first = np.array(problem.getValueVector()), slice(0, states[1])
        return (model.r[first] + model.P[first] @ values).max() - values[0]

    return gain


def scipy_solver(matrix, vector, method, accuracy):
    """The call that solves the equations, to a residual of about `accuracy` in each."""
    if method == "spsolve":
        matrix = matrix.tocsc()
        return lambda: linalg.spsolve(matrix, vector)
    iterate, atol = getattr(linalg, method), accuracy * np.sqrt(len(vector)) / 4
    return lambda: iterate(matrix, vector, rtol=0, atol=atol, maxiter=10**6)[0]


def scipy_evaluation(process, gamma, method):
    matrix = sparse.eye(process.size, format="csr") - gamma * process.P
    return scipy_solver(matrix, process.r, method, TOL * (1 - gamma))


def scipy_stationary(process, method, anchor):
    """Solves for the other states' shares relative to that of `anchor`, which must be recurrent."""
    inflows = process.P.T.tocsr()
    if method == "eigs":

        def dominant():
            shares = linalg.eigs(inflows, k=1, tol=1e-10)[1][:, 0].real
            return shares / shares.sum()

        return dominant
    others = np.arange(process.size) != anchor
    matrix = (sparse.eye(process.size, format="csr") - inflows)[others][:, others]
    solve = scipy_solver(matrix, process.P[anchor].toarray()[0, others], method, 1e-11)

    def stationary():
        shares = np.insert(solve(), anchor, 1)
        return shares / shares.sum()

    return stationary
