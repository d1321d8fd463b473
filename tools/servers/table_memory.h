// Memory for tables, which may be larger than the machine's.
#pragma once

#include <string>

#include "compiler/base/diagnostic.h"
#include "compiler/base/tensor.h"

namespace fgc::servers {

// The memory that each of so many servers may take for its rows. They may all be on one machine or in one process, and
// half is left for all else.
int64_t MemoryOfServer(int64_t servers);
// For files that no folder was named for. /tmp is often in memory itself, so this is $TMPDIR or /var/tmp.
std::string DefaultTableFolder();

// Zeros, in memory if `folder` is empty. Otherwise they lie in a mapped file there, which has no name and so goes with
// the process. The kernel then keeps in memory only the pages that are in use.
Checked<Tensor> AllocateTable(DType dtype, Ints shape, const std::string& folder);
// Tells the kernel not to read ahead of the rows that are looked up.
void ExpectRandomAccess(const Tensor& table, bool is_random);

}  // namespace fgc::servers
