// MindIR's values and types, in both of its encodings: the typed one, and that of releases before 1.7.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "compiler/ir/module.h"
#include "proto/mindir.pb.h"

namespace fgc {

Diagnostic DamagedModel(std::string_view cause);

// An input or a weight is known to users by what follows its graph's name.
std::string ShortName(const std::string& name);
std::optional<DType> ToDType(int number);

// A view of `bytes`, which `owner` keeps alive.
Checked<Tensor> ReadTensor(const mindir::Tensor& tensor, DType dtype, std::string_view bytes,
                           std::shared_ptr<const void> owner);
Checked<Literal> ReadLiteral(const mindir::Attribute& attribute, int depth = 0);

// Whether a node's attribute is its result's type, and not one of its operator's.
bool IsAbstract(const mindir::Attribute& attribute);
// Whether it describes a tuple or a list of a fixed length, whose items are its values.
bool IsFixedSequence(const mindir::Attribute& abstract);
Type StatedType(const mindir::Tensor& tensor);
Type StatedType(const mindir::Attribute& abstract);

}  // namespace fgc
