// An echo server and its client in one process: `echo 127.0.0.1:7000 hello`.
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <iostream>
#include <sdp/asio/acceptor.hpp>

namespace {

namespace asio = boost::asio;

asio::awaitable<void> serve(sdp::asio::Driver& driver, sdp::asio::Acceptor& acceptor, std::size_t size) {
  sdp::asio::Stream client(driver);
  co_await acceptor.async_accept(client, asio::use_awaitable);
  std::string text(size, '\0');
  co_await asio::async_read(client, asio::buffer(text), asio::use_awaitable);
  co_await asio::async_write(client, asio::buffer(text), asio::use_awaitable);
}

asio::awaitable<void> ask(sdp::asio::Driver& driver, sdp::Route route, std::string text) {
  sdp::asio::Stream server(driver);
  co_await server.async_connect(route, asio::use_awaitable);
  std::cout << name_of(server.transport().value_or(sdp::Transport::Tcp)) << ": ";
  co_await asio::async_write(server, asio::buffer(text), asio::use_awaitable);
  std::string reply(text.size(), '\0');
  co_await asio::async_read(server, asio::buffer(reply), asio::use_awaitable);
  std::cout << reply << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const auto address = argc == 3 ? sdp::Address::parse(argv[1]) : std::nullopt;
  if (!address) throw std::invalid_argument("usage: echo ADDRESS:PORT TEXT");
  const std::string text = argv[2];

  asio::io_context io;
  sdp::asio::Driver driver(io);
  sdp::asio::Acceptor acceptor(driver, *address);
  const auto rethrow = [](const std::exception_ptr& error) {
    if (error) std::rethrow_exception(error);
  };
  asio::co_spawn(io, serve(driver, acceptor, text.size()), rethrow);
  asio::co_spawn(io, ask(driver, {*address}, text), rethrow);
  io.run();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
