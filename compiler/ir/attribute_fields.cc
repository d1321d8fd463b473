#include "compiler/ir/attribute_fields.h"

#include <algorithm>
#include <concepts>
#include <type_traits>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/ir/core_ops.h"

namespace fgc {
namespace {

enum Presence : uint8_t { kRequired, kOptional };

template <typename Given, typename Attrs>
concept Is = std::same_as<std::remove_const_t<Given>, Attrs>;

// Each calls `field` with every member and its name in the text form. Those names are part of the `.fg` format.
void Fields(Is<NoAttrs> auto& /*attrs*/, auto& /*field*/) {}
void Fields(Is<BroadcastAttrs> auto& attrs, auto& field) {
  field("axes", attrs.axes, kRequired);
  field("filler", attrs.is_filler, kOptional);
}
void Fields(Is<TransposeAttrs> auto& attrs, auto& field) { field("order", attrs.order, kRequired); }
void Fields(Is<SliceAttrs> auto& attrs, auto& field) { field("strides", attrs.strides, kRequired); }
void Fields(Is<WindowAttrs> auto& attrs, auto& field) {
  field("strides", attrs.strides, kRequired);
  field("dilations", attrs.dilations, kRequired);
}
void Fields(Is<AxisAttrs> auto& attrs, auto& field) { field("axis", attrs.axis, kRequired); }
void Fields(Is<ShardAttrs> auto& attrs, auto& field) {
  field("to", attrs.to, kRequired);
  field("from", attrs.from, kRequired);
  field("stores", attrs.stores, kOptional);
  field("reads", attrs.reads, kOptional);
}
void Fields(Is<MarkAttrs> auto& attrs, auto& field) {
  field("port", attrs.port, kRequired);
  field("use", attrs.use, kOptional);
}
void Fields(Is<CompositeAttrs> auto& attrs, auto& field) {
  field("name", attrs.name, kRequired);
  field("axes", attrs.axes, kOptional);
  field("epsilon", attrs.epsilon, kOptional);
}
void Fields(Is<ReduceAttrs> auto& attrs, auto& field) {
  field("with", attrs.combiner, kRequired);
  field("axes", attrs.axes, kRequired);
}
void Fields(Is<ScanAttrs> auto& attrs, auto& field) { field("with", attrs.combiner, kRequired); }
void Fields(Is<SortAttrs> auto& attrs, auto& field) { field("descending", attrs.descending, kRequired); }
void Fields(Is<ContractAttrs> auto& attrs, auto& field) {
  field("lhs", attrs.lhs_labels, kRequired);
  field("rhs", attrs.rhs_labels, kRequired);
  field("accumulator", attrs.accumulator, kRequired);
  field("nibbles", attrs.has_nibbles, kOptional);
  field("softmax", attrs.softmax, kOptional);
  field("streamed", attrs.streamed, kOptional);
  field("panels", attrs.panels, kOptional);
  bool by_library = false;  // Format 1 may say so, but it is the plan that chooses cuBLAS.
  field("library", by_library, kOptional);
}
void Fields(Is<ConvolutionAttrs> auto& attrs, auto& field) {
  field("strides", attrs.strides, kRequired);
  field("dilations", attrs.dilations, kRequired);
  field("groups", attrs.groups, kRequired);
}
void Fields(Is<ScatterAttrs> auto& attrs, auto& field) { field("with", attrs.combiner, kOptional); }
void Fields(Is<CheckAttrs> auto& attrs, auto& field) {
  field("code", attrs.code, kRequired);
  field("message", attrs.message, kRequired);
}
void Fields(Is<PrintAttrs> auto& attrs, auto& field) { field("texts", attrs.texts, kRequired); }
void Fields(Is<CollectiveAttrs> auto& attrs, auto& field) {
  field("kind", attrs.collective.kind, kRequired);
  field("group", attrs.collective.group, kRequired);
  field("with", attrs.collective.combiner, kRequired);
  field("phase", attrs.collective.phase, kOptional);
  field("ticket", attrs.collective.ticket, kOptional);
  field("from", attrs.purpose.producer, kOptional);
  field("delivers", attrs.purpose.delivers, kOptional);
  field("bucket", attrs.purpose.is_bucket, kOptional);
}
void Fields(Is<RecordAttrs> auto& attrs, auto& field) { field("layout", attrs.layout, kRequired); }

// How each type of member is written as a literal, and read back. `Read` is false if the literal is something else.
template <typename T>
struct Text {
  static Literal Write(const T& member) { return {member}; }
  static bool Read(const Literal& literal, T& member) {
    const T* given = literal.As<T>();
    if (given != nullptr) member = *given;
    return given != nullptr;
  }
};

template <>
struct Text<bool> {
  static Literal Write(bool member) { return {member}; }
  static bool Read(const Literal& literal, bool& member) {
    member = literal == Literal{true} || literal == Literal{int64_t{1}};
    return member || literal == Literal{false} || literal == Literal{int64_t{0}};
  }
};

template <typename T>
struct Text<std::vector<T>> {
  static Literal Write(const std::vector<T>& member) {
    Literal::Tuple items;
    for (const T& item : member) items.push_back(Text<T>::Write(item));
    return {std::move(items)};
  }
  static bool Read(const Literal& literal, std::vector<T>& member) {
    const auto* items = literal.As<Literal::Tuple>();
    return items != nullptr &&
           std::ranges::all_of(*items, [&](const Literal& item) { return Text<T>::Read(item, member.emplace_back()); });
  }
};

template <typename T>
struct Text<std::optional<T>> {
  static Literal Write(const std::optional<T>& member) { return Text<T>::Write(*member); }
  static bool Read(const Literal& literal, std::optional<T>& member) {
    return Text<T>::Read(literal, member.emplace());
  }
};

// For an enumeration that is written as a string.
template <typename T, std::optional<T> (*kParse)(std::string_view)>
struct Named {
  static Literal Write(T member) { return {std::string(Name(member))}; }
  static bool Read(const Literal& literal, T& member) {
    const auto* name = literal.As<std::string>();
    const std::optional<T> found = name != nullptr ? kParse(*name) : std::nullopt;
    member = found.value_or(member);
    return found.has_value();
  }
};

template <>
struct Text<OpKind> : Named<OpKind, ParseCoreOp> {};
template <>
struct Text<Collective::Kind> : Named<Collective::Kind, ParseCollectiveKind> {};

template <>
struct Text<Code> {
  static Literal Write(Code member) { return {std::string(Describe(member).id)}; }
  static bool Read(const Literal& literal, Code& member) {
    const auto* id = literal.As<std::string>();
    const auto* found = id != nullptr ? FindCode(*id) : nullptr;
    if (found != nullptr) member = found->code;
    return found != nullptr;
  }
};

template <>
struct Text<Collective::Phase> {
  static Literal Write(Collective::Phase member) { return {static_cast<int64_t>(member)}; }
  static bool Read(const Literal& literal, Collective::Phase& member) {
    using enum Collective::Phase;
    for (const Collective::Phase phase : {kWhole, kStart, kWait}) {
      member = phase;
      if (literal == Write(phase)) return true;
    }
    return false;
  }
};

// The parser numbers origins afresh, so a number in the text cannot be followed.
template <>
struct Text<OriginId> {
  static Literal Write(OriginId member) { return {int64_t{member.index}}; }
  static bool Read(const Literal& literal, OriginId& /*member*/) { return literal.As<int64_t>() != nullptr; }
};

void ForEachField(Is<CoreAttrs> auto& attrs, auto field) {
  std::visit([&](auto& held) { Fields(held, field); }, attrs);
}

}  // namespace

size_t Hash(const CoreAttrs& attrs) {
  size_t hash = attrs.index();
  ForEachField(attrs, [&](std::string_view, const auto& member, Presence) { hash = absl::HashOf(hash, member); });
  return hash;
}

Attributes ToLiterals(const CoreAttrs& attrs) {
  Attributes literals;
  ForEachField(attrs, [&]<typename T>(std::string_view name, const T& member, Presence presence) {
    if (presence == kRequired || member != T{}) literals.emplace(name, Text<T>::Write(member));
  });
  return literals;
}

Checked<CoreAttrs> FromLiterals(OpKind kind, Attributes literals) {
  CoreAttrs attrs = DefaultAttrs(kind);
  std::vector<std::string_view> known;
  std::string problem;
  ForEachField(attrs, [&]<typename T>(std::string_view name, T& member, Presence presence) {
    known.push_back(name);
    const auto given = literals.extract(std::string(name));
    if (given.empty() && presence == kRequired) problem = absl::StrCat("needs the attribute `", name, "`");
    if (!given.empty() && !Text<T>::Read(given.mapped(), member)) {
      problem = absl::StrCat("cannot have that value for its attribute `", name, "`");
    }
  });
  if (!literals.empty()) problem = absl::StrCat("has no attribute `", literals.begin()->first, "`");
  if (problem.empty()) return attrs;
  return Diagnostic{Code::kMalformedFile, absl::StrCat("`", Name(kind), "` ", problem)}.Help(
      known.empty() ? "remove it" : absl::StrCat("it takes `", absl::StrJoin(known, "`, `"), "`; see docs/ir.md"));
}

}  // namespace fgc
