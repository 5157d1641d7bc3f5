#pragma once

#include <poll.h>
#include <rdma/rdma_cma.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "infiniband_exporter/base/result.h"
#include "infiniband_exporter/base/time.h"

// What the prober and the responder share: librdmacm's objects with owners, and the little protocol of docs/probe.md.
namespace ibx::probe {

inline constexpr std::size_t kLargestMessage = 16384;
// The private data of a request and of its acceptance; and those of each refusal.
inline constexpr std::string_view kGreeting = "ibx-probe-1";
inline constexpr std::string_view kNotAllowed = "ibx-not-allowed";
inline constexpr std::string_view kBusy = "ibx-busy";
inline constexpr std::string_view kCannotAccept = "ibx-cannot";

template <auto Destroy>
struct Destroyer {
  template <class Object>
  void operator()(Object* object) const {
    Destroy(object);
  }
};
using Channel = std::unique_ptr<rdma_event_channel, Destroyer<rdma_destroy_event_channel>>;
using Id = std::unique_ptr<rdma_cm_id, Destroyer<rdma_destroy_id>>;

Result<Channel> open_channel();
Result<Id> create_id(const Channel& channel);

// A copy of an event, which is already acknowledged: an id with an open event cannot be destroyed.
struct CmEvent {
  rdma_cm_id* id = nullptr;
  rdma_cm_event_type type{};
  int status = 0;
  std::string text{};  // Its private data, up to the padding.
};

std::optional<CmEvent> take_event(const Channel& channel);  // It never waits.
void wait_for_any(std::span<pollfd> descriptors, Time deadline);
rdma_conn_param connection_parameters();

// A reliable connection that can send and receive, with some buffers of kLargestMessage. The peer gets no access to
// memory.
class Connection {
 public:
  explicit Connection(Id id) : id_(std::move(id)) {}
  Connection(const Connection&) = delete;
  ~Connection();

  Result<> create_queues(unsigned slots);  // Once the id has a device.
  rdma_cm_id* id() const { return id_.get(); }
  std::span<std::uint8_t> buffer(std::uint64_t slot) {
    return std::span(memory_).subspan(slot * kLargestMessage, kLargestMessage);
  }

  // The slot comes back as the completion's wr_id.
  bool receive(std::uint64_t slot);
  bool send(std::uint64_t slot, std::size_t bytes);

  int completion_fd() const { return completions_->fd; }
  std::span<const ibv_wc> take_completions();  // It never waits. Valid until the next call.

 private:
  ibv_sge piece(std::uint64_t slot, std::size_t bytes);

  Id id_;
  std::vector<std::uint8_t> memory_;
  std::vector<ibv_wc> taken_;
  std::unique_ptr<ibv_pd, Destroyer<ibv_dealloc_pd>> domain_;
  std::unique_ptr<ibv_comp_channel, Destroyer<ibv_destroy_comp_channel>> completions_;
  std::unique_ptr<ibv_cq, Destroyer<ibv_destroy_cq>> queue_;
  std::unique_ptr<ibv_mr, Destroyer<ibv_dereg_mr>> region_;
};

}  // namespace ibx::probe
