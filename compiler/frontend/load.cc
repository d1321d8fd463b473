#include "compiler/frontend/load.h"

#include <array>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "compiler/base/decoding.h"
#include "compiler/frontend/dump.h"
#include "compiler/frontend/log_text.h"
#include "compiler/frontend/mindir.h"
#include "compiler/ir/parser.h"
#include "compiler/ir/verifier.h"
#include "compiler/passes/aliases.h"

namespace fgc {
namespace {

constexpr std::string_view kExportHelp = R"(give the file that mindspore.export(..., file_format="MINDIR") writes)";

// Files that people pass by mistake.
struct Lookalike {
  std::string_view start;
  std::string_view what;
  std::string_view help = kExportHelp;
};

constexpr auto kLookalikes = std::to_array<Lookalike>({
    {"PK", "a zip archive, such as NumPy inputs or a PyTorch model", "name the model first and its inputs after it"},
    {"\x93NUMPY", "a NumPy array", "name the model first and its inputs after it"},
    {"\x1F\x8B", "compressed with gzip", "unpack it first"},
    {"version https://git-lfs", "a Git LFS pointer", "run `git lfs pull` to fetch the model itself"},
    {"\xFF\xFE", "text in UTF-16", "save it as UTF-8"},
    {"\xFE\xFF", "text in UTF-16", "save it as UTF-8"},
    {"<", "a web page or XML", "the download may have failed; fetch the model again"},
    {"\x08", "probably an ONNX model, or one from MindSpore 1.0"},
});

// A model opens with its format's version and its producer's name. A checkpoint opens with the same tag as the first.
bool LooksLikeMindir(std::string_view bytes) {
  constexpr size_t kLongestVersion = 16;
  if (bytes.size() < 2 || bytes[0] != '\x0A' || static_cast<uint8_t>(bytes[1]) > kLongestVersion) return false;
  const size_t producer = 2 + bytes[1];
  return bytes.size() <= producer || (bytes[producer] == '\x12' && bytes[2] != '\x0A');
}

// Says what the file seems to be instead.
Diagnostic NotAModel(const MappedFile& file, const DecodedText& as_log) {
  const auto malformed = [&](std::string message, std::string_view help) -> Diagnostic {
    return Diagnostic{Code::kMalformedFile, std::move(message)}.InFile(file.path()).Help(std::string(help));
  };
  if (file.bytes().empty()) return malformed("the file is empty", "copy or export the model again");
  if (file.path().ends_with(".ckpt") || file.path().ends_with(".safetensors")) {
    return malformed("this is a checkpoint, which holds weights but no graph",
                     "give a model, and pass this file with --weights");
  }
  for (const Lookalike& kind : kLookalikes) {
    if (file.bytes().starts_with(kind.start)) {
      return malformed(absl::StrCat("this is not a model that fgc reads: it is ", kind.what), kind.help);
    }
  }
  Diagnostic error = malformed("this is not a MindIR model, text IR, a dump, or the log of a failure", kExportHelp);
  if (as_log.note) {
    error.labels.push_back({absl::StrCat(as_log.note->message, "; if it is a log, ", as_log.note->help)});
  }
  return error;
}

}  // namespace

bool LooksLikeModel(std::string_view bytes) {
  return LooksLikeText(WithoutByteOrderMark(bytes)) || LooksLikeMindir(bytes);
}

Checked<Module> LoadModule(const std::string& path, Opener& opener) {
  const File file = FGC_TRY(opener.Open(path));
  if (!LooksLikeModel(file->bytes())) {
    const DecodedText log = DecodeLogFile(*file);
    if (!LooksLikeDump(log.text)) return NotAModel(*file, log);
    return FGC_TRY(ReadDump(log.text, path)).module;
  }
  const std::string_view text = WithoutByteOrderMark(file->bytes());
  Module module = FGC_TRY(LooksLikeText(text) ? Parse(text, path) : ReadMindir(file, opener));
  FGC_TRY(Verify(module));
  if (module.dialect == Dialect::kGraph) CopyWrittenConstants(module);
  return module;
}

}  // namespace fgc
