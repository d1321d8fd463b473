#include "backends/package/typed_function.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "backends/loops/c_printer.h"
#include "backends/package/c_text.h"

namespace fgc::package {
namespace {

constexpr std::string_view kDeclaration =
    R"(/* Calls the model. A result of fixed shape is copied to its buffer, and any other is described as $0_call does it.
 * A result that is not wanted may be NULL.
 *
$2 */
$1;)";

constexpr std::string_view kDefinition = R"(
$1 {
  FgcTensor results[$4 + 1];
  if ($0_call(instance, $2, $3, results, $4, error)) return 1;
$5  return 0;
}
)";

constexpr std::string_view kExample = R"(/* Calls the model once, on zeros. Build and run it with
 *   cc example.c lib$0.a -lm -pthread -o example && ./example $0.weights */
#include <stdio.h>

#include "$0.h"

$1
int main(int argc, char** argv) {
  FgcError error;
  FgcModel* model = $0_open(argc > 1 ? argv[1] : "$0.weights", &error);
  FgcModelInstance* instance = model ? $0_create(model, NULL, &error) : NULL;
  const int failed = !instance || $0_run($2);
  if (failed) {
    fprintf(stderr, "error[%s]: %s\n", error.code, error.message);
  } else {
    printf("ran on %s\n", $0_cpu(model));
$3  }
  $0_destroy(instance);
  $0_close(model);
  return failed;
}
)";

class TypedFunctionWriter {
 public:
  // A scalar is passed by value, a tensor as a pointer followed by its dynamic extents, and one of unknown rank as an
  // FgcTensor. The name is made unique, and such that it cannot be taken for an extent's.
  void AddInput(const std::string& given_name, const Type& type) {
    std::string name = "in_" + Identifier(given_name);
    while (name.find("_extent") != std::string::npos || !names_.insert(name).second) {
      name = absl::StrCat("in_", serial_++);
    }
    const std::string element = loops::ScalarTypeText(type.dtype);
    Document(name, type);
    int64_t size = 1;
    if (type.kind == Type::Kind::kUnranked) {
      Add("FgcTensor " + name,
          absl::StrCat("(FgcTensor){", DTypeConstant(type.dtype), ", 2, (const int64_t[]){1, 1}, ", name, "}"));
      tensors_.push_back(name);
    } else {
      Add(absl::StrCat(type.rank() == 0 ? element : "const " + element + "*", " ", name),
          type.rank() == 0 ? name + "[0]" : name);
      std::vector<std::string> extents;
      for (const Dim dim : type.shape) {
        extents.push_back(dim.is_static() ? absl::StrCat(dim.size) : absl::StrCat(name, "_extent", extents.size()));
        if (dim.is_static()) {
          size *= dim.size;
        } else {
          Add("int64_t " + extents.back(), "1");
        }
      }
      tensors_.push_back(absl::StrCat("{", DTypeConstant(type.dtype), ", ", type.rank(), ", ",
                                      ArrayLiteral("int64_t", extents), type.rank() == 0 ? ", &" : ", ", name, "}"));
    }
    AddBuffer(element, name, size);
  }

  void AddResult(const Type& type) {
    const int64_t which = results_++;
    const std::string name = absl::StrCat("out_", which);
    Document(name, type);
    const std::optional<int64_t> size = type.kind == Type::Kind::kTensor ? StaticSize(type.shape) : std::nullopt;
    const std::string element = size ? loops::ScalarTypeText(type.dtype) : "FgcTensor";
    Add(absl::StrCat(element, "* ", name), name);
    AddBuffer(element, name, size.value_or(1));
    if (!size) {
      absl::SubstituteAndAppend(&copies_, "  if ($0) *$0 = results[$1];\n", name, which);
      absl::SubstituteAndAppend(&prints_, "    printf(\"$0 has %d axes\\n\", (int)$0->rank);\n", name);
    } else if (*size > 0) {
      absl::SubstituteAndAppend(&copies_, "  if ($0) memmove($0, results[$1].data, $2);\n", name, which,
                                *size * ByteSize(type.dtype));
      absl::SubstituteAndAppend(&prints_, "    printf(\"$0[0] = %g\\n\", (double)$0[0]);\n", name);
    }
  }

  TypedFunction Finish(const std::string& name) {
    Add("FgcError* error", "&error");
    const std::string head = absl::StrCat("int ", name, "_run(", absl::StrJoin(parameters_, ", "), ")");
    return {absl::Substitute(kDeclaration, name, head, comments_),
            absl::Substitute(kDefinition, name, head, ArrayLiteral("FgcTensor", tensors_), tensors_.size(), results_,
                             copies_),
            absl::Substitute(kExample, name, buffers_, absl::StrJoin(arguments_, ", "), prints_)};
  }

 private:
  void Add(std::string parameter, std::string example_argument) {
    parameters_.push_back(std::move(parameter));
    arguments_.push_back(std::move(example_argument));
  }
  void Document(const std::string& name, const Type& type) {
    absl::StrAppend(&comments_, " *   ", name, ": ", type.Text(), "\n");
  }
  void AddBuffer(const std::string& element, const std::string& name, int64_t size) {
    absl::StrAppend(&buffers_, "static ", element, " ", name, "[", std::max<int64_t>(size, 1), "];\n");
  }

  std::vector<std::string> parameters_{"FgcModelInstance* instance"};
  std::vector<std::string> arguments_{"instance"};
  std::vector<std::string> tensors_;
  std::set<std::string> names_;
  int serial_ = 0;
  int64_t results_ = 0;
  std::string comments_;
  std::string copies_;
  std::string buffers_;
  std::string prints_;
};

}  // namespace

TypedFunction WriteTypedFunction(const Contents& contents) {
  TypedFunctionWriter writer;
  for (const auto& [name, type] : contents.inputs) writer.AddInput(name, type);
  for (const Type& type : contents.results()) writer.AddResult(type);
  return writer.Finish(contents.name);
}

}  // namespace fgc::package
