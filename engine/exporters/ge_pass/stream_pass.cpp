// A GE custom stream pass, written by streamplan. It gives each node the stream in assignment.inc.
// It first checks that the graph is the planned one, and fails the compilation if not.
// GE numbers the nodes that it generates anew in each compilation, so those are recognised by their edges.
// With STREAMPLAN_SKIP_OTHER_GRAPHS=1 it leaves any other graph as it is.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "pairing.h"
#include "register/register_custom_pass.h"

namespace {

struct PlannedNode {
  const char *name;
  const char *type;  // Empty if it is not known.
  int stream;
  bool is_numbered;  // Its name holds one of GE's counters, so the same name may now be another node's.
  bool may_be_absent;  // GE adds it after this pass, so only the final dump has it.
};

struct PlannedEdge {
  int source;
  int target;
  bool may_be_absent;  // It carries no data, and may stem from a later stage or from the profile.
};

// Defines kNodes, kEdges and kSubgraphs. Each ends in an entry that marks its end.
#include "assignment.inc"

constexpr int kNodeCount = sizeof(kNodes) / sizeof(kNodes[0]) - 1;
constexpr int64_t kNoStream = -1;

struct Node {
  ge::GNode node;
  std::string name, type;
  int planned;  // Its position in kNodes.
};

using Edges = std::set<std::pair<int, int>>;

std::string Text(const ge::AscendString &text) { return text.GetString() == nullptr ? "" : text.GetString(); }

template <typename Named>
std::string NameOf(const Named &named) {
  ge::AscendString name;
  (void)named.GetName(name);
  return Text(name);
}

std::string TypeOf(const ge::GNode &node) {
  ge::AscendString type;
  (void)node.GetType(type);
  return Text(type);
}

std::string Quoted(const std::string &text) {
  std::string quoted = "\"";
  for (const char c : text) {
    char escaped[8];
    (void)std::snprintf(escaped, sizeof(escaped), "\\x%02x", static_cast<unsigned char>(c));
    quoted += static_cast<unsigned char>(c) < 0x20 || c == '"' ? std::string(escaped) : std::string(1, c);
  }
  return quoted + "\"";
}

std::string EdgeName(int source, int target) {
  return "the edge " + Quoted(kNodes[source].name) + " -> " + Quoted(kNodes[target].name);
}

// A dump's events are not among its planned ops.
bool IsEvent(const std::string &type) {
  return type == "Send" || type == "Recv" || type == "SendNotify" || type == "RecvNotify";
}

bool IsSubgraph(const ge::Graph &graph) {
  const std::string name = NameOf(graph);
  for (const char *const *known = kSubgraphs; *known != nullptr; ++known) {
    if (name == *known) return true;
  }
  for (ge::GNode &node : graph.GetDirectNode()) {
    if (node.HasAttr(ge::AscendString("_parent_node_index"))) return true;
  }
  return false;
}

std::vector<ge::GNodePtr> Successors(const ge::GNode &node) {
  std::vector<ge::GNodePtr> successors = node.GetOutControlNodes();
  for (size_t port = 0; port < node.GetOutputsSize(); ++port) {
    for (const auto &reader : node.GetOutDataNodesAndPortIndexs(static_cast<int32_t>(port))) {
      successors.push_back(reader.first);
    }
  }
  return successors;
}

std::vector<Node> NodesOf(const ge::Graph &graph) {
  std::set<std::string> planned_types;
  for (int at = 0; at < kNodeCount; ++at) planned_types.insert(kNodes[at].type);
  std::vector<Node> nodes;
  for (const ge::GNode &node : graph.GetDirectNode()) {
    const std::string type = TypeOf(node);
    if (!IsEvent(type) || planned_types.count(type) != 0) nodes.push_back({node, NameOf(node), type, -1});
  }
  return nodes;
}

// Returns the edges between the nodes, as positions among them.
Edges EdgesOf(const std::vector<Node> &nodes) {
  std::map<std::string, int> position;
  for (size_t at = 0; at < nodes.size(); ++at) position[nodes[at].name] = static_cast<int>(at);
  Edges edges;
  for (size_t at = 0; at < nodes.size(); ++at) {
    for (const ge::GNodePtr &next : Successors(nodes[at].node)) {
      const auto found = next == nullptr ? position.end() : position.find(NameOf(*next));
      if (found != position.end()) edges.insert({static_cast<int>(at), found->second});
    }
  }
  return edges;
}

// Returns the name with each number, which may be negative, as "#".
std::string Stem(const std::string &name) {
  std::string stem;
  for (const char c : name) {
    if (c < '0' || c > '9') {
      stem += c;
      continue;
    }
    if (!stem.empty() && stem.back() == '-') stem.pop_back();
    if (stem.empty() || stem.back() != '#') stem += '#';
  }
  return stem;
}

// Nodes of one type whose names differ only in their numbers, as positions in kNodes and among GE's nodes.
struct Alike {
  std::vector<int> planned, given;
};

std::string CountDifference(const Alike &alike, const std::vector<Node> &nodes) {
  if (alike.planned.empty()) return "the node " + Quoted(nodes[alike.given[0]].name) + " was not planned";
  const std::string name = Quoted(kNodes[alike.planned[0]].name);
  if (alike.given.empty()) return "the node " + name + " is missing";
  return "the number of nodes like " + name + " is " + std::to_string(alike.given.size()) + ", not " +
         std::to_string(alike.planned.size());
}

// Sets each node's `planned`. This and CompareEdges return the first difference from the planned graph, or nothing.
std::string MatchNodes(std::vector<Node> &nodes, const Edges &edges) {
  streamplan::Pairing pairing(kNodeCount, kNodeCount + static_cast<int>(nodes.size()));
  std::map<std::string, int> named;
  std::vector<bool> is_found(kNodeCount);
  for (int at = 0; at < kNodeCount; ++at) {
    if (!kNodes[at].is_numbered) named[kNodes[at].name] = at;
  }
  std::map<std::pair<std::string, std::string>, Alike> rest;
  for (int at = 0; at < static_cast<int>(nodes.size()); ++at) {
    const Node &one = nodes[at];
    const auto found = named.find(one.name);
    if (found == named.end()) {
      rest[{Stem(one.name), one.type}].given.push_back(at);
      continue;
    }
    const std::string planned_type = kNodes[found->second].type;
    if (!planned_type.empty() && planned_type != one.type) {
      return "the node " + Quoted(one.name) + " has the type " + Quoted(one.type) + ", not " + Quoted(planned_type);
    }
    pairing.AddCell({found->second, kNodeCount + at});
    is_found[found->second] = true;
    named.erase(found);
  }
  for (int at = 0; at < kNodeCount; ++at) {
    if (is_found[at]) continue;
    const auto key = std::make_pair(Stem(kNodes[at].name), std::string(kNodes[at].type));
    if (!kNodes[at].may_be_absent || rest.count(key) != 0) rest[key].planned.push_back(at);
  }
  for (const auto &entry : rest) {
    const Alike &alike = entry.second;
    if (alike.planned.size() != alike.given.size()) return CountDifference(alike, nodes);
    std::vector<int> cell = alike.planned;
    for (const int at : alike.given) cell.push_back(kNodeCount + at);
    pairing.AddCell(cell);
  }
  for (const PlannedEdge *edge = kEdges; edge->source >= 0; ++edge) pairing.AddEdge(edge->source, edge->target);
  for (const auto &[source, target] : edges) pairing.AddEdge(kNodeCount + source, kNodeCount + target);
  for (const auto &[given, planned] : pairing.Solve()) nodes[given - kNodeCount].planned = planned;
  return "";
}

std::string CompareEdges(const std::vector<Node> &nodes, const Edges &given) {
  Edges edges;
  for (const auto &[source, target] : given) edges.insert({nodes[source].planned, nodes[target].planned});
  for (const PlannedEdge *edge = kEdges; edge->source >= 0; ++edge) {
    if (edges.erase({edge->source, edge->target}) == 0 && !edge->may_be_absent) {
      return EdgeName(edge->source, edge->target) + " is missing";
    }
  }
  return edges.empty() ? "" : EdgeName(edges.begin()->first, edges.begin()->second) + " was not planned";
}

void Say(const std::string &message) { (void)std::fprintf(stderr, "streamplan: %s\n", message.c_str()); }

ge::Status Fail(ge::StreamPassContext &context, const std::string &message) {
  Say(message);
  context.SetErrorMessage(ge::AscendString(("streamplan: " + message).c_str()));
  return ge::FAILED;
}

// GE runs a stream in the graph's order. Another order is still correct, but is not what was simulated.
void WarnOfOrder(const std::vector<Node> &nodes, const ge::StreamPassContext &context) {
  std::map<int, int> last;
  for (const Node &one : nodes) {
    if (context.GetStreamId(one.node) == kNoStream) continue;
    int &previous = last.emplace(kNodes[one.planned].stream, -1).first->second;
    if (previous > one.planned) {
      Say("warning: GE runs " + Quoted(kNodes[previous].name) + " before " + Quoted(kNodes[one.planned].name) +
          ", unlike the plan; compile with the options of the dump");
      return;
    }
    previous = one.planned;
  }
}

ge::Status Assign(const std::vector<Node> &nodes, ge::StreamPassContext &context) {
  // The output node stays where GE put it, so its planned stream takes that id.
  std::map<int, int64_t> ids;
  for (const Node &one : nodes) {
    const int64_t id = context.GetStreamId(one.node);
    if (ids.empty() && id != kNoStream && one.type == "NetOutput") ids[kNodes[one.planned].stream] = id;
  }
  for (const Node &one : nodes) {
    if (context.GetStreamId(one.node) == kNoStream) continue;
    const PlannedNode &planned = kNodes[one.planned];
    if (ids.count(planned.stream) == 0) ids[planned.stream] = context.AllocateNextStreamId();
    if (context.SetStreamId(one.node, ids[planned.stream]) != ge::GRAPH_SUCCESS) {
      return Fail(context, "GE refused stream " + std::to_string(ids[planned.stream]) + " for " + Quoted(one.name));
    }
  }
  Say("applied the plan; streams: " + std::to_string(ids.size()));
  return ge::SUCCESS;
}

ge::Status ApplyPlan(const ge::ConstGraphPtr &graph, ge::StreamPassContext &context) {
  if (graph == nullptr) return Fail(context, "GE gave the pass no graph");
  std::vector<Node> nodes = NodesOf(*graph);
  const Edges edges = EdgesOf(nodes);
  std::string difference = MatchNodes(nodes, edges);
  if (difference.empty()) difference = CompareEdges(nodes, edges);
  if (difference.empty()) {
    WarnOfOrder(nodes, context);
    return Assign(nodes, context);
  }
  if (IsSubgraph(*graph)) return ge::SUCCESS;
  const std::string message = Quoted(NameOf(*graph)) + " is not the graph that was planned: " + difference;
  const char *skip = std::getenv("STREAMPLAN_SKIP_OTHER_GRAPHS");
  if (skip != nullptr && std::string(skip) == "1") {
    Say(message + "; its streams are left as they are");
    return ge::SUCCESS;
  }
  return Fail(context, message + "; dump, solve and export it again, or set STREAMPLAN_SKIP_OTHER_GRAPHS=1");
}

}  // namespace

REGISTER_CUSTOM_PASS("StreamplanPass").CustomAllocateStreamPassFn(ApplyPlan);
