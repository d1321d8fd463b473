"""Physics, reinforcement learning, recommendation and graphs."""

import mindspore as ms
import numpy as np
from both import Data, Losses, on_both, seeded, stepper, weights
from mindspore import nn, ops


def mlp(inputs, outputs, seed=0):
    return seeded(nn.SequentialCell(nn.Dense(inputs, 8), nn.Tanh(), nn.Dense(8, outputs)), seed)


@on_both
def test_a_pinn_for_burgers_equation_learns_the_viscosity(lib):
    net, data, viscosity = mlp(2, 1), Data(), ms.Parameter(ms.Tensor(0.1), "viscosity")

    def speed(x, t):
        return net(ops.concat((x, t), 1))

    slopes, curvature = ms.grad(speed, (0, 1)), ms.grad(ms.grad(speed))

    def forward(x, t):
        along_x, along_t = slopes(x, t)
        residual = along_t + speed(x, t) * along_x - viscosity * curvature(x, t)
        return residual.square().mean() + (speed(x, 0 * t) + ops.sin(np.pi * x)).square().mean()

    step = stepper(lib, forward, nn.Adam([*net.trainable_params(), viscosity], 1e-2))
    losses = [step(data.normal(8, 1), data.uniform(8, 1)) for _ in range(4)]
    return {"losses": losses, "viscosity": viscosity, **weights(net)}


@on_both
def test_a_neural_ode_integrates_until_a_given_time(lib):
    net, data = mlp(2, 2), Data()

    def forward(state, end, target):
        time = ms.Tensor(0.0)
        while time < end:
            state = state + 0.25 * net(state + 0.125 * net(state))
            time = time + 0.25
        return ops.mse_loss(state, target)

    step = stepper(lib, forward, nn.SGD(net.trainable_params(), 0.1))
    losses = [step(data.normal(4, 2), ms.Tensor(end), data.normal(4, 2)) for end in (0.5, 1.0, 0.75)]
    return {"losses": losses, **weights(net)}


@on_both
def test_double_dqn_acts_learns_and_copies_its_target(lib):
    online, target, data = mlp(4, 3), mlp(4, 3, 1), Data()
    target.update_parameters_name("target.")

    def forward(state, action, reward, following, done):
        chosen = online(following).argmax(1, keepdims=True)
        goal = reward + 0.9 * ops.logical_not(done) * target(following).gather_elements(1, chosen)
        return ops.smooth_l1_loss(online(state).gather_elements(1, action), ops.stop_gradient(goal), reduction="mean")

    @lib.jit
    def act(state):
        return online(state).argmax(1, keepdims=True)

    step, losses = stepper(lib, forward, nn.RMSProp(online.trainable_params(), 0.05)), []
    for index in range(6):
        state = data.normal(5, 4)
        losses.append(step(state, act(state), data.normal(5, 1), data.normal(5, 4), data.uniform(5, 1) > 0.7))
        if index % 2:
            for source, copied in zip(online.get_parameters(), target.get_parameters(), strict=True):
                ops.assign(copied, source)
    return {"losses": losses, **weights(online, target)}


@on_both
def test_ppo_with_a_normal_policy_in_an_agent_class(lib):
    class Agent:
        def __init__(self):
            self.net, self.log_spread = mlp(4, 2), ms.Parameter(ops.zeros(1), "log_spread")
            self.policy = nn.probability.distribution.Normal()
            self.optimizer = nn.Adam([*self.net.trainable_params(), self.log_spread], 0.02)
            self.gradient = ms.value_and_grad(self.loss, None, self.optimizer.parameters)

        def judge(self, state, action):
            out = self.net(state)
            return self.policy.log_prob(action, out[:, 0], self.log_spread.exp()), out[:, 1]

        def loss(self, state, action, old, returns):
            likelihood, value = self.judge(state, action)
            advantage = ops.stop_gradient(returns - value)
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-6)
            ratio = (likelihood - old).exp()
            gain = ops.minimum(ratio * advantage, ratio.clip(0.8, 1.2) * advantage)
            return ops.mse_loss(value, returns) - gain.mean()

        @lib.jit
        def learn(self, state, action, old, returns):
            loss, grads = self.gradient(state, action, old, returns)
            self.optimizer(grads)
            return loss

    agent, data, losses = ms.jit_class(Agent)(), Data(), []
    for _ in range(2):
        state, action, returns = data.normal(8, 4), data.normal(8), data.normal(8).cumsum(0)
        old, _ = agent.judge(state, action)
        losses += [agent.learn(state, action, old, returns) for _ in range(3)]
    return {"losses": losses, "spread": agent.log_spread, **weights(agent.net)}


@on_both
def test_wide_and_deep_with_an_optimizer_for_each(lib):
    class WideAndDeep(nn.Cell):
        def __init__(self):
            super().__init__()
            self.wide, self.embed, self.deep = nn.Embedding(20, 1), nn.Embedding(20, 2), mlp(6, 1)

        def construct(self, ids, values, label):
            values = values.expand_dims(2)
            logit = (self.wide(ids) * values).sum(1) + self.deep((self.embed(ids) * values).reshape(-1, 6))
            loss = ops.SigmoidCrossEntropyWithLogits()(logit, label).mean()
            return loss, loss + 1e-2 * ops.L2Loss()(self.embed.embedding_table)

    class Step(nn.Cell):
        def __init__(self, network):
            super().__init__()
            self.network = network
            # With no `l1`, which MindSpore's dense CPU kernel adds whatever the sign.
            self.wide = nn.FTRL(network.wide.trainable_params(), learning_rate=0.05, l2=1e-3)
            self.deep = nn.Adam(network.embed.trainable_params() + network.deep.trainable_params(), 1e-2)
            self.grad = ops.GradOperation(get_by_list=True, sens_param=True)

        def construct(self, *batch):
            wide, deep = self.network(*batch)
            one, zero = ops.ones_like(wide), ops.zeros_like(wide)
            for_wide = self.grad(self.network, self.wide.parameters)(*batch, (one, zero))
            for_deep = self.grad(self.network, self.deep.parameters)(*batch, (zero, one))
            return ops.depend(wide, self.wide(for_wide)), ops.depend(deep, self.deep(for_deep))

    net, data, losses = seeded(WideAndDeep()), Data(), Losses()
    columns = [data.integers(20, 16, 3), data.uniform(16, 3), data.uniform(16, 1).round()]
    clicks = ms.dataset.NumpySlicesDataset(tuple(column.asnumpy() for column in columns), shuffle=False).batch(4)
    lib.Model(Step(net).set_train()).train(1, clicks, callbacks=losses)
    return {"losses": losses.seen, **weights(net)}


@on_both
def test_a_graph_network_on_graphs_of_many_sizes(lib):
    class Attention(nn.Cell):
        def __init__(self):
            super().__init__()
            self.project, self.score, self.head = nn.Dense(3, 4), nn.Dense(8, 1), nn.Dense(4, 2)

        def construct(self, nodes, edges, label):
            hidden, (source, target) = self.project(nodes), edges
            strength = ops.leaky_relu(self.score(ops.cat((hidden[source], hidden[target]), 1))).exp()
            total = ops.unsorted_segment_sum(strength, target, nodes.shape[0])
            messages = ops.gather(hidden, source, 0) * strength / total[target]
            hidden = ops.elu(ops.tensor_scatter_add(hidden, target[:, None], messages))
            return ops.cross_entropy(self.head(hidden), label)

    net, data = seeded(Attention()), Data()
    step = stepper(lib, net, nn.SGD(net.trainable_params(), 0.2))
    losses = [step(data.normal(n, 3), data.integers(n, 2, 2 * n + 1), data.integers(2, n)) for n in (4, 7, 5, 8, 6)]
    return {"losses": losses, **weights(net)}


@on_both
def test_a_mixture_of_experts_learns_from_the_labelled_rows_alone(lib):
    class Mixture(nn.Cell):
        def __init__(self):
            super().__init__()
            self.router, self.experts = nn.Dense(4, 3), nn.CellList([mlp(4, 2) for _ in range(3)])

        def construct(self, x, label):
            shares, chosen = ops.softmax(self.router(x)).topk(2)
            gates = (ops.one_hot(chosen, 3).float() * shares[..., None]).sum(1)
            out = sum([gates[:, index : index + 1] * expert(x) for index, expert in enumerate(self.experts)])
            known = label >= 0
            return ops.cross_entropy(out[known], label[known]) + (gates.mean(0) - 1 / 3).square().mean()

    net, data = seeded(Mixture()), Data()
    step = stepper(lib, net, nn.SGD(net.trainable_params(), 0.2))
    return {"losses": [step(data.normal(8, 4), data.integers(2, 8, low=-1)) for _ in range(3)], **weights(net)}


@on_both
def test_maml_differentiates_through_an_inner_step_for_each_task(lib):
    data = Data()
    first, second = ms.Parameter(data.normal(1, 6), "first"), ms.Parameter(data.normal(6, 1) / 3, "second")

    def error(a, b, x, y):
        return (ops.tanh(x @ a) @ b - y).square().mean()

    def adapted_error(x, y):
        for_first, for_second = ms.grad(error, (0, 1))(first * 1, second * 1, x[:3], y[:3])
        return error(first - 0.1 * for_first, second - 0.1 * for_second, x[3:], y[3:])

    def forward(x, y):
        return ms.vmap(adapted_error)(x, y).mean()

    step = stepper(lib, forward, nn.SGD([first, second], 0.1))
    losses = [step(data.normal(2, 6, 1), data.normal(2, 6, 1)) for _ in range(3)]
    return {"losses": losses, "first": first, "second": second}
