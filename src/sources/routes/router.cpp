#include "infiniband_exporter/sources/routes/router.h"

#include <algorithm>
#include <set>
#include <thread>

#include "infiniband_exporter/mad/attributes.h"

namespace ibx::sources {
namespace {

using mad::Reply;
using mad::Request;
using mad::Task;

constexpr Duration kCostOfAnSmp = 1ms;
constexpr Duration kLongestBurst = 1s;
constexpr Duration kLongestWait = 5s;
constexpr Duration kLongestRun = 10s;
constexpr unsigned kMostWaiting = 4;
constexpr unsigned kLidsInABlock = 64;
constexpr std::uint8_t kNoPort = 255;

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
    reply = co_await channel.ask(Request::smp(attribute, device.lid, modifier));
  }
  co_return reply;
}

Task<> follow(mad::Channel& channel, const Topology& topology, Trace& trace, std::size_t& smps) {
  std::set<DeviceIndex> passed;
  for (trace.last = trace.from; trace.last != trace.to;) {
    const Device& device = topology.devices[trace.last];
    trace.ending = device.is_switch() ? Trace::Ending::loop : Trace::Ending::wrong_device;
    if (!passed.insert(trace.last).second || (!device.is_switch() && trace.last != trace.from)) co_return;
    trace.last_port = device.ports.empty() ? 0 : device.ports.front().number;
    if (device.is_switch()) {
      const Reply block = co_await ask_switch(channel, device, IB_ATTR_LINEARFORWTBL, trace.lid / kLidsInABlock, smps);
      trace.ending = block.timed_out() ? Trace::Ending::silent : Trace::Ending::no_route;
      trace.last_port = block.ok() ? block.data[trace.lid % kLidsInABlock] : kNoPort;
      if (trace.last_port == kNoPort) co_return;
    }
    const Port* port = device.find_port(trace.last_port);
    trace.ending = trace.last_port == 0 ? Trace::Ending::wrong_device : Trace::Ending::dead_port;
    if (port == nullptr || !port->has_peer()) co_return;
    trace.hops.emplace_back(trace.last, port->number);
    trace.last = port->peer;
  }
  trace.ending = Trace::Ending::arrived;
}

Task<> ping(mad::Channel& channel, const Topology& topology, DeviceIndex index, std::optional<Duration>& round_trip,
            std::size_t& smps) {
  const Device& device = topology.devices[index];
  const Time sent = Steady::now();
  ++smps;
  const Reply reply = co_await channel.ask(Request::smp_to(topology, device, IB_ATTR_NODE_INFO));
  if (reply.ok() && mad::field64(reply.data, IB_NODE_PORT_GUID_F) == device.guid) round_trip = Steady::now() - sent;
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

  std::this_thread::sleep_until(paid_until_);
  work.priority = mad::Priority::background;
  work.cancelled = [until = Steady::now() + kLongestRun] { return Steady::now() >= until; };
  const auto ran = service_->run(work);
  paid_until_ = std::max(paid_until_, Steady::now() - kLongestBurst) + kCostOfAnSmp * static_cast<int>(smps);

  lock.lock();
  is_busy_ = false;
  freed_.notify_one();
  return ran.map_error([](const Error& error) { return Error{error.message, Error::Cause::unavailable}; });
}

Result<Traces> Router::trace(const Topology& topology, std::vector<Trace> traces) {
  Traces result{std::move(traces)};
  std::vector<DeviceIndex> ends;
  for (Trace& trace : result.traces) {
    trace.last = trace.from;
    if (result.round_trips.try_emplace(trace.to).second) ends.push_back(trace.to);
  }
  std::size_t smps = 0;
  const auto converse = [&](std::size_t index, mad::Channel& channel) {
    if (index < ends.size()) return ping(channel, topology, ends[index], result.round_trips[ends[index]], smps);
    return follow(channel, topology, result.traces[index - ends.size()], smps);
  };
  return run({topology.local_port, ends.size() + result.traces.size(), converse}, smps).map([&] {
    return std::move(result);
  });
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
