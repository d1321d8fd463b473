"""Adversarial networks, an autoencoder and diffusion. Their noise comes in as data."""

import math

import mindspore as ms
import numpy as np
from both import Data, on_both, seeded, stepper, weights
from mindspore import nn, ops


def named(prefix, seed, *layers):
    net = seeded(nn.SequentialCell(*layers), seed)
    net.update_parameters_name(prefix + ".")
    return net.set_train()


def adam(prefix, *nets):
    optimizer = nn.Adam([weight for net in nets for weight in net.trainable_params()], 2e-3, beta1=0.5)
    optimizer.update_parameters_name(prefix + ".")
    return optimizer


@on_both
def test_dcgan_samples_between_epochs(lib):
    grow = [nn.Conv2dTranspose(5, 6, 4, pad_mode="valid"), nn.BatchNorm2d(6), nn.ReLU()]
    generator = named("g", 0, *grow, nn.Conv2dTranspose(6, 1, 4, 2, "pad", 1), nn.Tanh())
    shrink = [nn.Conv2d(1, 4, 4, 2, "pad", 1), nn.BatchNorm2d(4), nn.LeakyReLU(0.2)]
    critic = named("d", 1, *shrink, nn.Conv2d(4, 1, 4, pad_mode="valid"), nn.Sigmoid(), nn.Flatten())
    for_generator, for_critic = adam("og", generator), adam("od", critic)
    entropy, data = nn.BCELoss(reduction="mean"), Data()

    def generator_loss(noise):
        fake = generator(noise)
        verdict = critic(fake)
        return entropy(verdict, ops.ones_like(verdict)), fake

    def critic_loss(real, fake):
        on_real, on_fake = critic(real), critic(fake)
        return (entropy(on_real, ops.ones_like(on_real)) + entropy(on_fake, ops.zeros_like(on_fake))) / 2

    generator_gradient = ms.value_and_grad(generator_loss, None, for_generator.parameters, has_aux=True)
    critic_gradient = ms.value_and_grad(critic_loss, None, for_critic.parameters)

    @lib.jit
    def step(real, noise):
        (first, fake), grads = generator_gradient(noise)
        for_generator(grads)
        second, grads = critic_gradient(real, fake)
        for_critic(grads)
        return first, second

    losses, samples, fixed = [], [], data.normal(2, 5, 1, 1)
    for _ in range(2):
        generator.set_train()
        losses += [step(data.uniform(4, 1, 8, 8), data.normal(4, 5, 1, 1)) for _ in range(2)]
        generator.set_train(False)
        samples.append(generator(fixed).asnumpy())
    return {"losses": losses, "samples": samples, **weights(generator, critic)}


@on_both
def test_cyclegan_with_a_pool_of_old_images(lib):
    def translator(name, seed):
        down = [nn.ReflectionPad2d(1), nn.Conv2d(2, 4, 3, 2, "valid"), nn.GroupNorm(4, 4), nn.ReLU()]
        return named(name, seed, *down, nn.Conv2dTranspose(4, 2, 3, 2, has_bias=True), nn.Tanh())

    def patch_critic(name, seed):
        return named(name, seed, nn.Conv2d(2, 3, 4, 2, has_bias=True), nn.LeakyReLU(), nn.Conv2d(3, 1, 3))

    to_b, to_a = translator("to_b", 0), translator("to_a", 1)
    is_a, is_b = patch_critic("is_a", 2), patch_critic("is_b", 3)
    for_translators, data = adam("og", to_a, to_b), Data()

    def distance(verdict, real):
        return ops.mse_loss(verdict, ops.full_like(verdict, 1.0 if real else 0.0))

    def translator_loss(a, b):
        fake_a, fake_b = to_a(b), to_b(a)
        cycle = ops.l1_loss(to_a(fake_b), a) + ops.l1_loss(to_b(fake_a), b)
        return distance(is_a(fake_a), True) + distance(is_b(fake_b), True) + 10 * cycle, fake_a, fake_b

    def critic_loss(a, b, fake_a, fake_b):
        real = distance(is_a(a), True) + distance(is_b(b), True)
        return real + distance(is_a(fake_a), False) + distance(is_b(fake_b), False)

    gradient = ms.value_and_grad(translator_loss, None, for_translators.parameters, has_aux=True)

    @lib.jit
    def translator_step(a, b):
        outputs, grads = gradient(a, b)
        for_translators(grads)
        return outputs

    critic_step = stepper(lib, critic_loss, adam("od", is_a, is_b))
    losses, pool = [], []
    for index in range(4):
        a, b = data.normal(1, 2, 8, 8), data.normal(1, 2, 8, 8)
        loss, *fakes = translator_step(a, b)
        pool.append(fakes)
        losses.append((loss, critic_step(a, b, *pool[index // 2])))
    return {"losses": losses, "pool": pool, **weights(to_a, to_b, is_a, is_b)}


@on_both
def test_wgan_with_a_gradient_penalty(lib):
    generator = named("g", 0, nn.Dense(3, 8), nn.ReLU(), nn.Dense(8, 16))
    layers = [nn.Conv2d(1, 3, 3, 2, has_bias=True), nn.LeakyReLU(0.2), nn.Flatten(), nn.Dense(12, 6), nn.Tanh()]
    critic, data = named("d", 1, *layers, nn.Dense(6, 1, has_bias=False)), Data()
    slope = ms.grad(critic)

    def critic_loss(real, noise, share):
        fake = ops.stop_gradient(generator(noise).view(-1, 1, 4, 4))
        steepness = slope(share * real + (1 - share) * fake).square().sum((1, 2, 3)).sqrt()
        return critic(fake).mean() - critic(real).mean() + 10 * ((steepness - 1) ** 2).mean()

    def generator_loss(noise):
        return -critic(generator(noise).view(-1, 1, 4, 4)).mean()

    critic_step = stepper(lib, critic_loss, adam("od", critic))
    generator_step = stepper(lib, generator_loss, adam("og", generator))
    losses = []
    for index in range(6):
        losses.append(critic_step(data.normal(4, 1, 4, 4), data.normal(4, 3), data.uniform(4, 1, 1, 1)))
        if index % 2:
            losses.append(generator_step(data.normal(4, 3)))
    return {"losses": losses, **weights(generator, critic)}


@on_both
def test_vae_with_an_annealed_divergence(lib):
    encoder = named("encoder", 0, nn.Dense(12, 8), nn.ELU(), nn.Dense(8, 4))
    decoder = named("decoder", 1, nn.Dense(2, 8), nn.ELU(), nn.Dense(8, 12))
    entropy, data = nn.BCEWithLogitsLoss(reduction="sum"), Data()

    def forward(x, noise, beta):
        mean, log_variance = encoder(x).split(2, 1)
        logits = decoder(mean + noise * (log_variance / 2).exp())
        divergence = 0.5 * (mean.pow(2) + log_variance.exp() - 1 - log_variance).sum()
        return (entropy(logits, x) + beta * divergence) / len(x)

    step = stepper(lib, forward, adam("o", encoder, decoder))
    losses = [step(data.uniform(n, 12), data.normal(n, 2), ms.mutable(n / 8)) for n in (3, 4, 5, 6, 7)]
    return {"losses": losses, "decoded": lib.jit(decoder)(data.normal(2, 2)), **weights(encoder, decoder)}


@on_both
def test_vq_vae_with_a_straight_through_codebook(lib):
    class Quantizer(nn.Cell):
        def __init__(self):
            super().__init__()
            self.encode, self.decode, self.codes = nn.Dense(6, 3), nn.Dense(3, 6), nn.Embedding(5, 3)

        def construct(self, x):
            latent = self.encode(x)
            distances = (latent[:, None] - self.codes.embedding_table[None]).square().sum(-1)
            code = self.codes(distances.argmin(1))
            rebuilt = self.decode(latent + ops.stop_gradient(code - latent))
            pull = ops.mse_loss(code, ops.stop_gradient(latent)) + 0.25 * ops.mse_loss(latent, ops.stop_gradient(code))
            return ops.mse_loss(rebuilt, x) + pull

    net, data = seeded(Quantizer()), Data()
    step = stepper(lib, net, adam("o", net))
    return {"losses": [step(data.normal(8, 6)) for _ in range(4)], **weights(net)}


class Denoiser(nn.Cell):
    def __init__(self):
        super().__init__()
        self.frequencies = ms.Tensor(np.exp(-math.log(100) * np.arange(3) / 2), ms.float32)
        self.time = nn.SequentialCell(nn.Dense(6, 8), nn.GELU(False), nn.Dense(8, 8))
        self.down, self.norm, self.out = nn.Conv2d(1, 4, 3, 2), nn.GroupNorm(2, 4), nn.Conv2d(4, 1, 3)

    def construct(self, x, time):
        angles = time[:, None] * self.frequencies[None, :]
        scale, shift = self.time(ops.concat((angles.sin(), angles.cos()), -1))[:, :, None, None].chunk(2, 1)
        hidden = ops.silu(self.norm(self.down(x)) * (1 + scale) + shift)
        return self.out(ops.interpolate(hidden, size=(6, 6), mode="nearest"))


@on_both
def test_diffusion_trains_and_then_samples(lib):
    net, data = seeded(Denoiser()), Data()
    betas = ms.Tensor(np.linspace(0.01, 0.2, 10), ms.float32)
    kept = ops.cumprod(1 - betas, 0)

    def forward(image, time, noise):
        share = kept[time].reshape(-1, 1, 1, 1)
        return ops.huber_loss(net(share.sqrt() * image + (1 - share).sqrt() * noise, time), noise)

    @lib.jit
    def denoise(x, time, noise):
        predicted = net(x, ops.broadcast_to(time, (x.shape[0],)))
        x = (x - betas[time] / (1 - kept[time]).sqrt() * predicted) * (1 - betas[time]).rsqrt()
        if time > 0:
            x = x + betas[time].sqrt() * noise
        return x

    step = stepper(lib, forward, adam("o", net))
    losses = [step(data.normal(3, 1, 6, 6), data.integers(10, 3), data.normal(3, 1, 6, 6)) for _ in range(4)]
    sample = data.normal(2, 1, 6, 6)
    for time in reversed(range(4)):
        sample = denoise(sample, ms.Tensor(time, ms.int32), data.normal(2, 1, 6, 6))
    return {"losses": losses, "sample": sample, **weights(net)}


@on_both
def test_style_transfer_trains_the_image(lib):
    features = named("features", 0, nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AvgPool2d(2, 2), nn.Conv2d(4, 5, 3))
    data = Data()
    content, style = data.uniform(1, 3, 6, 6), data.uniform(1, 3, 6, 6)
    image = ms.Parameter(content.copy(), "image")

    def gram(maps):
        rows = maps.reshape(maps.shape[1], -1)
        return rows @ rows.T

    wanted_content, wanted_style = features(content), gram(features(style))

    def forward():
        maps = features(image)
        roughness = (image[:, :, 1:] - image[:, :, :-1]).square().mean()
        return ops.mse_loss(maps, wanted_content) + 5 * ops.mse_loss(gram(maps), wanted_style) + roughness

    step, losses = stepper(lib, forward, nn.Adam([image], 0.05)), []
    for _ in range(4):
        losses.append(step())
        ops.assign(image, image.clamp(0, 1))  # MindSpore's own graphs go on with the old memory after `set_data`.
    return {"losses": losses, "image": image}
