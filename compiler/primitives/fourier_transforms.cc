// Fourier and cosine transforms, with the helpers that MindSpore's gradients of them use.
#include <array>
#include <numbers>

#include "compiler/math/fourier.h"
#include "compiler/math/mathematics.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/indices.h"

namespace fgc {
namespace {

// Which side of a transform is real. The other then holds only half of the last axis, since the rest mirrors it.
enum class RealSide : uint8_t { kNeither, kInput, kResult };
enum Norm : uint8_t { kBackward, kForward, kOrthonormal };
constexpr int kForwardSign = -1;
constexpr int kInverseSign = 1;

struct Transform {
  int sign;
  RealSide real;
  Ints axes;
  Values lengths;
};

Complex ReadSignal(const LoweringCall& call) { return call.parts("x", PartType(ComplexType(call["x"].dtype()))); }

Checked<int> ReadNorm(const Call& call, int by_default = kBackward) {
  return call.Has("norm") ? call.Enum("norm", {"backward", "forward", "ortho"}) : by_default;
}

// Without axes it takes the last ones: as many as there are lengths, or else all. A length of -1 is the default one.
Checked<Transform> ReadAxes(const LoweringCall& call, Transform transform) {
  const Value x = call.value("x");
  const Values given = call.Has("n") ? FGC_TRY(call.ReadSizes("n")) : Values{};
  // With dynamic shapes, MindSpore exports these gradients without their lengths, and its own kernels then crash.
  const std::string_view forward = call.module().origin(call.module().ops[call.id()]).Differentiated();
  if (call.Has("n") && given.empty() && (forward == "RFFTN" || forward == "IHFFTN")) {
    return call.Unsupported("a dynamic shape and no `s`, in the gradient of a transform of real numbers");
  }
  const int64_t count = call.Has("signal_ndim") ? FGC_TRY(call.Positive("signal_ndim")) : std::ssize(given);
  FGC_TRY(call.Expect(count <= x.rank(), "x", "of a rank no less than the count of axes to transform"));
  if (call.Has("axis")) transform.axes = FGC_TRY(call.AxisList("axis", x.rank()));
  if (transform.axes.empty()) transform.axes = AxisRange(count > 0 ? x.rank() - count : 0, x.rank());
  FGC_TRY(call.Expect(given.empty() || given.size() == transform.axes.size(), "n", "a length for each axis"));
  for (const int64_t axis : transform.axes) {
    const bool is_halved = transform.real == RealSide::kResult && axis == transform.axes.back();
    Value length = is_halved ? 2 * (Length(x, axis) - 1) : Length(x, axis);
    if (!given.empty() && given[transform.lengths.size()].splat() != -1.0) length = given[transform.lengths.size()];
    call.Require(Less(0, length), Code::kExtentMismatch, "cannot transform $0 points", {length});
    transform.lengths.push_back(length);
  }
  call.CheckedShape(transform.lengths);
  return transform;
}

// How often each coefficient of a half spectrum stands in the whole: twice, unless it is its own mirror image.
Value Multiplicities(Value x, int64_t axis, Value n) {
  const Value k = x.builder().Iota(DType::kI64, x.dim(axis));
  return Along(1 + Cast(Less(0, k) & Less(2 * k, n), x.dtype()), x.shape(), axis);
}

Complex Apply(const Transform& transform, Complex x) {
  const auto along = [&](size_t i, Value count) {
    x = Fourier(x, transform.axes[i], ToDim(transform.lengths[i]), ToDim(count), transform.sign);
  };
  const size_t last = transform.axes.size() - 1;
  const Value n = transform.lengths[last];
  const int64_t axis = transform.axes[last];
  if (transform.real == RealSide::kInput) {
    x.im = {};
    along(last, n / 2 + 1);
  }
  for (size_t i = 0; i < last; ++i) along(i, transform.lengths[i]);
  if (transform.real == RealSide::kInput) return x;
  if (transform.real == RealSide::kResult) {
    x = x.Map([&](Value part) { return Head(part, axis, ToDim(Min(Length(part, axis), n / 2 + 1))); });
    x = x * Multiplicities(x.re, axis, n);
  }
  along(last, n);
  return transform.real == RealSide::kResult ? Complex{x.re} : x;
}

Decomposed Run(const LoweringCall& call, int sign, RealSide real) {
  const Transform transform = FGC_TRY(ReadAxes(call, {sign, real}));
  const Complex y = Apply(transform, ReadSignal(call));
  const int norm = FGC_TRY(ReadNorm(call));
  if (norm == (sign == kForwardSign ? kBackward : kForward)) return y;
  Value size = call.builder().Scalar(DType::kF64, 1);
  for (const Value length : transform.lengths) size = size * Cast(length, DType::kF64);
  return y * Cast(1 / (norm == kOrthonormal ? Sqrt(size) : size), y.dtype());
}

// The one primitive of older releases. Unless it is one-sided, a real transform keeps or takes the whole spectrum.
Decomposed OlderTransform(LoweringCall& call) {
  const bool is_inverse = FGC_TRY(call.Flag("inverse"));
  const bool is_real = FGC_TRY(call.Flag("real"));
  const int sign = is_inverse ? kInverseSign : kForwardSign;
  if (is_real && FGC_TRY(call.Flag("onesided"))) {
    return Run(call, sign, is_inverse ? RealSide::kResult : RealSide::kInput);
  }
  const ValueTree whole = FGC_TRY(Run(call, sign, RealSide::kNeither));
  return is_real && is_inverse ? ValueTree(whole.value) : whole;
}

// Gives [batch, frequencies, frames]. A short window is centred in its frame.
Decomposed ShortTimeTransform(LoweringCall& call) {
  Builder& b = call.builder();
  const int64_t n = FGC_TRY(call.Positive("n_fft"));
  const Ints hop{FGC_TRY(call.Positive("hop_length"))};
  const Complex x = ReadSignal(call);
  call.Require(LessEqual(b.Index(n), Length(x.re, -1)), Code::kExtentMismatch, "cuts frames of $0 from only $1 samples",
               {b.Index(n), Length(x.re, -1)});
  const Complex frames = x.Map([&](Value part) {
    return Squeeze(b.Window(Unsqueeze(MergeAxes(part, 0, x.rank() - 1), 2), {n}, hop, {1}), {3});
  });
  const Complex window = call.parts("window", x.dtype()).Map([&](Value part) {
    return Along(PadAxis(part, 0, (b.Index(n) - Length(part, 0)) / 2, n), frames.shape(), 2);
  });
  Complex y = Fourier(frames * window, 2, n, FGC_TRY(call.Flag("onesided")) ? n / 2 + 1 : n, kForwardSign);
  if (FGC_TRY(call.Flag("normalized"))) y = y / std::sqrt(n);
  y = y.Map([&](Value part) { return Regroup(MoveAxis(part, 2, 1), 0, 1, Dims(x.re, 0, x.rank() - 1)); });
  if (FGC_TRY(call.Flag("return_complex"))) return y;
  return y.Pairs();
}

// What each coefficient of the plain cosine transform is multiplied by under a norm.
Value CosineScales(Value k, Value n, int norm) {
  if (norm == kOrthonormal) return 1 / Sqrt(Where(Equal(k, 0), 4 * n, 2 * n));
  return k.builder().Broadcast(norm == kForward ? 0.5 / n : k.builder().Scalar(n.dtype(), 1), k.shape(), {});
}

// The transform of type 2 is the real part of a Fourier transform of twice the length, shifted by half a sample.
Value CosineAlong(Value x, int64_t axis, Value length, int norm, bool is_inverse) {
  Builder& b = x.builder();
  const Dim n = ToDim(length);
  x = PadAxis(x, axis, b.Index(0), n);
  const Value k = Cast(b.Iota(DType::kI64, n), DType::kF64);
  const Value count = Cast(length, DType::kF64);
  const Complex shift = Turn(k * (0.5 * std::numbers::pi) / count);
  const Value scales = CosineScales(k, count, norm);
  const Complex factors =
      is_inverse ? shift * (Where(Equal(k, 0), 0.5 / count, 1 / count) / scales) : Conjugate(shift) * (2 * scales);
  const Complex spread = factors.Map([&](Value part) { return Along(Cast(part, x.dtype()), x.shape(), axis); });
  if (is_inverse) return Fourier(spread * x, axis, ToDim(2 * length), n, kInverseSign).re;
  return (Fourier({x}, axis, ToDim(2 * length), n, kForwardSign) * spread).re;
}

DecompositionRule CosineTransform(bool is_inverse) {
  return [=](LoweringCall& call) -> Decomposed {
    if (FGC_TRY(call.Integer("type")) != 2) return call.Unsupported("a `type` other than 2");
    const Transform transform = FGC_TRY(ReadAxes(call, {kForwardSign, RealSide::kNeither}));
    const int norm = FGC_TRY(ReadNorm(call, kOrthonormal));
    return ReadSignal(call).Map([&](Value x) {
      for (size_t i = 0; i < transform.axes.size(); ++i) {
        x = CosineAlong(x, transform.axes[i], transform.lengths[i], norm, is_inverse);
      }
      return x;
    });
  };
}

// Rescales coefficients, so that a gradient can use the orthonormal transform, whose transpose is its inverse.
Decomposed ToOrthonormal(LoweringCall& call) {
  Value x = call.value("x");
  const int norm = FGC_TRY(call.Flag("forward")) ? kForward : kBackward;
  for (const int64_t axis : FGC_TRY(call.AxisList("axis", x.rank()))) {
    const Value k = Cast(call.builder().Iota(DType::kI64, x.dim(axis)), x.dtype());
    const Value n = Cast(Length(x, axis), x.dtype());
    x = x * Along(CosineScales(k, n, norm) / CosineScales(k, n, kOrthonormal), x.shape(), axis);
  }
  return x;
}

// Moves frequency zero to the middle, or back.
DecompositionRule Shifting(bool is_inverse) {
  return [=](LoweringCall& call) -> Decomposed {
    Value x = call.value("x");
    const Ints named = FGC_TRY(call.AxisList("axis", x.rank()));
    for (const int64_t axis : named.empty() ? Axes(x.rank()) : named) {
      x = Rolled(x, axis, is_inverse ? -(Length(x, axis) / 2) : Length(x, axis) / 2);
    }
    return x;
  };
}

DecompositionRule Frequencies(bool is_halved) {
  return [=](LoweringCall& call) -> Decomposed {
    const Value n = FGC_TRY(call.ReadSize("n"));
    Value k = call.builder().Iota(DType::kI64, call.CheckedShape({is_halved ? n / 2 + 1 : n})[0]);
    if (!is_halved) k = Where(Less(2 * k, n), k, k - n);
    const Value duration = Cast(n, DType::kF64) * FGC_TRY(call.ReadScalar("spacing", DType::kF64));
    return Cast(Cast(k, DType::kF64) / duration, FGC_TRY(call.ElementTypeOr("dtype", DType::kF32)));
  };
}

Decomposed CountMirrorImages(LoweringCall& call) {
  const Value x = call.value("x");
  return x * Multiplicities(x, FGC_TRY(call.Axis("axis", x.rank())), FGC_TRY(call.ReadSize("n")));
}

Decomposed CutOrFill(LoweringCall& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  const Shape shape = FGC_TRY(call.ReadShape("shape"));
  FGC_TRY(call.Expect(std::ssize(shape) == x.rank(), "shape", "as long as the rank of `x`"));
  return PadOrCrop(x, b.Scalar(x.dtype(), 0), Values(x.rank(), b.Index(0)), shape);
}

struct Family {
  std::array<std::string_view, 3> names;  // For one axis, for two and for any number.
  int sign;
  RealSide real;
};

constexpr auto kFamilies = std::to_array<Family>({
    {{"FFT", "FFT2", "FFTN"}, kForwardSign, RealSide::kNeither},
    {{"IFFT", "IFFT2", "IFFTN"}, kInverseSign, RealSide::kNeither},
    {{"RFFT", "RFFT2", "RFFTN"}, kForwardSign, RealSide::kInput},
    {{"IRFFT", "IRFFT2", "IRFFTN"}, kInverseSign, RealSide::kResult},
    {{"HFFT", "HFFT2", "HFFTN"}, kForwardSign, RealSide::kResult},
    {{"IHFFT", "IHFFT2", "IHFFTN"}, kInverseSign, RealSide::kInput},
});

}  // namespace

Operators FourierOperators() {
  constexpr auto kSignatures =
      std::to_array({"x: tensor[1..], n=none, axis=-1, norm=none", "x: tensor[2..], n=none, axis=(-2,-1), norm=none",
                     "x: tensor[1..], n=none, axis=none, norm=none"});
  constexpr const char* kCosine = "x: tensor[1..], type=2, n=none, axis=none, norm=none";
  constexpr const char* kFrequencies = "n, spacing: value=1.0, dtype=none";
  Operators transforms{
      Decomposition("FFTWithSize", "x: tensor[1..], signal_ndim, inverse, real, norm=0, onesided=true, n=()",
                    OlderTransform),
      Decomposition("STFT", "x: float[1..], window: float[1], n_fft, hop_length, normalized, onesided, return_complex",
                    ShortTimeTransform),
      Decomposition("DCT", kCosine, CosineTransform(false)),
      Decomposition("IDCT", kCosine, CosineTransform(true)),
  };
  for (const Family& family : kFamilies) {
    for (size_t i = 0; i < kSignatures.size(); ++i) {
      transforms.push_back(Decomposition(family.names[i], kSignatures[i], [&family](LoweringCall& call) {
        return Run(call, family.sign, family.real);
      }));
    }
  }
  return Joined(TakingComplex(std::move(transforms)),
                {
                    Decomposition("FFTShift", "x: tensor, axis=none", Shifting(false)),
                    Decomposition("IFFTShift", "x: tensor, axis=none", Shifting(true)),
                    Decomposition("FFTFreq", kFrequencies, Frequencies(false)),
                    Decomposition("RFFTFreq", kFrequencies, Frequencies(true)),
                    Decomposition("FFTOrtho", "x: float, axis, forward", ToOrthonormal),
                    Decomposition("IRFFTDouble", "x: float, n, axis", CountMirrorImages),
                    Decomposition("FFTShapeCopy", "x: tensor, shape", CutOrFill),
                });
}

}  // namespace fgc
