// The sizes past which fgc refuses an input. docs/limits.md explains them to users.
#pragma once

#include <cstdint>

namespace fgc::limits {

inline constexpr int kRank = 32;
inline constexpr int64_t kElements = int64_t{1} << 40;  // Of one tensor.
inline constexpr int kNodes = 2'000'000;
inline constexpr int64_t kTextBytes = int64_t{1} << 31;
inline constexpr int64_t kGraphBytes = int64_t{1} << 31;  // Protocol buffers count bytes in an int.
inline constexpr int kLiteralDepth = 64;
inline constexpr int kRegionDepth = 10'000;
inline constexpr int kValueDepth = 2'000;                    // Of tuples and closures inside one another.
inline constexpr int kValueParts = 100'000;                  // Of one tuple or closure, counted to its leaves.
inline constexpr int kVersionsOnPath = 24;                   // Of one graph, each reached from the one before.
inline constexpr int kBlocks = 200'000;                      // Specialized copies of graphs.
inline constexpr int kRankCombinations = 256;                // Of one operator's operands.
inline constexpr int64_t kEvidenceBytes = int64_t{1} << 27;  // Of the end of a dump or a log.
inline constexpr int64_t kSourceBytes = int64_t{1} << 21;
inline constexpr int kSourceDepth = 1'000;
inline constexpr int64_t kFolderEntries = 200'000;  // Looked at in search of sources and dumps.
inline constexpr int64_t kReplaySteps = 1'000'000;  // Expressions and statements of one replay.
inline constexpr int kReplayItems = 4'096;          // Of one list, string or loop in a replay.
inline constexpr int kUnrolledCopies = 100;         // Of a loop's body, from which there is a warning.
inline constexpr int64_t kDevices = 4'096;
inline constexpr int64_t kRanksInOneProcess = 128;
inline constexpr int64_t kCallDepth = 100'000;
inline constexpr int64_t kDefaultIterations = 100'000'000;

}  // namespace fgc::limits
