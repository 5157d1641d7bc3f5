#include "infiniband_exporter/fabric/mad_engine.h"

#include <cerrno>

namespace ibx::fabric {
namespace {

using Outcome = Reply::Outcome;

constexpr Duration kTick = 5ms;
constexpr Duration kKernelSlack = 100ms;  // Past this we stop waiting: some send failures never complete.
constexpr Duration kBusyPause = 5ms;
constexpr unsigned kMostBusyReplies = 5;
constexpr unsigned kMostRedirects = 3;
constexpr unsigned kMostFailuresInARow = 32;

constexpr std::uint16_t kStatusBusy = 0x01;
constexpr std::uint16_t kStatusRedirect = 0x02;
constexpr std::uint16_t kStatusCode = 0x1c;
constexpr std::uint16_t kMethodUnsupported = 0x08;
constexpr std::uint16_t kAttributeUnsupported = 0x0c;

// The subnet administrator alone sends no more than its record.
bool is_cut_short(const Received& received, const Request& request) {
  return received.length < kMadSize && request.mad_class != MadClass::sa;
}

bool counts_at_lid(const Request& request) { return request.mad_class != MadClass::directed_smp; }

}  // namespace

MadEngine::MadEngine(std::unique_ptr<MadTransport> transport, const EngineOptions& options)
    : transport_(std::move(transport)), options_(options), slots_(options.max_in_flight), in_flight_at_lid_(1U << 16U) {
  for (Slot& slot : slots_) free_slots_.push_back(&slot);
}

// Closing a port with replies on their way can crash libumad2sim.
MadEngine::~MadEngine() {
  failures_in_a_row_ = 0;
  while (free_slots_.size() < slots_.size() && failures_in_a_row_ < kMostFailuresInARow) await_reply();
}

Result<> MadEngine::run(const std::vector<Conversation*>& conversations, const Cancelled& cancelled) {
  failures_in_a_row_ = 0;
  auto next = conversations.begin();
  while (!cancelled() && failures_in_a_row_ < kMostFailuresInARow) {
    while (next != conversations.end() && active_ < options_.max_conversations) {
      ++active_;
      advance(**next++);
    }
    if (active_ == 0) break;
    fill_window();
    if (free_slots_.size() < slots_.size()) await_reply();
  }
  for (Slot& slot : slots_) slot.conversation = nullptr;
  ready_.clear();
  blocked_.clear();
  active_ = 0;
  if (failures_in_a_row_ > 0 && last_failure_) return fail(*last_failure_);
  return {};
}

void MadEngine::advance(Conversation& conversation) {
  if (!conversation.has_queued() && conversation.in_flight_ == 0) {
    conversation.drop_queued();
    conversation.next_step();
    if (!conversation.has_queued()) --active_;
  }
  schedule(conversation);
}

void MadEngine::schedule(Conversation& conversation) {
  const unsigned window = conversation.heard_ ? EngineOptions::kMostPerDevice : 1;
  if (conversation.scheduled_ || !conversation.has_queued() || conversation.in_flight_ >= window) return;
  conversation.scheduled_ = true;
  ready_.push_back(&conversation);
}

// One request per turn, so that the window spreads over as many devices as there are.
void MadEngine::fill_window() {
  ready_.insert(ready_.begin(), blocked_.begin(), blocked_.end());
  blocked_.clear();
  while (!free_slots_.empty() && !ready_.empty()) {
    Conversation& conversation = *ready_.front();
    ready_.pop_front();
    if (conversation.has_queued() && is_blocked(conversation.queue_[conversation.next_])) {
      blocked_.push_back(&conversation);
      continue;
    }
    conversation.scheduled_ = false;
    if (conversation.has_queued()) start_request(conversation);
  }
}

bool MadEngine::is_blocked(const Request& request) const {
  return (request.is_smp() && smps_in_flight_ >= EngineOptions::kMostSmps) ||
         (counts_at_lid(request) && in_flight_at_lid_[request.lid] >= EngineOptions::kMostPerDevice);
}

void MadEngine::start_request(Conversation& conversation) {
  const Request& request = conversation.queue_[conversation.next_++];
  const bool redirected = request.mad_class == MadClass::perf && conversation.redirect_;
  Slot& slot = *free_slots_.back();
  free_slots_.pop_back();
  slot = {.used = true,
          .conversation = &conversation,
          .request = request,
          .address = redirected ? *conversation.redirect_ : address_of(request)};
  ++conversation.in_flight_;
  if (request.is_smp()) ++smps_in_flight_;
  if (counts_at_lid(request)) ++in_flight_at_lid_[request.lid];
  schedule(conversation);
  transmit(slot);
}

void MadEngine::transmit(Slot& slot) {
  if (slot.conversation == nullptr) {
    complete(slot, {Outcome::not_sent});
    return;
  }
  // Each try has an id of its own, so a late reply to an earlier one is never taken for it.
  slot.transaction = ++sequence_ * EngineOptions::kMostInFlight + static_cast<std::uint32_t>(&slot - slots_.data());
  slot.resting = false;
  slot.due = Clock::now() + options_.timeout + kKernelSlack;
  const Mad mad = encode(slot.request, slot.transaction, options_.m_key);
  if (const auto sent = transport_->send(slot.address, mad, options_.timeout); !sent) {
    ++failures_in_a_row_;
    last_failure_ = sent.error();
    complete(slot, {Outcome::not_sent});
  }
}

void MadEngine::await_reply() {
  Received received;
  const auto arrived = transport_->receive(received, kTick);
  if (!arrived) {
    ++failures_in_a_row_;
    last_failure_ = arrived.error();
  } else if (*arrived) {
    failures_in_a_row_ = 0;
    handle(received);
  }
  if (const Time now = Clock::now(); now >= next_due_check_) handle_due(now);
}

void MadEngine::handle(const Received& received) {
  if (received.length < kMadHeaderSize) return;
  const std::uint32_t transaction = transaction_of(received.mad);
  const std::size_t index = transaction % EngineOptions::kMostInFlight;
  if (index >= slots_.size()) return;
  Slot& slot = slots_[index];
  if (!slot.used || slot.resting || slot.transaction != transaction) return;
  if (received.error != 0) {
    handle_loss(slot);
  } else if (is_cut_short(received, slot.request) || !answers(received.mad, slot.request)) {
    complete(slot, {Outcome::refused});
  } else {
    handle_status(slot, received.mad);
  }
}

void MadEngine::handle_status(Slot& slot, const Mad& mad) {
  const std::uint16_t status = status_of(mad);
  if (status == 0) {
    complete(slot, {Outcome::ok, payload_of(mad)});
    return;
  }
  if ((status & kStatusBusy) != 0 && slot.busy < kMostBusyReplies) {
    slot.resting = true;
    slot.due = Clock::now() + kBusyPause * (1U << slot.busy++);
    return;
  }
  if ((status & kStatusRedirect) != 0 && slot.request.mad_class == MadClass::perf) {
    if (const auto target = redirect_target(mad); target && slot.redirects++ < kMostRedirects) {
      slot.address = *target;
      if (slot.conversation != nullptr) slot.conversation->redirect_ = target;
      transmit(slot);
      return;
    }
  }
  const std::uint16_t code = status & kStatusCode;
  const bool unsupported = code == kMethodUnsupported || code == kAttributeUnsupported;
  complete(slot, {unsupported ? Outcome::unsupported : Outcome::refused});
}

void MadEngine::handle_loss(Slot& slot) {
  if (slot.lost++ < options_.retries) {
    transmit(slot);
  } else {
    complete(slot, {Outcome::timed_out});
  }
}

void MadEngine::handle_due(Time now) {
  next_due_check_ = now + kTick;
  for (Slot& slot : slots_) {
    if (!slot.used || slot.due > now) continue;
    if (slot.resting) {
      transmit(slot);
    } else {
      handle_loss(slot);
    }
  }
}

void MadEngine::complete(Slot& slot, const Reply& reply) {
  slot.used = false;
  free_slots_.push_back(&slot);
  if (slot.request.is_smp()) --smps_in_flight_;
  if (counts_at_lid(slot.request)) --in_flight_at_lid_[slot.request.lid];
  if (slot.conversation == nullptr) return;
  Conversation& conversation = *slot.conversation;
  --conversation.in_flight_;
  if (reply.outcome != Outcome::timed_out && reply.outcome != Outcome::not_sent) conversation.heard_ = true;
  conversation.on_reply(slot.request, reply);
  advance(conversation);
}

}  // namespace ibx::fabric
