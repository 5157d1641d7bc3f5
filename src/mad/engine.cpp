#include "infiniband_exporter/mad/engine.h"

#include <algorithm>

namespace ibx::mad {
namespace {

using Outcome = Reply::Outcome;

constexpr Duration kTick = 5ms;
constexpr Duration kKernelSlack = 100ms;  // Past this we stop waiting: some send failures never complete.
constexpr Duration kBusyPause = 5ms;
constexpr Duration kLossMemory = 1min;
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

Engine::Engine(std::unique_ptr<Transport> transport, const Limits& limits)
    : transport_(std::move(transport)), limits_(limits), slots_(limits.max_in_flight), in_flight_at_lid_(1U << 16U) {
  for (Slot& slot : slots_) free_slots_.push_back(&slot);
}

// Closing a port with replies on their way can crash libumad2sim.
Engine::~Engine() {
  failures_in_a_row_ = 0;
  while (free_slots_.size() < slots_.size() && failures_in_a_row_ < kMostFailuresInARow) await_reply();
}

void Engine::add(const Work& work, Done done) { jobs_.push_back({work, std::move(done)}); }

void Engine::step() {
  for (auto job = jobs_.begin(); job != jobs_.end();) {
    if (start_conversations(*job)) {
      ++job;
    } else {
      end(*job);
      job = jobs_.erase(job);
    }
  }
  fill_window(queues_[static_cast<std::size_t>(Priority::scrape)], 0);
  const bool is_held = holds_background();
  // Dead devices hold their slots for long, so background work leaves half of them free for the next scrape.
  if (!is_held) fill_window(queues_[static_cast<std::size_t>(Priority::background)], slots_.size() / 2);
  if (free_slots_.size() < slots_.size() || (is_held && has_work())) await_reply();
}

// Background work waits while a scrape reads, and a quarter of that time longer, in which the scrape is written. Under
// scrapes without a pause it still gets half of the time.
bool Engine::holds_background() {
  const Time now = Steady::now();
  const Duration elapsed = now - stepped_at_;
  const Duration waited = std::clamp(hold_until_ - stepped_at_, Duration::zero(), elapsed);
  held_ = std::max(held_ + waited - (elapsed - waited), Duration::zero());
  stepped_at_ = now;

  const auto is_scrape = [](const Job& job) { return job.work.priority == Priority::scrape; };
  if (held_ < limits_.longest_hold && std::ranges::any_of(jobs_, is_scrape)) hold_until_ = now + kTick + held_ / 4;
  return now < hold_until_;
}

// Starts further conversations. False once the job is over.
bool Engine::start_conversations(Job& job) {
  const Work& work = job.work;
  if (job.error || failures_in_a_row_ >= kMostFailuresInARow || (work.cancelled && work.cancelled())) return false;
  while (!job.conversations.empty() && !job.conversations.front().task && !job.conversations.front().scheduled)
    job.conversations.pop_front();
  while (job.started < work.count && job.active < std::min(limits_.max_conversations, work.most_conversations)) {
    ++job.active;
    Conversation& conversation = job.conversations.emplace_back();
    conversation.job = &job;
    conversation.channel.lossy_until_ = &lossy_until_;
    conversation.channel.keys_ = limits_.keys.get();
    conversation.channel.port_ = &work.port;
    conversation.task.emplace(work.converse(job.started++, conversation.channel));
    resume(conversation, conversation.task->await_suspend(std::noop_coroutine()));
  }
  return job.active > 0;
}

void Engine::end(Job& job) {
  const auto is_of_job = [&](const Conversation* conversation) { return conversation->job == &job; };
  for (Slot& slot : slots_) {
    if (slot.used && slot.conversation != nullptr && is_of_job(slot.conversation)) slot.conversation = nullptr;
  }
  for (Queue& queue : queues_) {
    std::erase_if(queue.ready, is_of_job);
    std::erase_if(queue.blocked, is_of_job);
  }
  job.conversations.clear();
  if (failures_in_a_row_ > 0) {
    failed_ = true;
    job.error = last_failure_;
  }
  job.done(job.error ? Result<>(fail(*job.error)) : Result<>());
}

void Engine::resume(Conversation& conversation, std::coroutine_handle<> coroutine) {
  coroutine.resume();
  if (!conversation.task->await_ready()) {
    schedule(conversation);
    return;
  }
  try {
    conversation.task->await_resume();
  } catch (const std::exception& exception) {
    conversation.job->error = Error{exception.what()};
  }
  conversation.channel.requests_ = {};
  conversation.task.reset();
  --conversation.job->active;
}

void Engine::schedule(Conversation& conversation) {
  const unsigned window =
      conversation.heard ? std::min(Limits::kMostPerDevice, conversation.job->work.most_in_a_conversation) : 1;
  if (conversation.scheduled || !conversation.channel.has_queued() || conversation.in_flight >= window) return;
  conversation.scheduled = true;
  queues_[static_cast<std::size_t>(conversation.job->work.priority)].ready.push_back(&conversation);
}

// One request per turn, so that the window spreads over as many devices as there are.
void Engine::fill_window(Queue& queue, std::size_t reserved_slots) {
  queue.ready.insert(queue.ready.begin(), queue.blocked.begin(), queue.blocked.end());
  queue.blocked.clear();
  while (free_slots_.size() > reserved_slots && !queue.ready.empty()) {
    Conversation& conversation = *queue.ready.front();
    const Channel& channel = conversation.channel;
    queue.ready.pop_front();
    if (channel.has_queued() && is_blocked(channel.requests_[channel.next_])) {
      queue.blocked.push_back(&conversation);
      continue;
    }
    conversation.scheduled = false;
    if (channel.has_queued()) start_request(conversation);
  }
}

bool Engine::is_blocked(const Request& request) const {
  return (request.mad_class == MadClass::vendor && is_reading_registers_[request.lid]) ||
         (request.is_smp() && smps_in_flight_ >= Limits::kMostSmps) ||
         (counts_at_lid(request) && in_flight_at_lid_[request.lid] >= Limits::kMostPerDevice);
}

void Engine::start_request(Conversation& conversation) {
  const std::size_t index = conversation.channel.next_++;
  const Request& request = conversation.channel.requests_[index];
  const bool redirected = request.mad_class == MadClass::perf && conversation.redirect;
  Slot& slot = *free_slots_.back();
  free_slots_.pop_back();
  slot = {.used = true,
          .conversation = &conversation,
          .index = index,
          .request = request,
          .address = redirected ? *conversation.redirect : address_of(request, conversation.job->work.port.partition)};
  ++conversation.in_flight;
  if (request.is_smp()) ++smps_in_flight_;
  if (request.mad_class == MadClass::vendor) is_reading_registers_[request.lid] = true;
  if (counts_at_lid(request)) ++in_flight_at_lid_[request.lid];
  schedule(conversation);
  transmit(slot);
}

void Engine::transmit(Slot& slot) {
  if (slot.conversation == nullptr) {
    complete(slot, {Outcome::not_sent});
    return;
  }
  const Work& work = slot.conversation->job->work;
  const auto m_key = limits_.keys && slot.request.is_smp() ? limits_.keys->key_for(slot.request, work.port) : 0U;
  if (!m_key) {  // The port would ignore it.
    complete(slot, {Outcome::timed_out});
    return;
  }
  // Each try has an id of its own, so a late reply to an earlier one is never taken for it.
  slot.transaction = ++sequence_ * Limits::kMostInFlight + static_cast<std::uint32_t>(&slot - slots_.data());
  slot.resting = false;
  const Duration timeout = std::min(limits_.timeout, work.longest_try);
  slot.due = Steady::now() + timeout + kKernelSlack;
  const Mad mad = encode(slot.request, slot.transaction, *m_key);
  if (const auto sent = transport_->send(slot.address, mad, timeout); !sent) {
    ++failures_in_a_row_;
    last_failure_ = sent.error();
    complete(slot, {Outcome::not_sent});
  }
}

void Engine::await_reply() {
  Received received;
  const auto arrived = transport_->receive(received, kTick);
  if (!arrived) {
    ++failures_in_a_row_;
    last_failure_ = arrived.error();
  } else if (*arrived) {
    failures_in_a_row_ = 0;
    handle(received);
  }
  if (const Time now = Steady::now(); now >= next_due_check_) handle_due(now);
}

void Engine::handle(const Received& received) {
  if (received.length < kMadHeaderSize) return;
  const std::uint32_t transaction = transaction_of(received.mad);
  const std::size_t index = transaction % Limits::kMostInFlight;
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

void Engine::handle_status(Slot& slot, const Mad& mad) {
  const std::uint16_t status = status_of(mad);
  if (slot.lost > 0) lossy_until_ = Steady::now() + kLossMemory;
  if (limits_.keys && slot.request.is_smp() && slot.conversation != nullptr)
    limits_.keys->note_answer(slot.request, slot.conversation->job->work.port);
  if (status == 0) {
    complete(slot, {Outcome::ok, payload_of(mad)});
    return;
  }
  if ((status & kStatusBusy) != 0 && slot.busy < kMostBusyReplies) {
    slot.resting = true;
    slot.due = Steady::now() + kBusyPause * (1U << slot.busy++);
    return;
  }
  if ((status & kStatusRedirect) != 0 && slot.request.mad_class == MadClass::perf) {
    if (auto target = redirect_target(mad); target && slot.redirects++ < kMostRedirects) {
      target->p_key_index = slot.address.p_key_index;
      slot.address = *target;
      if (slot.conversation != nullptr) slot.conversation->redirect = target;
      transmit(slot);
      return;
    }
  }
  const std::uint16_t code = status & kStatusCode;
  const bool unsupported = code == kMethodUnsupported || code == kAttributeUnsupported;
  complete(slot, {unsupported ? Outcome::unsupported : Outcome::refused, nullptr, status});
}

void Engine::handle_loss(Slot& slot) {
  const unsigned most_retries = slot.conversation != nullptr ? slot.conversation->job->work.most_retries : 0;
  if (slot.lost++ < std::min(limits_.retries, most_retries)) {
    transmit(slot);
  } else {
    complete(slot, {Outcome::timed_out});
  }
}

void Engine::handle_due(Time now) {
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

void Engine::complete(Slot& slot, const Reply& reply) {
  slot.used = false;
  free_slots_.push_back(&slot);
  if (slot.request.is_smp()) --smps_in_flight_;
  if (slot.request.mad_class == MadClass::vendor) is_reading_registers_[slot.request.lid] = false;
  if (counts_at_lid(slot.request)) --in_flight_at_lid_[slot.request.lid];
  if (slot.conversation == nullptr) return;
  Conversation& conversation = *slot.conversation;
  Channel& channel = conversation.channel;
  --conversation.in_flight;
  if (reply.outcome != Outcome::timed_out && reply.outcome != Outcome::not_sent) conversation.heard = true;
  if (!channel.on_reply_(slot.index, reply)) channel.next_ = channel.requests_.size();
  if (channel.has_queued() || conversation.in_flight > 0) {
    schedule(conversation);
  } else {
    resume(conversation, channel.waiting_);
  }
}

}  // namespace ibx::mad
