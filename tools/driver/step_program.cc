#include "tools/driver/step_program.h"

#include "compiler/pipeline/pipeline.h"
#include "tools/driver/sharding.h"

namespace fgc {

Checked<std::unique_ptr<Executable>> CompileStep(const Module& module, const ModelOptions& options) {
  Module core = RemoveComposites(module);
  // The state's first contents are left out. Otherwise the cache would keep a copy for every checkpoint that a run
  // starts from.
  for (NamedTensor& item : core.interface.state) item.tensor = Tensor::Zeros(item.tensor.dtype(), {0});
  return FGC_TRY(options.shard.devices > 1 ? MakeShardedModel(core, options) : MakeModel(std::move(core), options))
      .executable;
}

ModelOptions OnOneCore(const ModelOptions& model) {
  ModelOptions options{.source = {.key_file = model.source.key_file}, .run = {.threads = 1}};
  options.native.cache_folder = model.native.cache_folder;
  options.native.code.compiler = model.engine == Engine::kHost ? model.native.code.compiler : "";
  if (model.engine == Engine::kHost) options.native.code.target = model.native.code.target;
  return options;
}

}  // namespace fgc
