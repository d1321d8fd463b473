// fgc serve: answer the Python module until it closes the pipe. That is its only user, and always of the same build.
//
// A request is a line with a verb and two lengths, and then so many bytes of graph IR and of elements. A reply is a
// line of JSON, and then the elements of any tensors that it lists.
#include <iostream>
#include <string>

#include "compiler/primitives/registry.h"
#include "compiler/primitives/traits.h"
#include "nlohmann/json.hpp"
#include "tools/driver/fragments.h"
#include "tools/fgc/commands.h"

namespace fgc {
namespace {

struct ServeInvocation {
  Format format = Format::kJson;
};

Json DescribeOperators() {
  Json operators = Json::object();
  for (const Operator& definition : AllOperators()) {
    Json& entry = operators[std::string(definition.name)];
    entry = {{"parameters", Json::array()},
             {"references", Json::array()},
             {"updates", definition.role == Operator::Role::kUpdates},
             {"views", definition.role == Operator::Role::kViews},
             {"carries", definition.carries()},
             {"draws", definition.draws},
             {"is_expensive", HasTrait(definition.name, PrimitiveTrait::kExpensive) ||
                                  HasTrait(definition.name, PrimitiveTrait::kConvolution)}};
    for (const Parameter& parameter : definition.signature.parameters()) {
      if (parameter.by_reference) entry["references"].push_back(entry["parameters"].size());
      entry["parameters"].push_back(parameter.name);
    }
  }
  return {{"operators", std::move(operators)}};
}

// A tuple is a list. A tensor has null for each extent that depends on its operands' values, and all else is null.
Json Describe(const Abstract& value) {
  Json items = Json::array();
  if (value.is(Abstract::Kind::kTuple)) {
    for (const Abstract& item : value.items()) items.push_back(Describe(item));
    return items;
  }
  if (!value.is(Abstract::Kind::kTensor)) return nullptr;
  for (const Extent& extent : value.shape()) {
    const std::optional<int64_t> known = extent.constant();
    items.push_back(known ? Json(*known) : Json());
  }
  return {{"dtype", Name(value.dtype())}, {"shape", std::move(items)}};
}

std::string Read(size_t count) {
  std::string bytes(count, '\0');
  std::cin.read(bytes.data(), static_cast<std::streamsize>(count));
  return bytes;
}

void Reply(const Json& report, const std::vector<Tensor>& tensors = {}) {
  std::cout << report.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
  for (const Tensor& tensor : tensors) std::cout << tensor.bytes();
  std::cout.flush();
}

int ExecuteServe(const ServeInvocation& /*invocation*/) {
  FragmentInterpreter interpreter;
  Reply(DescribeOperators());
  std::string verb;
  for (size_t text_bytes = 0, element_bytes = 0; (std::cin >> verb >> text_bytes >> element_bytes).ignore();) {
    const std::string text = Read(text_bytes);
    const std::string elements = Read(element_bytes);
    if (!std::cin) break;
    Diagnostics diagnostics;
    if (verb == "infer") {
      if (const auto result = InferFragment(text, diagnostics)) Reply({{"result", Describe(*result)}});
    } else if (const auto tensors = interpreter.Run(text, elements, diagnostics)) {
      Json types = Json::array();
      for (const Tensor& tensor : *tensors) types.push_back({Name(tensor.dtype()), tensor.shape()});
      Reply({{"tensors", std::move(types)}}, *tensors);
    }
    if (!diagnostics.empty()) Reply({{"diagnostics", ToJson(diagnostics)}});
  }
  return kDone;
}

}  // namespace

Command ServeCommand() {
  Command command("serve", "", "");
  command.Bind(ExecuteServe);
  return command;
}

}  // namespace fgc
