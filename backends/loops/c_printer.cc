#include "backends/loops/c_printer.h"

#include <cmath>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace fgc::loops {
namespace {

using enum OpKind;
using enum Type::Form;

// Such as `f32` or `vf32`, which ends the names of helpers.
std::string Suffix(Type type) { return absl::StrCat(type.is_vector() ? "v" : "", Name(type.dtype)); }

std::string TypeText(Type type) {
  switch (type.form) {
    case kVector:
      return "fgc_" + Suffix(type);
    case kPointer:
      return absl::StrCat("fgc_", Name(type.dtype), "*");
    case kThread:
      return "FgcThread*";
    case kFrame:
      return "FgcFrame*";
    case kVoid:
      return "void";
    case kScalar:
      break;
  }
  return ScalarTypeText(type.dtype);
}

std::string ConstantText(const Tensor& scalar) {
  std::string text = scalar.ElementText(0);
  if (scalar.dtype() == DType::kBool) return absl::StrCat(scalar.Integer(0));
  if (IsHalf(scalar.dtype())) return absl::StrCat(Tensor::View(DType::kU16, {}, scalar.data(), nullptr).Integer(0));
  if (IsUnsigned(scalar.dtype())) return text + "U";
  if (IsInteger(scalar.dtype())) return scalar.Integer(0) == INT64_MIN ? "INT64_MIN" : text;
  const double value = scalar.Real(0);
  if (std::isnan(value)) return R"(__builtin_nanf(""))";
  if (std::isinf(value)) return value > 0 ? "__builtin_inff()" : "-__builtin_inff()";
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return scalar.dtype() == DType::kF32 ? text + "F" : text;
}

// Empty if the op needs a helper.
std::string_view Infix(const Expr& expr) {
  const bool safe_divisor = expr->operands.back().number() > 0;
  switch (expr->op) {
    case kAdd:
      return " + ";
    case kSub:
      return " - ";
    case kMul:
      return " * ";
    case kDiv:
      return IsFloat(expr.type().dtype) || safe_divisor ? " / " : "";
    case kRem:
      return safe_divisor ? " % " : "";
    case kAnd:
      return " & ";
    case kOr:
      return " | ";
    case kXor:
      return " ^ ";
    case kEq:
      return " == ";
    case kNe:
      return " != ";
    case kLt:
      return " < ";
    case kLe:
      return " <= ";
    case kNeg:
    case kAbs:
    case kFloor:
    case kSqrt:
    case kExp:
    case kLog:
    case kSin:
    case kCos:
    case kTanh:
    case kErf:
    case kErfc:
    case kNot:
    case kCast:
    case kPow:
    case kAtan2:
    case kMax:
    case kMin:
    case kShl:
    case kShr:
    case kSelect:
    case FGC_OTHER_TENSOR_OPS:
    case FGC_NON_TENSOR_OPS:
      break;
  }
  return "";
}

std::string Text(const Expr& expr);

// Safe as the operand of any operator.
std::string Atom(const Expr& expr) {
  using enum Expr::Kind;
  const std::string text = Text(expr);
  const bool compound = expr->kind == kApply || expr->kind == kAddress || text[0] == '-' || text.ends_with("!= 0");
  return compound ? "(" + text + ")" : text;
}

std::string CallText(std::string_view function, const std::vector<Expr>& arguments) {
  return absl::StrCat(function, "(",
                      absl::StrJoin(arguments, ", ", [](std::string* out, const Expr& e) { *out += Text(e); }), ")");
}

std::string HelperCall(std::string_view helper, Type type, const std::vector<Expr>& arguments) {
  return CallText(absl::StrCat("fgc_", helper, "_", Suffix(type)), arguments);
}

std::string CastText(const Expr& value, Type to) {
  const Type from = value.type();
  const bool numbers = from.form == to.form && (to.form == kScalar || to.form == kVector);
  if (numbers && IsHalf(from.dtype)) return HelperCall("from", from, {value});
  if (numbers && IsHalf(to.dtype)) return HelperCall("to", to, {value});
  if (numbers && to.dtype == DType::kBool) return Atom(value) + " != 0";
  if (numbers && IsFloat(from.dtype) && !IsFloat(to.dtype)) return HelperCall("to", to, {value});
  if (!to.is_vector()) return absl::StrCat("(", TypeText(to), ")", Atom(value));
  if (from.dtype == DType::kU8 || from.dtype == DType::kI8) {
    return absl::StrCat("__builtin_convertvector(", HelperCall("widen", from, {value}), ", ", TypeText(to), ")");
  }
  return absl::StrCat("__builtin_convertvector(", from.dtype == DType::kBool ? "-" : "", Atom(value), ", ",
                      TypeText(to), ")");
}

std::string ApplyText(const Expr& expr) {
  const std::vector<Expr>& operands = expr->operands;
  const Type type = expr.type();
  if (const std::string_view infix = Infix(expr); !infix.empty()) {
    // Sums of indices are long, and read better without a bracket for each term.
    const bool chain = expr->op == kAdd && operands[0]->kind == Expr::Kind::kApply &&
                       (operands[0]->op == kAdd || operands[0]->op == kMul);
    return absl::StrCat(chain ? Text(operands[0]) : Atom(operands[0]), infix, Atom(operands[1]));
  }
  if (expr->op == kCast) return CastText(operands[0], type);
  if (expr->op == kNeg) return "-" + Atom(operands[0]);
  if (expr->op == kNot) return (type.is_vector() ? "~" : "!") + Atom(operands[0]);
  if (expr->op == kSelect && !type.is_vector()) {
    return absl::StrCat(Atom(operands[0]), " ? ", Atom(operands[1]), " : ", Atom(operands[2]));
  }
  return HelperCall(Name(expr->op), type, operands);
}

std::string ElementText(const Expr& pointer) {
  if (pointer->kind != Expr::Kind::kAddress) return Atom(pointer) + "[0]";
  return absl::StrCat(Atom(pointer->operands[0]), "[", Text(pointer->operands[1]), "]");
}

// Without brackets round the whole; Atom adds those.
std::string Text(const Expr& expr) {
  const std::vector<Expr>& operands = expr->operands;
  // In memory any byte but zero is true, and in a lane all bits are set.
  const std::string_view truth = expr.type() == Type{DType::kBool} ? " != 0" : "";
  switch (expr->kind) {
    case Expr::Kind::kVariable:
      return expr->name;
    case Expr::Kind::kConstant:
      return ConstantText(expr->constant);
    case Expr::Kind::kApply:
      return ApplyText(expr);
    case Expr::Kind::kMultiplyAdd:
      return HelperCall("fma", expr.type(), operands);
    case Expr::Kind::kSplat:
      return HelperCall("splat", expr.type(), operands);
    case Expr::Kind::kLaneNumbers:
      return "fgc_lanes()";
    case Expr::Kind::kLane:
      return absl::StrCat(Atom(operands[0]), "[", Text(operands[1]), "]", truth);
    case Expr::Kind::kAddress:
      return absl::StrCat(Atom(operands[0]), " + ", Atom(operands[1]));
    case Expr::Kind::kLoad:
      return expr.type().is_vector() ? HelperCall("load", expr.type(), operands)
                                     : absl::StrCat(ElementText(operands[0]), truth);
    case Expr::Kind::kCall:
      break;
  }
  return CallText(expr->name, operands);
}

std::string AssignmentText(const Expr& place, const Expr& value) {
  const std::vector<Expr>& parts = place->operands;
  if (place->kind == Expr::Kind::kLoad && place.type().is_vector()) {
    return HelperCall("store", place.type(), {parts[0], parts[1], value});
  }
  if (place->kind == Expr::Kind::kLoad) return absl::StrCat(ElementText(parts[0]), " = ", Text(value));
  if (place->kind != Expr::Kind::kLane) return absl::StrCat(Text(place), " = ", Text(value));
  return absl::StrCat(Atom(parts[0]), "[", Text(parts[1]),
                      "] = ", place.type().dtype == DType::kBool ? "-" + Atom(value) : Text(value));
}

// A comment may hold names from the model, which must not be able to end it.
std::string Harmless(std::string text) {
  for (char& c : text) {
    if (!absl::ascii_isalnum(c) && std::string_view(" .,:+-[]").find(c) == std::string_view::npos) c = '_';
  }
  return text;
}

void PrintBlock(const std::vector<Statement>& block, Language language, int depth, std::string& out);

// Appends whole lines. The statements that have a body fall out of the switch, to print it.
void PrintStatement(const Statement& statement, Language language, int depth, std::string& out) {
  using enum Statement::Kind;
  const std::vector<Expr>& operands = statement.operands;
  const std::string indent(size_t{2} * depth, ' ');
  out += statement.kind == kLabel ? "" : indent;
  switch (statement.kind) {
    case kDeclare:
      return absl::StrAppend(&out, TypeText(operands[0].type()), " ", Text(operands[0]),
                             operands.size() > 1 ? " = " + Text(operands[1]) : "", ";\n");
    case kArray:
      return absl::StrAppend(&out, language == Language::kC ? "_Alignas(64) " : "",
                             TypeText({operands[0].type().dtype}), " ", Text(operands[0]), "[", Text(operands[1]),
                             "];\n");
    case kAssign:
      return absl::StrAppend(&out, AssignmentText(operands[0], operands[1]), ";\n");
    case kEvaluate:
      return absl::StrAppend(&out, Text(operands[0]), ";\n");
    case kLabel:
      return absl::StrAppend(&out, "L", statement.number, ":;\n");
    case kGoto:
      return absl::StrAppend(&out, "goto L", statement.number, ";\n");
    case kReturn:
      return absl::StrAppend(&out, "return ", Text(operands[0]), ";\n");
    case kComment:
      return absl::StrAppend(&out, "/* ", Harmless(statement.text), " */\n");
    case kFor: {
      const std::string variable = Text(operands[0]);
      if (statement.number > 0) {
        absl::StrAppend(&out, language == Language::kC ? "#pragma GCC unroll " : "#pragma unroll ", statement.number,
                        "\n", indent);
      }
      absl::StrAppend(&out, "for (int64_t ", variable, " = ", Text(operands[1]), "; ", variable, " < ",
                      Text(operands[2]), "; ", variable, " += ", Text(operands[3]), ") ");
      break;
    }
    case kWhile:
      absl::StrAppend(&out, "while (", Text(operands[0]), ") ");
      break;
    case kIf:
      if (!operands[0].number()) absl::StrAppend(&out, "if (", Text(operands[0]), ") ");
      break;
  }
  PrintBlock(statement.body, language, depth, out);
  if (!statement.otherwise.empty()) {
    out += " else ";
    PrintBlock(statement.otherwise, language, depth, out);
  }
  out += "\n";
}

void PrintBlock(const std::vector<Statement>& block, Language language, int depth, std::string& out) {
  out += "{\n";
  for (const Statement& statement : block) PrintStatement(statement, language, depth + 1, out);
  absl::StrAppend(&out, std::string(size_t{2} * depth, ' '), "}");
}

}  // namespace

std::string ScalarTypeText(DType dtype) {
  if (dtype == DType::kF32) return "float";
  if (dtype == DType::kF64) return "double";
  return absl::StrCat(IsInteger(dtype) && !IsUnsigned(dtype) ? "int" : "uint", 8 * ByteSize(dtype), "_t");
}

// CUDA's pointers are not restricted, since other threads write through them between barriers.
CFunction PrintC(const Function& function, Language language) {
  const auto parameter = [&](std::string* out, const Expr& variable) {
    absl::StrAppend(out, TypeText(variable.type()),
                    variable.type().form == kPointer && language == Language::kC ? " restrict " : " ", Text(variable));
  };
  CFunction printed{TypeText(function.result), absl::StrCat("(", function.parameters.empty() ? "void" : "",
                                                            absl::StrJoin(function.parameters, ", ", parameter), ")")};
  PrintBlock(function.body, language, 0, printed.body);
  return printed;
}

}  // namespace fgc::loops
