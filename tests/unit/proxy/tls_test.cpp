#include "proxy/tls/certificate.hpp"
#include "tests/unit/proxy/fixtures.hpp"

namespace proxy {
namespace {

TEST(Ca, PermitsTheListedNamesAndThoseBelowThem) {
  const tls::Key key = tls::new_key();
  const auto names =
      tls::permitted_names(tls::issue_ca(key.get(), {nullptr, key.get()}, {"a.test", "10.0.0.1"}, 1).get());
  for (const char* host : {"a.test", "b.c.a.test", "10.0.0.1"})
    EXPECT_TRUE(tls::is_permitted(names, host)) << host;
  for (const char* host : {"test", "ba.test", "a.test.b", "10.0.0.11"})
    EXPECT_FALSE(tls::is_permitted(names, host)) << host;
}

}  // namespace
}  // namespace proxy
