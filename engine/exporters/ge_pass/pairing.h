// Pairs the nodes of two graphs by their structure. Written by streamplan.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <utility>
#include <vector>

namespace streamplan {

// The nodes of both graphs share one numbering: first the planned ones, then GE's, each in its graph's order.
// A cell holds nodes that cannot be told apart yet, equally many from each graph. Cells are split by how many
// neighbours their nodes have in other cells (colour refinement), and nodes that stay alike are paired in order.
// The result is only a proposal: the caller still compares every edge.
class Pairing {
 public:
  Pairing(int planned_count, int node_count)
      : planned_count_(planned_count), cell_of_(node_count, -1), after_(node_count), before_(node_count) {}

  void AddEdge(int source, int target) {
    after_[source].push_back(target);
    before_[target].push_back(source);
  }

  // Puts the nodes in a cell of their own.
  void AddCell(const std::vector<int> &nodes) {
    const int cell = static_cast<int>(cells_.size());
    cells_.emplace_back(nodes.begin(), nodes.end());
    for (const int node : nodes) {
      if (cell_of_[node] >= 0) cells_[cell_of_[node]].erase(node);
      cell_of_[node] = cell;
    }
    pending_.insert({nodes.size(), cell});
  }

  // Returns the planned node for each of GE's that is in a cell.
  std::map<int, int> Solve() {
    std::map<int, int> partner;
    for (int node = 0; node < planned_count_; ++node) {
      Refine();
      if (cell_of_[node] < 0) continue;
      const int other = *cells_[cell_of_[node]].lower_bound(planned_count_);
      if (cells_[cell_of_[node]].size() > 2) AddCell({node, other});
      partner[other] = node;
    }
    return partner;
  }

 private:
  // Small cells go first, which keeps the work on a long chain of like nodes linear.
  void Refine() {
    while (!pending_.empty()) {
      const std::set<int> splitter = cells_[pending_.begin()->second];
      pending_.erase(pending_.begin());
      SplitBy(splitter, after_);
      SplitBy(splitter, before_);
    }
  }

  void SplitBy(const std::set<int> &splitter, const std::vector<std::vector<int>> &neighbours) {
    std::map<int, int> edges;
    for (const int node : splitter) {
      for (const int other : neighbours[node]) {
        if (cell_of_[other] >= 0) ++edges[other];
      }
    }
    std::map<int, std::map<int, std::vector<int>>> parts;  // by cell, then by number of edges
    for (const auto &[node, count] : edges) parts[cell_of_[node]][count].push_back(node);
    for (const auto &[cell, by_count] : parts) {
      // An uneven split means that an edge differs. That may be allowed, so it is for the caller to judge.
      bool is_even = true;
      for (const auto &part : by_count) is_even = is_even && IsEven(part.second);
      if (!is_even) continue;
      size_t moved = 0;
      for (const auto &part : by_count) {
        if (part.second.size() == cells_[cell].size()) break;
        AddCell(part.second);
        moved += part.second.size();
      }
      if (cells_[cell].size() <= moved) pending_.insert({cells_[cell].size(), cell});
    }
  }

  bool IsEven(const std::vector<int> &nodes) const {
    size_t planned = 0;
    for (const int node : nodes) planned += node < planned_count_;
    return 2 * planned == nodes.size();
  }

  int planned_count_;
  std::vector<int> cell_of_;
  std::vector<std::vector<int>> after_, before_;
  std::vector<std::set<int>> cells_;
  std::set<std::pair<size_t, int>> pending_;  // (size, cell)
};

}  // namespace streamplan
