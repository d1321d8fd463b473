// Reads a model of any kind, judging by its contents and not by its name.
#pragma once

#include <memory>

#include "compiler/base/file.h"
#include "compiler/ir/module.h"

namespace fgc {

// The module is verified.
Checked<Module> LoadModule(const std::shared_ptr<const MappedFile>& file);

}  // namespace fgc
