// A site's table, which is also what a profile holds.
#include "proxy/config/site_tables.hpp"
#include "sdp/base/invariant.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  proxy::Config config;
  try {
    const toml::table table = toml::parse(proxy::Bytes(reinterpret_cast<const char*>(data), size));
    if (table.contains("profile")) return 0;  // That would read any file.
    proxy::config::read_sites({table, "sites", "fuzz"}, config);
  } catch (const std::runtime_error&) {
    return 0;
  }
  for (const std::string& domain : config.sites.at(0).domains) {
    // A comma or a semicolon would add to the CA's constraints.
    SDP_INVARIANT(config.sites.at(0).hosts.contains(domain) &&
                  domain.find_first_of(",;: ") == std::string::npos);
  }
  return 0;
}
