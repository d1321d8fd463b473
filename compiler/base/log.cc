#include "compiler/base/log.h"

#include "spdlog/sinks/stdout_sinks.h"
#include "spdlog/spdlog.h"

namespace fgc {
namespace {

// It stays out of spdlog's global registry, which throws if two loggers have one name.
spdlog::logger& Logger() {
  static const std::shared_ptr<spdlog::logger> logger = [] {
    auto made = std::make_shared<spdlog::logger>("fgc", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern("%l: %v");
    return made;
  }();
  return *logger;
}

}  // namespace

void StartLogging(bool verbose) { Logger().set_level(verbose ? spdlog::level::debug : spdlog::level::info); }
bool IsVerbose() { return Logger().should_log(spdlog::level::debug); }

void LogDetail(std::string_view message) { Logger().debug(message); }
void LogWarning(std::string_view message) { Logger().warn(message); }
void LogError(std::string_view message) { Logger().error(message); }

}  // namespace fgc
