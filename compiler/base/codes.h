// The catalogue of diagnostics. One table feeds messages, `fgc explain` and the tests of the examples.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace fgc {

enum class Code : uint8_t {
  kUnreadableFile,
  kMalformedFile,
  kSyntaxError,
  kLimitExceeded,
  kUnwritableFile,
  kCompilerUnavailable,
  kWrongUsage,
  kWrongKey,
  kWrongProcessor,
  kDeviceUnavailable,
  kUnsupportedPrimitive,
  kUnsupportedFeature,
  kBadArgument,
  kBadCall,
  kMeaningNotInFile,
  kUndefinedName,
  kNoSuchAttribute,
  kUnsupportedStatement,
  kNoSuchItem,
  kPythonException,
  kNoKernel,
  kBroadcastMismatch,
  kRankMismatch,
  kContractionMismatch,
  kReshapeMismatch,
  kAxisOutOfRange,
  kExtentMismatch,
  kIndexOutOfRange,
  kAmbiguousCondition,
  kDTypeMismatch,
  kDivisionByZero,
  kNotFinite,
  kJoinMismatch,
  kUnknownRank,
  kUnknownExtent,
  kRunTimeShape,
  kEndlessRecursion,
  kUnboundedSpecialization,
  kCallTooDeep,
  kTooManyIterations,
  kDepthLimit,
  kInputCount,
  kInputShape,
  kInputDType,
  kOutOfMemory,
  kWeightsMismatch,
  kBadData,
  kInvalidStrategy,
  kRankFailed,
  kMindSporeBug,
  kOverBudget,
  kStoredTypeDiffers,
  kStaleDump,
  kConstantMutated,
  kUnrolledLoop,
  kHalfPrecisionRange,
  kUnusedInput,
  kUnusedWeight,
  kFloat64Promotion,
  kBranchCouldSelect,
  kOuterBroadcast,
  kTrainingMode,
  kDoubleSoftmax,
  kSoftmaxOfOne,
  kWastefulSharding,
  kUnorderedRead,
  kInputConstraint,
  kWeightsAdapted,
  kDataDependentControl,
  kPartialEvidence,
  kPrecisionError,
};

enum class Severity : uint8_t { kError, kWarning, kNote };

struct CodeInfo {
  Code code;
  std::string_view id;  // Its letter gives the severity.
  std::string_view name;
  std::string_view kind;
  std::string_view explanation;
  std::string_view command;  // Raises the diagnostic when the file that it calls `example.*` holds the example.
  std::string_view example;

  Severity severity() const;
  std::string_view example_file() const;
  // Errors of kind `file` are about the surroundings; the rest are about the model or its inputs.
  bool blames_model() const { return kind != "file"; }
};

std::span<const CodeInfo> AllCodes();
const CodeInfo& Describe(Code code);
// Accepts an id or a name, in either case.
const CodeInfo* FindCode(std::string_view id_or_name);

}  // namespace fgc
