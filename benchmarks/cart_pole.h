// CartPole-v1 in the form that the Python package of RLtools compiles.
#include <cmath>
#include <rl_tools/rl/environments/environments.h>
#include <rl_tools/rl/environments/operations_generic.h>

template <typename T, typename TI>
struct CartPole : rl_tools::rl::environments::Environment<T, TI> {
    static constexpr TI ACTION_DIM = 1;
    static constexpr TI EPISODE_STEP_LIMIT = 500;
    struct Parameters {};
    struct Observation { static constexpr TI DIM = 4; };
    using ObservationPrivileged = Observation;
    struct State { static constexpr TI DIM = 4; T position, speed, angle, spin; };
};
template <typename T, typename TI> using ENVIRONMENT_FACTORY = CartPole<T, TI>;

namespace rl_tools {
// `Rest` swallows the arguments that this environment has no use for.
#define OPERATION template <typename Device, typename T, typename TI, typename... Rest>
#define ON Device& device, const CartPole<T, TI>&
#define WITH ON, const typename CartPole<T, TI>::Parameters&
#define CART typename CartPole<T, TI>::State&

OPERATION void malloc(ON) {}
OPERATION void free(ON) {}
OPERATION void init(ON) {}
OPERATION void initial_parameters(WITH) {}
OPERATION void sample_initial_parameters(WITH, Rest&...) {}
OPERATION void initial_state(WITH, CART cart) { cart = {}; }

OPERATION void sample_initial_state(WITH, CART cart, Rest&... random) {
    auto draw = [&] { return random::uniform_real_distribution(device.random, T(-0.05), T(0.05), random...); };
    cart = {draw(), draw(), draw(), draw()};
}

template <typename Device, typename T, typename TI, typename Row, typename... Rest>
T step(WITH, const CART cart, const Row& action, CART next, Rest&...) {
    const T sin = std::sin(cart.angle), cos = std::cos(cart.angle), seconds = 0.02;
    const T force = get(action, 0, 0) > 0 ? 10 : -10;
    const T thrust = (force + cart.spin * cart.spin * sin / 20) / T(1.1);
    const T turn = (T(9.8) * sin - cos * thrust) / (T(2) / 3 - cos * cos / 22);
    next = {cart.position + seconds * cart.speed, cart.speed + seconds * (thrust - turn * cos / 22),
            cart.angle + seconds * cart.spin, cart.spin + seconds * turn};
    return seconds;
}

OPERATION T reward(WITH, const Rest&...) { return 1; }

template <typename Device, typename T, typename TI, typename Row, typename... Rest>
void observe(WITH, const CART cart, const typename CartPole<T, TI>::Observation&, Row& row, Rest&...) {
    TI column = 0;
    for (T entry : {cart.position, cart.speed, cart.angle, cart.spin}) set(row, 0, column++, entry);
}

OPERATION bool terminated(WITH, const CART cart, Rest&...) {
    return std::abs(cart.position) > T(2.4) || std::abs(cart.angle) > T(0.20943951);
}

#undef OPERATION
#undef ON
#undef WITH
#undef CART
}  // namespace rl_tools
