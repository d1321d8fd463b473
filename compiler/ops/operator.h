// A MindSpore primitive, defined once: how to read its arguments, its shape rule, and its lowering to the core.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/base/limits.h"
#include "compiler/ir/abstract.h"
#include "compiler/ir/builder.h"

namespace fgc {

class Call;
class Lowering;

struct Parameter {
  std::string name;
  Abstract fallback;  // Nothing, if the argument is required.
  std::string kind;
  int least_rank = 0;
  int most_rank = limits::kRank;
  bool by_reference = false;
};

// Written as in Python: `&x: float[2..4], w: x[1], axis=-1, *rest`. An argument is the operand at its position, or else
// the attribute of its name, because releases move arguments from one to the other.
//
//   &x        the operator writes it, or gives a view of it
//   *rest     a tuple of all the remaining operands
//   : value   a tensor or a number
//   : tensor  also `float`, `int`, `bool`, `numeric` (not bool), or the name of the argument whose dtype it shares
//   [2..4]    its rank; also [2..] and [2]
class Signature {
 public:
  Signature(const char* text);  // NOLINT(google-explicit-constructor): rows of the registry give it as text.

  const std::string& text() const { return text_; }
  // The same, with its first argument taken by reference.
  Signature Referring() const { return ("&" + text_).c_str(); }
  const std::vector<Parameter>& parameters() const { return parameters_; }
  bool variadic() const { return variadic_; }

 private:
  std::string text_;
  std::vector<Parameter> parameters_;
  bool variadic_ = false;
};

struct Operator {
  enum class Role : uint8_t {
    kComputes,  // Gives an error if any argument holds one. A trailing token is not an argument.
    kDraws,     // The same, and advances the random generator.
    kUpdates,   // Gives the next contents of its first argument. With a token it writes them, and is that argument.
    kViews,     // Only moves the elements of its first argument, and shares their storage.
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

  bool carries() const { return role == Role::kCarries || role == Role::kOrders; }
};

using Operators = std::vector<Operator>;

}  // namespace fgc
