#include "backends/native/manifest.h"

#include "nlohmann/json.hpp"

// NOLINTBEGIN: nlohmann's macros.
namespace fgc {

void to_json(nlohmann::json& json, const Dim& dim) { json = dim.size; }
void from_json(const nlohmann::json& json, Dim& dim) { dim = json.get<int64_t>(); }

void to_json(nlohmann::json& json, const Tensor& tensor) { json = std::pair(tensor.dtype(), tensor.shape()); }
void from_json(const nlohmann::json& json, Tensor& tensor) {
  tensor = Tensor::Elided(json[0].get<DType>(), json[1].get<Ints>());
}
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NamedTensor, name, tensor)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Encodings, complex_inputs, complex_results, list_results)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Interface, state, ranks_of_results, encodings)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Type, dtype, shape, kind)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Input, name, type)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Location, file, line, column)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Origin, location, scope)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Diagnostic, code, message, origin, help)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelTime, description, layer, flops, functions)

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Collective, kind, group, combiner, phase, ticket)

namespace native {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProgramInfo::Exchange, collective, operands, results)

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProgramInfo::Print, texts, values)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProgramInfo, results, exchanges, prints, errors, kernels)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest, library, weights, weight_offsets, inputs, interface, program, path, notes)
// NOLINTEND

// CBOR, because names from a model need not be valid UTF-8.
std::string Encode(const Manifest& manifest) {
  std::string bytes;
  nlohmann::json::to_cbor(manifest, bytes);
  return bytes;
}

Manifest DecodeManifest(std::string_view bytes) { return nlohmann::json::from_cbor(bytes).get<Manifest>(); }

}  // namespace native
}  // namespace fgc
