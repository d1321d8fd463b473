// Instrumentation for calibration. The model gives three more results for each layer that is in no branch or loop: the
// least, the greatest and the mean of each channel of its features, as f32.
#pragma once

#include "compiler/ir/module.h"

namespace fgc::quantization {

Module ObserveRanges(const Module& module);

}  // namespace fgc::quantization
