// The part of a checkpoint that parameter servers write. Beside NAME.ckpt lies a folder NAME.slices, with a checkpoint
// for each server that holds its rows of some tensors. NAME.ckpt is written last and lists those files' checksums, so
// it exists only once all of them do, and cannot be mixed with another run's.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "compiler/frontend/checkpoint.h"
#include "compiler/frontend/opener.h"

namespace fgc {

inline constexpr std::string_view kSlicesName = "fgc.slices";
inline constexpr std::string_view kSlicesSuffix = ".slices";
inline constexpr int64_t kSliceChecksumBytes = 32;

std::string FolderOfSlices(const std::string& checkpoint);
// The folder must exist. Gives the file's checksum.
Checked<std::string> WriteSlice(const std::string& checkpoint, int64_t server, std::span<const NamedTensor> rows,
                                std::string_view key);
// The entry for the main file. `checksums` has those of all the servers, end to end.
NamedTensor ListSlices(std::string_view checksums);

// Reads any checkpoint. What its servers wrote comes first among the tensors, and like every large tensor is left in
// pieces.
Checked<Checkpoint> ReadWithSlices(const File& file, Opener& opener, bool verifies = true);

}  // namespace fgc
