// Turns the ways in which a process can die into a message and a documented exit status, and leaves no
// temporary file behind.
#pragma once

namespace fgc {

void InstallLastResort();

}  // namespace fgc
