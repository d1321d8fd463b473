#include "tools/servers/worker.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/frontend/server_slices.h"
#include "compiler/pipeline/pipeline.h"
#include "compiler/training/optimizer.h"
#include "tools/driver/step_program.h"
#include "tools/servers/server.h"
#include "tools/servers/table_memory.h"

namespace fgc::servers {
namespace {

std::vector<std::shared_ptr<ranks::Mailbox>> MailboxesFor(const Setup& setup) {
  if (setup.model.job != nullptr) return {setup.model.job};
  return ranks::ConnectMailboxes(1 + setup.options.servers);
}

}  // namespace

Traffic Traffic::operator-(const Traffic& earlier) const {
  return {bytes_sent - earlier.bytes_sent, bytes_received - earlier.bytes_received, hits - earlier.hits,
          misses - earlier.misses};
}

Traffic Traffic::operator+(const Traffic& more) const { return *this - (Traffic() - more); }

std::optional<double> Traffic::hit_rate() const {
  return hits + misses > 0 ? std::optional(static_cast<double>(hits) / static_cast<double>(hits + misses))
                           : std::nullopt;
}

Worker::Worker(Setup setup)
    : setup_(std::move(setup)),
      mailboxes_(MailboxesFor(setup_)),
      client_(setup_, *mailboxes_[0]),
      caches_(setup_.weights.size()),
      is_trained_(setup_.weights.size()),
      is_looked_up_(setup_.weights.size(), true) {
  for (int64_t server = 0; server + 1 < std::ssize(mailboxes_); ++server) {
    threads_.emplace_back([this, server] {
      ranks::Mailbox& mailbox = *mailboxes_[server + 1];
      if (const Checked<> served = Serve(setup_, server, mailbox); !served.ok()) mailbox.Close(served.failure());
    });
  }
}

Worker::~Worker() { mailboxes_[0]->Close({Code::kRankFailed, "the worker has ended"}); }

std::set<std::string> Worker::weights() const {
  std::set<std::string> names;
  for (const ServedWeight& weight : setup_.weights) names.insert(weight.name);
  return names;
}

Traffic Worker::traffic() const {
  Traffic total{client_.bytes_sent(), client_.bytes_received()};
  for (const std::unique_ptr<EmbeddingCache>& cache : caches_) {
    if (cache != nullptr) total = total + Traffic{.hits = cache->hits(), .misses = cache->misses()};
  }
  return total;
}

size_t Worker::IndexOf(const std::string& weight) const {
  return std::ranges::find(setup_.weights, weight, &ServedWeight::name) - setup_.weights.begin();
}

Checked<ServedProgramParts> Worker::Compile(const Module& module, const ModelOptions& model) {
  constexpr int64_t kLargestWhole = int64_t{1} << 30;
  for (const NamedTensor& written : module.interface.state) {
    if (IndexOf(written.name) == setup_.weights.size()) continue;
    return Diagnostic{Code::kWrongUsage,
                      absl::StrCat("the model writes `", written.name, "` itself, so it cannot lie on a server")}
        .InFile(module.path)
        .Help("leave it out of --on-server");
  }
  const train::ServedModule served = ForWorker(module, weights());
  ServedProgramParts parts;
  for (const auto& [name, is_whole] : served.reads) {
    parts.reads.push_back({IndexOf(name), is_whole});
    const ServedWeight& weight = setup_.weights[IndexOf(name)];
    if (!is_whole || weight.rows() * weight.row_bytes() <= kLargestWhole) continue;
    return Diagnostic{Code::kLimitExceeded,
                      absl::StrCat("every call would fetch all of `", name, "`, which is over 1 GiB")}
        .InFile(module.path)
        .Help(
            "use it only in lookups whose ids come from the inputs; a penalty on the whole table, for one, reads all "
            "of it");
  }
  parts.main = FGC_TRY(fgc::CompileStep(served.module, model));
  parts.ids = FGC_TRY(fgc::CompileStep(served.ids, OnOneCore(model)));
  return parts;
}

Checked<std::unique_ptr<Executable>> Worker::CompileStep(const Module& step, const std::vector<std::string>& pushed,
                                                         const train::Notify& notify) {
  ServedProgramParts parts = FGC_TRY(Compile(step, setup_.model));
  parts.is_step = true;
  for (const std::string& name : pushed) is_trained_[parts.pushes.emplace_back(IndexOf(name))] = true;
  for (size_t i = 0; i < setup_.weights.size(); ++i) {
    const auto read = std::ranges::find(parts.reads, i, &ServedProgramParts::Read::weight);
    const std::string& name = setup_.weights[i].name;
    if (read == parts.reads.end() || read->is_whole) is_looked_up_[i] = false;
    if (read != parts.reads.end() && read->is_whole) {
      notify(absl::StrCat("every step fetches all of `", name,
                          "`, since it is not only looked up by ids that come from the inputs"));
    } else if (is_trained_[i] && !train::ChangesOnlyRows(setup_.optimizer, name)) {
      notify(
          "with these settings each update moves every row of a table, so it takes time in proportion to the table; "
          "lazy-adam, ftrl, adagrad and plain sgd need not");
    }
  }
  return MakeServedProgram(std::move(parts), setup_, client_, caches_);
}

Checked<std::unique_ptr<Executable>> Worker::CompileReader(const Module& module, const ModelOptions& model) {
  return MakeServedProgram(FGC_TRY(Compile(module, model)), setup_, client_, caches_);
}

Checked<> Worker::Open(const std::string& resumed, const NamedTensors& state, const train::Notify& notify) {
  if (setup_.options.cached_rows > 0 && std::ranges::count(is_looked_up_, true) == 0) {
    return Diagnostic{Code::kWrongUsage, "--embedding-cache needs a table on the servers that is only looked up"}.Help(
        "name one with --on-server, or leave the cache out");
  }
  for (size_t i = 0; setup_.options.cached_rows > 0 && i < caches_.size(); ++i) {
    if (is_looked_up_[i]) caches_[i] = FGC_TRY(EmbeddingCache::Create(setup_, i, is_trained_[i], state, client_));
  }
  setup_.model.native.progress(resumed.empty() ? "waiting for the servers to make their slices"
                                               : "waiting for the servers to read their slices");
  const Opened opened = FGC_TRY(client_.Open(is_trained_, resumed));
  if (opened.bytes_in_files > 0 && setup_.options.folder.empty()) {
    notify(
        absl::StrFormat("the servers keep %.1f GB in mapped files, which would not fit in memory; they are in %s, and "
                        "--table-dir names another folder",
                        static_cast<double>(opened.bytes_in_files) / 1e9, DefaultTableFolder()));
  }
  return {};
}

Checked<> Worker::WriteBack() {
  for (const std::unique_ptr<EmbeddingCache>& cache : caches_) {
    if (cache != nullptr) FGC_TRY(cache->WriteBack());
  }
  return {};
}

Checked<NamedTensor> Worker::SaveSlices(const std::string& checkpoint) {
  setup_.model.native.progress("waiting for the servers to save their slices");
  FGC_TRY(WriteBack());
  FGC_TRY(CreateFolder(FolderOfSlices(checkpoint)));
  return ListSlices(FGC_TRY(client_.Save(checkpoint)));
}

Checked<NamedTensors> Worker::Gather(const std::string& folder) {
  constexpr int64_t kBytesAtOnce = 1 << 24;
  FGC_TRY(WriteBack());
  NamedTensors gathered;
  for (size_t i = 0; i < setup_.weights.size(); ++i) {
    const ServedWeight& weight = setup_.weights[i];
    const int64_t most = std::max<int64_t>(1, kBytesAtOnce / weight.row_bytes());
    Tensor whole = FGC_TRY(AllocateTable(weight.dtype, weight.shape, weight.rows() > most ? folder : ""));
    for (int64_t done = 0; done < weight.rows(); done += most) {
      setup_.model.native.progress(absl::StrCat("fetching `", weight.name, "`: ", 100 * done / weight.rows(), "%"));
      Ints rows = Axes(std::min(most, weight.rows() - done));
      for (int64_t& row : rows) row += done;
      const std::shared_ptr<Fetch> fetch = client_.Read(i, rows, weight.row_bytes());
      FGC_TRY(client_.Send(ReplyTo::kFirstWorker));
      FGC_TRY(client_.Await(*fetch));
      std::ranges::copy(fetch->rows, whole.mutable_data() + done * weight.row_bytes());
    }
    gathered.push_back({weight.name, whole});
    if (is_trained_[i]) FGC_TRY(RequireFinite(gathered.back()));
  }
  return gathered;
}

Checked<> Worker::Finish() { return client_.End(); }

}  // namespace fgc::servers
