// A MindSpore primitive, defined once: how to read its arguments, its shape rule, and its lowering to the core.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/ir/abstract.h"
#include "compiler/ir/builder.h"

namespace fgc {

class Call;
class Lowering;

struct Parameter {
  std::string name;
  Abstract fallback;  // Nothing, if the argument is required.
};

// Written as in Python: `x, axis=-1`. An argument is the operand at its position, or else the attribute of its name,
// because releases move arguments from one to the other. `*items` takes all the remaining operands, as a tuple.
class Signature {
 public:
  Signature(const char* text);  // NOLINT(google-explicit-constructor): rows of the registry give it as text.

  std::string_view text() const { return text_; }
  const std::vector<Parameter>& parameters() const { return parameters_; }
  bool variadic() const { return variadic_; }

 private:
  std::string_view text_;
  std::vector<Parameter> parameters_;
  bool variadic_ = false;
};

struct Operator {
  enum class Role : uint8_t {
    kComputes,  // Gives an error if any argument holds one. A trailing token is not an argument.
    kCarries,   // Passes values along whatever they are, so errors poison only what reads them.
    kOrders,    // The same, and may follow a tail call because it does nothing at run time.
  };

  std::string_view name;
  Signature signature;
  // Also the verifier, and the source of diagnostics.
  std::function<Checked<Abstract>(Call&)> infer;
  // Called only where `infer` has succeeded. Gives the result's slots (see lowered.h).
  std::function<Values(Lowering&)> lower;
  Role role = Role::kComputes;
};

using Operators = std::vector<Operator>;

}  // namespace fgc
