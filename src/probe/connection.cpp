#include "infiniband_exporter/probe/connection.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace ibx::probe {
namespace {

constexpr std::uint8_t kMostRetries = 7;
// 4.096 µs times 2 to this power, or 134 ms. The kernel's default would spend a whole probe on one lost packet or two.
constexpr std::uint8_t kAckTimeout = 15;

void never_block(int fd) { ::fcntl(fd, F_SETFL, ::fcntl(fd, F_GETFL) | O_NONBLOCK); }

}  // namespace

Result<Channel> open_channel() {
  Channel channel(rdma_create_event_channel());
  if (!channel && errno == ENODEV)
    return fail("this host has no RDMA device that the process may use, or no module rdma_ucm");
  if (!channel) return fail("cannot open /dev/infiniband/rdma_cm: {}", errno_text(errno));
  never_block(channel->fd);
  return channel;
}

Result<Id> create_id(const Channel& channel) {
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(channel.get(), &id, nullptr, RDMA_PS_TCP) != 0)
    return fail("cannot use RDMA CM: {}", errno_text(errno));
  return Id(id);
}

std::optional<CmEvent> take_event(const Channel& channel) {
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(channel.get(), &event) != 0) return std::nullopt;
  CmEvent copy{event->id, event->event, event->status};
  if (const auto* data = static_cast<const char*>(event->param.conn.private_data))
    copy.text.assign(data, ::strnlen(data, event->param.conn.private_data_len));
  rdma_ack_cm_event(event);
  return copy;
}

void wait_for_any(std::span<pollfd> descriptors, Time deadline) {
  const auto wait =
      std::chrono::ceil<std::chrono::milliseconds>(std::clamp<Duration>(deadline - Steady::now(), 0s, 24h));
  ::poll(descriptors.data(), descriptors.size(), static_cast<int>(wait.count()));
}

rdma_conn_param connection_parameters() {
  rdma_conn_param parameters{};  // With no responder resources, the queue pair refuses remote reads.
  parameters.private_data = kGreeting.data();
  parameters.private_data_len = kGreeting.size();
  parameters.retry_count = parameters.rnr_retry_count = kMostRetries;
  return parameters;
}

Connection::~Connection() {
  if (id_->qp == nullptr) return;
  rdma_disconnect(id());
  rdma_destroy_qp(id());
}

Result<> Connection::create_queues(unsigned slots) {
  const auto failure = [](std::string_view what) {
    return fail("cannot {}: {}{}", what, errno_text(errno),
                errno == ENOMEM ? " (is locked memory limited? see ulimit -l)" : "");
  };
  memory_.resize(slots * kLargestMessage);
  taken_.resize(slots);
  domain_.reset(ibv_alloc_pd(id_->verbs));
  if (domain_) completions_.reset(ibv_create_comp_channel(id_->verbs));
  if (completions_)
    queue_.reset(ibv_create_cq(id_->verbs, static_cast<int>(2 * slots), nullptr, completions_.get(), 0));
  if (!queue_ || ibv_req_notify_cq(queue_.get(), 0) != 0) return failure("create a completion queue");
  never_block(completion_fd());
  // In parentheses, since the macro of that name needs a newer libibverbs than RHEL 8.2 has.
  region_.reset((ibv_reg_mr)(domain_.get(), memory_.data(), memory_.size(), IBV_ACCESS_LOCAL_WRITE));
  if (!region_) return failure("get locked memory");

  ibv_qp_init_attr attributes{};
  attributes.send_cq = attributes.recv_cq = queue_.get();
  attributes.cap = {
      .max_send_wr = slots, .max_recv_wr = slots, .max_send_sge = 1, .max_recv_sge = 1, .max_inline_data = 0};
  attributes.qp_type = IBV_QPT_RC;
  attributes.sq_sig_all = 1;
  if (rdma_create_qp(id(), domain_.get(), &attributes) != 0) return failure("create a queue pair");
  std::uint8_t timeout = kAckTimeout;  // Kernels before 5.1 and iWARP keep their own.
  rdma_set_option(id(), RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, sizeof timeout);
  return {};
}

ibv_sge Connection::piece(std::uint64_t slot, std::size_t bytes) {
  return {reinterpret_cast<std::uintptr_t>(buffer(slot).data()), static_cast<std::uint32_t>(bytes), region_->lkey};
}

bool Connection::receive(std::uint64_t slot) {
  ibv_sge whole = piece(slot, kLargestMessage);
  ibv_recv_wr request{.wr_id = slot, .next = nullptr, .sg_list = &whole, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  return ibv_post_recv(id_->qp, &request, &refused) == 0;
}

bool Connection::send(std::uint64_t slot, std::size_t bytes) {
  ibv_sge message = piece(slot, bytes);
  ibv_send_wr request{};
  request.wr_id = slot;
  request.sg_list = &message;
  request.num_sge = 1;
  request.opcode = IBV_WR_SEND;
  ibv_send_wr* refused = nullptr;
  return ibv_post_send(id_->qp, &request, &refused) == 0;
}

std::span<const ibv_wc> Connection::take_completions() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(completions_.get(), &queue, &context) == 0) {
    ibv_ack_cq_events(queue, 1);
    ibv_req_notify_cq(queue, 0);
  }
  // A slot has one request at a time, so this takes them all.
  const int count = ibv_poll_cq(queue_.get(), static_cast<int>(taken_.size()), taken_.data());
  return std::span(taken_).first(static_cast<std::size_t>(std::max(count, 0)));
}

}  // namespace ibx::probe
