// One rank of a job that mpi_test.py starts. It prints what goes wrong, and then its share of the cores.
#include <chrono>
#include <iostream>
#include <thread>

#include "backends/ranks/mpi.h"

namespace fgc::ranks {
namespace {

// Every message here is several times this size, so it is sent in pieces, as tensors of gigabytes are.
constexpr int64_t kMostItems = 30'001;
constexpr int64_t kItems = 100'003;

void Expect(bool holds, const char* what) {
  if (!holds) std::cout << "failed: " << what << "\n";
}

std::byte Sent(int64_t from, int64_t to, int64_t at) { return static_cast<std::byte>((7 * from + 3 * to + at) % 251); }

void CheckMoves(Job& job, const Ints& peers) {
  std::vector<std::byte> sent;
  std::vector<std::byte> gathered;
  std::vector<std::byte> swapped;
  for (const int64_t peer : peers) {
    for (int64_t at = 0; at < kItems; ++at) {
      sent.push_back(Sent(job.rank(), peer, at));
      gathered.push_back(Sent(peer, 0, at));
      swapped.push_back(Sent(peer, job.rank(), at));
    }
  }
  std::vector<std::byte> received(sent.size());
  Expect(job.AllGather(peers, sent.data(), received.data(), kItems).ok() && received == gathered, "a gather");
  Expect(job.AllToAll(peers, sent.data(), received.data(), kItems).ok() && received == swapped, "an all-to-all");
}

void CheckSum(Job& job, const Ints& peers, int64_t ticket) {
  Tensor values = Tensor::Zeros(DType::kF32, {kItems});
  for (int64_t at = 0; at < kItems; ++at) values.SetInteger(at, at + 1);
  const auto is_summed = [&] {
    for (int64_t at = 0; at < kItems; ++at) {
      if (values.Integer(at) != (at + 1) * job.size()) return false;
    }
    return true;
  };
  Expect(job.StartSum(peers, values, ticket).ok(), "the start of a sum");
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!is_summed() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  Expect(is_summed(), "a sum that nothing waits for");
  Expect(job.Wait(ticket).ok() && is_summed(), "a sum");
}

}  // namespace
}  // namespace fgc::ranks

int main() {  // NOLINT(bugprone-exception-escape): an escape fails the test.
  namespace ranks = fgc::ranks;
  const std::optional<ranks::Launch> launch = ranks::FindLaunch();
  if (!launch) return 1;
  fgc::Checked<std::shared_ptr<ranks::Job>> joined = ranks::Job::Join(*launch, ranks::kMostItems);
  if (!joined.ok()) return 1;
  ranks::Job& job = **joined;
  const fgc::Ints peers = fgc::Axes(job.size());
  ranks::CheckMoves(job, peers);
  for (const int64_t ticket : {-1, 0, 1}) ranks::CheckSum(job, peers, ticket);
  std::cout << "cores: " << job.cores() << "\n";
  job.Finish();
  return 0;
}
