#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <cstring>

#include "infiniband_exporter/base/descriptor.h"
#include "infiniband_exporter/sources/host/kernel.h"

namespace ibx::host {
namespace {

// Older kernels write as many entries as there are by then, whatever room they are told of, and the table grows with
// the number of queues. So there is room for far more than any driver has, in pages that cost nothing until used.
constexpr std::size_t kRoom = std::size_t{1 << 18} * ETH_GSTRING_LEN;

template <class Header>
class Query {
 public:
  Query()
      : memory_(::mmap(nullptr, kRoom, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {}
  Query(const Query&) = delete;
  ~Query() {
    if (memory_ != MAP_FAILED) ::munmap(memory_, kRoom);
  }

  // `words` are the first fields of the header.
  const Header* ask(const Descriptor& socket, const std::string& netdev, std::initializer_list<std::uint32_t> words) {
    if (memory_ == MAP_FAILED) return nullptr;
    std::memcpy(memory_, std::data(words), words.size() * sizeof(std::uint32_t));
    ifreq request{};
    netdev.copy(request.ifr_name, sizeof request.ifr_name - 1);
    request.ifr_data = static_cast<char*>(memory_);
    return ::ioctl(socket.get(), SIOCETHTOOL, &request) == 0 ? static_cast<const Header*>(memory_) : nullptr;
  }

 private:
  void* memory_;
};

}  // namespace

std::optional<Counters> read_ethtool_statistics(const std::string& netdev) {
  const Descriptor socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  Query<ethtool_gstrings> names_query;
  Query<ethtool_stats> values_query;
  // mlx5's table changes with PFC, so the names are read anew each time.
  const auto* names = names_query.ask(socket, netdev, {ETHTOOL_GSTRINGS, ETH_SS_STATS});
  const auto* values = names != nullptr ? values_query.ask(socket, netdev, {ETHTOOL_GSTATS}) : nullptr;
  if (values == nullptr || values->n_stats != names->len) return std::nullopt;
  Counters statistics;
  for (std::size_t index = 0; index < names->len; ++index) {
    const auto* name = reinterpret_cast<const char*>(&names->data[index * ETH_GSTRING_LEN]);
    statistics.emplace(std::string(name, ::strnlen(name, ETH_GSTRING_LEN)), values->data[index]);
  }
  return statistics;
}

}  // namespace ibx::host
