// A MindSpore primitive, defined once: how to read its arguments, its shape rule, and its lowering to the core.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/base/limits.h"
#include "compiler/ir/abstract.h"
#include "compiler/ir/builder.h"

namespace fgc {

class Call;
class LoweringCall;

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
  explicit Signature(const char* text);

  const std::string& text() const { return text_; }
  // The same, with its first argument taken by reference.
  Signature WithFirstByReference() const;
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
    kUpdates,   // Gives the next contents of its first argument. With a token it writes them, and is that argument.
    kViews,     // Only moves the elements of its first argument, and shares their storage.
    kCarries,   // Passes values along unread, so an error in one argument affects only what later reads it.
    kOrders,    // The same, and may follow a tail call because it does nothing at run time.
  };

  // The shape rule. It is also the verifier, and the source of diagnostics.
  using InferRule = std::function<Checked<Abstract>(Call&)>;
  // Called only where the shape rule has succeeded. Gives the result's slots (see value_lowering.h).
  using LowerRule = std::function<Values(LoweringCall&)>;

  std::string_view name;
  Signature signature;
  InferRule infer;
  LowerRule lower;
  Role role;
  bool draws = false;          // Whether it uses the random generator.
  bool takes_complex = false;  // If not, it never meets a complex tensor or dtype. One that carries values always may.

  Operator(std::string_view name, const char* signature, InferRule infer, LowerRule lower, Role role = Role::kComputes);
  // These are out of line, or each file that uses the type would compile them again.
  Operator(const Operator& other);
  Operator(Operator&& other) noexcept;
  Operator& operator=(const Operator& other);
  Operator& operator=(Operator&& other) noexcept;
  ~Operator();

  bool carries() const { return role == Role::kCarries || role == Role::kOrders; }
};

using Operators = std::vector<Operator>;

}  // namespace fgc
