#include "infiniband_exporter/sources/routes/router.h"

#include <algorithm>
#include <set>
#include <thread>

#include "infiniband_exporter/mad/attributes.h"
#include "infiniband_exporter/model/partitions.h"

namespace ibx::sources {
namespace {

using mad::Reply;
using mad::Request;
using mad::Task;

constexpr Duration kCostOfAnSmp = 1ms;
constexpr Duration kLongestBurst = 1s;
constexpr Duration kLongestWait = 5s;

constexpr unsigned kMostWaiting = 4;
constexpr unsigned kLidsInABlock = 64;
constexpr std::uint8_t kNoPort = 255;
constexpr unsigned kDownState = 1;
constexpr unsigned kActiveState = 4;

// By a directed route, which needs no table to be right; by LID where that way fails.
Task<Reply> ask_switch(mad::Channel& channel, const Device& device, std::uint16_t attribute, unsigned modifier,
                       std::size_t& smps) {
  Reply reply;
  if (device.route) {
    ++smps;
    reply = co_await channel.ask(Request::directed(attribute, *device.route, modifier));
  }
  if (!reply.ok() && is_unicast(device.lid)) {
    ++smps;
    reply = co_await channel.ask(Request::smp(attribute, device, modifier));
  }
  co_return reply;
}

// The highest LID that each switch forwards. Entries above it are stale, and the switch ignores them.
using Tops = std::map<DeviceIndex, unsigned>;

// The trace stays `unfinished` if the coroutine is cancelled on its way.
Task<Trace::Ending> walk(mad::Channel& channel, const Topology& topology, Trace& trace, Tops& tops, std::size_t& smps) {
  using enum Trace::Ending;
  std::set<DeviceIndex> passed;
  while (trace.last != trace.to) {
    const Device& device = topology.devices[trace.last];
    if (!device.is_switch() && !trace.hops.empty()) co_return wrong_device;
    if (!passed.insert(trace.last).second) co_return loop;
    trace.last_port = device.ports.empty() ? 0 : device.ports.front().number;
    if (device.is_switch()) {
      if (!tops.contains(trace.last)) {
        const Reply info = co_await ask_switch(channel, device, IB_ATTR_SWITCH_INFO, 0, smps);
        if (!info.ok()) co_return silent;
        tops[trace.last] = mad::field(info.data, IB_SW_LINEAR_FDB_TOP_F);
      }
      if (trace.lid > tops[trace.last]) co_return no_route;
      const Reply block = co_await ask_switch(channel, device, IB_ATTR_LINEARFORWTBL, trace.lid / kLidsInABlock, smps);
      if (block.timed_out()) co_return silent;
      trace.last_port = block.ok() ? block.data[trace.lid % kLidsInABlock] : kNoPort;
      if (trace.last_port == kNoPort) co_return no_route;
    }
    const Port* port = device.find_port(trace.last_port);
    if (port == nullptr || !port->has_peer()) co_return trace.last_port == 0 ? wrong_device : dead_port;
    trace.hops.emplace_back(trace.last, port->number);
    trace.last = port->peer;
  }
  co_return arrived;
}

using PKeys = std::optional<std::vector<std::uint16_t>>;

// An adapter that is not active may not have been given its keys yet.
Task<> read_keys(mad::Channel& channel, const Topology& topology, const Device& adapter, PKeys& keys,
                 std::size_t& smps) {
  constexpr unsigned kKeysInABlock = 32;
  constexpr unsigned kMostKeys = 1024;
  const auto ask = [&](std::uint16_t attribute, unsigned modifier) {
    ++smps;
    return channel.ask(Request::smp_to(topology, adapter, attribute, modifier));
  };
  if (!is_unicast(adapter.lid)) co_return;
  Reply reply = co_await ask(IB_ATTR_NODE_INFO, 0);
  if (!reply.ok() || mad::field64(reply.data, IB_NODE_PORT_GUID_F) != adapter.guid) co_return;
  const unsigned size = mad::field(reply.data, IB_NODE_PARTITION_CAP_F);
  if (size == 0 || size > kMostKeys) co_return;
  reply = co_await ask(IB_ATTR_PORT_INFO, mad::field(reply.data, IB_NODE_LOCAL_PORT_F));
  if (!reply.ok() || mad::field(reply.data, IB_PORT_STATE_F) != kActiveState) co_return;
  std::vector<std::uint16_t> found;
  for (unsigned slot = 0; slot < size; ++slot) {
    if (slot % kKeysInABlock == 0) reply = co_await ask(IB_ATTR_PKEY_TBL, slot / kKeysInABlock);
    if (!reply.ok()) co_return;
    const std::uint8_t* bytes = reply.data + std::size_t{2} * (slot % kKeysInABlock);
    const unsigned key = bytes[0] << 8U | bytes[1];
    if ((key & ~unsigned{Partition::kFullMember}) != 0) found.push_back(key);
  }
  keys = std::move(found);
}

Task<> follow(mad::Channel& channel, const Topology& topology, Trace& trace, Tops& tops, std::size_t& smps) {
  trace.ending = co_await walk(channel, topology, trace, tops, smps);
}

Task<> ping(mad::Channel& channel, const Topology& topology, DeviceIndex index, Traces& paths, PKeys& keys,
            std::size_t& smps) {
  const Device& device = topology.devices[index];
  const Time sent = Steady::now();
  ++smps;
  const Reply reply = co_await channel.ask(Request::smp_to(topology, device, IB_ATTR_NODE_INFO));
  const bool answers = reply.ok() && mad::field64(reply.data, IB_NODE_PORT_GUID_F) == device.guid;
  paths.round_trips[index] = answers ? std::optional(Steady::now() - sent) : std::nullopt;
  if (answers && device.is_host()) co_await read_keys(channel, topology, device, keys, smps);
}

Task<> keep_reply(mad::Channel& channel, Request request, std::optional<std::array<std::uint8_t, 64>>& kept) {
  const Reply reply = co_await channel.ask(request);
  if (reply.ok()) std::copy_n(reply.data, kept.emplace().size(), kept->begin());
}

Request port_info_of(const Device& device, std::uint8_t port) {
  return device.route ? Request::directed(IB_ATTR_PORT_INFO, *device.route, port)
                      : Request::smp(IB_ATTR_PORT_INFO, device, port);
}

Task<> read_blocks(mad::Channel& channel, const Device& device, Result<std::vector<std::uint8_t>>& table,
                   std::size_t& smps) {
  constexpr unsigned kHighestLid = 0xbfff;
  Reply reply = co_await ask_switch(channel, device, IB_ATTR_NODE_INFO, 0, smps);
  if (!reply.ok() || mad::field64(reply.data, IB_NODE_PORT_GUID_F) != device.guid) co_return;
  reply = co_await ask_switch(channel, device, IB_ATTR_SWITCH_INFO, 0, smps);
  if (!reply.ok()) co_return;
  const unsigned top = std::min(mad::field(reply.data, IB_SW_LINEAR_FDB_TOP_F), kHighestLid);
  std::vector<std::uint8_t> ports;
  while (ports.size() <= top) {
    reply = co_await ask_switch(channel, device, IB_ATTR_LINEARFORWTBL, ports.size() / kLidsInABlock, smps);
    if (!reply.ok()) co_return;
    ports.insert(ports.end(), reply.data, reply.data + kLidsInABlock);
  }
  ports.resize(top + 1);
  table = std::move(ports);
}

}  // namespace

Result<> Router::run(mad::Work work, const std::size_t& smps) {
  std::unique_lock lock(mutex_);
  ++waiting_;
  const bool has_turn = waiting_ <= kMostWaiting && freed_.wait_for(lock, kLongestWait, [&] { return !is_busy_; });
  --waiting_;
  if (!has_turn) return fail(Error::Cause::unavailable, "too many requests for routes at once; try again");
  is_busy_ = true;
  lock.unlock();

  if (is_paced_) std::this_thread::sleep_until(paid_until_);
  work.priority = mad::Priority::background;
  work.cancelled = [until = Steady::now() + longest_run_] { return Steady::now() >= until; };
  const auto ran = service_->run(work);
  paid_until_ = std::max(paid_until_, Steady::now() - kLongestBurst) + kCostOfAnSmp * static_cast<int>(smps);

  lock.lock();
  is_busy_ = false;
  freed_.notify_one();
  return ran.map_error([](const Error& error) { return Error{error.message, Error::Cause::unavailable}; });
}

Result<Traces> Router::trace(const Topology& topology, Traces paths) {
  std::vector<DeviceIndex> ends;
  for (Trace& trace : paths.traces) {
    trace.last = trace.from;
    if (std::ranges::count(ends, trace.to) == 0) ends.push_back(trace.to);
  }
  std::size_t smps = 0;
  Tops tops;
  std::map<DeviceIndex, PKeys> keys;
  const auto converse = [&](std::size_t index, mad::Channel& channel) {
    if (index < ends.size()) return ping(channel, topology, ends[index], paths, keys[ends[index]], smps);
    return follow(channel, topology, paths.traces[index - ends.size()], tops, smps);
  };
  // One at a time, so that each switch is asked for its top only once.
  return run({.port = topology.local_port,
              .count = ends.size() + paths.traces.size(),
              .converse = converse,
              .most_conversations = 1},
             smps)
      .map([&] {
        for (Trace& trace : paths.traces) {
          const bool are_apart = trace.from != trace.to && keys[trace.from] && keys[trace.to] &&
                                 !share_a_partition(*keys[trace.from], *keys[trace.to]);
          if (are_apart && trace.ending == Trace::Ending::arrived) trace.ending = Trace::Ending::no_partition;
        }
        return std::move(paths);
      });
}

std::map<Guid, std::vector<std::uint16_t>> Router::read_p_keys(const Topology& topology,
                                                               std::span<const DeviceIndex> adapters) {
  constexpr unsigned kAdaptersAtOnce = 4;  // Half of the slots for SMPs.
  std::vector<PKeys> keys(adapters.size());
  std::size_t smps = 0;
  const auto converse = [&](std::size_t index, mad::Channel& channel) {
    return read_keys(channel, topology, topology.devices[adapters[index]], keys[index], smps);
  };
  // A local port that fails is the sweep's to report.
  std::ignore = run({.port = topology.local_port,
                     .count = adapters.size(),
                     .converse = converse,
                     .most_conversations = kAdaptersAtOnce},
                    smps);
  std::map<Guid, std::vector<std::uint16_t>> found;
  for (std::size_t index = 0; index < adapters.size(); ++index) {
    if (keys[index]) found[topology.devices[adapters[index]].guid] = std::move(*keys[index]);
  }
  return found;
}

std::optional<std::array<std::uint8_t, 64>> Router::ask(const Topology& topology, const Request& request) {
  std::optional<std::array<std::uint8_t, 64>> data;
  const auto converse = [&](std::size_t /*index*/, mad::Channel& channel) {
    return keep_reply(channel, request, data);
  };
  return run({topology.local_port, 1, converse}, 1) ? data : std::nullopt;
}

bool Router::is_active_at_its_lid(const Topology& topology, DeviceIndex adapter) {
  const Device& device = topology.devices[adapter];
  const auto info = ask(topology, port_info_of(device, device.ports.front().number));
  return info && mad::field(info->data(), IB_PORT_STATE_F) == kActiveState &&
         mad::field(info->data(), IB_PORT_LID_F) == device.lid;
}

bool Router::has_link(const Topology& topology, DeviceIndex index, std::uint8_t port) {
  const auto info = ask(topology, port_info_of(topology.devices[index], port));
  return info && mad::field(info->data(), IB_PORT_STATE_F) > kDownState;
}

std::optional<unsigned> Router::service_level(const Topology& topology, Lid from, Lid to) {
  constexpr std::size_t kLevelAt = 53;
  const auto record =
      is_unicast(topology.sm_lid) ? ask(topology, Request::path(topology.sm_lid, from, to)) : std::nullopt;
  return record ? std::optional((*record)[kLevelAt] & 0x0fU) : std::nullopt;
}

Result<std::vector<std::uint8_t>> Router::read_table(const Topology& topology, DeviceIndex index) {
  const Device& device = topology.devices[index];
  Result<std::vector<std::uint8_t>> table =
      fail(Error::Cause::unavailable, "{} does not answer for its table", device.name);
  std::size_t smps = 0;
  const auto converse = [&](std::size_t /*index*/, mad::Channel& channel) {
    return read_blocks(channel, device, table, smps);
  };
  return run({topology.local_port, 1, converse}, smps).and_then([&] { return std::move(table); });
}

}  // namespace ibx::sources
