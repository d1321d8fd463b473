// A training step that needs no loop of fgc's around it, for a package.
#pragma once

#include "compiler/ir/module.h"
#include "tools/train/options.h"

namespace fgc::train {

// The model's first result must be its loss. The step takes the model's inputs and the learning rate, and gives the
// results that StepResult lists.
Checked<Module> MakePackagedStep(Module graph, TrainOptions options, const Notify& notify);

}  // namespace fgc::train
