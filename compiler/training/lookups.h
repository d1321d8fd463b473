// Finds the weights that a module only looks rows up in, and works out which rows a call may read before it runs.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "compiler/passes/wrapper.h"

namespace fgc::train {

// A `gather` along the first axis of a weight.
struct RowLookup {
  // Some elements that the ids may be taken from: those of `value`, after these elementwise ops, last first.
  struct Source {
    ValueId value;
    std::vector<OpId> maps;
  };

  OpId gather;
  std::vector<OpId> conversions;  // The casts and annotations between the weight and the gather, in order.
  bool runs_once = false;         // It lies in the entry, outside all branches and loops.
  // All of them can be computed at the start of a call. There are none if the ids are not known by then.
  std::vector<Source> sources;
  bool is_exact = false;  // The one source is the ids themselves.
  int64_t count = 0;      // Of the sources' elements.
};

// The lookups of each weight that has no other use. Nothing is known of the values of the weights in `remote`.
std::map<ValueId, std::vector<RowLookup>> FindLookups(const Module& module, const std::set<ValueId>& remote = {});

// The base of a pass that reads all of a lookup's rows at the start of the call. Inside a loop, a branch or a
// recursion, the lookup then finds its rows among those.
class LookupHoister : public Wrapper {
 protected:
  // The module must be what WithPlaceholders gave for these lookups.
  LookupHoister(const Module& module, const std::map<ValueId, std::vector<RowLookup>>& lookups);

  // Adds two weights for each lookup, by which its ids and rows reach the module's other functions.
  static Module WithPlaceholders(Module module, const std::map<ValueId, std::vector<RowLookup>>& lookups);

  // Makes `inputs` the inner entry's, ahead of the call.
  void BindInputs(const Values& inputs);
  // The ids that the lookup may read, as a vector of `lookup.count`.
  Value HoistIds(const RowLookup& lookup);
  // The lookup will read from `rows`, which has a row for each of those ids.
  void Supply(const RowLookup& lookup, Value ids, Value rows);
  // What the lookup gives, if these are the rows that it reads from the weight itself.
  Value Convert(const RowLookup& lookup, Value rows);

  void Rewrite(OpId id) override;

 private:
  struct Placeholders {
    ValueId table;
    ValueId ids;
    ValueId rows;
    const RowLookup* supplied = nullptr;
  };

  std::vector<ValueId> Captures(FuncId function) override;
  Value Hoist(ValueId value);

  std::map<OpId, Placeholders> placeholders_;  // By gather.
  std::map<ValueId, Value> hoisted_;
};

}  // namespace fgc::train
