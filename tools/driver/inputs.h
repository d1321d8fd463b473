// The arguments of a call: read from a file, given on the command line, or made up.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/ir/module.h"

namespace fgc {

// A key is an input's name, its position, or NumPy's `arr_` and a position.
std::optional<size_t> FindInput(const std::vector<Input>& inputs, std::string_view key);
// Such as "the model takes 2 inputs: x: f32[2, 3], n: i32[]".
std::string DescribeInputs(const std::vector<Input>& inputs);

struct Arguments {
  std::vector<Tensor> tensors;
  std::vector<std::string> notes;  // On those that nobody gave, and those that were converted.
};

// Each of `values` is NAME=NUMBER[,NUMBER...], and wins over the file. With no file, the rest are seeded.
Checked<Arguments> GatherArguments(const std::vector<Input>& inputs, const std::string& file,
                                   const std::vector<std::string>& values);

// The inputs as the core takes them: a complex one is reals, with a last axis for the two parts.
std::vector<Input> AsPairs(std::vector<Input> inputs);

}  // namespace fgc
