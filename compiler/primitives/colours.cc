// Colour spaces. The last axis holds red, green and blue, or else hue, saturation and value, each from 0 to 1.
#include "compiler/math/mathematics.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

struct Hsv {
  Value hue;
  Value saturation;
  Value value;
};

Values ReadChannels(const LoweringCall& call) {
  const Value x = call.WithDim(call.value("x"), -1, 3);
  Values channels;
  for (const int which : {0, 1, 2}) channels.push_back(Row(x, x.rank() - 1, call.builder().Index(which)));
  return channels;
}

Value Wrapped(Value turns) { return turns - Floor(turns); }

Hsv FromRgb(const Values& rgb) {
  const Value value = Max(Max(rgb[0], rgb[1]), rgb[2]);
  const Value chroma = value - Min(Min(rgb[0], rgb[1]), rgb[2]);
  const Value divisor = Where(Less(0, chroma), chroma, 1);
  // In sixths of a turn, if this channel is the strongest.
  const auto from = [&](int which) { return 2 * which + (rgb[(which + 1) % 3] - rgb[(which + 2) % 3]) / divisor; };
  const Value sixths = Where(Equal(value, rgb[0]), from(0), Where(Equal(value, rgb[1]), from(1), from(2)));
  return {Wrapped(sixths / 6), Where(Less(0, value), chroma / Where(Less(0, value), value, 1), 0), value};
}

// A channel is full within a sixth of a turn from its own hue, and at its least beyond a third.
Value ToRgb(const Hsv& colour) {
  Values rgb;
  for (const int which : {0, 1, 2}) {
    const Value sixths = 6 * Abs(Wrapped(colour.hue - which / 3.0 + 0.5) - 0.5);
    rgb.push_back(colour.value * (1 - colour.saturation * Clamp(sixths - 1, 0, 1)));
  }
  return Stack(rgb, colour.hue.rank());
}

Decomposed RgbToHsv(LoweringCall& call) {
  const auto [hue, saturation, value] = FromRgb(ReadChannels(call));
  return Stack({hue, saturation, value}, hue.rank());
}

Decomposed HsvToRgb(LoweringCall& call) {
  const Values hsv = ReadChannels(call);
  return ToRgb({hsv[0], hsv[1], hsv[2]});
}

Decomposed AdjustHue(LoweringCall& call) {
  Hsv colour = FromRgb(ReadChannels(call));
  colour.hue = colour.hue + FGC_TRY(call.ReadScalar("delta", colour.hue.dtype()));
  return ToRgb(colour);
}

Decomposed AdjustSaturation(LoweringCall& call) {
  Hsv colour = FromRgb(ReadChannels(call));
  colour.saturation = Clamp(colour.saturation * FGC_TRY(call.ReadScalar("scale", colour.hue.dtype())), 0, 1);
  return ToRgb(colour);
}

// Scales each channel's differences from its mean over the image.
Decomposed AdjustContrast(LoweringCall& call) {
  const Value x = call.value("x");
  const Ints pixels{x.rank() - 3, x.rank() - 2};
  const Value mean = Spread(Mean(x, pixels), x.shape(), pixels);
  return mean + (x - mean) * FGC_TRY(call.ReadScalar("factor", x.dtype()));
}

}  // namespace

Operators ColourOperators() {
  return {
      DecompositionInF32("RGBToHSV", "x: float[1..]", RgbToHsv),
      DecompositionInF32("HSVToRGB", "x: float[1..]", HsvToRgb),
      DecompositionInF32("AdjustHue", "x: float[1..], delta: value", AdjustHue),
      DecompositionInF32("AdjustSaturation", "x: float[1..], scale: value", AdjustSaturation),
      DecompositionInF32("AdjustContrastv2", "x: float[3..], factor: value", AdjustContrast),
  };
}

}  // namespace fgc
