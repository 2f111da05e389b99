// A stand-in for the part of CANN that a custom stream pass uses, with the signatures of GE's own headers.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace stand_in {
struct Node {
  std::string name, type;
  int64_t stream;
  std::set<std::string> attributes;
  std::vector<std::vector<Node *>> readers;  // by output port
  std::vector<Node *> controlled;
};
struct Host;
}  // namespace stand_in

namespace ge {
using Status = uint32_t;
using graphStatus = uint32_t;
constexpr Status SUCCESS = 0, FAILED = 0xFFFFFFFF;
constexpr graphStatus GRAPH_SUCCESS = 0, GRAPH_FAILED = 0xFFFFFFFF;

class AscendString {
 public:
  AscendString() = default;
  AscendString(const char *const text) : text_(text) {}
  const char *GetString() const { return text_.c_str(); }

 private:
  std::string text_;
};

class GNode;
using GNodePtr = std::shared_ptr<GNode>;

class GNode {
 public:
  graphStatus GetName(AscendString &name) const { return name = node_->name.c_str(), GRAPH_SUCCESS; }
  graphStatus GetType(AscendString &type) const { return type = node_->type.c_str(), GRAPH_SUCCESS; }
  bool HasAttr(const AscendString &name) { return node_->attributes.count(name.GetString()) != 0; }
  size_t GetOutputsSize() const { return node_->readers.size(); }
  std::vector<std::pair<GNodePtr, int32_t>> GetOutDataNodesAndPortIndexs(const int32_t index) const {
    std::vector<std::pair<GNodePtr, int32_t>> found;
    for (auto *reader : node_->readers.at(index)) found.emplace_back(GNodePtr(new GNode(reader)), 0);
    return found;
  }
  std::vector<GNodePtr> GetOutControlNodes() const {
    std::vector<GNodePtr> found;
    for (auto *next : node_->controlled) found.emplace_back(new GNode(next));
    return found;
  }

 private:
  explicit GNode(stand_in::Node *node) : node_(node) {}
  stand_in::Node *node_;
  friend class StreamPassContext;
  friend struct stand_in::Host;
};

class Graph {
 public:
  graphStatus GetName(AscendString &name) const { return name = name_.c_str(), GRAPH_SUCCESS; }
  std::vector<GNode> GetDirectNode() const { return nodes_; }

 private:
  std::string name_;
  std::vector<GNode> nodes_;
  friend struct stand_in::Host;
};
using ConstGraphPtr = std::shared_ptr<const Graph>;

class StreamPassContext {
 public:
  explicit StreamPassContext(int64_t current_max_stream_id) : most_(current_max_stream_id) {}
  void SetErrorMessage(const AscendString &message) { error_ = message; }
  AscendString GetErrorMessage() const { return error_; }
  int64_t AllocateNextStreamId() { return ++most_; }
  int64_t GetCurrMaxStreamId() const { return most_; }
  int64_t GetStreamId(const GNode &node) const { return node.node_->stream; }
  graphStatus SetStreamId(const GNode &node, int64_t stream_id) {
    if (stream_id < 0 || stream_id > most_) return GRAPH_FAILED;
    node.node_->stream = stream_id;
    return GRAPH_SUCCESS;
  }

 private:
  int64_t most_;
  AscendString error_;
};

using CustomAllocateStreamPassFunc = std::function<Status(const ConstGraphPtr &, StreamPassContext &)>;

class PassRegistrationData {
 public:
  PassRegistrationData(std::string) {}
  PassRegistrationData &CustomAllocateStreamPassFn(const CustomAllocateStreamPassFunc &pass) {
    return pass_ = pass, *this;
  }
  CustomAllocateStreamPassFunc GetCustomAllocateStreamPass() const { return pass_; }

 private:
  CustomAllocateStreamPassFunc pass_;
};

struct PassReceiver {
  PassReceiver(PassRegistrationData &data);  // The host defines it.
};
}  // namespace ge

#define REGISTER_CUSTOM_PASS(name) \
  static ::ge::PassReceiver registered_pass __attribute__((unused)) = ::ge::PassRegistrationData(name)
