#pragma once

#include <functional>
#include <vector>

#include "infiniband_exporter/fabric/mad_engine.h"

namespace ibx::fabric {

// A conversation of one question: each request is tried in turn, until `accept` takes an answer.
class Question final : public Conversation {
 public:
  using Accept = std::function<bool(const std::uint8_t* data)>;
  using Done = std::function<void(bool accepted)>;

  Question(std::vector<Request> tries, Accept accept, Done done = {})
      : tries_(std::move(tries)), accept_(std::move(accept)), done_(std::move(done)) {}

 private:
  void next_step() override {
    if (!accepted_ && next_try_ < tries_.size()) {
      ask(tries_[next_try_++]);
    } else if (done_) {
      done_(accepted_);
    }
  }

  void on_reply(const Request& /*request*/, const Reply& reply) override {
    accepted_ = reply.ok() && accept_(reply.data);
  }

  std::vector<Request> tries_;
  Accept accept_;
  Done done_;
  std::size_t next_try_ = 0;
  bool accepted_ = false;
};

template <class Conversations>
void append_pointers(std::vector<Conversation*>& pointers, Conversations& conversations) {
  for (Conversation& conversation : conversations) pointers.push_back(&conversation);
}

}  // namespace ibx::fabric
