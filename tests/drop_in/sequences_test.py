"""Recurrent networks and transformers."""

import mindspore as ms
import numpy as np
from both import Data, Losses, on_both, seeded, stepper, weights
from mindspore import nn, ops


def padded(data, batch, longest, words=12):
    """Tokens that are 0 past each row's length, and the lengths."""
    lengths = np.append(longest, data.rng.integers(1, longest + 1, batch - 1))
    tokens = data.rng.integers(1, words, (batch, longest)) * (np.arange(longest) < lengths[:, None])
    return ms.Tensor(tokens, ms.int32), ms.Tensor(lengths, ms.int32)


@on_both
def test_lstm_sentiment_on_batches_of_many_lengths(lib):
    class Sentiment(nn.Cell):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(12, 4, padding_idx=0)
            self.lstm = nn.LSTM(4, 5, bidirectional=True, batch_first=True)
            self.head = nn.Dense(10, 1)

        def construct(self, tokens, lengths):
            _, (hidden, _) = self.lstm(self.embed(tokens), None, lengths)
            return self.head(ops.concat((hidden[-2], hidden[-1]), 1))

    net, data, entropy = seeded(Sentiment()).set_train(), Data(), nn.BCEWithLogitsLoss()

    def forward(tokens, lengths, label):
        return entropy(net(tokens, lengths), label)

    step = stepper(lib, forward, nn.Adam(net.trainable_params(), 1e-2))
    losses = [step(*padded(data, 3, longest), data.uniform(3, 1).round()) for longest in (4, 6, 3, 5, 4)]
    return {"losses": losses, **weights(net)}


@on_both
def test_text_cnn_by_model_on_buckets(lib):
    class TextCNN(nn.Cell):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(12, 4)
            self.filters = nn.CellList([nn.Conv1d(4, 3, width, pad_mode="valid", has_bias=True) for width in (2, 3)])
            self.head = nn.Dense(6, 2)

        def construct(self, tokens):
            x = self.embed(tokens).swapaxes(1, 2)
            return self.head(ops.concat([ops.tanh(layer(x)).max(axis=2) for layer in self.filters], 1))

    rng = np.random.default_rng(1)
    rows = [(rng.permutation(12)[: 4 + index // 2].astype("i4"), np.int32(index % 2)) for index in range(12)]
    data = ms.dataset.GeneratorDataset(rows, ["tokens", "label"], shuffle=False).batch(2)
    net, losses = seeded(TextCNN()), Losses()
    model = lib.Model(net, nn.CrossEntropyLoss(), nn.Adagrad(net.trainable_params(), learning_rate=0.1), {"acc"})
    model.train(1, data, callbacks=losses)
    return {"losses": losses.seen, **model.eval(data), **weights(net)}


class Tagger(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embed, self.emit = nn.Embedding(12, 4), nn.Dense(6, 3)
        self.lstm = nn.LSTM(4, 3, bidirectional=True)
        self.moves = ms.Parameter(ops.zeros((3, 3)))

    def emissions(self, tokens):
        return self.emit(self.lstm(self.embed(tokens.T))[0])

    def construct(self, tokens, tags):
        emitted, tags, live = self.emissions(tokens), tags.T, tokens.T != 0
        rows = ops.arange(tokens.shape[0])
        gold, total = emitted[0, rows, tags[0]], emitted[0]
        for t in range(1, tokens.shape[1]):
            gold += (self.moves[tags[t - 1], tags[t]] + emitted[t, rows, tags[t]]) * live[t]
            onward = ops.logsumexp(total[:, :, None] + self.moves + emitted[t][:, None], 1)
            total = ops.where(live[t][:, None], onward, total)
        return (ops.logsumexp(total, 1) - gold).mean()


@on_both
def test_bilstm_crf_trains_and_decodes(lib):
    net, data = seeded(Tagger()), Data()

    @lib.jit
    def viterbi(tokens):
        emitted = net.emissions(tokens)
        best, history = emitted[0], []
        for scores in emitted[1:]:
            best, came_from = ops.max(best[:, :, None] + net.moves + scores[:, None], 1)
            history.append(came_from)
        return best, history

    step = stepper(lib, net, nn.SGD(net.trainable_params(), 0.1, weight_decay=1e-3))
    losses = [step(padded(data, 3, 4)[0], data.integers(3, 3, 4)) for _ in range(3)]
    best, history = viterbi(padded(data, 2, 4)[0])
    return {"losses": losses, "best": best, "history": history, **weights(net)}


@on_both
def test_seq2seq_with_attention_and_scheduled_teacher_forcing(lib):
    class Translator(nn.Cell):
        def __init__(self):
            super().__init__()
            self.embed, self.out = nn.Embedding(12, 4), nn.Dense(5, 12)
            self.encoder, self.decoder = nn.GRU(4, 5, batch_first=True), nn.GRUCell(9, 5)
            self.energy = nn.SequentialCell(nn.Dense(10, 5), nn.Tanh(), nn.Dense(5, 1, has_bias=False))

        def construct(self, source, target, forced):
            memory, state = self.encoder(self.embed(source))
            state, word, steps = state.squeeze(0), target[:, 0], []
            for t in range(1, target.shape[1]):
                query = state.unsqueeze(1).broadcast_to(memory.shape)
                scores = self.energy(ops.cat((query, memory), 2)).squeeze(2).masked_fill(source == 0, -1e9)
                context = ops.bmm(ops.softmax(scores).unsqueeze(1), memory).squeeze(1)
                state = self.decoder(ops.cat((self.embed(word), context), 1), state)
                steps.append(ops.log_softmax(self.out(state)))
                word = target[:, t] if forced else steps[-1].argmax(1).astype(ms.int32)
            return ops.nll_loss(ops.stack(steps, 1).view(-1, 12), target[:, 1:].reshape(-1), ignore_index=0)

    net, data = seeded(Translator()), Data()
    step = stepper(lib, net, nn.Adam(net.trainable_params(), 1e-2))
    losses = [step(padded(data, 3, 4)[0], padded(data, 3, 3)[0], forced) for forced in (True, False, True, False)]
    return {"losses": losses, **weights(net)}


class GPT(nn.Cell):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(12, 8), nn.Embedding(16, 8)
        self.before, self.after = nn.LayerNorm([8]), nn.LayerNorm([8])
        self.qkv = nn.Dense(8, 24, has_bias=False)
        self.mlp = nn.SequentialCell(nn.Dense(8, 16), nn.GELU(), nn.Dense(16, 8))
        self.head = nn.Dense(8, 12, has_bias=False)
        self.head.weight = self.words.embedding_table

    def construct(self, tokens):
        batch, length = tokens.shape
        x = self.words(tokens) + self.places(ops.arange(length))
        q, k, v = [part.view(batch, length, 2, 4).swapaxes(1, 2) for part in self.qkv(self.before(x)).split(8, -1)]
        future = ops.tril(ops.ones((length, length))) == 0
        attention = ops.softmax((q @ k.swapaxes(2, 3) / 2).masked_fill(future, float("-inf")))
        x = x + (attention @ v).swapaxes(1, 2).reshape(batch, length, 8)
        return self.head(x + self.mlp(self.after(x)))


class WarmThenDecay(nn.learning_rate_schedule.LearningRateSchedule):
    def __init__(self):
        super().__init__()
        self.warm, self.decay = nn.WarmUpLR(1e-2, 2), nn.PolynomialDecayLR(1e-2, 1e-3, 6, 2.0)

    def construct(self, step):
        return self.warm(step) if step < 2 else self.decay(step)


@on_both
def test_gpt_with_tied_embeddings_trains_and_generates(lib):
    net, data = seeded(GPT()), Data()
    matrices = [weight for weight in net.trainable_params() if weight.ndim > 1]
    vectors = [weight for weight in net.trainable_params() if weight.ndim == 1]
    optimizer = nn.AdamWeightDecay([{"params": matrices, "weight_decay": 0.1}, {"params": vectors}], WarmThenDecay())

    def forward(tokens):
        return ops.cross_entropy(net(tokens[:, :-1]).reshape(-1, 12), tokens[:, 1:].reshape(-1))

    gradient = ms.value_and_grad(forward, None, optimizer.parameters)

    @lib.jit
    def step(tokens):
        loss, grads = gradient(tokens)
        optimizer(ops.clip_by_global_norm(grads, 0.5))
        return loss

    @lib.jit
    def extend(tokens):
        return ops.cat((tokens, net(tokens)[:, -1].argmax(-1, keepdims=True).astype(tokens.dtype)), 1)

    losses = [step(data.integers(12, 2, 6)) for _ in range(5)]
    text = data.integers(12, 1, 2)
    for _ in range(6):
        text = extend(text)
    return {"losses": losses, "text": text, **weights(net)}


@on_both
def test_a_built_in_transformer_on_batches_by_keyword(lib):
    class Classifier(nn.Cell):
        def __init__(self):
            super().__init__()
            self.embed, self.head = nn.Embedding(12, 8), nn.Dense(8, 2)
            self.encoder = nn.TransformerEncoderLayer(8, 2, 12, dropout=0.0, batch_first=True)

        def construct(self, input_ids, attention_mask=None):
            hidden = self.encoder(self.embed(input_ids), src_key_padding_mask=attention_mask == 0)
            return {"hidden": hidden, "logits": self.head(hidden[:, 0])}

    net, data = seeded(Classifier()).set_train(), Data()
    optimizer = nn.Momentum(net.trainable_params(), 0.05, 0.9)

    def forward(features, labels):
        return ops.cross_entropy(net(**features)["logits"], labels)

    gradient = ms.value_and_grad(forward, None, optimizer.parameters)

    @lib.jit
    def step(labels, **features):
        loss, grads = gradient(features, labels)
        optimizer(grads)
        return {"loss": loss, "tokens": features["attention_mask"].sum()}

    tokens = padded(data, 9, 5)[0].asnumpy()
    columns = {"input_ids": tokens, "attention_mask": np.sign(tokens), "labels": tokens[:, 0] % 2}
    batches = ms.dataset.NumpySlicesDataset(columns, shuffle=False).batch(3)
    logs = [step(**batch) for batch in batches.create_dict_iterator(num_epochs=1)]
    return {"losses": [log["loss"] for log in logs], "tokens": [log["tokens"] for log in logs], **weights(net)}


@on_both
def test_a_language_model_carries_its_state_between_steps(lib):
    class Language(nn.Cell):
        def __init__(self):
            super().__init__()
            self.embed, self.lstm, self.head = nn.Embedding(12, 4), nn.LSTM(4, 5, 2), nn.Dense(5, 12)

        def construct(self, tokens, targets, state):
            hidden, state = self.lstm(self.embed(tokens), state)
            return ops.cross_entropy(self.head(hidden).view(-1, 12), targets.view(-1)), state

    net, text = seeded(Language()).set_train(), Data().integers(12, 13, 2)
    optimizer = nn.SGD(net.trainable_params(), 0.5)
    gradient = ms.value_and_grad(net, None, optimizer.parameters, has_aux=True)

    @lib.jit
    def step(tokens, targets, state):
        (loss, state), grads = gradient(tokens, targets, state)
        optimizer(tuple([ops.clip_by_value(grad, -0.05, 0.05) for grad in grads]))
        return loss, state

    losses, state = [], ms.mutable((ops.zeros((2, 2, 5)), ops.zeros((2, 2, 5))))
    for start in range(0, 12, 3):
        loss, state = step(text[start : start + 3], text[start + 1 : start + 4], state)
        losses.append(loss)
    return {"losses": losses, "state": state, **weights(net)}


@on_both
def test_speech_with_a_ctc_loss(lib):
    net = seeded(nn.SequentialCell(nn.Conv1d(3, 6, 3, 2), nn.ReLU(), nn.Conv1d(6, 5, 1, has_bias=True)))
    ctc, data = nn.CTCLoss(), Data()
    lengths = ms.Tensor([7, 6], ms.int32), ms.Tensor([3, 2], ms.int32)

    def forward(sound, text, frames, letters):
        return ctc(ops.log_softmax(net(sound).transpose(2, 0, 1)), text, frames, letters)

    step = stepper(lib, forward, nn.Adam(net.trainable_params(), 1e-2))
    losses = [step(data.normal(2, 3, 14), data.integers(5, 2, 3, low=1), *lengths) for _ in range(3)]
    return {"losses": losses, **weights(net)}
